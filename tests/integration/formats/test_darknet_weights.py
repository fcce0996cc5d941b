"""Reading Darknet weights, by their file size or with a .cfg."""

import re
from pathlib import Path

import numpy as np
import pytest
from helpers.darknet_files import (
    ALL_LAYERS_CFG,
    HEADER,
    assert_outputs_close,
    write_random_weights,
)
from tf_yolo.formats.darknet_layout import compute_layout
from tf_yolo.formats.downloads import PRETRAINED_WEIGHTS
from tf_yolo.formats.model_files import load_model, load_pretrained_model
from tf_yolo.structures.classes import COCO_CLASSES

from tf_yolo import Detector, YoloError

IMAGES = np.random.default_rng(0).random((2, 64, 128, 3), np.float32)
TINY_VALUES_PER_CLASS = 2310


def write_tiny_weights(class_count, header=(0, 2, 0, 0, 0)):
    value_count = 8858734 + (class_count - 80) * TINY_VALUES_PER_CLASS
    values = np.full(value_count, 0.01, "<f4")
    Path("custom.weights").write_bytes(np.array(header, "<i4").tobytes() + values.tobytes())
    return "custom.weights"


def test_official_tiny_weights_use_their_training_masks(tiny_keras):
    model_config = load_model(tiny_keras).model_config
    assert model_config.masks == ((3, 4, 5), (1, 2, 3))
    assert model_config.class_names == COCO_CLASSES
    assert model_config.resize == "letterbox"


@pytest.mark.parametrize(
    ("header", "resize"),
    [((0, 2, 0, 0, 0), "letterbox"), ((0, 1, 0, 0), "letterbox"), ((0, 2, 5, 0, 0), "stretch")],
)
def test_class_count_is_inferred_from_the_size_for_each_header(run_command, header, resize):
    Path("names.txt").write_text("red cell\n血小板\n", encoding="utf-8")
    run_command("convert", write_tiny_weights(2, header), "--classes", "names.txt")
    model_config = load_model("checkpoint/custom.keras").model_config
    assert model_config.class_names == ("red cell", "血小板")
    assert model_config.resize == resize
    assert model_config.masks == ((3, 4, 5), (0, 1, 2))


def test_class_names_of_a_different_count_are_rejected(run_expecting_error):
    message = run_expecting_error("convert", write_tiny_weights(2), "--classes", "voc")
    assert "custom.weights" in message
    assert {"2", "20"} <= set(re.findall(r"\d+", message))


def test_darknet53_loads_as_52_pretrained_layers():
    value_count = (PRETRAINED_WEIGHTS["darknet53"].size - len(HEADER)) // 4
    values = np.random.default_rng(0).random(value_count, np.float32)
    path = Path("darknet53.conv.74")
    path.write_bytes(HEADER + values.tobytes())
    model = load_pretrained_model(path, architecture="yolov3-spp")
    assert model.model_config.architecture == "yolov3-spp"
    assert model.pretrained_layer_count == 52
    assert model.weighted_layers[51].kernel[-1, -1, -1, -1] == values[-1]
    assert np.std(model.weighted_layers[52].kernel) > 0


@pytest.mark.parametrize("filename", ["backbone.keras", "backbone.weights"])
def test_conversion_keeps_the_pretrained_layer_count_of_a_backbone(
    run_command, run_expecting_error, random_darknet_weights, filename
):
    three_layer_bytes = len(HEADER) + 4 * (496 + 4736 + 18688)
    Path("tiny.conv.4").write_bytes(random_darknet_weights.read_bytes()[:three_layer_bytes])
    with pytest.raises(YoloError, match=r"tiny\.conv\.4.*\b3\b.*\b13\b"):
        Detector("tiny.conv.4")
    run_command("convert", "tiny.conv.4", "--train_from_coco", "--output", filename)
    assert re.search(rf"{filename}.*\b3\b.*\b13\b", run_expecting_error("freeze", filename))
    assert load_pretrained_model(Path(filename)).pretrained_layer_count == 3


def test_layers_with_zero_biases_count_as_pretrained():
    path = Path(write_random_weights(max_value=0))
    assert load_pretrained_model(path).is_fully_pretrained
    first_layer_bytes = 4 * 8 * (3 * 3 * 3 + 4)
    path.write_bytes(HEADER + bytes(first_layer_bytes))
    assert load_pretrained_model(path).pretrained_layer_count == 1


@pytest.mark.parametrize("architecture", ["yolov3", "yolov3-tiny", "yolov3-spp"])
def test_recorded_download_size_matches_the_architecture(architecture):
    expected_size = len(HEADER) + 4 * compute_layout(architecture).count_values(len(COCO_CLASSES))
    assert PRETRAINED_WEIGHTS[f"{architecture}-coco"].size == expected_size


@pytest.mark.parametrize("byte_range", [slice(0), slice(20), slice(-1), slice(30_000_000), None])
def test_error_for_a_truncated_or_invalid_file_lists_the_expected_sizes(
    run_expecting_error, random_darknet_weights, byte_range
):
    contents = b"<html>Not found</html>"
    if byte_range:
        contents = random_darknet_weights.read_bytes()[byte_range]
    Path("invalid.weights").write_bytes(contents)
    message = run_expecting_error("convert", "invalid.weights")
    for size in ("248,007,048", "35,434,956", "252,209,544", "162,482,580"):
        assert size in message
    assert not Path("checkpoint").exists()


def test_file_truncated_by_exactly_one_class_is_rejected(
    run_expecting_error, random_darknet_weights
):
    contents = random_darknet_weights.read_bytes()[: -4 * TINY_VALUES_PER_CLASS]
    Path("truncated.weights").write_bytes(contents)
    message = run_expecting_error("convert", "truncated.weights")
    assert "truncated.weights" in message
    assert "variance" in message


def test_weights_of_a_different_cfg_are_rejected(run_expecting_error, random_darknet_weights):
    required_bytes = Path(write_random_weights()).stat().st_size - len(HEADER)
    message = run_expecting_error("convert", random_darknet_weights, "--cfg", "net.cfg")
    assert re.search(rf"net\.cfg.*{required_bytes:,}", message)


def test_winograd_convolution_matches_keras_in_a_cfg_network():
    cfg_text = re.sub(r"filters=(8|12|16)\n(groups=.\n)?", "filters=128\n", ALL_LAYERS_CFG)
    weights = write_random_weights(cfg_text.replace("size=5", "size=3"), max_value=0.02)
    runtime = Detector(weights, precision="float32").runtime
    assert_outputs_close(runtime(IMAGES), load_model(weights)(IMAGES))


@pytest.mark.parametrize("name", ["yolov3-tiny", "yolov3", "yolov3-spp", "yolov3-voc"])
def test_official_cfg_matches_the_built_in_architecture(shared_directory, get_seeded_weights, name):
    weights = get_seeded_weights(name)
    cfg_model = load_pretrained_model(weights, cfg=shared_directory / f"models/darknet/{name}.cfg")
    assert_outputs_close(cfg_model(IMAGES), load_model(weights)(IMAGES))


@pytest.mark.parametrize(
    ("name", "expected_map"), [("yolo-fastest-xl", 0.878), ("yolo-fastest-1.1-xl", 0.739)]
)
def test_third_party_model_has_the_same_map_as_in_opencv(
    run_command, run_evaluate, shared_directory, name, expected_map
):
    weights = shared_directory / f"models/yolo-fastest/{name}.weights"
    run_command("freeze", weights, "--output", "model.pb")
    dataset = shared_directory / "data/voc2012_100"
    metrics = run_evaluate("--weights", "model.pb", "--data", dataset, "--precision", "float32")
    assert metrics["map_all_point"] == pytest.approx(expected_map, abs=0.007)


def test_cfg_network_is_fine_tuned_for_other_classes(run_command, synthetic_dataset):
    weights = write_random_weights()
    flags = ["--epochs", 1, "--fit-anchors", "--no-rescale-kernels", "--frozen-layers", 0]
    run_command("train", "--train", synthetic_dataset, "--weights", weights, *flags)
    initial_layers = load_model(weights).weighted_layers
    model = load_model("checkpoint/model.keras")
    assert [output.shape[-2:] for output in model(IMAGES)] == [(2, 8), (1, 8)]
    assert len(model.weighted_layers) == len(initial_layers)
    for initial_layer, layer in zip(initial_layers[:3], model.weighted_layers[:3], strict=True):
        assert 0 < np.abs(initial_layer.kernel - layer.kernel).max() < 0.01
