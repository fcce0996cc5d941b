"""A `tf.data.Dataset` of the batches that train.py's own loader produces."""

import itertools
import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..data.detection_dataset import DetectionDataset
from ..data.discovery.finder import discover_dataset
from ..data.paths import infer_split_name
from ..data.pipeline.augmentation import Example
from ..data.pipeline.loader import DataLoader
from ..data.pipeline.resizing import load_resized_example
from ..data.report import ValidationReport
from ..dataset import Targets, collate_batch
from ..evaluation.evaluator import check_class_coverage
from ..evaluation.split_selection import SplitName, SplitSelector
from ..ground_truth import get_targets_spec
from ..model import Yolo
from ..utils.errors import YoloError
from ..utils.framework import tf
from ..utils.parallel import WORKER_COUNT
from ..utils.tensors import call_numpy_function, convert_images_to_float
from .config import TrainConfig
from .dataset_statistics import find_flip_sensitive_classes
from .datasets import read_training_data
from .option_checks import check_training_sizes

type KerasBatch = tuple[np.ndarray, dict[str, np.ndarray]]

log = logging.getLogger(__name__)


def load_keras_dataset(
    config: TrainConfig, model: Yolo, split: SplitName, is_flip_explicit: bool
) -> tf.data.Dataset:
    """Read and batch a split of `config.train`. See `api.datasets.load_dataset`."""
    dataset = _read_split(config, model, split)
    if split != "train":
        return _batch_for_evaluation(dataset, config, model)
    check_training_sizes(config, model.model_config)
    if not is_flip_explicit and (class_names := find_flip_sensitive_classes(dataset)):
        log.info(
            "flip is 0, because the mirror image of class %s resembles class %s.", *class_names
        )
        config = replace(config, flip=0.0)
    return _batch_for_training(dataset, config, model)


def remap_to_model_classes(dataset: DetectionDataset, model: Yolo) -> DetectionDataset:
    """Return the readable images with the model's class ids, and without other classes' boxes."""
    dataset = dataset.drop_corrupt_images()
    return ValidationReport().remap_classes(dataset, model.model_config.class_names)


def convert_to_keras_batch(examples: Sequence[Example]) -> KerasBatch:
    """Return uint8 images and their ground truth. The model assigns the targets itself."""
    images, targets = collate_batch(examples, assign_targets=lambda _: [])
    return images, _extract_ground_truth(targets)


def _extract_ground_truth(targets: Targets) -> dict[str, Any]:
    return {"boxes": targets.boxes, "class_ids": targets.class_ids, "difficult": targets.difficult}


def _read_split(config: TrainConfig, model: Yolo, split: SplitName) -> DetectionDataset:
    model_config = model.model_config
    [path] = config.train
    is_validation_set = config.val == "auto" and infer_split_name(path.stem) == "val"
    if split in ("test", "all") or (split == "val" and is_validation_set):
        layout = discover_dataset(path, config.images)
        selector = SplitSelector(
            layout, model_config.split_record, config.classes, model_config.class_names
        )
        dataset = selector.select_images(split).dataset
        check_class_coverage(dataset, model_config.class_names)
        return remap_to_model_classes(dataset, model)

    data = read_training_data(config, history=model_config.split_record)
    if split == "val":
        if not (data.val and data.select_best_by_validation):
            raise YoloError(f"{path} has no val split with val={config.val!r}")
        return remap_to_model_classes(data.val, model)
    check_class_coverage(data.train, model_config.class_names)
    split_record = data.split.extend_record(model_config.split_record)
    model.model_config = replace(model_config, split_record=split_record)
    return remap_to_model_classes(data.train, model)


def _batch_for_training(
    dataset: DetectionDataset, config: TrainConfig, model: Yolo
) -> tf.data.Dataset:
    loader = DataLoader(dataset.samples, model.model_config, config)
    batch_count = math.ceil(loader.images_per_epoch / config.batch_size)
    epoch_indices = itertools.count()

    def get_next_epoch_steps() -> np.ndarray:
        first_step = next(epoch_indices) * batch_count
        return np.arange(first_step, first_step + batch_count, dtype=np.int64)

    @tf.autograph.experimental.do_not_convert
    def list_steps(_: tf.Tensor) -> tf.data.Dataset:
        steps = tf.numpy_function(get_next_epoch_steps, [], tf.int64)
        return tf.data.Dataset.from_tensor_slices(tf.ensure_shape(steps, [batch_count]))

    # Each iteration calls `list_steps` once, so each epoch has its own order and augmentation.
    steps = tf.data.Dataset.range(1).flat_map(list_steps)
    steps = steps.apply(tf.data.experimental.assert_cardinality(batch_count))
    return _load_batches(steps, loader.load_examples, model)


def _batch_for_evaluation(
    dataset: DetectionDataset, config: TrainConfig, model: Yolo
) -> tf.data.Dataset:
    sample_batches = list(itertools.batched(dataset.samples, config.batch_size, strict=False))
    model_config = model.model_config

    def load_examples(batch_index: int) -> list[Example]:
        return [
            load_resized_example(sample, model_config) for sample in sample_batches[batch_index]
        ]

    return _load_batches(tf.data.Dataset.range(len(sample_batches)), load_examples, model)


def _load_batches(
    indices: tf.data.Dataset, load_examples: Callable[[int], list[Example]], model: Yolo
) -> tf.data.Dataset:
    """Map indices to batches. `from_generator` would slow down every allocation in the process."""
    ground_truth_spec = _extract_ground_truth(get_targets_spec(model.head))
    batch_spec = tf.TensorSpec(model.network.input_shape, tf.uint8), ground_truth_spec

    def load_arrays(index: np.int64) -> KerasBatch:
        return convert_to_keras_batch(load_examples(int(index)))

    @tf.autograph.experimental.do_not_convert
    def load_batch(index: tf.Tensor) -> tuple[tf.Tensor, dict[str, tf.Tensor]]:
        images, ground_truth = call_numpy_function(load_arrays, [index], batch_spec)
        return convert_images_to_float(images), ground_truth

    options = tf.data.Options()
    options.autotune.enabled = False  # its thread delays the end of an epoch by seconds
    options.experimental_warm_start = False  # `fit` creates iterators that it never reads
    batches = indices.map(load_batch, num_parallel_calls=WORKER_COUNT, deterministic=True)
    return batches.with_options(options)
