"""Reading and checking all data of a run before its first step."""

import logging
from dataclasses import dataclass, field, replace

import numpy as np

from ..data.detection_dataset import DetectionDataset
from ..data.splits.holdout import merge_datasets
from ..data.validation.images import find_duplicate_images
from ..evaluation.evaluator import check_class_coverage
from ..structures.split_record import SplitRecord
from ..utils.errors import YoloError
from .config import TrainConfig
from .data_split import DataSplitter
from .dataset_sources import read_training_source
from .run_split import RunSplit

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingData:
    """The datasets of a run.

    Attributes:
        select_best_by_validation: If False, the score on `val` is only reported.
        split: The role of each image, which a checkpoint stores.
    """

    train: DetectionDataset
    val: DetectionDataset | None
    select_best_by_validation: bool
    split: RunSplit = field(default_factory=RunSplit)


def read_training_data(
    config: TrainConfig,
    saved_names: tuple[str, ...] = (),
    history: RunSplit | SplitRecord | None = None,
    legacy_split: bool = False,
) -> TrainingData:
    """Read, merge and split the datasets of `config`.

    Args:
        config: The options of the run.
        saved_names: The class names of a resumed run, which keep their order.
        history: The split of a resumed run, or the split record of `--weights`.
        legacy_split: Hold out the same images as a run that was saved without its split.
    """
    sources = [read_training_source(path, config) for path in config.train]
    dataset = merge_datasets([source.train for source in sources], saved_names)
    if saved_names and dataset.class_names != saved_names:
        raise YoloError(
            "--train has classes that the resumed run does not have, such as "
            f"{dataset.class_names[-1]!r}. Start a run with another --output and "
            f"--weights {config.output}."
        )
    if config.teach_difficult:
        dataset = _clear_difficult_flags(dataset)
    _check_has_targets(dataset, config)

    split = DataSplitter(dataset, sources, config, history, legacy_split).split_data()
    val = split.val or split.test
    if val:
        if config.teach_difficult:
            val = _clear_difficult_flags(val)
        check_class_coverage(val, split.train.class_names)
        _warn_about_duplicates(val, split.train)
    _log_box_counts(split.train)
    return TrainingData(split.train, val, split.val is not None, split.run_split)


def _clear_difficult_flags(dataset: DetectionDataset) -> DetectionDataset:
    samples = [
        replace(sample, difficult=np.zeros_like(sample.difficult)) for sample in dataset.samples
    ]
    return replace(dataset, samples=samples)


def _check_has_targets(dataset: DetectionDataset, config: TrainConfig) -> None:
    difficult_count = sum(sample.difficult.sum() for sample in dataset.samples)
    if difficult_count:
        log.info(
            "%d boxes are marked difficult or crowd, and are not used as targets. To train on "
            "them, add --teach-difficult.",
            difficult_count,
        )
    if dataset.count_boxes_per_class().any():
        return
    message = f"{config.train[0]}: no boxes to train on."
    if difficult_count:
        message += " See --teach-difficult."
    raise YoloError(message)


def _warn_about_duplicates(val: DetectionDataset, train: DetectionDataset) -> None:
    validation_paths = [sample.image_path for sample in val.samples]
    training_paths = [sample.image_path for sample in train.samples]
    duplicates = find_duplicate_images(validation_paths, training_paths)
    if duplicates:
        log.warning(
            "%d validation images are also in the training set (such as %s), so the mAP will be "
            "overestimated.",
            len(duplicates),
            next(iter(duplicates)),
        )


def _log_box_counts(dataset: DetectionDataset) -> None:
    counts = zip(dataset.class_names, dataset.count_boxes_per_class(), strict=True)
    counts_text = ", ".join(f"{name} {count}" for name, count in counts)
    log.info("Training on %d images. Boxes per class: %s", len(dataset.samples), counts_text)
