"""Tiled inference with trained models."""

import json
import math
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from tf_yolo.data.reader import read_dataset
from tf_yolo.data.synthetic import SHAPE_NAMES
from tf_yolo.structures.boxes import box_area, box_iou

import tf_yolo
from tf_yolo import Detector

PEAK_MEMORY_SCRIPT = """
import re, sys
from tf_yolo.cli import main
main("detect", sys.argv[1:])
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def write_mosaic(samples, column_count, cell_size, scale=1):
    """Paste the images into a grid, and write it as mosaic.jpg with annotations in mosaic.txt."""
    cell_width, cell_height = cell_size
    row_count = math.ceil(len(samples) / column_count)
    mosaic = Image.new("RGB", (column_count * cell_width, row_count * cell_height), "gray")
    fields = ["mosaic.jpg"]
    for index, sample in enumerate(samples):
        row, column = divmod(index, column_count)
        offset = column * cell_width, row * cell_height
        with Image.open(sample.image_path) as image:
            mosaic.paste(image.resize([round(length * scale) for length in image.size]), offset)
        boxes = (sample.boxes * scale + np.tile(offset, 2)).round().astype(int)
        annotations = zip(boxes, sample.class_ids, sample.difficult, strict=True)
        for box, class_id, is_difficult in annotations:
            values = [*box, class_id, 1] if is_difficult else [*box, class_id]
            fields.append(",".join(map(str, values)))
    mosaic.save("mosaic.jpg", quality=95)
    Path("mosaic.txt").write_text(" ".join(fields))


def read_json_boxes(path):
    [record] = json.loads(Path(path).read_text())
    return np.float32([detection["box"] for detection in record["detections"]])


@pytest.mark.parametrize("end_to_end", [False, True])
def test_tiling_detects_each_small_object_once(run_command, shapes_dataset, shapes_pb, end_to_end):
    write_mosaic(read_dataset(shapes_dataset, "test").samples, 6, (128, 96), scale=0.4)
    Path("names").write_text("\n".join(SHAPE_NAMES))
    model = tf_yolo.freeze(shapes_pb, output="a.pb", end_to_end=True) if end_to_end else shapes_pb
    options = {"weights": model, "data": "mosaic.txt", "classes": "names"}
    assert tf_yolo.evaluate(**options).map_all_point < 0.2
    assert tf_yolo.evaluate(**options, tile=True).map_all_point > 0.9

    command = ["detect", "mosaic.jpg", "--weights", model]
    assert "--tile" in run_command(*command).err
    assert not run_command(*command, "--tile", "--json", "a.json").err
    boxes = read_json_boxes("a.json")
    [sample] = read_dataset(Path("mosaic.txt"), "test", "names").samples
    # A duplicate has a high IoU with its object, and a truncated box is inside its object.
    is_inside = ((boxes[:, None] - sample.boxes) * [1, 1, -1, -1] > -5).all(axis=2)
    is_match = is_inside | (box_iou(boxes[:, None], sample.boxes) > 0.5)
    assert is_match.sum(axis=0).tolist() == [1] * len(sample.boxes)


def test_tiling_detects_an_object_larger_than_a_tile(shapes_pb, three_class_sample):
    with Image.open(three_class_sample.image_path) as image:
        detections = Detector(shapes_pb, tile=True)(image.resize((1920, 1440)))
    largest_box = 6 * max(three_class_sample.boxes, key=box_area)
    assert largest_box[2] - largest_box[0] > 3 * 128
    assert box_iou(detections.xyxy, largest_box).max() > 0.6


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_tiling_100_megapixels_uses_less_than_2_gb(spawn_python, shapes_pb, three_class_sample):
    large_image = Image.new("RGB", (10_000, 10_000), (50, 50, 50))
    offset = 9000, 7000
    with Image.open(three_class_sample.image_path) as image:
        large_image.paste(image.resize((128, 96)), offset)
    large_image.save("large.jpg")
    options = ["--weights", shapes_pb, "--tile", "--json", "a.json"]
    # The allocator has its default settings, as it has for users.
    process = spawn_python("-c", PEAK_MEMORY_SCRIPT, "large.jpg", *options, GLIBC_TUNABLES="")
    stdout, stderr = process.communicate()

    peak_bytes = int(stdout.split()[-1]) * 1024
    assert peak_bytes < 2e9, stderr
    gt_boxes = three_class_sample.boxes * 0.4 + np.tile(offset, 2)
    ious = box_iou(read_json_boxes("a.json")[:, None], gt_boxes)
    assert ious.max(axis=0).min() > 0.6


def test_tiled_map_on_a_voc_mosaic_is_close_to_the_per_image_map(shared_directory, tiny_pb):
    dataset_directory = shared_directory / "data/voc2012_100"
    write_mosaic(read_dataset(dataset_directory, "test").samples, 10, (500, 500))
    per_image = tf_yolo.evaluate(weights=tiny_pb, data=dataset_directory, precision="float32")
    tiled = tf_yolo.evaluate(weights=tiny_pb, data="mosaic.txt", classes="voc", tile=True)
    assert per_image.map_all_point == pytest.approx(0.683, abs=0.002)  # measured with OpenCV 4
    assert tiled.map_all_point > per_image.map_all_point - 0.1
