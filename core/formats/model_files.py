"""Loading and saving trainable models: Keras, Darknet, safetensors and TensorFlow 1 files."""

import os
from dataclasses import dataclass
from pathlib import Path

from ..model import Yolo
from ..structures.architectures import Architecture
from ..utils.config_parsing import parse_config
from ..utils.errors import YoloError
from ..utils.files import atomic_write
from ..utils.signatures import validate_call
from ..utils.system_errors import check_readable, report_read_errors
from .darknet_weights import read_darknet_weights
from .keras_file import read_keras_file
from .resolve import list_model_files
from .safetensors_file import read_safetensors_backbone
from .tf1_checkpoint import CheckpointWeights, read_tf1_checkpoint

_FROZEN_SUFFIXES = (".pb", ".onnx", ".tflite", ".xml")
_UNSUPPORTED_FORMATS = {
    ".h5": "Keras 2 (keras-yolo3)",
    ".hdf5": "Keras 2 (keras-yolo3)",
    ".pt": "PyTorch",
    ".pth": "PyTorch",
}


@dataclass(frozen=True)
class _LoadArguments:
    path: Path
    classes: tuple[str, ...] | None = None


def save_model(model: Yolo, path: Path) -> Path:
    """Write a .keras file atomically, and return `path`."""
    with atomic_write(path) as temporary_path:
        model.save(temporary_path)
    return path


@validate_call
def load_model(path: str | os.PathLike[str], classes: tuple[str, ...] | None = None) -> Yolo:
    """Load a fully trained model. No code from the file is run.

    Args:
        path: A .keras file, Darknet weights, or the .index file of a TensorFlow 1 checkpoint.
        classes: The class names, for a format that does not store them.

    Raises:
        YoloError: If the file is invalid, or contains only a backbone.
    """
    arguments = parse_config(_LoadArguments, {"path": path, "classes": classes})
    model = load_pretrained_model(arguments.path, arguments.classes)
    check_is_fully_pretrained(model, arguments.path)
    return model


def load_detector(path: Path, classes: tuple[str, ...] | None = None) -> Yolo:
    """Like `load_model`, but also reject a model that does not predict bounding boxes."""
    model = load_model(path, classes)
    check_is_detector(model, path)
    return model


def check_is_fully_pretrained(model: Yolo, name: Path | str) -> None:
    if not model.is_fully_pretrained:
        raise YoloError(
            f"{name} contains only a backbone ({model.pretrained_layer_count} of "
            f"{len(model.weighted_layers)} layers), so it cannot detect objects. Train a detector "
            "from it with --weights."
        )


def check_is_detector(model: Yolo, name: Path | str) -> None:
    if not model.model_config.head_spec.is_detector:
        raise YoloError(
            f"{name} is a classifier from --pretrain, so it cannot detect objects. Train a "
            "detector from it with --weights."
        )


def load_pretrained_model(
    path: Path,
    classes: tuple[str, ...] | None = None,
    architecture: Architecture | None = None,
    cfg: Path | None = None,
    checkpoint_weights: CheckpointWeights = "auto",
) -> Yolo:
    """Load a model or a backbone.

    Args:
        path: Its suffix determines the format. Any unknown suffix means Darknet weights.
        classes: The class names, for a format that does not store them.
        architecture: The built-in architecture to prefer for a Darknet backbone.
        cfg: The network of Darknet weights.
        checkpoint_weights: Which weights of a TensorFlow 1 checkpoint to load.

    Returns:
        The model. Its layers from `pretrained_layer_count` on are untrained.
    """
    _check_format(path, cfg)
    with report_read_errors(path):
        if path.suffix == ".index":
            check_readable(*list_model_files(path))
            return read_tf1_checkpoint(path, classes, checkpoint_weights)
        if path.suffix.lower() == ".safetensors":
            check_readable(path)
            return read_safetensors_backbone(path)
        if path.suffix.lower() == ".keras":
            return read_keras_file(path)
        return read_darknet_weights(path, classes, architecture, cfg)


def _check_format(path: Path, cfg_path: Path | None) -> None:
    suffix = path.suffix.lower()
    if cfg_path and suffix in (".keras", ".index"):
        raise YoloError(f"--cfg ({cfg_path}) applies only to Darknet weights, not to {path}")
    if suffix == ".cfg":
        raise YoloError(f"{path} contains no weights. Convert the .weights file with --cfg {path}.")
    if suffix in _FROZEN_SUFFIXES:
        raise YoloError(
            f"{path} is a frozen model, which supports only inference. Use the .keras file that "
            "it was exported from."
        )
    if suffix in _UNSUPPORTED_FORMATS:
        raise YoloError(
            f"{path}: the {_UNSUPPORTED_FORMATS[suffix]} format is not supported. Supported: "
            "Darknet .weights, tf-yolo .keras, and checkpoints of YunYang1994/tensorflow-yolov3."
        )
