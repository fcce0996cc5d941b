"""The detection score of a decoded prediction."""

from typing import Any

import numpy as np

from .boxes import Array
from .model_config import OBJECTNESS_INDEX


def compute_class_scores(predictions: Array, ops: Any = np) -> Array:
    """Return objectness x class probability.

    Args:
        predictions: Decoded predictions [..., 5 + K], for K classes.
        ops: The array library: NumPy, or TensorFlow inside a graph.

    Returns:
        Scores [..., K] from 0 to 1. Both factors are clipped, because YOLOv1's outputs are linear.
    """
    probabilities = ops.minimum(ops.maximum(predictions[..., OBJECTNESS_INDEX:], 0), 1)
    objectness = probabilities[..., :1]
    class_probabilities = probabilities[..., 1:]
    return objectness * class_probabilities
