"""The convolutional backbones against timm's feature maps."""

import numpy as np
import pytest
from helpers.hub import download_real_weights
from tf_yolo.formats.downloads import PRETRAINED_WEIGHTS
from tf_yolo.formats.model_files import load_pretrained_model

# From timm's `forward_intermediates`, by stride: the channel count, the mean absolute value, and
# the maximum over the channels at row 0, column 0 and at row 1, last column.
TIMM_FEATURES = {
    "resnet50": {
        8: (512, 1.3979, 22.2974, 25.1505),
        16: (1024, 0.8322, 48.4745, 11.857),
        32: (2048, 0.0116, 1.3186, 5.6925),
    },
    "mobilenetv4-small": {
        8: (64, 0.9008, 11.2896, 10.9435),
        16: (96, 3.3555, 11.2002, 17.5095),
        32: (960, 0.0007, 0.374, 0.1923),
    },
}
LAYER_COUNTS = {"resnet50": 53, "mobilenetv4-small": 45}


@pytest.fixture(scope="module", params=TIMM_FEATURES)
def named_weights(request, pytestconfig):
    return request.param, download_real_weights(request.param, pytestconfig)


def test_features_of_a_non_square_image_match_timm(named_weights):
    name, path = named_weights
    model = load_pretrained_model(path)
    assert model.model_config.architecture == f"yolov3-{name}"
    assert model.pretrained_layer_count == LAYER_COUNTS[name]

    features = model.get_backbone()(np.random.default_rng(0).random((1, 64, 96, 3), np.float32))
    for stride, (channels, *expected) in TIMM_FEATURES[name].items():
        [feature_map] = features[stride].numpy()
        assert feature_map.shape == (64 // stride, 96 // stride, channels)
        actual = [np.abs(feature_map).mean(), feature_map[0, 0].max(), feature_map[1, -1].max()]
        np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-3)


def test_recorded_download_size_matches_the_file(named_weights):
    name, path = named_weights
    assert path.stat().st_size == PRETRAINED_WEIGHTS[name].size
