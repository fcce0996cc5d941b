"""Heads: each combines prediction layers, target assignment, a loss and decoding.

A new head is a subclass of `Head` and a row in `structures.architectures.HEADS`.
Shapes use N images, R rows and C columns of grid cells, A anchors per cell, and K classes.
"""

import pkgutil
from abc import ABC, abstractmethod
from typing import override

import numpy as np

from . import classifier, dataset, loss, yolov1, yolov3
from .common import FeatureMaps, Tensor
from .config import LossConfig
from .data.pipeline.augmentation import Example
from .dataset import Targets
from .loss import Losses
from .structures.architectures import ARCHITECTURES
from .structures.model_config import ModelConfig
from .utils.framework import tf


class Head(ABC):
    """The part of a model after its backbone. It has no weights; its layers belong to the model.

    Attributes:
        loss_names: The keys of `compute_loss`, in the order in which they are logged.
    """

    loss_names: tuple[str, ...] = ("box", "confidence", "class")

    def __init__(self, model_config: ModelConfig) -> None:
        self.model_config = model_config

    def build_layers(self, features: FeatureMaps) -> list[Tensor]:
        """Apply the architecture's prediction layers to `features`, and return the raw outputs."""
        return self._build_prediction_layers(features)

    def _build_prediction_layers(self, features: FeatureMaps, **options: int) -> list[Tensor]:
        architecture_spec = ARCHITECTURES[self.model_config.architecture]
        build_prediction_layers = pkgutil.resolve_name(architecture_spec.prediction_layers)
        return build_prediction_layers(features, self.count_output_channels(), **options)

    def count_output_channels(self) -> list[int]:
        """Return the number of channels of each output layer."""
        return [int(indices.max()) + 1 for indices in self.get_output_channel_indices()]

    @abstractmethod
    def get_output_channel_indices(self) -> list[np.ndarray]:
        """Return, for each output layer, the channels of each predictor: [predictors, values]."""

    @abstractmethod
    def get_bias_prior(self) -> list[float]:
        """Return the initial biases for the values of one predictor."""

    @abstractmethod
    def get_target_shapes(self) -> list[tuple[int | None, ...]]:
        """Return the shape of each array of `assign_targets`. None depends on the image size."""

    @abstractmethod
    def assign_targets(self, example: Example, loss_config: LossConfig) -> list[np.ndarray]:
        """Return one image's int32 arrays for `Targets.matched_gt_indices`."""

    @abstractmethod
    def compute_loss(
        self, raw_outputs: list[tf.Tensor], targets: Targets, loss_config: LossConfig
    ) -> Losses:
        """Return a scalar for each of `loss_names`, averaged over the images."""

    @abstractmethod
    def decode_predictions(self, raw_outputs: list[tf.Tensor]) -> list[tf.Tensor]:
        """Return [N, R, C, A, 5 + K] per output: cxcywh in pixels, objectness, class scores."""


class YoloV3Head(Head):
    @override
    def get_output_channel_indices(self) -> list[np.ndarray]:
        return yolov3.get_output_channel_indices(self.model_config)

    @override
    def get_bias_prior(self) -> list[float]:
        return yolov3.get_bias_prior(len(self.model_config.class_names))

    @override
    def get_target_shapes(self) -> list[tuple[int | None, ...]]:
        return [(None, None, len(scale.anchors)) for scale in self.model_config.scales]

    @override
    def assign_targets(self, example: Example, loss_config: LossConfig) -> list[np.ndarray]:
        return dataset.assign_anchors(example, self.model_config, loss_config)

    @override
    def compute_loss(
        self, raw_outputs: list[tf.Tensor], targets: Targets, loss_config: LossConfig
    ) -> Losses:
        return loss.compute_yolov3_loss(raw_outputs, targets, self.model_config, loss_config)

    @override
    def decode_predictions(self, raw_outputs: list[tf.Tensor]) -> list[tf.Tensor]:
        pairs = zip(raw_outputs, self.model_config.scales, strict=True)
        return [yolov3.decode_predictions(raw_output, scale) for raw_output, scale in pairs]


class YoloV1Head(Head):
    @override
    def build_layers(self, features: FeatureMaps) -> list[Tensor]:
        if not self.model_config.has_shared_output_layer:
            return super().build_layers(features)
        assert self.model_config.grid
        return self._build_prediction_layers(features, grid_size=self.model_config.grid.side)

    @override
    def get_output_channel_indices(self) -> list[np.ndarray]:
        return yolov1.get_output_channel_indices(self.model_config)

    @override
    def get_bias_prior(self) -> list[float]:
        return yolov1.get_bias_prior(len(self.model_config.class_names))

    @override
    def get_target_shapes(self) -> list[tuple[int | None, ...]]:
        return [(None, None, 1)]

    @override
    def assign_targets(self, example: Example, loss_config: LossConfig) -> list[np.ndarray]:
        return [dataset.assign_cells(example, self.model_config)]

    @override
    def compute_loss(
        self, raw_outputs: list[tf.Tensor], targets: Targets, loss_config: LossConfig
    ) -> Losses:
        return loss.compute_yolov1_loss(raw_outputs[0], targets, self.model_config, loss_config)

    @override
    def decode_predictions(self, raw_outputs: list[tf.Tensor]) -> list[tf.Tensor]:
        return [yolov1.decode_predictions(raw_outputs[0], self.model_config)]


class ClassifierHead(Head):
    loss_names = ("class",)

    @override
    def build_layers(self, features: FeatureMaps) -> list[Tensor]:
        return classifier.build_head(features, self.count_output_channels())

    @override
    def get_output_channel_indices(self) -> list[np.ndarray]:
        return [np.arange(len(self.model_config.class_names))[np.newaxis]]

    @override
    def get_bias_prior(self) -> list[float]:
        return [0] * len(self.model_config.class_names)

    @override
    def get_target_shapes(self) -> list[tuple[int | None, ...]]:
        return []

    @override
    def assign_targets(self, example: Example, loss_config: LossConfig) -> list[np.ndarray]:
        return []

    @override
    def compute_loss(
        self, raw_outputs: list[tf.Tensor], targets: Targets, loss_config: LossConfig
    ) -> Losses:
        return loss.compute_classifier_loss(raw_outputs[0], targets)

    @override
    def decode_predictions(self, raw_outputs: list[tf.Tensor]) -> list[tf.Tensor]:
        return [classifier.decode_predictions(raw_outputs[0], self.model_config.input_size)]


def create_head(model_config: ModelConfig) -> Head:
    """Instantiate the head that `model_config` names."""
    head_class = pkgutil.resolve_name(model_config.head_spec.implementation)
    return head_class(model_config)
