"""Training from the cached outputs of the frozen layers."""

import errno
import os
import signal
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from helpers.models import create_random_model, create_small_model_config
from helpers.training import CHECKPOINT_MANAGER, compare_arrays, read_model_weights
from tf_yolo.layers.blocks import ConvBlock, Upsample
from tf_yolo.training.features.extractor import FeatureExtractor
from tf_yolo.training.features.network_split import split_network
from tf_yolo.training.trainer import Trainer
from tf_yolo.utils.framework import keras, tf

import tf_yolo

CACHE_PATH = CHECKPOINT_MANAGER.feature_cache_path


@pytest.mark.parametrize("has_openvino", [True, False])
def test_cached_features_give_the_gradients_of_the_whole_network(has_openvino, monkeypatch):
    monkeypatch.setattr("tf_yolo.inference.runtimes.factory.is_installed", lambda _: has_openvino)
    model = create_random_model(create_small_model_config())
    split = split_network(model, frozen_layer_count=6)
    assert split.count_view_bytes((96, 64)) == 2 * 64 * (6 * 4 + 3 * 2)  # at strides 16 and 32
    images = np.random.default_rng(0).integers(256, size=(2, 64, 96, 3), dtype=np.uint8)
    extractor = FeatureExtractor(split.frozen, model.model_config, [(96, 64)], "float32")
    features = [
        np.stack(maps) for maps in zip(*map(extractor.extract_features, images), strict=True)
    ]
    kernels = [layer.kernel.value for layer in model.weighted_layers[6:]]

    def compute_gradients(network, inputs):
        with tf.GradientTape() as tape:
            loss = sum(tf.reduce_sum(tf.square(output)) for output in network(inputs))
        return tape.gradient(loss, kernels)

    expected_gradients = compute_gradients(model.network, images / np.float32(255))
    actual_gradients = compute_gradients(split.trainable, features)
    for actual, expected in zip(actual_gradients, expected_gradients, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-3 * np.abs(expected).max())


def test_layers_without_weights_are_frozen_unless_they_enlarge_the_cache():
    image = keras.Input((None, None, 3))
    layers = [ConvBlock(8, 3, stride=2), ConvBlock(4, 1), ConvBlock(5, 1)]
    first = layers[0](image)
    taps = keras.layers.Concatenate()([first, layers[1](first)])
    merged = keras.layers.Concatenate()([Upsample()(taps), keras.layers.Rescaling(2)(image)])
    model = SimpleNamespace(
        network=keras.Model(image, layers[2](merged)),
        weighted_layers=layers,
        model_config=SimpleNamespace(get_input_size=lambda: (32, 32)),
    )
    split = split_network(model, frozen_layer_count=2)
    assert [tensor.shape[-1] for tensor in split.trainable.inputs] == [12, 3]
    assert split.input_dtypes == [np.float16, np.uint8]
    assert split.count_view_bytes((32, 32)) == 2 * 16 * 16 * 12 + 32 * 32 * 3


def test_resumed_run_is_exact_with_and_without_the_cache_and_on_a_full_disk(
    synthetic_dataset, small_checkpoint, monkeypatch
):
    options = {"train": synthetic_dataset, "weights": small_checkpoint, "val": "none", "size": 64}
    options |= {"epochs": 6, "batch_size": 4, "window": 0, "frozen_layers": 5, "feature_reuse": 2}
    monkeypatch.setattr("tf_yolo.training.features.feature_loader.VIEWS_PER_CHUNK", 4)
    expected_path = tf_yolo.train(**options, output="uninterrupted").model
    assert not Path("uninterrupted", CACHE_PATH.name).exists()
    assert Path("uninterrupted/batch.jpg").exists()
    expected_weights = read_model_weights(expected_path)
    is_unchanged = compare_arrays(expected_weights, read_model_weights(small_checkpoint))
    assert all(is_unchanged[:25])
    assert not any(is_unchanged[25:27])

    train_step = Trainer._train_step
    extract_features = FeatureExtractor.extract_features
    extracted_images = []

    def interrupt_step(self, batches):
        if self.state.step in (3, 7):
            signal.raise_signal(signal.SIGINT)
        return train_step(self, batches)

    def record_extraction(self, image):
        extracted_images.append(image.tobytes())
        return extract_features(self, image)

    monkeypatch.setattr(Trainer, "_train_step", interrupt_step)
    monkeypatch.setattr(FeatureExtractor, "extract_features", record_extraction)
    assert not tf_yolo.train(**options).finished
    cached_images = extracted_images[1:11]  # the first one compiles the step
    extracted_images.clear()
    assert not tf_yolo.train(resume=True).finished
    assert set(cached_images).isdisjoint(extracted_images[1:])

    savez = np.savez

    def save_unless_cache_exists(*arguments, **entries):
        if CACHE_PATH.exists():
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        savez(*arguments, **entries)

    CACHE_PATH.unlink()
    monkeypatch.setattr(np, "savez", save_unless_cache_exists)
    tf_yolo.train(resume=True)
    assert all(compare_arrays(read_model_weights(), expected_weights))
    assert not CACHE_PATH.exists()
