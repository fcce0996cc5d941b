"""Selecting the format and the splits of a dataset; ambiguous input; size limits."""

import re
from pathlib import Path

import pytest
from helpers.annotations import (
    BALL,
    BALL_LINE,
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

YOLO_FILES = {"a.jpg": JPEG_BYTES, "a.txt": BLOCK_LINE, "classes.txt": CLASS_NAMES_TEXT}
TRAIN_SPLIT_FILES = {"train/images/a.jpg": JPEG_BYTES, "train/labels/a.txt": BLOCK_LINE}
DATA_YAML = "train: ../train/images\nval: ../valid/images\nnames: [ball, block]"
EXPORT_FILES = TRAIN_SPLIT_FILES | {"data.yaml": DATA_YAML}


@pytest.mark.parametrize("path", ["train.txt", "obj.data", "."])
def test_image_list_finds_annotations_in_a_directory_of_any_name(path):
    write_files(
        {
            "obj/a.jpg": JPEG_BYTES,
            "obj/b.jpg": JPEG_BYTES,
            "yolo/a.txt": BLOCK_LINE,
            "obj.names": CLASS_NAMES_TEXT,
            "train.txt": "D:\\obj\\a.jpg\r\nD:\\obj\\b.jpg",
            "obj.data": "train=D:\\train.txt\nnames=obj.names",
        }
    )
    assert list(read_boxes_by_split(path).values()) == [{"a.jpg": [BLOCK], "b.jpg": []}]


@pytest.mark.parametrize(
    ("files", "expected_patterns"),
    [
        (YOLO_FILES | {"a.xml": create_voc_xml(BALL)}, [r"a\.txt", r"a\.xml"]),
        (
            {
                "a.jpg": JPEG_BYTES,
                "v1.json": create_coco_json({"a.jpg": []}),
                "v2.json": create_coco_json({"a.jpg": []}),
            },
            [r"v1\.json", r"v2\.json"],
        ),
        (YOLO_FILES | {"obj.names": "block\nball"}, [r"classes\.txt", r"obj\.names"]),
        (
            {
                "x/a.jpg": JPEG_BYTES,
                "y/a.jpg": JPEG_BYTES,
                "l.json": create_coco_json({"a.jpg": []}),
            },
            [r"x/a\.jpg", r"y/a\.jpg"],
        ),
        (
            {"a.jpg": JPEG_BYTES, "l.json": create_coco_json({"x/a.jpg": [], "y/a.jpg": []})},
            [r"images\[0\]", r"images\[1\]"],
        ),
        (
            {"a.jpg": JPEG_BYTES, "a.png": JPEG_BYTES, "a.xml": create_voc_xml(BALL)},
            [r"a\.jpg", r"a\.png"],
        ),
        (
            {"a.jpg": JPEG_BYTES, "l.csv": "file,x,y,w,h\na.jpg,.5,.5,.1,.1"},
            [r"l\.csv", "cent(er|re)", "top.left"],
        ),
        (
            {f"one/{name}": content for name, content in EXPORT_FILES.items()}
            | {"two/b.jpg": JPEG_BYTES, "two/b.xml": create_voc_xml(BALL)},
            [r"one/data\.yaml", r"two/b\.xml"],
        ),
    ],
)
def test_ambiguous_dataset_error_reports_both_candidates(files, expected_patterns):
    write_files(files, "set")
    with pytest.raises(YoloError) as error_info:
        read_boxes_by_split("set")
    for pattern in expected_patterns:
        error_info.match(pattern)


def test_per_image_file_selects_its_format_for_the_directory():
    voc_files = {"a.xml": create_voc_xml(BALL), "b.xml": create_voc_xml(BALL), "b.jpg": JPEG_BYTES}
    write_files(YOLO_FILES | voc_files)
    assert read_boxes_by_split("a.xml") == {"": {"a.jpg": [BALL], "b.jpg": [BALL]}}
    assert read_boxes_by_split("a.txt") == {"": {"a.jpg": [BLOCK], "b.jpg": []}}


def test_nested_export_ignores_the_export_in_its_parent_directory():
    write_files(TRAIN_SPLIT_FILES | {"train/labels/a.txt": BALL_LINE})
    write_files(EXPORT_FILES, "new")
    assert read_boxes_by_split("new") == {"train": {"a.jpg": [BLOCK]}}


def test_missing_declared_val_split_fails_evaluation_but_not_training():
    write_files(EXPORT_FILES)
    assert len(read_dataset(Path(), "train").samples) == 1
    with pytest.raises(YoloError, match=r"data\.yaml: `val`.*valid/images"):
        read_dataset(Path(), "test")


def test_unannotated_images_are_background_only_in_image_directories(run_command):
    write_files(
        {
            "images/day/a.jpg": JPEG_BYTES,
            "labels/day/a.txt": BLOCK_LINE,
            "classes.txt": CLASS_NAMES_TEXT,
            "images/night/b.jpg": JPEG_BYTES,
            "plots/c.jpg": JPEG_BYTES,
            "plots/results.txt": "1 2 3 4 5",
        },
        "set",
    )
    assert read_boxes_by_split("set") == {"": {"a.jpg": [BLOCK], "b.jpg": []}}
    assert re.search(r"set: .*\b1 images", run_command("inspect", "set").out)


@pytest.mark.parametrize(
    ("name", "text", "expected_pattern"),
    [
        ("l.json", '{"info": ' + "[" * 10**6, r"l\.json: .*nest"),
        ("data.yaml", "names: " + "[" * 10**5, r"data\.yaml: .*\b32\b"),
        ("data.yaml", "#" * 2**21, r"data\.yaml: .*\b1 MiB"),
        ("l.xml", "<annotations>" + "<a>" * 300, r"l\.xml.*depth"),
        ("l.csv", "a.jpg,1,1,9,9,x\n" * 2001, r"l\.csv.*\b2,?000\b"),
        ("l.csv", "".join(f"{n}.jpg,1,1,9,9,x{n}\n" for n in range(5001)), r"5,001.*5,000"),
        ("set.zip", "PK", r"set\.zip: .*archive"),
    ],
    ids=["json depth", "yaml depth", "yaml size", "xml depth", "boxes", "classes", "archive"],
)
def test_error_reports_the_exceeded_limit(name, text, expected_pattern):
    write_files({name: text})
    with pytest.raises(YoloError, match=expected_pattern):
        read_dataset(Path(name), "train", require_images=False)


def test_text_file_over_the_size_limit_is_rejected():
    with open("huge.json", "wb") as file:
        file.truncate(2**30 + 1)
    with pytest.raises(YoloError, match=r"huge\.json: .*\b1 GiB"):
        read_boxes_by_split("huge.json")


def test_symlink_cycle_does_not_duplicate_files():
    write_files(YOLO_FILES, "set")
    Path("set/again").symlink_to(".")
    assert read_boxes_by_split("set") == {"": {"a.jpg": [BLOCK]}}


@pytest.mark.parametrize(
    ("content", "expected_pattern"),
    [
        ("", r"valid/_annotations\.json: .*COCO"),
        ('{"images":\n[],\n}', r"valid/_annotations\.json:3: "),
    ],
)
def test_corrupt_annotation_file_of_a_split_is_an_error(content, expected_pattern):
    write_files(
        {
            "train/a.jpg": JPEG_BYTES,
            "train/_annotations.json": create_coco_json({"a.jpg": [BALL]}),
            "valid/_annotations.json": content,
        }
    )
    with pytest.raises(YoloError, match=expected_pattern):
        read_boxes_by_split(".")


@pytest.mark.parametrize("path", ["set", "set/boxes.json"])
@pytest.mark.parametrize(
    ("content", "expected_key"),
    [
        ({"frames": [{"file_name": "a.jpg"}]}, "frames"),
        ({"images": [{"path": "a.jpg"}]}, "images"),
        ([[1, 2]], ""),
    ],
)
def test_unknown_json_error_reports_its_keys_and_the_supported_formats(content, expected_key, path):
    write_files({"images/a.jpg": JPEG_BYTES, "boxes.json": content}, "set")
    with pytest.raises(YoloError, match=rf"boxes\.json: JSON.*{expected_key}") as error_info:
        read_boxes_by_split(path)
    error_info.match("LabelMe JSON")


@pytest.mark.parametrize(
    ("content", "expected_pattern"),
    [
        ({"images": [], "annotations": []}, r"boxes\.json: .*COCO.*`categories`"),
        ('{"images":\n[{"id": 1,\n}', r"boxes\.json:3: .*COCO"),
        ('{"frames":\n[,]}', r"boxes\.json:2: (?!.*COCO).*JSON"),
    ],
)
def test_corrupt_json_error_reports_the_location(content, expected_pattern):
    write_files({"boxes.json": content})
    with pytest.raises(YoloError, match=expected_pattern):
        read_boxes_by_split("boxes.json")


@pytest.mark.parametrize(
    "annotation_files",
    [
        {"a.txt": BLOCK_LINE, "b.txt": BALL_LINE},
        {"a.xml": create_voc_xml(BLOCK), "b.xml": create_voc_xml(BALL)},
    ],
)
def test_image_directories_define_the_splits_of_unsplit_annotations(annotation_files):
    write_files(annotation_files | {"classes.txt": CLASS_NAMES_TEXT}, "annotations")
    write_files({"images/train/a.jpg": JPEG_BYTES, "images/validation/b.jpg": JPEG_BYTES})
    assert read_boxes_by_split(".") == {"train": {"a.jpg": [BLOCK]}, "val": {"b.jpg": [BALL]}}
