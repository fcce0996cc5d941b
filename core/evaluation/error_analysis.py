"""Error analysis: the type of each error, and the confusion between classes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..data.detection_dataset import DetectionDataset, Sample
from ..inference.detections import Detections
from ..structures.boxes import box_iou
from .voc_metrics import IGNORED, MIN_IOU, TRUE_POSITIVE, match_detections

MIN_LOCALIZATION_IOU = 0.1  # below it, a detection is a background error
BACKGROUND = -1  # the class id for "no object" and "not detected" in the confusion matrix


class ErrorType(NamedTuple):
    definition: str
    remedy: str


ERROR_TYPES = {
    "missed": ErrorType(
        "False negative: a ground-truth box without a detection",
        "Train longer, or add similar images. For small objects, increase --size.",
    ),
    "background": ErrorType(
        "False positive: a detection where nothing is annotated",
        "Check for missing annotations, then add images of such backgrounds.",
    ),
    "wrong class": ErrorType(
        f"Classification error: an IoU of {MIN_IOU} or more with a box of another class",
        "Check the annotations of the confused classes, and add images of the rarer one.",
    ),
    "poorly placed": ErrorType(
        f"Localization error: the correct class at an IoU from {MIN_LOCALIZATION_IOU} to {MIN_IOU}",
        "Train longer or at a larger --size, and check that the annotations are consistent.",
    ),
    "duplicate": ErrorType(
        "A second detection of a matched ground-truth box",
        "Reduce --iou at inference.",
    ),
}


@dataclass(frozen=True)
class ImageErrors:
    """The error analysis of one image with M ground-truth boxes.

    Attributes:
        outcomes: For each detection, "true positive", "ignored" or a key of ERROR_TYPES.
        missed_mask: [M] bool.
        confusion: Counts by ground-truth class id and predicted class id.
    """

    ground_truth: Sample
    detections: Detections
    outcomes: list[str]
    missed_mask: np.ndarray
    confusion: Counter[tuple[int, int]]

    @property
    def error_counts(self) -> Counter[str]:
        """The nonzero counts, by key of ERROR_TYPES."""
        counts = Counter(outcome for outcome in self.outcomes if outcome in ERROR_TYPES)
        return counts + Counter(missed=int(self.missed_mask.sum()))


def analyze_dataset_errors(
    dataset: DetectionDataset, detections_per_image: Sequence[Detections], score_threshold: float
) -> list[ImageErrors]:
    """Analyze each image, with the detections that reach `score_threshold`."""
    return [
        analyze_errors(detections[detections.scores >= score_threshold], sample)
        for detections, sample in zip(detections_per_image, dataset.samples, strict=True)
    ]


def sum_confusion(errors_per_image: Sequence[ImageErrors]) -> Counter[tuple[int, int]]:
    """Return the counts of all images, by ground-truth class id and predicted class id."""
    confusion = Counter[tuple[int, int]]()
    for image_errors in errors_per_image:
        confusion.update(image_errors.confusion)
    return confusion


def analyze_errors(detections: Detections, ground_truth: Sample) -> ImageErrors:
    """Assign one type to each error in an image.

    A ground-truth box with a localization or classification error does not also count as missed.
    """
    iou_matrix = box_iou(detections.xyxy[:, None], ground_truth.boxes)
    match_results = match_detections(detections, ground_truth)
    detected_mask = ground_truth.difficult.copy()
    classified_mask = ground_truth.difficult.copy()
    outcomes = []
    confusion = Counter[tuple[int, int]]()
    rows = zip(match_results, detections.class_ids.tolist(), iou_matrix, strict=True)
    for match_result, class_id, ious in rows:
        if match_result == IGNORED:
            outcomes.append("ignored")
            continue
        same_class_ious = ious * (ground_truth.class_ids == class_id)
        outcome, gt_index = _classify_detection(match_result, ious, same_class_ious)
        outcomes.append(outcome)
        if gt_index is not None:
            detected_mask[gt_index] = True
        if outcome in ("true positive", "wrong class"):
            classified_mask[gt_index] = True
            confusion[int(ground_truth.class_ids[gt_index]), class_id] += 1
        else:
            confusion[BACKGROUND, class_id] += 1
    for class_id in ground_truth.class_ids[~classified_mask].tolist():
        confusion[class_id, BACKGROUND] += 1
    return ImageErrors(ground_truth, detections, outcomes, ~detected_mask, confusion)


def _classify_detection(
    match_result: int, ious: np.ndarray, same_class_ious: np.ndarray
) -> tuple[str, int | None]:
    """Return the outcome of a detection, and the index of its ground-truth box, if any."""
    if same_class_ious.max(initial=0) >= MIN_IOU:
        outcome = "true positive" if match_result == TRUE_POSITIVE else "duplicate"
        return outcome, int(same_class_ious.argmax())
    if ious.max(initial=0) >= MIN_IOU:
        return "wrong class", int(ious.argmax())
    if same_class_ious.max(initial=0) >= MIN_LOCALIZATION_IOU:
        return "poorly placed", int(same_class_ious.argmax())
    return "background", None
