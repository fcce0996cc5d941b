"""Selecting the annotation files among a directory's files, and pairing them with images."""

import os
import re
from collections import defaultdict
from pathlib import Path

from ...utils.errors import YoloError
from ...utils.progress import show_progress
from ..formats.json_format import read_top_level_keys
from ..formats.registry import (
    AnnotationFormat,
    detect_common_format,
    detect_format,
    get_annotation_suffixes,
    read_head_and_tail,
)
from ..layout import AnnotationFile
from ..paths import ROLE_DIRECTORY_NAMES, infer_split_name
from .image_index import ImageIndex

FilesByFormat = dict[AnnotationFormat, list[Path]]


def group_files_by_format(
    files: list[Path], index: ImageIndex, warnings: list[str]
) -> FilesByFormat:
    """Return the annotation files among `files`, sorted, under their format.

    Orphans are per-image files in a directory where no file matches an image. They are returned
    if there are no other annotations, or if their directory is clearly a part of the dataset.
    Otherwise a message is appended to `warnings`.
    """
    annotation_suffixes = get_annotation_suffixes()
    groups = defaultdict(list)
    for file in files:
        suffix = file.suffix.lower()
        if suffix in annotation_suffixes:
            groups[os.path.dirname(file), suffix, index.has_stem(file.stem)].append(file)

    files_by_format: FilesByFormat = defaultdict(list)
    orphans_by_format: FilesByFormat = defaultdict(list)
    for (directory, suffix, is_named_after_images), group in groups.items():
        common_format = detect_common_format(group) if is_named_after_images else None
        if common_format:
            files_by_format[common_format] += group
            continue
        has_images = (directory, suffix, True) in groups
        for file in group:
            annotation_format = detect_format(file)
            if not annotation_format or not has_format_keys(file, annotation_format):
                continue
            if annotation_format.is_per_image and not has_images:
                orphans_by_format[annotation_format].append(file)
            else:
                files_by_format[annotation_format].append(file)

    if files_by_format:
        _merge_orphans(orphans_by_format, files_by_format, warnings)
    return {
        annotation_format: sorted(paths, key=str)
        for annotation_format, paths in (files_by_format or orphans_by_format).items()
    }


def pair_with_images(annotation_paths: list[Path], index: ImageIndex) -> list[AnnotationFile]:
    """Return each per-image annotation file with its image, which is None if it is missing."""
    return [
        AnnotationFile(path, index.find_for_annotation(path))
        for path in show_progress(annotation_paths, "Finding images")
    ]


def has_format_keys(path: Path, annotation_format: AnnotationFormat) -> bool:
    """Distinguish a file of `annotation_format`, valid or corrupt, from JSON of another format.

    A corrupt file is accepted, so that its reader reports the error. Any file is accepted for a
    format without `json_keys`.
    """
    if not annotation_format.json_keys:
        return True
    is_detected = detect_format(path) is annotation_format
    array_keys = re.findall(r'"(\w+)"\s*:\s*\[', read_head_and_tail(path))
    visible_keys = set(array_keys).intersection(annotation_format.json_keys)
    if is_detected and annotation_format.json_keys[0] in visible_keys:
        return True  # avoids parsing the entire file
    try:
        keys = read_top_level_keys(path).intersection(annotation_format.json_keys)
    except YoloError:
        return is_detected or bool(visible_keys)
    min_key_count = 1 if is_detected else 2
    return len(keys) >= min_key_count


def _merge_orphans(
    orphans_by_format: FilesByFormat, files_by_format: FilesByFormat, warnings: list[str]
) -> None:
    """Add the orphans in role and split directories, so that their images are reported missing."""
    for annotation_format, orphans in orphans_by_format.items():
        ignored_files = []
        for file in orphans:
            name = file.parent.name
            is_in_dataset = name.lower() in ROLE_DIRECTORY_NAMES or infer_split_name(name)
            if annotation_format in files_by_format and is_in_dataset:
                files_by_format[annotation_format].append(file)
            else:
                ignored_files.append(file)
        if ignored_files:
            warnings.append(
                f"Ignored {len(ignored_files)} files of {annotation_format.name} that have no "
                f"matching image, such as {min(ignored_files)}."
            )
