"""Reading the datasets that `--train` and `--val` name."""

import logging
from pathlib import Path
from typing import NamedTuple

from ..data.class_directories import read_class_directories
from ..data.detection_dataset import DetectionDataset
from ..data.discovery.finder import discover_dataset
from ..data.reader import read_dataset
from ..structures.classes import match_classes
from .config import DEFAULT_TEST_LIST, DEFAULT_TRAIN_LIST, REPORT_ONLY, TrainConfig
from .untrained_split import get_image_paths

log = logging.getLogger(__name__)


class TrainingSource(NamedTuple):
    """One dataset of `--train`. `val` is its predefined validation split, if that is used."""

    train: DetectionDataset
    val: DetectionDataset | None = None


def read_training_source(path: Path, config: TrainConfig) -> TrainingSource:
    """Read a dataset's training split, and with `--val auto` also its validation split."""
    if config.pretrain:
        return _read_classification_source(path, config)
    layout = discover_dataset(path, config.images)
    if not (config.val == "auto" and layout.has_validation_split):
        return TrainingSource(read_dataset(layout, "train", config.classes))
    layout.trainval = False
    train = read_dataset(layout, "train", config.classes)
    val = read_dataset(layout, "val", config.classes, None, train.class_names)
    contains_training_split = get_image_paths(train) <= get_image_paths(val)
    if contains_training_split or not val.count_boxes_per_class().any():
        return TrainingSource(train)
    return TrainingSource(train, val)


def _read_classification_source(path: Path, config: TrainConfig) -> TrainingSource:
    train = read_class_directories(path, "train", config.classes)
    if config.val == "auto" and (path / "train").is_dir() and (path / "val").is_dir():
        return TrainingSource(train, read_class_directories(path, "val", config.classes))
    return TrainingSource(train)


def read_validation_dataset(
    path: Path, class_names: tuple[str, ...], config: TrainConfig
) -> DetectionDataset:
    """Read a separate validation dataset. `class_names` apply if it does not define its classes."""
    if config.pretrain:
        return read_class_directories(path, "val", config.classes)
    image_directory = config.val_images or config.images
    return read_dataset(path, "val", config.classes, image_directory, class_names)


def read_test_list(
    class_names: tuple[str, ...], config: TrainConfig, is_resumed_without_val: bool
) -> DetectionDataset | None:
    """Return voc_test.txt if its mAP is to be reported. That mAP never selects the model."""
    candidates = _list_test_list_candidates(config, is_resumed_without_val)
    path = next(filter(Path.exists, candidates), None)
    if path is None:
        if config.val == REPORT_ONLY:
            log.info("%s does not exist, so no mAP is reported.", DEFAULT_TEST_LIST)
        return None
    test_set = read_validation_dataset(path, class_names, config)
    has_no_common_class = set(match_classes(class_names, test_set.class_names)) == {None}
    if has_no_common_class and not _uses_default_train_list(config):
        log.info("%s has no class in common with --train, so no mAP is reported.", path)
        return None
    log.info("The mAP on %s is only reported. To select the best model, set --val.", path)
    return test_set


def _list_test_list_candidates(config: TrainConfig, is_resumed_without_val: bool) -> list[Path]:
    train_path = config.train[0].absolute()
    sibling_paths = []
    if train_path.match(str(DEFAULT_TRAIN_LIST)):
        sibling_paths.append(train_path.with_name(DEFAULT_TEST_LIST.name))
    if config.val == "auto" and _uses_default_train_list(config):
        return [DEFAULT_TEST_LIST]
    if config.val == "auto" and is_resumed_without_val:  # from another working directory
        return sibling_paths
    if config.val == REPORT_ONLY and not config.pretrain:
        return [*sibling_paths, DEFAULT_TEST_LIST]
    return []


def _uses_default_train_list(config: TrainConfig) -> bool:
    return [path.absolute() for path in config.train] == [DEFAULT_TRAIN_LIST.absolute()]
