"""Looking up images by path suffix, since annotations often hold the paths of another machine."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache
from pathlib import Path
from urllib.parse import unquote

from ...utils.errors import YoloError
from ..image_io import IMAGE_SUFFIXES, is_image_path
from ..paths import (
    ANNOTATION_DIRECTORY_NAMES,
    ROLE_DIRECTORY_NAMES,
    infer_split_name,
    list_files_recursive,
    list_sibling_files,
    parse_split_name,
)

MAX_KEY_DIRECTORIES = 3
MAX_RANKED_CANDIDATES = 4  # more images of one stem are first narrowed down by directory
_UPLOAD_PREFIX = re.compile(r"[0-9a-f]{8}(?:-|__)|\d+__")  # Label Studio adds it to a file name

Key = tuple[str, ...]  # the last directories that identify an image, then its normalized stem


class ImageIndex:
    """An index of a dataset's images, which is built on first use.

    Args:
        directory: The directory of the annotations.
        images: The value of --images. If it is set, only that directory is searched.
        files: The result of `list_files_recursive(directory)`, if it is already known.
        include_siblings: Whether to search next to a `directory` such as labels/ too.

    Attributes:
        suffix_matches: The written and the actual path of each image that was matched by suffix.
    """

    def __init__(
        self,
        directory: Path,
        images: Path | None,
        files: list[Path] | None = None,
        include_siblings: bool = True,
    ) -> None:
        self.image_directory = images
        self.suffix_matches: list[tuple[str, Path]] = []
        self._root = images or directory
        self._files = None if images else files
        self._include_siblings = include_siblings and not images

    @cached_property
    def image_paths(self) -> list[Path]:
        files = list_files_recursive(self._root) if self._files is None else self._files
        image_paths = list(filter(is_image_path, files))
        if self._include_siblings:
            role_names = ANNOTATION_DIRECTORY_NAMES if image_paths else ROLE_DIRECTORY_NAMES
            image_paths += filter(is_image_path, list_sibling_files(self._root, role_names))
        return image_paths

    def find_image(self, image_name: str, annotation_path: Path, subset: str = "") -> Path | None:
        """Resolve a path from its file's directory, then the working directory, then by suffix.

        Args:
            image_name: A path or a URL, as written in the file.
            annotation_path: The annotation file or list that contains `image_name`.
            subset: A subdirectory that the file assigns to the image.

        Raises:
            YoloError: If two images match equally well.
        """
        written_path = os.path.expanduser(image_name.replace("\\", "/"))
        annotation_directory = annotation_path.parent
        if self.image_directory:
            candidates = [self.image_directory / subset / written_path.lstrip("/")]
        else:
            candidates = [annotation_directory / subset / written_path]
            # Except in a text list, a bare name in the working directory is likely a coincidence.
            if "/" in written_path or annotation_path.suffix == ".txt":
                candidates.append(Path(written_path))
        if image_path := next(filter(os.path.isfile, candidates), None):
            return image_path

        decoded_path = unquote(_strip_url_query(written_path)).replace("\\", "/")
        directory, name = os.path.split(os.path.join(annotation_directory, subset, decoded_path))
        stem = _strip_image_suffix(name)
        if image_path := self._find_by_suffix(directory, stem, name, annotation_path, written_path):
            if "/" in written_path:
                self.suffix_matches.append((image_name, image_path))
            return image_path
        if self.image_directory:
            return None

        split_name = annotation_path.stem.removeprefix("instances_")
        parent = annotation_directory.absolute().parent
        subdirectories = ("", "images", "data", split_name, f"images/{split_name}")
        candidates = [parent / subdirectory / written_path for subdirectory in subdirectories]
        candidates.append(Path(written_path))
        return next(filter(os.path.isfile, candidates), None)

    def find_for_annotation(self, annotation_path: Path) -> Path | None:
        """Match a per-image file by its stem: the image name inside the file is often stale."""
        name = annotation_path.stem
        is_image_stem = (_normalize_name(name),) in self._paths_by_key_suffix
        stem = name if is_image_stem else _strip_image_suffix(name)  # as in a.jpg.xml
        return self._find_by_suffix(os.path.dirname(annotation_path), stem, name, annotation_path)

    def has_stem(self, stem: str) -> bool:
        """Return whether an annotation file with this stem is named after an image."""
        if (_normalize_name(stem),) in self._paths_by_key_suffix:
            return True
        if (_normalize_name(_strip_image_suffix(stem)),) in self._paths_by_key_suffix:
            return True
        return bool(_UPLOAD_PREFIX.match(stem) and self._find_by_upload_name(stem))

    @cached_property
    def _paths_by_key_suffix(self) -> dict[Key, list[Path]]:
        paths_by_suffix = defaultdict(list)
        for image_path in self.image_paths:
            key = self._get_key(os.path.dirname(image_path), image_path.stem)
            for start in range(len(key)):
                paths_by_suffix[key[start:]].append(image_path)
        return paths_by_suffix

    @cached_property
    def _paths_by_ancestor(self) -> dict[tuple[Path, str], list[Path]]:
        """Images by ancestor directory and stem, since the frames of all videos share stems."""
        paths_by_ancestor = defaultdict(list)
        for image_path in self.image_paths:
            for ancestor in _list_ancestors(self._working_directory, os.path.dirname(image_path)):
                paths_by_ancestor[ancestor, _normalize_name(image_path.stem)].append(image_path)
        return paths_by_ancestor

    @cached_property
    def _paths_by_upload_name(self) -> dict[tuple[bool, str], list[Path]]:
        """Images by whether an upload prefix was removed, and by the remaining name."""
        paths_by_name = defaultdict(list)
        for image_path in self.image_paths:
            for prefix_count, name in enumerate(_iterate_upload_names(image_path.stem)):
                paths_by_name[prefix_count > 0, name].append(image_path)
        return paths_by_name

    @cached_property
    def _subdirectory_names(self) -> set[str]:
        """The innermost key directory of each image, except those of the root's own path."""
        directories = set(map(os.path.dirname, self.image_paths))
        names = {name for directory in directories for name in self._get_key(directory, "")[-2:-1]}
        return names - set(self._get_key(str(self._root), ""))

    @cached_property
    def _working_directory(self) -> str:
        return os.getcwd()

    def _get_key(self, directory: str, stem: str) -> Key:
        return *_get_directory_key(self._working_directory, directory), _normalize_name(stem)

    def _find_by_suffix(
        self, directory: str, stem: str, name: str, annotation_path: Path, written_path: str = ""
    ) -> Path | None:
        """Return the image whose key has the longest common suffix with `directory` and `stem`."""
        key = self._get_key(directory, stem)
        key_suffixes = (key[start:] for start in range(len(key)))
        key_suffix = next(filter(self._paths_by_key_suffix.__contains__, key_suffixes), ())
        candidates = (
            self._paths_by_key_suffix[key_suffix] if key_suffix else self._find_by_upload_name(stem)
        )
        has_directory_match = len(key_suffix) > 1
        if has_directory_match and len(candidates) == 1:
            return candidates[0]
        if len(key_suffix) == 1:
            if len(key) > 1 and key[-2] in self._subdirectory_names:
                return None  # its directory exists without it, so the candidates are other images
            if len(candidates) > MAX_RANKED_CANDIDATES:
                ancestors = _list_ancestors(self._working_directory, directory)
                nearby = (
                    self._paths_by_ancestor.get((ancestor, key[-1])) for ancestor in ancestors
                )
                candidates = next(filter(None, nearby), candidates)
        if not candidates:
            return None

        split = _infer_path_split(os.path.splitext(annotation_path)[0])
        # Likewise, if its split's directory exists, the images of other splits are no match.
        if not has_directory_match and split in self._subdirectory_names:
            candidates = [
                path
                for path in candidates
                if _infer_path_split(os.path.dirname(path)) in ("", split)
            ]
        if len(candidates) < 2:
            return candidates[0] if candidates else None
        return _select_candidate(candidates, name, split, annotation_path, written_path)

    def _find_by_upload_name(self, stem: str) -> list[Path]:
        """Remove prefixes from only one of two names, or 20240101-1 would match 20240102-1."""
        full_name, *stripped_names = _iterate_upload_names(stem)
        keys = [(True, full_name), *((False, name) for name in stripped_names)]
        return next(filter(None, map(self._paths_by_upload_name.get, keys)), [])


def _select_candidate(
    candidates: list[Path], name: str, split: str, annotation_path: Path, written_path: str
) -> Path:
    """Rank images of one stem by split, exact name and proximity to `annotation_path`."""
    preferences: list[Callable[[Path], int]] = [
        lambda path: bool(split) and _infer_path_split(os.path.dirname(path)) == split,
        lambda path: name in (path.name, path.stem),
        lambda path: len(os.path.commonpath(map(os.path.abspath, (path, annotation_path)))),
        lambda path: path.parent.absolute() == annotation_path.parent.absolute(),
    ]
    for preference in preferences:
        scores = list(map(preference, candidates))
        best_score = max(scores)
        candidates = [
            path for path, score in zip(candidates, scores, strict=True) if score == best_score
        ]
        if len(candidates) == 1:
            return candidates[0]
    if exact_match := _find_exact_match(candidates, written_path):
        return exact_match
    if len(set(map(os.path.realpath, candidates))) > 1:
        raise YoloError(
            f"{annotation_path}: {name} matches both {candidates[0]} and {candidates[1]}. "
            "Pass the image directory as --images, or rename one image."
        )
    return candidates[0]


def _find_exact_match(candidates: list[Path], written_path: str) -> Path | None:
    """Return the candidate that is `written_path` relative to an ancestor of all candidates."""
    parts = Path(written_path).parts
    if not parts or os.path.isabs(written_path):
        return None
    common_directory = Path(os.path.commonpath([os.path.abspath(path) for path in candidates]))
    roots = {
        path: Path(os.path.abspath(path)).parents[len(parts) - 1]
        for path in candidates
        if path.parts[-len(parts) :] == parts
    }
    matches = [path for path, root in roots.items() if common_directory.is_relative_to(root)]
    return matches[0] if len(matches) == 1 else None


def _strip_url_query(written_path: str) -> str:
    """A URL may hold the path in its query parameter d, or a signature after the path."""
    return re.sub(r"^.*[?&]d=|\?.*$", "", written_path) if "/" in written_path else written_path


def _iterate_upload_names(stem: str) -> Iterator[str]:
    """Yield `stem` as an upload sanitizes it, then once more after removing each upload prefix."""
    name = re.sub(r"[^-\w.]", "", _normalize_name(stem).replace(" ", "_"))
    yield name
    while prefix := _UPLOAD_PREFIX.match(name):
        name = name[prefix.end() :]
        yield name


def _strip_image_suffix(name: str) -> str:
    stem, suffix = os.path.splitext(name)
    return stem if suffix.lower() in IMAGE_SUFFIXES else name


@lru_cache(maxsize=1024)
def _infer_path_split(path: str) -> str:
    return infer_split_name(*path.split(os.sep)[-MAX_KEY_DIRECTORIES:])


@lru_cache(maxsize=1024)
def _get_directory_key(working_directory: str, directory: str) -> Key:
    names = []
    for part in os.path.normpath(os.path.join(working_directory, directory)).split(os.sep):
        name = _normalize_name(part)
        if not name[-1:].isdigit():  # valid equals val, but val2014 differs from val2017
            name = parse_split_name(name) or name
        if name and name not in ROLE_DIRECTORY_NAMES:
            names.append(name)
    return tuple(names[-MAX_KEY_DIRECTORIES:])


@lru_cache(maxsize=1024)
def _list_ancestors(working_directory: str, directory: str) -> list[Path]:
    """Return `directory` and its nearest ancestors, as absolute paths."""
    absolute_path = Path(os.path.normpath(os.path.join(working_directory, directory)))
    return [absolute_path, *absolute_path.parents][:MAX_KEY_DIRECTORIES]


def _normalize_name(name: str) -> str:
    return unicodedata.normalize("NFC", unquote(name)).casefold()
