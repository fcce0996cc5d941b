"""Inference on an annotated dataset, under the protocol of mAP."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from tqdm import tqdm

from ..data.detection_dataset import DetectionDataset
from ..inference.detections import Detections
from ..inference.detector import Detector
from ..structures.classes import match_classes
from ..utils.errors import YoloError

# AP rewards every true positive, however low its score, so almost all boxes are kept.
MAP_DETECTION_OPTIONS: dict[str, Any] = {"score": 0.005, "every_class": True}
MAX_LISTED_CLASSES = 10

_EMPTY_DETECTIONS = Detections(
    np.zeros((0, 4), np.float32), np.zeros(0, np.float32), np.zeros(0, int), (), (0, 0)
)

log = logging.getLogger(__name__)


def check_class_coverage(dataset: DetectionDataset, model_classes: tuple[str, ...]) -> None:
    """Warn about annotated classes that are not among `model_classes`.

    Raises:
        YoloError: If `dataset` has no ground truth for any of `model_classes`.
    """
    box_counts = zip(dataset.class_names, dataset.count_boxes_per_class(), strict=True)
    annotated_classes = [name for name, box_count in box_counts if box_count]
    if not annotated_classes:
        raise YoloError(
            f"{dataset.samples[0].source_location}: the dataset has no ground-truth boxes to "
            "evaluate against"
        )
    matched_indices = match_classes(model_classes, annotated_classes)
    covered_classes = {annotated_classes[index] for index in matched_indices if index is not None}
    if not covered_classes:
        raise YoloError(
            "The model and the dataset have no class name in common. "
            f"Model classes: {_format_class_names(model_classes)}. "
            f"Dataset classes: {_format_class_names(annotated_classes)}. "
            "Check --weights and --classes."
        )
    missing_classes = [name for name in annotated_classes if name not in covered_classes]
    if missing_classes:
        log.warning(
            "The model has no output for these dataset classes, so their AP is 0: %s",
            _format_class_names(missing_classes),
        )


def detect_dataset(detector: Detector, dataset: DetectionDataset) -> list[Detections]:
    """Run `detector` on every image of `dataset`.

    Returns:
        The detections of each sample, with the dataset's class ids. Classes are matched by name,
        and detections of other classes are dropped.
    """
    matches = match_classes(detector.model_config.class_names, dataset.class_names)
    class_mapping = np.array([-1 if match is None else match for match in matches])
    image_paths = (sample.image_path for sample in dataset.samples if not sample.is_corrupt)
    stream = detector.stream(image_paths)
    detections_per_image = []
    for sample in tqdm(dataset.samples, "Detecting", leave=False, disable=None):
        # The boxes of a corrupt image count as false negatives.
        detections = _EMPTY_DETECTIONS if sample.is_corrupt else next(stream)
        class_ids = class_mapping[detections.class_ids]
        detections = replace(detections, class_ids=class_ids, class_names=dataset.class_names)
        detections_per_image.append(detections[class_ids >= 0])
    return detections_per_image


def _format_class_names(class_names: Sequence[str]) -> str:
    suffix = ", ..." if len(class_names) > MAX_LISTED_CLASSES else ""
    return ", ".join(class_names[:MAX_LISTED_CLASSES]) + suffix
