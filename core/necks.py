"""YOLOv3's prediction layers for the backbones that come without a pretrained head.

They are much smaller than those of `yolov3.build_fpn_heads`, so that a CPU can train them.
"""

from collections.abc import Callable

from .common import FeatureMaps, Tensor, concatenate, conv, depthwise_conv, output_conv, upsample
from .layers.blocks import PixelShuffle
from .yolov3 import build_spatial_pyramid_pooling, upsample_and_concat

VIT_FILTERS = 160  # at strides 32 and 16
VIT_FINE_FILTERS = 64  # at stride 8


def build_vit_heads(features: FeatureMaps, output_channels: list[int]) -> list[Tensor]:
    """Predict at strides 32, 16 and 8 from the single feature map of a vision transformer.

    Args:
        features: The backbone's feature map at stride 16.
        output_channels: A x (5 + K) for each scale.

    Returns:
        The raw outputs [N, R, C, A x (5 + K)] for large, medium and small objects.
    """
    projected = conv(features[16], VIT_FILTERS, 1)
    x = conv(projected, VIT_FILTERS, 3, stride=2)
    x = build_spatial_pyramid_pooling(x)
    x = _apply_dense_conv(_apply_dense_conv(x))
    large_objects = output_conv(x, output_channels[0])

    x = conv(concatenate(upsample(x), projected), VIT_FILTERS, 1)
    x = _apply_dense_conv(_apply_dense_conv(x))
    medium_objects = output_conv(x, output_channels[1])

    # Each token predicts its four quarters. Upsampling would give them identical features.
    x = conv(concatenate(x, projected), 4 * VIT_FINE_FILTERS, 1)
    x = _apply_dense_conv(PixelShuffle()(x))
    small_objects = output_conv(x, output_channels[2])
    return [large_objects, medium_objects, small_objects]


def build_resnet_heads(features: FeatureMaps, output_channels: list[int]) -> list[Tensor]:
    """Like `build_spp_heads`, but narrow and shallow enough to train from scratch on a CPU."""
    return _build_light_heads(features, output_channels, (256, 128, 96), _apply_dense_conv)


def build_mobile_heads(features: FeatureMaps, output_channels: list[int]) -> list[Tensor]:
    """Like `build_resnet_heads`, with depthwise separable convolutions."""
    return _build_light_heads(features, output_channels, (128, 96, 48), _apply_separable_conv)


def _build_light_heads(
    features: FeatureMaps,
    output_channels: list[int],
    filter_counts: tuple[int, int, int],
    apply_spatial_conv: Callable[[Tensor], Tensor],
) -> list[Tensor]:
    """Apply one 1x1 and two spatial convolutions at each of the strides 32, 16 and 8."""
    x = features[32]
    outputs = []
    for stride, filters, channels in zip((32, 16, 8), filter_counts, output_channels, strict=True):
        if stride == 32:
            x = build_spatial_pyramid_pooling(conv(x, filters, 1))
        else:
            x = conv(upsample_and_concat(x, features[stride]), filters, 1)
        x = apply_spatial_conv(x)
        outputs.append(output_conv(apply_spatial_conv(x), channels))
    return outputs


def _apply_dense_conv(x: Tensor) -> Tensor:
    return conv(x, x.shape[-1], 3)


def _apply_separable_conv(x: Tensor) -> Tensor:
    return conv(depthwise_conv(x, 3), x.shape[-1], 1)
