"""Label Studio's exports: JSON, JSON-MIN and CSV. Coordinates are percentages."""

import json
import re
from pathlib import Path

from ...utils.errors import format_value
from ..report import parse_coordinate
from .records import (
    IMAGE_SUFFIX_PATTERN,
    ImageRecord,
    JsonObject,
    ParseContext,
    RawAnnotation,
    Xyxy,
    convert_xywh_to_xyxy,
    get_bounding_box,
    get_rotated_bounding_box,
    parse_class_name,
    read_json,
)

TABLE_SIGNATURE_PATTERN = "original_width|rectanglelabels"

_SIGNATURE = re.compile(r'(?s)\A\s*\[.*"(original_width|completed_by|rectanglelabels)"')
_IMAGE_URL = re.compile(rf"{IMAGE_SUFFIX_PATTERN}(\?|$)")
_JSON_OBJECT_ARRAY = re.compile(r"\[\s*\{")
_LABEL_KEYS = ("rectanglelabels", "polygonlabels", "ellipselabels", "labels", "choices")


def detect(text: str) -> bool:
    return bool(_SIGNATURE.search(text))


def read(path: Path, context: ParseContext) -> list[ImageRecord]:
    tasks = read_json(path, list[JsonObject], "a Label Studio export")
    return parse_tasks(path, tasks, context)


def parse_tasks(path: Path, tasks: list[JsonObject], context: ParseContext) -> list[ImageRecord]:
    """Return one record per annotated image.

    Args:
        path: The file that contains `tasks`, for messages.
        tasks: The objects of a JSON or JSON-MIN export, or the rows of a CSV export.
        context: Receives errors and warnings.
    """
    records: dict[str, ImageRecord] = {}
    for index, task in enumerate(tasks):
        location = f"{path}: task {task.get('id', index + 1)}"
        with context.report.collect_errors(location):
            if isinstance(task.get("data"), dict):
                image_name = _find_image_name(task["data"])
                regions = _get_task_regions(task)
            else:
                image_name = _find_image_name(task)
                regions = _get_row_regions(task)
            if regions is None:
                continue
            annotations = _parse_regions(regions, location, context)
            records[image_name] = ImageRecord(image_name, annotations, location, is_normalized=True)
    if skipped_count := len(tasks) - len(records):
        context.report.warnings.append(
            f"{path}: skipped {skipped_count} tasks that have no annotation or a duplicate image."
        )
    return list(records.values())


def _find_image_name(fields: JsonObject) -> str:
    for value in fields.values():
        if isinstance(value, str) and _IMAGE_URL.search(value):
            return value
    raise ValueError(
        f"the task has no image path or URL in its fields {format_value(list(fields))}"
    )


def _get_row_regions(row: JsonObject) -> list[JsonObject] | None:
    """Return the regions of a JSON-MIN object or a CSV row; None if it has no annotation."""
    regions = []
    for value in row.values():
        if isinstance(value, str) and _JSON_OBJECT_ARRAY.match(value):
            value = json.loads(value)
        if isinstance(value, list):
            regions += [item for item in value if isinstance(item, dict)]
    is_annotated = regions or row.get("annotation_id", True)
    return regions if is_annotated else None


def _get_task_regions(task: JsonObject) -> list[JsonObject] | None:
    """Return the regions of the ground truth, or else of the last annotation; None without any."""
    annotations = task.get("annotations") or task.get("completions") or []
    submitted = [annotation for annotation in annotations if not annotation.get("was_cancelled")]
    if not submitted:
        return None
    selected = max(reversed(submitted), key=lambda annotation: bool(annotation.get("ground_truth")))
    # A rectangle and its label can be separate results with the same id.
    regions: dict[object, JsonObject] = {}
    for index, result in enumerate(selected["result"]):
        region = regions.setdefault(result.get("id", index), {})
        region.update(result, **result.get("value", {}))
    return list(regions.values())


def _parse_regions(
    regions: list[JsonObject], location: str, context: ParseContext
) -> list[RawAnnotation]:
    labeled = []
    unlabeled = []
    for region in regions:
        percent_box = _get_percent_box(region)
        if not percent_box:
            if shape_keys := region.keys() & {"brushlabels", "keypointlabels"}:
                message = f"{location}: {min(shape_keys)} have no bounding box"
                context.report.skipped_boxes.append(message)
            continue
        xyxy = tuple(percentage / 100 for percentage in percent_box)
        labels = next((region[key] for key in _LABEL_KEYS if region.get(key)), None)
        if labels:
            labeled.append(RawAnnotation(xyxy, parse_class_name(labels[0], location), location))
        else:
            unlabeled.append(RawAnnotation(xyxy, "object", location))
    # JSON-MIN and CSV list a rectangle with a separate label twice: once without the label.
    labeled_boxes = {annotation.xyxy for annotation in labeled}
    return labeled + [
        annotation for annotation in unlabeled if annotation.xyxy not in labeled_boxes
    ]


def _get_percent_box(region: JsonObject) -> Xyxy | None:
    """Return the bounding box of a polygon, rectangle or ellipse; None for other regions."""
    if "points" in region:
        return get_bounding_box(region["points"])
    if region.keys() >= {"x", "y", "width", "height"}:
        box = convert_xywh_to_xyxy(region[key] for key in ("x", "y", "width", "height"))
    elif "radiusX" in region:
        x, y, radius_x, radius_y = (
            parse_coordinate(region[key]) for key in ("x", "y", "radiusX", "radiusY")
        )
        box = x - radius_x, y - radius_y, x + radius_x, y + radius_y
    else:
        return None
    degrees = parse_coordinate(region.get("rotation") or 0)
    return _rotate_percent_box(box, degrees, region) if degrees else box


def _rotate_percent_box(box: Xyxy, degrees: float, region: JsonObject) -> Xyxy:
    """The rotation applies in pixel coordinates, about the region's (x, y)."""
    scale_x = parse_coordinate(region["original_width"]) / 100
    scale_y = parse_coordinate(region["original_height"]) / 100
    scales = scale_x, scale_y, scale_x, scale_y
    pixel_box = tuple(value * scale for value, scale in zip(box, scales, strict=True))
    pivot = parse_coordinate(region["x"]) * scale_x, parse_coordinate(region["y"]) * scale_y
    enclosing_box = get_rotated_bounding_box(pixel_box, degrees, pivot)
    return tuple(value / scale for value, scale in zip(enclosing_box, scales, strict=True))
