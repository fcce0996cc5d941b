"""The operations in a frozen graph, and its verification."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers.darknet_files import ALL_LAYERS_CFG, assert_outputs_close
from helpers.environment import FIXTURE_DIRECTORY
from helpers.stock_layers import register_backbone
from tf_yolo.export.end_to_end import wrap_graph
from tf_yolo.formats import frozen_graph
from tf_yolo.formats.frozen_graph import write_pb
from tf_yolo.formats.graph_def import _ALLOWED_OPERATIONS, read_graph_def
from tf_yolo.inference.runtimes.tensorflow_runtime import TensorFlowRuntime
from tf_yolo.model import Yolo, create_model
from tf_yolo.structures.model_config import EndToEndConfig, ModelConfig
from tf_yolo.utils.framework import tf

from tf_yolo import Detector, YoloError

# Each operation's attributes, from `op_def_registry.get_registered_ops()` in TensorFlow 1.15.5.
TF_1_15_ATTRIBUTES = json.loads((FIXTURE_DIRECTORY / "tensorflow_1_15_ops.json").read_text())
YOLOV1_CFG = """
[net]\nwidth=64\nheight=64
[convolutional]\nfilters=3\nsize=3\npad=1\ngroups=3\nactivation=mish
[maxpool]\nsize=8\nstride=8
[local]\nsize=3\nstride=1\npad=1\nfilters=4\nactivation=leaky
[connected]\noutput=48\nactivation=linear
[detection]\nclasses=2\ncoords=4\nside=2\nnum=2\nsqrt=1
"""


@pytest.mark.parametrize("cfg_text", [ALL_LAYERS_CFG, YOLOV1_CFG], ids=["yolov3", "yolov1"])
def test_graphs_use_only_operations_and_attributes_of_tensorflow_1_15(cfg_text):
    model_config = ModelConfig.from_darknet_cfg(cfg_text, Path("a.cfg"), ("a", "b"), "stretch")
    network_path = write_pb(Yolo(model_config), Path("network.pb"))
    model_config = replace(model_config, end_to_end=EndToEndConfig(0.3, 0.45))
    end_to_end_path = wrap_graph(network_path, model_config, Path("end_to_end.pb"))
    for path in (network_path, end_to_end_path):
        for node in read_graph_def(path).node:
            assert node.op in TF_1_15_ATTRIBUTES
            assert set(node.attr) <= set(TF_1_15_ATTRIBUTES[node.op]), node.op


def test_frozen_stock_layers_are_allowed_and_match_keras(monkeypatch):
    model = create_model(register_backbone(monkeypatch, "build_arithmetic_backbone"))
    runtime = TensorFlowRuntime(write_pb(model, Path("model.pb")), "float32")
    images = np.random.default_rng(0).random((2, 64, 96, 3), np.float32)
    assert_outputs_close(runtime(images), model(images))


def test_allowed_operations_are_stateless_and_call_no_functions():
    graph = tf.Graph()
    for name in _ALLOWED_OPERATIONS - {"Assert"}:  # stateful only so that it is never pruned
        operation_def = graph.op_def_for_type(name)
        assert not operation_def.is_stateful, name
        assert not any("func" in attribute.type for attribute in operation_def.attr), name
    assert not any("File" in name or "PyFunc" in name for name in _ALLOWED_OPERATIONS)


def test_graph_that_writes_a_file_is_rejected_before_it_runs():
    with tf.Graph().as_default() as graph:
        images = tf.compat.v1.placeholder(tf.float32, name="input/input_data")
        with tf.control_dependencies([tf.io.write_file("side_effect", "")]):
            for scale in "sml":
                tf.identity(images, name=f"pred_{scale}bbox/concat_2")
    Path("invalid.pb").write_bytes(graph.as_graph_def().SerializeToString())
    with pytest.raises(YoloError, match="WriteFile"):
        Detector("invalid.pb")
    assert not Path("side_effect").exists()


def test_freeze_prints_the_tensors_and_discards_a_graph_that_fails_verification(
    run_command, run_expecting_error, shapes_keras, monkeypatch
):
    output = run_command("freeze", shapes_keras, "--output", "correct.pb").out
    assert "input/input_data:0" in output
    assert "pred_mbbox/concat_2:0" in output

    call_block = frozen_graph._FusedBlock.call
    monkeypatch.setattr(
        frozen_graph._FusedBlock, "call", lambda self, x: 1.01 * call_block(self, x)
    )
    message = run_expecting_error("freeze", shapes_keras, "--output", "incorrect.pb")
    assert re.search(r"\d\.\d+e-0\d", message)  # the measured error
    assert [path.name for path in Path().iterdir()] == ["correct.pb"]
