"""The error analysis in the form of the JSON output."""

from collections.abc import Sequence
from typing import Any

from .error_analysis import BACKGROUND, ERROR_TYPES, ImageErrors, sum_confusion

type Record = dict[str, Any]


def create_confusion_records(
    errors_per_image: Sequence[ImageErrors], class_names: Sequence[str]
) -> list[Record]:
    """Return the nonzero cells only, since the full matrix is quadratic in the class count."""
    name_by_id: dict[int, str | None] = {BACKGROUND: None, **dict(enumerate(class_names))}
    cells = sorted(sum_confusion(errors_per_image).items())
    return [
        {"ground_truth": name_by_id[gt_id], "predicted": name_by_id[predicted_id], "count": count}
        for (gt_id, predicted_id), count in cells
    ]


def create_image_record(image_errors: ImageErrors, class_names: Sequence[str]) -> Record:
    """Return an image's erroneous detections by descending score, then its missed boxes."""
    detections = image_errors.detections
    sample = image_errors.ground_truth
    columns = detections.class_ids.tolist(), detections.scores.tolist(), detections.xyxy.tolist()
    errors = [
        _create_error_record(outcome, class_names[class_id], round(score, 4), box)
        for outcome, class_id, score, box in zip(image_errors.outcomes, *columns, strict=True)
        if outcome in ERROR_TYPES
    ]
    ground_truth = zip(sample.iterate_boxes(), image_errors.missed_mask, strict=True)
    errors += [
        _create_error_record("missed", class_names[class_id], None, box)
        for (box, class_id, _), is_missed in ground_truth
        if is_missed
    ]
    return {
        "image": str(sample.image_path),
        "true_positives": image_errors.outcomes.count("true positive"),
        "errors": errors,
    }


def _create_error_record(
    error_type: str, class_name: str, score: float | None, box: list[float]
) -> Record:
    rounded_box = [round(coordinate, 2) for coordinate in box]
    return {"type": error_type, "class": class_name, "score": score, "box": rounded_box}
