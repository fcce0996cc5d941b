"""The plan of a run: its settings, data and weights, all checked before any file is written."""

import logging
import shutil
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..data.detection_dataset import DetectionDataset
from ..data.letterbox import LetterboxTransform
from ..data.pipeline.augmentation import Example
from ..dataset import assign_cells
from ..model import Yolo, get_ordered_weights
from ..structures.model_config import ModelConfig
from ..structures.split_record import SplitRecord
from ..utils.errors import YoloError
from .auto_config import configure_run
from .checkpoint import Checkpoint, CheckpointManager, TrainerState
from .config import Hyperparameters, TrainConfig, make_portable
from .datasets import TrainingData
from .defaults import Selection
from .distributed import DistributedContext, select_precision
from .features.cache import BYTES_PER_GB
from .initial_network import load_initial_weights
from .initialization import prepare_model
from .option_checks import (
    check_batch_size,
    check_cfg_is_unchanged,
    check_flags_apply,
    check_matches_saved_model,
    check_pretrained_layers,
    check_training_sizes,
)
from .overrides import ConfigOverrides
from .settings_table import format_settings_table
from .statistics import HardwareStatistics
from .tf_config import is_multi_worker

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingPlan:
    """The resolved inputs of a `Trainer`.

    Attributes:
        recorded_settings: The contents of settings.toml.
        is_new: False for a resumed run.
        validate_before_training: Whether the initial weights can detect any class of the data.
        split_is_unsaved: Whether the checkpoint of a resumed run lacks the split of `data`.
    """

    hyperparameters: Hyperparameters
    data: TrainingData
    model_config: ModelConfig
    checkpoint_manager: CheckpointManager
    recorded_settings: dict[str, Any]
    is_new: bool
    validate_before_training: bool
    split_is_unsaved: bool = False


class _InitialState(NamedTuple):
    selection: Selection
    checkpoint: Checkpoint
    split_record: SplitRecord | None  # of the images that the weights were trained on so far
    validate_before_training: bool = False


def create_plan(
    overrides: ConfigOverrides,
    data: TrainingData,
    checkpoint: Checkpoint | None,
    distributed: DistributedContext,
) -> tuple[TrainingPlan, Checkpoint]:
    """Resolve and check all options, and log them.

    Args:
        overrides: The options that the user set.
        data: The training and validation sets.
        checkpoint: The checkpoint to resume, or None for a new run.
        distributed: The devices to train on.

    Returns:
        The plan, and the checkpoint to start from: `checkpoint`, or that of step 0.
    """
    if checkpoint is None:
        initial_state = _prepare_new_run(overrides, data.train, distributed)
    else:
        initial_state = _prepare_resumed_run(overrides, checkpoint)
    config = initial_state.selection.config
    model_config = initial_state.checkpoint.model_config
    check_batch_size(config, distributed.replica_count)
    check_training_sizes(config, model_config)
    _check_validation_options(overrides, data)
    if model_config.has_option("grid"):
        _log_unassigned_boxes(data.train, model_config)
    table = format_settings_table(overrides, config, initial_state.selection.choices)
    log.info("%s", table)

    split_record = data.split.extend_record(initial_state.split_record)
    plan = TrainingPlan(
        hyperparameters=_resolve_hyperparameters(config, overrides, distributed),
        data=data,
        model_config=replace(model_config, split_record=split_record),
        checkpoint_manager=CheckpointManager(config.output),
        recorded_settings=_collect_recorded_settings(config, overrides),
        is_new=checkpoint is None,
        validate_before_training=initial_state.validate_before_training,
        split_is_unsaved=checkpoint is not None and checkpoint.split != data.split,
    )
    return plan, initial_state.checkpoint


def _check_validation_options(overrides: ConfigOverrides, data: TrainingData) -> None:
    config = overrides.config
    if config.val_every and "val_every" in overrides.cli_keys and not data.val:
        raise YoloError(f"--val-every requires a validation set, but --val {config.val} has none.")
    is_early_stopping = config.early_stopping and "early_stopping" in overrides.cli_keys
    if is_early_stopping and not data.select_best_by_validation:
        raise YoloError(
            f"--early-stopping requires a validation set, but --val {config.val} has none; the "
            "test set never selects a model. Give --val a dataset or a fraction."
        )


def _prepare_resumed_run(overrides: ConfigOverrides, checkpoint: Checkpoint) -> _InitialState:
    model_config = checkpoint.model_config
    check_matches_saved_model(overrides.config, model_config)
    check_cfg_is_unchanged(overrides, model_config)
    check_flags_apply(overrides, overrides.config, model_config)
    selection = Selection(overrides.config, model_config)
    return _InitialState(selection, checkpoint, model_config.split_record)


def _prepare_new_run(
    overrides: ConfigOverrides, dataset: DetectionDataset, distributed: DistributedContext
) -> _InitialState:
    pretrained_model = load_initial_weights(overrides.config)
    split_record = None
    if pretrained_model is not None:
        split_record = pretrained_model.model_config.split_record
    hardware = _measure_hardware(distributed, overrides.config.output)
    selection, model, has_pretrained_class = configure_run(
        overrides, dataset, pretrained_model, hardware
    )
    config = selection.config
    check_flags_apply(overrides, config, model.model_config)
    check_pretrained_layers(config, model.pretrained_layer_count, len(model.weighted_layers))
    model = prepare_model(model, config, dataset)
    checkpoint = _create_initial_checkpoint(model, config)
    return _InitialState(selection, checkpoint, split_record, has_pretrained_class)


def _measure_hardware(distributed: DistributedContext, output: Path) -> HardwareStatistics:
    output = output.absolute()
    existing_directory = next(path for path in (output, *output.parents) if path.exists())
    free_bytes = shutil.disk_usage(existing_directory).free
    cache_path = CheckpointManager(output).feature_cache_path
    if cache_path.exists():  # that of an earlier run, which this one replaces
        free_bytes += cache_path.stat().st_size
    return HardwareStatistics(
        has_gpu=distributed.has_gpu,
        replica_count=distributed.replica_count,
        is_multi_worker=is_multi_worker(),
        free_disk_gb=free_bytes / BYTES_PER_GB,
    )


def _create_initial_checkpoint(model: Yolo, config: TrainConfig) -> Checkpoint:
    weights = [weight.numpy() for weight in get_ordered_weights(model)]
    arrays = {"weights": weights, "average": weights}
    if config.blend:
        arrays["start"] = weights
    trainer_state = TrainerState(
        heads_only=config.frozen_epochs > 0,
        transferred_layer_count=0 if model.is_fully_pretrained else model.pretrained_layer_count,
    )
    return Checkpoint(model.model_config, trainer_state, arrays)


def _resolve_hyperparameters(
    config: TrainConfig, overrides: ConfigOverrides, distributed: DistributedContext
) -> Hyperparameters:
    """Select the options that depend on this machine's devices."""
    values = {field.name: getattr(config, field.name) for field in fields(Hyperparameters)}
    if "xla" not in overrides.explicit_keys:
        values["xla"] = distributed.has_gpu
    if config.precision == "auto":
        values["precision"] = select_precision()
    return Hyperparameters(**values)


def _collect_recorded_settings(config: TrainConfig, overrides: ConfigOverrides) -> dict[str, Any]:
    values = asdict(config)
    if "xla" not in overrides.explicit_keys:
        del values["xla"]  # the run may be resumed on other hardware
    del values["epochs" if config.minutes else "minutes"]
    return {name: make_portable(name, value) for name, value in values.items() if value is not None}


def _log_unassigned_boxes(dataset: DetectionDataset, model_config: ModelConfig) -> None:
    """Log how many boxes YOLOv1's limit of one box per cell excludes from the targets."""
    width, height = model_config.get_input_size()
    placeholder_image = np.empty((height, width))
    assigned_count = 0
    for sample in dataset.samples:
        letterbox = LetterboxTransform.from_model_config(sample.image_size or (1, 1), model_config)
        boxes = letterbox.apply_boxes(sample.boxes)
        example = Example(placeholder_image, boxes, sample.class_ids, sample.difficult)
        assigned_count += int((assign_cells(example, model_config) >= 0).sum())
    box_count = dataset.count_boxes_per_class().sum()
    message = (
        f"{box_count - assigned_count} of {box_count} ground-truth boxes are unassigned by "
        "YOLOv1's limit of one box per grid cell."
    )
    if assigned_count < box_count and model_config.grid:
        message += f" Increase --grid ({model_config.grid.side}) to assign more."
    log.info(message)
