"""The peak resident memory of large jobs, each measured in a separate process."""

import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

PRINT_PEAK_KILOBYTES = """
print(next(line for line in open("/proc/self/status") if line.startswith("VmHWM")).split()[1])
"""
TRAIN_ON_1500_BOXES = """
import sys
from pathlib import Path

import numpy as np
import tf_yolo
from PIL import Image

Image.new("RGB", (1000, 1000)).save("a.jpg")
corners = np.random.default_rng(0).integers(0, 980, (1500, 2))
boxes = " ".join(f"{x},{y},{x + 20},{y + 20},0" for x, y in corners)
Path("list.txt").write_text(f"a.jpg {boxes}")
Path("classes.names").write_text("cell")
options = {"size": 608, "window": 0, "batch_size": 8, "epochs": 1}
run = tf_yolo.train(train="list.txt", weights=sys.argv[1], **options)
print(run.history[-1]["skipped"])
"""
EVALUATE_1000_CLASSES = """
import json
from pathlib import Path

import tf_yolo

image_ids = range(20_000)
detections = [
    {"image_id": image_id, "category_id": image_id % 1000 + 1, "bbox": [10, 10, 50, 50], "score": 1}
    for image_id in image_ids
]
ground_truth = {
    "images": [
        {"id": image_id, "file_name": f"{image_id}.jpg", "width": 99, "height": 99}
        for image_id in image_ids
    ],
    "categories": [{"id": index + 1, "name": f"category {index}"} for index in range(1000)],
    "annotations": [{**detection, "id": index} for index, detection in enumerate(detections)],
}
Path("detections.json").write_text(json.dumps(detections))
Path("ground_truth.json").write_text(json.dumps(ground_truth))
metrics = tf_yolo.evaluate(data="ground_truth.json", detections="detections.json")
print(round(metrics.coco["AP"], 6))
"""
FREEZE = """
import sys
import tf_yolo.cli

tf_yolo.cli.main("freeze", sys.argv[1:])
"""


@pytest.fixture
def measure_script(spawn_python):
    """Run a script that must succeed, and return its standard output and its peak memory in GB."""

    def measure_script(script, *arguments):
        # The allocator has its default settings, as it has for users.
        process = spawn_python("-c", script + PRINT_PEAK_KILOBYTES, *arguments, GLIBC_TUNABLES="")
        stdout, stderr = process.communicate()
        assert process.returncode == 0, stderr
        output, _, peak_kilobytes = stdout.rstrip().rpartition("\n")
        return output, int(peak_kilobytes) / 1e6

    return measure_script


def test_training_on_1500_boxes_per_image_stays_under_4_gb(measure_script, small_checkpoint):
    skipped_step_count, peak_gigabytes = measure_script(TRAIN_ON_1500_BOXES, small_checkpoint)
    assert float(skipped_step_count) == 0
    assert peak_gigabytes < 4


def test_evaluating_1000_classes_stays_under_4_gb(measure_script):
    average_precision, peak_gigabytes = measure_script(EVALUATE_1000_CLASSES)
    assert float(average_precision) == 1
    assert peak_gigabytes < 4


def test_onnx_export_stays_under_2_gb(measure_script, random_darknet_weights):
    output, peak_gigabytes = measure_script(
        FREEZE, random_darknet_weights, "--output", "model.onnx"
    )
    assert "model.onnx" in output
    assert peak_gigabytes < 2
