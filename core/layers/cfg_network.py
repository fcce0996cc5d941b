"""A network from a Darknet .cfg, made of the same layers as the built-in architectures."""

from typing import NamedTuple

from ..structures.darknet_cfg import DarknetConfig, LayerConfig
from ..utils.framework import keras
from .blocks import ChannelSplit, ConvBlock, MaxPool, RgbToGrayscale, Shortcut, Upsample
from .dense import DenseBlock, LocalBlock

_IMAGE_INDEX = -1
_LAYER_CLASSES = {
    "convolutional": ConvBlock,
    "shortcut": Shortcut,
    "upsample": Upsample,
    "maxpool": MaxPool,
    "connected": DenseBlock,
    "local": LocalBlock,
}


class CfgNetwork(NamedTuple):
    raw_outputs: list[keras.KerasTensor]
    layers: list[keras.Layer]  # in the order of their sections
    features: dict[int, keras.KerasTensor]  # the last at each stride before the first output


def build_from_cfg(
    darknet_config: DarknetConfig, image: keras.KerasTensor, output_channels: list[int]
) -> CfgNetwork:
    """Apply the sections of a .cfg to `image`.

    Args:
        darknet_config: The parsed .cfg.
        image: [N, H, W, 3].
        output_channels: Replaces the filters of each output layer, so the classes can differ.
    """
    output_indices = [section.inputs[0] for section in darknet_config.output_layers]
    channels_by_index = dict(zip(output_indices, output_channels, strict=True))
    tensors = {_IMAGE_INDEX: RgbToGrayscale()(image) if darknet_config.is_grayscale else image}
    layers = []
    for index, section in enumerate(darknet_config.layers):
        inputs = [tensors[input_index] for input_index in section.inputs]
        if section.type not in _LAYER_CLASSES:
            tensors[index] = _route_inputs(section, inputs)
            continue
        options = dict(section.options)
        if index in channels_by_index:
            # Decoding applies any sigmoid, because the loss needs the logits.
            options.update(
                filters=channels_by_index[index], is_output_layer=True, activation="linear"
            )
        layer = _LAYER_CLASSES[section.type](**options)
        tensors[index] = layer(inputs if len(inputs) > 1 else inputs[0])
        layers.append(layer)
    backbone_sections = darknet_config.layers[: output_indices[0]]
    features = {section.stride: tensors[index] for index, section in enumerate(backbone_sections)}
    return CfgNetwork([tensors[index] for index in output_indices], layers, features)


def _route_inputs(section: LayerConfig, inputs: list[keras.KerasTensor]) -> keras.KerasTensor:
    """Apply a [route]. [yolo], [detection] and [dropout] (see `DenseBlock`) are the identity."""
    if section.type == "route" and section.options["groups"] > 1:
        inputs = [ChannelSplit(**section.options)(tensor) for tensor in inputs]
    return keras.layers.Concatenate()(inputs) if len(inputs) > 1 else inputs[0]
