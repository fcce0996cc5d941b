from dataclasses import replace

import numpy as np
import pytest
from tf_yolo.config import DetectionConfig
from tf_yolo.inference.postprocess import Candidates, apply_nms
from tf_yolo.inference.tiling import (
    Tile,
    concatenate_candidates,
    drop_coarse_duplicates,
    generate_tiles,
    merge_detections,
)
from tf_yolo.structures.boxes import box_area, clip_boxes
from tf_yolo.structures.model_config import EndToEndConfig, ModelConfig


def create_candidates(rows):
    """Return boxes of one class and height from (x1, x2, score) rows."""
    boxes = np.float32([[x1, 0, x2, 50] for x1, x2, _ in rows])
    scores = np.array([score for _, _, score in rows])
    return Candidates(boxes, scores, np.zeros(len(rows), int))


@pytest.mark.parametrize(
    ("untiled", "tiled", "expected_scores"),
    [
        pytest.param([(0, 100, 0.5)], [(5, 100, 0.9)], [0.9], id="higher-scoring duplicate"),
        pytest.param([(0, 100, 0.5)], [(5, 100, 0.4)], [0.5], id="lower-scoring duplicate"),
        pytest.param([(0, 100, 0.5)], [(0, 40, 0.9)], [0.5], id="part"),
        pytest.param([(0, 50, 0.5)], [(0, 20, 0.9)], [0.9], id="tighter box of a small object"),
        pytest.param([(0, 100, 0.5)], [(0, 10, 0.9)], [0.9, 0.5], id="small object in front"),
        pytest.param([(0, 100, 0.5)], [(0, 40, 0.9), (60, 100, 0.8)], [0.9, 0.8, 0.5], id="group"),
        pytest.param([(0, 50, 0.5), (50, 100, 0.4)], [(0, 100, 0.9)], [0.5, 0.4], id="neighbors"),
    ],
)
def test_merge_detections_keeps_one_box_per_object(untiled, tiled, expected_scores):
    merged = merge_detections(
        create_candidates(untiled), create_candidates(tiled), max_iou=0.45, untiled_scale=1
    )
    assert merged.scores.tolist() == expected_scores


@pytest.mark.parametrize(
    "overrides", [{}, {"shape": (416, 224)}, {"end_to_end": EndToEndConfig(0.3, 0.45)}], ids=str
)
def test_tiles_of_an_ideal_model_report_each_box_once_and_untruncated(overrides):
    model_config = replace(ModelConfig.from_architecture("yolov3-tiny", ("a",)), **overrides)
    image_size = 5000, 3100
    box_count = 3000
    rng = np.random.default_rng(0)
    box_sizes = np.exp(rng.uniform(2, 8, (box_count, 1))) * rng.uniform(0.5, 1, (box_count, 2))
    top_left = rng.random((box_count, 2)) * (image_size - box_sizes)
    gt_boxes = np.hstack([top_left, top_left + box_sizes])

    tile_results = []
    for tile in generate_tiles(image_size, model_config, 416):
        x1, y1, x2, y2 = tile.box
        boxes = clip_boxes(gt_boxes - (x1, y1, x1, y1), x2 - x1, y2 - y1)
        # Each box has a class of its own, which identifies it.
        candidates = Candidates(boxes, np.ones(box_count), np.arange(box_count))
        visible_candidates = candidates.select_boxes(box_area(boxes) > 0)
        tile_results.append(tile.translate_and_filter_boxes(visible_candidates, image_size))

    tiled = concatenate_candidates(tile_results)
    np.testing.assert_allclose(tiled.boxes, gt_boxes[tiled.class_ids], atol=0.01)
    assert sorted(apply_nms(tiled, DetectionConfig()).class_ids) == list(range(box_count))


@pytest.mark.parametrize(("min_box_size", "expected_ids"), [(32, [0]), (20, [0, 1]), (0, [0, 1])])
def test_small_box_of_a_coarse_level_is_suppressed_by_any_class(min_box_size, expected_ids):
    tiles = [Tile((0, 0, 128, 128), 128, 0, 1), Tile((0, 0, 384, 384), 128, min_box_size, 3)]
    fine = Candidates(np.float32([[10, 10, 50, 50]]), np.float32([0.9]), np.array([0]))
    coarse = Candidates(np.float32([[8, 4, 52, 52]]), np.float32([0.4]), np.array([1]))
    assert drop_coarse_duplicates(tiles, [fine, coarse], 0.45).class_ids.tolist() == expected_ids
