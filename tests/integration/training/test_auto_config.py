"""The automatic settings, with statistics that are measured on real models."""

import logging
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
from helpers.box_datasets import create_box_dataset, write_blank_image
from helpers.models import create_random_model
from tf_yolo.data.reader import read_dataset
from tf_yolo.formats.model_files import load_model
from tf_yolo.structures.model_config import GridConfig, ModelConfig
from tf_yolo.training import auto_config
from tf_yolo.training.initialization import prepare_model
from tf_yolo.training.overrides import parse_overrides
from tf_yolo.training.statistics import HardwareStatistics

CLASS_NAMES = ("cat", "dog")


@pytest.fixture(scope="module")
def tiny_model():
    return create_random_model(ModelConfig.from_architecture("yolov3-tiny", CLASS_NAMES))


def configure_run(dataset, pretrained_model, **options):
    """Return the config and the initial model of a run on a CPU."""
    overrides = parse_overrides(options)
    result = auto_config.configure_run(overrides, dataset, pretrained_model, HardwareStatistics())
    return result.selection.config, result.model


def create_square_dataset(box_size):
    """Return four images with one box of the first class each."""
    write_blank_image(1000)
    return create_box_dataset((4, box_size, box_size, 0), image_size=1000, class_names=CLASS_NAMES)


def test_high_recall_selects_fine_tuning_regardless_of_class_names(
    shapes_dataset, shapes_keras, small_checkpoint
):
    dataset = read_dataset(shapes_dataset, "test")
    renamed_dataset = replace(dataset, class_names=("Kreis", "Quadrat", "Dreieck"))
    trained_model = load_model(shapes_keras)
    config, _ = configure_run(dataset, trained_model)
    renamed_config, model = configure_run(renamed_dataset, trained_model)
    low_recall_config, _ = configure_run(dataset, load_model(small_checkpoint))
    assert renamed_config == config
    assert config.size == 128
    assert config.learning_rate < low_recall_config.learning_rate / 3
    np.testing.assert_array_equal(
        model.weighted_layers[-1].kernel, trained_model.weighted_layers[-1].kernel
    )


@pytest.mark.parametrize(
    ("architecture", "expected"), [("yolov3-tiny", 0.75), ("yolov3-tiny-3l", 0)]
)
def test_blend_requires_all_layers_to_be_pretrained(
    tiny_model, monkeypatch, architecture, expected
):
    monkeypatch.setattr(auto_config, "evaluate_pretrained_model", lambda *_: ([0, 1], 0.5))
    config, _ = configure_run(create_square_dataset(100), tiny_model, model=architecture)
    assert config.blend == expected
    assert (config.frozen_layers, config.freeze_huge_kernels) == (2, True)


def test_explicit_flip_skips_the_flip_test(tiny_model, monkeypatch):
    find_flip_sensitive_classes = Mock()
    monkeypatch.setattr(auto_config, "find_flip_sensitive_classes", find_flip_sensitive_classes)
    configure_run(create_square_dataset(100), tiny_model, flip=0.5)
    find_flip_sensitive_classes.assert_not_called()


def test_warning_names_pretrained_classes_without_boxes(tiny_model, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("tf_yolo"), "propagate", True)
    configure_run(create_square_dataset(100), tiny_model)
    [warning] = {record.message for record in caplog.records if record.levelname == "WARNING"}
    assert "dog" in warning
    assert "--weights" in warning
    assert "cat" not in warning


def test_p3_head_and_kernel_rescaling_preserve_the_predictions(tiny_model):
    dataset = create_square_dataset(10)
    config, model = configure_run(dataset, tiny_model, frozen_layers=1, rescale_kernels=True)
    model = prepare_model(model, replace(config, fit_anchors=False), dataset)
    pretrained_layers = model.weighted_layers[: model.pretrained_layer_count]
    kernels = [layer.kernel.numpy() for layer in pretrained_layers if layer.batch_norm]
    np.testing.assert_array_equal(kernels[0], tiny_model.weighted_layers[0].kernel)
    rms_values = [np.sqrt(np.mean(kernel**2)) for kernel in kernels[1:]]
    assert rms_values == pytest.approx([0.035] * 10, 1e-3)

    images = np.random.default_rng(0).random((1, 64, 64, 3), np.float32)
    *pretrained_outputs, p3_output = model(images)
    assert p3_output.shape == (1, 8, 8, 3, 7)
    for actual, expected in zip(pretrained_outputs, tiny_model(images), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4)


def test_yolov1_transfers_matching_layers_and_is_regularized_on_few_boxes(tiny_model):
    options = {"model": "yolov1-tiny", "size": 64, "grid": 2, "predictors": 3}
    config, model = configure_run(create_square_dataset(500), tiny_model, **options)
    assert (model.pretrained_layer_count, model.model_config.grid) == (7, GridConfig(2, 3))
    assert 0 < config.frozen_layers < 7
    assert config.shrink > 0
