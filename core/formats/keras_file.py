"""Reading a .keras file. The network is rebuilt from its `ModelConfig`, so no stored code runs."""

import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ..layers.blocks import ConvBlock, is_output_layer
from ..layers.graph import flatten_layers
from ..model import Yolo, get_initial_biases, get_output_layers
from ..structures.darknet_cfg import MAX_PARAMETER_COUNT
from ..structures.model_config import ModelConfig
from ..utils.errors import YoloError, check_value
from ..utils.system_errors import create_temporary_directory, report_temporary_errors

MAX_CONFIG_BYTES = 2**24
MAX_ARCHIVE_BYTES = 16 * MAX_PARAMETER_COUNT  # after `fit`, with the optimizer's variables

_CONFIG_FILENAME = "config.json"
_WEIGHTS_FILENAME = "model.weights.h5"
_LAYER_COUNT_KEY = "pretrained_layer_count"
_CORRUPT_FILE_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    LookupError,
    TypeError,
    ValueError,
    OSError,
    RecursionError,
)


def read_keras_file(path: Path) -> Yolo:
    """Load a model or a backbone that this or an earlier release has saved."""
    try:
        with zipfile.ZipFile(path) as archive:
            _check_uncompressed_size(archive, path)
            config = json.loads(archive.read(_CONFIG_FILENAME))["config"]
            model = Yolo(ModelConfig.from_json(config["description"], path))
            _load_weights(model, archive, path)
    except _CORRUPT_FILE_ERRORS as error:
        first_line = str(error).partition("\n")[0]
        raise YoloError(
            f"{path}: corrupt, or not a model saved by tf-yolo "
            f"({type(error).__name__}: {first_line})"
        ) from None
    if _LAYER_COUNT_KEY in config:
        _check_pretrained_layer_count(config[_LAYER_COUNT_KEY], model, path)
        model.pretrained_layer_count = config[_LAYER_COUNT_KEY]
    else:
        model.pretrained_layer_count = _infer_pretrained_layer_count(model)
    return model


def _check_uncompressed_size(archive: zipfile.ZipFile, path: Path) -> None:
    archive_bytes = sum(member.file_size for member in archive.infolist())
    if archive_bytes > MAX_ARCHIVE_BYTES:
        raise YoloError(
            f"{path}: its uncompressed size is {archive_bytes:,} bytes, above the limit of "
            f"{MAX_ARCHIVE_BYTES:,}"
        )
    config_bytes = archive.getinfo(_CONFIG_FILENAME).file_size
    if config_bytes > MAX_CONFIG_BYTES:
        raise YoloError(
            f"{path}: its {_CONFIG_FILENAME} has {config_bytes:,} bytes, above the limit of "
            f"{MAX_CONFIG_BYTES:,}"
        )


def _load_weights(model: Yolo, archive: zipfile.ZipFile, path: Path) -> None:
    with create_temporary_directory() as directory:
        # Inside the archive, every backward seek would reread the weights from their start.
        with report_temporary_errors():
            weights_path = archive.extract(_WEIGHTS_FILENAME, directory)
        model.load_weights(weights_path)
        stored_count = _count_stored_arrays(weights_path)
    expected_count = _count_model_arrays(model)
    if stored_count > expected_count:
        raise YoloError(
            f"{path}: the file contains {stored_count} arrays, but its network has only "
            f"{expected_count}"
        )


def _count_stored_arrays(weights_path: str) -> int:
    """Count all arrays except the optimizer's, which Keras saves with a compiled model."""
    names: list[str] = []
    with h5py.File(weights_path) as file:
        file.visit(names.append)
        model_names = [name for name in names if not name.startswith("optimizer")]
        return sum(isinstance(file[name], h5py.Dataset) for name in model_names)


def _count_model_arrays(model: Yolo) -> int:
    """Count the arrays that Keras saves, which a layer can define to differ from its weights."""
    array_count = 0
    for layer in flatten_layers([model]):
        store: dict[str, Any] = {}
        layer.save_own_variables(store)
        array_count += len(store)
    return array_count


def _check_pretrained_layer_count(value: object, model: Yolo, path: Path) -> None:
    layer_count = len(model.weighted_layers)
    is_valid = type(value) is int and 0 <= value <= layer_count
    requirement = f"an integer from 0 to {layer_count}"
    check_value(is_valid, f"{path}: {_LAYER_COUNT_KEY}", value, requirement)


def _infer_pretrained_layer_count(model: Yolo) -> int:
    """Migrate a file from before 0.4.0. The layers after a backbone have their initial biases."""
    layers = model.weighted_layers
    output_biases = zip(get_output_layers(model), get_initial_biases(model), strict=True)
    if not all(np.array_equal(layer.bias, initial_bias) for layer, initial_bias in output_biases):
        return len(layers)
    for index, layer in enumerate(layers):
        has_zero_bias = isinstance(layer, ConvBlock) and not np.any(layer.bias)
        if has_zero_bias or is_output_layer(layer):
            return index
    return len(layers)
