import numpy as np
import pytest
from tf_yolo.layers.convolution import MATMUL_GRADIENT_MIN_CHANNELS, apply_convolution
from tf_yolo.utils.framework import tf


@pytest.mark.parametrize(("stride", "use_matmul"), [(1, False), (2, False), (1, True)])
def test_bfloat16_matmul_gradients_equal_float32_conv2d_gradients(stride, use_matmul, monkeypatch):
    if use_matmul:
        monkeypatch.setattr("tf_yolo.layers.convolution.MATMUL_MIN_KERNEL_PARAMS", 1)
    rng = np.random.default_rng(0)

    def create_tensor(*shape):
        """Small integers, which bfloat16 represents exactly."""
        return tf.constant(rng.integers(-1, 2, shape), "float32")

    x = create_tensor(2, 4, 6, MATMUL_GRADIENT_MIN_CHANNELS)
    kernel = create_tensor(3, 3, MATMUL_GRADIENT_MIN_CHANNELS, 8)
    upstream = create_tensor(2, 4 // stride, 6 // stride, 8)

    def compute_output_and_gradients(dtype):
        with tf.GradientTape() as tape:
            tape.watch([x, kernel])
            output = tf.cast(
                apply_convolution(tf.cast(x, dtype), kernel, stride, groups=1), "float32"
            )
        return output, *tape.gradient(output, [x, kernel], upstream)

    actual_values = compute_output_and_gradients("bfloat16")
    expected_values = compute_output_and_gradients("float32")
    for actual, expected in zip(actual_values, expected_values, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-3)
