"""`Detector`'s arguments and attributes, on a fake runtime."""

import io
import pickle
import weakref
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers.inference import COLOR_NAMES, COLOR_SCORES, ColorRuntime
from PIL import Image

from tf_yolo import Detector, YoloError


@pytest.fixture
def image():
    """A red, a green and a blue square."""
    image = np.zeros((576, 768, 3), np.uint8)
    for class_id in range(3):
        image[100:200, 200 * class_id + 50 : 200 * class_id + 150, class_id] = 255
    return image


@pytest.mark.parametrize(
    ("source", "pattern"),
    [
        (np.zeros((9, 9, 3), int), "source.*uint8.*int"),
        (np.full((9, 9, 3), 255.0), "source.*255"),
        (np.full((9, 9, 3), np.nan), "source.*nan"),
        (np.zeros(9, np.uint8), r"source.*\(9,\)"),
        (np.zeros((2, 3, 9, 9), np.uint8), r"source.*\(3, 9, 9\)"),
        (io.StringIO("a.jpg"), "source.*binary"),
        ({"a": 1}, "source.*dict"),
        ([5], "source.*int"),
        (None, "source.*NoneType"),
        ("*.jpg", r"\*\.jpg"),
        (b"", "empty"),
    ],
)
def test_an_invalid_source_is_rejected(source, pattern):
    with pytest.raises(YoloError, match=pattern):
        Detector(ColorRuntime())(source)


def test_source_is_accepted_as_a_keyword(image):
    detector = Detector(ColorRuntime())
    [streamed_detections] = detector.stream(source=[image])
    assert streamed_detections.names == detector(source=image).names == list(COLOR_NAMES)


def test_the_runtime_receives_rgb_from_0_to_1():
    runtime = ColorRuntime()
    Image.new("RGB", (40, 40), (255, 0, 51)).save("red.png")
    Detector(runtime, size=64)("red.png")
    expected_input = np.broadcast_to([1, 0, 0.2], (1, 64, 64, 3))
    np.testing.assert_allclose(runtime.inputs[0], expected_input, atol=1e-6)


def test_best_score_is_reported_below_the_threshold(image):
    detections = Detector(ColorRuntime(), score=1)(image)
    assert len(detections) == 0
    assert detections.best_score == pytest.approx(max(COLOR_SCORES))


def test_plot_requires_the_image_after_the_array_is_freed(image):
    detector = Detector(ColorRuntime(), size=64)
    Image.fromarray(image).save("image.bmp")
    detections = detector(image[..., ::-1].copy(), bgr=True)
    np.testing.assert_array_equal(detections.plot(), detector("image.bmp").plot())

    detector([np.zeros((9, 9, 3), np.uint8)] * 30)  # evicts the array
    with pytest.raises(YoloError, match=r"plot\(photo\)"):
        detections.plot()
    assert detections.plot(photo="image.bmp").size == (768, 576)


@pytest.mark.parametrize(
    ("only", "expected_class_ids"),
    [
        ([1], [1]),
        (0, [0]),
        (np.array([2, 0]), [0, 2]),
        ({np.int64(1), "Red"}, [0, 1]),
        (["blue, dark", "red"], [0, 2]),
        ("2,green", [1, 2]),
    ],
)
def test_only_accepts_class_ids_and_names(image, only, expected_class_ids):
    assert Detector(ColorRuntime(), only=only)(image).class_ids.tolist() == expected_class_ids


def test_classes_accepts_a_list_of_names(image):
    detector = Detector(ColorRuntime(), classes=["2", "0", "1"], only=[0, "1"])
    assert list(detector(image).names) == ["2", "1"]


@pytest.mark.parametrize(
    ("keywords", "pattern"),
    [
        ({"only": [3]}, "only.*0.*2.*3"),
        ({"only": [-1]}, "only.*-1"),
        ({"only": [1.5]}, r"only.*1\.5"),
        ({"only": [True, False]}, "only.*True"),
        ({"only": []}, r"only.*\[\]"),
        ({"only": ["cat"]}, "only.*'cat'"),
        ({"only": "0", "classes": ["1", "2", "3"]}, "only.*'0'"),
        ({"classes": ["red"]}, r"\b3\b.*\b1\b.*classes.*'red'.*only"),
        ({"classes": [1]}, r"classes.*\[1\].*only"),
        ({"classes": 0}, "classes.*0.*only"),
        ({"classes": ["a", "b", "a"]}, "classes.*'a'"),
    ],
)
def test_an_invalid_class_argument_is_reported_with_its_value(keywords, pattern):
    with pytest.raises(YoloError, match=pattern):
        Detector(ColorRuntime(), **keywords)


@pytest.mark.parametrize(
    ("name", "value", "expected_names"),
    [
        ("score", 0.8, ["red"]),
        ("only", [1], ["green"]),
        ("classes", ["a", "b", "c"], ["a", "b", "c"]),
    ],
)
def test_an_assigned_attribute_is_applied_and_pickled(image, name, value, expected_names):
    detector = Detector(ColorRuntime())
    setattr(detector, name, value)
    assert list(detector(image).names) == expected_names
    unpickled_detector = pickle.loads(pickle.dumps(detector))
    assert list(unpickled_detector(image).names) == expected_names


def test_assigning_size_or_config_changes_the_input_shape(image):
    detector = Detector(ColorRuntime())
    detector.size = 128
    detector.square = True
    detector(image)
    detector.config = replace(detector.config, size=256)
    detector(image)
    assert [images.shape[1:3] for images in detector.runtime.inputs] == [(128, 128), (256, 256)]
    assert (detector.size, detector.square) == (256, True)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("score", 2),
        ("size", 100),
        ("only", "cat"),
        ("classes", ["a"]),
        ("precision", "float32"),
        ("runtime", "tensorflow"),
        ("in_bulk", True),
        ("model_config", None),
        ("conf", 0.5),
        ("iou", [0.5]),
        ("bgr", "yes"),
        ("class_agnostic", 5),
    ],
)
def test_a_rejected_assignment_or_override_leaves_the_detector_unchanged(image, name, value):
    detector = Detector(ColorRuntime())
    with pytest.raises(YoloError, match=name):
        setattr(detector, name, value)
    for method in (detector, detector.detect, detector.stream, detector.track):
        with pytest.raises(YoloError, match=name):
            method([image], **{name: value})
    assert tuple(detector(image).names) == COLOR_NAMES


@pytest.mark.parametrize("max_input_size", [416, 10_000], ids=["tiles miss", "tiles detect"])
def test_tiling_reports_each_untiled_detection_once(image, max_input_size):
    detections = Detector(ColorRuntime(max_input_size), tile=True)(image)
    expected_boxes = [[50, 100, 150, 200], [250, 100, 350, 200], [450, 100, 550, 200]]
    np.testing.assert_allclose(detections.xyxy, expected_boxes, atol=2)


@pytest.mark.parametrize(
    "keywords",
    [
        {"model": None},
        {"model": ["model.pb"]},
        {"bgr": "yes"},
        {"quick_start": 2},
        {"in_bulk": "auto"},
        {"class_agnostic": True, "every_class": True},
    ],
)
def test_an_invalid_constructor_argument_is_named(keywords):
    with pytest.raises(YoloError, match=next(iter(keywords))):
        Detector(**{"model": ColorRuntime()} | keywords)


def test_overrides_apply_to_their_call_only(image):
    detector = Detector(ColorRuntime(), size=64, score=0.6, only=[1, 2])
    unfiltered_stream = detector.stream([image] * 8, score=0.1, only=None)
    red_stream = detector.stream([image] * 8, only="red")
    for unfiltered, red in zip(unfiltered_stream, red_stream, strict=True):
        assert unfiltered.class_ids.tolist() == [0, 1, 2]
        assert red.names == ["red"]
        assert detector(image, score=None).names == ["green"]
    assert (detector.score, detector.only) == (0.6, (1, 2))


@pytest.mark.parametrize("tile", [False, True])
def test_class_agnostic_nms_suppresses_overlapping_boxes_of_other_classes(image, tile):
    image[100:200, 50:130, 1] = 255  # the IoU with the red square is 0.8
    image[:, 200:, 1] = 0
    detector = Detector(ColorRuntime(), class_agnostic=True, tile=tile)
    assert detector(image).class_ids.tolist() == [0, 2]
    assert detector(image, iou=0.9).class_ids.tolist() == [0, 1, 2]
    assert detector(image, class_agnostic=False).class_ids.tolist() == [0, 1, 2]


def test_a_float_array_is_equivalent_to_uint8(image):
    image = image // 5 * 4
    runtime = ColorRuntime()
    detector = Detector(runtime, size=64)
    expected_plot = detector(image).plot()
    np.testing.assert_array_equal(detector(image / 255).plot(), expected_plot)
    np.testing.assert_array_equal(*runtime.inputs)


def test_a_batch_returns_a_list_that_can_be_plotted(image):
    batch = np.stack([image[::4, ::4], np.zeros_like(image[::4, ::4])] * 20)
    detector = Detector(ColorRuntime(), size=64)
    results = detector(batch)
    assert [len(detections) for detections in results] == [3, 0] * 20
    np.testing.assert_array_equal(results[0].plot(), detector(batch[0]).plot())
    np.testing.assert_array_equal(results[1].plot(), batch[1])
    assert detector(batch[:0]) == []
    assert [len(detections) for detections in detector.stream(batch[0])] == [3]


def test_results_have_the_path_of_their_image(image):
    Path("images").mkdir()
    paths = [Path("images/a.bmp"), Path("images/b.bmp")]
    for path in paths:
        Image.fromarray(image).save(path)
    detector = Detector(ColorRuntime(), size=64)
    results = list(detector.stream("images/", score=0.5))
    assert [detections.path for detections in results] == paths
    assert [row["path"] for row in results[1][:2].to_rows()] == [str(paths[1])] * 2
    assert results[0].frame_index is None
    assert detector(image).path is None


@pytest.mark.parametrize("source", [None, True, 1.5, np.zeros((9, 9, 3), np.uint8)])
def test_track_rejects_a_source_that_is_not_a_sequence(source):
    with pytest.raises(YoloError, match="source"):
        Detector(ColorRuntime()).track(source)


@pytest.mark.parametrize(
    ("call", "pattern"),
    [
        (lambda detector: Detector(weights="m.pb"), r"^Detector\(\).*'model'.*weights"),
        (lambda detector: Detector("m.pb", 0.5), r"only model .* 0\.5"),
        (lambda detector: detector("a.jpg", 0.5), r"only source .* 0\.5"),
        (lambda detector: detector("a.jpg", source="b.jpg"), "'source'"),
        (lambda detector: detector.detect(image="a.jpg"), "'source'.*image"),
        (lambda detector: detector.stream(), "'source'"),
        (lambda detector: detector.track("a.mp4", 0.5), r"0\.5"),
        (lambda detector: detector.open_stream(), "'sequence'"),
        (lambda detector: detector.rename_classes(names=["a"]), "'names'"),
    ],
)
def test_a_call_that_does_not_match_the_signature_is_rejected(call, pattern):
    with pytest.raises(YoloError, match=pattern):
        call(Detector(ColorRuntime()))


@pytest.mark.parametrize("convert_batch", [np.asarray, list], ids=["batch", "views"])
def test_the_detector_does_not_retain_a_batch(convert_batch):
    batch = np.stack([np.full((9, 9, 3), level, np.uint8) for level in range(20)])
    batch_ref = weakref.ref(batch)
    detector = Detector(ColorRuntime(), size=32)
    results = detector(convert_batch(batch))
    del batch
    assert batch_ref() is None
    np.testing.assert_array_equal(results[-1].plot(), np.full((9, 9, 3), 19))
