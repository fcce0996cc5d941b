"""The VOC and COCO metrics, against values computed by hand."""

import pytest
from helpers.evaluation import create_detections, create_sample
from tf_yolo.data.detection_dataset import DetectionDataset
from tf_yolo.evaluation.coco_metrics import evaluate_coco
from tf_yolo.evaluation.voc_metrics import evaluate_voc

FIRST_BOX = (0, 0, 10, 10)
SECOND_BOX = (20, 0, 30, 10)


def test_voc_ap_ignores_difficult_boxes_and_penalizes_duplicates():
    difficult_box = (40, 0, 50, 10)
    sample = create_sample([FIRST_BOX, SECOND_BOX], [difficult_box])
    half_of_second_box = (20, 0, 30, 5)  # an IoU of exactly 0.5 is a match
    detections = create_detections(
        [
            (0.9, 0, difficult_box),
            (0.8, 0, FIRST_BOX),
            (0.7, 0, FIRST_BOX),
            (0.01, 0, half_of_second_box),
            (0.9, 1, FIRST_BOX),
        ]
    )
    metrics = evaluate_voc(DetectionDataset([sample], ("cat", "absent")), [detections])
    assert list(metrics.per_class) == ["cat"]
    assert metrics.per_class["cat"].precision == 0.5
    assert metrics.per_class["cat"].recall == 0.5
    assert metrics.map_all_point == pytest.approx((1 + 2 / 3) / 2)
    assert metrics.map_11_point == pytest.approx((6 + 5 * 2 / 3) / 11)


def test_ap_is_zero_without_detections():
    dataset = DetectionDataset([create_sample([FIRST_BOX])], ("cat",))
    assert evaluate_voc(dataset, [create_detections([])]).map_11_point == 0
    assert evaluate_coco(dataset, [create_detections([])])["AP"] == 0


def test_best_f1_threshold_is_rounded_down_to_three_decimals():
    background_box = (50, 0, 60, 10)
    dataset = DetectionDataset([create_sample([FIRST_BOX, SECOND_BOX])], ("cat",))
    detections = create_detections(
        [
            (0.9, 0, FIRST_BOX),
            (0.7, 0, background_box),
            (0.4567, 0, SECOND_BOX),
            (0.1, 0, background_box),
        ]
    )
    best_f1 = evaluate_voc(dataset, [detections]).best_f1
    expected = {"score": 0.456, "f1": 0.8, "precision": 2 / 3, "recall": 1}
    assert vars(best_f1) == pytest.approx(expected)
