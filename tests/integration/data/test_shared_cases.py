"""Minimal reproductions of real-world datasets, from the shared test data."""

import json
import logging
import re
from pathlib import Path

import pytest
from helpers.annotations import BLOCK, get_boxes_by_image, read_boxes_by_split
from tf_yolo.data.image_io import find_images, read_image
from tf_yolo.data.reader import read_dataset
from tf_yolo.training.config import TrainConfig
from tf_yolo.training.datasets import read_training_data


@pytest.fixture(autouse=True)
def cases_directory(isolated_environment, shared_directory, monkeypatch):
    monkeypatch.chdir(shared_directory / "cases")


@pytest.mark.parametrize(
    ("case", "data_arguments"),
    [
        ("pose-labels-as-outline", "data.yaml"),
        ("cvat-rotated-box", "annotations/instances_default.json"),
        ("cvat-rotated-box", "voc"),
        ("same-name-two-folders", "labels --images photos"),
        ("classes-in-another-order", "data.yaml --classes sorted.names"),
        ("validation-split", "."),
        ("foreign-absolute-paths", "obj.data"),
        ("foreign-absolute-paths", "data.yaml"),
        ("foreign-absolute-paths", "train.txt"),
        ("roboflow-coco-root", "."),
        ("roboflow-darknet-names", "."),
    ],
)
def test_correct_detections_have_a_map_of_1(
    case, data_arguments, run_command, tmp_path, monkeypatch
):
    monkeypatch.chdir(case)
    json_path = tmp_path / "scores.json"
    arguments = ["--detections", "right.json", "--json", json_path]
    output = run_command("evaluate", *arguments, "--data", *data_arguments.split())
    assert json.loads(json_path.read_text())["map_all_point"] == 1
    if case == "foreign-absolute-paths":  # the resolved path, not a suffix of the written one
        assert re.search(r" (obj/a\.jpg|data/train/images)", output.err)


def test_coco_results_with_shifted_category_ids_are_rejected(run_expecting_error, monkeypatch):
    monkeypatch.chdir("coco-results-from-zero")
    arguments = ["--data", "truth.json", "--detections", "results.json"]
    message = run_expecting_error("evaluate", *arguments)
    assert "results.json" in message
    assert re.search("off.by.one", message)


@pytest.mark.parametrize("tool", ["tensorflow", "retinanet", "vott"])
def test_csv_exports_have_the_expected_boxes(tool):
    assert read_boxes_by_split(f"csv-labels/{tool}.csv") == {"": {"a.jpg": [BLOCK]}}


def test_jpeg_without_an_end_marker_is_accepted():
    assert read_boxes_by_split("jpeg-without-end-marker") == {"": {"a.jpg": [BLOCK]}}


def test_rotated_cvat_box_becomes_its_enclosing_box():
    expected = {"": {"a.png": [("block", 40, 10, 60, 70)]}}
    assert read_boxes_by_split("cvat-rotated-box/voc") == expected


def test_roboflow_exports_have_the_expected_splits_and_classes():
    assert list(read_boxes_by_split("roboflow-coco-root")) == ["train", "val", "test"]
    assert read_dataset(Path("roboflow-coco-root/valid"), "test").class_names == ("block",)
    assert read_dataset(Path("roboflow-darknet-names"), "train").class_names == ("ball", "block")


def test_validation_directory_is_selected_for_evaluation():
    assert list(get_boxes_by_image(read_dataset(Path("validation-split"), "test"))) == ["b.jpg"]


def test_12_bit_images_keep_their_contrast():
    samples = read_dataset(Path("twelve-bit-photo"), "train").samples
    assert len(samples) == 3
    for sample in samples:
        image = read_image(sample.image_path).astype(int)
        assert abs(image[10:50, 20:60].mean() - image[55:].mean()) > 100, sample.image_path


def test_image_with_an_invalid_exif_tag_is_decoded():
    assert read_image("odd-exif-tag/a.jpg").shape == (80, 100, 3)


def test_heic_images_are_found_and_decoded():
    image_paths = find_images([Path("heic-photo/phone")])
    assert [read_image(path).shape for path in image_paths] == [(80, 100, 3)] * 2


def test_training_logs_the_count_of_crowd_boxes(caplog):
    with caplog.at_level(logging.INFO, "tf_yolo"):
        read_training_data(TrainConfig(train=(Path("cvat-mask-as-crowd/mixed.json"),)))
    assert re.search(r"\b1 .*--teach-difficult", caplog.text)
