import io
import json
import shutil
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
from helpers.darknet_files import HEADER, assert_outputs_close
from helpers.models import create_random_model, create_small_model_config
from helpers.stock_layers import register_backbone
from tf_yolo.formats.model_files import load_model, load_pretrained_model, save_model
from tf_yolo.model import create_model
from tf_yolo.structures.classes import COCO_CLASSES
from tf_yolo.utils.framework import keras

import tf_yolo
from tf_yolo import YoloError

IMAGES = np.random.default_rng(0).random((2, 64, 96, 3), np.float32)


def extract_archive(model_path):
    shutil.unpack_archive(model_path, "contents", "zip")


def repack_archive():
    return Path(shutil.make_archive("modified", "zip", "contents")).rename("modified.keras")


def replace_layer_count(model_path, **replacement):
    """Return a copy of a .keras file with `replacement` instead of its pretrained_layer_count."""
    extract_archive(model_path)
    config_path = Path("contents/config.json")
    document = json.loads(config_path.read_text())
    del document["config"]["pretrained_layer_count"]
    document["config"] |= replacement
    config_path.write_text(json.dumps(document))
    return repack_archive()


def add_array(model_path):
    extract_archive(model_path)
    with h5py.File("contents/model.weights.h5", "a") as weights_file:
        weights_file["layers/deconv/vars/0"] = np.ones(3)
    return repack_archive()


@pytest.mark.parametrize("imports", ["tf_yolo, keras", "keras, tf_yolo"])
def test_keras_load_model_opens_a_saved_model(spawn_python, shapes_keras, imports):
    np.save("images.npy", IMAGES)
    code = (
        f"import numpy, {imports}\n"
        f"model = keras.models.load_model({str(shapes_keras)!r})\n"
        "numpy.save('outputs.npy', model(numpy.load('images.npy'))[0])"
    )
    process = spawn_python("-c", code)
    assert process.wait(120) == 0, process.stderr.read()
    expected = load_model(shapes_keras)(IMAGES)[0]
    np.testing.assert_allclose(np.load("outputs.npy"), expected, rtol=1e-5, atol=1e-6)


def test_format_version_1_keeps_its_layout(random_darknet_weights):
    """Saved models depend on this layout. A change requires a new version and a migration."""
    model_path = tf_yolo.convert(random_darknet_weights, output="model.keras").path
    with zipfile.ZipFile(model_path) as archive:
        config = json.loads(archive.read("config.json"))["config"]
        blocks = h5py.File(io.BytesIO(archive.read("model.weights.h5")))["convolutions"]
    assert config["pretrained_layer_count"] == 13
    assert json.loads(config["description"]) == {
        "format_version": 1,
        "architecture": "yolov3-tiny",
        "class_names": list(COCO_CLASSES),
        "anchors": [[10, 14], [23, 27], [37, 58], [81, 82], [135, 169], [344, 319]],
        "masks": [[3, 4, 5], [0, 1, 2]],
        "input_size": 416,
        "resize": "letterbox",
        "cfg": None,
    }
    darknet_arrays = []
    for name in ["conv_block", *(f"conv_block_{index}" for index in range(1, 13))]:
        kernel, *vectors = (np.array(value) for value in blocks[name]["vars"].values())
        darknet_arrays += [*vectors, kernel.transpose(3, 2, 0, 1).ravel()]
    expected_bytes = random_darknet_weights.read_bytes()[len(HEADER) :]
    assert np.concatenate(darknet_arrays).tobytes() == expected_bytes


def test_stored_layer_count_takes_precedence_over_bias_values():
    model = create_model(create_small_model_config())
    model.pretrained_layer_count = len(model.weighted_layers)
    assert load_model(save_model(model, Path("initial_biases.keras"))).is_fully_pretrained

    model = create_random_model(create_small_model_config())
    for layer_count in (0, 2):
        model.pretrained_layer_count = layer_count
        model_path = save_model(model, Path("changed_biases.keras"))
        assert load_pretrained_model(model_path).pretrained_layer_count == layer_count


def test_missing_layer_count_is_inferred_from_bias_values(small_checkpoint):
    assert load_model(replace_layer_count(small_checkpoint)).is_fully_pretrained

    model = create_model(create_small_model_config())
    for layer in model.weighted_layers[:2]:
        layer.bias.assign(layer.bias + 1)
    legacy_path = replace_layer_count(save_model(model, Path("backbone.keras")))
    assert load_pretrained_model(legacy_path).pretrained_layer_count == 2


@pytest.mark.parametrize("value", [-1, 1000, 2.0, "2", True, None])
def test_invalid_layer_count_is_rejected(small_checkpoint, value):
    model_path = replace_layer_count(small_checkpoint, pretrained_layer_count=value)
    with pytest.raises(YoloError, match=rf"modified\.keras.*pretrained_layer_count.*{value!r}"):
        load_pretrained_model(model_path)


def test_lambda_layer_is_rejected():
    keras.Sequential([keras.Input([1]), keras.layers.Lambda(lambda x: x)]).save("other.keras")
    with pytest.raises(YoloError, match=r"^other\.keras: .*description"):
        load_model("other.keras")


def test_unexpected_array_is_rejected(small_checkpoint):
    array_count = len(load_model(small_checkpoint).weights)
    with pytest.raises(YoloError, match=rf"^modified\.keras: .*{array_count + 1}.*{array_count}"):
        load_model(add_array(small_checkpoint))


def test_stock_layers_round_trip_with_an_exact_array_count(monkeypatch):
    model = create_model(register_backbone(monkeypatch, "build_stateful_backbone"), seed=1)
    model(IMAGES, training=True)  # updates the batch normalization statistics and the seed states
    model.compile(optimizer="adam")
    model.optimizer.build(model.trainable_weights)
    model_path = save_model(model, Path("model.keras"))
    assert_outputs_close(load_pretrained_model(model_path)(IMAGES), model(IMAGES))
    with pytest.raises(YoloError, match=rf"^modified\.keras: .*{len(model.weights) + 1}"):
        load_pretrained_model(add_array(model_path))
