"""Generating the Darknet .cfg of a Keras network."""

from collections.abc import Iterable
from typing import Any

from ..layers.blocks import ChannelSplit, ConvBlock, MaxPool, RgbToGrayscale, Shortcut, Upsample
from ..layers.dense import DenseBlock, LocalBlock
from ..model import Yolo
from ..structures.architectures import ARCHITECTURES
from ..structures.model_config import GridConfig, ModelConfig
from ..utils.errors import YoloError
from ..utils.framework import keras

_IMAGE_INDEX = -1
_DARKNET_HEAD_NAMES = ("yolov3", "yolov1")
# Compared by exact type, because a subclass may compute a different function.
_DARKNET_LAYER_TYPES = (
    keras.layers.InputLayer,
    keras.layers.Concatenate,
    ChannelSplit,
    ConvBlock,
    DenseBlock,
    LocalBlock,
    MaxPool,
    RgbToGrayscale,
    Shortcut,
    Upsample,
)


def build_cfg(model: Yolo) -> tuple[str, list[ConvBlock]]:
    """Return the text of the .cfg, and the weighted layers in the order of their sections.

    Raises:
        YoloError: If Darknet cannot express the head or a layer of `model`.
    """
    _check_architecture(model.model_config)
    for operation in model.network.operations:
        _check_operation(operation, model.model_config)
    builder = _CfgBuilder(model)
    builder.add_outputs()
    sections = [_format_net_section(model.model_config), *builder.sections]
    return "\n\n".join(sections) + "\n", builder.weighted_layers


def _check_architecture(model_config: ModelConfig) -> None:
    if model_config.head_name not in _DARKNET_HEAD_NAMES:
        raise _create_export_error(f"its head is {model_config.head_spec.title}")
    architecture_spec = ARCHITECTURES.get(model_config.architecture)
    if architecture_spec and not architecture_spec.darknet_exportable:
        raise _create_export_error(f"{model_config.architecture} has no Darknet backbone")


def _check_operation(operation: keras.Operation, model_config: ModelConfig) -> None:
    layer_label = _format_layer_label(operation)
    if type(operation) not in _DARKNET_LAYER_TYPES:
        raise _create_export_error(f"{layer_label} has no Darknet equivalent")
    if type(operation) is keras.layers.Concatenate and operation.axis not in (-1, 3):
        raise _create_export_error(f"{layer_label} has axis={operation.axis}, not the channel axis")
    if type(operation) is ConvBlock and operation.size % 2 == 0:
        raise _create_export_error(f"{layer_label} has an even kernel size, {operation.size}")
    if type(operation) is RgbToGrayscale and not _is_grayscale(model_config):
        raise _create_export_error(f"{layer_label} requires a .cfg with channels=1")


def _create_export_error(reason: str) -> YoloError:
    return YoloError(
        f"The model cannot be exported to Darknet: {reason}. Use an --output that ends in .keras."
    )


def _format_layer_label(operation: keras.Operation) -> str:
    return f"layer {operation.name} ({type(operation).__name__})"


def _is_grayscale(model_config: ModelConfig) -> bool:
    return bool(model_config.darknet_config and model_config.darknet_config.is_grayscale)


class _CfgBuilder:
    """Appends sections depth first, output by output, which is the order of Darknet's files."""

    def __init__(self, model: Yolo) -> None:
        self.sections: list[str] = []
        self.weighted_layers: list[ConvBlock] = []
        self._model_config = model.model_config
        self._outputs = model.network.outputs
        # `layer.output` is the result of a layer's first call, so later calls are missing here.
        self._layers_by_tensor = {id(layer.output): layer for layer in model.network.layers}
        self._indices_by_tensor = {id(model.network.inputs[0]): _IMAGE_INDEX}
        for layer in model.network.layers:
            if isinstance(layer, RgbToGrayscale):  # Darknet converts the image as it loads it
                self._indices_by_tensor[id(layer.output)] = _IMAGE_INDEX
        # With new_coords, Darknet applies the sigmoid in the output layer instead of in decoding.
        outputs_and_scales = zip(self._outputs, self._model_config.scales, strict=False)
        self._sigmoid_tensors = {
            id(output) for output, scale in outputs_and_scales if scale.new_coords
        }

    def add_outputs(self) -> None:
        """Append every layer, and a [yolo] or [detection] section for each output."""
        if self._model_config.head_spec.uses_anchors:
            self._add_yolo_outputs()
        else:
            self._add_detection_output()

    def _add_yolo_outputs(self) -> None:
        model_config = self._model_config
        anchor_lengths = [length for anchor in model_config.anchors for length in anchor]
        scale_outputs = zip(self._outputs, model_config.masks, model_config.scales, strict=True)
        for output, mask, scale in scale_outputs:
            self._add_tensor(output)
            options: dict[str, Any] = {
                "mask": _format_numbers(mask),
                "anchors": _format_numbers(anchor_lengths),
                "classes": len(model_config.class_names),
                "num": len(model_config.anchors),
            }
            if scale.scale_x_y != 1:
                options["scale_x_y"] = scale.scale_x_y
            if scale.new_coords:
                options["new_coords"] = 1
            self._add_section("yolo", **options)

    def _add_detection_output(self) -> None:
        grid = self._model_config.grid or GridConfig()
        self._add_tensor(self._outputs[0])
        self._add_section(
            "detection",
            classes=len(self._model_config.class_names),
            side=grid.side,
            num=grid.predictors,
            coords=4,
            sqrt=1,
        )

    def _add_tensor(self, tensor: keras.KerasTensor) -> int:
        """Append the missing sections that compute `tensor`, and return the index of the last."""
        if id(tensor) in self._indices_by_tensor:
            return self._indices_by_tensor[id(tensor)]
        if id(tensor) not in self._layers_by_tensor:
            layer_label = _format_layer_label(tensor._keras_history.operation)
            raise _create_export_error(f"{layer_label} is a shared layer, called twice or more")
        layer = self._layers_by_tensor[id(tensor)]
        input_indices = []
        for input_tensor in keras.tree.flatten(layer.input):  # `map` would deepen the recursion
            input_indices.append(self._add_tensor(input_tensor))
        self._add_layer(layer, input_indices)
        self._indices_by_tensor[id(tensor)] = len(self.sections) - 1
        return len(self.sections) - 1

    def _add_layer(self, layer: keras.Layer, input_indices: list[int]) -> None:
        is_route = isinstance(layer, (keras.layers.Concatenate, ChannelSplit))
        is_sequential = input_indices[0] == len(self.sections) - 1
        # Only the first section can read the image. Elsewhere, -1 means the previous section.
        if _IMAGE_INDEX in input_indices and (self.sections or is_route or len(input_indices) > 1):
            raise _create_export_error(f"{_format_layer_label(layer)} needs a route to the image")
        if not is_route and not is_sequential:
            self._add_section("route", layers=input_indices[0])

        if isinstance(layer, keras.layers.Concatenate):
            self._add_section("route", layers=_format_numbers(input_indices))
        elif isinstance(layer, ChannelSplit):
            self._add_section(
                "route", layers=input_indices[0], groups=layer.groups, group_id=layer.group_id
            )
        elif isinstance(layer, Shortcut):
            options = {"from": input_indices[1], "activation": layer.activation}
            self._add_section("shortcut", **options)
        elif isinstance(layer, MaxPool):
            self._add_section("maxpool", size=layer.size, stride=layer.stride)
        elif isinstance(layer, Upsample):
            self._add_section("upsample", stride=layer.factor)
        else:
            self._add_weighted_layer(layer)

    def _add_weighted_layer(self, block: ConvBlock) -> None:
        self.weighted_layers.append(block)
        if isinstance(block, DenseBlock):
            if block.dropout:
                self._add_section("dropout", probability=block.dropout)
            self._add_section(
                "connected",
                output=block.filters,
                batch_normalize=int(block.batch_norm),
                activation=block.activation,
            )
        elif isinstance(block, LocalBlock):
            self._add_section(
                "local", filters=block.filters, size=3, pad=1, activation=block.activation
            )
        else:
            has_sigmoid = id(block.output) in self._sigmoid_tensors
            self._add_section(
                "convolutional",
                batch_normalize=int(block.batch_norm),
                pad=1,
                filters=block.filters,
                size=block.size,
                stride=block.stride,
                groups=block.groups,
                activation="logistic" if has_sigmoid else block.activation,
            )

    def _add_section(self, section_type: str, **options: Any) -> None:
        self.sections.append(_format_section(section_type, **options))


def _format_net_section(model_config: ModelConfig) -> str:
    width, height = model_config.get_input_size()
    return _format_section(
        "net",
        batch=1,
        subdivisions=1,
        width=width,
        height=height,
        channels=1 if _is_grayscale(model_config) else 3,
        letter_box=int(model_config.resize == "letterbox"),
    )


def _format_section(section_type: str, **options: Any) -> str:
    option_lines = [f"{key}={value}" for key, value in options.items()]
    return "\n".join([f"[{section_type}]", *option_lines])


def _format_numbers(numbers: Iterable[float]) -> str:
    return ",".join(f"{number:.9g}" for number in numbers)
