"""Round trips between Darknet files and Keras models."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from helpers.darknet_files import (
    ALL_LAYERS_CFG,
    HEADER,
    assert_outputs_close,
    write_random_weights,
)
from helpers.stock_layers import register_backbone
from PIL import Image
from tf_yolo.formats.darknet_export import write_darknet
from tf_yolo.formats.model_files import load_model, load_pretrained_model
from tf_yolo.model import Yolo
from tf_yolo.structures.darknet_cfg import parse_cfg
from tf_yolo.structures.darknet_sections import MAX_LAYERS

from tf_yolo import Detector, YoloError

IMAGES = np.random.default_rng(0).random((2, 64, 128, 3), np.float32)


def write_constant_network(size, channels=3, activation="linear", yolo_options="", pool_count=5):
    """Write a network whose logits are 0 for the box, and 2 for the objectness and the class."""
    Path("net.cfg").write_text(
        f"[net]\nwidth={size}\nheight={size}\nchannels={channels}\n"
        + "[maxpool]\nstride=2\n" * pool_count
        + f"[convolutional]\nfilters=6\nsize=1\npad=1\nactivation={activation}\n"
        + f"[yolo]\nanchors=16,16\nnum=1\nclasses=1\n{yolo_options}"
    )
    bias = np.float32([0, 0, 0, 0, 2, 2])
    kernel = np.zeros(6 * channels, np.float32)
    Path("net.weights").write_bytes(HEADER + bias.tobytes() + kernel.tobytes())
    return "net.weights"


def test_cfg_network_freezes_detects_and_round_trips(run_command, three_class_sample):
    weights = write_random_weights()
    model = load_model(weights)
    assert [scale.stride for scale in model.model_config.scales] == [8, 16]
    assert model.model_config.scales[1].anchors == ((40, 50),)

    run_command("freeze", weights, "--output", "net.pb")
    detector = Detector("net.pb", precision="float32")
    assert_outputs_close(detector.runtime(IMAGES), model(IMAGES))
    assert detector(three_class_sample.image_path).photo_size == (320, 240)

    run_command("convert", weights, "--resize", "stretch", "--output", "exported.weights")
    exported_model = load_model("exported.weights")
    assert_outputs_close(exported_model(IMAGES), model(IMAGES))
    assert exported_model.model_config.resize == "stretch"
    assert exported_model.model_config.get_input_size() == (128, 64)


def test_network_with_the_maximum_layer_count_converts_in_both_directions(run_command):
    pools = "[maxpool]\n" * (MAX_LAYERS + 1 - ALL_LAYERS_CFG.count("["))
    cfg_text = ALL_LAYERS_CFG.replace("[dropout]", f"{pools}[dropout]")
    assert len(parse_cfg(cfg_text, "").layers) == MAX_LAYERS
    run_command("convert", write_random_weights(cfg_text))
    run_command("convert", "checkpoint/net_best.keras", "--output", "exported.weights")


@pytest.mark.skipif(not shutil.which("darknet"), reason="needs Debian's darknet package")
def test_darknet_detects_the_same_boxes_with_an_exported_model(
    run_command, shapes_keras, three_class_sample
):
    run_command("convert", shapes_keras, "--output", "my.weights")
    # The image has the input size, so that differences in resizing have no effect.
    image = Image.open(three_class_sample.image_path).resize((128, 96))
    image.crop((0, -16, 128, 112)).save("image.png")
    Path("list.txt").write_text("image.png\n" * 4)  # Darknet loads four images at a time
    Path("my.data").write_text("classes=3\nvalid=list.txt\nnames=my.names\nresults=.\n")
    subprocess.run(["darknet", "detector", "valid", "my.data", "my.cfg", "my.weights"], check=True)

    detections = Detector(shapes_keras, precision="float32")("image.png")
    assert len(detections) >= 2
    for name, score, box in zip(detections.names, detections.scores, detections.xyxy, strict=True):
        rows = np.loadtxt(f"comp4_det_test_{name}.txt", usecols=range(1, 6), ndmin=2)
        nearest_row = rows[np.abs(rows[:, 0] - score).argmin()]
        assert nearest_row[0] == pytest.approx(score, abs=1e-3)
        # Darknet's coordinates are 1-based and clipped.
        np.testing.assert_allclose(nearest_row[1:] - 1, box, atol=1.01)


def test_official_tiny_weights_round_trip_byte_for_byte(run_command, tiny_weights, tiny_keras):
    cfg_path = tiny_weights.with_suffix(".cfg")
    run_command("convert", tiny_weights, "--cfg", cfg_path, "--output", "from_cfg.keras")
    expected_bytes = tiny_weights.read_bytes()[len(HEADER) :]
    for model_path in (tiny_keras, "from_cfg.keras"):
        run_command("convert", model_path, "--output", "exported.weights")
        assert Path("exported.weights").read_bytes()[len(HEADER) :] == expected_bytes
        assert "mask=1,2,3" in Path("exported.cfg").read_text()


def test_export_does_not_replace_a_user_cfg(run_expecting_error, small_checkpoint):
    Path("user.cfg").write_text("[net]")
    message = run_expecting_error("convert", small_checkpoint, "--output", "user.weights")
    assert "user.cfg" in message
    assert "--output" in message
    assert Path("user.cfg").read_text() == "[net]"


@pytest.mark.parametrize(
    "options",
    [{"channels": 1}, {"activation": "logistic", "yolo_options": "new_coords=1\nscale_x_y=2"}],
    ids=["grayscale", "new_coords"],
)
def test_grayscale_input_and_new_coords_detect_and_round_trip(run_command, options):
    run_command("convert", write_constant_network(64, **options), "--output", "exported.weights")
    expected_boxes = [[x, y, x + 16, y + 16] for y in (8, 40) for x in (8, 40)]
    for weights in ("net.weights", "exported.weights"):
        detections = Detector(weights, precision="float32")(np.zeros((64, 64, 3), np.uint8))
        assert detections.xyxy.tolist() == expected_boxes
        assert detections.scores == pytest.approx(0.776, abs=1e-3)
    original_config = parse_cfg(Path("net.cfg").read_text(), "")
    exported_config = parse_cfg(Path("exported.cfg").read_text(), "")
    assert exported_config.layers == original_config.layers
    assert exported_config.is_grayscale == original_config.is_grayscale


def test_input_size_must_be_a_multiple_of_the_network_stride():
    detector = Detector(write_constant_network(56, pool_count=3), iou=1)
    assert len(detector(np.zeros((56, 56, 3), np.uint8))) == 7 * 7
    with pytest.raises(YoloError, match=r"net\.cfg:2: .*\b8\b.*\b60\b"):
        load_model(write_constant_network(60, pool_count=3))


@pytest.mark.parametrize(
    ("backbone", "expected_text"),
    [
        ("build_stock_convolution", "Conv2D"),
        ("build_stock_activation", "ReLU"),
        ("build_tensor_operation", "Tanh"),
        ("build_block_subclass", "DoubledConvBlock"),
        ("build_shared_block", "shared"),
        ("build_even_kernel", "ConvBlock"),
        ("build_spatial_concatenation", "axis=1"),
        ("build_grayscale_input", "RgbToGrayscale"),
    ],
)
def test_layer_that_darknet_cannot_express_is_rejected(monkeypatch, backbone, expected_text):
    model = Yolo(register_backbone(monkeypatch, backbone))
    with pytest.raises(YoloError, match=f"Darknet.*{expected_text}"):
        write_darknet(model, Path("exported.weights"))
    assert not list(Path().iterdir())


def test_backbone_whose_layers_would_be_reordered_is_rejected():
    conv = "[convolutional]\nfilters={}\nsize=1\npad=1\nactivation=linear\n"
    # The last route lists the second branch first, so a depth-first export swaps the branches.
    sections = [
        "[net]\nwidth=32\nheight=32\n[maxpool]\nstride=32\n",
        conv.format(1),
        "[route]\nlayers=0\n",
        conv.format(1),
        "[route]\nlayers=3,1\n",
        conv.format(6),
        "[yolo]\nanchors=16,16\nclasses=1\n",
    ]
    Path("net.cfg").write_text("".join(sections))
    Path("net.weights").write_bytes(HEADER + np.ones(4, "<f4").tobytes())
    with pytest.raises(YoloError, match=r"Darknet.*\b1\b"):
        write_darknet(load_pretrained_model(Path("net.weights")), Path("exported.weights"))
    assert not Path("exported.weights").exists()
