"""Lists of stems, images or image-annotation pairs that name a split."""

import logging
from pathlib import Path

import pytest
from helpers.annotations import (
    BALL,
    BLOCK,
    BLOCK_LINE,
    CLASS_NAMES_TEXT,
    JPEG_BYTES,
    create_coco_json,
    create_voc_xml,
    read_boxes_by_split,
    write_files,
)
from tf_yolo.data.reader import read_dataset

from tf_yolo import YoloError

STEMS = ("a", "b", "c", "d")
IMAGES = {f"images/{stem}.jpg": JPEG_BYTES + stem.encode() for stem in STEMS}
KITTI_LINE = "block 0 0 0 20 10 60 50 0 0 0 0 0 0 0"
TABLE = "".join(f"{stem}.jpg,20,10,60,50,block\n" for stem in STEMS)
ANNOTATIONS = {
    "voc": {f"annotations/{stem}.xml": create_voc_xml(BLOCK) for stem in STEMS},
    "yolo": {f"labels/{stem}.txt": BLOCK_LINE for stem in STEMS}
    | {"classes.txt": CLASS_NAMES_TEXT},
    "kitti": {f"label_2/{stem}.txt": KITTI_LINE for stem in STEMS},
    "coco": {"annotations/all.json": create_coco_json({f"{stem}.jpg": [BLOCK] for stem in STEMS})},
    "csv": {"boxes.csv": TABLE},
    "list": {"boxes.txt": "".join(f"images/{stem}.jpg 20,10,60,50,1\n" for stem in STEMS)}
    | {"classes.txt": CLASS_NAMES_TEXT},
}
THREE_SPLITS = {"train": "ab", "val": "c", "test": "d"}
TWO_SPLITS = {"train": "abc", "val": "d"}


def write_dataset(lists, annotation_format="voc"):
    write_files(IMAGES | ANNOTATIONS[annotation_format] | lists, "set")


def read_stems(path="set"):
    """Return the sorted stems of each split, joined, after checking that the boxes were read."""
    splits = read_boxes_by_split(path)
    assert all(boxes == [BLOCK] for split in splits.values() for boxes in split.values())
    return {
        name: "".join(sorted(Path(image).stem for image in split)) for name, split in splits.items()
    }


def get_warnings(caplog):
    return [record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING]


@pytest.mark.parametrize("annotation_format", ANNOTATIONS)
@pytest.mark.parametrize("line", ["{}\n", "./images/{}.jpg\n"])
def test_lists_split_every_annotation_format(annotation_format, line, caplog):
    lists = {
        f"{name}.txt": "".join(map(line.format, stems)) for name, stems in THREE_SPLITS.items()
    }
    write_dataset(lists, annotation_format)
    assert read_stems() == THREE_SPLITS
    assert read_stems("set/val.txt") == {"": "c"}
    assert get_warnings(caplog) == []


@pytest.mark.parametrize("annotation_format", ["voc", "yolo", "coco"])
@pytest.mark.parametrize(
    ("train_name", "val_name"),
    [
        ("train_list.txt", "val_list.txt"),
        ("train2017.txt", "val2017.txt"),
        ("trainval.txt", "valid.txt"),
        ("TrainImages.lst", "ValidationImages.lst"),
        ("ImageSets/train.txt", "ImageSets/val.txt"),
        ("ImageSets/Main/train2017.txt", "ImageSets/Main/val2017.txt"),
        ("splits/v1/cones_train.txt", "splits/v1/cones_val.txt"),
        ("splits/train/ids.txt", "splits/val/ids.txt"),
        ("annotations/train.csv", "annotations/val.csv"),
    ],
)
def test_lists_are_detected_by_name_and_directory(train_name, val_name, annotation_format):
    write_dataset({train_name: "a\nb\nc", val_name: "d"}, annotation_format)
    assert read_stems() == TWO_SPLITS
    assert read_stems(f"set/{val_name}") == {"": "d"}


@pytest.mark.parametrize(
    "lists",
    [
        {"val.txt": "./images/d.jpg ./annotations/d.xml"},
        {"val.txt": "annotations/d.xml\timages/d.jpg"},
        {"val.txt": "d.xml"},
        {"val.txt": '# held out\r\n"C:\\My data\\images\\D.JPG"\r\n\r\n'.encode("utf-16")},
        {"val.txt": "d  1"},
        {"val.txt": "images/d.jpg 20,10,60,50,1"},
        {"val.csv": ",filename\n0,d.jpg"},
        {"val.csv": "image_id;label\nd;block\n;"},
        {"val.json": ["d.jpg"]},
        {"splits.json": {"train": ["a", "b", "c"], "val": ["d"]}},
        {"train_val_split.csv": "file,split\na.jpg,train\nb.jpg,train\nc.jpg,train\nd.jpg,valid"},
        {"trainval.txt": "a\nb\nc\nd", "train.txt": "a\nb\nc", "val.txt": "d"},
    ],
)
def test_list_entries_are_parsed_in_every_syntax(lists):
    write_dataset(lists)
    assert read_stems() == TWO_SPLITS


@pytest.mark.parametrize("annotation_format", ANNOTATIONS)
def test_test_list_alone_leaves_the_other_images_for_training(annotation_format):
    write_dataset({"test.txt": "images/b.jpg"}, annotation_format)
    assert read_stems() == {"train": "acd", "test": "b"}


@pytest.mark.parametrize(
    ("annotation_format", "path"),
    [("coco", "annotations/all.json"), ("csv", "boxes.csv"), ("voc", "annotations")],
)
def test_lists_apply_when_the_annotation_path_is_passed(annotation_format, path):
    write_dataset({"splits/train.txt": "a\nb\nc", "splits/val.txt": "d"}, annotation_format)
    assert read_stems(f"set/{path}") == TWO_SPLITS


@pytest.mark.parametrize("path", ["set", "set/data.yaml"])
def test_val_list_applies_to_a_config_without_a_val_split(path):
    config = "train: images\nval: images\nnames: [ball, block]"
    write_dataset({"data.yaml": config, "autosplit_val.txt": "./images/d.jpg"}, "yolo")
    assert read_stems(path) == TWO_SPLITS


def test_list_entries_match_coco_image_ids():
    write_dataset({"val_ids.txt": "3"}, "coco")
    assert read_stems() == TWO_SPLITS


def test_entry_pairs_an_image_and_an_annotation_file_with_different_stems():
    write_files(
        {
            "x.jpg": JPEG_BYTES,
            "y.jpg": JPEG_BYTES,
            "xml/1.xml": create_voc_xml(BLOCK),
            "xml/2.xml": create_voc_xml(BALL),
        }
    )
    write_files({"train.txt": "y.jpg xml/1.xml", "val.txt": "x.jpg xml/2.xml"})
    assert read_boxes_by_split(".") == {"train": {"y.jpg": [BLOCK]}, "val": {"x.jpg": [BALL]}}


@pytest.mark.parametrize("has_testing_directory", [True, False])
@pytest.mark.parametrize("path", ["set", "set/training"])
def test_kitti_test_ids_are_not_training_ids(has_testing_directory, path):
    for stem in ("000000", "000001"):
        write_files(
            {f"image_2/{stem}.jpg": JPEG_BYTES, f"label_2/{stem}.txt": KITTI_LINE}, "set/training"
        )
        write_files({f"calib/{stem}.txt": "P0: 1 0 0"}, "set/training")
        if has_testing_directory:
            write_files({f"image_2/{stem}.jpg": JPEG_BYTES}, "set/testing")
    all_ids = "000000\n000001"
    lists = {
        "train.txt": "000000",
        "val.txt": "000001",
        "trainval.txt": all_ids,
        "test.txt": all_ids,
    }
    write_files(lists, "set/ImageSets")
    assert read_stems(path) == {"train": "000000", "val": "000001"}


def test_lists_apply_only_to_their_directory():
    write_dataset({"train.txt": "a\nb\nc", "val.txt": "d"})
    write_files({"other/d.jpg": JPEG_BYTES, "other/d.xml": create_voc_xml(BLOCK)})
    assert read_stems(".") == {"train": "abcd", "val": "d"}
    assert read_dataset(Path(), "val").samples[0].image_path == Path("set/images/d.jpg")


@pytest.mark.parametrize("annotation_format", ["voc", "yolo", "coco"])
def test_image_in_a_training_and_a_val_list_is_an_error(annotation_format):
    write_dataset({"train.txt": "a\nb\nc", "val.txt": "d\n\nb"}, annotation_format)
    with pytest.raises(YoloError, match=r"train\.txt:2: 'b'.*val\.txt:3"):
        read_boxes_by_split("set")
    assert read_stems("set/train.txt") == {"": "abc"}


def test_list_that_contradicts_the_devkit_is_an_error():
    write_dataset({"ImageSets/Main/train.txt": "a\nb\nc", "ImageSets/Main/val.txt": "d"})
    write_files({"set/train.txt": "a\nb\nc\nd", "set/2007_val.txt": "d"})  # as Darknet writes them
    assert read_stems() == TWO_SPLITS
    write_files({"set/splits/test.txt": "c"})
    with pytest.raises(YoloError, match=r"Main/train\.txt:3: 'c'.*splits/test\.txt:1"):
        read_boxes_by_split("set")


@pytest.mark.parametrize("annotation_format", ["voc", "coco"])
def test_unknown_entry_is_an_error(annotation_format):
    write_dataset({"val.txt": "d\nmissing"}, annotation_format)
    with pytest.raises(YoloError, match=r"val\.txt:2: .*missing"):
        read_boxes_by_split("set")


def test_unknown_split_in_a_table_is_an_error():
    write_dataset({"split.csv": "file,split\na.jpg,train\nb.jpg,vall\nc.jpg,val\nd.jpg,test"})
    with pytest.raises(YoloError, match=r"split\.csv:3: .*vall"):
        read_boxes_by_split("set")


def test_stem_that_matches_two_images_is_an_error():
    for video in ("x", "y"):
        write_files({"1.jpg": JPEG_BYTES, "1.xml": create_voc_xml(BLOCK)}, video)
    write_files({"val.txt": "1"})
    with pytest.raises(YoloError, match=r"val\.txt:1: '1'.*x/1\.jpg.*y/1\.jpg"):
        read_boxes_by_split(".")
    write_files({"val.txt": "y/1"})
    samples = read_dataset(Path(), "train").samples
    assert [sample.image_path for sample in samples] == [Path("x/1.jpg")]


def test_class_lists_task_lists_and_logs_are_ignored(caplog):
    class_lists = {
        f"ImageSets/Main/{name}.txt": "a -1\nb  1" for name in ("cat_test", "train_val", "a_train")
    }
    task_lists = {
        f"ImageSets/{task}/test.txt": "a" for task in ("Action", "Layout", "Segmentation")
    }
    write_dataset(class_lists | task_lists | {"train_log.txt": "a\nloss 3\nloss 2", "val.txt": "d"})
    assert read_stems() == TWO_SPLITS
    assert get_warnings(caplog) == []


@pytest.mark.parametrize("annotation_format", ["voc", "coco"])
def test_unlisted_image_is_reported(annotation_format, caplog):
    write_dataset({"train.txt": "a\nb", "val.txt": "d"}, annotation_format)
    assert read_stems() == {"train": "ab", "val": "d"}
    [warning] = get_warnings(caplog)
    assert "c.xml" in warning or "c.jpg" in warning


def test_annotations_of_other_voc_tasks_are_not_reported(caplog):
    write_dataset({"ImageSets/Main/trainval.txt": "a", "ImageSets/Layout/trainval.txt": "b  1"})
    write_files({"set/ImageSets/Action/trainval.txt": "c"})
    assert read_stems() == {"train": "a"}
    [warning] = get_warnings(caplog)
    assert " 1 " in warning
    assert "d.xml" in warning

    caplog.clear()
    write_files({"set/ImageSets/Segmentation/val.txt": "d"})
    assert read_stems() == {"train": "a"}
    assert get_warnings(caplog) == []


def test_annotate_excludes_held_out_images_and_ignores_its_previous_output(run_command):
    write_dataset({"val.txt": "c", "test.txt": "d"})
    run_command("annotate", "--data_path", ".")
    assert read_stems("data/dataset/voc_train.txt") == {"": "ab"}
    write_files({"images/e.jpg": JPEG_BYTES, "annotations/e.xml": create_voc_xml(BLOCK)}, "set")
    run_command("annotate", "--data_path", ".")
    assert read_stems("data/dataset/voc_train.txt") == {"": "abe"}
    assert read_stems("data/dataset/voc_test.txt") == {"": "d"}
