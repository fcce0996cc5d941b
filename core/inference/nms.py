"""Per-class non-maximum suppression (NMS), which removes duplicate detections of an object."""

import numpy as np

from ..structures.boxes import box_iou
from ..utils.opencv import cv2

SOFT_NMS_SIGMA = 0.3


def apply_hard_nms(
    boxes: np.ndarray, scores: np.ndarray, class_ids: np.ndarray, max_iou: float
) -> np.ndarray:
    """Suppress each box that overlaps a kept box of its class with a higher score.

    Args:
        boxes: [N, 4] xyxy.
        scores: [N].
        class_ids: [N].
        max_iou: An overlap above this IoU suppresses the box.

    Returns:
        The scores [N], with 0 for each suppressed box.
    """
    xywh = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])
    kept_scores = np.zeros_like(scores)
    # One call per class, because the cost is quadratic in the number of boxes.
    for class_id in np.unique(class_ids):
        indices = np.flatnonzero(class_ids == class_id)
        keep = cv2.dnn.NMSBoxes(xywh[indices].tolist(), scores[indices].tolist(), 0, max_iou)
        kept_indices = indices[list(keep)]
        kept_scores[kept_indices] = scores[kept_indices]
    return kept_scores


def apply_soft_nms(
    boxes: np.ndarray, scores: np.ndarray, class_ids: np.ndarray, min_score: float
) -> np.ndarray:
    """Decay each score by exp(-IoU^2 / sigma) for each box of its class with a higher score.

    Args:
        boxes: [N, 4] xyxy.
        scores: [N].
        class_ids: [N].
        min_score: A box whose score decays below this no longer affects other boxes.

    Returns:
        The decayed scores [N].
    """
    scores = scores.copy()
    remaining_indices = np.arange(len(scores))
    while len(remaining_indices):
        best_index = remaining_indices[scores[remaining_indices].argmax()]
        remaining_indices = remaining_indices[remaining_indices != best_index]
        is_same_class = class_ids[remaining_indices] == class_ids[best_index]
        same_class_indices = remaining_indices[is_same_class]
        ious = box_iou(boxes[same_class_indices], boxes[best_index])
        scores[same_class_indices] *= np.exp(-(ious**2) / SOFT_NMS_SIGMA)
        remaining_indices = remaining_indices[scores[remaining_indices] >= min_score]
    return scores
