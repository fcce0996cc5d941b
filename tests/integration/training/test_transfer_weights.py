from dataclasses import replace

import numpy as np
import pytest
from helpers.darknet_files import assert_outputs_close
from tf_yolo.formats.model_files import load_model
from tf_yolo.structures.classes import COCO_CLASSES
from tf_yolo.training.transfer import replace_anchors, reset_classes

IMAGES = np.random.default_rng(0).random((2, 64, 96, 3), np.float32)


@pytest.fixture(scope="module")
def pretrained_model(random_darknet_weights):
    return load_model(random_darknet_weights)


def test_reset_classes_keeps_boxes_objectness_and_common_classes(pretrained_model):
    model_config = replace(pretrained_model.model_config, class_names=("sofa", "raccoon", "Dog"))
    model = reset_classes(pretrained_model, model_config)
    raccoon_column = 6
    kept_columns = [0, 1, 2, 3, 4, 5 + COCO_CLASSES.index("couch"), 5 + COCO_CLASSES.index("dog")]
    actual = [np.delete(output, raccoon_column, axis=-1) for output in model(IMAGES)]
    expected = [output.numpy()[..., kept_columns] for output in pretrained_model(IMAGES)]
    assert_outputs_close(actual, expected, atol=1e-5)


def test_replace_anchors_preserves_the_predictions(pretrained_model):
    anchors = tuple((length, length) for length in (8, 16, 32, 64, 96, 128))
    model = replace_anchors(pretrained_model, anchors)
    assert model.model_config.scales[0].anchors == ((64, 64), (96, 96), (128, 128))
    assert_outputs_close(model(IMAGES), pretrained_model(IMAGES), atol=1e-5)
