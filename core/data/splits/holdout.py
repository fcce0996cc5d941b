"""Splitting a dataset into training and validation sets, and merging datasets."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ...structures.classes import match_classes
from ..detection_dataset import DetectionDataset
from ..report import ValidationReport
from .validation_split import select_validation_images

log = logging.getLogger(__name__)


def split_train_validation(
    dataset: DetectionDataset, fraction: float, seed: int = 0
) -> tuple[DetectionDataset, DetectionDataset]:
    """Return (train, val). val has about `fraction` of the images, and every class if possible.

    Near-duplicates stay in one split. A long video is divided into segments, and the frames that
    adjoin a validation segment are in neither split. The result is the same on every machine.
    """
    validation_paths, excluded_paths = select_validation_images(dataset, fraction, seed)
    if excluded_paths:
        log.info(
            "%d images adjoin or resemble validation frames, and are excluded from both splits.",
            len(excluded_paths),
        )
    non_training_paths = validation_paths | excluded_paths
    train = [sample for sample in dataset.samples if sample.image_path not in non_training_paths]
    val = [sample for sample in dataset.samples if sample.image_path in validation_paths]
    return replace(dataset, samples=train), replace(dataset, samples=val)


def merge_class_names(name_lists: Iterable[tuple[str, ...]]) -> tuple[str, ...]:
    """Return the union of `name_lists`. Of names that `match_classes` equates, keep the first."""
    merged_names: tuple[str, ...] = ()
    for class_names in name_lists:
        matches = zip(class_names, match_classes(class_names, merged_names), strict=True)
        merged_names += tuple(name for name, match in matches if match is None)
    return merged_names


def merge_datasets(
    datasets: Sequence[DetectionDataset], class_names: tuple[str, ...] = ()
) -> DetectionDataset:
    """Concatenate `datasets`, matching their classes by name. `class_names` get the first ids."""
    merged_names = merge_class_names([class_names, *(dataset.class_names for dataset in datasets)])
    samples = []
    for dataset in datasets:
        samples += ValidationReport().remap_classes(dataset, merged_names).samples
    return DetectionDataset(samples, merged_names)
