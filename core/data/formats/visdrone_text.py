"""VisDrone's text: one file per image, with `x,y,w,h,score,category,truncation,occlusion` lines."""

import re
from pathlib import Path

from ...utils.files import read_lines
from ..report import parse_class_id, parse_coordinate
from .records import ImageRecord, ParseContext, RawAnnotation, convert_xywh_to_xyxy

# Categories 1 to 10. The benchmark scores neither 0 (ignored region) nor 11 (others).
CLASS_NAMES = (
    "pedestrian", "people", "bicycle", "car", "van", "truck", "tricycle", "awning-tricycle", "bus",
    "motor",
)  # fmt: skip
IGNORED_CATEGORIES = (0, 11)

_SEPARATOR = r"[,; \t]{1,9}"
_POSITION = r"-?\d+(\.\d+)?"
_SIZE = r"([2-9]|[1-9]\d+)(\.\d+)?"  # at least 2, unlike YOLO's fractions
_CODES = [rf"({values})(\.0+)?" for values in ("[01]", r"\d|1[01]", "-1|[012]", "-1|[012]")]
_FIELD_PATTERNS = [_POSITION, _POSITION, _SIZE, _SIZE, *_CODES]
_SIGNATURE = re.compile(rf"(?m)^[ \t]{{0,9}}{_SEPARATOR.join(_FIELD_PATTERNS)}[,; \t]*$")


def detect(text: str) -> bool:
    return bool(_SIGNATURE.search(text))


def read(path: Path, context: ParseContext) -> list[ImageRecord]:
    """A box with a score of 0 is not evaluated by the benchmark, so it is marked difficult."""
    context.class_names |= dict.fromkeys(CLASS_NAMES)
    annotations = []
    for line_number, line in read_lines(path):
        location = f"{path}:{line_number}"
        with context.report.collect_errors(location):
            fields = re.split(r"\s*[,;]\s*|\s+", line.rstrip(",; \t"))
            if not any(fields):
                continue
            if len(fields) != 8:
                raise ValueError(
                    f"invalid VisDrone line {line[:60]!r}; expected "
                    "x,y,width,height,score,category,truncation,occlusion"
                )
            category = parse_class_id(fields[5])
            if category in IGNORED_CATEGORIES:
                context.report.info_messages.append(
                    "VisDrone's ignored regions and 'others' are skipped."
                )
                continue
            if category > len(CLASS_NAMES):
                raise ValueError(f"category {category} is outside VisDrone's range of 0 to 11")
            is_difficult = parse_coordinate(fields[4]) == 0
            class_name = CLASS_NAMES[category - 1]
            xyxy = convert_xywh_to_xyxy(fields[:4])
            annotations.append(RawAnnotation(xyxy, class_name, location, is_difficult))
    return [ImageRecord("", annotations, str(path))]
