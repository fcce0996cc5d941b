"""YOLO text: one file per image, with `class_id cx cy w h` lines in normalized coordinates."""

import re
from itertools import batched
from pathlib import Path

import yaml

from ...utils.files import read_lines
from ..detection_dataset import DetectionDataset, Sample
from ..report import parse_class_id, parse_coordinate
from .records import (
    MAX_FRACTION,
    NUMBER_PATTERN,
    ImageRecord,
    ParseContext,
    RawAnnotation,
    Xyxy,
    convert_cxcywh_to_xyxy,
    get_bounding_box,
)
from .text_output import write_lines, write_text_file

MIN_POLYGON_VALUES = 6

_SPACE_SEPARATED_LINE = rf"^[ \t]{{0,9}}\d+(\.0*)?(,?[ \t]+{NUMBER_PATTERN}){{4}}"
_COMMA_SEPARATED_LINE = r"^\d+(,\d?\.\d+){4}"
_SIGNATURE = re.compile(f"{_SPACE_SEPARATED_LINE}|{_COMMA_SEPARATED_LINE}", re.MULTILINE)


def detect(text: str) -> bool:
    return bool(_SIGNATURE.search(text))


def split_fields(line: str) -> list[str]:
    """Some tools write a decimal comma, and some separate the fields with commas."""
    comma_replacement = " " if "." in line else "."
    return line.replace(",", comma_replacement).split()


def read(path: Path, context: ParseContext) -> list[ImageRecord]:
    """Return one record. A polygon becomes its bounding box, and keypoints are ignored."""
    annotations = []
    for line_number, line in read_lines(path):
        location = f"{path}:{line_number}"
        fields = split_fields(line)
        try:
            class_field, *coordinate_fields = fields
            xyxy = _convert_to_xyxy(list(map(parse_coordinate, coordinate_fields)), context)
            annotations.append(RawAnnotation(xyxy, parse_class_id(class_field), location))
        except ValueError:
            message = (
                f"{location}: invalid line {line[:60]!r}; expected `class_id cx cy w h`, "
                "normalized to the range 0 to 1"
            )
            if len(fields) > 1 + MIN_POLYGON_VALUES:
                message += ". For keypoints, set kpt_shape in data.yaml."
            context.report.errors.append(message)
    return [ImageRecord("", annotations, str(path), is_normalized=True)]


def _convert_to_xyxy(values: list[float], context: ParseContext) -> Xyxy:
    """Raise `ValueError` unless `values` are a normalized box or polygon."""
    has_extra_field = len(values) == 5
    if has_extra_field:
        context.report.warnings.append(
            "Some lines have a sixth field, such as a score or a track id. It is ignored."
        )
    is_long = len(values) >= MIN_POLYGON_VALUES
    if has_extra_field or context.has_keypoints or (is_long and context.infer_keypoints()):
        values = values[:4]
    if max(map(abs, values)) > MAX_FRACTION:
        raise ValueError(values)
    if len(values) >= MIN_POLYGON_VALUES:  # a polygon or an oriented box
        if -1 in values:  # marks a missing keypoint
            raise ValueError(values)
        return get_bounding_box(batched(values, 2, strict=True))
    center_x, center_y, width, height = values
    return convert_cxcywh_to_xyxy(center_x, center_y, width, height)


def get_image_directory(split: str) -> str:
    return f"images/{split}"


def write(splits: dict[str, DetectionDataset], directory: Path) -> None:
    """Write `labels/<split>/<image>.txt`, the class names for LabelImg, and `data.yaml`."""
    class_names = next(iter(splits.values())).class_names
    for split, dataset in splits.items():
        label_directory = directory / "labels" / split
        for sample in dataset.samples:
            write_text_file(label_directory / f"{sample.image_path.stem}.txt", _format_text(sample))
        write_lines(label_directory / "classes.txt", class_names)
    _write_data_yaml(list(splits), class_names, directory)


def _write_data_yaml(split_names: list[str], class_names: tuple[str, ...], directory: Path) -> None:
    # Ultralytics requires both entries. An empty train split keeps the others out of training.
    train_directory = get_image_directory("train")
    (directory / train_directory).mkdir(parents=True, exist_ok=True)
    config: dict[str, object] = {"train": train_directory, "val": train_directory}
    config |= {split: get_image_directory(split) for split in split_names}
    config |= {"nc": len(class_names), "names": list(class_names)}
    text = yaml.safe_dump(config, allow_unicode=True, sort_keys=False)
    write_text_file(directory / "data.yaml", text)


def _format_text(sample: Sample) -> str:
    assert sample.image_size
    image_width, image_height = sample.image_size
    lines = []
    for (x1, y1, x2, y2), class_id, _ in sample.iterate_boxes():
        center_x = (x1 + x2) / 2 / image_width
        center_y = (y1 + y2) / 2 / image_height
        width = (x2 - x1) / image_width
        height = (y2 - y1) / image_height
        lines.append(f"{class_id} {center_x:.8f} {center_y:.8f} {width:.8f} {height:.8f}\n")
    return "".join(lines)
