"""The output files and messages of `image_demo.py`."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers.inference import assert_matches_ground_truth, extract_numbers
from PIL import Image
from tf_yolo.data import image_io
from tf_yolo.data.image_io import read_image
from tf_yolo.data.synthetic import SHAPE_NAMES

from tf_yolo import Detector


@pytest.fixture
def image_path(three_class_sample):
    return three_class_sample.image_path


@pytest.fixture(scope="module")
def expected_detections(shapes_pb, three_class_sample):
    return Detector(shapes_pb)(three_class_sample.image_path)


@pytest.mark.parametrize("runtime", ["tensorflow", "openvino"])
def test_detect_outputs_a_table_json_and_an_annotated_image(
    run_command, shapes_pb, three_class_sample, image_path, runtime, monkeypatch
):
    for variable in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setattr("sys.platform", "linux")
    options = ["--weights", shapes_pb, "--runtime", runtime, "--json", "a b.json", "--show"]
    lines = run_command("detect", image_path, *options).out.splitlines()

    summary = lines[0].replace(str(shapes_pb), "")
    assert runtime in summary.lower()
    assert 128 in extract_numbers(summary)
    table_rows = lines[-len(three_class_sample.boxes) :]
    assert {row.split()[0] for row in table_rows} == set(SHAPE_NAMES)

    [record] = json.loads(Path("a b.json").read_text())
    assert (record["image"], record["width"], record["height"]) == (str(image_path), 320, 240)
    class_names = [detection["class"] for detection in record["detections"]]
    boxes = [detection["box"] for detection in record["detections"]]
    assert_matches_ground_truth(three_class_sample, class_names, boxes)

    annotated_image = read_image(f"output/{image_path.stem}_detected.jpg")
    is_changed = np.abs(annotated_image.astype(int) - read_image(image_path)) > 40
    assert 0.002 < is_changed.mean() < 0.1  # boxes were drawn, and no channels were swapped


def test_csv_contains_the_boxes_and_escapes_formulas(
    run_command, shapes_pb, image_path, expected_detections
):
    Path("names").write_text("=1+1\n@SUM(A1)\nsafe;-2\n")
    shutil.copy(image_path, "+a,b.jpg")
    options = ["--weights", shapes_pb, "--classes", "names", "--csv", "a.csv"]
    run_command("detect", "+a,b.jpg", *options)
    header, *rows = csv.reader(Path("a.csv").read_text("utf-8-sig").splitlines())
    assert header == ["image", "class", "score", "x1", "y1", "x2", "y2"]
    assert {row[0] for row in rows} == {"'+a,b.jpg"}
    assert {row[1] for row in rows} == {"'=1+1", "'@SUM(A1)", "safe;'-2"}
    boxes = np.float32([row[3:] for row in rows])
    np.testing.assert_allclose(boxes, expected_detections.xyxy, atol=1)


def test_the_best_score_is_printed_if_no_box_reaches_the_threshold(
    run_command, shapes_pb, image_path, expected_detections
):
    stdout = run_command("detect", image_path, "--weights", shapes_pb, "--score", 1).out
    threshold, best_score = extract_numbers(stdout.splitlines()[-1])
    assert threshold == 1
    assert best_score == pytest.approx(expected_detections.scores[0], abs=0.02)


def test_an_unknown_class_in_only_is_reported_with_the_valid_names(
    run_expecting_error, shapes_pb, image_path
):
    options = ["--weights", shapes_pb, "--only", "circle,cat"]
    message = run_expecting_error("detect", image_path, *options)
    assert "'cat'" in message
    assert "triangle" in message


def test_detect_skips_a_corrupt_image_and_overwrites_no_input(
    run_expecting_error, shapes_pb, image_path
):
    directory = Path("my images")
    directory.mkdir()
    for filename in ("a.JPG", "a.png", "a_detected.jpg", ".hidden.jpg"):
        shutil.copy(image_path, directory / filename)
    (directory / "0 empty.jpg").touch()
    original_contents = {path: path.read_bytes() for path in directory.iterdir()}
    command = ["detect", directory, "--weights", shapes_pb]

    message = run_expecting_error(*command, "--output", directory)
    assert extract_numbers(message) == [1, 4]  # the failed images and all images
    assert len(list(directory.iterdir())) == len(original_contents) + 3
    assert str(directory / "a.png") in run_expecting_error(*command, "--json", directory / "a.png")
    assert {path: path.read_bytes() for path in original_contents} == original_contents


def test_no_save_neither_writes_an_image_nor_decodes_at_full_size(
    run_command, shapes_pb, three_class_sample, monkeypatch
):
    with Image.open(three_class_sample.image_path) as image:
        image.resize((1600, 1200)).save("large.jpg")
    decoded_widths = []
    convert_to_rgb = image_io.convert_to_rgb

    def record_width(image):
        decoded_widths.append(image.width)
        return convert_to_rgb(image)

    monkeypatch.setattr(image_io, "convert_to_rgb", record_width)
    options = ["--weights", shapes_pb, "--no-save", "--class-agnostic", "--json", "a.json"]
    assert "_detected" not in run_command("detect", "large.jpg", *options).out
    assert decoded_widths == [200]
    assert {path.name for path in Path().iterdir()} == {"large.jpg", "a.json"}
    [record] = json.loads(Path("a.json").read_text())
    assert len(record["detections"]) == len(three_class_sample.boxes)


@pytest.mark.parametrize(("filename", "options"), [("a.jpg", ["--tile"]), ("a.png", [])])
def test_the_boxes_of_a_large_jpeg_do_not_depend_on_saving(
    run_command, shapes_pb, image_path, filename, options
):
    with Image.open(image_path) as image:
        image.resize((1300, 975)).save(filename, "JPEG")
    command = ["detect", filename, "--weights", shapes_pb, *options]
    run_command(*command, "--json", "saved.json")
    run_command(*command, "--json", "unsaved.json", "--no-save")
    [record] = json.loads(Path("saved.json").read_text())
    assert record["detections"]
    assert [record] == json.loads(Path("unsaved.json").read_text())


def test_crops_stay_in_the_output_directory_and_do_not_collide(
    run_command, run_expecting_error, shapes_pb, image_path, expected_detections
):
    Path("names").write_text("../../a\n..\\..\\a\n..\n")
    shutil.copy(image_path, "x.jpg")
    shutil.copy(image_path, "x.jpeg")
    command = ["detect", "x.jpg", "x.jpeg", "--weights", shapes_pb, "--save-crops", "--no-save"]
    run_command(*command, "--classes", "names")

    directory_names = ["_.._a", "_.._a_1", "_"]
    expected_sizes = {
        Path("output/crops", directory_names[box.class_ids[0]], f"{stem}_{number}.jpg"): (
            box.crops()[0].size
        )
        for stem in ("x_detected", "x_detected_2")
        for number, box in enumerate(expected_detections, start=1)
    }
    crop_paths = Path("output").rglob("*.jpg")
    assert {path: image_io.read_image_size(path) for path in crop_paths} == expected_sizes
    assert "a.json" in run_expecting_error(*command, "--json", "output/crops/a.json")
