"""`Detector` with a run, a Keras model and tensors."""

import gc
import pickle
from pathlib import Path

import numpy as np
import pytest
from helpers.inference import ColorRuntime, assert_matches_ground_truth
from tf_yolo.api.train import TrainingResult
from tf_yolo.formats.model_files import load_model
from tf_yolo.utils.framework import tf

from tf_yolo import Detector, YoloError


def test_a_run_and_its_directory_are_models(shapes_keras, three_class_sample):
    run = TrainingResult(shapes_keras, history=[], score=None, finished=True, is_classifier=False)
    for model in (run, shapes_keras.parent):
        detections = Detector(model)(three_class_sample.image_path)
        assert_matches_ground_truth(three_class_sample, detections.names, detections.xyxy)


def test_a_keras_model_is_copied_to_a_temporary_file(shapes_keras, three_class_sample, monkeypatch):
    model = load_model(shapes_keras)
    temporary_directory = Path("temporary").absolute()
    temporary_directory.mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(temporary_directory))
    detector = Detector(model)
    model.set_weights([np.zeros_like(weight) for weight in model.get_weights()])
    pickled_detector = pickle.dumps(detector)
    assert len(list(temporary_directory.rglob("*.pb"))) == 1
    del detector
    gc.collect()
    assert not list(temporary_directory.rglob("*.pb"))

    detections = pickle.loads(pickled_detector)(three_class_sample.image_path)
    assert_matches_ground_truth(three_class_sample, detections.names, detections.xyxy)

    model.pretrained_layer_count = 2
    with pytest.raises(YoloError, match=r"model.*backbone.*\b2\b"):
        Detector(model)


def test_tensors_are_equivalent_to_arrays():
    image = np.zeros((64, 64, 3), np.uint8)
    image[10:30, 20:50, 1] = 255
    detector = Detector(ColorRuntime(), size=64)
    float_batch = tf.constant(np.stack([image] * 2) / 255, tf.float32)
    tensors = [tf.constant(image), tf.cast(float_batch[0], tf.bfloat16), tf.io.encode_png(image)]
    results = [*map(detector, tensors), *detector(float_batch)]
    assert [detections.xyxy.tolist() for detections in results] == [[[20, 10, 50, 30]]] * 5
    for detections in results:
        np.testing.assert_array_equal(detections.crops()[0], image[10:30, 20:50])


def test_a_symbolic_tensor_is_rejected():
    with tf.Graph().as_default(), pytest.raises(YoloError, match="source"):
        Detector(ColorRuntime())(tf.zeros((9, 9, 3)))
