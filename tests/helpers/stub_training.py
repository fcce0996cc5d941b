"""Runs of a one-layer model whose training step is a stub, for tests of everything around it."""

from pathlib import Path

import numpy as np
from tf_yolo.data.synthetic import SHAPE_NAMES
from tf_yolo.formats.model_files import save_model
from tf_yolo.structures.model_config import ModelConfig
from tf_yolo.training.weights import TrainingWeights

from helpers.environment import PROJECT_DIRECTORY
from helpers.models import create_random_model
from helpers.training import CONSTANT_LOSSES, disable_curves

CONFIG_DIRECTORY = PROJECT_DIRECTORY / "data/configs"
ONE_LAYER_CFG = """[net]
width=64
height=64
[maxpool]
size=32
stride=32
[convolutional]
filters=8
size=1
activation=linear
[yolo]
anchors=20,20
classes=3
"""


def stub_train_step(monkeypatch):
    """Make each step add 1 to the first bias, so that a saved model shows its step count."""

    def increment_bias(self, *_):
        bias = self.ema_model.weighted_layers[0].bias
        bias.assign(bias + np.eye(8, dtype=np.float32)[0])
        return dict(CONSTANT_LOSSES)

    monkeypatch.setattr(TrainingWeights, "train_step", increment_bias)
    monkeypatch.setattr(TrainingWeights, "compile_step", lambda *_: None)
    disable_curves(monkeypatch)


def write_initial_weights(run_id=1):
    """Write a model whose second bias is `run_id`, and return its path."""
    model_config = ModelConfig.from_darknet_cfg(
        ONE_LAYER_CFG, Path("a.cfg"), SHAPE_NAMES, "letterbox"
    )
    model = create_random_model(model_config)
    model.weighted_layers[0].bias.assign([0, run_id, 0, 0, -9, 0, 0, 0])
    return save_model(model, Path(f"initial_{run_id}.keras"))
