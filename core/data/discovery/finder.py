"""Discovering a dataset's format, annotation files and splits from one file or directory."""

import os
from collections.abc import Collection
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import NoReturn

from ...utils.errors import YoloError
from ...utils.progress import disable_gc
from ..formats import registry
from ..formats.json_format import read_top_level_keys
from ..formats.registry import AnnotationFormat, detect_format, get_default_format
from ..layout import AnnotationFile, DatasetLayout
from ..paths import infer_split_name, list_files_recursive, replace_path_component
from . import yolo_config
from .annotation_files import FilesByFormat, group_files_by_format, has_format_keys
from .config_selection import apply_held_out_lists, check_config_coverage, read_single_config
from .image_index import ImageIndex
from .split_assignment import apply_split_lists
from .split_list_layout import read_layout_from_split_list
from .split_lists import find_files_above, find_split_list_candidates, find_split_lists, has_boxes
from .splits import build_layout, split_by_subset
from .voc_layout import is_split_file, read_layout_from_image_set, select_devkit_files
from .yolo_layout import read_layout_from_config, read_layout_from_image_list

MAX_REPORTED_KEYS = 5

# File types that are mistaken for datasets, with the conversion that makes them readable.
_UNSUPPORTED_FILE_HINTS = {
    (".zip", ".tar", ".gz", ".tgz", ".rar", ".7z"): "Extract the archive, and pass its directory.",
    (".xlsx", ".xls", ".ods"): "Save the spreadsheet as CSV.",
    (".tfrecord", ".record", ".jsonl"): "Export the dataset as COCO, VOC or YOLO.",
}


@disable_gc()
def discover_dataset(
    path: Path, images: Path | None = None, output_paths: Collection[Path] = ()
) -> DatasetLayout:
    """Find the annotation files and the splits of a dataset in any format of `registry.FORMATS`.

    Args:
        path: A directory, an annotation file, a split list, or a config such as data.yaml.
        images: The image directory, if the annotations do not lead to it.
        output_paths: Files that the caller will replace, which must not act as split lists.

    Raises:
        YoloError: If `path` has no annotations, or can be interpreted in two ways.
    """
    _check_path_exists(path)
    if images:
        _check_path_exists(images)
    if path.is_dir():
        return _discover_in_directory(path, images, output_paths=output_paths)
    _check_file_type(path)
    if path.suffix.lower() in yolo_config.SUFFIXES:
        return _discover_from_config(path, images)
    if is_split_file(path):
        layout = read_layout_from_image_set(path, images)
        if layout:
            return layout
    return _discover_from_file(path, images)


def _check_path_exists(path: Path) -> None:
    if os.path.exists(path):
        return
    is_generated_list = path.match("data/dataset/voc_*.txt")
    hint = " Run scripts/voc_annotation.py to generate it." if is_generated_list else ""
    raise YoloError(f"{path}: no such file or directory.{hint}")


def _check_file_type(path: Path) -> None:
    suffix = path.suffix.lower()
    for suffixes, hint in _UNSUPPORTED_FILE_HINTS.items():
        if suffix in suffixes and suffix not in registry.get_annotation_suffixes():
            raise YoloError(f"{path}: unsupported file type {suffix}. {hint}")


def _discover_from_config(path: Path, images: Path | None) -> DatasetLayout:
    layout = read_layout_from_config(path, images)
    if layout.splits:
        return apply_held_out_lists(layout)
    if any(path.parent.glob("*/labelTxt")):  # Roboflow's oriented boxes for YOLOv5
        return _discover_in_directory(path.parent, images)
    raise YoloError(layout.missing_split_error)


def _discover_from_file(path: Path, images: Path | None) -> DatasetLayout:
    """Interpret `path` as an annotation file, an image list or a split list."""
    index = ImageIndex(path.parent, images)
    annotation_format = detect_format(path)
    if not annotation_format:
        annotation_format = get_default_format(path)
        layout = None if annotation_format else read_layout_from_image_list(path, index)
        layout = layout or read_layout_from_split_list(path, images)
        if layout:
            return layout
    annotation_format = annotation_format or registry.FALLBACK_FORMAT
    if not has_format_keys(path, annotation_format):
        raise YoloError(f"{_describe_unknown_json(path)} {_describe_supported_formats()}")

    if annotation_format.is_per_image:
        # A malformed file of the fallback format can resemble a per-image file of the same suffix.
        is_ambiguous = path.suffix.lower() in registry.FALLBACK_FORMAT.suffixes
        if not is_ambiguous or index.has_stem(path.stem):
            return _discover_in_directory(path.parent, images, annotation_format)
        annotation_format = registry.FALLBACK_FORMAT

    splits = split_by_subset(path, annotation_format) or {"": [AnnotationFile(path)]}
    layout = DatasetLayout(path, annotation_format, index, splits)
    if annotation_format.is_split_list or infer_split_name(path.stem) in ("val", "test"):
        return layout
    nearby_files = [*find_split_list_candidates(path.parent), *find_files_above(path.parent)]
    # A list with boxes is a separate dataset, not a partition of `path`.
    split_lists = [
        split_list
        for split_list in find_split_lists(nearby_files, index)
        if not any(map(has_boxes, split_list.entries))
    ]
    return apply_split_lists(layout, split_lists)


def _discover_in_directory(
    root: Path,
    images: Path | None,
    requested_format: AnnotationFormat | None = None,
    output_paths: Collection[Path] = (),
) -> DatasetLayout:
    """Prefer a config in `root`, then a VOC devkit, then a nested config, then the files."""
    files = list_files_recursive(root)
    config_paths = [] if requested_format else list(filter(yolo_config.is_dataset_config, files))
    layout = read_single_config([path for path in config_paths if path.parent == root], images)
    if layout:
        return layout

    index = ImageIndex(root, images, files)
    warnings: list[str] = []
    files_by_format = group_files_by_format(files, index, warnings)
    if requested_format:
        files_by_format = {
            annotation_format: paths
            for annotation_format, paths in files_by_format.items()
            if annotation_format is requested_format
        }
    derived_paths = {
        path
        for annotation_format, paths in files_by_format.items()
        if annotation_format.is_derived
        for path in paths
    }

    devkit_files = {} if requested_format else select_devkit_files(files_by_format)
    if devkit_files:  # other annotations near a devkit were converted from it
        warnings += [
            f"Ignored {paths[0]}, because the VOC devkit takes precedence."
            for annotation_format, paths in files_by_format.items()
            if annotation_format not in devkit_files and not annotation_format.is_derived
        ]
        files_by_format = devkit_files
    else:
        layout = read_single_config([path for path in config_paths if path.parent != root], images)
        if layout:
            check_config_coverage(layout, files_by_format, root)
            return layout

    if not files_by_format:
        annotation_directory = _find_annotation_directory(root)
        if not annotation_directory:
            _raise_no_annotations(root, files)
        return _discover_in_directory(annotation_directory, images, output_paths=output_paths)

    annotation_format = _select_format(files_by_format, root)
    annotation_paths = files_by_format[annotation_format]
    if output_paths:
        absolute_output_paths = set(map(os.path.abspath, output_paths))
        files = [file for file in files if os.path.abspath(file) not in absolute_output_paths]
    layout = build_layout(root, annotation_format, annotation_paths, files, index, warnings)
    ignored_paths = derived_paths - {*annotation_paths, *layout.split_lists}
    if ignored_paths:
        layout.warnings.append(
            f"Ignored {min(ignored_paths)}, because {annotation_format.name} takes precedence. "
            "Pass its path to read it."
        )
    return layout


def _select_format(files_by_format: FilesByFormat, root: Path) -> AnnotationFormat:
    """Return the only format, not counting those that were derived from another."""
    formats = [candidate for candidate in files_by_format if not candidate.is_derived]
    formats = formats or list(files_by_format)
    if len(formats) > 1:
        first, second = formats[:2]
        raise YoloError(
            f"{root} contains both {first.name} ({files_by_format[first][0]}) and {second.name} "
            f"({files_by_format[second][0]}). Pass one of these files; a per-image file selects "
            "all files of its format in its directory."
        )
    return formats[0]


def _find_annotation_directory(image_directory: Path) -> Path | None:
    """Return the directory that is parallel to `image_directory`, as labels/ is to images/."""
    name_pairs = product(("images", "jpegimages"), ("labels", "annotations", "labelTxt"))
    candidates = (replace_path_component(image_directory, old, new) for old, new in name_pairs)
    return next(filter(None, candidates), None)


def _raise_no_annotations(root: Path, files: list[Path]) -> NoReturn:
    for file in files:
        _check_file_type(file)
    hint = ""
    for file in files:
        default_format = get_default_format(file)
        if not default_format:
            continue
        hint = f" If {file} is an annotation file, pass its path to see the parse error."
        if not has_format_keys(file, default_format):
            with suppress(YoloError):  # passing the file's path reports its syntax error
                hint = f" {_describe_unknown_json(file)}"
        break
    raise YoloError(f"{root}: no annotation files found. {_describe_supported_formats()}{hint}")


def _describe_unknown_json(path: Path) -> str:
    keys = sorted(read_top_level_keys(path))[:MAX_REPORTED_KEYS]
    detail = f" (top-level keys: {', '.join(keys)})" if keys else ""
    return f"{path}: JSON of an unknown format{detail}."


def _describe_supported_formats() -> str:
    names = sorted((candidate.name for candidate in registry.FORMATS), key=str.casefold)
    return f"Supported formats: {', '.join(names)}."
