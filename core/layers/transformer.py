"""The layers of a vision transformer.

Between layers, the tokens are a pair: the patches [N, rows, columns, channels] and the class token
[N, 1, 1, channels]. Layer normalization, GELU and attention are written in the forms that OpenVINO
and LiteRT recognize and replace with one operation each.

Model files depend on the class and attribute names of the layers, and on the order of the weights.
"""

import math
from typing import Any

import numpy as np

from ..utils.framework import keras, tf
from .blocks import Shape

LAYER_NORM_EPSILON = 1e-6
MLP_RATIO = 4  # hidden channels per token channel
BICUBIC_COEFFICIENT = -0.75  # PyTorch's. TensorFlow's resize operation uses -0.5.
BICUBIC_RADIUS = 2


class Linear(keras.layers.Layer):
    """A fully connected layer from [tokens, input_channels] to [tokens, output_channels]."""

    def __init__(self, input_channels: int, output_channels: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        kernel_shape = (input_channels, output_channels)
        self.kernel = self.add_weight(kernel_shape, _create_initializer(), name="kernel")
        self.bias = self.add_weight((output_channels,), "zeros", name="bias")

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return tf.nn.bias_add(tf.matmul(x, self.kernel.value), self.bias.value)


class ChannelNormalization(keras.layers.Layer):
    """Layer normalization without weights: each token gets a mean of 0 and a variance of 1."""

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return tf.cast(_normalize_channels(x), x.dtype)


class LayerNorm(keras.layers.Layer):
    """Layer normalization of [tokens, channels], with a scale and a bias for each channel."""

    def __init__(self, channels: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.scale = self.add_weight((channels,), "ones", autocast=False, name="scale")
        self.bias = self.add_weight((channels,), "zeros", autocast=False, name="bias")

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return tf.cast(_normalize_channels(x) * self.scale.value + self.bias.value, x.dtype)


class PatchEmbedding(keras.layers.Layer):
    """Maps images [N, H, W, 3] to the patch tokens and the class token.

    Attributes:
        patch_size: The height and width of a patch, which must divide H and W.
        grid_size: The rows and columns of the stored position embedding. It is interpolated to
            those of the patches.
    """

    def __init__(self, channels: int, patch_size: int, grid_size: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.channels = channels
        self.patch_size = patch_size
        self.grid_size = grid_size
        self.class_token = self.add_weight((channels,), _create_initializer(), name="class_token")
        self.position_embedding = self.add_weight(
            (grid_size, grid_size, channels),
            _create_initializer(),
            autocast=False,
            name="position_embedding",
        )
        self.projection = Linear(patch_size * patch_size * 3, channels, dtype=self.dtype_policy)
        self.built = True

    def compute_output_shape(self, input_shape: Shape) -> list[Shape]:
        batch_size, height, width, _ = input_shape
        rows = height and height // self.patch_size
        columns = width and width // self.patch_size
        return [(batch_size, rows, columns, self.channels), (batch_size, 1, 1, self.channels)]

    def call(self, images: tf.Tensor) -> list[tf.Tensor]:
        batch_size, height, width = tf.unstack(tf.shape(images)[:3])
        rows = height // self.patch_size
        columns = width // self.patch_size
        # Each patch becomes one vector, ordered by row, column and channel.
        pixels = tf.reshape(images, [-1, self.patch_size, columns, self.patch_size * 3])
        pixels = tf.reshape(tf.transpose(pixels, [0, 2, 1, 3]), [-1, self.patch_size**2 * 3])
        patches = tf.reshape(self.projection(pixels), [batch_size, rows, columns, self.channels])
        positions = resize_bicubic(self.position_embedding.value, rows, columns)

        class_token = tf.reshape(self.class_token.value, [1, 1, 1, self.channels])
        class_token = tf.tile(class_token, [batch_size, 1, 1, 1])
        return [patches + tf.cast(positions, patches.dtype), class_token]


class TransformerBlock(keras.layers.Layer):
    """Self-attention, then an MLP, each with layer normalization first and a skip connection.

    It maps the list of the patch tokens and the class token to a list of the same shapes.
    """

    def __init__(self, channels: int, head_count: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.channels = channels
        self.head_count = head_count
        self.attention_norm = LayerNorm(channels, dtype=self.dtype_policy)
        self.query_key_value = Linear(channels, 3 * channels, dtype=self.dtype_policy)
        self.attention_output = Linear(channels, channels, dtype=self.dtype_policy)
        self.mlp_norm = LayerNorm(channels, dtype=self.dtype_policy)
        self.mlp_hidden = Linear(channels, MLP_RATIO * channels, dtype=self.dtype_policy)
        self.mlp_output = Linear(MLP_RATIO * channels, channels, dtype=self.dtype_policy)
        self.built = True

    def compute_output_shape(self, input_shapes: list[Shape]) -> list[Shape]:
        return input_shapes

    def call(self, inputs: list[tf.Tensor]) -> list[tf.Tensor]:
        patches, class_token = inputs
        batch_size, rows, columns = tf.unstack(tf.shape(patches)[:3])
        sequence_shape = [batch_size, -1, self.channels]
        sequences = [tf.reshape(tokens, sequence_shape) for tokens in inputs]
        # With the batch flattened, each linear layer is a single matrix product.
        x = tf.reshape(tf.concat(sequences, axis=1), [-1, self.channels])

        x += self._apply_attention(self.attention_norm(x), batch_size)
        x += self.mlp_output(_apply_gelu(self.mlp_hidden(self.mlp_norm(x))))

        x = tf.reshape(x, sequence_shape)
        patches = tf.reshape(x[:, :-1], [batch_size, rows, columns, self.channels])
        class_token = tf.reshape(x[:, -1:], [batch_size, 1, 1, self.channels])
        return [patches, class_token]

    def count_attention_flops(self, patch_count: int) -> int:
        """Count the multiplications and additions of the two products that involve no kernel."""
        return 4 * (patch_count + 1) ** 2 * self.channels

    def _apply_attention(self, x: tf.Tensor, batch_size: tf.Tensor) -> tf.Tensor:
        """Apply multi-head attention within each image to [N x tokens, channels]."""
        head_channels = self.channels // self.head_count
        heads_shape = [batch_size, -1, self.head_count, head_channels]
        query, key, value = (
            tf.transpose(tf.reshape(part, heads_shape), [0, 2, 1, 3])
            for part in tf.split(self.query_key_value(x), 3, axis=1)
        )
        # Scaling the query rather than the product keeps the logits within float16's range.
        logits = tf.matmul(query * head_channels**-0.5, key, transpose_b=True)
        probabilities = tf.cast(tf.nn.softmax(tf.cast(logits, tf.float32)), x.dtype)
        heads = tf.transpose(tf.matmul(probabilities, value), [0, 2, 1, 3])
        return self.attention_output(tf.reshape(heads, [-1, self.channels]))


def is_transformer_layer(layer: keras.Layer) -> bool:
    """Return whether any Keras layer is one of the weighted layers of a vision transformer."""
    return isinstance(layer, PatchEmbedding | TransformerBlock)


def resize_bicubic(grid: tf.Tensor, rows: tf.Tensor, columns: tf.Tensor) -> tf.Tensor:
    """Resize as PyTorch's `interpolate` does, by two matrix products, which every runtime has.

    Args:
        grid: float32 [source rows, source columns, channels], with a static shape.
        rows: The rows of the result, as an int32 scalar.
        columns: The columns of the result, as an int32 scalar.

    Returns:
        [rows, columns, channels].
    """
    source_rows, source_columns, channels = grid.shape
    grid = _build_bicubic_matrix(source_rows, rows) @ tf.reshape(grid, [source_rows, -1])
    grid = tf.transpose(tf.reshape(grid, [rows, source_columns, channels]), [1, 0, 2])
    grid = _build_bicubic_matrix(source_columns, columns) @ tf.reshape(grid, [source_columns, -1])
    return tf.transpose(tf.reshape(grid, [columns, rows, channels]), [1, 0, 2])


def _build_bicubic_matrix(source_length: int, target_length: tf.Tensor) -> tf.Tensor:
    """Return the weight of each source cell in each target cell: [target_length, source_length]."""
    padded_indices = np.arange(-BICUBIC_RADIUS, source_length + BICUBIC_RADIUS, dtype=np.int32)
    # The centers are integers in a common unit, so that a bfloat16 runtime cannot round them.
    source_centers = tf.constant(2 * padded_indices + 1) * target_length
    target_centers = (2 * tf.range(target_length) + 1) * source_length
    offsets = tf.cast(target_centers[:, tf.newaxis] - source_centers, tf.float32)
    distances = tf.abs(offsets) / tf.cast(2 * target_length, tf.float32)

    # Keys's cubic kernel has two pieces. Each is zero at the bounds where it is clamped.
    inner = tf.minimum(distances, 1)
    outer = tf.minimum(tf.maximum(distances, 1), BICUBIC_RADIUS)
    weights = (inner - 1) * ((BICUBIC_COEFFICIENT + 2) * inner * inner - inner - 1)
    weights += BICUBIC_COEFFICIENT * (outer - 1) * tf.square(outer - 2)
    # The cells beyond the border repeat the one at the border.
    source_indices = padded_indices.clip(0, source_length - 1)
    return weights @ np.eye(source_length, dtype=np.float32)[source_indices]


def _normalize_channels(x: tf.Tensor) -> tf.Tensor:
    """Standardize the last axis in float32, because the squares can overflow float16."""
    x = tf.cast(x, tf.float32)
    axes = [x.shape.rank - 1]  # OpenVINO's fusion fails on a scalar axis
    centered = x - tf.reduce_mean(x, axes, keepdims=True)
    variance = tf.reduce_mean(tf.square(centered), axes, keepdims=True)
    return centered / tf.sqrt(variance + LAYER_NORM_EPSILON)


def _apply_gelu(x: tf.Tensor) -> tf.Tensor:
    return x * 0.5 * (tf.math.erf(x * math.sqrt(0.5)) + 1)


def _create_initializer() -> keras.Initializer:
    """Return the usual standard deviation of 0.02, in the distribution that is fastest to draw."""
    limit = 0.02 * math.sqrt(3)
    return keras.initializers.RandomUniform(-limit, limit)
