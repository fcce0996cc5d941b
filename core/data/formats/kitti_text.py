"""KITTI's text: one file per image, with one object per line.

A line is `class truncated occluded alpha x1 y1 x2 y2`, then the 3D box and an optional score.
"""

import re
from pathlib import Path

from ...utils.files import read_lines
from ..report import parse_coordinate
from .records import NUMBER_PATTERN, ImageRecord, ParseContext, RawAnnotation

_SIGNATURE = re.compile(rf"\A\s*[^\d\s]\S*([ \t]+{NUMBER_PATTERN}){{14}}")


def detect(text: str) -> bool:
    return bool(_SIGNATURE.search(text))


def read(path: Path, context: ParseContext) -> list[ImageRecord]:
    annotations = []
    for line_number, line in read_lines(path):
        location = f"{path}:{line_number}"
        with context.report.collect_errors(location):
            fields = line.split()
            if len(fields) not in (15, 16):
                raise ValueError(
                    f"invalid KITTI line {line[:60]!r}; expected a class name and 14 numbers"
                )
            class_name = fields[0]
            if class_name != "DontCare":
                xyxy = tuple(map(parse_coordinate, fields[4:8]))
                annotations.append(RawAnnotation(xyxy, class_name, location))
    return [ImageRecord("", annotations, str(path))]
