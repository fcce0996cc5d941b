"""The YOLOv1 loss, its target assignment and its box encoding."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tf_yolo.data.pipeline.augmentation import Example
from tf_yolo.dataset import IGNORED, assign_cells, collate_batch
from tf_yolo.loss import compute_yolov1_terms
from tf_yolo.structures.boxes import convert_xyxy_to_cxcywh
from tf_yolo.structures.classes import VOC_CLASSES
from tf_yolo.structures.model_config import GridConfig, ModelConfig
from tf_yolo.utils.framework import tf

from tf_yolo import yolov1

# 2 x 2 cells of 32 pixels, two predictors and two classes.
MODEL_CONFIG = replace(
    ModelConfig.from_architecture("yolov1-tiny", ("a", "b")), input_size=64, grid=GridConfig(2, 2)
)
BOX = [32, 8, 48, 24]  # 16 x 16 in row 0, column 1: x = 0.25, y = 0.5, √w = √h = 0.5
ZERO_TERMS = dict.fromkeys(["center", "size", "object", "no_object", "class"], 0)


def compute_terms(first, second, boxes=(BOX,), match_by_shape=False, difficult=False):
    """Return the terms, and the gradient of `object`, for two predictions in the cell of BOX."""
    raw_output = np.zeros(4 * 12, np.float32)
    cell_indices = yolov1.get_output_layout(MODEL_CONFIG)[0, 1]
    raw_output[cell_indices] = [[*first, 0.25, 0.5], [*second, 0.25, 0.5]]
    raw_output = tf.constant(raw_output.reshape(1, 1, 1, -1))
    boxes = np.float32(boxes).reshape(-1, 4)
    image = np.zeros((64, 64, 3), np.uint8)
    example = Example(image, boxes, np.ones(len(boxes), int), np.full(len(boxes), difficult))
    batch = collate_batch([example], lambda example: [assign_cells(example, MODEL_CONFIG)])
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(raw_output)
        terms = compute_yolov1_terms(raw_output, batch.targets, MODEL_CONFIG, match_by_shape)
    assert np.isfinite(tape.gradient(terms, raw_output)).all()
    object_gradient = tape.gradient(terms["object"], raw_output).numpy().ravel()
    return {name: float(term) for name, term in terms.items()}, object_gradient


def test_loss_terms_match_a_manual_calculation():
    # The first prediction is 16 x 4 and 4 pixels to the right: its IoU is 48 / 272.
    terms, gradient = compute_terms([0.375, 0.5, 0.5, 0.25, 0.5], [0.9, 0.9, 0.1, 0.1, 0.2])
    expected_terms = {
        "center": 5 * 0.125**2,
        "size": 5 * 0.25**2,
        "object": (0.5 - 48 / 272) ** 2,
        "no_object": 0.5 * 0.2**2,
        "class": 0.25**2 + 0.5**2,
    }
    assert terms == pytest.approx(expected_terms)
    confidence_index = yolov1.get_output_layout(MODEL_CONFIG)[0, 1, 0, 4]
    assert np.flatnonzero(gradient).tolist() == [confidence_index]  # none flows through the IoU


def test_background_image_has_only_the_no_object_term():
    terms, _ = compute_terms([0, 0, 0, 0, 0.4], [0, 0, 0, 0, 0.2], boxes=())
    assert terms == pytest.approx(ZERO_TERMS | {"no_object": 0.5 * (0.4**2 + 0.2**2)})


def test_prediction_on_a_difficult_box_is_ignored():
    matching_prediction = [0.25, 0.5, 0.5, 0.5, 0.9]
    distant_prediction = [0.9, 0.9, 0.1, 0.1, 0.2]
    assert compute_terms(matching_prediction, distant_prediction, difficult=True)[0] == ZERO_TERMS
    # This box's center is in the adjacent cell, and a predictor of BOX's cell matches it.
    adjacent_prediction = [-0.25, 0.5, 0.5, 0.5, 0.9]
    terms, _ = compute_terms(
        adjacent_prediction, distant_prediction, boxes=[[16, 8, 32, 24]], difficult=True
    )
    assert terms == pytest.approx(ZERO_TERMS | {"no_object": 0.5 * 0.2**2})


def test_responsible_predictor_is_selected_by_iou_shape_or_distance():
    def find_responsible_index(first, second, **options):
        """With confidences 1 and 2, the no-object term identifies the other predictor."""
        terms, _ = compute_terms([*first, 1], [*second, 2], **options)
        return {2: 0, 0.5: 1}[terms["no_object"]]

    same_center = [0.25, 0.5, 0.4, 0.4]
    same_shape = [0.7, 0.5, 0.5, 0.5]
    assert find_responsible_index(same_center, same_shape) == 0
    assert find_responsible_index(same_center, same_shape, match_by_shape=True) == 1
    distant_disjoint = [0.99, 0.99, 0.1, 0.1]
    near_disjoint = [0.7, 0.5, 0.1, 0.1]
    assert find_responsible_index(distant_disjoint, near_disjoint) == 1


def test_each_cell_is_assigned_at_most_one_box():
    boxes = np.float32(
        [[0, 0, 20, 20], [4, 4, 20, 20], [32, 8, 48, 24], [60, 60, 68, 68], [0, 40, 9, 50]]
    )
    example = Example(np.zeros((64, 64)), boxes, None, np.arange(5) == 4)
    assert assign_cells(example, MODEL_CONFIG)[..., 0].tolist() == [[1, 2], [IGNORED, 3]]


@given(
    x=st.integers(0, 400),
    y=st.integers(0, 400),
    width=st.integers(1, 48),
    height=st.integers(1, 48),
    grid_size=st.sampled_from([5, 7, 14]),
)
def test_decode_boxes_inverts_encode_boxes(x, y, width, height, grid_size):
    model_config = ModelConfig.from_architecture("yolov1", VOC_CLASSES)
    model_config = replace(model_config, grid=GridConfig(grid_size, 1))
    boxes = np.float32([[x, y, x + width, y + height]])
    example = Example(np.zeros((448, 448)), boxes, None, np.array([False]))
    is_assigned = assign_cells(example, model_config) == 0
    cxcywh = convert_xyxy_to_cxcywh(boxes)
    cxcywh_per_cell = np.broadcast_to(cxcywh, (grid_size, grid_size, 1, 4))
    encoded = yolov1.encode_boxes(cxcywh_per_cell, model_config)
    assert np.all(abs(encoded[is_assigned] - 0.5) <= 0.5 + 1e-5)
    decoded = yolov1.decode_boxes(encoded, model_config)
    np.testing.assert_allclose(decoded[is_assigned], cxcywh, atol=1e-3)
