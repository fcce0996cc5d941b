"""The evaluation report: an HTML page with metrics, curves, errors and the worst images."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..data.image_io import read_image
from ..utils.errors import YoloError
from .box_overlay import OverlayBox, build_overlay, compute_font_size
from .comparison import create_class_table, create_summary_table
from .error_analysis import BACKGROUND, ERROR_TYPES, ImageErrors, sum_confusion
from .metrics import Metrics
from .pages import PAGE_FILENAME, encode_jpeg_base64, write_page
from .voc_metrics import OperatingPoint, VocMetrics

MAX_FIGURES = 12
MAX_CLASSES_IN_MATRIX = 80


class _Figure(NamedTuple):
    filename: str
    error_counts: Counter[str]
    image_size: Sequence[float]
    jpeg_base64: str  # empty if the image is unreadable
    boxes: list[OverlayBox]
    font_size: float


def write_report(
    output_directory: Path,
    metrics: Metrics,
    voc_metrics: VocMetrics,
    errors_per_image: Sequence[ImageErrors],
    class_names: tuple[str, ...],
) -> Path:
    """Write one model's index.html into `output_directory`, and return its path."""
    error_counts = Counter(dict.fromkeys(ERROR_TYPES, 0))
    for image_errors in errors_per_image:
        error_counts.update(image_errors.error_counts)
    confusion = sum_confusion(errors_per_image)

    ranked_errors = sorted(errors_per_image, key=lambda errors: -errors.error_counts.total())
    figures = [
        _create_figure(image_errors, class_names)
        for image_errors in ranked_errors[:MAX_FIGURES]
        if image_errors.error_counts
    ]
    return write_page(
        output_directory,
        "report.html",
        protocol=metrics.protocol,
        title_suffix="" if metrics.is_standard_map else f" at --score {metrics.score_threshold:g}",
        voc=voc_metrics,
        coco=metrics.coco,
        score_curves=_create_score_curves(voc_metrics.operating_points, metrics.score_threshold),
        class_names=class_names,
        error_types=ERROR_TYPES,
        error_counts=error_counts,
        confusion=confusion,
        confused_class_ids=_select_most_confused_classes(confusion),
        background_id=BACKGROUND,
        figures=figures,
        zip=zip,
    )


def write_comparison_report(
    output_directory: Path, metrics_by_model: Mapping[str, Metrics], labels: Sequence[str]
) -> Path:
    """Write an index.html that links to the report in each subdirectory of `labels`."""
    return write_page(
        output_directory,
        "comparison.html",
        summary_table=create_summary_table(metrics_by_model),
        class_table=create_class_table(metrics_by_model),
        protocols=[metrics.protocol for metrics in metrics_by_model.values()],
        links=[f"{label}/{PAGE_FILENAME}" for label in labels],
    )


def _create_score_curves(
    operating_points: Sequence[OperatingPoint], score_threshold: float | None
) -> dict[str, list[tuple[float, float]]]:
    """Return the score and the value of each point, by metric, where the metric is defined."""
    points = [point for point in operating_points if point.score >= (score_threshold or 0)]
    # Above the last true positive there may be no detection, and then no precision.
    return {
        "precision": [(point.score, point.precision) for point in points if point.recall],
        "recall": [(point.score, point.recall) for point in points],
        "F1": [(point.score, point.f1) for point in points],
    }


def _select_most_confused_classes(confusion: Counter[tuple[int, int]]) -> list[int]:
    error_counts = Counter[int]()
    for (gt_class_id, predicted_class_id), count in confusion.items():
        error_count = 0 if gt_class_id == predicted_class_id else count
        for class_id in {gt_class_id, predicted_class_id} - {BACKGROUND}:
            error_counts[class_id] += error_count
    return sorted(class_id for class_id, _ in error_counts.most_common(MAX_CLASSES_IN_MATRIX))


def _create_figure(image_errors: ImageErrors, class_names: tuple[str, ...]) -> _Figure:
    sample = image_errors.ground_truth
    try:
        image = read_image(sample.image_path)
    except YoloError:
        # Saved detections need no image files, so the boxes may be drawn on a blank background.
        bottom_right_corners = np.vstack([sample.boxes, image_errors.detections.xyxy])[:, 2:]
        image_size = sample.image_size or bottom_right_corners.max(axis=0).tolist()
        jpeg_base64 = ""
    else:
        height, width, _ = image.shape
        image_size = width, height
        jpeg_base64 = encode_jpeg_base64(image)
    return _Figure(
        filename=sample.image_path.name,
        error_counts=image_errors.error_counts,
        image_size=image_size,
        jpeg_base64=jpeg_base64,
        boxes=build_overlay(image_errors, class_names, image_size),
        font_size=compute_font_size(image_size),
    )
