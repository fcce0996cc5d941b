"""Annotations as a file states them, before images are resolved and class ids are assigned."""

import json
import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from ...structures.classes import normalize_class_name
from ...utils.errors import YoloError
from ...utils.files import read_bytes, read_text
from ..detection_dataset import CocoId
from ..image_io import IMAGE_SUFFIXES
from ..report import ValidationReport, parse_coordinate

MAX_FRACTION = 1.5  # some tools exceed 1 slightly; a larger coordinate must be in pixels
REPLACEMENT_CHARACTER = "\ufffd"  # replaces bytes that are invalid in the file's encoding

# Fragments of the formats' signature patterns.
NUMBER_PATTERN = r"[-+\d.,eE]+"
IMAGE_SUFFIX_PATTERN = f"(?i:{'|'.join(map(re.escape, IMAGE_SUFFIXES))})"

Xyxy = tuple[float, ...]  # x1, y1, x2, y2
JsonObject = dict[str, Any]


class RawAnnotation(NamedTuple):
    """One bounding box of an annotation file."""

    xyxy: Xyxy
    label: str | int  # the class name or class id
    source_location: str  # file and line, or file and JSON path
    difficult: bool = False
    area: float | None = None


class ImageRecord(NamedTuple):
    """The annotations of one image."""

    image_name: str  # as in the file; empty if the annotation file is named after its image
    annotations: list[RawAnnotation]
    source_location: str
    image_size: tuple[int, int] | None = None
    is_normalized: bool = False  # whether coordinates are fractions of the image size
    coco_id: CocoId | None = None
    subset: str = ""


@dataclass
class ParseContext:
    """The inputs of a reader other than its file, and its outputs other than its records.

    Attributes:
        report: Collects errors and warnings, so that one pass reports all of them.
        has_keypoints: Whether keypoints follow each box, as in YOLO's pose annotations.
        infer_keypoints: Infers `has_keypoints` from the dataset, if no file declares it.
        class_names: The names that the files declare, as an ordered set.
        category_ids: COCO's category id for each class name.
    """

    report: ValidationReport
    has_keypoints: bool = False
    infer_keypoints: Callable[[], bool] = lambda: False
    class_names: dict[str, None] = field(default_factory=dict)
    category_ids: dict[str, CocoId] = field(default_factory=dict)


def read_annotation_text(path: Path) -> str:
    """Return the text of `path`, with `REPLACEMENT_CHARACTER` for invalid bytes.

    Tools write paths and comments in the system's code page, and most such fields are unused.
    Pass each value that is used to `check_encoding`.
    """
    content = read_bytes(path)
    return content.decode(json.detect_encoding(content), "replace")


def check_encoding(value: str, location: object) -> None:
    """Raise `YoloError` if `value` was decoded from invalid bytes."""
    if REPLACEMENT_CHARACTER in value:
        raise YoloError(
            f"{location}: {value[:60]!r} is not valid Unicode; its encoding may be GBK, Shift JIS "
            "or Windows-1252. Save the file as UTF-8."
        )


def read_json[T](path: Path, schema: type[T], description: str) -> T:
    """Decode a JSON file, and raise `YoloError` if it is invalid.

    Args:
        path: The file, in UTF-8, UTF-16 or UTF-32.
        schema: The type that msgspec validates the document against.
        description: The expected content for error messages, such as "a COCO instances file".
    """
    text = read_annotation_text(path)
    try:
        return msgspec.json.decode(text, type=schema, strict=False)
    except RecursionError:
        raise YoloError(f"{path}: not {description}: the nesting depth is too large") from None
    except msgspec.MsgspecError as error:
        read_text(path)  # raises if the encoding is invalid, which can break the syntax
        location = str(path)
        if offset_match := re.search(r"\(byte (\d+)\)$", str(error)):
            line_number = text.encode().count(b"\n", 0, int(offset_match[1])) + 1
            location = f"{path}:{line_number}"
        raise YoloError(f"{location}: not {description}: {error}") from None


def parse_class_name(value: object, location: object) -> str:
    """Return a JSON value as a normalized class name. Raise `YoloError` if it is empty."""
    return normalize_class_name("" if value is None else str(value), location)


def parse_flag(value: object) -> bool:
    return str(value).strip().lower() in ("1", "1.0", "true", "yes")


def parse_image_size(width: object, height: object) -> tuple[int, int] | None:
    """Return None if a value is missing, or is the 0 that tools write for an unknown size."""
    try:
        size = round(parse_coordinate(str(width))), round(parse_coordinate(str(height)))
    except ValueError:
        return None
    return size if all(size) else None


def convert_xywh_to_xyxy(xywh: Iterable[str | float]) -> Xyxy:
    """Parse a box's top-left corner, width and height, and return its corners."""
    x, y, width, height = map(parse_coordinate, xywh)
    return x, y, x + width, y + height


def convert_cxcywh_to_xyxy(center_x: float, center_y: float, width: float, height: float) -> Xyxy:
    return center_x - width / 2, center_y - height / 2, center_x + width / 2, center_y + height / 2


def get_bounding_box(points: Iterable[Sequence[str | float]]) -> Xyxy:
    """Parse (x, y) pairs, and return the axis-aligned box that encloses them."""
    parsed_points = ((parse_coordinate(x), parse_coordinate(y)) for x, y in points)
    x_values, y_values = zip(*parsed_points, strict=True)
    return min(x_values), min(y_values), max(x_values), max(y_values)


def get_rotated_bounding_box(
    box: Xyxy, degrees: float, pivot: Sequence[float] | None = None
) -> Xyxy:
    """Return the axis-aligned box that encloses a rotated box.

    Args:
        box: The box before the rotation.
        degrees: The clockwise angle.
        pivot: The (x, y) center of rotation. The default is the center of `box`.
    """
    if not degrees:
        return box
    x1, y1, x2, y2 = box
    center_x, center_y = pivot or ((x1 + x2) / 2, (y1 + y2) / 2)
    center = complex(center_x, center_y)
    angle = math.radians(degrees)
    rotation = complex(math.cos(angle), math.sin(angle))
    corners = [(complex(x, y) - center) * rotation + center for x in (x1, x2) for y in (y1, y2)]
    return get_bounding_box((corner.real, corner.imag) for corner in corners)
