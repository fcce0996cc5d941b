"""`tf-yolo annotate`: writing a dataset as a training and a test annotation list."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ..training.config import DEFAULT_TEST_LIST, DEFAULT_TRAIN_LIST
from ..utils.errors import YoloError
from ..utils.files import check_output_paths, write_text
from . import enter_command_context

if TYPE_CHECKING:
    from ..data.detection_dataset import DetectionDataset
    from ..data.layout import DatasetLayout

TEST_FRACTION = 0.2  # held out if the dataset has neither a test nor a val split

log = logging.getLogger(__name__)

type AnnotationLists = dict[Path, DetectionDataset]  # by the path of the list


@dataclass(frozen=True, kw_only=True)
class AnnotateConfig:
    data_path: Path
    """A directory that contains VOCdevkit, or train/ and test/, or Annotations and JPEGImages."""
    train_annotation: Path = DEFAULT_TRAIN_LIST
    """The training list to write."""
    test_annotation: Path = DEFAULT_TEST_LIST
    """The test list to write."""
    classes: str | None = None
    """voc, coco, or a file with one name per line. By default, the names in the annotations."""
    images: Path | None = None
    """The image directory, if it is neither JPEGImages nor that of the annotations."""
    download: bool = False
    """First download VOC 2007 and 2012 (2.9 GB) to --data-path."""


@enter_command_context()
def write_annotation_lists(config: AnnotateConfig) -> AnnotationLists:
    """Write the training and the test list, each with a file of class names.

    Returns:
        The dataset in each list that was written. All have the same class names.
    """
    from ..data.discovery.finder import discover_dataset
    from ..formats.downloads import download_voc

    _check_list_paths(config)
    if config.download:
        download_voc(config.data_path)
    list_paths = config.train_annotation, config.test_annotation
    layout = discover_dataset(config.data_path, config.images, list_paths)
    datasets = _read_datasets(layout, config)
    if not any(len(sample.boxes) for dataset in datasets.values() for sample in dataset.samples):
        raise YoloError(f"{config.data_path}: no boxes to write")
    if config.test_annotation not in datasets:
        datasets = _hold_out_test_set(datasets[config.train_annotation], config)
    elif config.train_annotation not in datasets:
        log.warning(
            "%s has no training images, so %s is not written.",
            config.data_path,
            config.train_annotation,
        )
    _write_lists(datasets)
    return datasets


def _check_list_paths(config: AnnotateConfig) -> None:
    from ..data.discovery.voc_layout import is_split_file
    from ..data.formats.annotation_list import get_names_path

    if config.train_annotation.resolve() == config.test_annotation.resolve():
        raise YoloError(
            f"--train-annotation and --test-annotation are both {config.train_annotation}. "
            "Specify distinct paths."
        )
    for path in (config.train_annotation, config.test_annotation):
        if is_split_file(path) or path == get_names_path(path):
            raise YoloError(
                f"{path} would overwrite a split list or a class names file. Specify another path."
            )


def _read_datasets(layout: DatasetLayout, config: AnnotateConfig) -> AnnotationLists:
    """Read the training and the test data. A list without annotation files is omitted."""
    from ..data.reader import read_annotation_files
    from ..data.report import ValidationReport

    splits = layout.splits
    train_files = splits.get("train") or splits.get("", [])
    test_files = splits.get("test") or splits.get("val", [])
    if "val" in splits and "test" in splits:
        if layout.trainval:  # the VOC protocol trains on train and val
            train_files = train_files + splits["val"]
        else:
            log.info("The val split is in neither list. To use it: --val %s", config.data_path)
    train_files.sort(key=lambda annotation_file: str(annotation_file.path))

    report = ValidationReport()
    files_by_list = {config.train_annotation: train_files, config.test_annotation: test_files}
    datasets = {
        list_path: read_annotation_files(layout, files, report, config.classes, decode=False)
        for list_path, files in files_by_list.items()
        if files
    }
    report.emit_messages()
    return _unify_class_names(datasets, has_explicit_classes=bool(config.classes))


def _unify_class_names(datasets: AnnotationLists, has_explicit_classes: bool) -> AnnotationLists:
    """Give all datasets the same class ids, and remove their corrupt images."""
    from ..data.splits.holdout import merge_class_names, merge_datasets

    name_lists = [dataset.class_names for dataset in datasets.values()]
    class_names = merge_class_names(name_lists)
    if not has_explicit_classes and class_names != name_lists[0]:
        class_names = tuple(sorted(class_names))
    return {
        list_path: merge_datasets([dataset.drop_corrupt_images()], class_names)
        for list_path, dataset in datasets.items()
    }


def _hold_out_test_set(dataset: DetectionDataset, config: AnnotateConfig) -> AnnotationLists:
    from ..data.splits.holdout import split_train_validation

    train_set, test_set = split_train_validation(dataset, TEST_FRACTION)
    if not test_set.samples:
        raise YoloError(
            f"{config.data_path} has too few images ({len(dataset.samples)}) to hold out a test set"
        )
    log.info("There is no test split, so %d images are held out.", len(test_set.samples))
    return {config.train_annotation: train_set, config.test_annotation: test_set}


def _write_lists(datasets: AnnotationLists) -> None:
    from ..data.formats.annotation_list import format_line, get_names_path
    from ..data.writer import join_lines

    names_text = join_lines(next(iter(datasets.values())).class_names)
    # An up-to-date names file is not rewritten, because it may be the input of --classes.
    outdated_names_paths = [
        names_path
        for names_path in map(get_names_path, datasets)
        if not names_path.is_file() or names_path.read_bytes() != names_text.encode()
    ]
    check_output_paths(*datasets, *outdated_names_paths)
    for names_path in outdated_names_paths:
        write_text(names_path, names_text)
    for list_path, dataset in datasets.items():
        lines = [
            format_line(sample, str(sample.image_path.absolute())) for sample in dataset.samples
        ]
        write_text(list_path, "".join(lines))
