"""Bounding box geometry.

A box is x1, y1, x2, y2 in continuous, 0-based pixels, on the last axis. Any other format is named.
The leading axes broadcast. `ops` is the array library: NumPy, or TensorFlow inside a graph.
"""

from typing import Any

import numpy as np

Array = Any  # a NumPy array or a TensorFlow tensor

_EPSILON = 1e-9  # makes 0 / 0 equal 0 for empty boxes


def box_area(boxes: Array) -> Array:
    """Return the areas [...] of boxes [..., 4]."""
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def convert_cxcywh_to_xyxy(cxcywh: Array, ops: Any = np) -> Array:
    """Convert center x, center y, width, height [..., 4] to corners [..., 4]."""
    center = cxcywh[..., :2]
    half_size = cxcywh[..., 2:4] / 2
    return ops.concat([center - half_size, center + half_size], axis=-1)


def convert_xyxy_to_cxcywh(boxes: Array, ops: Any = np) -> Array:
    """Convert corners [..., 4] to center x, center y, width, height [..., 4]."""
    top_left = boxes[..., :2]
    bottom_right = boxes[..., 2:]
    return ops.concat([(top_left + bottom_right) / 2, bottom_right - top_left], axis=-1)


def clip_boxes(boxes: np.ndarray, width: float, height: float) -> np.ndarray:
    """Return boxes [..., 4] clipped to an image of `width` x `height`."""
    return np.clip(boxes, 0, np.array([width, height, width, height], boxes.dtype))


def box_iou(boxes_a: Array, boxes_b: Array, ops: Any = np) -> Array:
    """Return the intersection over union (IoU) of corresponding boxes.

    `box_iou(a[:, None], b)` returns the [len(a), len(b)] matrix of all pairs.
    """
    intersection, union = _compute_intersection_and_union(boxes_a, boxes_b, ops)
    return intersection / union


def box_giou(boxes_a: Array, boxes_b: Array, ops: Any = np) -> Array:
    """Return the generalized IoU of corresponding boxes, from -1 to 1.

    It is the IoU minus the fraction of the smallest enclosing box that neither box covers. Unlike
    the IoU, it has a nonzero gradient when the boxes are disjoint.
    """
    intersection, union = _compute_intersection_and_union(boxes_a, boxes_b, ops)
    bottom_right = ops.maximum(boxes_a[..., 2:], boxes_b[..., 2:])
    top_left = ops.minimum(boxes_a[..., :2], boxes_b[..., :2])
    enclosing_size = bottom_right - top_left
    enclosing_area = ops.maximum(enclosing_size[..., 0] * enclosing_size[..., 1], _EPSILON)
    return intersection / union - (enclosing_area - union) / enclosing_area


def _compute_intersection_and_union(
    boxes_a: Array, boxes_b: Array, ops: Any
) -> tuple[Array, Array]:
    right = ops.minimum(boxes_a[..., 2], boxes_b[..., 2])
    left = ops.maximum(boxes_a[..., 0], boxes_b[..., 0])
    bottom = ops.minimum(boxes_a[..., 3], boxes_b[..., 3])
    top = ops.maximum(boxes_a[..., 1], boxes_b[..., 1])
    intersection = ops.maximum(right - left, 0.0) * ops.maximum(bottom - top, 0.0)
    union = box_area(boxes_a) + box_area(boxes_b) - intersection
    return intersection, ops.maximum(union, _EPSILON)
