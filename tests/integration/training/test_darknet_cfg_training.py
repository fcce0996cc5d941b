"""Training a Darknet .cfg from partial weights, from full weights and from scratch."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from helpers.darknet_files import ALL_LAYERS_CFG, HEADER, write_random_weights
from helpers.environment import FIXTURE_DIRECTORY
from helpers.training import (
    CHECKPOINT_MANAGER,
    CONSTANT_LOSSES,
    compare_arrays,
    disable_curves,
    read_model_weights,
)
from tf_yolo.data.synthetic import SHAPE_NAMES
from tf_yolo.formats.model_files import load_model, load_pretrained_model
from tf_yolo.model import create_model, get_ordered_weights
from tf_yolo.structures.darknet_cfg import parse_cfg
from tf_yolo.training.overrides import parse_overrides
from tf_yolo.training.weights import TrainingWeights

import tf_yolo
from tf_yolo import YoloError

SMALL_CFG = (FIXTURE_DIRECTORY / "small.cfg").read_text()
YOLOV1_CFG = """[net]
width=64
height=64
[convolutional]
batch_normalize=1
filters=4
size=3
pad=1
activation=leaky
[maxpool]
size=32
stride=32
[connected]
output=28
activation=linear
[detection]
classes=2
coords=4
sqrt=1
side=2
"""


def write_partial_weights(filename, section_count, cfg_text=ALL_LAYERS_CFG):
    """Write net.cfg, net_best.weights, and their first sections. Return the full model."""
    full_path = Path(write_random_weights(cfg_text))
    layers = parse_cfg(cfg_text, "").layers[:section_count]
    byte_count = len(HEADER) + 4 * sum(layer.parameter_count for layer in layers)
    Path(filename).write_bytes(full_path.read_bytes()[:byte_count])
    return load_model(full_path)


def assert_layers_equal(actual_layers, expected_layers):
    for actual_layer, expected_layer in zip(actual_layers, expected_layers, strict=True):
        assert all(compare_arrays(actual_layer.get_weights(), expected_layer.get_weights()))


@pytest.fixture
def train_without_updates(monkeypatch, run_command, synthetic_dataset):
    """Run `train` with a step that changes nothing, so that it saves the initial weights."""
    monkeypatch.setattr(TrainingWeights, "train_step", lambda *_: dict(CONSTANT_LOSSES))
    monkeypatch.setattr(TrainingWeights, "compile_step", lambda *_: None)
    disable_curves(monkeypatch)

    def train_without_updates(*arguments):
        flags = ["--val", "none", "--epochs", 1, "--no-rescale-kernels", "--no-fit-anchors"]
        output = run_command("train", "--train", synthetic_dataset, *flags, *arguments)
        return load_model(CHECKPOINT_MANAGER.model_path), output.out + output.err

    return train_without_updates


@pytest.mark.parametrize(
    ("filename", "section_count", "expected_count"),
    [
        ("net.conv.1", 1, 1),
        ("net.conv.7", 7, 3),
        ("net_best.conv.3", 3, 2),
        ("net.conv.4.weights", 4, 3),
        ("net.conv.12", 12, 4),  # includes the first output layer
        ("net.conv.14", 14, 5),
    ],
)
def test_partial_weights_use_the_cfg_in_their_directory(filename, section_count, expected_count):
    full_model = write_partial_weights(filename, section_count)
    model = load_pretrained_model(Path(filename))
    assert model.model_config.cfg == ALL_LAYERS_CFG
    assert model.pretrained_layer_count == expected_count
    assert_layers_equal(
        model.weighted_layers[:expected_count], full_model.weighted_layers[:expected_count]
    )


@pytest.mark.skipif(not shutil.which("darknet"), reason="needs Debian's darknet package")
def test_output_of_darknet_partial_has_the_values_of_the_full_weights():
    weights = write_random_weights(SMALL_CFG.replace("[net]", "[net]\nchannels=3"))
    subprocess.run(["darknet", "partial", "net.cfg", weights, "net.conv.5", "5"], check=True)
    model = load_pretrained_model(Path("net.conv.5"))
    assert model.pretrained_layer_count == 5
    assert_layers_equal(model.weighted_layers[:5], load_model(weights).weighted_layers[:5])


@pytest.mark.parametrize(
    ("name", "cfg_text", "expected_architecture"),
    [
        ("yolov3-tiny", SMALL_CFG, "yolov3-tiny"),
        ("classifier", "[net]\nwidth=64\nheight=64\n[softmax]", "yolov3-tiny"),
        ("custom", SMALL_CFG, "darknet-cfg"),
    ],
    ids=["built-in name", "classifier", "custom"],
)
def test_network_of_a_file_with_the_size_of_a_built_in_backbone(
    name, cfg_text, expected_architecture
):
    path = Path(f"{name}.conv.1")
    full_model = write_partial_weights(path, 1, SMALL_CFG)  # 16 filters, as in yolov3-tiny
    Path(f"{name}.cfg").write_text(cfg_text)
    model = load_pretrained_model(path, architecture="yolov3-tiny")
    assert model.model_config.architecture == expected_architecture
    assert_layers_equal(model.weighted_layers[:1], full_model.weighted_layers[:1])


@pytest.mark.parametrize(
    ("filename", "flags", "cfg_text", "section_count", "expected_count"),
    [
        ("net.conv.7", [], ALL_LAYERS_CFG, 7, 3),
        ("other.conv.7", ["--cfg", "net.cfg"], ALL_LAYERS_CFG, 7, 3),
        ("net.conv.2", [], YOLOV1_CFG, 2, 1),
    ],
    ids=["sidecar", "flag", "yolov1"],
)
def test_training_starts_from_partial_weights(
    train_without_updates, filename, flags, cfg_text, section_count, expected_count
):
    full_model = write_partial_weights(filename, section_count, cfg_text)
    Path("other.cfg").write_text(SMALL_CFG)  # --cfg takes precedence
    model, output = train_without_updates("--weights", filename, "--seed", 5, *flags)
    layers = model.weighted_layers
    random_layers = create_model(model.model_config, seed=5).weighted_layers
    assert model.model_config.class_names == SHAPE_NAMES
    assert re.search(r"classes=2\b.*\b3\b", output)
    assert_layers_equal(layers[:expected_count], full_model.weighted_layers[:expected_count])
    assert_layers_equal(layers[expected_count:], random_layers[expected_count:])


@pytest.mark.parametrize(("filename", "section_count"), [("a.weights", 14), ("a.conv.9", 9)])
def test_pretrained_output_layer_keeps_boxes_and_objectness_for_other_classes(
    train_without_updates, filename, section_count
):
    full_model = write_partial_weights(filename, section_count)
    model, output = train_without_updates("--weights", filename, "--cfg", "net.cfg")
    assert re.search(r"\b2 classes to 3\b", output)
    assert_layers_equal(model.weighted_layers[:3], full_model.weighted_layers[:3])
    actual_kernel = model.weighted_layers[3].kernel.numpy().reshape(-1, 2, 5 + 3)
    expected_kernel = full_model.weighted_layers[3].kernel.numpy().reshape(-1, 2, 5 + 2)
    np.testing.assert_array_equal(actual_kernel[..., :5], expected_kernel[..., :5])


def test_cfg_without_weights_starts_from_the_seed(train_without_updates):
    Path("net.cfg").write_text(ALL_LAYERS_CFG)
    model, _ = train_without_updates("--cfg", "net.cfg", "--seed", 5)
    model_config = model.model_config
    assert (model_config.cfg, model_config.resize) == (ALL_LAYERS_CFG, "letterbox")
    assert model_config.anchors == ((10, 14), (23, 27), (40, 50))
    assert model_config.class_names == SHAPE_NAMES
    assert_layers_equal(model.weighted_layers, create_model(model_config, seed=5).weighted_layers)


def test_resume_uses_the_saved_cfg_and_rejects_another(train_without_updates):
    cfg_path = Path("net.cfg")
    cfg_path.write_text(ALL_LAYERS_CFG)
    train_without_updates("--cfg", cfg_path)
    expected_weights = read_model_weights()

    cfg_path.write_text(SMALL_CFG)
    Path("other.cfg").write_text(SMALL_CFG)
    for name, value in [("cfg", "net.cfg"), ("cfg", "other.cfg"), ("model", "yolov3")]:
        with pytest.raises(YoloError, match=rf"^{name} .*{value}"):
            tf_yolo.train(resume=True, epochs=2, **{name: value})
    tf_yolo.train(resume=True, epochs=2)
    cfg_path.unlink()
    tf_yolo.train(resume=True, epochs=3)
    result = tf_yolo.train(resume=True, epochs=4, cfg=cfg_path)
    assert result.history[-1]["epoch"] == 4
    assert load_model(result.model).model_config.cfg == ALL_LAYERS_CFG
    assert all(compare_arrays(read_model_weights(), expected_weights))


def test_resume_cannot_add_a_cfg():
    Path("checkpoint").mkdir()
    CHECKPOINT_MANAGER.write_settings({"epochs": 1})
    with pytest.raises(YoloError, match=r"^cfg .*net\.cfg"):
        parse_overrides({"resume": True, "cfg": "net.cfg"})


def test_flag_overrides_the_network_of_a_config_file():
    Path("model.toml").write_text('model = "yolov3"')
    Path("cfg.toml").write_text('cfg = "net.cfg"')
    config = parse_overrides({"config": "model.toml", "cfg": "net.cfg"}).config
    assert (config.model, config.cfg) == (None, Path("net.cfg"))
    config = parse_overrides({"config": "cfg.toml", "model": "yolov3"}).config
    assert (config.model, config.cfg) == ("yolov3", None)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"cfg": "net.cfg", "model": "yolov3"}, r"model.*yolov3.*cfg.*net\.cfg"),
        ({"cfg": "absent.cfg"}, r"absent\.cfg"),
        ({"cfg": "invalid.cfg"}, r"invalid\.cfg:4.*softmax"),
        ({"cfg": "default.yaml"}, r"default\.yaml.*--config"),
    ],
)
def test_invalid_cfg_is_rejected_before_the_dataset_is_read(options, expected):
    Path("invalid.cfg").write_text("[net]\nwidth=64\nheight=64\n[softmax]")
    with pytest.raises(YoloError, match=expected):
        tf_yolo.train(train="absent_dataset", **options)
    assert not Path("checkpoint").exists()


@pytest.mark.parametrize(
    ("filename", "section_count", "cfg_text", "expected"),
    [
        ("a.conv.2", 2, SMALL_CFG, r"a\.conv\.2.*2,848.*other\.cfg.*20,928.*\b2\b"),
        ("a.weights", 9, ALL_LAYERS_CFG, r"a\.weights.*other\.cfg"),
        ("a.conv.14", 9, ALL_LAYERS_CFG, r"a\.conv\.14.*other\.cfg.*\b14\b"),
    ],
    ids=["other network", "truncated", "truncated partial"],
)
def test_weights_that_do_not_fit_the_cfg_are_rejected(filename, section_count, cfg_text, expected):
    write_partial_weights(filename, section_count)
    Path("other.cfg").write_text(cfg_text)
    with pytest.raises(YoloError, match=expected):
        tf_yolo.create_model(cfg="other.cfg", weights=filename)


@pytest.mark.parametrize(
    ("three_class_cfg", "two_class_cfg"),
    [
        (SMALL_CFG, SMALL_CFG.replace("=24", "=21").replace("classes=3", "classes=2")),
        (YOLOV1_CFG.replace("=28", "=32").replace("classes=2", "classes=3"), YOLOV1_CFG),
    ],
    ids=["yolov3", "yolov1"],
)
def test_error_gives_the_class_count_of_full_weights(three_class_cfg, two_class_cfg):
    weights = write_random_weights(three_class_cfg)
    Path("other.cfg").write_text(two_class_cfg)
    with pytest.raises(YoloError, match=r"other\.cfg.*classes=3\b.*\b2\b"):
        tf_yolo.create_model(cfg="other.cfg", weights=weights)


def test_keras_weights_accept_only_their_own_cfg(small_checkpoint):
    model = tf_yolo.create_model(cfg=FIXTURE_DIRECTORY / "small.cfg", weights=small_checkpoint)
    assert_layers_equal(
        model.weighted_layers[-2:], load_model(small_checkpoint).weighted_layers[-2:]
    )
    with pytest.raises(YoloError, match=r"start\.keras.*--cfg.*odd_layers\.cfg"):
        tf_yolo.create_model(cfg=FIXTURE_DIRECTORY / "odd_layers.cfg", weights=small_checkpoint)


def test_create_model_takes_a_cfg_with_or_without_weights():
    full_model = write_partial_weights("other.conv.7", 7)
    options = {"cfg": "net.cfg", "classes": ["cat"], "seed": 5}
    model = tf_yolo.create_model(weights="other.conv.7", **options)
    assert model.pretrained_layer_count == 3
    assert [layer.filters for layer in model.weighted_layers[3:]] == [2 * 6, 6]
    # The kernels before batch normalization are rescaled, but not the biases.
    for layer, expected in zip(model.weighted_layers[:3], full_model.weighted_layers, strict=False):
        np.testing.assert_array_equal(layer.bias, expected.bias)
    assert_layers_equal(model.weighted_layers[2:3], full_model.weighted_layers[2:3])

    untrained_model = tf_yolo.create_model(**options)
    expected_weights = get_ordered_weights(create_model(model.model_config, seed=5))
    assert all(compare_arrays(get_ordered_weights(untrained_model), expected_weights))
    with pytest.raises(YoloError, match=r"architecture.*yolov3.*cfg.*net\.cfg"):
        tf_yolo.create_model("yolov3", **options)
