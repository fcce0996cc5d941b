"""The building blocks of the networks. Tensors are [batch, height, width, channels]."""

from .layers.blocks import ConvBlock, MaxPool, Shortcut, Upsample
from .utils.framework import keras

type Tensor = keras.KerasTensor
type FeatureMaps = dict[int, Tensor]  # by stride: the input pixels per feature map cell


def conv(x: Tensor, filters: int, kernel_size: int, stride: int = 1) -> Tensor:
    """Apply a convolution, batch normalization and leaky ReLU."""
    return ConvBlock(filters, kernel_size, stride)(x)


def depthwise_conv(
    x: Tensor, kernel_size: int, stride: int = 1, activation: str = "leaky"
) -> Tensor:
    """Convolve each channel separately, then apply batch normalization and `activation`."""
    channels = x.shape[-1]
    return ConvBlock(channels, kernel_size, stride, groups=channels, activation=activation)(x)


def output_conv(x: Tensor, channels: int) -> Tensor:
    """Apply a linear 1x1 convolution with a bias, whose outputs are the raw predictions."""
    return ConvBlock(channels, 1, activation="linear", batch_norm=False, is_output_layer=True)(x)


def residual_block(x: Tensor) -> Tensor:
    """Reduce to half of the channels, expand again, and add the result to the input."""
    channels = x.shape[-1]
    residual = conv(x, channels // 2, 1)
    residual = conv(residual, channels, 3)
    return Shortcut()([residual, x])


def max_pool(x: Tensor, pool_size: int, stride: int) -> Tensor:
    """Apply max pooling with Darknet's padding."""
    return MaxPool(pool_size, stride)(x)


def upsample(x: Tensor) -> Tensor:
    """Double the height and width by nearest-neighbor interpolation."""
    return Upsample()(x)


def concatenate(*tensors: Tensor) -> Tensor:
    """Concatenate along the channel axis."""
    return keras.layers.Concatenate()(list(tensors))


def get_coarsest_feature_map(features: FeatureMaps) -> Tensor:
    return features[max(features)]
