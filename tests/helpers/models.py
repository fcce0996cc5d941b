"""Models with random weights."""

from tf_yolo.data.synthetic import SHAPE_NAMES
from tf_yolo.structures.model_config import ModelConfig

from helpers.environment import FIXTURE_DIRECTORY


def create_random_model(model_config):
    """Return a model with random weights that counts as fully pretrained."""
    from tf_yolo.model import create_model

    model = create_model(model_config)
    for layer in model.weighted_layers:
        layer.bias.assign(layer.bias + 1e-3)
    model.pretrained_layer_count = len(model.weighted_layers)
    return model


def create_small_model_config(cfg_filename="small.cfg"):
    """Return the configuration of a network that trains quickly."""
    cfg_path = FIXTURE_DIRECTORY / cfg_filename
    return ModelConfig.from_darknet_cfg(cfg_path.read_text(), cfg_path, SHAPE_NAMES, "letterbox")
