import numpy as np
import pytest
from helpers.box_strategies import BOXES
from hypothesis import given
from hypothesis import strategies as st
from tf_yolo.inference.nms import apply_hard_nms, apply_soft_nms
from tf_yolo.structures.boxes import box_iou


@given(st.lists(st.tuples(BOXES, st.integers(0, 1)), max_size=30))
def test_hard_nms_suppresses_only_overlaps_with_a_kept_higher_score_of_the_class(detections):
    boxes = np.float32([box for box, _ in detections]).reshape(-1, 4)
    class_ids = np.array([class_id for _, class_id in detections])
    descending_scores = np.linspace(0.9, 0.1, len(detections), dtype=np.float32)
    is_kept = apply_hard_nms(boxes, descending_scores, class_ids, 0.45) > 0
    for index, box in enumerate(boxes):
        can_suppress = is_kept[:index] & (class_ids[:index] == class_ids[index])
        assert is_kept[index] == (box_iou(boxes[:index][can_suppress], box) <= 0.45).all()


def test_soft_nms_decays_scores_by_a_gaussian_of_the_iou():
    boxes = np.float32([[0, 0, 10, 10], [0, 0, 10, 5], [0, 0, 10, 10]])
    scores = apply_soft_nms(boxes, np.float32([0.9, 0.8, 0.7]), np.array([0, 0, 1]), 0.1)
    assert scores == pytest.approx([0.9, 0.8 * np.exp(-0.25 / 0.3), 0.7])
