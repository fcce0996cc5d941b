"""LabelMe's JSON: one file per image."""

import math
import re
from pathlib import Path

from .records import (
    ImageRecord,
    JsonObject,
    ParseContext,
    RawAnnotation,
    get_bounding_box,
    parse_class_name,
    parse_flag,
    parse_image_size,
    read_json,
)

_SIGNATURE = re.compile(r'"shapes"\s*:')
_SHAPES_WITHOUT_AREA = ("point", "points", "line", "linestrip")


def detect(text: str) -> bool:
    return bool(_SIGNATURE.search(text))


def read(path: Path, context: ParseContext) -> list[ImageRecord]:
    """Polygons with the same label and `group_id` are merged into one box."""
    document = read_json(path, JsonObject, "a LabelMe file")
    annotations: dict[object, RawAnnotation] = {}
    for index, shape in enumerate(document["shapes"]):
        location = f"{path}: shapes[{index}]"
        with context.report.collect_errors(location):
            points = shape["points"]
            shape_type = shape.get("shape_type")
            class_name = parse_class_name(shape["label"], location)
            if shape_type in _SHAPES_WITHOUT_AREA:
                message = f"{location}: shape_type {shape_type!r} has no bounding box"
                context.report.skipped_boxes.append(message)
                continue
            if shape_type == "circle":
                x, y = points[0]
                radius = math.dist(*points)
                points = [(x - radius, y - radius), (x + radius, y + radius)]
            # The polygons of a group are the visible parts of one occluded object.
            is_grouped = shape_type in (None, "polygon") and shape.get("group_id") is not None
            key = (class_name, shape["group_id"]) if is_grouped else index
            if key in annotations:
                group_box = annotations[key].xyxy
                points = [*points, group_box[:2], group_box[2:]]
            xyxy = get_bounding_box(points)
            is_difficult = parse_flag(shape.get("difficult"))
            annotations[key] = RawAnnotation(xyxy, class_name, location, is_difficult)
    image_name = str(document.get("imagePath") or "")
    image_size = parse_image_size(document.get("imageWidth"), document.get("imageHeight"))
    return [ImageRecord(image_name, list(annotations.values()), str(path), image_size)]
