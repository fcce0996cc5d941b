"""Anchor assignment and batch collation."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pytest
from helpers.examples import create_example
from hypothesis import given
from hypothesis import strategies as st
from tf_yolo.config import LossConfig
from tf_yolo.dataset import BACKGROUND, assign_anchors, collate_batch
from tf_yolo.structures.classes import VOC_CLASSES
from tf_yolo.structures.model_config import ModelConfig

MODEL_CONFIG = ModelConfig.from_architecture("yolov3", VOC_CLASSES)


class PositiveAnchor(NamedTuple):
    stride: int
    row: int
    column: int
    gt_index: int


def find_positive_anchors(boxes, difficult=False, contested="later"):
    example = create_example(boxes)._replace(difficult=np.full(len(boxes), difficult))
    matches_by_scale = assign_anchors(example, MODEL_CONFIG, LossConfig(contested=contested))
    return [
        PositiveAnchor(scale.stride, row, column, matches[row, column, anchor_index])
        for scale, matches in zip(MODEL_CONFIG.scales, matches_by_scale, strict=True)
        for row, column, anchor_index in np.argwhere(matches != BACKGROUND)
    ]


def test_box_below_the_iou_threshold_gets_the_best_anchor_of_its_cell():
    expected = PositiveAnchor(stride=8, row=37, column=50, gt_index=0)
    assert find_positive_anchors([[400, 300, 402, 302]]) == [expected]


@given(st.floats(0, 415), st.floats(0, 415), st.floats(0.5, 416), st.floats(0.5, 416))
def test_every_box_gets_anchors_only_in_the_cell_of_its_center(x, y, width, height):
    box = np.float32([x, y, min(x + width, 416), min(y + height, 416)])
    center = (box[:2] + box[2:]) / 2
    positive_anchors = find_positive_anchors([box])
    assert positive_anchors
    for anchor in positive_anchors:
        assert (anchor.column, anchor.row) == tuple(center // anchor.stride)


def test_contested_option_selects_the_later_box_or_the_highest_iou():
    high_iou_box = [54, 35, 170, 125]
    low_iou_box = [50, 30, 180, 135]
    assert find_positive_anchors([high_iou_box, low_iou_box], contested="later")[0].gt_index == 1
    assert find_positive_anchors([high_iou_box, low_iou_box], contested="best")[0].gt_index == 0


@pytest.mark.parametrize(
    ("center", "expected_cells"),
    [
        ((82, 46), {(10, 5), (9, 5), (10, 6)}),
        ((86, 42), {(10, 5), (11, 5), (10, 4)}),
        ((2, 414), {(0, 51)}),
    ],
)
def test_neighbor_cells_are_the_two_nearest_inside_the_grid(center, expected_cells):
    model_config = ModelConfig.from_architecture("yolov3-dinov2-small", VOC_CLASSES)
    example = create_example([np.tile(center, 2) + np.array([-2, -2, 2, 2])])
    *coarse_matches, matches = assign_anchors(example, model_config, LossConfig())
    assert {(column, row) for row, column, _ in np.argwhere(matches == 0)} == expected_cells
    assert all((other_matches == BACKGROUND).all() for other_matches in coarse_matches)


def test_neighbor_cell_does_not_displace_the_center_of_another_box():
    model_config = ModelConfig.from_architecture("yolov3-dinov2-small", VOC_CLASSES)
    low_iou_box = [82, 42, 86, 46]
    high_iou_box = [85, 38, 95, 51]  # in the next cell to the right
    example = create_example([low_iou_box, high_iou_box])
    *_, matches = assign_anchors(example, model_config, LossConfig(contested="best"))
    assert matches[5, 10:12, 0].tolist() == [0, 1]


def test_difficult_box_gets_no_anchor():
    assert find_positive_anchors([[100, 100, 200, 200]], difficult=True) == []


def test_collate_batch_preserves_400_boxes_with_fractional_coordinates():
    top_left = np.mgrid[2:400:20, 2:400:20].reshape(2, -1).T + 0.25
    boxes = np.hstack([top_left, top_left + 11.5])
    assign_targets = partial(assign_anchors, model_config=MODEL_CONFIG, loss_config=LossConfig())
    targets = collate_batch([create_example(boxes)], assign_targets).targets
    np.testing.assert_array_equal(targets.boxes[0, :400], boxes)
    gt_indices = np.concatenate([matches.ravel() for matches in targets.matched_gt_indices])
    assert set(gt_indices) == {BACKGROUND, *range(400)}
