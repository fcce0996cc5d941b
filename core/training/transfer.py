"""Transfer learning: copying weights to a model with other classes, anchors or layers."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..layers.blocks import BATCH_NORM_EPSILON, ConvBlock, is_output_layer
from ..model import Yolo, create_model, get_output_layers
from ..structures.architectures import Anchors
from ..structures.classes import match_classes
from ..structures.model_config import FIRST_CLASS_INDEX, ModelConfig
from ..utils.framework import keras

TARGET_KERNEL_RMS = 0.035

type ClassMapping = Sequence[int | None]  # for each class, its index in the pretrained model


def reset_classes(pretrained_model: Yolo, model_config: ModelConfig) -> Yolo:
    """Return a model for `model_config`, with all pretrained weights that still apply."""
    model = create_model(model_config)
    transfer_weights(pretrained_model, model)
    return model


def transfer_weights(pretrained_model: Yolo, model: Yolo, class_mapping: ClassMapping = ()) -> int:
    """Copy layers in order up to the first mismatch, and set `model.pretrained_layer_count`.

    An output layer keeps its channels for the box, the objectness and every mapped class.

    Args:
        pretrained_model: The source of the weights.
        model: The destination, which is modified.
        class_mapping: By default, classes are matched by name.

    Returns:
        The number of layers that were copied.
    """
    class_mapping = class_mapping or match_classes(
        model.model_config.class_names, pretrained_model.model_config.class_names
    )
    pretrained_layers = pretrained_model.weighted_layers[: pretrained_model.pretrained_layer_count]
    transferred_count = 0
    output_index = 0
    for layer, pretrained_layer in zip(model.weighted_layers, pretrained_layers, strict=False):
        if _get_layer_signature(layer) != _get_layer_signature(pretrained_layer):
            break
        if not is_output_layer(layer):
            layer.set_weights(pretrained_layer.get_weights())
        elif _transfer_output_layer(pretrained_model, model, output_index, class_mapping):
            output_index += 1
        else:
            break
        transferred_count += 1
    model.pretrained_layer_count = transferred_count
    return transferred_count


def _get_layer_signature(layer: keras.Layer) -> tuple[object, ...]:
    """Return what two layers must share for the weights of one to apply to the other."""
    if not isinstance(layer, ConvBlock):
        return type(layer), *(tuple(weight.shape) for weight in layer.weights)
    filters = None if layer.is_output_layer else layer.filters
    return layer.kernel.shape[:-1], filters, layer.stride, layer.activation, layer.batch_norm


def _transfer_output_layer(
    pretrained_model: Yolo, model: Yolo, output_index: int, class_mapping: ClassMapping
) -> bool:
    """Copy the channels that both layers have. Return False if their predictors differ."""
    head_specs = pretrained_model.model_config.head_spec, model.model_config.head_spec
    if not all(head_spec.is_detector for head_spec in head_specs):
        return False
    source_indices = pretrained_model.head.get_output_channel_indices()[output_index]
    target_indices = model.head.get_output_channel_indices()[output_index]
    if len(source_indices) != len(target_indices):
        return False

    source_columns = list(range(FIRST_CLASS_INDEX))
    target_columns = list(range(FIRST_CLASS_INDEX))
    for class_id, pretrained_class_id in enumerate(class_mapping):
        if pretrained_class_id is not None:
            source_columns.append(FIRST_CLASS_INDEX + pretrained_class_id)
            target_columns.append(FIRST_CLASS_INDEX + class_id)
    source_channels = source_indices[:, source_columns]
    target_channels = target_indices[:, target_columns]

    target_layer = get_output_layers(model)[output_index]
    source_weights = get_output_layers(pretrained_model)[output_index].get_weights()
    target_weights = target_layer.get_weights()
    for target_weight, source_weight in zip(target_weights, source_weights, strict=True):
        target_weight[..., target_channels] = source_weight[..., source_channels]
    target_layer.set_weights(target_weights)
    return True


def rescale_kernel(layer: keras.Layer, target_rms: float = TARGET_KERNEL_RMS) -> None:
    """Scale a batch-normalized kernel to `target_rms` without changing the layer's output.

    Adam changes all weights by about the same amount, so a kernel with large values barely adapts.
    The first kernel of the official yolov3-tiny is about 40 times as large as the deep ones.
    """
    if not (isinstance(layer, ConvBlock) and layer.batch_norm):
        return
    rms = np.sqrt(np.mean(np.square(layer.kernel.numpy())))
    if not rms:
        return
    factor = target_rms / rms
    variance = layer.variance.numpy()
    layer.kernel.assign(layer.kernel * factor)
    layer.mean.assign(layer.mean * factor)
    layer.variance.assign(variance * factor**2)
    # Epsilon does not scale with the variance, so the batch normalization scale compensates.
    variance_ratio = (variance + BATCH_NORM_EPSILON / factor**2) / (variance + BATCH_NORM_EPSILON)
    layer.scale.assign(layer.scale * np.sqrt(variance_ratio))


def format_class_transfer(pretrained_config: ModelConfig, class_mapping: ClassMapping) -> str:
    """Describe which classes keep their pretrained output weights."""
    mapped_ids = [class_id for class_id in class_mapping if class_id is not None]
    pretrained_count = len(pretrained_config.class_names)
    return (
        f"Output layers changed from {pretrained_count} classes to {len(class_mapping)}: boxes, "
        f"objectness and {len(mapped_ids)} classes keep their pretrained weights, "
        f"{len(class_mapping) - len(mapped_ids)} are initialized randomly, and "
        f"{pretrained_count - len(set(mapped_ids))} pretrained classes are removed."
    )


def replace_anchors(model: Yolo, anchors: Anchors) -> Yolo:
    """Return a copy of `model` with other anchors that predicts the same boxes.

    Args:
        model: A model with anchors.
        anchors: One for each of the model's, smallest first. The finest scale gets the smallest.
    """
    old_scales = model.model_config.scales
    masks: list[tuple[int, ...]] = [()] * len(old_scales)
    next_index = 0
    for level in sorted(range(len(old_scales)), key=lambda level: old_scales[level].stride):
        anchor_count = len(old_scales[level].anchors)
        masks[level] = tuple(range(next_index, next_index + anchor_count))
        next_index += anchor_count

    new_config = replace(model.model_config, anchors=anchors, masks=tuple(masks))
    new_model = Yolo(new_config, model.pretrained_layer_count)
    new_model.set_weights(model.get_weights())
    outputs = zip(get_output_layers(new_model), old_scales, new_config.scales, strict=True)
    for layer, old_scale, new_scale in outputs:
        bias = layer.bias.numpy().reshape(len(new_scale.anchors), -1)
        # With new_coords this is approximate: near t = 0, (2 sigmoid(t))^2 grows like exp(t).
        bias[:, 2:4] += np.log(np.divide(old_scale.anchors, new_scale.anchors))
        layer.bias.assign(bias.ravel())
    return new_model
