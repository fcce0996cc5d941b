"""Average precision (AP) under the protocol of the PASCAL VOC devkit."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..config import DetectionConfig
from ..data.detection_dataset import DetectionDataset, Sample
from ..inference.detections import Detections
from ..structures.boxes import box_iou

MIN_IOU = 0.5
FALSE_POSITIVE, TRUE_POSITIVE, IGNORED = range(3)


@dataclass(frozen=True)
class ClassMetrics:
    """The metrics of one class. The field names are keys of the JSON output.

    Attributes:
        boxes: The number of ground-truth boxes, excluding difficult ones.
        detections: The number of detections, at any score.
        ap_11_point: The AP of VOC2007.
        ap_all_point: The AP of VOC2010 and later.
        precision: At the `operating_score` of `evaluate_voc`.
        recall: At the same threshold.
    """

    boxes: int
    detections: int
    ap_11_point: float
    ap_all_point: float
    precision: float
    recall: float


@dataclass(frozen=True)
class OperatingPoint:
    """The metrics at the threshold `score`, micro-averaged over all classes."""

    score: float
    f1: float
    precision: float
    recall: float


@dataclass(frozen=True)
class VocMetrics:
    per_class: dict[str, ClassMetrics]  # only the classes that have ground truth
    curves: dict[str, list[float]]  # their interpolated precision at recall 0, 0.01, ..., 1
    operating_points: list[OperatingPoint]  # at the score thresholds 0, 0.001, ..., 1

    @property
    def best_f1(self) -> OperatingPoint:
        """The point with the highest F1. A tie selects the highest threshold."""
        return max(reversed(self.operating_points), key=lambda point: point.f1)

    @property
    def map_11_point(self) -> float:
        return float(np.mean([metrics.ap_11_point for metrics in self.per_class.values()]))

    @property
    def map_all_point(self) -> float:
        return float(np.mean([metrics.ap_all_point for metrics in self.per_class.values()]))


def evaluate_voc(
    dataset: DetectionDataset,
    detections_per_image: Sequence[Detections],
    operating_score: float = DetectionConfig.score,
) -> VocMetrics:
    """Compute the AP of each class at an IoU threshold of MIN_IOU.

    Args:
        dataset: The ground truth.
        detections_per_image: In the order of `dataset.samples`, with the dataset's class ids.
        operating_score: The score threshold of each class's precision and recall.
    """
    images = zip(detections_per_image, dataset.samples, strict=True)
    match_results = np.concatenate(
        [match_detections(detections, sample) for detections, sample in images]
    )
    scores = np.concatenate([detections.scores for detections in detections_per_image])
    class_ids = np.concatenate([detections.class_ids for detections in detections_per_image])

    # Rank the detections of all images by descending score, then group them by class.
    order = np.argsort(-scores, kind="stable")
    match_results = match_results[order]
    scores = scores[order]
    class_ids = class_ids[order]
    class_ends = np.bincount(class_ids, minlength=len(dataset.class_names)).cumsum()
    indices_per_class = np.split(np.argsort(class_ids, kind="stable"), class_ends[:-1])

    per_class = {}
    curves = {}
    gt_counts = dataset.count_boxes_per_class()
    classes = zip(dataset.class_names, gt_counts.tolist(), indices_per_class, strict=True)
    for class_name, gt_count, indices in classes:
        if not gt_count:
            continue
        counted_indices = indices[match_results[indices] != IGNORED]
        true_positives = match_results[counted_indices] == TRUE_POSITIVE
        curve, all_point_ap = compute_precision_curve(true_positives, gt_count)
        above_threshold = true_positives[scores[counted_indices] >= operating_score]
        curves[class_name] = curve
        per_class[class_name] = ClassMetrics(
            boxes=gt_count,
            detections=len(indices),
            ap_11_point=float(np.mean(curve[::10])),
            ap_all_point=all_point_ap,
            precision=float(above_threshold.sum() / max(len(above_threshold), 1)),
            recall=float(above_threshold.sum() / gt_count),
        )
    operating_points = compute_operating_points(scores, match_results, gt_counts.sum())
    return VocMetrics(per_class, curves, operating_points)


def match_detections(detections: Detections, ground_truth: Sample) -> np.ndarray:
    """Match each detection to the ground-truth box of its class with the highest IoU.

    As in the devkit, a detection has no second choice if that box is already matched.

    Args:
        detections: N boxes of one image, by descending score.
        ground_truth: The annotations of that image.

    Returns:
        [N]: TRUE_POSITIVE, FALSE_POSITIVE, or IGNORED for a match with a difficult box.
    """
    match_results = np.full(len(detections), FALSE_POSITIVE)
    if not len(ground_truth.boxes):
        return match_results
    is_same_class = detections.class_ids[:, None] == ground_truth.class_ids
    iou_matrix = box_iou(detections.xyxy[:, None], ground_truth.boxes) * is_same_class
    matched_indices = np.flatnonzero(iou_matrix.max(axis=1) >= MIN_IOU)
    matched_gt_indices = iou_matrix.argmax(axis=1)[matched_indices]
    # The first match of a box has the highest score. Later ones are duplicates.
    _, first_matches = np.unique(matched_gt_indices, return_index=True)
    match_results[matched_indices[first_matches]] = TRUE_POSITIVE
    match_results[matched_indices[ground_truth.difficult[matched_gt_indices]]] = IGNORED
    return match_results


def compute_precision_curve(true_positives: np.ndarray, gt_count: int) -> tuple[list[float], float]:
    """Compute the interpolated precision-recall curve of one class.

    Args:
        true_positives: [N] bool, by descending score.
        gt_count: The number of ground-truth boxes.

    Returns:
        The precision at recall 0, 0.01, ..., 1, and the exact area under the curve: the AP.
    """
    true_positive_counts = np.cumsum(true_positives)
    precision = true_positive_counts / np.arange(1, len(true_positives) + 1)
    # The envelope: the maximum precision at this recall or any higher one, and 0 past the end.
    envelope = np.maximum.accumulate(np.append(precision, 0)[::-1])[::-1]
    # Recalls are compared as integers, because 0.1 x 3 exceeds 0.3 in floating point.
    recall_indices = np.searchsorted(100 * true_positive_counts, np.arange(101) * gt_count)
    all_point_ap = envelope[:-1][true_positives].sum() / gt_count
    return envelope[recall_indices].tolist(), float(all_point_ap)


def compute_operating_points(
    scores: np.ndarray, match_results: np.ndarray, gt_count: int
) -> list[OperatingPoint]:
    """Compute precision, recall and F1 at the score thresholds 0, 0.001, ..., 1.

    The thresholds have three decimals, so that the printed `--score` reproduces the result.

    Args:
        scores: [N], descending.
        match_results: [N], from `match_detections`.
        gt_count: The number of ground-truth boxes of all classes.
    """
    thresholds = np.arange(1001) / 1000
    kept_counts = np.searchsorted(-scores, -thresholds.astype(scores.dtype), side="right")
    true_positives = np.append(0, np.cumsum(match_results == TRUE_POSITIVE))[kept_counts]
    false_positives = np.append(0, np.cumsum(match_results == FALSE_POSITIVE))[kept_counts]
    detection_counts = true_positives + false_positives
    f1 = 2 * true_positives / (detection_counts + gt_count)
    precision = true_positives / np.maximum(detection_counts, 1)
    recall = true_positives / gt_count
    rows = np.column_stack([thresholds, f1, precision, recall]).tolist()
    return [OperatingPoint(*row) for row in rows]
