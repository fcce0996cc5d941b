"""The checkpoints and frozen graphs of YunYang1994/tensorflow-yolov3."""

import gzip
import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers.darknet_files import assert_outputs_close
from PIL import Image
from tf_yolo.formats.model_files import load_model
from tf_yolo.formats.tf1_checkpoint import compute_anchors, read_graph_constants, should_use_ema
from tf_yolo.structures.architectures import STANDARD_ANCHORS
from tf_yolo.utils.framework import tf

EMA_SUFFIX = "/ExponentialMovingAverage"
STEP_VARIABLE = "learn_rate/global_step"
STRIDES = np.repeat([8, 16, 32], 3)[:, None]
CUSTOM_ANCHOR_CELLS = [2.5, 3, 4, 6.5, 7, 5, 3, 5.5, 5.5, 4.5, 6, 9.5, 5, 4, 7.5, 8, 12, 11.5]
CUSTOM_ANCHORS = tuple(map(tuple, (np.reshape(CUSTOM_ANCHOR_CELLS, (9, 2)) * STRIDES).tolist()))


def save_checkpoint(prefix, variables):
    tf.raw_ops.SaveV2(
        prefix=prefix,
        tensor_names=list(variables),
        shape_and_slices=[""] * len(variables),
        tensors=[tf.convert_to_tensor(value) for value in variables.values()],
    )


def extract_meta_graph(shared_directory, name, meta_path):
    compressed_path = shared_directory / f"oracles/tf1_graphs/{name}.meta.gz"
    meta_path.write_bytes(gzip.decompress(compressed_path.read_bytes()))


def create_checkpoint_variables(model, shared_directory):
    """Return the weights of `model` under the variable names of a real checkpoint."""
    lines = (shared_directory / "oracles/tf1_checkpoint_variables.txt").read_text().splitlines()
    names = [line.split()[0] for line in lines]
    raw_names = [name for name in names if EMA_SUFFIX not in name]
    values = []
    for block in model.weighted_layers:
        if block.batch_norm:  # epsilon is 1e-3 there, and 1e-5 in Darknet
            values += [block.kernel, block.scale, block.bias, block.mean, block.variance - 0.00099]
        else:
            values += [block.kernel, block.bias]
    variables = dict(zip(raw_names, values, strict=True))
    # Kernels get no EMA, to check both that an EMA takes precedence and that it is optional.
    for name in raw_names:
        if name + EMA_SUFFIX in names and "weight" not in name:
            variables[name + EMA_SUFFIX] = variables[name]
            variables[name] = tf.zeros_like(variables[name])
    return variables


def test_checkpoint_converts_with_its_anchors_and_invalid_variants_are_rejected(
    run_command, run_expecting_error, shared_directory, get_seeded_weights
):
    source_model = load_model(get_seeded_weights("yolov3-voc"))
    source_model.model_config = replace(source_model.model_config, anchors=CUSTOM_ANCHORS)
    variables = create_checkpoint_variables(source_model, shared_directory)
    prefix = "yolov3_test_loss=9.2.ckpt-45"
    save_checkpoint(prefix, variables | {STEP_VARIABLE: np.float64(50_000)})
    extract_meta_graph(shared_directory, "own_anchors", Path(f"{prefix}.meta"))

    log = run_command("convert", prefix, "--output", "model.keras").err
    assert re.search(r"average.*50000.*--checkpoint-weights", log)
    model = load_model("model.keras")
    assert model.pretrained_layer_count == 75
    images = np.random.default_rng(0).random((2, 64, 64, 3), np.float32)
    assert_outputs_close(model(images), source_model(images))

    save_checkpoint(prefix, variables | {"conv2d_transpose/bias": np.zeros(256, np.float32)})
    assert 'UPSAMPLE_METHOD = "deconv"' in run_expecting_error("convert", prefix)
    Path(f"{prefix}.data-00000-of-00001").unlink()
    assert re.search(rf"{prefix}\.index.*\.data", run_expecting_error("convert", f"{prefix}.index"))


def test_default_training_graph_contains_the_standard_anchors(shared_directory):
    meta_path = Path("model.meta")
    extract_meta_graph(shared_directory, "trained", meta_path)
    assert compute_anchors(read_graph_constants(meta_path), meta_path) == STANDARD_ANCHORS


@pytest.mark.parametrize(
    ("step_count", "checkpoint_weights", "expected"),
    [
        (1500, "auto", False),
        (5000, "auto", False),
        (20_000, "auto", True),
        (1500, "average", True),
        (20_000, "raw", False),
    ],
)
def test_ema_is_used_if_requested_or_converged(step_count, checkpoint_weights, expected):
    bias = np.zeros(75, np.float32)
    variables = {"conv_lbbox/bias": bias, f"conv_lbbox/bias{EMA_SUFFIX}": bias}
    save_checkpoint("model", variables | {STEP_VARIABLE: np.float64(step_count)})
    checkpoint = tf.train.load_checkpoint("./model")
    assert should_use_ema(checkpoint, {}, checkpoint_weights, Path("model.index")) == expected


def test_pb_without_metadata_uses_square_input_and_the_classes_option(
    run_command, run_expecting_error
):
    with tf.Graph().as_default() as graph:
        images = tf.compat.v1.placeholder(tf.float32, name="input/input_data")
        # Like the graphs of YunYang1994/tensorflow-yolov3, this one assumes a square input.
        size = tf.shape(images)[1]
        zeros = 0 * tf.reshape(images, [1, size, size, 3, 1])[:, :1, :1]
        for scale, objectness in zip("sml", (0, 0, 1), strict=True):
            prediction = [208, 208, 104, 52, objectness, 0.1, 0.9]
            tf.identity(zeros + prediction, name=f"pred_{scale}bbox/concat_2")
    Path("legacy.pb").write_bytes(graph.as_graph_def().SerializeToString())
    Path("my.names").write_text("cat\nraccoon")
    Image.new("RGB", (768, 576)).save("image.jpg")

    command = ["detect", "image.jpg", "--weights", "legacy.pb"]
    run_command(*command, "--classes", "my.names", "--json", "detections.json")
    [detection] = json.loads(Path("detections.json").read_text())[0]["detections"]
    assert detection == {"class": "raccoon", "score": 0.9, "box": [288, 240, 480, 336]}
    message = run_expecting_error(*command, "--classes", "voc")
    assert {"2", "20"} <= set(re.findall(r"\d+", message))
