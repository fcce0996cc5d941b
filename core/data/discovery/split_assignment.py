"""Assigning a dataset's images to the splits that its split lists name."""

import os
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ...utils.errors import YoloError
from ..formats.registry import detect_format
from ..layout import AnnotationFile, DatasetLayout
from .split_lists import Entry, SplitList, read_entries
from .split_matching import UNUSED_SPLIT, DatasetImage, ImageMatcher, Match
from .voc_layout import find_devkit_lists, get_devkit_split

HELD_OUT_SPLITS = ("val", "test")


class MatchedList(NamedTuple):
    path: Path
    split: str
    matches: list[Match]

    @property
    def images(self) -> list[DatasetImage]:
        return [image for _, image in self.matches if image]


def apply_split_lists(
    layout: DatasetLayout,
    split_lists: list[SplitList],
    unused_sources: Collection[AnnotationFile] = (),
) -> DatasetLayout:
    """Return `layout` with the splits of `split_lists`, or unchanged if none lists its images.

    `layout.splits` are those that directory names, file names and VOC's ImageSets/Main give, and
    `unused_sources` are the annotation files that they omit. An image that is in no list keeps its
    split, except that a training list replaces the training images of the directory that it covers.

    Raises:
        YoloError: If an image is in a training list and also in a val or test list.
    """
    if not split_lists:
        return layout
    devkit_lists = _find_devkit_lists(layout, unused_sources)
    devkit_paths = {os.path.abspath(path) for paths in devkit_lists.values() for path in paths}
    split_lists = [
        split_list
        for split_list in split_lists
        if os.path.abspath(split_list.path) not in devkit_paths
    ]
    if not split_lists:
        return layout
    matcher = create_matcher(layout, unused_sources)
    matched_lists = _match_lists(layout, matcher, split_lists)
    matched_lists = _drop_kitti_test_list(matched_lists)
    matched_lists = _apply_devkit_list_precedence(matched_lists, matcher, devkit_lists)
    listed_images = (image for matched_list in matched_lists for image in matched_list.images)
    if not any(image.source.path for image in listed_images):
        return layout
    _check_conflicts(matched_lists, matcher.images)

    images_by_split = _assign_images(matched_lists, matcher)
    splits = {split: get_sources(images) for split, images in images_by_split.items()}
    for matched_list in matched_lists:
        split = matched_list.split.replace("trainval", "train")
        splits.setdefault(split, []).extend(get_missing_sources(matched_list.matches, matcher))
    used_images = {image for images in images_by_split.values() for image in images}
    unlisted_images = [
        image for image in matcher.images if image.record_name and image not in used_images
    ]
    if unlisted_images:
        layout.warnings.append(
            f"{layout.path}: skipped {len(unlisted_images)} annotated images that are in no "
            f"split list, such as {unlisted_images[0].record_name}."
        )
    paths = list(dict.fromkeys(matched_list.path for matched_list in matched_lists))
    info_messages = [*layout.info_messages, f"Using the split lists {', '.join(map(str, paths))}."]
    return replace(layout, splits=splits, split_lists=paths, info_messages=info_messages)


def create_matcher(
    layout: DatasetLayout, unused_sources: Collection[AnnotationFile] = ()
) -> ImageMatcher:
    """Return a matcher for the images of `layout.splits` and of `unused_sources`."""
    root = layout.path if layout.path.is_dir() else layout.path.parent
    return ImageMatcher(
        root, layout.format, layout.image_index, layout.splits | {UNUSED_SPLIT: [*unused_sources]}
    )


def get_sources(images: list[DatasetImage]) -> list[AnnotationFile]:
    """Return one source for each per-image file, and one for each file that holds many images."""
    names_by_source = defaultdict(set)
    for image in images:
        if image.record_name:
            names_by_source[image.source].add(image.record_name)
    sources = [image.source for image in images if not image.record_name]
    for source, names in names_by_source.items():
        sources.append(source._replace(image_names=frozenset(names)))
    return sources


def get_missing_sources(matches: list[Match], matcher: ImageMatcher) -> list[AnnotationFile]:
    """Return a nonexistent file for each unmatched entry, so that reading its split reports it."""
    missing_entries = [entry for entry, image in matches if not image]
    if not missing_entries:
        return []
    example = next(image.source.path for image in matcher.images if image.source.path)
    if not matcher.annotation_format.is_per_image:
        entry = missing_entries[0]
        raise YoloError(
            f"{entry.location}: {entry.names[0]!r} is neither in {example} nor an image of this "
            f"dataset ({len(missing_entries)} such entries). Correct or remove the entry."
        )
    return [
        AnnotationFile(
            example.parent / _get_annotation_name(entry, example), list_location=entry.location
        )
        for entry in missing_entries
    ]


def _get_annotation_name(entry: Entry, example: Path) -> str:
    name = (entry.annotation or entry.names[0]).replace("\\", "/").replace("\0", "")
    has_suffix = entry.annotation or Path(name).suffix[1:].isalpha()
    return (os.path.splitext(name)[0] if has_suffix else name) + example.suffix


def _match_lists(
    layout: DatasetLayout, matcher: ImageMatcher, split_lists: list[SplitList]
) -> list[MatchedList]:
    """Match each list's entries, and drop the lists that do not refer to this dataset."""
    matched_lists = []
    for split_list in split_lists:
        matches = matcher.match_list(split_list)
        matched = [match for match in matches if match.image]
        # A list outside `layout.path` may also cover other datasets.
        is_inside = split_list.path.is_relative_to(layout.path)
        is_inside = is_inside and ".." not in split_list.path.relative_to(layout.path).parts
        if not matched:
            if split_list.has_standard_name and is_inside and matches:
                entry = matches[0].entry
                layout.warnings.append(
                    f"{entry.location}: ignored this {split_list.split} list, because no entry "
                    f"is an image of the dataset. The first is {entry.names[0][:80]!r}."
                )
            continue
        if split_list.has_standard_name or 2 * len(matched) >= len(matches):
            relevant_matches = matches if is_inside else matched
            matched_lists.append(MatchedList(split_list.path, split_list.split, relevant_matches))
    return matched_lists


def _drop_kitti_test_list(matched_lists: list[MatchedList]) -> list[MatchedList]:
    """KITTI numbers testing/ from 0 again, so without that directory test.txt matches training/."""
    other_images = {
        image
        for matched_list in matched_lists
        if matched_list.split != "test"
        for image in matched_list.images
    }

    def is_kitti_test_list(matched_list: MatchedList) -> bool:
        files = [image.source.path for image in matched_list.images if image in other_images]
        is_training = (file and file.parent.absolute().match("training/label_2") for file in files)
        is_standard = matched_list.split == "test" and matched_list.path.stem == "test"
        has_first_id = any(entry.text == "000000" for entry, _ in matched_list.matches)
        return is_standard and has_first_id and any(is_training)

    return [matched_list for matched_list in matched_lists if not is_kitti_test_list(matched_list)]


def _find_devkit_lists(
    layout: DatasetLayout, unused_sources: Collection[AnnotationFile]
) -> dict[str, list[Path]]:
    """Return the lists in ImageSets/Main that `layout.splits` follow, by annotation directory."""
    if not layout.format.uses_image_sets:
        return {}
    sources = [
        *unused_sources,
        *(source for sources in layout.splits.values() for source in sources),
    ]
    directories = {os.path.dirname(source.path) for source in sources if source.path}
    return {directory: find_devkit_lists(Path(directory)) for directory in directories}


def _apply_devkit_list_precedence(
    matched_lists: list[MatchedList], matcher: ImageMatcher, devkit_lists: dict[str, list[Path]]
) -> list[MatchedList]:
    """Where ImageSets/Main holds images out, other lists may only hold out more.

    Converters write lists in a devkit's parent directory, such as Darknet's train.txt, which
    includes VOC's val.
    """
    split_directories = {
        directory
        for directory, paths in devkit_lists.items()
        if any(get_devkit_split(path) in HELD_OUT_SPLITS for path in paths)
    }
    if not split_directories:
        return matched_lists

    def is_in_devkit(image: DatasetImage) -> bool:
        return os.path.dirname(image.source.path or "") in split_directories

    remaining_lists = []
    for matched_list in matched_lists:
        if not any(map(is_in_devkit, matched_list.images)):
            remaining_lists.append(matched_list)
        elif matched_list.split in HELD_OUT_SPLITS and not _is_derived_file(matched_list.path):
            matches = [
                match
                for match in matched_list.matches
                if match.image and match.image.source.path
                if match.image.split not in HELD_OUT_SPLITS
            ]
            if matches:
                remaining_lists.append(matched_list._replace(matches=matches))

    held_out_lists = [
        matched_list for matched_list in remaining_lists if matched_list.split in HELD_OUT_SPLITS
    ]
    if not held_out_lists:
        return remaining_lists
    paths = {path for directory in split_directories for path in devkit_lists[directory]}
    for path in sorted(paths):
        entries = read_entries(path) if get_devkit_split(path) == "train" else []
        if entries:
            matches = matcher.match_list(SplitList(path, "train", entries))
            _check_conflicts([MatchedList(path, "train", matches), *held_out_lists], [])
    return remaining_lists


def _is_derived_file(path: Path) -> bool:
    annotation_format = detect_format(path)
    return annotation_format is not None and annotation_format.is_derived


def _check_conflicts(matched_lists: list[MatchedList], images: list[DatasetImage]) -> None:
    """Raise if a training list contains an image of the val or test split."""
    held_out_locations = {
        image: f"{matched_list.split} ({entry.location})"
        for matched_list in matched_lists
        if matched_list.split in HELD_OUT_SPLITS
        for entry, image in matched_list.matches
        if image
    }
    # Lists may repartition the directories, but a training list alone must not empty val/.
    if not held_out_locations and any(image.split == "train" for image in images):
        held_out_locations = {
            image: f"{image.split} ({image.source.path or image.path})"
            for image in images
            if image.split in HELD_OUT_SPLITS
        }
    conflicts = [
        (entry, image)
        for matched_list in matched_lists
        if matched_list.split == "train"
        for entry, image in matched_list.matches
        if image and image in held_out_locations
    ]
    if conflicts:
        entry, image = conflicts[0]
        raise YoloError(
            f"{entry.location}: {entry.names[0]!r} is in this training list and also in "
            f"{held_out_locations[image]}. Entries in conflict: {len(conflicts)}. Remove them "
            "from one split, or pass the lists to use, as in --train TRAIN_LIST --val VAL_LIST."
        )


def _assign_images(
    matched_lists: list[MatchedList], matcher: ImageMatcher
) -> dict[str, list[DatasetImage]]:
    """Assign each image to the first of test, val, train and trainval that lists it."""
    images_by_split: dict[str, list[DatasetImage]] = defaultdict(list)
    assigned: set[DatasetImage] = set()
    priorities = ("test", "val", "train", "trainval")
    for matched_list in sorted(
        matched_lists, key=lambda matched_list: priorities.index(matched_list.split)
    ):
        images = [image for image in matched_list.images if image not in assigned]
        if matched_list.split == "trainval":
            images = [image for image in images if image.split not in HELD_OUT_SPLITS]
        assigned.update(images)
        split = matched_list.split.replace("trainval", "train")
        images_by_split[split] += select_usable_images(images, matcher)

    covered_directories = set()
    for matched_list in matched_lists:
        if matched_list.split not in HELD_OUT_SPLITS:
            paths = [str(matched_list.path), *(image.path for image in matched_list.images)]
            covered_directories.add(os.path.commonpath([os.path.abspath(path) for path in paths]))

    @cache
    def is_covered(directory: str) -> bool:
        return any(map(Path(os.path.abspath(directory)).is_relative_to, covered_directories))

    for image in matcher.images:
        if image in assigned or image.split is None:
            continue
        if image.split in HELD_OUT_SPLITS or not is_covered(os.path.dirname(image.path)):
            images_by_split[image.split or "train"].append(image)
    for split in HELD_OUT_SPLITS:  # benchmarks list test images, but withhold their annotations
        if not any(image.source.path for image in images_by_split[split]):
            del images_by_split[split]
    return images_by_split


def select_usable_images(images: list[DatasetImage], matcher: ImageMatcher) -> list[DatasetImage]:
    """Drop unannotated and repeated images, unless the format has Darknet's list semantics."""
    if matcher.annotation_format.has_implicit_background:
        return images
    return [image for image in dict.fromkeys(images) if image.source.path]
