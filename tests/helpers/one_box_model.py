"""A minimal Darknet model with a known prediction, which loads and freezes quickly."""

from pathlib import Path

import numpy as np

import tf_yolo

ONE_BOX_CFG = """[net]
width=32
height=32
[maxpool]
size=32
stride=32
[convolutional]
filters=6
size=1
activation=linear
[yolo]
mask=0
anchors=16,12
classes=1
num=1
"""


def write_one_box_weights(name="net.weights", logit=4.0):
    """Write a one-class model that predicts one box, with the score sigmoid(logit) ** 2."""
    path = Path(name)
    path.parent.mkdir(exist_ok=True)
    path.with_suffix(".cfg").write_text(ONE_BOX_CFG)
    header = np.int32([0, 2, 0, 0, 0])
    biases = np.float32([0, 0, 0, 0, logit, logit])
    kernel = np.zeros(18, np.float32)
    path.write_bytes(header.tobytes() + biases.tobytes() + kernel.tobytes())
    return path


def predict_score(model_path):
    detector = tf_yolo.Detector(model_path, precision="float32")
    return float(detector(np.zeros((32, 32, 3), np.uint8)).scores[0])
