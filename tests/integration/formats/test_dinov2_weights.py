"""Loading DINOv2: the real weights against transformers, and the checks of the tensor names."""

import numpy as np
import pytest
from helpers.hub import download_real_weights
from helpers.vision_transformers import create_dinov2_tensors, create_tiny_transformer
from tf_yolo.formats.dinov2_weights import load_dinov2_weights
from tf_yolo.formats.model_files import load_pretrained_model
from tf_yolo.vision_transformer import TAPS

IMAGES = np.float32(0.5 + 0.5 * np.sin(0.01 * np.arange(64 * 96 * 3))).reshape(1, 64, 96, 3)
ROWS, COLUMNS, CHANNELS = [0, 1, 3], [0, 4, 2], [0, 100, 383]
# By block, the layer-normalized hidden states of transformers 5.27's Dinov2Model at those indices.
# Its input is IMAGES, resized bilinearly to 56 x 84 and normalized with ImageNet's statistics.
REFERENCE_VALUES = {
    1: [0.5402, 0.7324, 0.0062],
    2: [0.7891, -0.6893, 0.1010],
    3: [0.5966, -0.9019, 0.2645],
    4: [1.0242, -0.9531, 0.9220],
    5: [0.2187, -0.6351, 0.3993],
    6: [0.3407, 0.8860, 0.4157],
    7: [0.4918, 1.6589, 0.3571],
    8: [0.0898, 0.5763, -0.3242],
    9: [-0.5079, 0.2299, 0.0520],
    10: [0.0923, -0.8089, 0.1706],
    11: [-0.9716, -0.6593, 0.3611],
    12: [-1.0877, 1.3362, 0.7948],
}


@pytest.fixture(scope="module")
def dinov2_weights(pytestconfig):
    return download_real_weights("dinov2-small", pytestconfig)


@pytest.fixture
def model(monkeypatch):
    return create_tiny_transformer(monkeypatch)


def test_features_of_a_non_square_image_match_transformers(dinov2_weights):
    model = load_pretrained_model(dinov2_weights)
    assert model.pretrained_layer_count == 1 + max(TAPS)
    [features] = model.get_backbone()(IMAGES)[16].numpy()
    assert features.shape == (4, 6, 384 * len(TAPS))
    for tap, tokens in zip(TAPS, np.split(features, len(TAPS), axis=-1), strict=True):
        actual = tokens[ROWS, COLUMNS, CHANNELS]
        np.testing.assert_allclose(actual, REFERENCE_VALUES[tap], rtol=0, atol=1e-3)


def test_blocks_beyond_the_last_tap_are_ignored(model):
    tensors = create_dinov2_tensors(block_count=3)
    assert load_dinov2_weights(model, tensors) == 3
    assert tensors.keys() == create_dinov2_tensors(block_count=3).keys()


def test_key_bias_is_zeroed(model):
    query_bias, key_bias, value_bias = np.split(
        model.weighted_layers[1].query_key_value.bias.numpy(), 3
    )
    assert not np.any(key_bias)
    assert np.all(query_bias)
    assert np.all(value_bias)


@pytest.mark.parametrize("name", ["embeddings.register_tokens", "encoder.layer.1.mlp.gate"])
def test_unexpected_tensor_is_rejected(model, name):
    with pytest.raises(ValueError, match=name):
        load_dinov2_weights(model, create_dinov2_tensors() | {name: np.ones(4, np.float32)})


def test_missing_block_is_rejected(model):
    with pytest.raises(KeyError, match=r"encoder\.layer\.1\."):
        load_dinov2_weights(model, create_dinov2_tensors(block_count=1))
