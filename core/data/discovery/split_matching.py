"""Matching the entries of a split list with a dataset's images."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from ...utils.errors import YoloError
from ..formats.records import ParseContext
from ..formats.registry import AnnotationFormat, get_per_image_suffixes
from ..image_io import IMAGE_SUFFIXES
from ..layout import AnnotationFile, Splits
from ..paths import ROLE_DIRECTORY_NAMES, infer_path_splits
from ..report import ValidationReport
from .image_index import ImageIndex
from .split_lists import Entry, SplitList
from .yolo_layout import is_image_list, read_image_list

UNUSED_SPLIT = "unused"  # a key of `Splits`, for the files that are in no split
MAX_KEY_LENGTH = 4  # path components
_HEADER = re.compile(r"(?i)(?=.*(?:image|img|file|name|path|id|stem|frame|sample))[^\d./]+")

Key = tuple[str, ...]  # the last directories that identify an image, then its stem


@dataclass(eq=False)
class DatasetImage:
    source: AnnotationFile  # without a file if the image has no annotations
    path: str  # the image's; its annotation file's if the image is missing
    split: str | None  # as known without split lists; None if the image would not be used
    record_name: str = ""  # as written in an annotation file that holds many images
    coco_id: str = ""


class Match(NamedTuple):
    entry: Entry
    image: DatasetImage | None


class ImageMatcher:
    """Looks up a dataset's images, annotated or not, by stem or by path suffix."""

    def __init__(
        self, root: Path, annotation_format: AnnotationFormat, index: ImageIndex, splits: Splits
    ) -> None:
        self.annotation_format = annotation_format
        self._annotation_suffixes = get_per_image_suffixes()
        self._index = index
        self.images = _list_images(annotation_format, index, splits)
        known_paths = {os.path.abspath(image.path) for image in self.images}
        self.images += [
            DatasetImage(AnnotationFile(None, path), str(path), None)
            for path in index.image_paths
            if os.path.abspath(path) not in known_paths
        ]
        directories = {os.path.dirname(image.path) for image in self.images}
        self._directory_splits = infer_path_splits(directories, root)

    def match_list(self, split_list: SplitList) -> list[Match]:
        """Return each entry, except a header, with its image or with None."""
        entries = split_list.entries
        has_only_paths = all(entry.text == entry.names[0] for entry in entries)
        uses_darknet_lists = self.annotation_format.has_implicit_background
        if uses_darknet_lists and has_only_paths and is_image_list(split_list.path):
            darknet_matches = self._match_darknet_list(split_list)
            if len(darknet_matches) == len(entries) and all(image for _, image in darknet_matches):
                return darknet_matches
        lookup, column = self._select_column(entries)
        matches = []
        for entry in entries:
            name = entry.names[column] if column < len(entry.names) else entry.names[0]
            image = self._match_pair(entry, split_list)
            image = image or self._select_image(lookup(name), name, entry, split_list)
            is_header = entry is entries[0] and not image and _HEADER.fullmatch(entry.text)
            if not is_header:
                matches.append(Match(entry, image))
        return matches

    def _select_column(
        self, entries: list[Entry]
    ) -> tuple[Callable[[str], list[DatasetImage]], int]:
        """Return the lookup and the index into `Entry.names` that match the most entries."""
        column_count = max(len(entry.names) for entry in entries)
        best_count = 0
        best_selection = self._find_by_path, 0
        for lookup in (self._find_by_path, self._find_by_number):
            for column in range(column_count):
                names = {entry.names[column] for entry in entries if column < len(entry.names)}
                count = sum(bool(lookup(name)) for name in names)
                if count > best_count:
                    best_count = count
                    best_selection = lookup, column
                if count == len(entries):
                    return best_selection
        return best_selection

    def _find_by_path(self, name: str) -> list[DatasetImage]:
        key = self._get_key(name)
        for start in range(len(key)):
            if key[start:] in self._images_by_key:
                return self._images_by_key[key[start:]]
            if start == len(key) - 2 and key[start] in self._directory_names:
                break  # its directory exists without it, so an equal stem is another image
        return []

    def _find_by_number(self, name: str) -> list[DatasetImage]:
        """Spreadsheets drop the leading zeros of a stem, and lists for COCO files hold ids."""
        return self._images_by_number.get(name.lstrip("0"), []) if name.isdecimal() else []

    def _match_pair(self, entry: Entry, split_list: SplitList) -> DatasetImage | None:
        """Pair an annotation file with the image on its line, regardless of their stems."""
        if not (entry.annotation and self.annotation_format.is_per_image):
            return None
        candidates = [image for image in self._find_by_path(entry.annotation) if image.source.path]
        image = self._select_image(candidates, entry.annotation, entry, split_list)
        if image and entry.names[0] != entry.annotation:
            is_paired = image.source.image_path and image in self._find_by_path(entry.names[0])
            path = None if is_paired else self._index.find_image(entry.names[0], split_list.path)
            if path:
                image.source = image.source._replace(image_path=path)
        return image

    def _select_image(
        self, candidates: list[DatasetImage], name: str, entry: Entry, split_list: SplitList
    ) -> DatasetImage | None:
        if len(candidates) < 2:
            return candidates[0] if candidates else None
        list_path = os.path.abspath(split_list.path)
        file_name = os.path.basename(name.replace("\\", "/"))
        list_split = split_list.split.replace("trainval", "train")

        def is_in_list_split(image: DatasetImage) -> bool:
            split = image.split or self._directory_splits.get(os.path.dirname(image.path))
            return bool(split) and split == list_split

        preferences: list[Callable[[DatasetImage], int]] = [
            lambda image: file_name in (Path(image.path).name, Path(image.path).stem),
            lambda image: len(os.path.commonpath([list_path, os.path.abspath(image.path)])),
            is_in_list_split,
            lambda image: image.source.path is not None,
        ]
        for preference in preferences:
            scores = {image: preference(image) for image in candidates}
            best_score = max(scores.values())
            candidates = [image for image in candidates if scores[image] == best_score]
        if len(candidates) > 1 and candidates[0].source.path:
            first, second = candidates[:2]
            if first.path == second.path:
                raise YoloError(
                    f"Both {first.source.path} and {second.source.path} annotate {first.path} "
                    f"({entry.location}). Pass one annotation file."
                )
            raise YoloError(
                f"{entry.location}: {name!r} matches both {first.path} and {second.path}. "
                "Write the image's path, with its directory and suffix, in the list."
            )
        return candidates[0]

    def _match_darknet_list(self, split_list: SplitList) -> list[Match]:
        """Darknet's lists may lead to images and annotations outside the dataset's directory."""
        matches = []
        entries = {entry.location: entry for entry in split_list.entries}
        for source in read_image_list(split_list.path, self._index):
            entry = entries.get(source.list_location)
            if not entry:
                continue
            path = str(source.image_path)
            image = self._images_by_real_path.get(os.path.realpath(path))
            if not image and source.path:  # exported without its images
                image = self._images_by_real_path.get(os.path.realpath(source.path))
            if not image and (source.path or os.path.isfile(path)):
                image = DatasetImage(source, path, None)
                self._images_by_real_path[os.path.realpath(path)] = image
            elif image and source.path:
                image.source = source
            matches.append(Match(entry, image))
        return matches

    def _get_key(self, path: str) -> Key:
        normalized = unicodedata.normalize("NFC", path).casefold().replace("\\", "/")
        directory, _, name = normalized.rpartition("/")
        for suffixes in (self._annotation_suffixes, IMAGE_SUFFIXES):  # in this order for a.jpg.xml
            if name.endswith(suffixes):
                name = name.rpartition(".")[0]
        return *_get_directory_key(directory), name

    @cached_property
    def _images_by_real_path(self) -> dict[str, DatasetImage]:
        return {os.path.realpath(image.path): image for image in reversed(self.images)}

    @cached_property
    def _images_by_key(self) -> dict[Key, list[DatasetImage]]:
        images_by_key = defaultdict(list)
        for image in self.images:
            annotation_path = image.source.path if self.annotation_format.is_per_image else None
            paths = [os.path.abspath(path) for path in (image.path, annotation_path) if path]
            keys = map(self._get_key, filter(None, [*paths, image.record_name]))
            for key_suffix in {key[start:] for key in keys for start in range(len(key))}:
                images_by_key[key_suffix].append(image)
        return dict(images_by_key)

    @cached_property
    def _directory_names(self) -> set[str]:
        return {key[0] for key in self._images_by_key if len(key) == 2}

    @cached_property
    def _images_by_number(self) -> dict[str, list[DatasetImage]]:
        images_by_number = defaultdict(list)
        for image in self.images:
            stem = self._get_key(image.path)[-1]
            number = stem if stem.isdecimal() else image.coco_id
            if number:
                images_by_number[number.lstrip("0")].append(image)
        return dict(images_by_number)


def _list_images(
    annotation_format: AnnotationFormat, index: ImageIndex, splits: Splits
) -> list[DatasetImage]:
    """Return the images of `splits`, including those under `UNUSED_SPLIT`."""
    images = []
    reported_count = len(index.suffix_matches)
    for name, sources in splits.items():
        split = None if name == UNUSED_SPLIT else name
        for source in sources:
            if annotation_format.is_per_image:
                images.append(DatasetImage(source, str(source.image_path or source.path), split))
            else:
                images += _read_images(annotation_format, index, source, split)
    del index.suffix_matches[reported_count:]  # reading the annotations reports them
    return images


def _read_images(
    annotation_format: AnnotationFormat,
    index: ImageIndex,
    source: AnnotationFile,
    split: str | None,
) -> list[DatasetImage]:
    assert source.path
    images = {}
    for record in annotation_format.read(source.path, ParseContext(ValidationReport())):
        if not source.includes_record(record):
            continue
        path = None
        with suppress(YoloError):  # an ambiguous name is reported when its split is read
            path = index.find_image(record.image_name, source.path, record.subset)
        path = path or source.path.parent / record.image_name.replace("\\", "/")
        coco_id = "" if record.coco_id is None else str(record.coco_id)
        images[record.image_name] = DatasetImage(
            source, str(path), split, record.image_name, coco_id
        )
    return list(images.values())


@lru_cache(maxsize=1024)
def _get_directory_key(directory: str) -> Key:
    names = [
        name
        for name in directory.split("/")
        if name.strip(".") and name not in ROLE_DIRECTORY_NAMES
    ]
    return tuple(names[1 - MAX_KEY_LENGTH :])
