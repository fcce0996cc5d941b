"""Create ML's JSON: an array of images, with each box as its center, width and height."""

import re
from pathlib import Path

from ..report import parse_coordinate
from .records import (
    ImageRecord,
    JsonObject,
    ParseContext,
    RawAnnotation,
    convert_xywh_to_xyxy,
    parse_class_name,
    read_json,
)

_SIGNATURE = re.compile(r'(?s)\A\s*\[\s*\{(?=.*"image(filename)?"\s*:).*"annotations?"\s*:\s*\[')


def detect(text: str) -> bool:
    return bool(_SIGNATURE.search(text))


def read(path: Path, context: ParseContext) -> list[ImageRecord]:
    records = []
    for index, image in enumerate(read_json(path, list[JsonObject], "a Create ML file")):
        location = f"{path}: [{index}]"
        entries = image["annotation"] if "annotation" in image else image["annotations"]
        annotations = [_parse_annotation(entry, location) for entry in entries]
        image_name = str(image.get("image") or image["imagefilename"])
        records.append(ImageRecord(image_name, annotations, location))
    return records


def _parse_annotation(entry: JsonObject, location: str) -> RawAnnotation:
    center_x, center_y, width, height = (
        parse_coordinate(entry["coordinates"][key]) for key in ("x", "y", "width", "height")
    )
    xyxy = convert_xywh_to_xyxy((center_x - width / 2, center_y - height / 2, width, height))
    return RawAnnotation(xyxy, parse_class_name(entry["label"], location), location)
