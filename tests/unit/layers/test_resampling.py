import numpy as np
import pytest
from tf_yolo.layers.resampling import Resample
from tf_yolo.utils.framework import tf


@pytest.mark.parametrize(("input_size", "output_size"), [(10, 14), (28, 6), (1, 2)])
def test_resampling_matches_an_antialiased_bilinear_resize(input_size, output_size):
    x = np.random.default_rng(0).random((2, input_size, input_size, 3), np.float32)
    expected = tf.image.resize(x, (output_size, output_size), antialias=True)
    np.testing.assert_allclose(Resample(output_size)(x), expected, atol=1e-5)
