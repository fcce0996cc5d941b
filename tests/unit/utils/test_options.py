"""The metadata of config fields."""

import math
from dataclasses import dataclass

import pytest
from tf_yolo.config import DetectionConfig
from tf_yolo.utils.errors import YoloError
from tf_yolo.utils.options import (
    NON_NEGATIVE,
    POSITIVE,
    ZERO_TO_BELOW_ONE,
    ZERO_TO_ONE,
    format_flag,
)


@pytest.mark.parametrize(
    ("interval", "valid_values", "invalid_values"),
    [
        (POSITIVE, [1e-9, 10**400], [0, math.inf]),
        (NON_NEGATIVE, [0], [-1, math.inf]),
        (ZERO_TO_ONE, [0, 1], [-0.1, 1.1]),
        (ZERO_TO_BELOW_ONE, [0, 0.999], [1]),
    ],
)
def test_interval_checks_its_bounds_and_rejects_nan(interval, valid_values, invalid_values):
    assert all(value in interval for value in valid_values)
    assert not any(value in interval for value in [*invalid_values, math.nan])


def test_redefined_field_inherits_its_valid_range():
    @dataclass(frozen=True, kw_only=True)
    class LowScoreConfig(DetectionConfig):
        score: float = 0.005

    assert LowScoreConfig().score == 0.005
    with pytest.raises(YoloError, match=r"score.*1\.5"):
        LowScoreConfig(score=1.5)


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("fit_anchors", True, "--fit-anchors"),
        ("xla", False, "--no-xla"),
        ("multi_scale", (320, 608), "--multi-scale 320 608"),
        ("head_rate", 4.0, "--head-rate 4"),
        ("contested", "best", "--contested best"),
    ],
)
def test_format_flag_returns_the_command_line_form(name, value, expected):
    assert format_flag(name, value) == expected
