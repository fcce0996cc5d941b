"""Darknet's convolution, with faster gradients for bfloat16 on a CPU."""

import os
from collections.abc import Callable

from ..utils.framework import tf
from ..utils.hardware import has_gpu

# From this input depth on, oneDNN's kernel gradient is 2 to 5 times slower than a matmul.
MATMUL_GRADIENT_MIN_CHANNELS = 256
# A kernel of this size exceeds the CPU cache, so a matmul is faster in all three passes.
MATMUL_MIN_KERNEL_PARAMS = 4_000_000


def apply_convolution(x: tf.Tensor, kernel: tf.Tensor, stride: int, groups: int) -> tf.Tensor:
    """Convolve with a padding of half the kernel size on every side.

    Args:
        x: [N, H, W, channels].
        kernel: [size, size, channels / groups, filters].
        stride: For both spatial axes.
        groups: The number of channel groups that are convolved separately.

    Returns:
        [N, H / stride, W / stride, filters].
    """
    kernel = tf.cast(kernel, x.dtype)
    kernel_size = kernel.shape[0]
    strides = [1, stride, stride, 1]
    padding = "SAME"
    if stride > 1:  # SAME would pad more at the bottom and right
        x = pad_spatially(x, kernel_size // 2)
        padding = "VALID"

    if groups == 1:
        is_deep = kernel_size > 1 and x.shape[-1] >= MATMUL_GRADIENT_MIN_CHANNELS
        if is_deep and x.dtype == tf.bfloat16 and not has_gpu():
            if stride == 1 and kernel.shape.num_elements() >= MATMUL_MIN_KERNEL_PARAMS:
                return _convolve_as_matmul(x, kernel)
            return _convolve_with_matmul_gradient(x, kernel, strides, padding)
        return tf.nn.conv2d(x, kernel, strides, padding)
    if groups == x.shape[-1]:
        kernel = tf.reshape(kernel, [kernel_size, kernel_size, groups, -1])
        return tf.nn.depthwise_conv2d(x, kernel, strides, padding)
    # TensorFlow has no gradient for grouped convolutions on a CPU.
    group_pairs = zip(tf.split(x, groups, -1), tf.split(kernel, groups, -1), strict=True)
    group_outputs = [
        tf.nn.conv2d(group_input, group_kernel, strides, padding)
        for group_input, group_kernel in group_pairs
    ]
    return tf.concat(group_outputs, -1)


def needs_onednn_batch_workaround() -> bool:
    """Return whether a batch of one image must be duplicated.

    On CPUs where oneDNN is off by default, it takes 300 times as long for a batch of one as for a
    batch of two. Constant kernels, as in a frozen graph, are not affected.
    """
    return os.environ.get("TF_ENABLE_ONEDNN_OPTS") == "1" and not has_gpu()


def pad_spatially(x: tf.Tensor, padding: int) -> tf.Tensor:
    """Add `padding` zeros on all four sides of [N, H, W, channels]."""
    return tf.pad(x, [[0, 0], [padding, padding], [padding, padding], [0, 0]])


def im2col(padded: tf.Tensor, kernel_size: int, stride: int = 1) -> tf.Tensor:
    """Extract the patch at each output position of a convolution without padding.

    Returns:
        [N, rows, columns, kernel_size x kernel_size x channels], ordered by row, column, channel.
    """
    shape = tf.shape(padded)
    channels = padded.shape[-1]
    # Slicing the pixel indices and gathering once copies the pixels half as often.
    pixel_indices = tf.reshape(tf.range(shape[1] * shape[2]), shape[1:3])
    slices = [slice(start, start + 1 - kernel_size or None, stride) for start in range(kernel_size)]
    shifted_indices = [pixel_indices[rows, columns] for rows in slices for columns in slices]
    pixels = tf.reshape(padded, [shape[0], -1, channels])
    patches = tf.gather(pixels, tf.stack(shifted_indices, -1), axis=1)
    leading_shape = tf.unstack(tf.shape(patches)[:3])
    return tf.reshape(patches, [*leading_shape, kernel_size * kernel_size * channels])


def _convolve_with_matmul_gradient(
    x: tf.Tensor, kernel: tf.Tensor, strides: list[int], padding: str
) -> tf.Tensor:
    kernel_size, _, channels, filters = kernel.shape

    @tf.custom_gradient
    def forward(x: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        def backward(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            # Without the dependency, the patches of all layers would be in memory at once.
            with tf.control_dependencies([upstream]):
                padded = pad_spatially(x, kernel_size // 2) if padding == "SAME" else x
                patches = im2col(padded, kernel_size, strides[1])
            kernel_gradient = tf.matmul(
                tf.reshape(patches, [-1, kernel_size * kernel_size * channels]),
                tf.reshape(upstream, [-1, filters]),
                transpose_a=True,
            )
            input_gradient = tf.compat.v1.nn.conv2d_backprop_input(
                tf.shape(x), kernel, upstream, strides, padding
            )
            return input_gradient, tf.reshape(kernel_gradient, kernel.shape)

        return tf.nn.conv2d(x, kernel, strides, padding), backward

    return forward(x, kernel)


def _convolve_as_matmul(x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    kernel_size, _, channels, filters = kernel.shape
    padding = kernel_size // 2
    leading_shape = tf.unstack(tf.shape(x)[:3])

    @tf.custom_gradient
    def extract_patches(x: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        def backward(upstream: tf.Tensor) -> tf.Tensor:
            """Sum each pixel's gradients over all patches that contain it (col2im)."""
            gradients = tf.split(tf.cast(upstream, tf.float32), kernel_size * kernel_size, -1)
            shifted_gradients = []
            for index, gradient in enumerate(gradients):
                row, column = divmod(index, kernel_size)
                row_padding = [row, kernel_size - 1 - row]
                column_padding = [column, kernel_size - 1 - column]
                paddings = [[0, 0], row_padding, column_padding, [0, 0]]
                shifted_gradients.append(tf.pad(gradient, paddings))
            padded_gradient = tf.add_n(shifted_gradients)
            return tf.cast(padded_gradient[:, padding:-padding, padding:-padding], x.dtype)

        return im2col(pad_spatially(x, padding), kernel_size), backward

    patches = tf.reshape(extract_patches(x), [-1, kernel_size * kernel_size * channels])
    return tf.reshape(patches @ tf.reshape(kernel, [-1, filters]), [*leading_shape, filters])
