"""The layout of a split list that is passed as the dataset: its images, with their annotations."""

import os
from collections.abc import Iterator
from pathlib import Path

from ...utils.errors import YoloError
from ..image_io import is_image_path
from ..layout import DatasetLayout
from ..paths import ROLE_DIRECTORY_NAMES, is_role_or_split_name, list_files_recursive
from .annotation_files import group_files_by_format
from .image_index import ImageIndex
from .split_assignment import (
    create_matcher,
    get_missing_sources,
    get_sources,
    select_usable_images,
)
from .split_lists import (
    LIST_DIRECTORY,
    LIST_SUFFIXES,
    SplitList,
    has_boxes,
    parse_list_name,
    read_entries,
)
from .splits import find_annotations

MAX_LIST_DEPTH = 3  # directories between a dataset's root and its split list


def read_layout_from_split_list(path: Path, images: Path | None) -> DatasetLayout | None:
    """Return the images that `path` lists, or None if it is not a split list of a nearby dataset.

    Raises:
        YoloError: If the listed images are annotated in two formats.
    """
    entries = read_entries(path) if path.suffix.lower() in LIST_SUFFIXES else []
    if not entries or any(map(has_boxes, entries)):
        return None
    split, _ = parse_list_name(path)
    split_list = SplitList(path, split, entries)
    annotation_suffix = Path(entries[-1].annotation).suffix.lower()
    for root in _iterate_candidate_roots(path):
        files = list_files_recursive(root)
        layouts = _match_annotations(split_list, root, files, ImageIndex(root, images, files))
        layouts = [
            layout for layout in layouts if annotation_suffix in layout.format.suffixes
        ] or layouts
        layouts = [layout for layout in layouts if not layout.format.is_derived] or layouts
        if len(layouts) > 1:
            raise YoloError(
                f"{path}: its images are annotated both as {layouts[0].format.name} and as "
                f"{layouts[1].format.name} in {root}. Append the annotation path to each image "
                "path in the list, or remove one format."
            )
        if layouts:
            return layouts[0]
        if any(map(is_image_path, files)) and root.name.lower() not in ROLE_DIRECTORY_NAMES:
            break
    return None


def _match_annotations(
    split_list: SplitList, root: Path, files: list[Path], index: ImageIndex
) -> list[DatasetLayout]:
    """Return a layout for each format among `files` that annotates a listed image."""
    other_files = [file for file in files if file != split_list.path]
    layouts = []
    for annotation_format, paths in group_files_by_format(other_files, index, []).items():
        matcher = create_matcher(find_annotations(root, annotation_format, paths, index))
        matches = matcher.match_list(split_list)
        listed_images = select_usable_images([image for _, image in matches if image], matcher)
        if any(image.source.path for image in listed_images):
            sources = get_sources(listed_images) + get_missing_sources(matches, matcher)
            layouts.append(DatasetLayout(split_list.path, annotation_format, index, {"": sources}))
    return layouts


def _iterate_candidate_roots(list_path: Path) -> Iterator[Path]:
    """Yield the list's directory, then the ancestors that look like a dataset's root."""
    directory = list_path.parent
    yield directory
    for _ in range(MAX_LIST_DEPTH):
        is_list_directory = LIST_DIRECTORY.fullmatch(os.path.basename(os.path.abspath(directory)))
        directory = Path(os.path.normpath(directory / ".."))
        child_names = (child.name for child in directory.glob("*/"))
        if is_list_directory or any(map(is_role_or_split_name, child_names)):
            yield directory
