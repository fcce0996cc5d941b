"""YOLOv1: the prediction layers on top of a backbone, and the decoding of their outputs.

Shapes use N images, S rows and S columns of grid cells, B predictors per cell, and K classes.
"""

from typing import NamedTuple

import numpy as np

from .common import FeatureMaps, Tensor, conv, get_coarsest_feature_map, output_conv
from .layers.dense import DenseBlock
from .layers.resampling import Resample
from .structures.model_config import FIRST_CLASS_INDEX, OBJECTNESS_INDEX, ModelConfig
from .utils.framework import tf
from .yolov3 import build_spatial_pyramid_pooling


class _GridGeometry(NamedTuple):
    cell_indices: np.ndarray  # [S, S, 1, 2]: column and row
    cell_size: np.ndarray  # width and height in input pixels
    input_size: np.ndarray


def build_head(features: FeatureMaps, output_channels: list[int]) -> list[Tensor]:
    """Build the paper's head. It is dense, so every output depends on the whole image.

    Args:
        features: The backbone's feature maps, of which the coarsest is used.
        output_channels: One entry, S x S x (B x 5 + K).

    Returns:
        One raw output, [N, 1, 1, S x S x (B x 5 + K)].
    """
    x = get_coarsest_feature_map(features)
    for stride in (1, 2, 1, 1):
        x = conv(x, 1024, 3, stride)
    x = DenseBlock(4096)(x)
    return [build_output_layer(x, output_channels[0], dropout=0.5)]


def build_tiny_head(features: FeatureMaps, output_channels: list[int]) -> list[Tensor]:
    """Like `build_head`, with one convolution and no hidden dense layer."""
    x = conv(get_coarsest_feature_map(features), 256, 3)
    return [build_output_layer(x, output_channels[0])]


def build_resnet_head(features: FeatureMaps, output_channels: list[int]) -> list[Tensor]:
    """Like `build_tiny_head`, for a backbone that ends at stride 32 instead of 64."""
    x = conv(get_coarsest_feature_map(features), 512, 3, stride=2)
    x = conv(x, 256, 3)
    return [build_output_layer(x, output_channels[0])]


def build_convolutional_head(
    features: FeatureMaps, output_channels: list[int], grid_size: int, filters: int = 256
) -> list[Tensor]:
    """Build a head whose cells share one output layer. It needs far less data than a dense one.

    Args:
        features: The backbone's feature maps, of which the coarsest is used.
        output_channels: One entry, B x 5 + K.
        grid_size: S. No weight depends on it, or on the input size.
        filters: The width of the hidden layers.

    Returns:
        One raw output, [N, S, S, B x 5 + K].
    """
    x = conv(get_coarsest_feature_map(features), filters, 1)
    # A strided convolution retains the position within a cell, which pooling would discard.
    if x.shape[1] != 2 * grid_size:
        x = Resample(2 * grid_size)(x)
    x = conv(x, filters, 3)
    x = conv(x, filters, 3, stride=2)
    x = build_spatial_pyramid_pooling(x)  # on a 7 x 7 grid, the receptive field is the whole image
    x = conv(x, filters, 3)
    x = conv(x, filters, 3)
    return [output_conv(x, output_channels[0])]


def build_output_layer(x: Tensor, channels: int, dropout: float = 0) -> Tensor:
    return DenseBlock(channels, dropout, activation="linear", is_output_layer=True)(x)


def get_output_layout(model_config: ModelConfig) -> np.ndarray:
    """Return the output index of each predictor's x, y, √w, √h, confidence and class scores.

    Darknet stores all class scores first, then the confidences, then the boxes. The predictors of
    a cell share its class scores, so a cell can detect only one class.

    Returns:
        Indices [S, S, B, 5 + K], or [1, 1, B, 5 + K] if the cells share the output layer.
    """
    assert model_config.grid
    grid_size = 1 if model_config.has_shared_output_layer else model_config.grid.side
    predictor_count = model_config.grid.predictors
    class_count = len(model_config.class_names)
    block_sizes = grid_size**2 * np.array([class_count, predictor_count, 4 * predictor_count])
    indices = np.arange(block_sizes.sum(), dtype=np.int32)
    classes, confidences, boxes = np.split(indices, block_sizes.cumsum()[:2])

    classes = classes.reshape(grid_size, grid_size, 1, class_count).repeat(predictor_count, axis=2)
    confidences = confidences.reshape(grid_size, grid_size, predictor_count, 1)
    boxes = boxes.reshape(grid_size, grid_size, predictor_count, 4)
    return np.concatenate([boxes, confidences, classes], axis=-1)


def get_output_channel_indices(model_config: ModelConfig) -> list[np.ndarray]:
    """Return, for the one output layer, the outputs of each predictor: [predictors, 5 + K]."""
    values_per_predictor = FIRST_CLASS_INDEX + len(model_config.class_names)
    return [get_output_layout(model_config).reshape(-1, values_per_predictor)]


def get_bias_prior(class_count: int) -> list[float]:
    """Return an untrained predictor's outputs: centered, a quarter of the image, confidence 0."""
    class_priors = [1 / class_count] * class_count
    return [0.5, 0.5, 0.5, 0.5, 0.0, *class_priors]


def split_predictors(raw_output: tf.Tensor, model_config: ModelConfig) -> tf.Tensor:
    """Rearrange the raw output to float32 [N, S, S, B, 5 + K]."""
    outputs = tf.cast(raw_output, tf.float32)
    layout = get_output_layout(model_config)
    if model_config.has_shared_output_layer:
        return tf.gather(outputs, layout[0, 0], axis=3)
    return tf.gather(tf.reshape(outputs, [-1, raw_output.shape[-1]]), layout, axis=1)


def encode_boxes(cxcywh: tf.Tensor, model_config: ModelConfig) -> tf.Tensor:
    """Convert boxes in input pixels, [N, S, S, B, 4], to regression targets of the same shape.

    The center is an offset within the cell. The size is the square root of a fraction of the
    image, so that an error in a small box costs more than the same error in a large box.
    """
    geometry = _get_grid_geometry(model_config)
    offset_in_cell = cxcywh[..., :2] / geometry.cell_size - geometry.cell_indices
    sqrt_size = tf.sqrt(cxcywh[..., 2:] / geometry.input_size)
    return tf.concat([offset_in_cell, sqrt_size], axis=-1)


def decode_boxes(outputs: tf.Tensor, model_config: ModelConfig) -> tf.Tensor:
    """Invert `encode_boxes`: return center x, center y, width and height, [N, S, S, B, 4]."""
    geometry = _get_grid_geometry(model_config)
    center = (outputs[..., :2] + geometry.cell_indices) * geometry.cell_size
    size = tf.square(outputs[..., 2:4]) * geometry.input_size
    return tf.concat([center, size], axis=-1)


def decode_predictions(raw_output: tf.Tensor, model_config: ModelConfig) -> tf.Tensor:
    """Return the box, confidence and class scores of each predictor: [N, S, S, B, 5 + K].

    The scores have no activation, so they can lie slightly outside 0..1.
    """
    outputs = split_predictors(raw_output, model_config)
    boxes = decode_boxes(outputs, model_config)
    return tf.concat([boxes, outputs[..., OBJECTNESS_INDEX:]], axis=-1)


def _get_grid_geometry(model_config: ModelConfig) -> _GridGeometry:
    assert model_config.grid
    grid_size = model_config.grid.side
    input_size = np.array(model_config.get_input_size(), np.float32)
    cell_indices = np.stack(np.meshgrid(range(grid_size), range(grid_size)), axis=-1)
    cell_indices = cell_indices[:, :, np.newaxis].astype(np.float32)
    return _GridGeometry(cell_indices, input_size / grid_size, input_size)
