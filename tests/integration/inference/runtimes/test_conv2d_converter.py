"""The Conv2D conversion extension for OpenVINO, compared with TensorFlow on small graphs."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest
from tf_yolo.inference.runtimes.conv2d_converter import MIN_CHANNELS
from tf_yolo.inference.runtimes.openvino_runtime import convert_frozen_graph, ov
from tf_yolo.utils.framework import tf

CHANNELS = 2 * MIN_CHANNELS  # so that each of two groups is wide enough for Winograd
INPUT = np.random.default_rng(0).standard_normal((2, 9, 14, CHANNELS), np.float32)


def create_kernel(height=3, width=3, channels=CHANNELS, filters=CHANNELS):
    kernel = np.random.default_rng(1).standard_normal((height, width, channels, filters), "f")
    return kernel / np.float32(np.sqrt(height * width * channels))


def apply_conv2d(x, kernel_shape=(3, 3), strides=1, padding="SAME", **options):
    return tf.nn.conv2d(x, create_kernel(*kernel_shape), strides, padding, **options)


def convert_graph(build_output):
    """Write the graph that applies `build_output` to an input of dynamic size, and convert it."""
    with tf.Graph().as_default() as graph:
        build_output(tf.compat.v1.placeholder(tf.float32, [None, None, None, CHANNELS]))
    path = Path("graph.pb")
    path.write_bytes(graph.as_graph_def().SerializeToString())
    return convert_frozen_graph(path, use_winograd=True)


def assert_matches_tensorflow(model, build_output):
    compiled_model = ov.Core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    expected = build_output(tf.constant(INPUT)).numpy()
    np.testing.assert_allclose(compiled_model(INPUT)[0], expected, atol=1e-3, strict=True)


def count_operations(model, type_name):
    return sum(node.get_type_name() == type_name for node in model.get_ops())


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"kernel_shape": (1, 1)},
        {"kernel_shape": (3, 3, CHANNELS, 512)},
        {"kernel_shape": (3, 3, CHANNELS, 528)},
        {"padding": "VALID"},
        {"padding": "VALID", "strides": 2},
    ],
    ids=str,
)
def test_ordinary_convolutions_become_matrix_multiplications(options):
    build_output = partial(apply_conv2d, **options)
    model = convert_graph(build_output)
    assert count_operations(model, "Convolution") == 0
    assert_matches_tensorflow(model, build_output)


@pytest.mark.parametrize(
    "options",
    [
        {"dilations": 2},
        {"dilations": (1, 3), "padding": "VALID"},
        {"kernel_shape": (3, 1)},
        {"kernel_shape": (1, 3)},
        {"kernel_shape": (3, 5), "padding": "VALID"},
        {"strides": 2},
        {"strides": (1, 2)},
        {"strides": (2, 1), "padding": "VALID"},
        {"padding": [[0, 0], [1, 2], [3, 0], [0, 0]]},
        {"kernel_shape": (3, 3, CHANNELS // 2)},
        {"kernel_shape": (1, 1, CHANNELS // 2)},
        {"kernel_shape": (3, 3, CHANNELS // 8, 24), "padding": "VALID", "strides": 2},
    ],
    ids=str,
)
def test_dilation_rectangular_shapes_explicit_padding_and_groups_match_tensorflow(options):
    build_output = partial(apply_conv2d, **options)
    assert_matches_tensorflow(convert_graph(build_output), build_output)


@pytest.mark.parametrize("channels_per_group", [CHANNELS, CHANNELS // 2])
def test_a_computed_kernel_matches_tensorflow(channels_per_group):
    def build_output(x):
        kernel = tf.tanh(create_kernel(channels=channels_per_group))
        return tf.nn.conv2d(x, kernel, 1, "SAME")

    assert_matches_tensorflow(convert_graph(build_output), build_output)


def test_channels_first_matches_channels_last():
    def build_channels_first_output(x):
        x = tf.transpose(x, [0, 3, 1, 2])
        padding = [[0, 0], [0, 0], [1, 2], [3, 0]]
        y = apply_conv2d(x, strides=(1, 2), padding=padding, data_format="NCHW")
        return tf.transpose(y, [0, 2, 3, 1])

    build_output = partial(apply_conv2d, strides=(1, 2), padding=[[0, 0], [1, 2], [3, 0], [0, 0]])
    assert_matches_tensorflow(convert_graph(build_channels_first_output), build_output)


@pytest.mark.parametrize(
    "change_size",
    [
        pytest.param(lambda x: tf.concat([x, x], 1), id="spatial concatenation"),
        pytest.param(lambda x: tf.reduce_mean(x, [1, 2], keepdims=True) + x, id="broadcast"),
    ],
)
def test_tile_indices_are_not_shared_across_a_size_change(change_size):
    def build_output(x):
        return apply_conv2d(change_size(apply_conv2d(x)))

    assert_matches_tensorflow(convert_graph(build_output), build_output)


def test_tile_indices_are_shared_across_residual_blocks():
    def build_output(x):
        for _ in range(3):
            y = tf.nn.bias_add(apply_conv2d(x), np.ones(CHANNELS, np.float32))
            x += tf.nn.leaky_relu(y, 0.1)
        return x

    model = convert_graph(build_output)
    assert count_operations(model, "Pad") == 1  # each set of tile indices has one
    assert_matches_tensorflow(model, build_output)
