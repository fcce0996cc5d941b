"""Small Darknet files, written to the working directory."""

from pathlib import Path

import numpy as np
from tf_yolo.structures.darknet_cfg import parse_cfg

from helpers.environment import FIXTURE_DIRECTORY

HEADER = np.int32([0, 2, 0, 0, 0]).tobytes()
# A network with every supported layer and option that the built-in architectures do not use.
ALL_LAYERS_CFG = (FIXTURE_DIRECTORY / "odd_layers.cfg").read_text()


def write_random_weights(cfg_text=ALL_LAYERS_CFG, max_value=0.2):
    """Write net.cfg and net_best.weights, and return the name of the weights."""
    Path("net.cfg").write_text(cfg_text)
    value_count = sum(layer.parameter_count for layer in parse_cfg(cfg_text, "").layers)
    values = np.random.default_rng(0).uniform(max_value / 20, max_value, value_count)
    Path("net_best.weights").write_bytes(HEADER + values.astype("<f4").tobytes())
    return "net_best.weights"


def assert_outputs_close(actual_outputs, expected_outputs, atol=1e-4):
    for actual, expected in zip(actual_outputs, expected_outputs, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=atol)
