"""YOLOv1's layers with separate weights per position, which fix the input size.

Model files depend on the class names `DenseBlock` and `LocalBlock`.
"""

import math
from typing import Any

from ..utils.framework import tf
from .blocks import ACTIVATIONS, ConvBlock, Shape
from .convolution import im2col, pad_spatially

# Adam changes every weight by about the learning rate, so an output changes by that times its
# fan-in. No batch normalization cancels this here, so a larger fan-in lowers the learning rate.
MAX_FAN_IN_AT_FULL_RATE = 100


class DenseBlock(ConvBlock):
    """A fully connected layer on a feature map, flattened channel first: [N, 1, 1, filters]."""

    def __init__(self, filters: int, dropout: float = 0, **kwargs: Any) -> None:
        """`dropout` is the dropout rate of its inputs."""
        super().__init__(filters, **{"size": 1, "batch_norm": False, **kwargs})
        self.dropout = dropout

    @property
    def lr_multiplier(self) -> float:
        return min(1, MAX_FAN_IN_AT_FULL_RATE / self.kernel.shape[0])

    def get_weight_shapes(self, input_shape: Shape) -> tuple[Shape, Shape]:
        return (math.prod(input_shape[1:]), self.filters), (self.filters,)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape[0], 1, 1, self.filters

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        if training and self.dropout:
            # The input determines the seed, so a resumed run has no random state to restore.
            seed = tf.bitcast(tf.reduce_sum(tf.cast(x, tf.float32)), tf.int32)
            x = tf.nn.experimental.stateless_dropout(x, self.dropout, [seed, 0])
        return super().call(x, training)

    def apply_kernel(self, x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        flattened = tf.reshape(tf.transpose(x, [0, 3, 1, 2]), [-1, kernel.shape[0]])
        return tf.reshape(flattened @ tf.cast(kernel, x.dtype), [-1, 1, 1, self.filters])


class LocalBlock(ConvBlock):
    """A locally connected layer: a 3x3 convolution with a kernel and a bias per position."""

    def __init__(self, filters: int, **kwargs: Any) -> None:
        super().__init__(filters, size=3, batch_norm=False, **kwargs)

    @property
    def lr_multiplier(self) -> float:
        return min(1, MAX_FAN_IN_AT_FULL_RATE / math.prod(self.kernel.shape[1:4]))

    def get_weight_shapes(self, input_shape: Shape) -> tuple[Shape, Shape]:
        _, rows, columns, channels = input_shape
        return (rows * columns, 3, 3, channels, self.filters), (rows, columns, self.filters)

    def get_fused_weights(self) -> tuple[tf.Tensor, tf.Tensor]:
        position_count = self.kernel.shape[0]
        return tf.reshape(self.kernel, [position_count, -1, self.filters]), self.bias.value

    def apply_fused(self, x: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
        patches = im2col(pad_spatially(x, 1), 3)
        patches = tf.reshape(patches, [-1, *kernel.shape[:2]])  # [N, positions, fan-in]
        outputs = tf.transpose(patches, [1, 0, 2]) @ tf.cast(kernel, x.dtype)
        outputs = tf.reshape(tf.transpose(outputs, [1, 0, 2]), [-1, *bias.shape])
        return ACTIVATIONS[self.activation](outputs + tf.cast(bias, x.dtype))
