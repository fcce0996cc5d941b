"""Training a new head on DINOv2, with the automatic settings."""

import tomllib
from pathlib import Path

import numpy as np
import pytest
from helpers.training import compare_arrays
from helpers.vision_transformers import create_dinov2_tensors
from tf_yolo.formats.dinov2_weights import load_dinov2_weights
from tf_yolo.formats.model_files import save_model
from tf_yolo.model import create_model
from tf_yolo.structures.architectures import ARCHITECTURES
from tf_yolo.structures.model_config import ModelConfig
from tf_yolo.utils.framework import keras

import tf_yolo

TRANSFORMER_LAYER_COUNT = 3


@pytest.fixture
def dinov2_weights(monkeypatch):
    """The backbone of `yolov3-dinov2-small`, reduced to two narrow blocks."""
    name = "yolov3-dinov2-small"
    backbone = "helpers.vision_transformers:build_tiny_backbone"
    monkeypatch.setitem(ARCHITECTURES, name, ARCHITECTURES[name]._replace(backbone=backbone))
    model = create_model(ModelConfig.from_architecture(name, ("a",)), seed=1)
    model.pretrained_layer_count = load_dinov2_weights(model, create_dinov2_tensors())
    return save_model(model, Path("backbone.keras"))


def test_dinov2_trains_only_its_head_and_stops_on_a_keras_callback(
    synthetic_dataset, dinov2_weights
):
    # No change exceeds min_delta, so the second epoch is the last.
    early_stopping = keras.callbacks.EarlyStopping("val_map", min_delta=2, mode="max")
    run = tf_yolo.train(
        train=synthetic_dataset,
        weights=dinov2_weights,
        size=64,
        val=0.25,
        batch_size=2,
        callbacks=[early_stopping],
    )
    assert run.history[-1]["epoch"] == 2
    settings = tomllib.loads(Path("checkpoint/settings.toml").read_text())
    assert (settings["frozen_layers"], settings["feature_reuse"]) == (TRANSFORMER_LAYER_COUNT, 4)
    assert not Path("checkpoint/features.sqlite").exists()

    model = tf_yolo.load_model(run)
    initial_model = tf_yolo.create_model(classes=["a"], weights=dinov2_weights)
    assert not initial_model.get_backbone().trainable_weights
    backbone_weights = model.get_backbone().get_weights()
    assert all(compare_arrays(backbone_weights, initial_model.get_backbone().get_weights()))
    head_layers = model.weighted_layers[TRANSFORMER_LAYER_COUNT:]
    initial_head_layers = create_model(model.model_config).weighted_layers[TRANSFORMER_LAYER_COUNT:]
    for layer, initial_layer in zip(head_layers, initial_head_layers, strict=True):
        assert not np.array_equal(layer.kernel.numpy(), initial_layer.kernel.numpy())
