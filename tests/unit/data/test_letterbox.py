from dataclasses import replace

import numpy as np
from helpers.box_strategies import BOXES
from hypothesis import given
from hypothesis import strategies as st
from tf_yolo.data.letterbox import PADDING_VALUE, LetterboxTransform
from tf_yolo.structures.model_config import ModelConfig

MODEL_CONFIG = ModelConfig.from_architecture("yolov3", ("cat",))


@given(
    image_size=st.tuples(st.integers(1, 6000), st.integers(1, 6000)),
    box=BOXES,
    resize_rule=st.sampled_from(["letterbox", "stretch"]),
    pad_fully=st.booleans(),
)
def test_invert_boxes_is_the_inverse_of_apply_boxes(image_size, box, resize_rule, pad_fully):
    model_config = replace(MODEL_CONFIG, resize=resize_rule)
    transform = LetterboxTransform.from_model_config(image_size, model_config, 416, pad_fully)
    assert max(transform.input_size) == 416
    assert min(transform.input_size) % 32 == 0
    np.testing.assert_allclose(transform.invert_boxes(transform.apply_boxes(box)), box, atol=0.2)


@given(st.integers(1, 300), st.integers(1, 300), st.booleans())
def test_apply_image_matches_apply_boxes_and_preserves_color(width, height, pad_fully):
    color = (255, 10, 0)
    transform = LetterboxTransform.from_model_config((width, height), MODEL_CONFIG, 96, pad_fully)
    image = transform.apply_image(np.full((height, width, 3), color, np.uint8))
    x1, y1, x2, y2 = transform.apply_boxes(np.float32([0, 0, width, height])).round().astype(int)
    assert (image[y1:y2, x1:x2] == color).all()
    is_padding = (image == PADDING_VALUE).all(axis=2)
    assert is_padding.sum() == is_padding.size - (x2 - x1) * (y2 - y1)


def test_letterbox_pads_only_to_a_multiple_of_the_stride():
    assert LetterboxTransform.from_model_config((768, 576), MODEL_CONFIG).input_size == (416, 320)
