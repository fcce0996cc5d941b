"""Conversions from NumPy code and from uint8 images to the tensors that a graph uses."""

from collections.abc import Callable, Sequence
from typing import Any

from .framework import tf


def convert_images_to_float(images: Any) -> tf.Tensor:
    """Return `images` as float32. uint8 values are scaled to 0..1."""
    images = tf.convert_to_tensor(images)
    if images.dtype == tf.uint8:
        return tf.cast(images, tf.float32) / 255
    return tf.cast(images, tf.float32)


def call_numpy_function(
    function: Callable[..., Any], inputs: Sequence[tf.Tensor], output_spec: Any
) -> Any:
    """Call `function` on the arrays of `inputs`, eagerly or in a graph.

    Args:
        function: Returns arrays in the structure of `output_spec`.
        inputs: Its positional arguments.
        output_spec: A nested structure of `tf.TensorSpec`.

    Returns:
        The results as tensors, in the structure of `output_spec`.
    """
    specs = tf.nest.flatten(output_spec)

    def compute_flat_outputs(*arrays: Any) -> list[Any]:
        return tf.nest.flatten(function(*arrays))

    if tf.executing_eagerly():  # a direct call keeps the type of an error
        outputs = compute_flat_outputs(*(tensor.numpy() for tensor in inputs))
    else:
        outputs = tf.numpy_function(compute_flat_outputs, inputs, [spec.dtype for spec in specs])
    tensors = [
        tf.ensure_shape(output, spec.shape) for output, spec in zip(outputs, specs, strict=True)
    ]
    return tf.nest.pack_sequence_as(output_spec, tensors)
