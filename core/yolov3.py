"""YOLOv3: the prediction layers on top of a backbone, and the decoding of their outputs.

Shapes use N images, R rows and C columns of grid cells, A anchors per cell, and K classes.
"""

import math

import numpy as np

from .common import FeatureMaps, Tensor, concatenate, conv, max_pool, output_conv, upsample
from .structures.model_config import (
    FIRST_CLASS_INDEX,
    OBJECTNESS_INDEX,
    DetectionScale,
    ModelConfig,
)
from .utils.framework import tf

MAX_LOG_SIZE = (
    10.0  # 22,000 times the anchor. Without a bound, exp() overflows and the loss is NaN.
)
OBJECTNESS_PRIOR = -4.5  # the logit of 1%. At 50%, the background would dominate the first steps.


def build_fpn_heads(
    features: FeatureMaps, output_channels: list[int], use_spp: bool = False
) -> list[Tensor]:
    """Predict at three scales with a feature pyramid (FPN), from the coarsest to the finest.

    Args:
        features: The backbone's feature maps, including those at strides 32, 16 and 8.
        output_channels: A x (5 + K) for each scale.
        use_spp: Whether to add spatial pyramid pooling at stride 32.

    Returns:
        The raw outputs [N, R, C, A x (5 + K)] for large, medium and small objects.
    """
    x = build_neck_block(features[32], 512, use_spp)
    large_objects = build_prediction_layers(x, output_channels[0])

    x = upsample_and_concat(x, features[16])
    x = build_neck_block(x, 256)
    medium_objects = build_prediction_layers(x, output_channels[1])

    x = upsample_and_concat(x, features[8])
    x = build_neck_block(x, 128)
    small_objects = build_prediction_layers(x, output_channels[2])
    return [large_objects, medium_objects, small_objects]


def build_spp_heads(features: FeatureMaps, output_channels: list[int]) -> list[Tensor]:
    """Like `build_fpn_heads`, with spatial pyramid pooling."""
    return build_fpn_heads(features, output_channels, use_spp=True)


def build_tiny_heads(features: FeatureMaps, output_channels: list[int]) -> list[Tensor]:
    """Predict at strides 32 and 16; with a third entry in `output_channels`, also at stride 8."""
    x = conv(features[32], 256, 1)
    outputs = [build_prediction_layers(x, output_channels[0])]
    finer_scales = [(16, 256), (8, 128)]
    for (stride, filters), channels in zip(finer_scales, output_channels[1:], strict=False):
        x = upsample_and_concat(x, features[stride])
        x = conv(x, filters, 3)
        outputs.append(output_conv(x, channels))
    return outputs


def build_neck_block(x: Tensor, filters: int, use_spp: bool = False) -> Tensor:
    """Apply five convolutions, alternating between 1x1 and 3x3."""
    x = conv(x, filters, 1)
    x = conv(x, 2 * filters, 3)
    x = conv(x, filters, 1)
    if use_spp:
        x = build_spatial_pyramid_pooling(x)
    x = conv(x, 2 * filters, 3)
    return conv(x, filters, 1)


def build_spatial_pyramid_pooling(x: Tensor) -> Tensor:
    """Enlarge the receptive field by combining max pooling at three sizes with the input."""
    pooled = [max_pool(x, pool_size, stride=1) for pool_size in (13, 9, 5)]
    return conv(concatenate(*pooled, x), x.shape[-1], 1)


def upsample_and_concat(coarse: Tensor, fine: Tensor) -> Tensor:
    """Merge a coarse feature map into one of twice its resolution."""
    coarse = conv(coarse, coarse.shape[-1] // 2, 1)
    return concatenate(upsample(coarse), fine)


def build_prediction_layers(x: Tensor, channels: int) -> Tensor:
    x = conv(x, 2 * x.shape[-1], 3)
    return output_conv(x, channels)


def get_output_channel_indices(model_config: ModelConfig) -> list[np.ndarray]:
    """Return, for each scale, the output channels of each anchor: [A, 5 + K]."""
    values_per_anchor = FIRST_CLASS_INDEX + len(model_config.class_names)
    return [
        np.arange(len(scale.anchors) * values_per_anchor).reshape(-1, values_per_anchor)
        for scale in model_config.scales
    ]


def get_bias_prior(class_count: int) -> list[float]:
    """Return an untrained anchor's logits: its own size, centered, with a low objectness."""
    class_priors = [-math.log(class_count)] * class_count
    return [0, 0, 0, 0, OBJECTNESS_PRIOR, *class_priors]


def split_anchors(raw_output: tf.Tensor, scale: DetectionScale) -> tf.Tensor:
    """Reshape a raw output [N, R, C, A x (5 + K)] to float32 logits [N, R, C, A, 5 + K]."""
    shape = tf.shape(raw_output)
    anchor_count = len(scale.anchors)
    values_per_anchor = raw_output.shape[-1] // anchor_count
    logits_shape = [shape[0], shape[1], shape[2], anchor_count, values_per_anchor]
    return tf.reshape(tf.cast(raw_output, tf.float32), logits_shape)


def decode_boxes(logits: tf.Tensor, scale: DetectionScale) -> tf.Tensor:
    """Decode the center as an offset within the grid cell, and the size relative to the anchor.

    Args:
        logits: [N, R, C, A, 4 or more]. The first four values are read.
        scale: The stride and the anchors.

    Returns:
        Center x, center y, width and height in input pixels, [N, R, C, A, 4].
    """
    shape = tf.shape(logits)
    cell_indices = tf.stack(tf.meshgrid(tf.range(shape[2]), tf.range(shape[1])), axis=-1)
    cell_indices = tf.cast(cell_indices[:, :, tf.newaxis], tf.float32)  # [R, C, 1, 2]
    offset_in_cell = tf.sigmoid(logits[..., 0:2])
    if scale.scale_x_y != 1:
        offset_in_cell = (offset_in_cell - 0.5) * scale.scale_x_y + 0.5
    center = (cell_indices + offset_in_cell) * scale.stride

    anchors = tf.constant(scale.anchors, tf.float32)
    if scale.new_coords:
        size = tf.square(2 * tf.sigmoid(logits[..., 2:4])) * anchors
    else:
        size = tf.exp(tf.minimum(logits[..., 2:4], MAX_LOG_SIZE)) * anchors
    return tf.concat([center, size], axis=-1)


def decode_predictions(raw_output: tf.Tensor, scale: DetectionScale) -> tf.Tensor:
    """Return the box, objectness and class probabilities of each anchor: [N, R, C, A, 5 + K]."""
    logits = split_anchors(raw_output, scale)
    boxes = decode_boxes(logits, scale)
    probabilities = tf.sigmoid(logits[..., OBJECTNESS_INDEX:])
    return tf.concat([boxes, probabilities], axis=-1)
