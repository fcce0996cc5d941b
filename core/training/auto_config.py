"""Configuring a new run: measure the statistics, select the defaults, and build the model."""

import logging
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..data.detection_dataset import DetectionDataset
from ..layers.blocks import is_huge_kernel, is_output_layer
from ..layers.transformer import is_transformer_layer
from ..model import Yolo, get_feature_map_sizes
from ..structures.classes import match_classes
from .architecture import build_model_config, get_p3_variant
from .config import TrainConfig
from .dataset_statistics import find_flip_sensitive_classes
from .defaults import Selection, select_model_defaults, select_training_defaults
from .initial_network import read_cfg_model_config
from .initialization import initialize_from_pretrained
from .overrides import ConfigOverrides
from .pretrained_evaluation import evaluate_pretrained_model
from .statistics import (
    DatasetStatistics,
    HardwareStatistics,
    LayerStatistics,
    PretrainedStatistics,
    Statistics,
)
from .transfer import ClassMapping

MAX_HIGH_RESOLUTION_STRIDE = 2

log = logging.getLogger(__name__)


class AutoConfiguration(NamedTuple):
    """The settings and the model of a new run.

    Attributes:
        model: It has the transferred weights. `prepare_model` has not been applied.
        has_pretrained_class: Whether it can detect any class of the dataset before training.
    """

    selection: Selection
    model: Yolo
    has_pretrained_class: bool


def configure_run(
    overrides: ConfigOverrides,
    dataset: DetectionDataset,
    pretrained_model: Yolo | None,
    hardware: HardwareStatistics,
) -> AutoConfiguration:
    """Select every automatic option that `overrides` leaves open, and initialize the model."""
    pretrained = None
    cfg_model_config = None
    if pretrained_model is not None:
        pretrained = _measure_pretrained_model(pretrained_model, dataset, overrides.config)
    elif overrides.config.cfg:
        cfg_model_config = read_cfg_model_config(overrides.config.cfg)
    dataset_statistics = _measure_dataset(dataset, overrides)
    statistics = Statistics(
        dataset_statistics, pretrained, hardware, cfg_model_config=cfg_model_config
    )
    selection = select_model_defaults(statistics, overrides)

    class_mapping = pretrained.class_mapping if pretrained else ()
    model = initialize_from_pretrained(
        selection.model_config, pretrained_model, class_mapping, selection.config.seed
    )
    _warn_about_empty_classes(dataset, class_mapping)

    statistics = replace(statistics, layers=_measure_layers(model, hardware))
    selection = select_training_defaults(statistics, overrides, selection)
    has_pretrained_class = pretrained is not None and pretrained.has_mapped_class
    return AutoConfiguration(selection, model, has_pretrained_class)


def _measure_dataset(dataset: DetectionDataset, overrides: ConfigOverrides) -> DatasetStatistics:
    if "flip" in overrides.explicit_keys:
        return DatasetStatistics(dataset)  # saves decoding images
    return DatasetStatistics(dataset, find_flip_sensitive_classes(dataset))


def _measure_pretrained_model(
    pretrained_model: Yolo, dataset: DetectionDataset, config: TrainConfig
) -> PretrainedStatistics:
    """Evaluate the model on `dataset` if its output layers can be transferred."""
    pretrained_config = pretrained_model.model_config
    model_config = build_model_config(config, dataset.class_names, pretrained_config)
    are_detectors = pretrained_config.head_spec.is_detector and model_config.head_spec.is_detector
    compatible_architectures = (pretrained_config.architecture, get_p3_variant(pretrained_config))
    is_compatible = are_detectors and model_config.architecture in compatible_architectures
    if not (is_compatible and pretrained_model.is_fully_pretrained):
        return PretrainedStatistics(pretrained_config)
    class_mapping, recall = evaluate_pretrained_model(pretrained_model, dataset)
    _log_inferred_classes(dataset.class_names, pretrained_config.class_names, class_mapping)
    return PretrainedStatistics(pretrained_config, tuple(class_mapping), recall)


def _measure_layers(model: Yolo, hardware: HardwareStatistics) -> LayerStatistics:
    pretrained_layers = model.weighted_layers[: model.pretrained_layer_count]
    if not pretrained_layers:
        return LayerStatistics()
    high_resolution_count = 0
    # Otherwise no rule reads it.
    if model.model_config.has_convolutional_output and not hardware.has_gpu:
        high_resolution_count = count_high_resolution_layers(model)
    pretrained_weights = [weight for layer in pretrained_layers for weight in layer.weights]
    return LayerStatistics(
        pretrained_count=model.pretrained_layer_count,
        is_fully_pretrained=model.is_fully_pretrained,
        first_output_index=list(map(is_output_layer, model.weighted_layers)).index(True),
        high_resolution_count=high_resolution_count,
        has_huge_kernel=any(map(is_huge_kernel, pretrained_weights)),
        transformer_count=sum(map(is_transformer_layer, pretrained_layers)),
    )


def count_high_resolution_layers(model: Yolo) -> int:
    """Return the index of the first layer whose stride exceeds MAX_HIGH_RESOLUTION_STRIDE."""
    pixel_count = math.prod(model.model_config.get_input_size())
    position_counts = np.array(get_feature_map_sizes(model))
    is_high_resolution = position_counts * MAX_HIGH_RESOLUTION_STRIDE**2 >= pixel_count
    return int(is_high_resolution.argmin())


def _log_inferred_classes(
    class_names: tuple[str, ...], pretrained_names: tuple[str, ...], class_mapping: ClassMapping
) -> None:
    """Log the classes that were matched by the model's predictions instead of by name."""
    mapping_by_name = match_classes(class_names, pretrained_names)
    for class_id, pretrained_id in enumerate(class_mapping):
        if pretrained_id is not None and mapping_by_name[class_id] is None:
            log.info(
                "Class %s is initialized from class %s, which --weights predicts for it.",
                class_names[class_id],
                pretrained_names[pretrained_id],
            )


def _warn_about_empty_classes(dataset: DetectionDataset, class_mapping: ClassMapping) -> None:
    empty_ids = np.flatnonzero(dataset.count_boxes_per_class() == 0).tolist()
    if not empty_ids:
        return
    consequence = "The model will not detect them."
    if class_mapping and any(class_mapping[class_id] is not None for class_id in empty_ids):
        consequence = (
            "The accuracy of --weights on them will degrade. To prevent that, add images of them "
            "to --train."
        )
    empty_names = ", ".join(dataset.class_names[class_id] for class_id in empty_ids)
    log.warning("These classes have no box in the training set: %s. %s", empty_names, consequence)
