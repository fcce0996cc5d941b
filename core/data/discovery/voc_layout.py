"""The layout of a VOC devkit, whose ImageSets directory lists the images of each split."""

import os
import re
from collections import defaultdict
from functools import cache
from pathlib import Path

from ...utils.files import read_lines
from ..formats.registry import VOC, read_head_and_tail
from ..layout import AnnotationFile, DatasetLayout, Splits
from ..paths import list_files_recursive, parse_split_name
from .annotation_files import FilesByFormat, pair_with_images
from .image_index import ImageIndex

OTHER_TASKS = ("Action", "Layout", "Segmentation")
MAX_SAMPLED_ROWS = 200
MAX_ENTRY_COMPONENTS = 8  # trailing path components of a list entry that are matched


def is_split_file(path: Path) -> bool:
    """Return whether `path` is in ImageSets/Main."""
    return [parent.name for parent in path.absolute().parents][:2] == ["Main", "ImageSets"]


def is_other_task_list(path: Path) -> bool:
    """Return whether `path` lists the images of a VOC task other than detection."""
    task_directory = path.absolute().parent
    is_in_image_sets = task_directory.parent.name.lower() == "imagesets"
    return is_in_image_sets and task_directory.name.title() in OTHER_TASKS


def is_class_list(path: Path) -> bool:
    """Return whether `path` is like cat_train.txt, which flags the images that show one class."""
    match = re.fullmatch(r".+_(train|val|trainval|test)", path.stem)
    if not match:
        return False
    if is_split_file(path) and path.with_stem(match[1]).is_file():
        return True
    rows = [line.split() for line in read_head_and_tail(path).split("\n") if line.strip()]
    flags = {row[-1] if len(row) > 1 else "" for row in rows[:MAX_SAMPLED_ROWS]}
    return flags <= {"-1", "0", "1"} and (is_split_file(path) or "-1" in flags)


def find_devkit_lists(annotation_directory: Path) -> list[Path]:
    """Return the lists in ImageSets/Main that have the standard names."""
    return _find_main_lists(_find_dataset_root(annotation_directory) or annotation_directory)


def get_devkit_split(path: Path) -> str:
    """Return "train", "val", "test", "trainval" or "" for a list in ImageSets."""
    return "trainval" if path.stem.lower() == "trainval" else parse_split_name(path.stem)


def exclude_other_tasks(annotation_paths: set[Path]) -> set[Path]:
    """Drop the files that another task lists: a third of VOC2012 is not part of detection."""

    @cache
    def read_stems(directory: str) -> set[str]:
        root = _find_dataset_root(Path(directory)) or Path(directory)
        paths = [path for task in OTHER_TASKS for path in root.glob(f"ImageSets/{task}/*.txt")]
        split_paths = filter(get_devkit_split, paths)
        return {line.split()[0] for path in split_paths for _, line in read_lines(path)}

    return {path for path in annotation_paths if path.stem not in read_stems(os.path.dirname(path))}


def select_devkit_files(files_by_format: FilesByFormat) -> FilesByFormat:
    """Return the annotation files that belong to a devkit, or {} if there are none."""
    devkit_files = {}
    for annotation_format, paths in files_by_format.items():
        if not annotation_format.uses_image_sets:
            continue
        directories = set(filter(_is_in_devkit, {path.parent for path in paths}))
        if directories:
            devkit_files[annotation_format] = [path for path in paths if path.parent in directories]
    return devkit_files


def read_layout_from_image_set(path: Path, images: Path | None) -> DatasetLayout | None:
    """Return the layout of one list in ImageSets/Main, or None if its dataset has no XML."""
    root = Path(os.path.normpath(path / "../../.."))
    files = list_files_recursive(root)
    xml_paths = [file for file in files if file.suffix.lower() in VOC.suffixes]
    xml_paths = [file for file in xml_paths if _find_dataset_root(file.parent)] or xml_paths
    if not xml_paths:
        return None
    index = ImageIndex(root, images, files)
    sources = _read_image_set(path, pair_with_images(xml_paths, index))
    return DatasetLayout(path, VOC, index, {"": sources})


def read_voc_splits(directory_splits: Splits) -> tuple[Splits, bool]:
    """Split each dataset by its lists in ImageSets/Main, if it has any.

    Args:
        directory_splits: The splits that directory names give. They may span several datasets,
            such as VOC2007 and VOC2012.

    Returns:
        The splits, and whether val may also be trained on because a test split exists.
    """

    @cache
    def find_root(directory: str) -> Path:
        return _find_dataset_root(Path(directory)) or Path(directory)

    splits_by_root: dict[Path, Splits] = defaultdict(lambda: defaultdict(list))
    for split, sources in directory_splits.items():
        for source in sources:
            splits_by_root[find_root(os.path.dirname(source.path or ""))][split].append(source)

    splits: Splits = defaultdict(list)
    has_lists = False
    for root, root_splits in splits_by_root.items():
        all_sources = [source for sources in root_splits.values() for source in sources]
        image_sets = _read_image_sets(root, all_sources)
        # A dataset inside val/ or test/ is held out, regardless of its other lists.
        is_held_out = list(root_splits) in (["val"], ["test"])
        if not image_sets or is_held_out:
            for split, sources in root_splits.items():
                splits[split] += image_sets.get(split) or sources
            continue
        train_sources = image_sets.get("trainval") or image_sets.get("train") or all_sources
        val_sources = image_sets.get("val", [])
        test_sources = image_sets.get("test", [])
        test_paths = {source.path for source in test_sources}
        held_out_paths = test_paths | {source.path for source in val_sources}
        splits["train"] += [source for source in train_sources if source.path not in held_out_paths]
        splits["val"] += [source for source in val_sources if source.path not in test_paths]
        splits["test"] += test_sources
        has_lists = True
    return splits, has_lists and bool(splits["test"])


def _find_dataset_root(directory: Path) -> Path | None:
    """Return the parent of the Annotations directory that is, or contains, `directory`."""
    for candidate in (directory, *directory.parents):
        if candidate.name.lower() == "annotations":
            return candidate.parent
    return None


def _is_in_devkit(annotation_directory: Path) -> bool:
    root = _find_dataset_root(annotation_directory)
    if not root:
        return False
    return (root / "ImageSets").is_dir() or "VOCdevkit" in root.absolute().parts


def _find_main_lists(root: Path) -> list[Path]:
    paths = sorted(root.glob("ImageSets/Main/*.txt"))
    return [path for path in paths if path.stem.isalpha() and parse_split_name(path.stem)]


def _read_image_sets(root: Path, sources: list[AnnotationFile]) -> Splits:
    image_sets: Splits = defaultdict(list)
    for path in _find_main_lists(root):
        image_sets[get_devkit_split(path)] += _read_image_set(path, sources)
    # From 2008 on, VOC lists its test images but withholds their annotations.
    is_after_2007 = re.fullmatch(r"VOC20(08|09|1[0-2])", root.absolute().name)
    if is_after_2007 and any(source.list_location for source in image_sets.get("test", [])):
        del image_sets["test"]
    return image_sets


def _read_image_set(path: Path, sources: list[AnnotationFile]) -> list[AnnotationFile]:
    """Return the sources that `path` lists. An unknown entry gives a file that does not exist."""
    annotation_directory = Path(os.path.normpath(path / "../../../Annotations"))
    named_sources = [
        (os.path.splitext(source.path)[0], source) for source in sources if source.path
    ]
    sources_by_name = {os.path.basename(name): source for name, source in named_sources}
    # If two files have one stem, an entry denotes the one at that relative path.
    prefix = f"{annotation_directory}{os.sep}"
    for name, source in named_sources:
        if prefix in name:
            sources_by_name[name.removeprefix(prefix).replace(os.sep, "/")] = source

    listed_sources = {}
    for line_number, line in read_lines(path):
        listed_source = sources_by_name.get(line)
        if not listed_source:
            # The entry may be an image's path, or end with the flag of VOC's per-class lists.
            entry = re.sub(r"\s(-1|0|1)$", "", line).strip().replace("\\", "/")
            parts = re.sub(r"\.\w+$", "", entry).split("/")[-MAX_ENTRY_COMPONENTS:]
            names = [entry, *("/".join(parts[start:]) for start in range(len(parts)))]
            missing_source = AnnotationFile(
                annotation_directory / f"{entry}.xml", list_location=f"{path}:{line_number}"
            )
            listed_source = next(filter(None, map(sources_by_name.get, names)), missing_source)
        listed_sources[listed_source.path] = listed_source
    return list(listed_sources.values())
