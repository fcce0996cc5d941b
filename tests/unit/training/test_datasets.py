"""The training and validation splits that `read_training_data` returns."""

import logging
from pathlib import Path

import pytest
from helpers.annotations import (
    BALL,
    BLOCK,
    JPEG_BYTES,
    create_coco_json,
    create_voc_xml,
    get_boxes_by_image,
    write_files,
)
from tf_yolo.training.config import DEFAULT_TEST_LIST, DEFAULT_TRAIN_LIST, TrainConfig
from tf_yolo.training.datasets import read_training_data

from tf_yolo import YoloError

CUBE = ("cube", *BLOCK[1:])


def write_coco_dataset(directory, boxes, class_names=("ball", "block", "cube")):
    """Write one image per box. No two files have the same bytes."""
    prefix = Path(directory).name
    boxes_by_image = {f"{prefix}{index}.jpg": [box] for index, box in enumerate(boxes)}
    write_files({name: JPEG_BYTES + name.encode() for name in boxes_by_image}, directory)
    write_files({"labels.json": create_coco_json(boxes_by_image, class_names)}, directory)


def read_train_and_val(path, **options):
    """Return the boxes by image name of both splits. val is None if there is no such split."""
    data = read_training_data(TrainConfig(train=(Path(path),), **options))
    val = get_boxes_by_image(data.val) if data.val else None
    return get_boxes_by_image(data.train), val


def count_split_images(path, **options):
    train, val = read_train_and_val(path, **options)
    return len(train), len(val or ())


def get_class_names(boxes_by_image):
    return {box[0] for boxes in boxes_by_image.values() for box in boxes}


@pytest.mark.parametrize(("fraction", "expected_count"), [("auto", 4), ("0.2", 8), (".5", 20)])
def test_validation_fraction_is_seeded_and_contains_every_class(fraction, expected_count):
    write_coco_dataset("set", [BLOCK] * 36 + [BALL, CUBE] * 2)
    train, val = read_train_and_val("set", val=fraction)
    assert len(val) == expected_count
    assert len(train) == 40 - expected_count
    assert len(train | val) == 40
    assert get_class_names(train) == get_class_names(val) == {"ball", "block", "cube"}
    assert read_train_and_val("set", val=fraction)[1] == val
    assert read_train_and_val("set", val=fraction, seed=1)[1] != val


def test_only_image_of_a_class_stays_in_the_training_split():
    write_coco_dataset("set", [BLOCK] * 9 + [BALL])
    train, val = read_train_and_val("set", val="0.9")
    assert get_class_names(train) == {"ball", "block"}
    assert get_class_names(val) == {"block"}


def test_val_none_disables_the_validation_split():
    write_coco_dataset("set", [BLOCK] * 12)
    assert count_split_images("set", val="none") == (12, 0)


def test_too_few_images_give_no_automatic_split_and_reject_an_explicit_fraction():
    write_coco_dataset("set", [BLOCK, BALL])
    assert count_split_images("set") == (2, 0)
    with pytest.raises(YoloError, match=r"--val 0\.5"):
        read_train_and_val("set", val="0.5")


def test_roboflow_copies_stay_in_one_split():
    boxes_by_image = {
        f"{index}_jpg.rf.{suffix}.jpg": [BLOCK] for index in range(10) for suffix in "abc"
    }
    write_files(dict.fromkeys(boxes_by_image, JPEG_BYTES), "set/train")
    write_files({"_annotations.coco.json": create_coco_json(boxes_by_image)}, "set/train")
    train, val = read_train_and_val("set", val="0.2")
    training_originals = {name[0] for name in train}
    validation_originals = {name[0] for name in val}
    assert (len(training_originals), len(validation_originals)) == (8, 2)
    assert training_originals.isdisjoint(validation_originals)


def test_image_with_a_renamed_duplicate_is_not_selected_for_validation():
    write_coco_dataset("set", [BLOCK] * 20)
    train, val = read_train_and_val("set")
    original_name = min(val)
    duplicate_name = min(train)
    write_files({duplicate_name: Path("set", original_name).read_bytes()}, "set")
    _, val = read_train_and_val("set")
    assert len(val) == 2
    assert val.keys().isdisjoint({original_name, duplicate_name})


def test_predefined_val_split_is_used_and_test_split_is_not():
    write_coco_dataset("set/train", [BLOCK] * 12)
    write_coco_dataset("set/test", [BLOCK] * 2)
    _, val = read_train_and_val("set")
    assert [name[:5] for name in val] == ["train"]

    write_coco_dataset("set/valid", [BLOCK] * 2)
    train, val = read_train_and_val("set")
    assert len(train) == 12
    assert list(val) == ["valid0.jpg", "valid1.jpg"]


@pytest.mark.parametrize(("listed_count", "expected_count"), [(5, 5), (10, 2)])
def test_voc_val_list_is_used_unless_it_has_half_of_the_images(listed_count, expected_count):
    stems = [f"{index:02}" for index in range(21)]
    write_files({f"JPEGImages/{stem}.jpg": JPEG_BYTES + stem.encode() for stem in stems}, "set")
    write_files({f"Annotations/{stem}.xml": create_voc_xml(BLOCK) for stem in stems}, "set")
    split_lists = {
        "test.txt": "\n".join(stems[:1]),
        "val.txt": "\n".join(stems[1 : 1 + listed_count]),
        "train.txt": "\n".join(stems[1 + listed_count :]),
    }
    write_files(split_lists, "set/ImageSets/Main")
    assert count_split_images("set") == (20 - expected_count, expected_count)
    assert count_split_images("set", val="set") == (20 - listed_count, listed_count)
    assert count_split_images("set", val="none") == (20, 0)


def test_datasets_are_merged_by_class_name_and_all_contribute_to_validation():
    write_coco_dataset("one/train", [BALL, BLOCK], ("ball", "block"))
    write_coco_dataset("one/val", [BALL], ("ball", "block"))
    write_coco_dataset("two", [CUBE, ("Block", *BALL[1:])] * 5, ("cube", "Block"))
    data = read_training_data(TrainConfig(train=(Path("one"), Path("two"))))
    assert data.train.class_names == ("ball", "block", "cube")
    assert data.train.count_boxes_per_class().tolist() == [1, 5, 4]
    validation_boxes = sorted(box for [box] in get_boxes_by_image(data.val).values())
    assert validation_boxes == [BALL, ("block", *BALL[1:]), CUBE]


def test_numeric_csv_labels_are_class_names_in_the_val_split_too():
    write_files({name: JPEG_BYTES + name.encode() for name in ("a.jpg", "b.jpg")})
    write_files({"train.csv": "a.jpg,1,1,9,9,1\na.jpg,1,1,9,9,2"})
    write_files({"val.csv": "b.jpg,1,1,9,9,0\nb.jpg,2,2,9,9,1"})
    _, val = read_train_and_val(".")
    assert val == {"b.jpg": [("0", 1, 1, 9, 9), ("1", 2, 2, 9, 9)]}


def test_default_test_list_is_evaluated_but_does_not_select_the_best_model():
    write_files({"a.jpg": JPEG_BYTES, "b.jpg": JPEG_BYTES + b"b"})
    write_files({DEFAULT_TRAIN_LIST: "a.jpg 1,1,9,9,0", DEFAULT_TEST_LIST: "b.jpg 1,1,9,9,0"})
    data = read_training_data(TrainConfig())
    assert list(get_boxes_by_image(data.val)) == ["b.jpg"]
    assert data.select_best_by_validation is False
    assert read_training_data(TrainConfig(val="none")).val is None


def test_duplicate_of_a_training_image_in_val_logs_a_warning(caplog):
    write_coco_dataset("set", [BLOCK] * 2)
    write_files({"copy.jpg": Path("set/set0.jpg").read_bytes()}, "other")
    write_files({"copy.xml": create_voc_xml(BLOCK)}, "other")
    _, val = read_train_and_val("set", val="other")
    assert list(val) == ["copy.jpg"]
    warnings = [record for record in caplog.records if record.levelno == logging.WARNING]
    [message] = [record.message for record in warnings if "other/copy.jpg" in record.message]
    assert "1" in message.split()
