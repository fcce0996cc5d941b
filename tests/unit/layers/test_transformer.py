import numpy as np
import pytest
from tf_yolo.layers.transformer import ChannelNormalization, resize_bicubic
from tf_yolo.utils.framework import tf

GRID = tf.constant(np.arange(9, dtype=np.float32).reshape(3, 3, 1) ** 2)


def test_bicubic_resize_matches_pytorch():
    # From torch.nn.functional.interpolate(grid, size=(2, 5), mode="bicubic").
    expected = [
        [0.883594, 1.624752, 3.238281, 5.931813, 7.78497],
        [29.061472, 33.800316, 42.05078, 51.381256, 57.232105],
    ]
    resized = resize_bicubic(GRID, tf.constant(2), tf.constant(5))
    np.testing.assert_allclose(resized[..., 0], expected, atol=1e-4)


def test_bicubic_resize_to_the_same_size_is_the_identity():
    np.testing.assert_array_equal(resize_bicubic(GRID, tf.constant(3), tf.constant(3)), GRID)


@pytest.mark.parametrize("policy", ["float32", "mixed_bfloat16", "mixed_float16"])
def test_normalization_accepts_values_whose_squares_overflow_float16(policy):
    layer = ChannelNormalization(dtype=policy)
    normalized = layer(tf.constant([[1024.0, -3072.0], [5.0, 5.0]]))
    assert normalized.dtype == layer.compute_dtype
    np.testing.assert_allclose(tf.cast(normalized, tf.float32), [[1, -1], [0, 0]], atol=1e-6)
