"""DOTA's text: one file per image, with `x1 y1 x2 y2 x3 y3 x4 y4 class difficult` lines.

Roboflow also writes this format for oriented boxes.
"""

import re
from itertools import batched
from pathlib import Path

from ...utils.files import read_lines
from .records import (
    NUMBER_PATTERN,
    ImageRecord,
    ParseContext,
    RawAnnotation,
    get_bounding_box,
    parse_flag,
)

_NAMED_CLASS_LINE = rf"^({NUMBER_PATTERN} ){{8}}(?!{NUMBER_PATTERN}\s)\S.* \d\s*$"
_NUMERIC_CLASS_LINE = r"^(\d\d[\d.]* ){8}\d+ \d\s*$"  # two digits, unlike YOLO's fractions
_SIGNATURE = re.compile(f"{_NAMED_CLASS_LINE}|{_NUMERIC_CLASS_LINE}", re.MULTILINE)


def detect(text: str) -> bool:
    return bool(_SIGNATURE.search(text))


def read(path: Path, context: ParseContext) -> list[ImageRecord]:
    """Each oriented box becomes the axis-aligned box that encloses it."""
    annotations = []
    for line_number, line in read_lines(path):
        if line.startswith(("imagesource:", "gsd:")):
            continue
        location = f"{path}:{line_number}"
        with context.report.collect_errors(location):
            fields = line.split()
            if len(fields) < 10:
                raise ValueError(
                    f"invalid DOTA line {line[:60]!r}; expected 8 coordinates, a class name "
                    "and a difficult flag"
                )
            xyxy = get_bounding_box(batched(fields[:8], 2, strict=True))
            class_name = " ".join(fields[8:-1])
            annotations.append(RawAnnotation(xyxy, class_name, location, parse_flag(fields[-1])))
    return [ImageRecord("", annotations, str(path))]
