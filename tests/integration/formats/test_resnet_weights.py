"""ResNet-18 against a NumPy implementation that depends only on the tensor names in the file."""

import re
from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image
from safetensors.numpy import load_file, save_file
from tf_yolo.formats.downloads import PRETRAINED_WEIGHTS
from tf_yolo.formats.model_files import load_pretrained_model
from tf_yolo.layers.blocks import Shortcut
from tf_yolo.utils.framework import keras

from tf_yolo import YoloError

IMAGENET_DOG_CLASS_IDS = range(151, 269)


def extract_patches(x, size, stride):
    padding = (size // 2, size // 2)
    padded = np.pad(x, [padding, padding, (0, 0)])
    return sliding_window_view(padded, (size, size), (0, 1))[::stride, ::stride]


def compute_reference_features(tensors, image):
    def apply_conv_bn(x, conv_name, bn_name, stride=1):
        kernel = tensors[f"{conv_name}.weight"]
        patches = extract_patches(x, kernel.shape[-1], stride)
        x = np.tensordot(patches, kernel, [(2, 3, 4), (1, 2, 3)])
        x = x - tensors[f"{bn_name}.running_mean"]
        x = x / np.sqrt(tensors[f"{bn_name}.running_var"] + 1e-5)
        return x * tensors[f"{bn_name}.weight"] + tensors[f"{bn_name}.bias"]

    x = np.float32((image - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225])
    x = apply_conv_bn(x, "conv1", "bn1", stride=2).clip(0)
    x = extract_patches(x, 3, stride=2).max(axis=(3, 4))
    for block in sorted({name[: len("layer1.0")] for name in tensors if name.startswith("layer")}):
        stride = 2 if f"{block}.downsample.0.weight" in tensors else 1
        residual = apply_conv_bn(x, f"{block}.conv1", f"{block}.bn1", stride).clip(0)
        residual = apply_conv_bn(residual, f"{block}.conv2", f"{block}.bn2")
        if stride == 2:
            x = apply_conv_bn(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        x = (x + residual).clip(0)
    return x


def test_features_match_the_reference_implementation(resnet18_weights, shared_directory):
    dog_image = Image.open(shared_directory / "data/photos/dog.jpg")
    image = np.asarray(dog_image.crop((60, 200, 400, 560)).resize((448, 448))) / np.float32(255)
    model = load_pretrained_model(resnet18_weights)
    assert model.pretrained_layer_count == 20
    shortcuts = [layer for layer in model.network.layers if isinstance(layer, Shortcut)]
    backbone = keras.Model(model.network.input, shortcuts[-1].output)
    features = backbone(image[None]).numpy()[0]

    tensors = load_file(resnet18_weights)
    expected = compute_reference_features(tensors, image)
    np.testing.assert_allclose(features, expected, rtol=1e-3, atol=1e-3)
    logits = tensors["fc.weight"] @ features.mean(axis=(0, 1)) + tensors["fc.bias"]
    assert logits.argmax() in IMAGENET_DOG_CLASS_IDS


def test_recorded_download_size_matches_the_file(resnet18_weights):
    assert resnet18_weights.stat().st_size == PRETRAINED_WEIGHTS["resnet18"].size


def test_detector_with_a_resnet_backbone_trains_resumes_and_freezes(
    run_command, resnet18_weights, synthetic_dataset
):
    flags = ["--model", "yolov1", "--weights", resnet18_weights, "--epochs", 1, "--size", 64]
    assert "yolov1-resnet18" in run_command("train", "--train", synthetic_dataset, *flags).err
    assert "frozen_layers = 10" in Path("checkpoint/settings.toml").read_text()
    assert "step 1" in run_command("train", "--resume", "--epochs", 2).err

    initial_layers = load_pretrained_model(resnet18_weights).weighted_layers
    trained_layers = load_pretrained_model(Path("checkpoint/model.keras")).weighted_layers
    for initial, trained in zip(initial_layers[:10], trained_layers[:10], strict=True):
        np.testing.assert_array_equal(trained.kernel, initial.kernel)
    for initial, trained in zip(initial_layers[10:20], trained_layers[10:20], strict=True):
        # Kernel rescaling changes the magnitudes, so only the signs are comparable.
        assert 0.9 < np.mean(np.sign(trained.kernel) == np.sign(initial.kernel)) < 1

    assert "[N, 7, 7, 2, 5 + 3]" in run_command("freeze").out
    output = run_command("detect", synthetic_dataset / "JPEGImages").out
    assert re.search(r"yolov1-resnet18.*\b64\b", output)


def test_weights_of_another_architecture_are_rejected():
    save_file({"conv1.weight": np.zeros((3, 3), np.float32)}, "other.safetensors")
    with pytest.raises(YoloError, match=r"other\.safetensors.*ResNet-18"):
        load_pretrained_model(Path("other.safetensors"))


def test_unexpected_tensor_is_rejected(resnet18_weights):
    tensors = load_file(resnet18_weights) | {"layer1.0.se.gate": np.ones(64, np.float32)}
    save_file(tensors, "modified.safetensors")
    with pytest.raises(YoloError, match=r"modified\.safetensors.*layer1\.0\.se\.gate"):
        load_pretrained_model(Path("modified.safetensors"))


def test_missing_tensor_is_rejected(resnet18_weights):
    tensors = load_file(resnet18_weights)
    del tensors["layer4.1.bn2.bias"]
    save_file(tensors, "modified.safetensors")
    with pytest.raises(YoloError, match=r"modified\.safetensors.*missing.*layer4\.1\.bn2\.bias"):
        load_pretrained_model(Path("modified.safetensors"))
