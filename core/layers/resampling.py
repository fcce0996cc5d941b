"""Resizing a feature map of a fixed size."""

from typing import Any

import numpy as np

from ..utils.framework import keras, tf
from .blocks import Shape


class Resample(keras.layers.Layer):
    """Resizes [N, H, H, channels] to [N, size, size, channels], bilinearly with antialiasing.

    It multiplies by a constant matrix, because TensorFlow's antialiased resize operation is
    supported neither by XLA nor by the export formats.
    """

    def __init__(self, size: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.size = size

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape[0], self.size, self.size, input_shape[-1]

    def build(self, input_shape: Shape) -> None:
        self.input_size = input_shape[1]  # a tensor's static shape may be unknown in `call`

    def call(self, x: tf.Tensor) -> tf.Tensor:
        channels = x.shape[-1]
        matrix = tf.constant(_compute_interpolation_matrix(self.input_size, self.size), x.dtype)
        # Each pass resamples the rows, and swaps them with the columns.
        for column_count in (self.input_size, self.size):
            rows_last = tf.reshape(tf.transpose(x, [0, 2, 3, 1]), [-1, self.input_size])
            resampled = tf.reshape(rows_last @ matrix, [-1, column_count, channels, self.size])
            x = tf.transpose(resampled, [0, 1, 3, 2])
        return x


def _compute_interpolation_matrix(input_size: int, output_size: int) -> np.ndarray:
    """Return the weight of each input position in each output position: [input, output]."""
    scale = input_size / output_size
    input_centers = np.arange(input_size) + 0.5
    output_centers = (np.arange(output_size) + 0.5) * scale
    distances = np.abs(input_centers[:, np.newaxis] - output_centers)
    weights = np.maximum(1 - distances / max(scale, 1), 0)
    return weights / weights.sum(axis=0)
