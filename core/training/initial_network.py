"""Reading `--weights` and `--cfg`, the files that define the initial network of a new run."""

from pathlib import Path
from typing import TYPE_CHECKING

from ..formats.resolve import is_darknet_file, resolve_model_path
from ..structures.classes import resolve_class_names
from ..structures.darknet_cfg import parse_cfg
from ..structures.model_config import ModelConfig
from ..utils.errors import YoloError
from ..utils.files import read_text
from .config import TrainConfig

if TYPE_CHECKING:
    from ..model import Yolo


def read_cfg_model_config(cfg_path: Path) -> ModelConfig:
    """Return the network of a Darknet .cfg, with default class names. It needs no TensorFlow."""
    cfg_text = read_text(cfg_path)
    class_count = parse_cfg(cfg_text, cfg_path).class_count
    class_names = resolve_class_names(class_count, None, cfg_path)
    # Without weights, no header selects the resize rule, so it is that of the built-in networks.
    return ModelConfig.from_darknet_cfg(cfg_text, cfg_path, class_names, "letterbox")


def load_initial_weights(config: TrainConfig) -> Yolo | None:
    """Return the model of `config.weights`, or None without weights.

    Raises:
        YoloError: If `config.cfg` is set, and the weights belong to another network.
    """
    from ..formats.model_files import load_pretrained_model

    if not config.weights:
        return None
    weights_path = resolve_model_path(config.weights)
    if is_darknet_file(weights_path):
        return load_pretrained_model(weights_path, None, config.model, config.cfg)
    model = load_pretrained_model(weights_path)
    if config.cfg and read_text(config.cfg) != model.model_config.cfg:
        raise YoloError(
            f"--weights {weights_path} stores its own network, which is not that of --cfg "
            f"{config.cfg}. Omit --cfg, or use Darknet weights."
        )
    return model
