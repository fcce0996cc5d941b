"""Reading a pretrained backbone from a .safetensors file, which does not name its network."""

import pkgutil
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from ..model import Yolo, create_model
from ..structures.architectures import Architecture
from ..structures.classes import VOC_CLASSES
from ..structures.model_config import ModelConfig
from ..utils.errors import YoloError


class _BackboneFormat(NamedTuple):
    """How to recognize and to load the tensors of one backbone.

    Attributes:
        title: Its name in messages.
        tensor_name: A tensor that, with `tensor_shape`, distinguishes it from the other backbones.
        architecture: The architecture that it trains without `--model`.
        loader: A function that assigns the tensors to a model, and returns the layer count.
    """

    title: str
    tensor_name: str
    tensor_shape: tuple[int, ...]
    architecture: Architecture
    loader: str


_BACKBONE_FORMATS = (
    _BackboneFormat(
        title="DINOv2-small",
        tensor_name="embeddings.patch_embeddings.projection.weight",
        tensor_shape=(384, 3, 14, 14),
        architecture="yolov3-dinov2-small",
        loader="tf_yolo.formats.dinov2_weights:load_dinov2_weights",
    ),
    _BackboneFormat(
        title="MobileNetV4-Conv-Small",
        tensor_name="blocks.0.0.conv.weight",
        tensor_shape=(32, 32, 3, 3),
        architecture="yolov3-mobilenetv4-small",
        loader="tf_yolo.formats.timm_weights:load_mobilenetv4_weights",
    ),
    _BackboneFormat(
        title="ResNet-18",
        tensor_name="layer1.0.conv1.weight",
        tensor_shape=(64, 64, 3, 3),
        architecture="yolov1-resnet18",
        loader="tf_yolo.formats.timm_weights:load_resnet18_weights",
    ),
    _BackboneFormat(
        title="ResNet-50",
        tensor_name="layer1.0.conv1.weight",
        tensor_shape=(64, 64, 1, 1),
        architecture="yolov3-resnet50",
        loader="tf_yolo.formats.timm_weights:load_resnet50_weights",
    ),
)


def read_safetensors_backbone(path: Path) -> Yolo:
    """Return a model with the backbone in `path` and an untrained head."""
    try:
        tensors = load_file(path)
    except (SafetensorError, ValueError, TypeError) as error:
        raise YoloError(f"{path}: corrupt or unsupported .safetensors file ({error})") from None
    backbone_format = _identify_backbone(tensors, path)
    model = create_model(ModelConfig.from_architecture(backbone_format.architecture, VOC_CLASSES))
    load_weights = pkgutil.resolve_name(backbone_format.loader)
    try:
        model.pretrained_layer_count = load_weights(model, tensors)
    except (KeyError, ValueError) as error:
        reason = f"missing tensor {error}" if isinstance(error, KeyError) else error
        raise YoloError(f"{path}: not the weights of {backbone_format.title} ({reason})") from None
    return model


def _identify_backbone(tensors: dict[str, np.ndarray], path: Path) -> _BackboneFormat:
    for backbone_format in _BACKBONE_FORMATS:
        tensor = tensors.get(backbone_format.tensor_name)
        if tensor is not None and tensor.shape == backbone_format.tensor_shape:
            return backbone_format
    titles = ", ".join(backbone_format.title for backbone_format in _BACKBONE_FORMATS)
    raise YoloError(f"{path}: its tensor names and shapes match no supported backbone: {titles}")
