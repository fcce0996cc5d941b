"""`--score` and `--iou`, and the JSON's error analysis."""

from pathlib import Path

import pytest
from helpers.evaluation import write_detections_json

import tf_yolo
from tf_yolo import YoloError


@pytest.fixture
def arguments():
    """By score: a true positive, a classification error, a true positive. One box is missed."""
    Path("list.names").write_text("cat\ndog")
    Path("list.txt").write_text("a.jpg 0,0,10,10,0 20,0,30,10,1\nb.jpg 0,0,10,10,0 20,0,30,10,1")
    rows_by_image = {
        "a.jpg": [("cat", 0.9, [0, 0, 10, 10]), ("cat", 0.6, [20, 0, 30, 10])],
        "b.jpg": [("cat", 0.2, [0, 0, 10, 10])],
    }
    return *write_detections_json(rows_by_image), "--data", "list.txt"


def test_json_has_the_protocol_the_confusion_matrix_and_the_errors(
    run_command, run_evaluate, arguments
):
    metrics = run_evaluate(*arguments)
    assert run_command("evaluate", *arguments).out.startswith("\n".join(metrics["protocol"]))
    assert metrics["best_f1"]["score"] == 0.2
    assert metrics["confusion_matrix"] == [
        {"ground_truth": "cat", "predicted": "cat", "count": 2},
        {"ground_truth": "dog", "predicted": None, "count": 1},
        {"ground_truth": "dog", "predicted": "cat", "count": 1},
    ]
    box = [20, 0, 30, 10]
    assert [Path(record["image"]).name for record in metrics["per_image"]] == ["a.jpg", "b.jpg"]
    assert [record["true_positives"] for record in metrics["per_image"]] == [1, 1]
    assert [record["errors"] for record in metrics["per_image"]] == [
        [{"type": "wrong class", "class": "cat", "score": 0.6, "box": box}],
        [{"type": "missed", "class": "dog", "score": None, "box": box}],
    ]


@pytest.mark.parametrize(
    ("score", "expected_ap", "expected_precision", "is_standard_map"),
    [
        (None, 5 / 6, 1 / 2, True),
        (0, 5 / 6, 1 / 2, True),
        (0.005, 5 / 6, 1 / 2, True),
        (0.2, 5 / 6, 2 / 3, False),
        (0.7, 1 / 2, 1, False),
        (1, 0, 0, False),
    ],
)
def test_score_filters_saved_detections(
    arguments, score, expected_ap, expected_precision, is_standard_map
):
    metrics = tf_yolo.evaluate(detections="detections.json", data="list.txt", score=score)
    assert metrics.per_class["cat"].ap_all_point == pytest.approx(expected_ap)
    assert metrics.per_class["cat"].precision == pytest.approx(expected_precision)
    assert metrics.is_standard_map == is_standard_map
    assert metrics.score_threshold == score


def test_nonstandard_map_is_labeled_with_its_score(run_command, arguments):
    output = run_command("evaluate", *arguments, "--score", 0.7, "--report", "report").out
    assert "mAP at --score 0.7" in output
    assert "0.005" in output
    assert "<h1>mAP 25.0 at --score 0.7</h1>" in Path("report/index.html").read_text()
    assert "mAP at" not in run_command("evaluate", *arguments).out


def test_report_plots_the_metrics_against_the_score(run_command, arguments):
    run_command("evaluate", *arguments, "--report", "report")
    page_lines = Path("report/index.html").read_text().splitlines()
    # The plot is 600 x 250. At the score 0.7, one of four boxes is detected, without an error.
    for name, value in {"precision": 1, "recall": 0.25, "F1": 0.4}.items():
        [line] = [line for line in page_lines if f'<polyline class="{name}"' in line]
        assert f" 420.0,{250 * (1 - value):.1f} " in line


def test_score_and_iou_apply_to_the_model(shapes_pb, synthetic_dataset):
    def evaluate_model(**options):
        metrics = tf_yolo.evaluate(weights=shapes_pb, data=synthetic_dataset, **options)
        return metrics, sum(entry.detections for entry in metrics.per_class.values())

    default_metrics, default_count = evaluate_model()
    assert (default_metrics.score_threshold, default_metrics.nms_iou_threshold) == (0.005, 0.45)
    assert evaluate_model(score=0.7)[1] < default_count
    metrics, detection_count = evaluate_model(iou=0.95)
    assert detection_count > default_count
    assert metrics.nms_iou_threshold == 0.95
    assert "--iou 0.95" in "".join(metrics.protocol)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("score", value) for value in (-0.1, 30, float("nan"), True, "high", [0.5])],
        *[("iou", value) for value in (2, 0.5)],  # saved detections have no NMS
        *[("weights", value) for value in (3, "", [], [None], {"a.pb"}, ["a.pb", "a.pb"])],
        *[(name, "absent") for name in ("data", "images", "classes", "split", "detections")],
        *[(name, 3) for name in ("data", "classes", "json", "report", "save_coco")],
        ("json", "."),
        ("save_coco", "."),
        ("report", "list.txt"),
        ("save_devkit", "list.txt"),
    ],
)
def test_invalid_value_names_the_parameter(arguments, name, value):
    source = {} if name == "weights" else {"detections": "detections.json"}
    with pytest.raises(YoloError, match=name.replace("_", "[_-]")):
        tf_yolo.evaluate(**{"data": "list.txt", **source, name: value})
