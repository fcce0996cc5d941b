"""Selects the weights that a training stage updates, and their learning rate multipliers."""

from typing import NamedTuple

from ..layers.blocks import ConvBlock, is_huge_kernel, is_output_layer
from ..layers.graph import flatten_layers
from ..layers.transformer import is_transformer_layer
from ..model import Yolo
from ..utils.framework import keras
from .config import Hyperparameters
from .optimizer import Parameter

# No batch normalization cancels the scale of a transformer's kernels, and many are small.
TRANSFORMER_LR_MULTIPLIER = 0.05


class TrainableWeights(NamedTuple):
    parameters: list[Parameter]  # updated by the optimizer
    statistics: list[keras.Variable]  # updated by the forward pass, as in batch normalization


def configure_trainable_layers(
    model: Yolo, hyperparameters: Hyperparameters, heads_only: bool, transferred_layer_count: int
) -> TrainableWeights:
    """Freeze or unfreeze each layer of `model`, and return the weights that training changes.

    Args:
        model: Its layers are modified.
        hyperparameters: The options for freezing, batch normalization and `head_rate`.
        heads_only: Whether only the output layers are trained.
        transferred_layer_count: How many of the first layers are pretrained; 0 if all or none are.
    """
    trainable_weights = TrainableWeights([], [])
    for index, layer in enumerate(model.weighted_layers):
        is_frozen = heads_only or index < hyperparameters.frozen_layers
        layer.trainable = is_output_layer(layer) or not is_frozen
        if not layer.trainable:
            continue
        is_new = 0 < transferred_layer_count <= index
        uses_muon = hyperparameters.muon and index >= transferred_layer_count
        parameters = _list_parameters(layer, hyperparameters, is_new, uses_muon)
        trainable_weights.parameters.extend(parameters)
        trainable_weights.statistics.extend(layer.non_trainable_weights)
        # A new layer has no statistics that are worth keeping.
        freeze_statistics = hyperparameters.freeze_batch_norm and not is_new
        _configure_batch_norm(layer, freeze_statistics, hyperparameters.batch_norm_momentum)
    return trainable_weights


def _list_parameters(
    layer: keras.Layer, hyperparameters: Hyperparameters, is_new: bool, uses_muon: bool
) -> list[Parameter]:
    if is_transformer_layer(layer) and not is_new:
        return [Parameter(weight, TRANSFORMER_LR_MULTIPLIER) for weight in layer.trainable_weights]
    is_in_head = is_new or is_output_layer(layer)
    kernel_multiplier = hyperparameters.head_rate if is_in_head else 1
    if isinstance(layer, ConvBlock):
        kernel_multiplier *= layer.lr_multiplier
    parameters = []
    for weight in layer.trainable_weights:
        if hyperparameters.freeze_huge_kernels and is_huge_kernel(weight) and not is_in_head:
            continue
        if weight.ndim <= 1 or weight.name == "bias":
            parameters.append(Parameter(weight, hyperparameters.head_rate))
        else:
            parameters.append(Parameter(weight, kernel_multiplier, uses_muon and _is_hidden(layer)))
    return parameters


def _is_hidden(layer: keras.Layer) -> bool:
    """Return whether the kernel is one matrix between two feature maps, as Muon assumes."""
    return type(layer) is ConvBlock and layer.batch_norm and layer.groups == 1


def _configure_batch_norm(layer: keras.Layer, freeze_statistics: bool, momentum: float) -> None:
    for nested_layer in flatten_layers([layer]):
        if isinstance(nested_layer, ConvBlock):
            nested_layer.momentum = 1 if freeze_statistics else momentum
        elif isinstance(nested_layer, keras.layers.BatchNormalization):
            nested_layer.momentum = momentum
            # It then uses its stored statistics. Its scale and offset are already parameters.
            nested_layer.trainable = not freeze_statistics
