"""A fake runtime, and assertions on detections."""

import re

import numpy as np
from tf_yolo.data.synthetic import SHAPE_NAMES
from tf_yolo.structures.boxes import box_iou
from tf_yolo.structures.model_config import ModelConfig

COLOR_NAMES = ("red", "green", "blue, dark")
COLOR_SCORES = (0.9, 0.7, 0.5)


class ColorRuntime:
    """Predicts one box around the saturated pixels of each channel, and records its inputs."""

    model_config = ModelConfig.from_architecture("yolov3-tiny", COLOR_NAMES)
    square_only = False

    def __init__(self, max_input_size=10_000):
        self.max_input_size = max_input_size
        self.inputs = []

    def __call__(self, images):
        self.inputs.append(images)
        predictions = np.zeros((3, 8), np.float32)
        for class_id, score in enumerate(COLOR_SCORES):
            rows, columns = np.nonzero(images[0, ..., class_id] > 0.75)
            if len(rows) and max(images.shape) <= self.max_input_size:
                top_left = np.array([columns.min(), rows.min()])
                bottom_right = np.array([columns.max(), rows.max()]) + 1
                predictions[class_id, :2] = (top_left + bottom_right) / 2
                predictions[class_id, 2:4] = bottom_right - top_left
                predictions[class_id, 4] = score
                predictions[class_id, 5 + class_id] = 1
        return [predictions.reshape(1, 1, 1, 3, 8)]


def assert_matches_ground_truth(sample, class_names, boxes):
    """Assert that there is one detection of the correct class per box of a synthetic sample."""
    ious = box_iou(np.float32(boxes)[:, None], sample.boxes)
    assert len(class_names) == len(sample.boxes)
    assert ious.max(axis=0).min() > 0.6
    matched_class_ids = sample.class_ids[ious.argmax(axis=1)]
    assert list(class_names) == [SHAPE_NAMES[class_id] for class_id in matched_class_ids]


def extract_numbers(text):
    """Return the numbers in a message, except those that are part of a word or a file name."""
    return [float(number) for number in re.findall(r"(?<![\w.])\d+(?:\.\d+)?(?!\w)", text)]
