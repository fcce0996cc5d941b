"""A tiny vision transformer trains, is saved, and runs in every format."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from helpers.darknet_files import assert_outputs_close
from helpers.vision_transformers import CHANNELS, create_tiny_transformer
from tf_yolo.export import litert_file, openvino_ir
from tf_yolo.formats.darknet_export import write_darknet
from tf_yolo.formats.frozen_graph import write_pb
from tf_yolo.formats.model_files import load_model, save_model
from tf_yolo.inference.runtimes.openvino_runtime import convert_frozen_graph, ov
from tf_yolo.layers.graph import use_precision
from tf_yolo.model import Yolo, count_flops, create_model, get_feature_map_sizes
from tf_yolo.structures.architectures import ARCHITECTURES
from tf_yolo.structures.model_config import OBJECTNESS_INDEX, ModelConfig
from tf_yolo.utils.framework import tf

import tf_yolo
from tf_yolo import Detector, YoloError

IMAGES = np.random.default_rng(0).random((2, 64, 96, 3), np.float32)


@pytest.fixture(scope="module")
def model():
    with pytest.MonkeyPatch.context() as monkeypatch:
        yield create_tiny_transformer(monkeypatch)


@pytest.fixture(scope="module")
def pb_path(model, tmp_path_factory):
    return write_pb(model, tmp_path_factory.mktemp("transformer") / "model.pb")


def compute_gradients(model):
    @tf.function(autograph=False)
    def compute_flat_gradients(images):
        with tf.GradientTape() as tape:
            raw_output = tf.nest.flatten(model.network(images, training=True))[0]
            loss = tf.reduce_sum(tf.square(tf.cast(raw_output, tf.float32))) / 100
        gradients = tape.gradient(loss, model.trainable_weights)
        return [tf.reshape(gradient, [-1]) for gradient in gradients]

    return compute_flat_gradients(IMAGES)


@pytest.fixture(scope="module")
def float32_gradients(model):
    return compute_gradients(model)


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_mixed_precision_gradients_match_float32(model, float32_gradients, precision):
    with use_precision(precision):
        mixed_model = Yolo(model.model_config)
    mixed_model.set_weights(model.get_weights())
    gradients = compute_gradients(mixed_model)
    for actual, expected in zip(gradients, float32_gradients, strict=True):
        assert actual.dtype == tf.float32
        assert np.linalg.norm(actual - expected) < 0.1 * np.linalg.norm(expected)


def test_images_of_a_batch_are_independent(model):
    [batch_output] = model(IMAGES)
    assert_outputs_close(model(IMAGES[1:]), [batch_output[1:]])


def test_flops_include_all_kernels_and_attention(model):
    patch_count = (416 // 16) ** 2
    assert get_feature_map_sizes(model) == [patch_count] * 4
    kernel_size = 16 * 16 * 3 * CHANNELS + 2 * 12 * CHANNELS**2 + 2 * CHANNELS * 3 * 7
    attention_flops = 2 * 4 * (patch_count + 1) ** 2 * CHANNELS
    assert count_flops(model) == 2 * kernel_size * patch_count + attention_flops


def test_saved_model_file_gives_the_same_outputs(model):
    loaded_model = load_model(save_model(model, Path("model.keras")))
    np.testing.assert_array_equal(loaded_model(IMAGES)[0], model(IMAGES)[0])


def test_darknet_export_is_rejected(model):
    with pytest.raises(YoloError, match="tiny-vit"):
        write_darknet(model, Path("model.weights"))


@pytest.mark.parametrize(
    ("filename", "runtime"),
    [
        (None, "tensorflow"),
        (None, "openvino"),
        ("model.onnx", "onnxruntime"),
        ("model.tflite", "auto"),
    ],
)
def test_runtime_matches_keras_at_any_size(model, pb_path, filename, runtime):
    path = tf_yolo.freeze(pb_path, output=filename).path if filename else pb_path
    detector = Detector(path, runtime=runtime, precision="float32")
    for images in (IMAGES, IMAGES[:1, :, :32]):
        assert_outputs_close(detector.runtime(images), model(images))


def test_neck_with_pixel_shuffle_matches_keras_in_onnx_and_litert(model, monkeypatch):
    backbone = ARCHITECTURES["tiny-vit"].backbone
    architecture_spec = ARCHITECTURES["yolov3-dinov2-small"]._replace(backbone=backbone)
    monkeypatch.setitem(ARCHITECTURES, "vit-neck", architecture_spec)
    neck_model = create_model(ModelConfig.from_architecture("vit-neck", ("a", "b")))
    neck_pb_path = write_pb(neck_model, Path("neck.pb"))
    for filename in ("neck.onnx", "neck.tflite"):
        detector = Detector(tf_yolo.freeze(neck_pb_path, output=filename), precision="float32")
        assert_outputs_close(detector.runtime(IMAGES), neck_model(IMAGES))


def test_openvino_fuses_normalization_and_gelu(pb_path):
    graph = convert_frozen_graph(pb_path, use_winograd=False)
    graph.reshape(IMAGES.shape)
    compiled_model = ov.Core().compile_model(graph, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    nodes = compiled_model.get_runtime_model().get_ops()
    type_counts = Counter(node.rt_info["layerType"].astype(str) for node in nodes)
    assert type_counts["MVN"] >= 4  # two in each block
    assert not any("Erf" in node.rt_info["originalLayersNames"].astype(str) for node in nodes)


@pytest.mark.parametrize(
    ("exporter", "filename"), [(openvino_ir, "int8.xml"), (litert_file, "int8.tflite")]
)
def test_int8_export_preserves_the_probabilities(model, pb_path, exporter, filename):
    exporter.write_model(pb_path, Path(filename), np.split(IMAGES, 2))
    runtime = Detector(filename).runtime
    assert runtime.precision == "int8"
    errors = abs(runtime(IMAGES)[0] - model(IMAGES)[0].numpy())[..., OBJECTNESS_INDEX:]
    assert errors.mean() < 0.015


def test_attention_and_patch_embedding_are_excluded_from_quantization(pb_path):
    graph = convert_frozen_graph(pb_path, use_winograd=False)
    product_names = {
        node.friendly_name for node in graph.get_ops() if node.type_info.name == "MatMul"
    }
    product_names -= set(openvino_ir._list_attention_products(graph))
    product_names -= set(openvino_ir._list_patch_embedding_nodes(graph))
    assert len(product_names) == 2 * 4  # the linear layers of both blocks
