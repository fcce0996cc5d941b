"""Selecting validation images that the weights have not been trained on."""

import logging
from collections.abc import Callable, Set
from dataclasses import replace
from pathlib import Path

from ..data.detection_dataset import DetectionDataset
from ..data.splits.holdout import split_train_validation
from .run_split import PriorUse

# Takes a dataset, a fraction and a seed, and returns the training and the validation split.
type Splitter = Callable[[DetectionDataset, float, int], tuple[DetectionDataset, DetectionDataset]]

log = logging.getLogger(__name__)


def get_image_paths(dataset: DetectionDataset) -> set[Path]:
    return {sample.image_path for sample in dataset.samples}


def select_images(dataset: DetectionDataset, paths: Set[Path]) -> DetectionDataset:
    samples = [sample for sample in dataset.samples if sample.image_path in paths]
    return replace(dataset, samples=samples)


def split_images(
    dataset: DetectionDataset,
    fraction: float,
    seed: int,
    splitter: Splitter = split_train_validation,
) -> tuple[set[Path], set[Path]]:
    """Return the paths of the validation images, and of those that are in neither split."""
    train, validation = map(get_image_paths, splitter(dataset, fraction, seed))
    return validation, get_image_paths(dataset) - train - validation


def split_untrained_images(
    dataset: DetectionDataset, fraction: float, seed: int, prior_use: PriorUse
) -> tuple[set[Path], set[Path]]:
    """Like `split_images`, but without `prior_use.trained`, so possibly with fewer images.

    The previous validation images have priority. Of new images, only `fraction` is held out,
    because they were added in order to be trained on.
    """
    paths = get_image_paths(dataset)
    validation = (paths & prior_use.validation) - prior_use.trained
    excluded = paths & prior_use.excluded
    new_paths = paths - prior_use.trained - validation - excluded
    requested_count = max(1, round(fraction * len(paths)))
    if len(validation) > requested_count:
        kept_fraction = requested_count / len(validation)
        validation, dropped = split_images(select_images(dataset, validation), kept_fraction, seed)
        excluded |= dropped
    elif len(validation) < requested_count and len(new_paths) > 1:
        added, dropped = split_images(select_images(dataset, new_paths), fraction, seed)
        validation |= added
        excluded |= dropped
    if 0 < len(validation) < requested_count:
        log.warning(
            "Holding out %d images instead of %d, because the weights were already trained on "
            "%d of the %d images.",
            len(validation),
            requested_count,
            len(paths & prior_use.trained),
            len(paths),
        )
    return validation, excluded
