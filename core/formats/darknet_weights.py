"""Darknet's .weights format: a short header, then float32 values without names or shapes."""

import logging
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..layers.blocks import ConvBlock
from ..layers.dense import DenseBlock
from ..model import Yolo, create_model
from ..structures.architectures import ARCHITECTURES, Architecture, ResizeRule
from ..structures.classes import MAX_CLASSES, read_class_names, resolve_class_names
from ..structures.darknet_cfg import DarknetConfig, parse_cfg
from ..structures.model_config import ModelConfig
from ..utils.errors import YoloError
from ..utils.files import read_text
from ..utils.framework import keras, tf
from .darknet_data import read_data_class_names
from .darknet_layout import BYTES_PER_VALUE, format_expected_sizes, identify_architecture
from .downloads import identify_pretrained_weights
from .resolve import (
    find_data_files,
    find_partial_weights_cfg,
    find_sidecar_file,
    parse_section_count,
)

# The official tiny weights were trained with these masks, not those of the current yolov3-tiny.cfg.
OFFICIAL_TINY_MASKS = ((3, 4, 5), (1, 2, 3))

ORIGINAL_VERSION = (0, 2, 0)
ALEXEYAB_VERSION = (0, 2, 5)
HEADER_BYTES = 20
LEGACY_HEADER_BYTES = 16  # before version 0.2, the count of training images has 32 bits

# The axes of a Keras weight, in the order of the file.
FILE_AXES_BY_RANK = {
    1: (0,),  # a vector
    2: (1, 0),  # a dense kernel
    3: (2, 0, 1),  # a locally connected bias
    4: (3, 2, 0, 1),  # a convolution kernel
    5: (0, 4, 3, 1, 2),  # a locally connected kernel
}

log = logging.getLogger(__name__)


class _Header(NamedTuple):
    version: tuple[int, ...]
    byte_count: int

    @property
    def resize_rule(self) -> ResizeRule:
        """AlexeyAB's fork stretches images, and the original letterboxes them."""
        return "stretch" if self.version == ALEXEYAB_VERSION else "letterbox"


def read_darknet_weights(
    path: Path,
    class_names: tuple[str, ...] | None,
    architecture: Architecture | None,
    cfg_path: Path | None,
) -> Yolo:
    """Load a Darknet model or backbone.

    Args:
        path: The .weights file.
        class_names: The names of its classes. The default is a .names or .data sidecar file.
        architecture: The built-in architecture to prefer if the file is a backbone of several.
        cfg_path: The network. The default is a .cfg sidecar file, and otherwise the built-in
            architecture that matches the file size.

    Returns:
        The model. The layers after a backbone are initialized for training.
    """
    header = _read_header(path)
    official_name = identify_pretrained_weights(path)
    if not official_name:
        cfg_path = cfg_path or find_sidecar_file(path, ".cfg") or _select_partial_cfg(path, header)
        class_names = class_names or _read_sidecar_class_names(path)

    if cfg_path:
        log.info("%s: using the network from %s.", path, cfg_path)
        model_config, has_all_layers = _read_cfg(path, header, class_names, cfg_path)
    else:
        model_config, has_all_layers = identify_architecture(
            path, header.byte_count, class_names, architecture
        )
        if has_all_layers and model_config.head_spec.uses_anchors and not official_name:
            log.info(
                "%s has no --cfg. Using the default anchors of %s.", path, model_config.architecture
            )
            model_config = replace(model_config, resize=header.resize_rule)
    if has_all_layers and not class_names and not official_name:
        class_count = len(model_config.class_names)
        class_names = read_data_class_names(path, find_data_files(path), class_count)
        model_config = replace(model_config, class_names=class_names or model_config.class_names)
    if official_name == "yolov3-tiny-coco" and model_config.masks != OFFICIAL_TINY_MASKS:
        if cfg_path:
            log.info("%s: using the masks that it was trained with, 3,4,5 and 1,2,3.", path)
        model_config = replace(model_config, masks=OFFICIAL_TINY_MASKS)

    model = Yolo(model_config) if has_all_layers else create_model(model_config)
    values = np.fromfile(path, "<f4", offset=header.byte_count)
    try:
        model.pretrained_layer_count = _assign_weights(model, values)
    except ValueError as error:
        raise YoloError(
            f"{path}: its size matches {cfg_path or model_config.architecture}, but {error}. The "
            "file is corrupt, its training diverged, or it belongs to a different network."
        ) from None
    return model


def get_weights_in_file_order(block: ConvBlock) -> list[keras.Variable]:
    batch_norm_weights = [block.scale, block.mean, block.variance] if block.batch_norm else []
    if isinstance(block, DenseBlock):
        return [block.bias, block.kernel, *batch_norm_weights]
    return [block.bias, *batch_norm_weights, block.kernel]


def _read_header(path: Path) -> _Header:
    version = tuple(np.fromfile(path, "<i4", count=3).tolist())
    if len(version) < 3 or not all(0 <= number < 1000 for number in version):
        raise YoloError(
            f"{path}: the file ({path.stat().st_size:,} bytes) has no valid Darknet header: its "
            f"version is {version}. {format_expected_sizes(HEADER_BYTES)}"
        )
    major, minor, _ = version
    return _Header(version, HEADER_BYTES if major * 10 + minor >= 2 else LEGACY_HEADER_BYTES)


def _read_sidecar_class_names(path: Path) -> tuple[str, ...] | None:
    names_path = find_sidecar_file(path, ".names")
    return read_class_names(names_path) if names_path else None


def _select_partial_cfg(path: Path, header: _Header) -> Path | None:
    """Return NAME.cfg for NAME.conv.N, or None if a built-in architecture applies instead.

    One that matches the file size applies if NAME is built in, as in yolov3-tiny.conv.15, or if
    the .cfg is not a supported detector, such as that of the classifier that trained the backbone.
    """
    cfg_path = find_partial_weights_cfg(path)
    if not cfg_path:
        return None
    if cfg_path.stem not in ARCHITECTURES and _is_supported_cfg(cfg_path):
        return cfg_path
    try:
        identify_architecture(path, header.byte_count, None, None)
    except YoloError:
        return cfg_path
    log.info("%s matches a built-in architecture, so %s is used only as --cfg.", path, cfg_path)
    return None


def _is_supported_cfg(cfg_path: Path) -> bool:
    try:
        parse_cfg(read_text(cfg_path), cfg_path)
    except YoloError:
        return False
    return True


def _read_cfg(
    path: Path, header: _Header, class_names: tuple[str, ...] | None, cfg_path: Path
) -> tuple[ModelConfig, bool]:
    """Return the configuration from `cfg_path`, and whether `path` contains all of its layers."""
    cfg_text = read_text(cfg_path)
    darknet_config = parse_cfg(cfg_text, cfg_path)
    first_head = darknet_config.output_layers[0]
    layer_sizes = [BYTES_PER_VALUE * layer.parameter_count for layer in darknet_config.layers]
    partial_sizes = set(accumulate(layer_sizes[: first_head.inputs[0]]))
    # After an output layer, only the N of NAME.conv.N distinguishes partial from truncated weights.
    partial_sizes.add(sum(layer_sizes[: parse_section_count(path)]))
    actual_size = path.stat().st_size - header.byte_count
    has_all_layers = actual_size == sum(layer_sizes)
    if not has_all_layers and actual_size not in partial_sizes - {0}:
        raise _create_size_error(path, actual_size, cfg_path, darknet_config)
    class_names = resolve_class_names(darknet_config.class_count, class_names, cfg_path)
    resize: ResizeRule = "letterbox" if darknet_config.letter_box else header.resize_rule
    return ModelConfig.from_darknet_cfg(cfg_text, cfg_path, class_names, resize), has_all_layers


def _create_size_error(
    path: Path, actual_size: int, cfg_path: Path, darknet_config: DarknetConfig
) -> YoloError:
    section_count = parse_section_count(path)
    layers = darknet_config.layers[: section_count or None]
    expected_size = BYTES_PER_VALUE * sum(layer.parameter_count for layer in layers)
    scope = f" for its first {len(layers)} layers" if section_count else ""
    message = (
        f"{path} contains {actual_size:,} bytes of weights, but {cfg_path} requires "
        f"{expected_size:,}{scope}. The file is truncated or belongs to a different .cfg."
    )
    size_per_class = BYTES_PER_VALUE * _count_values_per_class(darknet_config)
    class_count = darknet_config.class_count + (actual_size - expected_size) / size_per_class
    if not section_count and class_count.is_integer() and 1 <= class_count <= MAX_CLASSES:
        message += (
            f" Its size matches classes={class_count:.0f}, not {darknet_config.class_count}. Use "
            "the .cfg that it was trained with; training adapts the output layers to the dataset."
        )
    return YoloError(message)


def _count_values_per_class(darknet_config: DarknetConfig) -> int:
    """Return the number of values that each class adds to the output layers."""
    value_count = 0
    for head in darknet_config.output_layers:
        projection = darknet_config.layers[head.inputs[0]]
        is_yolo = head.type == "yolo"
        channel_count = len(head.options["mask"]) if is_yolo else head.options["side"] ** 2
        value_count += channel_count * projection.parameter_count // projection.channels
    return value_count


def _assign_weights(model: Yolo, values: np.ndarray) -> int:
    """Assign `values` layer by layer until they end, and return the number of assigned layers.

    Raises:
        ValueError: If a value is not finite, or a variance is negative.
    """
    offset = 0
    for layer_index, layer in enumerate(model.weighted_layers):
        if offset == len(values):
            return layer_index
        for weight in get_weights_in_file_order(layer):
            weight_values = values[offset : offset + np.prod(weight.shape)]
            offset += len(weight_values)
            if not np.isfinite(weight_values).all():
                raise ValueError(f"the {weight.name} of layer {layer_index} is not finite")
            if weight.name == "variance" and weight_values.min() < 0:
                raise ValueError(
                    f"the variance of layer {layer_index} is negative: {weight_values.min():g}"
                )
            axes = FILE_AXES_BY_RANK[weight.ndim]
            file_array = weight_values.reshape([weight.shape[axis] for axis in axes])
            weight.assign(tf.transpose(file_array, np.argsort(axes)))
    return len(model.weighted_layers)
