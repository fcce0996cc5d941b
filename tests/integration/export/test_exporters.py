"""Float32 and int8 exports without end-to-end processing."""

import os
import shutil
import socket
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from tf_yolo.export.verification import TOLERANCE
from tf_yolo.formats import frozen_graph
from tf_yolo.formats.model_files import load_model
from tf_yolo.utils.framework import tf

import tf_yolo
from tf_yolo import Detector, YoloError

SINGLE_FILE_EXPORTS = ["a.onnx", "a.tflite", "a.xml"]
FLOAT_EXPORTS = ["a.savedmodel", *SINGLE_FILE_EXPORTS]
IMAGES = np.random.default_rng(0).random((1, 64, 96, 3), np.float32)
# As sitecustomize.py, this also applies to the subprocesses that a library starts.
NETWORK_AUDIT_HOOK = """
import os, sys
def exit_on_network_access(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo", "urllib.Request"):
        open(os.environ["NETWORK_LOG"], "a").write(event)
        os._exit(99)
sys.addaudithook(exit_on_network_access)
"""
DETECT_THEN_QUANTIZE = """
import sys, tf_yolo
image_path, pb, onnx, tflite, xml = sys.argv[1:]
for path, runtime in [(pb, "auto"), (onnx, "onnxruntime"), (tflite, "auto"), (xml, "auto")]:
    assert len(tf_yolo.Detector(path, runtime=runtime)(image_path))
assert "tensorflow" not in sys.modules
tf_yolo.freeze(pb, output="int8.xml", int8="images")
"""
OPT_OUT_VARIABLES = (
    "CI",
    "no_proxy",
    "NO_PROXY",
    "OPENVINO_TELEMETRY_OPTOUT",
    "ORT_DISABLE_TELEMETRY",
)


@pytest.fixture(scope="module")
def export_directory(shapes_pb, tmp_path_factory):
    directory = tmp_path_factory.mktemp("exports")
    shutil.copy(shapes_pb, directory / "a.pb")
    for filename in FLOAT_EXPORTS:
        tf_yolo.freeze(shapes_pb, output=directory / filename)
    return directory


@pytest.fixture(scope="module")
def keras_outputs(shapes_keras):
    return load_model(shapes_keras)(IMAGES)


@pytest.mark.parametrize(
    ("filename", "runtime"),
    [
        *((filename, "auto") for filename in ["a.pb", *FLOAT_EXPORTS]),
        ("a.pb", "tensorflow"),
        ("a.onnx", "onnxruntime"),
    ],
)
def test_float_export_matches_keras(export_directory, keras_outputs, filename, runtime):
    detector = Detector(export_directory / filename, runtime=runtime, precision="float32")
    for actual, expected in zip(detector.runtime(IMAGES), keras_outputs, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-3)


def test_opencv_runs_the_onnx_export(export_directory, keras_outputs):
    network = cv2.dnn.readNetFromONNX(str(export_directory / "a.onnx"))
    network.setInput(IMAGES)
    actual = network.forward("pred_lbbox/concat_2:0")
    np.testing.assert_allclose(actual, keras_outputs[0], rtol=1e-3, atol=1e-3)


def test_tensorflow_runs_the_saved_model_signature(export_directory, keras_outputs):
    saved_model = tf.saved_model.load(export_directory / "a.savedmodel")
    outputs = saved_model.signatures["serving_default"](images=tf.constant(IMAGES))
    np.testing.assert_allclose(outputs["pred_lbbox"], keras_outputs[0], rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    ("filename", "weights_filename"), [("int8.xml", "int8.bin"), ("int8.tflite", "int8.tflite")]
)
def test_int8_export_preserves_map_when_calibrated_on_other_images(
    shapes_pb, shapes_dataset, synthetic_dataset, filename, weights_filename
):
    export = tf_yolo.freeze(shapes_pb, output=filename, int8=synthetic_dataset, shape=(128, 96))
    assert Detector(export).runtime.precision == "int8"
    float_metrics = tf_yolo.evaluate(weights=shapes_pb, data=shapes_dataset)
    int8_metrics = tf_yolo.evaluate(weights=export, data=shapes_dataset)
    assert int8_metrics.map_all_point > float_metrics.map_all_point - 0.015
    assert os.path.getsize(weights_filename) < 0.4 * shapes_pb.stat().st_size


def test_fixed_shape_sets_the_default_filename_and_the_input_size(
    run_command, shapes_pb, three_class_sample
):
    shutil.copy(shapes_pb, "a.pb")
    assert "[1, 96, 160, 3]" in run_command("freeze", "a.pb", "--shape", 160, 96).out
    detector = Detector("a_160x96.pb")
    assert detector.size == 160
    detections = detector(three_class_sample.image_path)
    assert sorted(detections.class_ids) == sorted(three_class_sample.class_ids)


def test_export_is_discarded_if_verification_fails(shapes_keras, monkeypatch):
    convert_to_constant = frozen_graph._convert_to_constant

    def convert_with_error(placeholder, value):
        convert_to_constant(placeholder, value * 1.01)

    monkeypatch.setattr(frozen_graph, "_convert_to_constant", convert_with_error)
    with pytest.raises(YoloError, match=f"{TOLERANCE:g}"):
        tf_yolo.freeze(shapes_keras, output="a.pb")
    assert not os.listdir()


@pytest.mark.parametrize("filename", SINGLE_FILE_EXPORTS)
def test_detector_rejects_a_truncated_export(export_directory, filename):
    contents = (export_directory / filename).read_bytes()
    Path(filename).write_bytes(contents[: len(contents) // 2])
    with pytest.raises(YoloError, match=f"^{filename}: "):
        Detector(filename)


@pytest.mark.parametrize(
    ("arguments", "expected_parts"),
    [
        ("--output a.h5", ["a.h5", "--output", ".onnx"]),
        ("--output a.onnx --int8 .", ["a.onnx", "--int8", ".xml", ".tflite"]),
        ("--output a.xml --int8 . --end-to-end", ["--int8", "--end-to-end"]),
        ("--output a.xml --score 0.5", ["score", "0.5", "--end-to-end"]),
        ("--output a.xml --shape 100 96", ["shape", "100", "32"]),
        ("--output b.pb", ["model.pb", ".keras"]),
    ],
)
def test_freeze_rejects_invalid_options(run_expecting_error, shapes_pb, arguments, expected_parts):
    message = run_expecting_error("freeze", shapes_pb, *arguments.split())
    for expected in expected_parts:
        assert expected in message
    assert not os.listdir()


@pytest.mark.parametrize("existing_path", [Path("annotation.xml"), Path("weights.bin")])
def test_freeze_does_not_overwrite_an_unrelated_file(run_expecting_error, shapes_pb, existing_path):
    existing_path.write_text("user content")
    output_path = existing_path.with_suffix(".xml")
    message = run_expecting_error("freeze", shapes_pb, "--output", output_path)
    assert str(existing_path) in message
    assert "--output" in message
    assert existing_path.read_text() == "user content"


def test_detector_rejects_an_unsupported_runtime(export_directory):
    with pytest.raises(YoloError, match=r"a\.tflite.*--runtime litert.*tensorflow"):
        Detector(export_directory / "a.tflite", runtime="tensorflow")


def test_freeze_names_a_missing_dependency(run_expecting_error, shapes_pb, monkeypatch):
    monkeypatch.setitem(sys.modules, "ai_edge_litert", None)
    message = run_expecting_error("freeze", shapes_pb, "--output", "a.tflite")
    assert message.endswith("install ai-edge-litert")


def test_other_runtimes_run_without_tensorflow_or_network_access(
    spawn_python, export_directory, shapes_pb, three_class_sample, monkeypatch
):
    """An audit hook detects connections from Python, and a local proxy those from native code."""
    for directory in ("site", "home", "images"):
        Path(directory).mkdir()
    Path("site/sitecustomize.py").write_text(NETWORK_AUDIT_HOOK)
    shutil.copy(three_class_sample.image_path, "images")
    for name in OPT_OUT_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    export_paths = [export_directory / filename for filename in SINGLE_FILE_EXPORTS]
    script_arguments = [three_class_sample.image_path, shapes_pb, *export_paths]
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        host, port = proxy.getsockname()
        proxy_url = f"http://{host}:{port}"
        environment = {
            "http_proxy": proxy_url,
            "https_proxy": proxy_url,
            "HTTPS_PROXY": proxy_url,
            "PYTHONPATH": "site",
            "HOME": os.path.abspath("home"),
            "NETWORK_LOG": "network.log",
        }
        process = spawn_python("-c", DETECT_THEN_QUANTIZE, *script_arguments, **environment)
        _, stderr = process.communicate(timeout=300)
        assert process.returncode == 0, stderr
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()
        assert not Path("network.log").exists()
        # Telemetry clients also store an identifier in the home directory.
        written_files = [path for path in Path("home").rglob("*") if path.is_file()]
        assert {path.parent.name for path in written_files} <= {".keras", "matplotlib"}

        # A control: the hook does detect a connection.
        connect_script = f"import socket; socket.create_connection(({host!r}, {port}))"
        assert spawn_python("-c", connect_script, **environment).wait() == 99
