from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tf_yolo import Detections, YoloError


@pytest.fixture
def detections():
    return Detections(
        xyxy=np.float32([[0, 0, 10, 10], [5, 5, 20, 30], [1, 2, 3, 4]]),
        scores=np.float32([0.9, 0.6, 0.4]),
        class_ids=np.array([1, 0, 1]),
        class_names=("dog", "car"),
        photo_size=(40, 30),
    )


def test_comparing_names_with_a_string_returns_a_mask(detections):
    assert detections.names == ["car", "dog", "car"]
    assert detections[detections.names == "car"].xyxy.tolist() == [[0, 0, 10, 10], [1, 2, 3, 4]]
    assert detections[detections.names != "car"].names == ["dog"]


def test_indexing_accepts_an_integer_a_list_a_slice_and_a_mask(detections):
    assert detections[1].names == detections[[1]].names == ["dog"]
    assert detections[:2].names == detections[detections.scores > 0.5].names == ["car", "dog"]


def test_iteration_yields_one_box_at_a_time(detections):
    assert [detection.names for detection in detections] == [["car"], ["dog"], ["car"]]


def test_empty_detections_can_be_indexed(detections):
    empty_detections = detections[detections.names == "cat"]
    assert len(empty_detections) == 0
    assert len(empty_detections[empty_detections.names == "car"]) == 0
    assert len(detections[[]]) == 0


@pytest.mark.parametrize("index", [True, np.False_])
def test_indexing_rejects_a_boolean_scalar(detections, index):
    with pytest.raises(YoloError, match=str(index)):
        detections[index]


def test_to_rows_flattens_the_box(detections):
    expected_row = {"class": "dog", "score": 0.6, "x1": 5, "y1": 5, "x2": 20, "y2": 30}
    assert detections.to_rows()[1] == expected_row


def test_to_rows_includes_the_path_the_frame_index_and_the_track_id(detections):
    tracked = replace(detections, path=Path("a.mp4"), frame_index=0, track_ids=np.array([4, 5, 6]))
    extra_fields = {"path": "a.mp4", "frame_index": 0, "track_id": 5}
    assert tracked[1].to_rows() == [detections.to_rows()[1] | extra_fields]
    assert tracked[1].format_labels(scores=False) == [("dog", "#5")]


def test_xywh_has_the_center(detections):
    assert detections.xywh.tolist() == [[5, 5, 10, 10], [12.5, 17.5, 15, 25], [2, 3, 2, 2]]
    assert detections[[]].xywh.shape == (0, 4)


def test_crops_contain_the_pixels_of_each_box(detections):
    image = np.random.default_rng(0).integers(0, 256, (30, 40, 3), np.uint8)
    np.testing.assert_array_equal(detections.crops(image)[1], image[5:30, 5:20])
    sizes = [crop.size for crop in detections.crops(image, margin=2)]
    assert sizes == [(12, 12), (19, 27), (5, 6)]
    assert detections[[]].crops(image) == []


def test_plot_options_control_the_outlines_and_the_labels(detections):
    detections = replace(
        detections[1], xyxy=np.float32([[20, 60, 180, 180]]), photo_size=(200, 200)
    )

    def compute_drawn_mask(**options):
        plot = detections.plot(np.zeros((200, 200, 3), np.uint8), **options)
        return np.asarray(plot).any(axis=2)

    outline_mask = compute_drawn_mask(labels=False, line_width=1)
    assert outline_mask.sum() == 2 * (160 + 120)
    assert compute_drawn_mask(labels=False, line_width=5).sum() > 4 * outline_mask.sum()
    label_areas = [
        compute_drawn_mask(**options)[:58].sum()
        for options in ({"labels": False}, {"scores": False}, {}, {"font_size": 30})
    ]
    assert 0 == label_areas[0] < label_areas[1] < label_areas[2] < label_areas[3]


@pytest.mark.parametrize(
    ("method_name", "parameter_name", "value"),
    [
        ("plot", "photo", 5),
        ("plot", "photo", np.zeros((9, 9, 3), np.uint8)),
        ("plot", "labels", "no"),
        ("plot", "scores", 0.5),
        ("plot", "line_width", 0),
        ("plot", "font_size", "large"),
        ("crops", "margin", -1),
        ("crops", "margin", 0.1),
    ],
)
def test_an_invalid_argument_is_named(detections, method_name, parameter_name, value):
    arguments = {"photo": np.zeros((30, 40, 3), np.uint8), parameter_name: value}
    with pytest.raises(YoloError, match=parameter_name):
        getattr(detections, method_name)(**arguments)


@pytest.mark.parametrize("index", [3, "car", 0.5, None, [True], [[0]], slice("a")])
def test_an_invalid_index_is_rejected(detections, index):
    with pytest.raises(YoloError, match="index"):
        detections[index]


@pytest.mark.parametrize(
    ("method_name", "arguments", "keywords", "pattern"),
    [
        ("plot", [], {"conf": False}, "'conf'"),
        ("plot", [None, 17], {}, r"Detections\.plot\(\) takes only photo .* 17"),
        ("crops", [], {"padding": 4}, "'padding'"),
        ("format_labels", [], {"score": False}, "'score'.*scores"),
        ("to_rows", ["a.csv"], {}, "'a.csv'"),
        ("to_record", [], {}, "image_name"),
        ("to_supervision", [], {"copy": True}, "'copy'"),
    ],
)
def test_a_call_that_does_not_match_the_signature_is_rejected(
    detections, method_name, arguments, keywords, pattern
):
    with pytest.raises(YoloError, match=pattern):
        getattr(detections, method_name)(*arguments, **keywords)
