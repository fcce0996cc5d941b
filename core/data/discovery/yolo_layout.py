"""The layout of a dataset in YOLO text format, from a data.yaml, a .data or an image list."""

import os
from functools import cache
from pathlib import Path

from ...utils.errors import YoloError
from ...utils.files import read_lines
from ...utils.progress import show_progress
from ..formats.registry import YOLO, detect_common_format, detect_format, read_head_and_tail
from ..image_io import is_image_path
from ..layout import AnnotationFile, DatasetLayout, Splits
from ..paths import list_files_recursive, replace_path_component
from .annotation_files import pair_with_images
from .image_index import ImageIndex
from .yolo_config import read_dataset_config, resolve_entry_path

MAX_SAMPLED_LINES = 20


def read_layout_from_config(path: Path, images: Path | None) -> DatasetLayout:
    """Return the layout that a data.yaml or a .data file declares.

    Exports often declare a split that they do not contain. That is recorded in
    `missing_split_error`, and is an error only when the split is requested.
    """
    config = read_dataset_config(path)
    index = ImageIndex(path.parent, images)
    splits: Splits = {}
    split_errors = {}
    descriptions = []
    for split, entries in config.entries.items():
        if split != "train" and entries == config.entries.get("train"):
            descriptions.append(f"{split} is the same as train")
            continue
        missing_entries = [entry for entry in entries if not _has_images_or_labels(entry)]
        if missing_entries:
            split_errors[split] = (
                f"{path}: `{split}` refers to {missing_entries[0]}, which does not exist."
            )
            continue
        sources = []
        for entry in entries:
            if entry.is_file():
                sources += read_image_list(entry, index)
            else:
                sources += _read_image_directory(entry, images)
        if any(source.path for source in sources):
            splits[split] = sources
            descriptions.append(f"{split} is {', '.join(map(str, entries))}")
        else:
            split_errors[split] = (
                f"{path}: `{split}` refers to {entries[0]}, but no image there has a .txt file, "
                "in its directory or in the parallel labels/ directory. If the images are "
                "elsewhere, pass --images."
            )

    missing_split_error = split_errors.get("train") or next(iter(split_errors.values()), "")
    if not missing_split_error and not splits:
        missing_split_error = f"{path}: the key `train` is missing."
    return DatasetLayout(
        path,
        YOLO,
        index,
        splits,
        config.label_map,
        val_before_test=True,
        missing_split_error=missing_split_error,
        warnings=[error for split, error in split_errors.items() if split != "test"],
        info_messages=[f"{path}: {'; '.join(descriptions)}."],
    )


def read_layout_from_image_list(path: Path, index: ImageIndex) -> DatasetLayout | None:
    """Return the layout of a Darknet image list, or None unless its images have YOLO text."""
    if not is_image_list(path):
        return None
    sources = read_image_list(path, index)
    annotation_paths = [source.path for source in sources if source.path]
    if annotation_paths and detect_common_format(annotation_paths) in (YOLO, None):
        return DatasetLayout(path, YOLO, index, {"": sources})
    return None


def is_image_list(path: Path) -> bool:
    """Return whether `path` is like Darknet's train.txt: image paths without boxes."""
    stripped_lines = map(str.strip, read_head_and_tail(path).split("\n"))
    lines = [line for line in stripped_lines if line and line[0] != "#"]
    paths = [Path(line.strip('"')) for line in lines[:MAX_SAMPLED_LINES]]
    return bool(paths) and all(map(is_image_path, paths))


def read_image_list(path: Path, index: ImageIndex) -> list[AnnotationFile]:
    """Return each listed image with its annotation file.

    That file is in the labels/ directory parallel to images/ or JPEGImages/, or next to the image.
    """

    @cache
    def list_annotation_directories(image_directory: Path) -> list[Path]:
        parallel_directories = (
            replace_path_component(image_directory, name, "labels")
            for name in ("images", "jpegimages")
        )
        return [*filter(None, parallel_directories), image_directory]

    def find_annotation_file(image_path: Path) -> Path | None:
        for directory in list_annotation_directories(image_path.parent):
            candidate = directory / f"{image_path.stem}.txt"
            if candidate != path and os.path.isfile(candidate):
                return candidate
        return None

    sources = []
    for line_number, line in show_progress(read_lines(path), "Finding images"):
        if line[0] == "#" and not is_image_path(Path(line)):
            continue
        image_name = line.strip('"')
        image_path = index.find_image(image_name, path)
        annotation_path = find_annotation_file(image_path) if image_path else None
        if not annotation_path and (index.image_directory or not image_path):
            # The annotations may be at the listed path, although the images are not.
            annotation_name = os.path.splitext(image_name)[0] + ".txt"
            listed_path = resolve_entry_path([path.parent], annotation_name)
            annotation_path = find_annotation_file(listed_path)
        image_path = image_path or path.parent / image_name
        location = f"{path}:{line_number}"
        sources.append(AnnotationFile(annotation_path, image_path, list_location=location))
    if any(source.path for source in sources):
        return sources

    # The annotations may be in a directory of any other name.
    try:
        paired_sources = _find_annotation_files(path.parent, index)
    except YoloError:
        return sources
    paths_by_image = {
        source.image_path: source.path for source in paired_sources if source.path != path
    }
    return [source._replace(path=paths_by_image.get(source.image_path)) for source in sources]


def _has_images_or_labels(entry: Path) -> bool:
    return os.path.exists(entry) or bool(replace_path_component(entry, "images", "labels"))


def _read_image_directory(directory: Path, images: Path | None) -> list[AnnotationFile]:
    """Return the annotation files of a config's directory entry, then its background images."""
    if os.path.isdir(directory / "images") and os.path.isdir(directory / "labels"):
        directory /= "images"
    image_directory = replace_path_component(directory, "labels", "images") or directory
    files = list_files_recursive(image_directory)
    index = ImageIndex(directory, images, files, include_siblings=False)
    annotation_directory = replace_path_component(directory, "images", "labels")
    sources = _find_annotation_files(annotation_directory, index) if annotation_directory else []
    sources = sources or _find_annotation_files(directory, index)
    if images:  # that directory may also contain the images of other splits
        return sources
    annotated_images = {source.image_path for source in sources}
    background_images = [path for path in index.image_paths if path not in annotated_images]
    return sources + [AnnotationFile(None, path) for path in background_images]


def _find_annotation_files(directory: Path, index: ImageIndex) -> list[AnnotationFile]:
    """Pair text files with images, and drop the names files, lists and notes among them."""
    files = list_files_recursive(directory)
    text_paths = [file for file in files if file.suffix.lower() in YOLO.suffixes]
    return [
        source
        for source in pair_with_images(text_paths, index)
        if source.image_path or (source.path and detect_format(source.path) is YOLO)
    ]
