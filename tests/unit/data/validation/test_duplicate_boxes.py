"""Matching the boxes of one image that coincide."""

import numpy as np
import pytest
from tf_yolo.data.validation import duplicate_boxes
from tf_yolo.data.validation.duplicate_boxes import find_duplicate_boxes


def find_in_one_class(boxes):
    return find_duplicate_boxes(np.array(boxes, np.float32), np.zeros(len(boxes), int))


@pytest.mark.parametrize(
    ("box", "other_box", "expected"),
    [
        ([0, 0, 100, 100], [0, 0, 100, 100], {1: 0}),
        ([0, 0, 100, 100], [0, 0, 100, 91], {1: 0}),
        ([0, 0, 100, 100], [0, 0, 100, 89], {}),
        ([0, 0, 10, 10], [1, 1, 11, 11], {1: 0}),  # IoU 81 / 119
        ([0, 0, 10, 10], [0, 0, 10, 13], {}),
        ([0, 0, 4, 4], [2, 0, 6, 4], {}),  # IoU 1 / 3
    ],
)
def test_threshold_depends_on_the_offset(box, other_box, expected):
    assert find_in_one_class([box, other_box]) == expected


def test_match_of_the_same_class_takes_precedence():
    boxes = np.tile(np.float32([0, 0, 9, 9]), (4, 1))
    assert find_duplicate_boxes(boxes, np.array([0, 1, 1, 0])) == {1: 0, 2: 1, 3: 0}


def test_partitioning_gives_the_result_of_comparing_all_pairs(monkeypatch):
    rng = np.random.default_rng(0)
    top_left = rng.uniform(0, 500, (150, 2))
    sizes = np.exp(rng.uniform(2, 6, (150, 2)))
    originals = np.hstack([top_left, top_left + sizes])
    copies = originals + np.tile(sizes, 2) * rng.normal(0, 0.03, (150, 4))
    boxes = rng.permutation(np.vstack([originals, copies]))
    monkeypatch.setattr(duplicate_boxes, "_BLOCK_SIZE", len(boxes))
    expected = find_in_one_class(boxes)
    assert 50 < len(expected) < 150
    monkeypatch.setattr(duplicate_boxes, "_BLOCK_SIZE", 4)
    assert find_in_one_class(boxes) == expected


@pytest.mark.parametrize(("row_spacing", "expected_count"), [(10, 0), (0, 4999)])
def test_comparison_count_is_linear(monkeypatch, row_spacing, expected_count):
    pair_counts = []

    def count_pairs(boxes_a, boxes_b, box_iou=duplicate_boxes.box_iou):
        pair_counts.append(len(boxes_a) * len(boxes_b))
        return box_iou(boxes_a, boxes_b)

    monkeypatch.setattr(duplicate_boxes, "box_iou", count_pairs)
    boxes = np.array([0, 0, 500, 10]) + np.outer(np.arange(5000) * row_spacing, [0, 1, 0, 1])
    assert len(find_in_one_class(boxes)) == expected_count
    assert sum(pair_counts) < 300 * len(boxes)
