"""End-to-end exports, which map image pixels to final boxes."""

import ast
import io
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers.environment import PROJECT_DIRECTORY
from PIL import ExifTags, Image, ImageOps
from tf_yolo.data.synthetic import SHAPE_NAMES
from tf_yolo.formats.model_files import load_model, save_model
from tf_yolo.model import Yolo, create_model
from tf_yolo.structures.model_config import ModelConfig
from tf_yolo.utils.extras import import_extra
from tf_yolo.utils.framework import tf

import tf_yolo
from tf_yolo import Detector, YoloError

MANUAL = (PROJECT_DIRECTORY / "docs/export.md").read_text()
CLIENT_CODE_BY_FILENAME = {
    re.search(r'"(model\.\w+)"', code)[1]: code
    for code in re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)
}
PACKAGE_BY_FILENAME = {
    "model.pb": "tensorflow",
    "model.savedmodel": "tensorflow",
    "model.onnx": "onnxruntime",
    "model.tflite": "ai_edge_litert",
    "model.xml": "openvino",
}
FILENAMES = list(PACKAGE_BY_FILENAME)
SMALL_YOLOV1_CFG = """
[net]\nwidth=64\nheight=64
[convolutional]\nfilters=8\nsize=3\nstride=2\npad=1\nactivation=leaky
[maxpool]\nsize=8\nstride=8
[connected]\noutput=52\nactivation=linear
[detection]\nclasses=3\ncoords=4\nside=2\nnum=2\nsqrt=1
"""


@pytest.fixture(scope="module")
def export_directory(shapes_pb, tmp_path_factory):
    directory = tmp_path_factory.mktemp("end to end")
    for filename in FILENAMES:
        tf_yolo.freeze(shapes_pb, output=directory / filename, end_to_end=True)
    return directory


@pytest.fixture(scope="module")
def reference_detector(shapes_pb):
    return Detector(shapes_pb, precision="float32", quick_start=True)


@pytest.fixture(scope="module")
def images(three_class_sample):
    with Image.open(three_class_sample.image_path) as image:
        return {
            "landscape": image.copy(),
            "portrait": ImageOps.pad(image, (320, 410), color=(50, 50, 50)),
            "odd size": image.resize((641, 467)),
            "blank": Image.new("RGB", (90, 90), "#333"),
        }


@pytest.fixture(scope="module")
def yolov1_keras(tmp_path_factory):
    """A YOLOv1 with some scores outside 0..1, and some overlapping boxes."""
    model_config = ModelConfig.from_darknet_cfg(
        SMALL_YOLOV1_CFG, Path("v1.cfg"), SHAPE_NAMES, "stretch"
    )
    model = create_model(model_config)
    rng = np.random.default_rng(0)
    score_biases = rng.uniform(-0.2, 1.2, 20)
    box_biases = rng.uniform(0.4, 0.7, 32)
    model.weighted_layers[-1].bias.assign(np.concatenate([score_biases, box_biases]))
    model.pretrained_layer_count = len(model.weighted_layers)
    return save_model(model, tmp_path_factory.mktemp("yolov1") / "v1.keras")


def assert_detections_close(boxes, scores, class_ids, expected):
    assert list(scores) == sorted(scores, reverse=True)
    # Nearly equal scores may be ranked differently, so the boxes are sorted by position.
    actual_order = np.argsort(np.sum(boxes, axis=1))
    expected_order = np.argsort(expected.xyxy.sum(axis=1))
    np.testing.assert_allclose(boxes[actual_order], expected.xyxy[expected_order], atol=3)
    np.testing.assert_allclose(scores[actual_order], expected.scores[expected_order], atol=0.05)
    np.testing.assert_array_equal(class_ids[actual_order], expected.class_ids[expected_order])


def assert_detectors_agree(detector, reference_detector, image):
    actual = detector(image)
    assert_detections_close(actual.xyxy, actual.scores, actual.class_ids, reference_detector(image))


def find_imported_packages(code):
    module_names = []
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Import):
            module_names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module_names.append(node.module)
    return {name.partition(".")[0] for name in module_names}


@pytest.mark.parametrize("filename", FILENAMES)
def test_documented_client_matches_detector(
    export_directory, reference_detector, images, filename, monkeypatch
):
    code = CLIENT_CODE_BY_FILENAME[filename]
    package = PACKAGE_BY_FILENAME[filename]
    assert len(code.splitlines()) <= 10
    assert find_imported_packages(code) - {"numpy", "PIL"} == {package}
    import_extra(package)  # disables its telemetry
    monkeypatch.chdir(export_directory)
    for image_name, image in images.items():
        image.save("photo.jpg", quality=95)
        namespace = {}
        exec(code, namespace)
        count = int(namespace["count"][0])
        if image_name == "blank":
            assert count == 0
        else:
            assert count >= 3
        columns = [np.asarray(namespace[key])[0] for key in ("boxes", "scores", "class_ids")]
        boxes, scores, class_ids = (column[:count] for column in columns)
        assert_detections_close(boxes, scores, class_ids, reference_detector("photo.jpg"))
        assert not any(column[count:].any() for column in columns)


@pytest.mark.parametrize(
    ("filename", "runtime"),
    [
        *((filename, "auto") for filename in FILENAMES),
        ("model.pb", "tensorflow"),
        ("model.onnx", "onnxruntime"),
    ],
)
def test_detector_runs_an_end_to_end_export(
    export_directory, reference_detector, images, filename, runtime
):
    detector = Detector(export_directory / filename, runtime=runtime)
    assert detector.model_config.class_names == SHAPE_NAMES
    for image in images.values():
        assert_detectors_agree(detector, reference_detector, image)


def test_evaluate_warns_about_the_built_in_score_threshold(
    export_directory, shapes_dataset, run_command
):
    model_path = export_directory / "model.xml"
    output = run_command("evaluate", "--weights", model_path, "--data", shapes_dataset)
    assert re.search(r" 0\.3\b.*--score", output.err)
    assert tf_yolo.evaluate(weights=model_path, data=shapes_dataset).map_all_point > 0.9


def test_serving_bytes_applies_the_exif_orientation(export_directory, images):
    model = tf.saved_model.load(export_directory / "model.savedmodel")
    cases = [(orientation, "JPEG") for orientation in range(1, 9)] + [(6, "PNG")]
    for orientation, file_format in cases:
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = orientation
        exif.endian = "<>"[orientation % 2]
        buffer = io.BytesIO()
        images["landscape"].save(buffer, file_format, exif=exif, quality=95)
        oriented_image = np.array(ImageOps.exif_transpose(Image.open(buffer)))
        expected = model.signatures["serving_default"](image=tf.constant(oriented_image[None]))
        actual = model.signatures["serving_bytes"](image_bytes=tf.constant([buffer.getvalue()]))
        assert expected["count"][0]
        actual_boxes = np.sort(actual["boxes"][0], axis=0)
        expected_boxes = np.sort(expected["boxes"][0], axis=0)
        np.testing.assert_allclose(actual_boxes, expected_boxes, atol=0.01)


@pytest.mark.parametrize("filename", FILENAMES)
def test_fixed_shape_export_has_a_static_input_and_matches_detector(
    shapes_pb, reference_detector, images, filename
):
    export = tf_yolo.freeze(shapes_pb, output=filename, end_to_end=True, shape=(641, 467))
    assert export.tensors["image"].startswith("[1, 467, 641, 3]")
    detector = Detector(export)
    assert_detectors_agree(detector, reference_detector, images["odd size"])

    # `Detector` resizes an image of another shape first.
    actual_boxes = np.sort(detector(images["landscape"]).xyxy, axis=0)
    expected_boxes = np.sort(reference_detector(images["landscape"]).xyxy, axis=0)
    np.testing.assert_allclose(actual_boxes, expected_boxes, atol=8)
    if filename == "model.tflite":
        interpreter = import_extra("ai_edge_litert.interpreter").Interpreter(filename)
        for tensor_details in interpreter.get_tensor_details():
            assert -1 not in tensor_details["shape_signature"]


def test_score_threshold_is_built_into_the_graph(
    run_command, shapes_pb, reference_detector, three_class_sample
):
    image_path = three_class_sample.image_path
    scores = reference_detector(image_path).scores
    threshold = round(float(scores[0] + scores[-1]) / 2, 3)
    shutil.copy(shapes_pb, "a.pb")
    run_command("freeze", "a.pb", "--end-to-end", "--score", threshold)
    detections = Detector("a_end_to_end.pb", score=0)(image_path)
    assert 0 < len(detections) == sum(scores > threshold) < len(scores)

    output = run_command("detect", image_path, "--weights", "a_end_to_end.pb")
    assert re.search(rf"a_end_to_end\.pb.* {threshold:g}\b.*--score", output.err)
    with pytest.raises(YoloError, match=r"soft_nms.*True"):
        Detector("a_end_to_end.pb", soft_nms=True)


def test_export_with_stretch_resizing_matches_its_source(shapes_keras, images):
    trained_model = load_model(shapes_keras)
    model = Yolo(replace(trained_model.model_config, resize="stretch"))
    model.set_weights(trained_model.get_weights())
    source_detector = Detector(save_model(model, Path("stretch.keras")), precision="float32")
    export_detector = Detector(tf_yolo.freeze("stretch.keras", end_to_end=True))
    assert len(source_detector(images["landscape"]))
    for image in images.values():
        assert_detectors_agree(export_detector, source_detector, image)


@pytest.mark.parametrize("filename", FILENAMES)
def test_yolov1_export_matches_its_source(yolov1_keras, images, filename):
    source_detector = Detector(yolov1_keras, precision="float32")
    export_detector = Detector(tf_yolo.freeze(yolov1_keras, output=filename, end_to_end=True))
    assert len(source_detector(images["portrait"])) > 1
    assert_detectors_agree(export_detector, source_detector, images["portrait"])
