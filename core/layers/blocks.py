"""Darknet's layers in Keras. Tensors are [batch, height, width, channels].

Model files depend on the class name `ConvBlock`, and on the order of its weights.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from ..structures.darknet_cfg import MAX_PARAMETER_COUNT
from ..utils.errors import YoloError
from ..utils.framework import keras, tf
from .convolution import apply_convolution, needs_onednn_batch_workaround

BATCH_NORM_EPSILON = 1e-5  # Darknet's. With Keras's 1e-3, converted weights give other outputs.
# From this size on, scaling a kernel in every training step costs more than scaling its outputs.
MAX_FUSED_KERNEL_PARAMS = 500_000
# Saved runs depend on this value, because the optimizer has no slots for frozen kernels.
HUGE_KERNEL_MIN_PARAMS = 4_000_000

ACTIVATIONS = {
    "linear": lambda x: x,
    "leaky": lambda x: tf.nn.leaky_relu(x, 0.1),
    "relu": tf.nn.relu,
    "relu6": tf.nn.relu6,
    "elu": tf.nn.elu,
    "logistic": tf.sigmoid,
    "tanh": tf.tanh,
    "swish": lambda x: x * tf.sigmoid(x),
    "mish": lambda x: x * tf.tanh(tf.nn.softplus(x)),
}

Shape = tuple[Any, ...]

_parameter_count: ContextVar[int | None] = ContextVar("parameter_count", default=None)


@contextmanager
def limit_parameter_count() -> Iterator[None]:
    """Raise `YoloError` before the kernels built in this block exceed MAX_PARAMETER_COUNT."""
    with _parameter_count.set(0):
        yield


def _reserve_parameters(count: int) -> None:
    previous_count = _parameter_count.get()
    if previous_count is None:
        return
    if previous_count + count > MAX_PARAMETER_COUNT:
        raise YoloError(
            f"The network would have at least {previous_count + count:,} weights, above the limit "
            f"of {MAX_PARAMETER_COUNT:,}. Reduce --size, --grid or the number of classes."
        )
    _parameter_count.set(previous_count + count)


class ConvBlock(keras.layers.Layer):
    """A convolution, then batch normalization or a bias, then an activation.

    A block that is not `trainable` keeps its batch normalization statistics as well as its weights.

    Attributes:
        size: The kernel's height and width.
        is_output_layer: Whether its outputs are the raw predictions of a head.
        momentum: Of the moving statistics. At 1, training normalizes with the stored statistics.
    """

    def __init__(
        self,
        filters: int,
        size: int,
        stride: int = 1,
        groups: int = 1,
        activation: str = "leaky",
        batch_norm: bool = True,
        is_output_layer: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.filters = filters
        self.size = size
        self.stride = stride
        self.groups = groups
        self.activation = activation
        self.batch_norm = batch_norm
        self.is_output_layer = is_output_layer
        self.momentum = 0.9

    @property
    def lr_multiplier(self) -> float:
        """The factor on the kernel's learning rate."""
        return 1

    def get_weight_shapes(self, input_shape: Shape) -> tuple[Shape, Shape]:
        """Return the shapes of the kernel and the bias."""
        kernel_shape = (self.size, self.size, input_shape[-1] // self.groups, self.filters)
        return kernel_shape, (self.filters,)

    def build(self, input_shape: Shape) -> None:
        kernel_shape, bias_shape = self.get_weight_shapes(input_shape)
        _reserve_parameters(math.prod(kernel_shape))

        def add_weight(
            name: str, shape: Shape, initializer: str, trainable: bool = True
        ) -> keras.Variable:
            return self.add_weight(
                shape, initializer, trainable=trainable, autocast=False, name=name
            )

        # Zeros are cheapest, and most models are loaded next. `create_model` draws random kernels.
        self.kernel = add_weight("kernel", kernel_shape, "zeros")
        self.bias = add_weight("bias", bias_shape, "zeros")
        if self.batch_norm:
            self.scale = add_weight("scale", bias_shape, "ones")
            self.mean = add_weight("mean", bias_shape, "zeros", trainable=False)
            self.variance = add_weight("variance", bias_shape, "ones", trainable=False)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return _scale_shape(input_shape, self.filters, 1 / self.stride)

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        if x.shape[0] == 1 and needs_onednn_batch_workaround():
            return self.call(tf.concat([x, x], 0), training)[:1]
        if not (self.batch_norm and training and self.trainable):
            return self.apply_fused(x, *self.get_fused_weights())
        if self.momentum == 1:
            return self._apply_with_stored_statistics(x)
        return self._apply_with_batch_statistics(x)

    def _apply_with_stored_statistics(self, x: tf.Tensor) -> tf.Tensor:
        if math.prod(self.kernel.shape) < MAX_FUSED_KERNEL_PARAMS:
            return self.apply_fused(x, *self.get_fused_weights())
        scale, offset = self._get_bn_scale_and_offset()
        scale = tf.cast(scale, x.dtype)
        offset = tf.cast(offset, x.dtype)
        x = self.apply_kernel(x, self.kernel.value)
        return ACTIVATIONS[self.activation](x * scale + offset)

    def _apply_with_batch_statistics(self, x: tf.Tensor) -> tf.Tensor:
        x = self.apply_kernel(x, self.kernel.value)
        # The fused operation is faster than Keras's BatchNormalization, and needs less memory.
        x, mean, variance = tf.compat.v1.nn.fused_batch_norm(
            x, self.scale, self.bias, epsilon=BATCH_NORM_EPSILON
        )
        self.mean.assign_add((1 - self.momentum) * (mean - self.mean))
        self.variance.assign_add((1 - self.momentum) * (variance - self.variance))
        return ACTIVATIONS[self.activation](x)

    def get_fused_weights(self) -> tuple[tf.Tensor, tf.Tensor]:
        """Return a kernel and a bias with the batch normalization folded into them."""
        if not self.batch_norm:
            return self.kernel.value, self.bias.value
        scale, offset = self._get_bn_scale_and_offset()
        return self.kernel * scale, offset

    def _get_bn_scale_and_offset(self) -> tuple[tf.Tensor, tf.Tensor]:
        scale = self.scale * tf.math.rsqrt(self.variance + BATCH_NORM_EPSILON)
        return scale, self.bias - self.mean * scale

    def apply_fused(self, x: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
        """Apply the block with the weights from `get_fused_weights`."""
        x = self.apply_kernel(x, kernel)
        x = tf.nn.bias_add(x, tf.cast(bias, x.dtype))
        return ACTIVATIONS[self.activation](x)

    def apply_kernel(self, x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        return apply_convolution(x, kernel, self.stride, self.groups)


def is_output_layer(layer: keras.Layer) -> bool:
    """Return whether the outputs of any Keras layer are the raw predictions of a head."""
    return isinstance(layer, ConvBlock) and layer.is_output_layer


def is_huge_kernel(weight: keras.Variable) -> bool:
    """Return whether `--freeze-huge-kernels` applies to a weight."""
    return weight.name == "kernel" and math.prod(weight.shape) >= HUGE_KERNEL_MIN_PARAMS


class Shortcut(keras.layers.Layer):
    """Adds a skip connection, whose channels are zero-padded or truncated to match."""

    def __init__(self, activation: str = "linear", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.activation = activation

    def compute_output_shape(self, input_shapes: list[Shape]) -> Shape:
        return input_shapes[0]

    def call(self, inputs: list[tf.Tensor]) -> tf.Tensor:
        x, skip = inputs
        missing_channels = x.shape[-1] - skip.shape[-1]
        if missing_channels > 0:
            skip = tf.pad(skip, [[0, 0], [0, 0], [0, 0], [0, missing_channels]])
        elif missing_channels < 0:
            skip = skip[..., :missing_channels]
        return ACTIVATIONS[self.activation](x + skip)


class MaxPool(keras.layers.Layer):
    """Darknet's max pooling, which pads by `size` - 1 in total, the smaller half first."""

    def __init__(self, size: int, stride: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.size = size
        self.stride = stride

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return _scale_shape(input_shape, input_shape[-1], 1 / self.stride)

    def call(self, x: tf.Tensor) -> tf.Tensor:
        darknet_padding = (self.size - 1) // 2
        same_padding = max(self.size - self.stride, 0) // 2
        if darknet_padding == same_padding:
            return tf.nn.max_pool2d(x, self.size, self.stride, "SAME")
        return tf.nn.max_pool2d(x, self.size, 1, "SAME")[:, :: self.stride, :: self.stride]


class Upsample(keras.layers.Layer):
    """Multiplies the height and width by `factor`, by nearest-neighbor interpolation."""

    def __init__(self, factor: int = 2, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.factor = factor

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return _scale_shape(input_shape, input_shape[-1], self.factor)

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        # The resize operation is faster in inference runtimes, but XLA has no gradient for it.
        if training:
            return tf.repeat(tf.repeat(x, self.factor, axis=1), self.factor, axis=2)
        return tf.raw_ops.ResizeNearestNeighbor(images=x, size=self.factor * tf.shape(x)[1:3])


class PixelShuffle(keras.layers.Layer):
    """Doubles the height and width, by distributing the channels of each cell over 2 x 2 cells."""

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return _scale_shape(input_shape, input_shape[-1] // 4, 2)

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return tf.nn.depth_to_space(x, 2)


class ChannelSplit(keras.layers.Layer):
    """Splits the channels into `groups` equal parts, and returns part `group_id`."""

    def __init__(self, groups: int, group_id: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.groups = groups
        self.group_id = group_id

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return _scale_shape(input_shape, input_shape[-1] // self.groups)

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return tf.split(x, self.groups, -1)[self.group_id]


class ImageNetNormalization(keras.layers.Layer):
    """Normalizes RGB in 0..1 by ImageNet's channel means and standard deviations."""

    def call(self, x: tf.Tensor) -> tf.Tensor:
        means = (0.485, 0.456, 0.406)
        standard_deviations = (0.229, 0.224, 0.225)
        return (x - means) * [1 / deviation for deviation in standard_deviations]


class RgbToGrayscale(keras.layers.Layer):
    """Converts RGB to one channel with OpenCV's coefficients, which Darknet uses."""

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(x * (0.299, 0.587, 0.114), axis=-1, keepdims=True)


def _scale_shape(input_shape: Shape, channels: int, scale: float = 1) -> Shape:
    """Return `input_shape` with `channels`, and with its known spatial dimensions scaled."""
    batch_size, *spatial_shape, _ = input_shape
    scaled_shape = [length and math.ceil(round(length * scale, 6)) for length in spatial_shape]
    return batch_size, *scaled_shape, channels
