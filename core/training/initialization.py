"""The initial model of a new run."""

import logging

from ..data.box_sizes import compute_box_sizes
from ..data.detection_dataset import DetectionDataset
from ..layers.blocks import is_output_layer
from ..model import Yolo, create_model
from ..structures.classes import match_classes
from ..structures.model_config import ModelConfig
from ..utils.errors import YoloError
from .anchors import fit_anchors
from .config import TrainConfig
from .transfer import (
    ClassMapping,
    format_class_transfer,
    replace_anchors,
    rescale_kernel,
    transfer_weights,
)

log = logging.getLogger(__name__)


def initialize_from_pretrained(
    model_config: ModelConfig, pretrained_model: Yolo | None, class_mapping: ClassMapping, seed: int
) -> Yolo:
    """Return a new model whose first `pretrained_layer_count` layers are `pretrained_model`'s.

    Args:
        model_config: The model to create.
        pretrained_model: None trains from scratch.
        class_mapping: See `transfer_weights`.
        seed: Initializes the layers that are not transferred.
    """
    model = create_model(model_config, seed)
    if pretrained_model is None:
        log.info(
            "Training from scratch. Pretrained --weights, such as yolov3-coco, converge faster."
        )
        _log_resized_output_layers(model_config)
        return model
    pretrained_config = pretrained_model.model_config
    class_mapping = class_mapping or match_classes(
        model_config.class_names, pretrained_config.class_names
    )
    transferred_count = transfer_weights(pretrained_model, model, class_mapping)
    if not transferred_count:
        raise YoloError(
            f"--weights ({pretrained_config.architecture}) has no pretrained layer that matches "
            f"--model {model_config.architecture}. Omit --model, or use other --weights."
        )
    if not model.is_fully_pretrained:
        log.info(
            "The first %d of %d layers are initialized from --weights, and the others randomly.",
            transferred_count,
            len(model.weighted_layers),
        )
    has_pretrained_output = any(map(is_output_layer, model.weighted_layers[:transferred_count]))
    if not has_pretrained_output:
        _log_resized_output_layers(model_config)
    elif pretrained_config.class_names != model_config.class_names:
        log.info(format_class_transfer(pretrained_config, class_mapping))
    return model


def _log_resized_output_layers(model_config: ModelConfig) -> None:
    darknet_config = model_config.darknet_config
    class_count = len(model_config.class_names)
    if darknet_config and darknet_config.class_count != class_count:
        log.info(
            "The .cfg has classes=%d. Its output layers are resized for %d classes.",
            darknet_config.class_count,
            class_count,
        )


def prepare_model(model: Yolo, config: TrainConfig, dataset: DetectionDataset) -> Yolo:
    """Apply `rescale_kernels` and `fit_anchors`. Neither changes the model's predictions."""
    if config.rescale_kernels:
        for layer in model.weighted_layers[config.frozen_layers : model.pretrained_layer_count]:
            rescale_kernel(layer)
    if not (config.fit_anchors and model.model_config.head_spec.uses_anchors):
        return model
    box_sizes = compute_box_sizes(dataset.samples, model.model_config)
    anchor_count = sum(map(len, model.model_config.masks))
    return replace_anchors(model, fit_anchors(box_sizes, anchor_count))
