"""Anchor clustering. Box sizes are arrays [N, 2] of width and height in input pixels."""

import numpy as np

from ..structures.architectures import Anchors
from ..structures.boxes import box_iou
from ..utils.errors import YoloError

MAX_CLUSTERED_BOXES = 20_000  # more would move the result by less than a pixel
RESTART_COUNT = 5
MAX_ITERATIONS = 100


def fit_anchors(box_sizes: np.ndarray, anchor_count: int) -> Anchors:
    """Cluster by k-means with the distance 1 - IoU, which does not depend on a box's scale.

    Returns:
        `anchor_count` anchors, rounded to pixels and sorted by area.
    """
    rng = np.random.default_rng(0)
    box_sizes = rng.permutation(box_sizes)[:MAX_CLUSTERED_BOXES]
    distinct_sizes = np.unique(box_sizes, axis=0)
    if len(distinct_sizes) < anchor_count:
        raise YoloError(
            f"{len(distinct_sizes)} distinct box sizes are too few for {anchor_count} anchors"
        )
    candidates = []
    for _ in range(RESTART_COUNT):
        initial_anchors = rng.choice(distinct_sizes, anchor_count, replace=False)
        candidates.append(_run_k_means(box_sizes, initial_anchors))
    best = max(candidates, key=lambda anchors: compute_best_anchor_iou(box_sizes, anchors).mean())
    rounded_anchors = np.maximum(best.round(), 1).tolist()
    return tuple((width, height) for width, height in sorted(rounded_anchors, key=np.prod))


def compute_best_anchor_iou(box_sizes: np.ndarray, anchors: Anchors | np.ndarray) -> np.ndarray:
    """Return the highest IoU [N] of each box with any anchor, with their corners aligned."""
    return _compute_aligned_iou(box_sizes, np.asarray(anchors)).max(axis=1)


def _run_k_means(box_sizes: np.ndarray, initial_anchors: np.ndarray) -> np.ndarray:
    anchors = initial_anchors.copy()
    for _ in range(MAX_ITERATIONS):
        previous_anchors = anchors.copy()
        cluster_indices = _compute_aligned_iou(box_sizes, anchors).argmax(axis=1)
        for cluster_index in np.unique(cluster_indices):
            anchors[cluster_index] = np.median(box_sizes[cluster_indices == cluster_index], axis=0)
        if np.array_equal(anchors, previous_anchors):
            break
    return anchors


def _compute_aligned_iou(box_sizes: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """Return the IoU [N, A] of boxes and anchors whose top left corners are at the origin."""
    padding = [(0, 0), (2, 0)]
    boxes = np.pad(box_sizes, padding)
    anchor_boxes = np.pad(anchors, padding)
    return box_iou(boxes[:, np.newaxis], anchor_boxes)
