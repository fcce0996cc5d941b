"""A model for `keras.Model.fit`, initialized as train.py initializes its own."""

from dataclasses import replace

from ..layers.blocks import ConvBlock, is_huge_kernel, is_output_layer
from ..layers.graph import flatten_layers, use_precision
from ..layers.transformer import is_transformer_layer
from ..model import Yolo
from ..structures.model_config import ModelConfig
from ..utils.errors import YoloError
from ..utils.hardware import has_gpu
from .architecture import build_model_config
from .auto_config import count_high_resolution_layers
from .config import TrainConfig
from .defaults import TRANSFER_LEARNING_RATE
from .distributed import select_precision
from .initial_network import load_initial_weights, read_cfg_model_config
from .initialization import initialize_from_pretrained
from .transfer import TARGET_KERNEL_RMS, rescale_kernel

KERAS_DEFAULT_LEARNING_RATE = 1e-3
# A Keras optimizer has one learning rate for all layers. Batch normalization cancels a kernel's
# scale, so at this RMS, Adam's default rate changes pretrained kernels as slowly as train.py does.
KERAS_KERNEL_RMS = TARGET_KERNEL_RMS * KERAS_DEFAULT_LEARNING_RATE / TRANSFER_LEARNING_RATE


def create_keras_model(config: TrainConfig, class_names: tuple[str, ...] | None) -> Yolo:
    """Create the model that `config` describes. `class_names` defaults to the pretrained ones."""
    pretrained_model = load_initial_weights(config)
    base_config = None
    if pretrained_model is not None:
        base_config = pretrained_model.model_config
        class_names = class_names or base_config.class_names
    elif config.cfg:
        base_config = read_cfg_model_config(config.cfg)
    assert class_names
    model_config = build_model_config(config, class_names, base_config)
    _check_grid_options(config, model_config)
    if base_config:  # its training images must not become validation images
        model_config = replace(model_config, split_record=base_config.split_record)

    precision = select_precision() if config.precision == "auto" else config.precision
    # float16 would need a scaled loss, which a custom training loop does not have.
    with use_precision("float32" if precision == "float16" else precision):
        model = initialize_from_pretrained(
            model_config, pretrained_model, class_mapping=(), seed=config.seed
        )
    _prepare_for_fine_tuning(model)
    return model


def _check_grid_options(config: TrainConfig, model_config: ModelConfig) -> None:
    for name in ("grid", "predictors"):
        value = getattr(config, name)
        if value and not model_config.has_option(name):
            raise YoloError(f"{name}={value} does not apply to {model_config.head_spec.title}")


def _prepare_for_fine_tuning(model: Yolo) -> None:
    """Apply train.py's rules for pretrained layers. None changes the model's predictions."""
    pretrained_layers = model.weighted_layers[: model.pretrained_layer_count]
    for layer in pretrained_layers:
        rescale_kernel(layer, KERAS_KERNEL_RMS)
        if is_transformer_layer(layer):  # the head's learning rate would destroy its features
            layer.trainable = False
    if not model.model_config.has_convolutional_output:
        return
    for layer in flatten_layers(pretrained_layers):
        if isinstance(layer, ConvBlock):
            layer.momentum = 1
    if has_gpu() or not pretrained_layers:
        return
    for layer in pretrained_layers[: count_high_resolution_layers(model)]:
        layer.trainable = False
    for layer in pretrained_layers:
        for weight in layer.weights:
            if is_huge_kernel(weight) and not is_output_layer(layer):
                weight.trainable = False
