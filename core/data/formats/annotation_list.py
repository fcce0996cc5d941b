"""Annotation lists: one image per line, as `path x1,y1,x2,y2,class_id[,difficult] ...`."""

import re
from pathlib import Path

from ...utils.errors import YoloError
from ...utils.files import read_lines
from ..detection_dataset import DetectionDataset, Sample
from ..report import parse_class_id, parse_coordinate
from .records import IMAGE_SUFFIX_PATTERN, ImageRecord, ParseContext, RawAnnotation
from .text_output import write_lines, write_text_file

_SIGNATURE = re.compile(rf"""{IMAGE_SUFFIX_PATTERN}["']?[ \t]+-?[\d.]+ ?,""")
_PATH_AND_BOX = re.compile(rf"""{IMAGE_SUFFIX_PATTERN}["']?[ \t]+(-?[\d.]+ ?, ?){{4}}\d""")
_FILE_EXTENSION = re.compile(r"""\.[A-Za-z][A-Za-z0-9]*["']?(?=\s|$)""")


def detect(text: str) -> bool:
    return bool(_SIGNATURE.search(text))


def has_complete_box(text: str) -> bool:
    """Return whether five comma-separated numbers follow an image path, unlike in any table."""
    return bool(_PATH_AND_BOX.search(text))


def read(path: Path, context: ParseContext) -> list[ImageRecord]:
    """Return one record per line. A line without boxes is a background image."""
    records = []
    for line_number, line in read_lines(path):
        # A path may contain spaces and commas, so it ends at the last file extension.
        extension_ends = [match.end() for match in _FILE_EXTENSION.finditer(line)]
        if line.startswith("#") and not extension_ends:
            continue
        path_end = extension_ends[-1] if extension_ends else len(line.split()[0])
        image_name = line[:path_end].strip("\"'").replace("\0", "") or "?"
        location = f"{path}:{line_number}"
        annotations = []
        with context.report.collect_errors(location):
            box_texts = ",".join(part.strip() for part in line[path_end:].split(",")).split()
            annotations = [_parse_box(box_text, location) for box_text in box_texts]
        records.append(ImageRecord(image_name, annotations, location))
    if not records:
        raise YoloError(f"{path}: the annotation list is empty")
    return records


def _parse_box(text: str, location: str) -> RawAnnotation:
    try:
        x1, y1, x2, y2, class_id, *flag_fields = text.split(",")
        flags = list(map(float, flag_fields))
        if flags not in ([], [0], [1]):
            raise ValueError(text)
        xyxy = tuple(map(parse_coordinate, (x1, y1, x2, y2)))
        return RawAnnotation(xyxy, parse_class_id(class_id), location, flags == [1])
    except ValueError:
        raise ValueError(f"invalid box {text[:60]!r}; expected x1,y1,x2,y2,class_id") from None


def get_image_directory(split: str) -> str:
    return f"images/{split}"


def write(splits: dict[str, DetectionDataset], directory: Path) -> None:
    """Write `<split>.txt` for each split, and `classes.names`."""
    for split, dataset in splits.items():
        image_directory = get_image_directory(split)
        lines = [
            format_line(sample, f"{image_directory}/{sample.image_path.name}")
            for sample in dataset.samples
        ]
        write_text_file(directory / f"{split}.txt", "".join(lines))
    class_names = next(iter(splits.values())).class_names
    write_lines(directory / "classes.names", class_names)


def format_line(sample: Sample, image_path: str) -> str:
    """Return `image_path`, followed by the boxes of `sample` and a line feed."""
    fields = [image_path]
    for box, class_id, is_difficult in sample.iterate_boxes():
        values = [f"{round(coordinate, 3):.9g}" for coordinate in box]
        values.append(str(class_id))
        if is_difficult:
            values.append("1")
        fields.append(",".join(values))
    return " ".join(fields) + "\n"


def get_names_path(path: Path) -> Path:
    """Return the path of the class names file for the annotation list at `path`."""
    return path.with_suffix(".names")
