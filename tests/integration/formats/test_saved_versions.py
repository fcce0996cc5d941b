"""Files saved by earlier releases still open, score the same and resume.

Each archive was written by the code of its release, for a network of a few hundred weights:

- version_1.zip (commit 0a5f903): a run and all of its exports, with their metrics, the model's
  outputs, and the weights after two more epochs.
- version_2.zip (0.2.0): a run on crops, and its weights after four more epochs.
- version_3.zip (0.3.0): a run with weight interpolation, growing augmentation past epoch 8 and 3 of
  20 images held out; its metrics; and its raw, averaged and saved weights after six more epochs.
- exports_version_2.zip (0.3.0): fixed-shape and end-to-end exports, with their metrics.
- backbone_version_1.zip (0.3.0): a model converted from Darknet weights that end after the third
  of five convolutions.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers.environment import FIXTURE_DIRECTORY
from tf_yolo.data.synthetic import write_synthetic_dataset
from tf_yolo.formats.model_files import load_model, load_pretrained_model
from tf_yolo.model import get_ordered_weights
from tf_yolo.training.checkpoint import CheckpointManager

import tf_yolo

EXPORT_SUFFIXES = ["pb", "savedmodel", "onnx", "tflite", "xml"]
VERSION_2_EXPORTS = [
    *(f"fixed_shape.{suffix}" for suffix in EXPORT_SUFFIXES),
    *(f"end_to_end.{suffix}" for suffix in EXPORT_SUFFIXES),
    "end_to_end_fixed_shape.pb",
]


@pytest.fixture(autouse=True)
def copy_dataset(isolated_environment, synthetic_dataset):
    shutil.copytree(synthetic_dataset, "shapes")


def unpack_fixture(name):
    shutil.unpack_archive((FIXTURE_DIRECTORY / f"{name}.zip"), ".")


def flatten_arrays(arrays):
    return np.concatenate([np.ravel(array) for array in arrays])


def read_checkpoint_group(group):
    return flatten_arrays(CheckpointManager(Path("run")).load_checkpoint().arrays[group])


def read_saved_model_weights():
    model = load_model("run/model.keras")
    return flatten_arrays(weight.numpy() for weight in get_ordered_weights(model))


def assert_same_metrics(model_path, expected):
    actual = tf_yolo.evaluate(weights=model_path, data="shapes", precision="float32")
    assert actual.map_all_point == pytest.approx(expected["map_all_point"], abs=1e-6)
    assert actual.coco == pytest.approx(expected["coco"], abs=1e-3)


def assert_same_update(initial, actual, expected):
    """Processors round differently, so allow 1% of the expected change in the weights."""
    assert np.linalg.norm(actual - expected) < 0.01 * np.linalg.norm(initial - expected)


@pytest.mark.parametrize("suffix", ["keras", *EXPORT_SUFFIXES])
def test_version_1_model_file_has_the_same_metrics(suffix):
    unpack_fixture("version_1")
    expected = json.loads(Path("run/scores.json").read_text())
    assert_same_metrics(f"run/model.{suffix}", expected)


def test_version_1_model_has_the_same_outputs():
    unpack_fixture("version_1")
    images = np.random.default_rng(0).random((1, 64, 64, 3), np.float32)
    [outputs] = load_model("run/model.keras")(images)
    np.testing.assert_allclose(outputs, np.load("run/expected.npz")["outputs"], 1e-4, 1e-5)


@pytest.mark.parametrize("filename", VERSION_2_EXPORTS)
def test_version_2_export_has_the_same_metrics(filename):
    unpack_fixture("exports_version_2")
    expected = json.loads(Path("exports/scores.json").read_text())[filename]
    assert_same_metrics(f"exports/{filename}", expected)


def test_model_of_version_3_run_has_the_same_metrics():
    unpack_fixture("version_3")
    assert_same_metrics("run/model.keras", json.loads(Path("run/scores.json").read_text()))


@pytest.mark.parametrize(("version", "epochs"), [(1, 62), (2, 14)])
def test_run_resumes_to_the_same_weights(version, epochs):
    unpack_fixture(f"version_{version}")
    initial = read_checkpoint_group("weights")
    tf_yolo.train(resume=True, output="run", epochs=epochs)
    expected = np.load("run/expected.npz")["resumed"]
    assert_same_update(initial, read_checkpoint_group("weights"), expected)


def test_version_3_run_resumes_with_its_split_augmentation_and_interpolation():
    unpack_fixture("version_3")
    write_synthetic_dataset(Path("more_shapes"), train_count=20, test_count=4, seed=2)
    expected = np.load("run/expected.npz")
    initial_weights = read_checkpoint_group("weights")
    initial_average = read_checkpoint_group("average")
    initial_model = read_saved_model_weights()
    pretrained_weights = read_checkpoint_group("start")

    tf_yolo.train(resume=True, output="run", epochs=16)

    assert_same_update(initial_weights, read_checkpoint_group("weights"), expected["resumed"])
    assert_same_update(
        initial_average, read_checkpoint_group("average"), expected["resumed_average"]
    )
    assert_same_update(initial_model, read_saved_model_weights(), expected["resumed_model"])
    np.testing.assert_array_equal(read_checkpoint_group("start"), pretrained_weights)


def test_backbone_file_keeps_its_pretrained_layer_count():
    unpack_fixture("backbone_version_1")
    path = Path("backbone/backbone.keras")
    assert tf_yolo.inspect(path).kind == "backbone"
    assert load_pretrained_model(path).pretrained_layer_count == 3
    with pytest.raises(tf_yolo.YoloError, match=r"backbone\.keras"):
        load_model(path)
