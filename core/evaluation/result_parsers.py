"""Parsers for saved detections: tf-yolo's JSON, COCO results and the VOC devkit's files."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import msgspec

from ..data.detection_dataset import CocoId
from ..data.formats.records import read_json
from ..utils.errors import YoloError
from ..utils.files import read_lines

DEVKIT_FILENAME_PATTERN = re.compile(r"comp\d_(?:.*?_)??det_[^_]+_(.+)\.txt", re.IGNORECASE)
_EXPECTED_JSON_FORMATS = "tf-yolo's detections JSON or COCO results"

Box = tuple[float, float, float, float]


class DetectionRow(NamedTuple):
    """One detection, with the keys by which the file refers to its image and its class."""

    image_key: str
    class_key: str
    values: tuple[float, ...]  # score, x1, y1, x2, y2
    source_location: str


class _DetectionRecord(msgspec.Struct):
    class_name: str = msgspec.field(name="class")
    score: float
    box: Box


class _ImageRecord(msgspec.Struct):
    image: str
    detections: list[_DetectionRecord]


class _CocoResult(msgspec.Struct):
    image_id: CocoId
    category_id: CocoId
    bbox: Box
    score: float


def parse_detections_json(path: Path) -> tuple[list[DetectionRow], list[str]]:
    """Return the rows of tf-yolo's JSON, and all of its image paths, even those without a row."""
    records = read_json(path, list[_ImageRecord], _EXPECTED_JSON_FORMATS)
    rows = []
    for record in records:
        source_location = f"{path}: {record.image}"
        for detection in record.detections:
            values = (detection.score, *detection.box)
            rows.append(DetectionRow(record.image, detection.class_name, values, source_location))
    return rows, [record.image for record in records]


def parse_coco_results(path: Path) -> list[DetectionRow]:
    """Return rows whose keys are `image_id` and `category_id`."""
    rows = []
    for index, result in enumerate(read_json(path, list[_CocoResult], _EXPECTED_JSON_FORMATS)):
        x, y, width, height = result.bbox
        values = (result.score, x, y, x + width, y + height)
        source_location = f"{path}: [{index}]"
        rows.append(
            DetectionRow(str(result.image_id), str(result.category_id), values, source_location)
        )
    return rows


def parse_devkit_results(path: Path) -> list[DetectionRow]:
    """Return the rows of one devkit file or a directory of them. The image keys are file stems."""
    return [
        row
        for class_name, file_path in _find_devkit_files(path).items()
        for row in _parse_devkit_file(file_path, class_name)
    ]


def _find_devkit_files(path: Path) -> dict[str, Path]:
    candidates = sorted(path.iterdir()) if path.is_dir() else [path]
    path_by_class: dict[str, Path] = {}
    for file_path in candidates:
        match = DEVKIT_FILENAME_PATTERN.fullmatch(file_path.name)
        if match is None:
            continue
        class_name = unquote(match[1])
        if class_name in path_by_class:
            raise YoloError(
                f"{path_by_class[class_name]} and {file_path.name} both contain detections of the "
                f"class {class_name!r}. Remove one from the directory."
            )
        path_by_class[class_name] = file_path
    if not path_by_class:
        raise YoloError(f"{path}: no files named like comp4_det_test_CLASS.txt")
    return path_by_class


def _parse_devkit_file(path: Path, class_name: str) -> Iterator[DetectionRow]:
    location_prefix = f"{path}:"
    for line_number, line in read_lines(path):
        source_location = f"{location_prefix}{line_number}"
        try:
            stem, *numbers = line.rsplit(None, 5)
            score, x1, y1, x2, y2 = map(float, numbers)
        except ValueError:
            raise YoloError(
                f"{source_location}: expected `image score x1 y1 x2 y2`, got {line[:60]!r}"
            ) from None
        # The devkit's coordinates are 1-based and inclusive.
        yield DetectionRow(stem, class_name, (score, x1 - 1, y1 - 1, x2, y2), source_location)
