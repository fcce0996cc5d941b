"""Postprocessing: score thresholding, mapping boxes to the image, and NMS."""

from typing import NamedTuple

import numpy as np

from ..config import DetectionConfig
from ..data.letterbox import LetterboxTransform
from ..structures.boxes import box_area, clip_boxes, convert_cxcywh_to_xyxy
from ..structures.model_config import FIRST_CLASS_INDEX, OBJECTNESS_INDEX
from ..structures.scores import compute_class_scores
from .nms import apply_hard_nms, apply_soft_nms

MAX_CANDIDATES = 10_000  # per image; only a nearly untrained model reaches this limit


class Candidates(NamedTuple):
    """N scored boxes."""

    boxes: np.ndarray  # [N, 4] xyxy
    scores: np.ndarray  # [N]
    class_ids: np.ndarray  # [N]

    def select_boxes(self, indices: np.ndarray) -> Candidates:
        """Return the boxes at `indices`, which may also be a boolean mask."""
        return Candidates(self.boxes[indices], self.scores[indices], self.class_ids[indices])

    def sort_by_score(self) -> Candidates:
        """Return the boxes by descending score. Ties keep their order."""
        return self.select_boxes(np.argsort(-self.scores, kind="stable"))


def postprocess_predictions(
    predictions: list[np.ndarray], transform: LetterboxTransform, config: DetectionConfig
) -> Candidates:
    """Convert the decoded predictions for one image to its detections.

    Args:
        predictions: [..., 5 + K] per output, for K classes: cxcywh in input pixels, objectness
            and class probabilities.
        transform: How the image was fitted to the network's input.
        config: The thresholds and the type of NMS.

    Returns:
        The boxes in image pixels, after NMS and by descending score.
    """
    # A score is at most the objectness, so this cheap filter removes nearly all predictions.
    filtered_predictions = np.concatenate(
        [output[output[..., OBJECTNESS_INDEX] >= config.score] for output in predictions]
    )
    class_scores = compute_class_scores(filtered_predictions)
    indices, class_ids = _select_top_scores(class_scores, config)

    input_boxes = convert_cxcywh_to_xyxy(filtered_predictions[indices, :4])
    boxes = clip_boxes(transform.invert_boxes(input_boxes), *transform.image_size)
    is_in_image = box_area(boxes) > 0  # a box in the padding is empty after clipping
    scores = np.where(is_in_image, class_scores[indices, class_ids], 0)
    return apply_nms(Candidates(boxes, scores, class_ids), config)


def apply_nms(candidates: Candidates, config: DetectionConfig) -> Candidates:
    """Return the boxes that reach `config.score` after NMS, by descending score."""
    boxes, scores, class_ids = candidates
    group_ids = np.zeros_like(class_ids) if config.class_agnostic else class_ids
    if config.soft_nms:
        scores = apply_soft_nms(boxes, scores, group_ids, config.score)
    else:
        scores = apply_hard_nms(boxes, scores, group_ids, config.iou)
    keep_mask = (scores >= config.score) & (scores > 0)
    return candidates._replace(scores=scores).select_boxes(keep_mask).sort_by_score()


def compute_best_score(predictions: list[np.ndarray]) -> float:
    """Return the highest score in the decoded predictions, [..., 5 + K] per output."""
    best_scores = []
    for output in predictions:
        # Only the most probable class is scored, which avoids K products per prediction.
        max_probabilities = output[..., FIRST_CLASS_INDEX:].max(axis=-1, keepdims=True)
        top_class_output = np.concatenate([output[..., :FIRST_CLASS_INDEX], max_probabilities], -1)
        best_scores.append(compute_class_scores(top_class_output).max())
    return float(max(best_scores))


def _select_top_scores(
    class_scores: np.ndarray, config: DetectionConfig
) -> tuple[np.ndarray, np.ndarray]:
    """Return the row indices and class ids of up to MAX_CANDIDATES of `class_scores` [N, K]."""
    class_count = class_scores.shape[1]
    keep_mask = class_scores >= config.score
    if not config.every_class:
        keep_mask &= np.arange(class_count) == class_scores.argmax(axis=1, keepdims=True)
    if np.count_nonzero(keep_mask) > MAX_CANDIDATES:
        min_score = np.partition(class_scores[keep_mask], -MAX_CANDIDATES)[-MAX_CANDIDATES]
        keep_mask &= class_scores >= min_score
    indices, class_ids = np.divmod(np.flatnonzero(keep_mask), class_count)
    order = np.argsort(-class_scores[indices, class_ids], kind="stable")[:MAX_CANDIDATES]
    return indices[order], class_ids[order]
