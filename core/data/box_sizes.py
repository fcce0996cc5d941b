"""The sizes of ground-truth boxes in input pixels."""

from collections.abc import Sequence

import numpy as np

from ..structures.model_config import ModelConfig
from .detection_dataset import Sample
from .letterbox import LetterboxTransform


def compute_box_sizes(samples: Sequence[Sample], model_config: ModelConfig) -> np.ndarray:
    """Return the width and height [M, 2] of each non-difficult box at the model's input size.

    Samples without an `image_size` are skipped.
    """
    boxes_by_image = []
    for sample in samples:
        if sample.image_size:
            transform = LetterboxTransform.from_model_config(sample.image_size, model_config)
            boxes_by_image.append(transform.apply_boxes(sample.boxes[~sample.difficult]))
    boxes = np.concatenate(boxes_by_image)
    return boxes[:, 2:] - boxes[:, :2]
