"""Finding the label map of an annotation file whose labels are class indices."""

import os
import re
from functools import cache, cached_property
from pathlib import Path

import msgspec

from ...structures.classes import MAX_CLASSES, normalize_class_name, read_class_names
from ...utils.errors import YoloError, format_value
from ..discovery.yolo_config import is_dataset_config, read_dataset_config
from ..formats.records import read_json
from ..formats.registry import detect_format
from ..layout import DatasetLayout, LabelMap
from ..paths import is_role_or_split_name

_CONFIG_PATTERN = re.compile(r".+\.(ya?ml|data)")
# In descending priority, after the configs.
_NAMES_FILE_PATTERNS = (
    re.compile(r".+\.names|_?classes\.txt|_darknet\.labels"),
    re.compile(r"(labels|names|class_names|predefined_classes)\.txt"),
)
_PRIORITY_COUNT = 1 + len(_NAMES_FILE_PATTERNS)


class _LabelStudioCategory(msgspec.Struct):
    id: int
    name: str


class _LabelStudioNotes(msgspec.Struct):
    categories: list[_LabelStudioCategory] = []


class LabelMapResolver:
    """Finds label maps per directory, since each may have a names file with a different order.

    Args:
        layout: The dataset.
        info_messages: Receives a message for each names file that is used.
    """

    def __init__(self, layout: DatasetLayout, info_messages: list[str]) -> None:
        self._layout = layout
        self._info_messages = info_messages
        self._get_directory_label_map = cache(self._search_directory)
        self._list_candidates = cache(_list_candidates_by_priority)

    def resolve_label_map(self, annotation_path: Path) -> LabelMap:
        """Return the label map of `annotation_path`, which has no class names if none is found.

        Raises:
            YoloError: If two names files of equal priority conflict.
        """
        declared_map = self._layout.label_map
        if declared_map.class_names:
            return declared_map
        if templates := self._layout.format.names_file_templates:
            names = (template.format(stem=annotation_path.stem) for template in templates)
            names_path = next(filter(os.path.isfile, map(annotation_path.with_name, names)), None)
            return LabelMap(read_class_names(names_path) if names_path else ())
        label_map = self._get_directory_label_map(os.path.dirname(annotation_path))
        label_map = label_map or self._shared_label_map
        has_keypoints = label_map.has_keypoints or declared_map.has_keypoints
        return label_map._replace(has_keypoints=has_keypoints)

    @cached_property
    def _shared_label_map(self) -> LabelMap:
        """The label map of the dataset's other directories, if they all agree."""
        directories = {os.path.dirname(path) for path in self._layout.list_annotation_paths()}
        label_maps = set(filter(None, map(self._get_directory_label_map, directories)))
        return label_maps.pop() if len(label_maps) == 1 else LabelMap()

    def _search_directory(self, directory: str) -> LabelMap | None:
        """Search from `directory` up to the dataset's root, and then just above the root."""
        annotation_directory = Path(os.path.abspath(directory))
        dataset_path = Path(os.path.abspath(self._layout.path))
        root = dataset_path if dataset_path.is_dir() else dataset_path.parent
        while is_role_or_split_name(root.name) and not any(self._list_candidates(root)):
            root = root.parent
        ancestors = annotation_directory.parents
        inner_directories = [
            annotation_directory,
            *(ancestor for ancestor in ancestors if ancestor.is_relative_to(root)),
            root,
        ]
        outer_directories = [] if annotation_directory.is_relative_to(root) else [*ancestors[:2]]
        outer_directories.append(root.parent)
        for directories in (inner_directories, outer_directories):
            for priority in range(_PRIORITY_COUNT):
                if label_maps := self._read_label_maps(directories, priority):
                    return self._select_longest(label_maps)
        return None

    def _read_label_maps(self, directories: list[Path], priority: int) -> dict[Path, LabelMap]:
        label_maps = {}
        for directory in directories:
            for path in self._list_candidates(directory)[priority]:
                label_map = _read_label_map(path)
                if label_map.class_names:
                    label_maps[path] = label_map
        return label_maps

    def _select_longest(self, label_maps: dict[Path, LabelMap]) -> LabelMap:
        """LabelImg appends classes as they occur, so one list may be a prefix of another."""
        longest_path = max(label_maps, key=lambda path: len(label_maps[path].class_names))
        longest_names = label_maps[longest_path].class_names
        for path, (class_names, _) in label_maps.items():
            if class_names != longest_names[: len(class_names)]:
                raise YoloError(
                    f"{longest_path} and {path} have conflicting class names: "
                    f"{format_value(longest_names)} and {format_value(class_names)}. "
                    "Pass the correct ones as --classes."
                )
        self._info_messages.append(f"Using the class names of {longest_path}.")
        return label_maps[longest_path]


def _list_candidates_by_priority(directory: Path) -> list[list[Path]]:
    """Return the dataset configs in `directory`, then the files of each names file pattern."""
    file_names = sorted(os.listdir(directory)) if os.access(directory, os.R_OK) else []
    config_paths = (directory / name for name in filter(_CONFIG_PATTERN.fullmatch, file_names))
    candidates = [list(filter(is_dataset_config, config_paths))]
    for pattern in _NAMES_FILE_PATTERNS:
        paths = (directory / name for name in filter(pattern.fullmatch, file_names))
        candidates.append([path for path in paths if path.is_file() and not detect_format(path)])
    return candidates


def _read_label_map(path: Path) -> LabelMap:
    if is_dataset_config(path):
        return read_dataset_config(path).label_map
    class_names = read_class_names(path)
    notes_path = path.with_name("notes.json")
    if not os.path.isfile(notes_path):
        return LabelMap(class_names)
    # Label Studio's classes.txt is not in index order if the project assigned custom indices.
    notes = read_json(notes_path, _LabelStudioNotes, "Label Studio's notes")
    names_by_id = {
        category.id: normalize_class_name(category.name, notes_path)
        for category in notes.categories
        if 0 <= category.id < MAX_CLASSES
    }
    if set(names_by_id.values()) == set(class_names):
        class_ids = range(max(names_by_id) + 1)
        class_names = tuple(names_by_id.get(index, f"class {index}") for index in class_ids)
    return LabelMap(class_names)
