"""Listing a dataset's files, and inferring splits from file and directory names."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from ..utils.errors import YoloError

MAX_FILE_COUNT = 5_000_000
MAX_DIRECTORY_DEPTH = 12
SPLIT_NAMES = ("train", "val", "test")

# A role directory is named after the type of its files, so it does not identify an image.
ANNOTATION_DIRECTORY_NAMES = {
    "labels",
    "label",
    "labeltxt",
    "label_2",
    "annotations",
    "annotation",
    "ann",
    "xml",
    "xmls",
}
IMAGE_DIRECTORY_NAMES = {"images", "image", "imgs", "img", "image_2", "photos", "jpegimages"}
ROLE_DIRECTORY_NAMES = ANNOTATION_DIRECTORY_NAMES | IMAGE_DIRECTORY_NAMES | {"data"}

# The capture groups are in the order of SPLIT_NAMES.
_SPLIT_PATTERN = (
    r"(?:(train(?:val|ing)?)|(val(?:id(?:ation)?)?|eval(?:uation)?)|(test(?:ing)?))"
    r"(?:set|data|images|labels)?"
)
_SPLIT_NAME = re.compile(rf"{_SPLIT_PATTERN}\d*")
_SPLIT_WORD = re.compile(rf"(?<![a-z]){_SPLIT_PATTERN}(?![a-z])")
_IGNORED_DIRECTORY = re.compile(
    r"\.|__MACOSX$|Segmentation(Class|Object)|node_modules$|site-packages$"
)


def parse_split_name(name: str) -> str:
    """Return the split that all of `name` denotes, such as "val" for "Valid2017", or ""."""
    return _get_matched_split(_SPLIT_NAME.fullmatch(name.lower()))


def infer_split_name(*names: str) -> str:
    """Return the split of the first name that denotes one.

    Otherwise return that of the last name that contains a split word (obj_train_data), or "".
    """
    for name in names:
        if split := parse_split_name(name):
            return split
    for name in reversed(names):
        if split := _get_matched_split(_SPLIT_WORD.search(name.lower())):
            return split
    return ""


def _get_matched_split(match: re.Match[str] | None) -> str:
    return SPLIT_NAMES[match.lastindex - 1] if match and match.lastindex else ""


def infer_path_splits[PathType: (str, Path)](
    paths: Collection[PathType], root: Path
) -> dict[PathType, str]:
    """Return the split of each of `paths`, or "", from its components below `root`.

    A split word in a directory that contains all of `paths`, such as test-drive/, is ignored.
    """
    absolute_root = Path(os.path.abspath(root))
    relative_parts: dict[PathType, tuple[str, ...]] = {}
    for path in paths:
        absolute_path = Path(os.path.abspath(path))
        is_inside = absolute_path.is_relative_to(absolute_root)
        relative_parts[path] = absolute_path.parts[len(absolute_root.parts) :] if is_inside else ()

    common_depth = 0
    for names in zip(*relative_parts.values(), strict=False):
        if len(set(names)) > 1:
            break
        common_depth += 1

    splits = {}
    for path, parts in relative_parts.items():
        common_split_names = filter(parse_split_name, parts[:common_depth])
        splits[path] = infer_split_name(*common_split_names, *parts[common_depth:])
    return splits


def list_files_recursive(directory: Path) -> list[Path]:
    """List files in name order, following symlinks. Skip hidden files and segmentation masks."""
    files: list[Path] = []
    visited_paths = set()
    root_depth = len(directory.parts)
    for parent, subdirectories, file_names in os.walk(directory, followlinks=True):
        parent_path = Path(parent)
        real_path = os.path.realpath(parent)
        is_visited = real_path in visited_paths
        visited_paths.add(real_path)
        if is_visited or len(parent_path.parts) - root_depth >= MAX_DIRECTORY_DEPTH:
            subdirectories.clear()
        # Several splits may link to one images/ directory, and each needs its files.
        if is_visited and parent_path.name.lower() not in ROLE_DIRECTORY_NAMES:
            continue
        subdirectories[:] = sorted(
            name for name in subdirectories if not _IGNORED_DIRECTORY.match(name)
        )
        files += [parent_path / name for name in sorted(file_names) if name[0] != "."]
        if len(files) > MAX_FILE_COUNT:
            raise YoloError(
                f"{directory}: the file count exceeds the limit of {MAX_FILE_COUNT:,}. "
                "Pass one of its subdirectories."
            )
    return files


def list_sibling_files(directory: Path, role_names: Collection[str]) -> Iterator[Path]:
    """Yield the files next to a directory such as labels/ or labels/train/, to find its images.

    Args:
        directory: Nothing is yielded unless it is a role directory, or is in an annotation one.
        role_names: The lowercase names that make `directory` itself a role directory.
    """
    role_directory = Path(os.path.abspath(directory))
    if role_directory.name.lower() not in role_names:
        if role_directory.parent.name.lower() not in ANNOTATION_DIRECTORY_NAMES:
            return
        role_directory = role_directory.parent
    for sibling in sorted(role_directory.parent.iterdir()):
        if not sibling.is_dir():
            yield sibling
        elif sibling != role_directory and is_role_or_split_name(sibling.name):
            yield from list_files_recursive(sibling)


def is_role_or_split_name(name: str) -> bool:
    """Return whether a directory of this name is a part of a dataset, like images/ or train/."""
    return name.lower() in ROLE_DIRECTORY_NAMES or bool(parse_split_name(name))


def replace_path_component(directory: Path, old: str, new: str) -> Path | None:
    """Replace the last component that equals `old` in lowercase with `new`, or its title case.

    Returns:
        The resulting directory, or None if it does not exist or no component matches.
    """
    for parts in (directory.parts, directory.absolute().parts):
        indices = [index for index, part in enumerate(parts) if part.lower() == old]
        if indices:
            leading_parts = parts[: indices[-1]]
            trailing_parts = parts[indices[-1] + 1 :]
            candidates = (
                Path(*leading_parts, name, *trailing_parts) for name in (new, new.title())
            )
            return next(filter(os.path.isdir, candidates), None)
    return None
