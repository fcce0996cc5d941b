"""Validating the annotations of one image against its size."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from ...utils.errors import YoloError
from ..detection_dataset import Annotation, Sample
from ..formats.records import ImageRecord, RawAnnotation
from ..image_io import ImageSize
from ..report import MAX_BOXES_PER_IMAGE, ValidationReport

# Scales the normalized boxes of a corrupt image, which are only counted.
PLACEHOLDER_IMAGE_SIZE = (1000, 1000)


def validate_sample(
    image_path: Path,
    record: ImageRecord,
    class_ids: Mapping[str | int, int],
    size_or_error: ImageSize | YoloError | None,
    report: ValidationReport,
) -> Sample:
    """Return the valid boxes of `record`, in pixels and clipped to the image.

    Args:
        image_path: The image that `record` annotates.
        record: The annotations as their file states them.
        class_ids: The class id of each label.
        size_or_error: The result of reading the image, or None if it was not opened.
        report: Receives the errors, the skipped boxes and the number of clipped boxes.
    """
    actual_size = None
    is_corrupt = False
    if isinstance(size_or_error, YoloError):
        is_corrupt = image_path.is_file()
        messages = report.corrupt_images if is_corrupt else report.errors
        messages.append(f"{record.source_location}: {size_or_error}")
    else:
        actual_size = size_or_error

    image_size = actual_size or record.image_size
    if not image_size and record.is_normalized:
        image_size = PLACEHOLDER_IMAGE_SIZE
    is_size_verified = _verify_image_size(record, actual_size, report)
    raw_annotations = _validate_record(record, report)

    annotations = []
    for (x1, y1, x2, y2), label, source_location, difficult, area in raw_annotations:
        if label not in class_ids:
            report.errors.append(
                f"{source_location}: class {label} is out of range: the {len(class_ids)} class "
                f"names have the ids 0 to {len(class_ids) - 1}. Check --classes."
            )
            continue
        if x2 <= x1 or y2 <= y1:
            report.skipped_boxes.append(
                f"{source_location}: the box {_format_box(x1, y1, x2, y2)} is empty, or its "
                "corners are swapped"
            )
            continue
        if image_size:
            width, height = image_size
            if record.is_normalized:
                x1, y1, x2, y2 = x1 * width, y1 * height, x2 * width, y2 * height
            is_outside = x2 <= 0 or y2 <= 0 or x1 >= width or y1 >= height
            if is_size_verified and is_outside:
                report.errors.append(
                    f"{source_location}: the box {_format_box(x1, y1, x2, y2)} is outside the "
                    f"{_format_size(image_size)} image"
                )
                continue
            if max(-x1, -y1, x2 - width, y2 - height) > 1:
                report.clipped_box_count += 1
            x1, x2 = min(max(x1, 0), width), min(max(x2, 0), width)
            y1, y2 = min(max(y1, 0), height), min(max(y2, 0), height)
        annotations.append(Annotation((x1, y1, x2, y2), class_ids[label], difficult, area))

    sample = Sample.from_annotations(image_path, annotations, record.source_location, image_size)
    if is_corrupt or record.coco_id is not None:
        return replace(sample, is_corrupt=is_corrupt, coco_id=record.coco_id)
    return sample


def _verify_image_size(
    record: ImageRecord, actual_size: ImageSize | None, report: ValidationReport
) -> bool:
    """Return whether the boxes are known to refer to `actual_size`, and report a mismatch."""
    if not actual_size:
        return False
    if record.is_normalized or record.image_size is None or record.image_size == actual_size:
        return True
    if record.image_size == actual_size[::-1]:
        cause = "rotated (see its EXIF orientation)"
    else:
        cause = "resized"
    report.errors.append(
        f"{record.source_location}: the annotations specify an image size of "
        f"{_format_size(record.image_size)}, but the image is {_format_size(actual_size)}. It may "
        f"have been {cause} after annotation. If the boxes are correct, update the annotated size."
    )
    return False


def _validate_record(record: ImageRecord, report: ValidationReport) -> list[RawAnnotation]:
    """Report the errors that concern all boxes. Return the annotations left to validate."""
    if len(record.annotations) > MAX_BOXES_PER_IMAGE:
        report.errors.append(
            f"{record.source_location}: {len(record.annotations)} boxes; the limit is "
            f"{MAX_BOXES_PER_IMAGE} per image"
        )
    if not record.is_normalized and _has_normalized_coordinates(record.annotations):
        report.errors.append(
            f"{record.source_location}: the coordinates are normalized (0 to 1), as in "
            f"{_format_box(*record.annotations[0].xyxy)}, but this format requires pixels"
        )
        return []
    return record.annotations


def _has_normalized_coordinates(annotations: list[RawAnnotation]) -> bool:
    values = [value for annotation in annotations for value in annotation.xyxy]
    if not values:
        return False
    # Integers alone are ambiguous: 0,0,1,1 may be the top left pixel.
    return 0 < max(values) <= 1 and any(value % 1 for value in values)


def _format_box(x1: float, y1: float, x2: float, y2: float) -> str:
    return f"({x1=:g}, {y1=:g}, {x2=:g}, {y2=:g})"


def _format_size(image_size: ImageSize) -> str:
    width, height = image_size
    return f"{width}x{height}"
