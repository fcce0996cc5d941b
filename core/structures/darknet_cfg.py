"""Parsing a Darknet .cfg into layers with validated shapes."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from ..utils.errors import YoloError, format_value
from .darknet_sections import MAX_CHANNELS, Section, parse_sections

MAX_PARAMETER_COUNT = 500_000_000  # 2 GB of float32, which is also the size limit of a .pb
MAX_FEATURE_MAP_VALUES = 600_000_000  # just above YOLOv3's first layer at 4096 x 4096
MAX_INPUT_LENGTH = 4096
MAX_KERNEL_SIZE = 63
MAX_STRIDE = 256
MAX_ANCHORS = 100
MAX_GRID_SIZE = 32
MAX_PREDICTORS = 16

_OUTPUT_TYPES = ("yolo", "detection")
_TYPES_ALLOWED_AFTER_CONNECTED = ("connected", "dropout", "detection")


class LayerConfig(NamedTuple):
    """One section after [net].

    Attributes:
        type: The section type, such as "convolutional".
        options: The validated options, as keyword arguments of the Keras layer if there is one.
        inputs: The indices of its input layers. -1 is the image.
        channels: The number of output channels.
        stride: Input pixels per output cell.
        parameter_count: The number of its values in the .weights file.
        cell_count: The number of output cells, at the width and height of the .cfg.
    """

    type: str
    options: dict[str, Any]
    inputs: tuple[int, ...]
    channels: int
    stride: int
    parameter_count: int = 0
    cell_count: int = 1


class DarknetConfig(NamedTuple):
    """A parsed .cfg. `is_grayscale` is set if the network has one input channel."""

    width: int
    height: int
    letter_box: bool
    layers: list[LayerConfig]
    is_grayscale: bool = False

    @property
    def output_layers(self) -> list[LayerConfig]:
        return [layer for layer in self.layers if layer.type in _OUTPUT_TYPES]

    @property
    def class_count(self) -> int:
        return self.output_layers[0].options["classes"]


def parse_cfg(text: str, source: object) -> DarknetConfig:
    """Parse and validate a .cfg.

    Args:
        text: The contents of the file.
        source: Its name in error messages.

    Raises:
        YoloError: If the network is invalid, unsupported or too large.
    """
    net_section, *layer_sections = parse_sections(text, source)
    channels = net_section.read_integer("channels", 3)
    if channels not in (1, 3):
        raise net_section.create_error(f"channels must be 1 or 3, not {channels}", "channels")
    for key in ("width", "height"):
        if key not in net_section.unread_options:
            raise net_section.create_error(f"requires width= and height=, but has no {key}=")
    width = net_section.read_integer("width", 0, maximum=MAX_INPUT_LENGTH)
    height = net_section.read_integer("height", 0, maximum=MAX_INPUT_LENGTH)

    image = LayerConfig("image", {}, (), channels, stride=1, cell_count=width * height)
    layers: list[LayerConfig] = []
    for section in layer_sections:
        layers.append(_parse_layer(section, layers, image))

    letter_box = net_section.read_flag("letter_box")
    darknet_config = DarknetConfig(width, height, letter_box, layers, is_grayscale=channels == 1)
    _check_output_layers(darknet_config, source)
    _check_layers_are_used(layers, layer_sections)
    _check_parameter_count(layers, source)
    divisibility = math.lcm(*(layer.stride for layer in layers))
    if width % divisibility or height % divisibility:
        message = f"width and height must be multiples of {divisibility}, not {width} and {height}"
        raise net_section.create_error(message, "width")
    return darknet_config


def _parse_layer(section: Section, layers: list[LayerConfig], image: LayerConfig) -> LayerConfig:
    """Parse the section that follows `layers`."""
    previous_layer = layers[-1] if layers else image
    is_flattened = any(layer.type == "connected" for layer in layers)
    if section.type not in _LAYER_PARSERS:
        raise section.create_error(f"is not supported. Supported: {', '.join(_LAYER_PARSERS)}")
    if previous_layer.type == "yolo" and section.type != "route":
        raise section.create_error("cannot follow [yolo] without a [route] between them")
    if is_flattened and section.type not in _TYPES_ALLOWED_AFTER_CONNECTED:
        raise section.create_error("cannot follow [connected]")

    identity_layer = previous_layer._replace(
        type=section.type, options={}, inputs=(len(layers) - 1,), parameter_count=0
    )
    layer = _LAYER_PARSERS[section.type](section, identity_layer, layers)
    if not is_flattened and section.type != "connected":
        layer = layer._replace(cell_count=image.cell_count // layer.stride**2)
    section.check_unread_options()
    _check_layer_limits(layer, section)
    return layer


def _check_layer_limits(layer: LayerConfig, section: Section) -> None:
    if layer.stride > MAX_STRIDE:
        raise section.create_error(f"has stride {layer.stride}, above the limit of {MAX_STRIDE}")
    if layer.channels > MAX_CHANNELS:
        message = f"has {layer.channels} channels, above the limit of {MAX_CHANNELS}"
        raise section.create_error(message)
    value_count = layer.cell_count * layer.channels
    if value_count > MAX_FEATURE_MAP_VALUES:
        message = f"outputs {value_count:,} values, above the limit of {MAX_FEATURE_MAP_VALUES:,}"
        raise section.create_error(message)


def _check_output_layers(darknet_config: DarknetConfig, source: object) -> None:
    layers = darknet_config.layers
    output_layers = darknet_config.output_layers
    class_counts = {layer.options["classes"] for layer in output_layers}
    if len(class_counts) != 1:
        raise YoloError(
            f"{source}: expected [yolo] sections with equal classes=, or a [detection] section, "
            f"but found {len(output_layers)} with classes={format_value(sorted(class_counts))}"
        )
    has_fixed_input_size = any(layer.type in ("local", "connected") for layer in layers)
    if has_fixed_input_size and (len(output_layers) > 1 or layers[-1].type != "detection"):
        raise YoloError(
            f"{source}: a network with [local] or [connected] must end in a single [detection], "
            f"but it ends in [{layers[-1].type}] and has {len(output_layers)} output sections"
        )


def _check_layers_are_used(layers: list[LayerConfig], sections: list[Section]) -> None:
    used_indices = {index for layer in layers for index in layer.inputs}
    for index, section in enumerate(sections):
        if index not in used_indices and section.type not in _OUTPUT_TYPES:
            raise section.create_error("is not connected to any [yolo] or [detection]")


def _check_parameter_count(layers: list[LayerConfig], source: object) -> None:
    parameter_count = sum(layer.parameter_count for layer in layers)
    if parameter_count > MAX_PARAMETER_COUNT:
        raise YoloError(
            f"{source}: the network has {parameter_count:,} weights, above the limit of "
            f"{MAX_PARAMETER_COUNT:,}"
        )


# Each parser receives the section, a layer that passes the previous output through unchanged, and
# the preceding layers.


def _parse_convolutional(
    section: Section, layer: LayerConfig, _layers: list[LayerConfig]
) -> LayerConfig:
    filters = section.read_integer("filters", 1)
    groups = section.read_integer("groups", 1)
    size = section.read_integer("size", 1, maximum=MAX_KERNEL_SIZE)
    stride = section.read_integer("stride", 1)
    padding = section.read_integer("padding", 0, minimum=0)
    pad = section.read_integer("pad", 0, minimum=0)
    if size % 2 == 0 or not (pad or padding == size // 2):
        message = f"requires an odd size and pad=1 to align the grid, not size={size} pad={pad}"
        raise section.create_error(message, "pad")
    if layer.channels % groups or filters % groups:
        message = f"groups={groups} must divide {layer.channels} input channels and {filters=}"
        raise section.create_error(message, "groups")
    batch_norm = section.read_flag("batch_normalize")
    options = {
        "filters": filters,
        "size": size,
        "stride": stride,
        "groups": groups,
        "batch_norm": batch_norm,
        "activation": section.read_activation("logistic"),
    }
    fan_in = layer.channels // groups * size**2
    return layer._replace(
        options=options,
        channels=filters,
        stride=layer.stride * stride,
        parameter_count=_count_parameters(filters, fan_in, batch_norm),
    )


def _parse_shortcut(section: Section, layer: LayerConfig, layers: list[LayerConfig]) -> LayerConfig:
    input_indices = _read_layer_indices(section, "from", layers)
    if len(input_indices) > 1 or layers[input_indices[0]].stride != layer.stride:
        strides = format_value([layers[index].stride for index in input_indices])
        message = f"from must be one layer with stride {layer.stride}, but has strides {strides}"
        raise section.create_error(message, "from")
    options = {"activation": section.read_activation("linear")}
    return layer._replace(options=options, inputs=layer.inputs + input_indices)


def _parse_route(section: Section, layer: LayerConfig, layers: list[LayerConfig]) -> LayerConfig:
    input_indices = _read_layer_indices(section, "layers", layers)
    input_layers = [layers[index] for index in input_indices]
    groups = section.read_integer("groups", 1)
    strides = [input_layer.stride for input_layer in input_layers]
    if len(set(strides)) > 1:
        raise section.create_error(f"layers must have equal strides, not {strides}", "layers")
    channel_counts = [input_layer.channels for input_layer in input_layers]
    if any(channel_count % groups for channel_count in channel_counts):
        message = f"groups={groups} must divide the channel counts {channel_counts}"
        raise section.create_error(message, "groups")
    group_id = section.read_integer("group_id", 0, minimum=0, maximum=groups - 1)
    return layer._replace(
        options={"groups": groups, "group_id": group_id},
        inputs=input_indices,
        channels=sum(channel_counts) // groups,
        stride=strides[0],
    )


def _parse_upsample(
    section: Section, layer: LayerConfig, _layers: list[LayerConfig]
) -> LayerConfig:
    factor = section.read_integer("stride", 2)
    if layer.stride % factor:
        message = f"stride={factor} must divide the stride of its input, {layer.stride}"
        raise section.create_error(message, "stride")
    return layer._replace(options={"factor": factor}, stride=layer.stride // factor)


def _parse_maxpool(section: Section, layer: LayerConfig, _layers: list[LayerConfig]) -> LayerConfig:
    stride = section.read_integer("stride", 1)
    size = section.read_integer("size", stride, maximum=MAX_KERNEL_SIZE)
    section.check_integer("padding", default=size - 1, required=size - 1)
    return layer._replace(options={"size": size, "stride": stride}, stride=layer.stride * stride)


def _parse_yolo(section: Section, layer: LayerConfig, layers: list[LayerConfig]) -> LayerConfig:
    class_count = section.read_integer("classes", 20)
    anchor_count = section.read_integer("num", 1, maximum=MAX_ANCHORS)
    lengths = section.read_numbers("anchors", parse_number=float)
    if len(lengths) != 2 * anchor_count or min(lengths) <= 0:
        message = (
            f"anchors must be {2 * anchor_count} positive numbers for num={anchor_count}, not "
            f"{len(lengths)} numbers with a minimum of {min(lengths):g}"
        )
        raise section.create_error(message, "anchors")
    default_mask = ",".join(map(str, range(anchor_count)))
    mask = section.read_numbers("mask", default_mask)
    if not all(0 <= index < anchor_count for index in mask):
        message = (
            f"mask must contain indices from 0 to {anchor_count - 1}, not {format_value(mask)}"
        )
        raise section.create_error(message, "mask")

    new_coords = section.read_flag("new_coords")
    filters = len(mask) * (5 + class_count)
    activation = "logistic" if new_coords else "linear"
    if not _is_output_projection(layers, "convolutional", filters, activation):
        message = (
            f"must follow a [convolutional] with filters={filters}, activation={activation}, "
            f"groups=1 and no batch normalization, not {_describe_last_layer(layers)}"
        )
        if new_coords:
            message = f"with new_coords=1 {message}"
        raise section.create_error(message, "new_coords")
    options = {
        "classes": class_count,
        "anchors": tuple(zip(lengths[::2], lengths[1::2], strict=True)),
        "mask": tuple(mask),
        "scale_x_y": section.read_float("scale_x_y", 1),
        "new_coords": new_coords,
    }
    return layer._replace(options=options)


def _parse_dropout(section: Section, layer: LayerConfig, _layers: list[LayerConfig]) -> LayerConfig:
    probability = section.read_float("probability", 0.5)
    if not 0 <= probability < 1:
        message = f"probability must be at least 0 and less than 1, not {probability}"
        raise section.create_error(message, "probability")
    return layer._replace(options={"dropout": probability})


def _parse_local(section: Section, layer: LayerConfig, _layers: list[LayerConfig]) -> LayerConfig:
    section.check_integer("size", default=1, required=3)
    section.check_integer("stride", default=1, required=1)
    section.check_integer("pad", default=0, required=1)
    filters = section.read_integer("filters", 1)
    parameters_per_cell = _count_parameters(filters, 3 * 3 * layer.channels, batch_norm=False)
    return layer._replace(
        options={"filters": filters, "activation": section.read_activation("logistic")},
        channels=filters,
        parameter_count=layer.cell_count * parameters_per_cell,
    )


def _parse_connected(
    section: Section, layer: LayerConfig, layers: list[LayerConfig]
) -> LayerConfig:
    filters = section.read_integer("output", 1)
    batch_norm = section.read_flag("batch_normalize")
    options = {
        "filters": filters,
        "activation": section.read_activation("logistic"),
        "batch_norm": batch_norm,
    }
    if layers and layers[-1].type == "dropout":
        options |= layers[-1].options  # `DenseBlock` applies the dropout to its input
    fan_in = layer.cell_count * layer.channels
    return layer._replace(
        options=options,
        channels=filters,
        parameter_count=_count_parameters(filters, fan_in, batch_norm),
        cell_count=1,
    )


def _parse_detection(
    section: Section, layer: LayerConfig, layers: list[LayerConfig]
) -> LayerConfig:
    section.check_integer("coords", default=1, required=4)
    section.check_integer("sqrt", default=0, required=1)
    class_count = section.read_integer("classes", 1)
    grid_size = section.read_integer("side", 7, maximum=MAX_GRID_SIZE)
    predictor_count = section.read_integer("num", 1, maximum=MAX_PREDICTORS)
    output_count = grid_size**2 * (5 * predictor_count + class_count)
    if not _is_output_projection(layers, "connected", output_count, "linear"):
        raise section.create_error(
            f"must follow a [connected] with output={output_count}, activation=linear and no "
            f"batch normalization, not {_describe_last_layer(layers)}"
        )
    options = {"classes": class_count, "side": grid_size, "predictors": predictor_count}
    return layer._replace(options=options)


def _is_output_projection(
    layers: list[LayerConfig], layer_type: str, filters: int, activation: str
) -> bool:
    """Return whether the last of `layers` can compute the raw outputs of a head."""
    if not layers or layers[-1].type != layer_type:
        return False
    options = layers[-1].options
    return (
        options["filters"] == filters
        and options["activation"] == activation
        and options.get("groups", 1) == 1
        and not options["batch_norm"]
    )


def _describe_last_layer(layers: list[LayerConfig]) -> str:
    """Return the type of the last layer, and the options that `_is_output_projection` checks."""
    if not layers:
        return "[net]"
    layer = layers[-1]
    keys = [
        key for key in ("filters", "activation", "groups", "batch_norm") if key in layer.options
    ]
    return " ".join([f"[{layer.type}]", *(f"{key}={layer.options[key]}" for key in keys)])


def _count_parameters(filters: int, fan_in: int, batch_norm: bool) -> int:
    vector_count = 4 if batch_norm else 1  # the bias, then the scale, the mean and the variance
    return filters * (fan_in + vector_count)


def _read_layer_indices(section: Section, key: str, layers: list[LayerConfig]) -> tuple[int, ...]:
    """Return the absolute indices of an option. Negative values are relative to this section."""
    indices = []
    for value in section.read_numbers(key):
        index = len(layers) + value if value < 0 else value
        if not 0 <= index < len(layers) or layers[index].type == "yolo":
            message = f"{key} must refer to earlier layers other than [yolo], not {value}"
            raise section.create_error(message, key)
        indices.append(index)
    return tuple(indices)


_LAYER_PARSERS: dict[str, Callable[[Section, LayerConfig, list[LayerConfig]], LayerConfig]] = {
    "convolutional": _parse_convolutional,
    "shortcut": _parse_shortcut,
    "route": _parse_route,
    "upsample": _parse_upsample,
    "maxpool": _parse_maxpool,
    "dropout": _parse_dropout,
    "local": _parse_local,
    "connected": _parse_connected,
    "yolo": _parse_yolo,
    "detection": _parse_detection,
}
