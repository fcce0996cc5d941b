"""Class names for an annotation list that has no names file with a standard file name.

Other trainers keep them in a file such as model_data/my_classes.txt, and generate the list from
VOC XML, which provides the name of each class index.
"""

import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from ...structures.classes import (
    COCO_CLASSES,
    VOC_CLASSES,
    get_class_match_key,
    normalize_class_name,
    read_class_names,
)
from ...utils.errors import YoloError, format_value
from ..formats import voc_xml
from ..formats.records import ImageRecord, ParseContext, RawAnnotation
from ..formats.registry import detect_format
from ..image_io import is_image_path
from ..paths import infer_split_name
from ..report import ValidationReport

MAX_IMAGES_PER_CLASS = 20  # whose XML is compared with the list
MAX_NAMES_FILE_BYTES = 2**20

_NAMES_FILE = re.compile(r"(?i).+\.names|(.*(class|names|label_?list).*|labels)\.txt")
_NAMES_DIRECTORIES = ("model_data", "classes", "data/classes")

Names = tuple[str, ...]


def find_list_names(
    list_paths: list[Path],
    images: list[tuple[Path, ImageRecord]],
    model_names: Names,
    report: ValidationReport,
) -> dict[int, str]:
    """Return the name of each class index, or {} if no names file or XML file provides any.

    Args:
        list_paths: The annotation lists of the dataset.
        images: Each image's path, with its record.
        model_names: The model's class names, which are preferred if the files agree with them.
        report: Receives a message with the source of the names.

    Raises:
        YoloError: If the sources of names are ambiguous, incomplete or in conflict.
    """
    class_ids = {int(box.label) for _, record in images for box in record.annotations}
    if not class_ids:
        return {}
    xml_names = _match_xml_names(images)
    custom_files = dict(_iterate_custom_names(list_paths, images[0][0]))

    def matches_xml_names(names: Names) -> bool:
        return max(class_ids) < len(names) and all(
            get_class_match_key(names[class_id]) == get_class_match_key(name)
            for class_id, (name, _) in xml_names.items()
        )

    candidates = {names: path for path, names in custom_files.items() if matches_xml_names(names)}
    if model_names in candidates:
        candidates = {model_names: candidates[model_names]}
    if len(candidates) > 1:
        (first_names, first_path), (second_names, second_path), *_ = candidates.items()
        raise YoloError(
            f"{first_path} and {second_path} have conflicting class names: "
            f"{format_value(first_names)} and {format_value(second_names)}. "
            "Pass the correct ones as --classes."
        )
    if candidates:
        [(names, path)] = candidates.items()
        report.info_messages.append(f"Using the class names of {path}.")
        return dict(enumerate(names))
    if not xml_names:
        if custom_files and not model_names:
            path, names = next(iter(custom_files.items()))
            raise YoloError(
                f"{list_paths[0]}: it uses class index {max(class_ids)}, but {path} has only "
                f"{len(names)} names. Pass --classes."
            )
        return {}

    example_id, (example_name, example_location) = min(xml_names.items())
    report.info_messages.append(f"The class names match the XML files, such as {example_location}.")
    for names in (model_names, VOC_CLASSES):
        if matches_xml_names(names):
            return dict(enumerate(names))
    unnamed_ids = class_ids - xml_names.keys()
    if unnamed_ids:
        raise YoloError(
            f"{list_paths[0]}: class {example_id} is {example_name!r} in {example_location}, but "
            f"no file provides a name for class {min(unnamed_ids)}. Pass --classes."
        )
    for path, names in custom_files.items():
        if max(class_ids) < len(names):
            class_id = min(index for index, (name, _) in xml_names.items() if names[index] != name)
            name, location = xml_names[class_id]
            raise YoloError(
                f"{list_paths[0]}: class {class_id} is {names[class_id]!r} in {path}, but {name!r} "
                f"in {location}. Pass --classes."
            )
    return {class_id: name for class_id, (name, _) in sorted(xml_names.items())}


def _iterate_custom_names(list_paths: list[Path], image_path: Path) -> Iterator[tuple[Path, Names]]:
    """Yield names files, except the VOC and COCO ones that every trainer ships."""
    directories = []
    for list_path in list_paths:
        directory = Path(os.path.abspath(list_path)).parent
        directories.append(directory)
        for root in (directory, directory.parent):
            directories += [root / name for name in _NAMES_DIRECTORIES]
    if image_path.parent.name == "JPEGImages":
        directories += Path(os.path.abspath(image_path)).parents[1:3]
    standard_names = [
        list(map(get_class_match_key, names)) for names in (VOC_CLASSES, COCO_CLASSES)
    ]
    for directory in filter(os.path.isdir, dict.fromkeys(directories)):
        for path in sorted(directory.iterdir()):
            if not _NAMES_FILE.fullmatch(path.name) or not path.is_file():
                continue
            has_matching_list = path.suffix == ".names" and path.with_suffix(".txt").is_file()
            if has_matching_list and not infer_split_name(path.stem):
                continue  # it belongs to another dataset
            if path.stat().st_size > MAX_NAMES_FILE_BYTES or detect_format(path):
                continue
            try:
                names = read_class_names(path)
            except YoloError:
                if "class" in path.name.lower() or path.suffix == ".names":
                    raise
                continue
            is_standard = list(map(get_class_match_key, names)) in standard_names
            if not is_standard and not is_image_path(Path(names[0])):
                yield path, names


def _match_xml_names(images: list[tuple[Path, ImageRecord]]) -> dict[int, tuple[str, str]]:
    """Return, for each class index, the name and location of an XML object with the same box."""
    xml_names: dict[int, tuple[str, str]] = {}
    attempt_counts = Counter[int]()
    for image_path, record in images:
        pending_ids = {int(box.label) for box in record.annotations} - xml_names.keys()
        if all(attempt_counts[class_id] >= MAX_IMAGES_PER_CLASS for class_id in pending_ids):
            continue
        attempt_counts.update(pending_ids)
        xml_boxes = _read_xml_boxes(image_path)
        for box in record.annotations:
            if int(box.label) in xml_names:
                continue
            matches = {
                str(xml_box.label): xml_box.source_location
                for xml_box in xml_boxes
                if _is_same_box(box, xml_box)
            }
            if len(matches) == 1:
                [(name, location)] = matches.items()
                xml_names[int(box.label)] = normalize_class_name(name, location), location
    return xml_names


def _read_xml_boxes(image_path: Path) -> list[RawAnnotation]:
    sibling_path = image_path.with_suffix(".xml")
    devkit_path = image_path.absolute().parent.parent / "Annotations" / sibling_path.name
    xml_path = next(filter(os.path.isfile, (devkit_path, sibling_path)), None)
    if not xml_path:
        return []
    try:
        return voc_xml.read(xml_path, ParseContext(ValidationReport()))[0].annotations
    except YoloError:
        return []  # the list does not depend on it


def _is_same_box(first: RawAnnotation, second: RawAnnotation) -> bool:
    """Converters truncate coordinates, and most keep VOC's 1-based origin."""
    return all(abs(a - b) < 2 for a, b in zip(first.xyxy, second.xyxy, strict=True))
