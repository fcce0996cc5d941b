"""The table of annotation formats, and format detection.

A new format is a module with `detect` and `read`, and a row in `FORMATS`. Other modules use a
row's capability fields instead of comparing it with a particular format.
"""

import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path

from ..detection_dataset import DetectionDataset
from . import (
    annotation_list,
    coco_json,
    create_ml_json,
    csv_table,
    cvat_xml,
    dota_text,
    fiftyone_json,
    kitti_text,
    label_studio,
    labelme_json,
    via,
    visdrone_text,
    voc_xml,
    vott_json,
    yolo_text,
)
from .records import ImageRecord, ParseContext

SAMPLE_BYTES = 2**15  # read from each end of a file for detection
MAX_SAMPLED_FILES = 50  # of a directory's per-image files, which are assumed to share a format


class LabelType(Enum):
    """What `RawAnnotation.label` holds in a format."""

    NAME = auto()
    INDEX = auto()  # an int, whose name comes from a names file, a config or --classes
    NAME_OR_INDEX = auto()  # a str, which may be an index if all of the labels are decimal


@dataclass(frozen=True, eq=False, kw_only=True)
class AnnotationFormat:
    """One row of `FORMATS`. The defaults describe a file of many images, with class names.

    Attributes:
        name: The display name.
        suffixes: The lowercase file suffixes, with their dots.
        detect: Returns whether the result of `read_head_and_tail` is in this format.
        read: Parses a file into one record per image.
        foreign_suffixes: Suffixes of other formats that this one is also saved with, each with a
            stricter replacement for `detect`.
        is_default: Whether it parses the files of its suffixes that no format detects, so that
            they get a specific error. A suffix's only format is implicitly its default.
        json_keys: The top-level keys of its JSON, if `detect` also accepts unrelated JSON. An
            array under the first key is sufficient evidence.
        is_per_image: Whether each file annotates one image, and has that image's stem.
        may_be_per_image: Whether some tools write one file per image, although the format can
            hold many. The stem of such a file does not indicate a split.
        has_subsets: Whether a file may hold several splits, in `ImageRecord.subset`.
        has_implicit_background: Whether Darknet's conventions apply: an image with an empty or
            missing file is background, and an image list may repeat an image to oversample it.
        uses_image_sets: Whether the lists in VOC's ImageSets/Main define its splits.
        is_split_list: Whether each line starts with an image path, so that a file is also a
            split list. Such a file is not partitioned by other lists if it is passed directly.
        is_derived: Whether its files are usually generated from another format. That format then
            takes precedence, and VOC XML of the same images may provide the class names.
        label_type: Whether its labels are class names or indices.
        names_file_templates: The names files next to an annotation file, by priority, in which
            {stem} is that file's stem. If empty, the enclosing directories are searched.
        key: Its name as an output format, or "" if it is not writable.
        write: Writes the annotations of splits into a directory that already has their images.
        get_image_directory: Returns the relative directory for the images of a written split.
        stores_difficult: Whether `write` preserves the difficult flag.
    """

    name: str
    suffixes: tuple[str, ...]
    detect: Callable[[str], bool]
    read: Callable[[Path, ParseContext], list[ImageRecord]]

    # Detection
    foreign_suffixes: Mapping[str, Callable[[str], bool]] = field(default_factory=dict)
    is_default: bool = False
    json_keys: tuple[str, ...] = ()

    # Layout
    is_per_image: bool = False
    may_be_per_image: bool = False
    has_subsets: bool = False
    has_implicit_background: bool = False
    uses_image_sets: bool = False
    is_split_list: bool = False
    is_derived: bool = False

    # Classes
    label_type: LabelType = LabelType.NAME
    names_file_templates: tuple[str, ...] = ()

    # Writing
    key: str = ""
    write: Callable[[dict[str, DetectionDataset], Path], None] | None = None
    get_image_directory: Callable[[str], str] | None = None
    stores_difficult: bool = True


VOC = AnnotationFormat(
    name="VOC XML",
    suffixes=(".xml",),
    detect=voc_xml.detect,
    read=voc_xml.read,
    is_default=True,
    is_per_image=True,
    uses_image_sets=True,
    key="voc",
    write=voc_xml.write,
    get_image_directory=voc_xml.get_image_directory,
)
COCO = AnnotationFormat(
    name="COCO JSON",
    suffixes=(".json",),
    detect=coco_json.detect,
    read=coco_json.read,
    is_default=True,
    json_keys=("images", "annotations", "categories"),
    key="coco",
    write=coco_json.write,
    get_image_directory=coco_json.get_image_directory,
)
YOLO = AnnotationFormat(
    name="YOLO text",
    suffixes=(".txt",),
    detect=yolo_text.detect,
    read=yolo_text.read,
    is_per_image=True,
    has_implicit_background=True,
    label_type=LabelType.INDEX,
    key="yolo",
    write=yolo_text.write,
    get_image_directory=yolo_text.get_image_directory,
    stores_difficult=False,
)
LIST = AnnotationFormat(
    name="annotation lists",
    suffixes=(".txt",),
    detect=annotation_list.detect,
    read=annotation_list.read,
    is_split_list=True,
    is_derived=True,
    label_type=LabelType.INDEX,
    names_file_templates=("{stem}.names", "classes.names", "_classes.txt", "classes.txt"),
    key="list",
    write=annotation_list.write,
    get_image_directory=annotation_list.get_image_directory,
)

# If several formats detect a file, the first one is used.
FORMATS = [
    AnnotationFormat(
        name="CVAT XML",
        suffixes=(".xml",),
        detect=cvat_xml.detect,
        read=cvat_xml.read,
        has_subsets=True,
    ),
    VOC,
    AnnotationFormat(
        name="CSV",
        suffixes=(".csv", ".tsv"),
        detect=csv_table.detect,
        read=csv_table.read,
        foreign_suffixes={".txt": csv_table.detect_in_text_file},
        is_default=True,
        has_subsets=True,
        label_type=LabelType.NAME_OR_INDEX,
    ),
    AnnotationFormat(
        name="VIA CSV", suffixes=(".csv", ".tsv"), detect=via.detect_csv, read=via.read_csv
    ),
    LIST,
    AnnotationFormat(
        name="VisDrone text",
        suffixes=(".txt",),
        detect=visdrone_text.detect,
        read=visdrone_text.read,
        is_per_image=True,
    ),
    AnnotationFormat(
        name="DOTA text",
        suffixes=(".txt",),
        detect=dota_text.detect,
        read=dota_text.read,
        is_per_image=True,
    ),
    AnnotationFormat(
        name="KITTI text",
        suffixes=(".txt",),
        detect=kitti_text.detect,
        read=kitti_text.read,
        is_per_image=True,
    ),
    YOLO,
    AnnotationFormat(name="VIA JSON", suffixes=(".json",), detect=via.detect, read=via.read),
    AnnotationFormat(
        name="LabelMe JSON",
        suffixes=(".json",),
        detect=labelme_json.detect,
        read=labelme_json.read,
        is_per_image=True,
    ),
    AnnotationFormat(
        name="Label Studio JSON",
        suffixes=(".json",),
        detect=label_studio.detect,
        read=label_studio.read,
    ),
    AnnotationFormat(
        name="VoTT JSON", suffixes=(".json",), detect=vott_json.detect, read=vott_json.read
    ),
    AnnotationFormat(
        name="FiftyOne JSON",
        suffixes=(".json",),
        detect=fiftyone_json.detect,
        read=fiftyone_json.read,
    ),
    COCO,
    AnnotationFormat(
        name="Create ML JSON",
        suffixes=(".json",),
        detect=create_ml_json.detect,
        read=create_ml_json.read,
        may_be_per_image=True,  # as LabelImg writes it
    ),
]
FALLBACK_FORMAT = LIST  # for a file that is not detected, and whose suffix has no default format


def detect_format(path: Path) -> AnnotationFormat | None:
    """Return the first format that accepts the suffix and the content of `path`, or None."""
    suffix = path.suffix.lower()
    text = None
    for annotation_format in FORMATS:
        if suffix in annotation_format.suffixes:
            detect = annotation_format.detect
        elif suffix in annotation_format.foreign_suffixes:
            detect = annotation_format.foreign_suffixes[suffix]
        else:
            continue
        if text is None:
            text = read_head_and_tail(path)
        if detect(text):
            return annotation_format
    return None


def detect_common_format(paths: list[Path]) -> AnnotationFormat | None:
    """Return the format of files that have one suffix and are named after images, or None."""
    sampled_paths = paths[:MAX_SAMPLED_FILES]
    for path in sampled_paths:
        if annotation_format := detect_format(path):
            return annotation_format
    for annotation_format in _list_suffix_formats(paths[0]):
        if annotation_format.has_implicit_background and all(map(_is_blank, sampled_paths)):
            return annotation_format
    default_format = get_default_format(paths[0])
    return default_format if default_format and default_format.is_per_image else None


def get_default_format(path: Path) -> AnnotationFormat | None:
    """Return the format that the suffix of `path` implies, regardless of its content, or None."""
    candidates = _list_suffix_formats(path)
    if len(candidates) == 1:
        return candidates[0]
    return next((candidate for candidate in candidates if candidate.is_default), None)


def get_annotation_suffixes() -> set[str]:
    """Return every suffix that some format can detect."""
    return {
        suffix
        for annotation_format in FORMATS
        for suffix in (*annotation_format.suffixes, *annotation_format.foreign_suffixes)
    }


def get_per_image_suffixes() -> tuple[str, ...]:
    """Return the suffixes of the formats that have one file per image."""
    suffixes = {
        suffix
        for annotation_format in FORMATS
        if annotation_format.is_per_image
        for suffix in annotation_format.suffixes
    }
    return tuple(sorted(suffixes))


def get_writable_formats() -> dict[str, AnnotationFormat]:
    """Return the formats that can be written, by key."""
    return {
        annotation_format.key: annotation_format
        for annotation_format in FORMATS
        if annotation_format.key
    }


def read_head_and_tail(path: Path) -> str:
    """Return up to `SAMPLE_BYTES` from each end of a file, or "" if `path` is not a file.

    The text is decoded from any Unicode encoding, and carriage returns become line feeds.
    """
    if not os.path.isfile(path):
        return ""
    with path.open("rb") as file:
        head = file.read(SAMPLE_BYTES)
        tail_offset = (path.stat().st_size - SAMPLE_BYTES) // 4 * 4  # aligned for UTF-16 and UTF-32
        file.seek(max(len(head), tail_offset))
        text = (head + file.read()).decode(json.detect_encoding(head), "replace")
    return text.replace("\r", "\n")


def _list_suffix_formats(path: Path) -> list[AnnotationFormat]:
    suffix = path.suffix.lower()
    return [candidate for candidate in FORMATS if suffix in candidate.suffixes]


def _is_blank(path: Path) -> bool:
    return not read_head_and_tail(path).strip()
