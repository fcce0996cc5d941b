"""Both heads on MobileNetV4, the cheapest of the pretrained backbones."""

from dataclasses import replace

import numpy as np
import pytest
from helpers.models import create_random_model
from tf_yolo.model import create_model, get_output_layers
from tf_yolo.structures.classes import VOC_CLASSES
from tf_yolo.structures.model_config import GridConfig, ModelConfig
from tf_yolo.training.transfer import transfer_weights

BACKBONE_LAYER_COUNT = 45
YOLOV3_TINY_PARAMETER_COUNT = 8_720_134  # for the VOC classes
YOLOV1_CONFIG = replace(
    ModelConfig.from_architecture("yolov1-mobilenetv4-small", ("cat", "dog")),
    input_size=64,
    grid=GridConfig(side=2, predictors=2),
)


@pytest.fixture(scope="module")
def yolov1_model():
    return create_random_model(YOLOV1_CONFIG)


@pytest.fixture(scope="module")
def yolov3_model():
    return create_model(ModelConfig.from_architecture("yolov3-mobilenetv4-small", VOC_CLASSES))


def test_yolov3_has_at_most_a_third_of_the_parameters_of_yolov3_tiny(yolov3_model):
    assert yolov3_model.count_params() <= YOLOV3_TINY_PARAMETER_COUNT / 3


def test_other_head_receives_the_backbone(yolov1_model, yolov3_model):
    assert transfer_weights(yolov1_model, yolov3_model) == BACKBONE_LAYER_COUNT
    source, target = (
        model.weighted_layers[BACKBONE_LAYER_COUNT - 1] for model in (yolov1_model, yolov3_model)
    )
    np.testing.assert_array_equal(target.bias, source.bias)


def test_shared_output_layer_transfers_to_another_grid_and_decodes_per_cell(yolov1_model):
    model = create_model(replace(YOLOV1_CONFIG, input_size=96, grid=GridConfig(side=3)))
    assert transfer_weights(yolov1_model, model) == len(model.weighted_layers)

    [output_layer] = get_output_layers(model)
    output_layer.kernel.assign(np.zeros(output_layer.kernel.shape))
    class_scores, confidences = [0.1, 0.9], [0.3, 0.7]
    boxes = [0.5, 0.5, 0.5, 0.5, 0.25, 0.75, 1.0, 0.5]
    output_layer.bias.assign([*class_scores, *confidences, *boxes])
    [predictions] = model(np.zeros((2, 96, 96, 3), np.float32))
    assert predictions.shape == (2, 3, 3, 2, 7)
    expected = [[80, 48, 24, 24, 0.3, 0.1, 0.9], [72, 56, 96, 24, 0.7, 0.1, 0.9]]
    np.testing.assert_allclose(predictions[0, 1, 2], expected, rtol=1e-6)
