"""Backbones: functions from RGB images [N, H, W, 3] in 0..1 to feature maps by stride.

The feature map at stride s is [N, H / s, W / s, channels]. A backbone may use any Keras layer.
"""

from collections.abc import Callable
from typing import NamedTuple

from .common import FeatureMaps, Tensor, conv, depthwise_conv, max_pool, residual_block
from .layers.blocks import ConvBlock, ImageNetNormalization, Shortcut

RESNET18_BLOCK_COUNTS = (2, 2, 2, 2)  # of the stages at strides 4, 8, 16 and 32
RESNET50_BLOCK_COUNTS = (3, 4, 6, 3)


class InvertedBottleneck(NamedTuple):
    """A block of MobileNetV4. A kernel size of 0 omits that depthwise convolution."""

    start_kernel_size: int
    middle_kernel_size: int
    expansion: int
    filters: int
    stride: int = 1


MOBILENETV4_SMALL_STAGES = {
    16: (
        InvertedBottleneck(5, 5, expansion=3, filters=96, stride=2),
        *[InvertedBottleneck(0, 3, expansion=2, filters=96)] * 4,
        InvertedBottleneck(3, 0, expansion=4, filters=96),
    ),
    32: (
        InvertedBottleneck(3, 3, expansion=6, filters=128, stride=2),
        InvertedBottleneck(5, 5, expansion=4, filters=128),
        InvertedBottleneck(0, 5, expansion=4, filters=128),
        InvertedBottleneck(0, 5, expansion=3, filters=128),
        *[InvertedBottleneck(0, 3, expansion=4, filters=128)] * 2,
    ),
}


def build_darknet53(image: Tensor) -> FeatureMaps:
    """Build Darknet-53 without its classifier. Each stage halves the height and width."""
    x = conv(image, 32, 3)
    features = {}
    stages = [(2, 64, 1), (4, 128, 2), (8, 256, 8), (16, 512, 8), (32, 1024, 4)]
    for stride, filters, block_count in stages:
        x = conv(x, filters, 3, stride=2)
        for _ in range(block_count):
            x = residual_block(x)
        features[stride] = x
    return features


def build_darknet_tiny(image: Tensor, last_pool_stride: int = 1) -> FeatureMaps:
    """Build the backbone of Tiny YOLO: seven convolutions with max pooling between them."""
    x = conv(image, 16, 3)
    features = {}
    for stride, filters in [(2, 32), (4, 64), (8, 128), (16, 256), (32, 512)]:
        x = max_pool(x, 2, stride=2)
        x = conv(x, filters, 3)
        features[stride] = x
    x = max_pool(x, 2, last_pool_stride)
    features[32 * last_pool_stride] = conv(x, 1024, 3)
    return features


def build_darknet_tiny_v1(image: Tensor) -> FeatureMaps:
    """Build YOLOv1's variant of the tiny backbone, which ends at stride 64."""
    return build_darknet_tiny(image, last_pool_stride=2)


def build_extraction(image: Tensor) -> FeatureMaps:
    """Build Extraction: the first 20 of YOLOv1's 24 convolutions, which the paper pretrains."""
    x = conv(image, 64, 7, stride=2)
    x = max_pool(x, 2, stride=2)
    x = conv(x, 192, 3)
    features = {4: x}
    stages = [(8, [256, 512]), (16, [512, 512, 512, 512, 1024]), (32, [1024, 1024])]
    for stride, block_filters in stages:
        x = max_pool(x, 2, stride=2)
        for filters in block_filters:
            x = conv(x, filters // 2, 1)
            x = conv(x, filters, 3)
        features[stride] = x
    return features


def build_resnet18(image: Tensor) -> FeatureMaps:
    """Build ResNet-18 without its classifier."""
    return _build_resnet(image, RESNET18_BLOCK_COUNTS, _build_basic_residual)


def build_resnet50(image: Tensor) -> FeatureMaps:
    """Build ResNet-50 without its classifier."""
    return _build_resnet(image, RESNET50_BLOCK_COUNTS, _build_bottleneck_residual)


def _build_resnet(
    image: Tensor,
    block_counts: tuple[int, ...],
    build_residual: Callable[[Tensor, int, int], Tensor],
) -> FeatureMaps:
    x = ImageNetNormalization()(image)
    x = ConvBlock(64, 7, stride=2, activation="relu")(x)
    x = max_pool(x, 3, stride=2)
    features = {}
    stages = [(4, 64), (8, 128), (16, 256), (32, 512)]
    for (stride, filters), block_count in zip(stages, block_counts, strict=True):
        for block_index in range(block_count):
            block_stride = 2 if block_index == 0 and stride > 4 else 1
            residual = build_residual(x, filters, block_stride)
            if residual.shape[-1] != x.shape[-1]:
                x = ConvBlock(residual.shape[-1], 1, block_stride, activation="linear")(x)
            x = Shortcut("relu")([residual, x])
        features[stride] = x
    return features


def _build_basic_residual(x: Tensor, filters: int, stride: int) -> Tensor:
    x = ConvBlock(filters, 3, stride, activation="relu")(x)
    return ConvBlock(filters, 3, activation="linear")(x)


def _build_bottleneck_residual(x: Tensor, filters: int, stride: int) -> Tensor:
    x = ConvBlock(filters, 1, activation="relu")(x)
    x = ConvBlock(filters, 3, stride, activation="relu")(x)
    return ConvBlock(4 * filters, 1, activation="linear")(x)


def build_mobilenetv4_small(image: Tensor) -> FeatureMaps:
    """Build MobileNetV4-Conv-Small without its classifier."""
    x = ImageNetNormalization()(image)
    x = ConvBlock(32, 3, stride=2, activation="relu")(x)
    features = {}
    for stride, expanded_filters, filters in [(4, 32, 32), (8, 96, 64)]:
        x = ConvBlock(expanded_filters, 3, stride=2, activation="relu")(x)
        x = ConvBlock(filters, 1, activation="relu")(x)
        features[stride] = x
    for stride, blocks in MOBILENETV4_SMALL_STAGES.items():
        for block in blocks:
            x = _build_inverted_bottleneck(x, block)
        features[stride] = x
    features[32] = ConvBlock(960, 1, activation="relu")(x)
    return features


def _build_inverted_bottleneck(x: Tensor, block: InvertedBottleneck) -> Tensor:
    """Expand the channels and project them back, with depthwise convolutions before and between."""
    residual = x
    if block.start_kernel_size:
        residual = depthwise_conv(residual, block.start_kernel_size, activation="linear")
    residual = ConvBlock(block.expansion * x.shape[-1], 1, activation="relu")(residual)
    if block.middle_kernel_size:
        residual = depthwise_conv(residual, block.middle_kernel_size, block.stride, "relu")
    residual = ConvBlock(block.filters, 1, activation="linear")(residual)
    return residual if block.stride > 1 else Shortcut()([residual, x])
