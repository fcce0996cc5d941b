"""Exporting a model to Darknet: a .weights file, with a .cfg and a .names file of the same stem."""

from pathlib import Path

import numpy as np

from ..layers.blocks import ConvBlock
from ..model import Yolo
from ..utils.errors import YoloError
from ..utils.files import atomic_write, check_output_paths, write_text
from .darknet_cfg_writer import build_cfg
from .darknet_weights import (
    ALEXEYAB_VERSION,
    FILE_AXES_BY_RANK,
    ORIGINAL_VERSION,
    get_weights_in_file_order,
)

GENERATED_FILE_MARKER = "# Written by tf-yolo"


def write_darknet(model: Yolo, path: Path) -> list[Path]:
    """Write `model` in Darknet's format.

    Args:
        model: A detector. If only its backbone is pretrained, the weights end after the backbone.
        path: The .weights file.

    Returns:
        The paths of the .weights, the .cfg and the .names file.

    Raises:
        YoloError: If Darknet cannot express `model`, or a user's .cfg or .names would be replaced.
    """
    cfg_path = path.with_suffix(".cfg")
    names_path = path.with_suffix(".names")
    cfg_text, weighted_layers = build_cfg(model)
    exported_layers = _select_exported_layers(model, weighted_layers)
    names_text = "".join(f"{name}\n" for name in model.model_config.class_names)
    check_output_paths(path, cfg_path, names_path)
    _check_sidecar_files(path, names_text)

    # Only the header distinguishes AlexeyAB's fork, which stretches images, from the original.
    version = ALEXEYAB_VERSION if model.model_config.resize == "stretch" else ORIGINAL_VERSION
    _write_weights(path, version, exported_layers)
    write_text(cfg_path, f"{GENERATED_FILE_MARKER}\n\n{cfg_text}")
    write_text(names_path, names_text)
    return [path, cfg_path, names_path]


def _select_exported_layers(model: Yolo, weighted_layers: list[ConvBlock]) -> list[ConvBlock]:
    """Return the pretrained prefix of `weighted_layers`, or all layers of an untrained model."""
    layer_count = model.pretrained_layer_count or len(weighted_layers)
    exported_layers = weighted_layers[:layer_count]
    # The sections of an imported .cfg can be in a different order than the generated ones.
    if set(map(id, exported_layers)) != set(map(id, model.weighted_layers[:layer_count])):
        raise YoloError(
            f"The model cannot be exported to Darknet: its {layer_count} pretrained layers are not "
            "the first sections of the generated .cfg. Use an --output that ends in .keras."
        )
    return exported_layers


def _check_sidecar_files(weights_path: Path, names_text: str) -> None:
    """Allow replacing the files of an earlier export, and a file with the same class names."""
    cfg_path = weights_path.with_suffix(".cfg")
    if cfg_path.is_file() and cfg_path.read_bytes().startswith(GENERATED_FILE_MARKER.encode()):
        return
    for path in (cfg_path, weights_path.with_suffix(".names")):
        if path.is_file() and path.read_bytes().split() != names_text.encode().split():
            raise YoloError(
                f"{path} already exists and was not written by tf-yolo. Move it or change "
                f"--output ({weights_path})."
            )


def _write_weights(path: Path, version: tuple[int, ...], layers: list[ConvBlock]) -> None:
    header = np.array([*version, 0, 0], "<i4")  # the zeros are the 64-bit count of training images
    with atomic_write(path) as temporary_path, temporary_path.open("wb") as file:
        file.write(header.tobytes())
        for layer in layers:
            for weight in get_weights_in_file_order(layer):
                values = weight.numpy().transpose(FILE_AXES_BY_RANK[weight.ndim])
                file.write(values.astype("<f4").tobytes())
