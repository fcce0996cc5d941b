"""Matching the image paths in annotations with the files on disk."""

from pathlib import Path

import pytest
from helpers.annotations import (
    BALL,
    BLOCK,
    JPEG_BYTES,
    create_coco_json,
    create_voc_xml,
    read_boxes_by_split,
    write_files,
)
from tf_yolo.data.reader import read_dataset

from tf_yolo import YoloError


@pytest.mark.parametrize(
    "written_path",
    [
        "/content/drive/My Drive/day 2/狗 1.jpg",
        "C:\\Users\\Ann\\Day 2\\狗 1.JPG",
        "https://bucket.example/day%202/%E7%8B%97%201.jpg?signature=a/b",
        "/data/local-files/?d=x%5Cday%202%5C狗%201.jpg",
    ],
)
def test_path_from_another_machine_is_matched_by_suffix(written_path, run_command):
    files = {
        "day 1/狗 1.jpg": JPEG_BYTES,
        "day 2/狗 1.jpg": JPEG_BYTES,
        "l.json": create_coco_json({written_path: [BLOCK]}),
    }
    write_files(files, "set")
    assert read_dataset(Path("set"), "train").samples[0].image_path == Path("set/day 2/狗 1.jpg")
    output_lines = run_command("inspect", "set").out.splitlines()
    assert any(written_path in line and "set/day 2/狗 1.jpg" in line for line in output_lines)


def test_uploaded_file_name_matches_the_original_name():
    annotations = create_coco_json({"/upload/1/0a1b2c3d-my_image_2.jpg": [BALL]})
    write_files({"my image (2).jpg": JPEG_BYTES, "l.json": annotations})
    assert read_boxes_by_split(".") == {"": {"my image (2).jpg": [BALL]}}


@pytest.mark.parametrize("prefix", ["", "images/", "data/", "val2017/", "images/val2017/"])
def test_coco_images_are_found_in_the_parent_directory(prefix):
    files = {
        "json/instances_val2017.json": create_coco_json({"a.jpg": [BALL]}),
        f"{prefix}a.jpg": JPEG_BYTES,
    }
    write_files(files, "set")
    assert read_boxes_by_split("set/json/instances_val2017.json") == {"": {"a.jpg": [BALL]}}


@pytest.mark.parametrize(
    ("files", "expected_pattern"),
    [
        (
            {
                "annotations/train.json": create_coco_json({"1.jpg": [BALL]}),
                "train/2.jpg": JPEG_BYTES,
                "val/1.jpg": JPEG_BYTES,
            },
            r"annotations/train\.json.*: 1\.jpg",
        ),
        (
            {
                "labels/x/1.xml": create_voc_xml(BALL),
                "images/x/2.jpg": JPEG_BYTES,
                "images/y/1.jpg": JPEG_BYTES,
            },
            r"labels/x/1\.xml.*: 1\b",
        ),
        (
            {"20240101-1.xml": create_voc_xml(BALL), "20240102-1.jpg": JPEG_BYTES},
            r"20240101-1\.xml.*: 20240101-1\b",
        ),
    ],
)
def test_missing_image_is_not_replaced_by_a_similar_name(files, expected_pattern):
    write_files(files)
    with pytest.raises(YoloError, match=expected_pattern):
        read_boxes_by_split(".")


@pytest.mark.parametrize("video_count", [2, 9])
def test_frames_with_equal_names_match_the_annotations_of_their_video(video_count):
    for index in range(video_count):
        files = {"frames/1.jpg": JPEG_BYTES, "boxes/1.xml": create_voc_xml((index, *BALL[1:]))}
        write_files(files, f"video {index}")
    dataset = read_dataset(Path(), "train")
    actual = [
        (str(sample.image_path), dataset.class_names[sample.class_ids[0]])
        for sample in dataset.samples
    ]
    assert actual == [(f"video {index}/frames/1.jpg", str(index)) for index in range(video_count)]
