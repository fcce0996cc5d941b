"""Synthetic training examples."""

import numpy as np
from tf_yolo.data.pipeline.augmentation import Example


def create_example(boxes, width=416, height=416):
    """Return a black image on which each of `boxes` is white and has class 0."""
    boxes = np.float32(boxes).reshape(-1, 4)
    image = np.zeros((height, width, 3), np.uint8)
    for x1, y1, x2, y2 in boxes.astype(int):
        image[y1:y2, x1:x2] = 255
    return Example(image, boxes, np.zeros(len(boxes), np.int32), np.zeros(len(boxes), bool))
