import numpy as np
import pytest
from helpers.box_strategies import BOXES
from hypothesis import given
from tf_yolo.structures.boxes import box_giou, box_iou


def test_iou_and_giou_match_reference_values():
    box, overlapping_box, disjoint_box = np.float32([[0, 0, 2, 2], [1, 1, 3, 3], [4, 0, 6, 2]])
    assert box_iou(box, overlapping_box) == pytest.approx(1 / 7)
    assert box_giou(box, overlapping_box) == pytest.approx(1 / 7 - 2 / 9)
    assert box_iou(box, disjoint_box) == pytest.approx(0)
    assert box_giou(box, disjoint_box) == pytest.approx(-1 / 3)


def test_iou_of_empty_boxes_is_zero():
    assert box_iou(np.zeros(4), np.zeros(4)) == 0


@given(BOXES, BOXES)
def test_iou_is_symmetric_and_bounds_giou(box_a, box_b):
    assert box_iou(box_a, box_b) == pytest.approx(box_iou(box_b, box_a))
    assert -1 <= box_giou(box_a, box_b) <= box_iou(box_a, box_b) + 1e-6 <= 1 + 1e-5
    assert box_giou(box_a, box_a) == pytest.approx(1)
