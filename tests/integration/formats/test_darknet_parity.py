"""Every architecture, in every format and runtime, against the outputs of Darknet."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from helpers.darknet_files import HEADER
from tf_yolo.formats.darknet_export import write_darknet
from tf_yolo.formats.frozen_graph import write_pb
from tf_yolo.formats.model_files import load_model, load_pretrained_model
from tf_yolo.inference.runtimes.openvino_runtime import OpenVinoRuntime
from tf_yolo.inference.runtimes.tensorflow_runtime import TensorFlowRuntime
from tf_yolo.model import Yolo
from tf_yolo.structures.darknet_cfg import parse_cfg
from tf_yolo.utils.framework import tf


class ParityCase(NamedTuple):
    model: Yolo
    pb_path: Path
    images: np.ndarray
    oracle: dict[str, np.ndarray]


def load_oracle(shared_directory, name):
    """Return a batch whose second image is the oracle's, and Darknet's outputs for that image."""
    oracle = dict(np.load(shared_directory / f"oracles/darknet/{name}.npz"))
    # The flipped first image detects any mixing of the images in a batch.
    images = np.stack([oracle["image"][::-1], oracle["image"]]) / np.float32(255)
    return images, oracle


def map_weight_bits(path):
    """Return the values after the header as integers, without copying a file of up to 1 GB."""
    return np.memmap(path, np.uint32, "r", offset=len(HEADER))


def assert_matches_oracle(outputs, oracle):
    rows = np.concatenate([np.reshape(output[1], (-1, output.shape[-1])) for output in outputs])
    np.testing.assert_allclose(rows[:, :4], oracle["boxes"], rtol=1e-3, atol=1e-3)
    np.testing.assert_allclose(rows[:, 4], oracle["objectness"], rtol=0, atol=1e-3)
    np.testing.assert_allclose(rows[:, 4:5] * rows[:, 5:], oracle["scores"], rtol=0, atol=1e-3)


@pytest.fixture(scope="module", params=["yolov3-tiny", "yolov3", "yolov3-spp"])
def parity_case(request, shared_directory, tiny_weights, get_seeded_weights, tmp_path_factory):
    name = request.param
    model = load_model(tiny_weights if name == "yolov3-tiny" else get_seeded_weights(name))
    assert model.model_config.architecture == name
    pb_path = write_pb(model, tmp_path_factory.mktemp("parity") / "model.pb")
    images, oracle = load_oracle(shared_directory, name)
    yield ParityCase(model, pb_path, images, oracle)
    pb_path.unlink()


def test_keras_model_matches_darknet(parity_case):
    assert_matches_oracle(parity_case.model(parity_case.images), parity_case.oracle)


def test_pb_in_a_tensorflow_session_matches_darknet(parity_case):
    model, pb_path, images, oracle = parity_case
    graph_def = tf.compat.v1.GraphDef.FromString(pb_path.read_bytes())
    assert not [node for node in graph_def.node if "BatchNorm" in node.op or "Var" in node.op]
    names = ["pred_lbbox/concat_2:0", "pred_mbbox/concat_2:0", "pred_sbbox/concat_2:0"]
    output_names = names[: len(model.model_config.scales)]
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(graph_def, name="")
        outputs = session.run(output_names, {"input/input_data:0": images})
    assert outputs[0].shape == (2, images.shape[1] // 32, images.shape[2] // 32, 3, 85)
    assert_matches_oracle(outputs, oracle)


@pytest.mark.parametrize("quick_start", [False, True], ids=["winograd", "direct"])
def test_openvino_matches_darknet(parity_case, quick_start):
    runtime = OpenVinoRuntime(parity_case.pb_path, "float32", quick_start)
    assert runtime(parity_case.images[:1, :32, :64])[0].shape == (1, 1, 2, 3, 85)
    assert_matches_oracle(runtime(parity_case.images), parity_case.oracle)


@pytest.mark.parametrize(("name", "is_built_in"), [("yolov1-tiny", True), ("yolov1", False)])
def test_yolov1_matches_darknet_and_round_trips(
    shared_directory, get_seeded_weights, name, is_built_in
):
    cfg_path = shared_directory / f"models/darknet/{name}.cfg"
    weights_path = get_seeded_weights(name)
    model = load_pretrained_model(weights_path, cfg=None if is_built_in else cfg_path)
    images, oracle = load_oracle(shared_directory, name)
    assert_matches_oracle(model(images), oracle)

    pb_path = write_pb(model, Path("model.pb"))
    assert_matches_oracle(TensorFlowRuntime(pb_path, "float32", optimize=False)(images), oracle)
    assert_matches_oracle(OpenVinoRuntime(pb_path, "float32", quick_start=False)(images), oracle)
    pb_path.unlink()

    exported_path, exported_cfg_path, _ = write_darknet(model, Path("exported.weights"))
    assert np.array_equal(map_weight_bits(exported_path), map_weight_bits(weights_path))
    expected_layers = parse_cfg(cfg_path.read_text(), "").layers
    assert parse_cfg(exported_cfg_path.read_text(), "").layers == expected_layers


@pytest.mark.parametrize("name", ["yolov4-tiny", "yolov7-tiny"])
def test_cfg_of_a_later_yolo_version_matches_darknet(shared_directory, get_seeded_weights, name):
    cfg_path = shared_directory / f"models/darknet/{name}.cfg"
    model = load_pretrained_model(get_seeded_weights(name), cfg=cfg_path)
    images, oracle = load_oracle(shared_directory, name)
    runtime = OpenVinoRuntime(write_pb(model, Path("model.pb")), "float32", quick_start=True)
    assert_matches_oracle(runtime(images), oracle)


def test_bfloat16_inference_decodes_in_float32(shapes_pb):
    images = np.random.default_rng(0).random((1, 32, 1024, 3), np.float32)
    runtimes = [
        TensorFlowRuntime(shapes_pb, "bfloat16"),
        OpenVinoRuntime(shapes_pb, "auto", quick_start=True),
    ]
    for runtime in runtimes:
        # Between 512 and 1024, bfloat16 can represent only multiples of 4.
        center_x = runtime(images)[0][0, 0, 16:, :, 0]
        assert (center_x % 4 != 0).mean() > 0.9
