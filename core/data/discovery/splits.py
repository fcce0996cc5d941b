"""Building a dataset's layout: the annotation files and background images of each split."""

import os
from collections import defaultdict
from pathlib import Path

from ..formats.records import ParseContext
from ..formats.registry import AnnotationFormat, read_head_and_tail
from ..layout import AnnotationFile, DatasetLayout, Splits
from ..paths import IMAGE_DIRECTORY_NAMES, infer_path_splits, infer_split_name, parse_split_name
from ..report import ValidationReport
from .annotation_files import pair_with_images
from .image_index import ImageIndex
from .split_assignment import apply_split_lists
from .split_lists import find_files_above, find_split_lists
from .voc_layout import exclude_other_tasks, is_split_file, read_voc_splits
from .yolo_layout import is_image_list


def build_layout(
    root: Path,
    annotation_format: AnnotationFormat,
    annotation_paths: list[Path],
    files: list[Path],
    index: ImageIndex,
    warnings: list[str],
) -> DatasetLayout:
    """Assign annotation files to splits, by file and directory names and then by split lists.

    Args:
        root: The dataset's directory.
        annotation_format: The format of `annotation_paths`.
        annotation_paths: The annotation files among `files`.
        files: All files below `root`, which may include split lists.
        index: The dataset's images.
        warnings: The warnings of discovery so far, which the layout takes over.
    """
    annotation_path_set = set(annotation_paths)
    other_files = [file for file in files if file not in annotation_path_set]
    build = _build_per_image_layout if annotation_format.is_per_image else _build_multi_image_layout
    return build(root, annotation_format, annotation_paths, other_files, index, warnings)


def find_annotations(
    root: Path, annotation_format: AnnotationFormat, annotation_paths: list[Path], index: ImageIndex
) -> DatasetLayout:
    """Return a layout of all `annotation_paths`, split by file and directory names alone."""
    if annotation_format.is_per_image:
        splits = _split_by_directory(root, pair_with_images(annotation_paths, index))
    else:
        splits = _split_multi_image_files(root, annotation_format, annotation_paths, index)
    return DatasetLayout(root, annotation_format, index, splits)


def split_by_subset(path: Path, annotation_format: AnnotationFormat) -> Splits | None:
    """Return the splits that the records of one file declare, or None if they declare none."""
    if not annotation_format.has_subsets or not infer_split_name(read_head_and_tail(path)):
        return None
    records = annotation_format.read(path, ParseContext(ValidationReport()))
    splits: Splits = defaultdict(list)
    for subset in dict.fromkeys(record.subset for record in records):
        splits[infer_split_name(subset)].append(AnnotationFile(path, subset=subset))
    return splits if any(splits) else None


def _build_per_image_layout(
    root: Path,
    annotation_format: AnnotationFormat,
    annotation_paths: list[Path],
    other_files: list[Path],
    index: ImageIndex,
    warnings: list[str],
) -> DatasetLayout:
    sources = pair_with_images(annotation_paths, index)
    if annotation_format.has_implicit_background and not index.image_directory:
        sources += _find_background_images(sources, index)
    splits = _split_by_directory(root, sources)
    trainval = False
    if annotation_format.uses_image_sets:
        splits, trainval = read_voc_splits(splits)
    layout = DatasetLayout(
        root, annotation_format, index, splits, trainval=trainval, warnings=warnings
    )
    used_paths = {source.path for split_sources in splits.values() for source in split_sources}
    unused_sources = [source for source in sources if source.path not in used_paths]
    split_lists = find_split_lists([*other_files, *find_files_above(root)], index)
    layout = apply_split_lists(layout, split_lists, unused_sources)
    _warn_about_skipped_files(layout, sources, annotation_paths)
    return layout


def _warn_about_skipped_files(
    layout: DatasetLayout, sources: list[AnnotationFile], annotation_paths: list[Path]
) -> None:
    used_sources = [source for split_sources in layout.splits.values() for source in split_sources]
    paired_images = {source.image_path for source in sources + used_sources}
    unannotated_images = set(layout.image_index.image_paths) - paired_images
    if unannotated_images:
        layout.warnings.append(
            f"{layout.path}: skipped {len(unannotated_images)} images that have no annotation file."
        )

    unlisted_paths = set(annotation_paths) - {source.path for source in used_sources}
    if unlisted_paths and layout.split_lists:  # a list may spell the same path differently
        used_paths = {os.path.abspath(source.path) for source in used_sources if source.path}
        unlisted_paths = {
            path for path in unlisted_paths if os.path.abspath(path) not in used_paths
        }
    unlisted_paths = exclude_other_tasks(unlisted_paths)
    if unlisted_paths:
        layout.warnings.append(
            f"{layout.path}: skipped {len(unlisted_paths)} annotation files that are in no split "
            f"list, such as {min(unlisted_paths)}."
        )


def _build_multi_image_layout(
    root: Path,
    annotation_format: AnnotationFormat,
    annotation_paths: list[Path],
    other_files: list[Path],
    index: ImageIndex,
    warnings: list[str],
) -> DatasetLayout:
    split_lists = find_split_lists([*other_files, *find_files_above(root)], index)
    splits = _split_multi_image_files(root, annotation_format, annotation_paths, index)
    layout = DatasetLayout(root, annotation_format, index, splits, warnings=list(warnings))
    layout = apply_split_lists(layout, split_lists)

    undetected_paths = _find_undetected_files(annotation_format, annotation_paths, other_files)
    undetected_paths -= set(layout.split_lists)
    if not undetected_paths:
        return layout
    all_paths = sorted({*annotation_paths, *undetected_paths})
    splits = _split_multi_image_files(root, annotation_format, all_paths, index)
    layout = DatasetLayout(root, annotation_format, index, splits, warnings=warnings)
    split_lists = [
        split_list for split_list in split_lists if split_list.path not in undetected_paths
    ]
    return apply_split_lists(layout, split_lists)


def _find_undetected_files(
    annotation_format: AnnotationFormat, annotation_paths: list[Path], other_files: list[Path]
) -> set[Path]:
    """Return the files that are named like annotation files, although detection rejected them.

    A split's file may be corrupt, and a list may contain only background images.
    """
    candidates = other_files
    if annotation_format.is_split_list:
        candidates = [
            file
            for file in other_files
            if file.suffix in annotation_format.suffixes and infer_split_name(file.stem)
            if is_image_list(file) and not is_split_file(file)
        ]
    suffix = annotation_paths[0].suffix
    names = {path.name for path in annotation_paths}
    directories = {path.parent for path in annotation_paths}

    def is_named_after_split(file: Path) -> bool:
        return file.parent in directories and bool(parse_split_name(_strip_task_prefix(file)))

    return {
        file
        for file in candidates
        if file.suffix == suffix and (file.name in names or is_named_after_split(file))
    }


def _split_multi_image_files(
    root: Path, annotation_format: AnnotationFormat, annotation_paths: list[Path], index: ImageIndex
) -> Splits:
    # COCO stores its captions and keypoints in the same directory as its boxes.
    instance_directories = {
        path.parent for path in annotation_paths if path.name.startswith("instances_")
    }
    split_paths = {}  # for each file, the path whose components name its split
    for path in annotation_paths:
        if path.parent in instance_directories and not path.name.startswith("instances_"):
            continue
        if annotation_format.may_be_per_image and index.has_stem(path.stem):
            split_paths[path] = path.parent  # an image's name does not indicate a split
        else:
            split_paths[path] = path.parent / _strip_task_prefix(path)

    split_names = infer_path_splits(set(split_paths.values()), root)
    splits: Splits = defaultdict(list)
    for path, split_path in split_paths.items():
        subsets = split_by_subset(path, annotation_format)
        if subsets:
            for split, sources in subsets.items():
                splits[split] += sources
        else:
            splits[split_names[split_path]].append(AnnotationFile(path))
    return splits


def _split_by_directory(root: Path, sources: list[AnnotationFile]) -> Splits:
    """Use the split of the annotation file's directory, or else that of the image's directory."""
    annotation_splits = infer_path_splits(
        {os.path.dirname(source.path) for source in sources if source.path}, root
    )
    image_splits = infer_path_splits(
        {os.path.dirname(source.image_path) for source in sources if source.image_path}, root
    )
    splits: Splits = defaultdict(list)
    for source in sources:
        split = annotation_splits.get(os.path.dirname(source.path or ""))
        split = split or image_splits.get(os.path.dirname(source.image_path or ""), "")
        splits[split].append(source)
    return splits


def _strip_task_prefix(path: Path) -> str:
    return path.stem.removeprefix("instances_")


def _find_background_images(
    sources: list[AnnotationFile], index: ImageIndex
) -> list[AnnotationFile]:
    """Return the unannotated images that are stored with annotated ones, or in background*/."""
    annotated_images = {source.image_path for source in sources if source.image_path}
    directories = set(map(Path, set(map(os.path.dirname, annotated_images))))
    image_roots = set(map(_get_image_root, directories))
    nearby_directories = directories | {directory.parent for directory in directories}

    def is_background_directory(directory: Path) -> bool:
        if _get_image_root(directory) in image_roots:
            return True
        has_background_name = directory.name.lower().startswith(("background", "negative"))
        return has_background_name and directory.parent in nearby_directories

    return [
        AnnotationFile(None, image_path)
        for image_path in index.image_paths
        if image_path not in annotated_images and is_background_directory(image_path.parent)
    ]


def _get_image_root(directory: Path) -> Path:
    """Return `directory`, or its parent if only that is named like images/ or train/."""
    for candidate in (directory, directory.parent):
        if candidate.name.lower() in IMAGE_DIRECTORY_NAMES or parse_split_name(candidate.name):
            return candidate
    return directory
