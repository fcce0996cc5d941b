"""The layers and decoding options that only a .cfg uses, against hand-computed values."""

from dataclasses import replace

import numpy as np
import pytest
from tf_yolo.layers.blocks import MaxPool, RgbToGrayscale, Shortcut, Upsample
from tf_yolo.model import Yolo
from tf_yolo.structures.model_config import DetectionScale, GridConfig, ModelConfig
from tf_yolo.yolov3 import decode_predictions

from tf_yolo import YoloError


def decode_box(logits, scale):
    return np.ravel(decode_predictions(np.float32([[[logits]]]), scale))[:4]


def test_max_pool_pads_the_start_and_ignores_the_padding():
    row = -np.float32([5, 9, 1, 7]).reshape(1, 1, 4, 1)
    assert np.ravel(MaxPool(3, 2)(row)).tolist() == [-5, -1]


def test_shortcut_truncates_or_pads_the_skip_connection():
    one_channel = np.ones((1, 1, 1, 1), np.float32)
    two_channels = np.float32([[[[10, 20]]]])
    assert np.ravel(Shortcut()([one_channel, two_channels])).tolist() == [11]
    assert np.ravel(Shortcut()([two_channels, one_channel])).tolist() == [11, 20]


def test_upsample_is_equal_in_training_and_inference():
    images = np.random.default_rng(0).random((2, 64, 128, 3), np.float32)
    np.testing.assert_array_equal(Upsample(3)(images, training=True), Upsample(3)(images))


def test_grayscale_uses_opencv_coefficients():
    assert np.ravel(RgbToGrayscale()(np.float32([[[[100, 10, 1]]]]))) == pytest.approx([35.884])


def test_scale_x_y_extends_the_center_beyond_the_cell():
    scale = DetectionScale(10, ((3, 4),), scale_x_y=1.2)
    assert decode_box([99, -99, 0, 0, 0, 0], scale) == pytest.approx([11, -1, 3, 4])


def test_new_coords_bounds_the_size_at_four_anchors():
    scale = DetectionScale(10, ((3, 4),), scale_x_y=2, new_coords=True)
    assert decode_box([0, 0, 99, -np.log(3), 0, 0], scale) == pytest.approx([5, 5, 12, 1])


def test_parameter_limit_applies_to_a_changed_input_size_and_grid():
    cfg_text = (
        "[net]\nwidth=32\nheight=32\n"
        "[connected]\noutput=6\nactivation=linear\n"
        "[detection]\nclasses=1\nside=1\nnum=1\ncoords=4\nsqrt=1\n"
    )
    model_config = ModelConfig.from_darknet_cfg(cfg_text, "", ("a",), "stretch")
    with pytest.raises(YoloError, match="500,000,000"):
        Yolo(replace(model_config, input_size=4096, grid=GridConfig(32, 16)))
