"""A tiny vision transformer, and random weights for it under the tensor names of DINOv2."""

import numpy as np
from tf_yolo.common import output_conv
from tf_yolo.formats.dinov2_weights import load_dinov2_weights
from tf_yolo.model import create_model
from tf_yolo.structures.architectures import ARCHITECTURES, TINY_ANCHORS, ArchitectureSpec
from tf_yolo.structures.model_config import ModelConfig
from tf_yolo.vision_transformer import build_vision_transformer

CHANNELS = 16
HEAD_COUNT = 2
GRID_SIZE = 5
TAPS = (1, 2)


def build_tiny_backbone(image):
    return build_vision_transformer(image, CHANNELS, HEAD_COUNT, GRID_SIZE, TAPS)


def build_single_scale(features, output_channels):
    return [output_conv(features[16], output_channels[0])]


def create_tiny_transformer(monkeypatch):
    """Register the architecture `tiny-vit`, and return a model with `create_dinov2_tensors`."""
    architecture_spec = ArchitectureSpec(
        backbone=f"{__name__}:build_tiny_backbone",
        prediction_layers=f"{__name__}:build_single_scale",
        anchors=TINY_ANCHORS[:3],
        strides=(16,),
    )
    monkeypatch.setitem(ARCHITECTURES, "tiny-vit", architecture_spec)
    model = create_model(ModelConfig.from_architecture("tiny-vit", ("a", "b")))
    load_dinov2_weights(model, create_dinov2_tensors())
    model.pretrained_layer_count = len(model.weighted_layers)
    return model


def create_dinov2_tensors(block_count=2):
    """Return random tensors that are large enough for every one of them to affect the output."""
    weight_shapes = {
        "embeddings.patch_embeddings.projection": (CHANNELS, 3, 14, 14),
        "layernorm": (CHANNELS,),
    }
    shapes = {
        "embeddings.cls_token": (1, 1, CHANNELS),
        "embeddings.mask_token": (1, CHANNELS),
        "embeddings.position_embeddings": (1, 1 + GRID_SIZE**2, CHANNELS),
    }
    for index in range(block_count):
        prefix = f"encoder.layer.{index}"
        for name in ("attention.query", "attention.key", "attention.value", "output.dense"):
            weight_shapes[f"{prefix}.attention.{name}"] = (CHANNELS, CHANNELS)
        weight_shapes[f"{prefix}.mlp.fc1"] = (4 * CHANNELS, CHANNELS)
        weight_shapes[f"{prefix}.mlp.fc2"] = (CHANNELS, 4 * CHANNELS)
        for number in (1, 2):
            weight_shapes[f"{prefix}.norm{number}"] = (CHANNELS,)
            shapes[f"{prefix}.layer_scale{number}.lambda1"] = (CHANNELS,)
    for name, shape in weight_shapes.items():
        shapes[f"{name}.weight"] = shape
        shapes[f"{name}.bias"] = shape[:1]

    rng = np.random.default_rng(0)
    tensors = {name: rng.uniform(-0.7, 0.7, shape) for name, shape in shapes.items()}
    tensors["embeddings.patch_embeddings.projection.weight"] /= 14
    return {name: tensor.astype(np.float32) for name, tensor in tensors.items()}
