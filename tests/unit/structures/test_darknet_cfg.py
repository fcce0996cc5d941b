import re

import pytest
from helpers.darknet_files import ALL_LAYERS_CFG
from hypothesis import given
from hypothesis import strategies as st
from tf_yolo.structures.darknet_cfg import parse_cfg
from tf_yolo.structures.darknet_sections import MAX_LAYERS

from tf_yolo import YoloError


@pytest.mark.parametrize(
    ("valid_line", "invalid_line", "expected_text"),
    [
        ("groups=8", "dilation=2", "dilation=2"),
        ("activation=mish", "activation=stair", "activation=stair"),
        ("[dropout]", "[sam]", "[sam]"),
        ("scale_x_y=1.2", "new_coords=1", "new_coords=1"),
        ("height=64", "channels=4", "channels"),
        ("from=-3", "from=-5", "from"),
        ("anchors=40,50", "anchors=40", "anchors"),
    ],
)
def test_unsupported_option_is_rejected_with_its_line(valid_line, invalid_line, expected_text):
    line_number = ALL_LAYERS_CFG.splitlines().index(valid_line) + 1
    with pytest.raises(YoloError, match=rf"^my.cfg:{line_number}: .*{re.escape(expected_text)}"):
        parse_cfg(ALL_LAYERS_CFG.replace(valid_line, invalid_line), "my.cfg")


def test_layer_count_is_limited():
    with pytest.raises(YoloError, match=rf"^my.cfg:\d+: .*\b{MAX_LAYERS}\b"):
        parse_cfg(ALL_LAYERS_CFG + "[maxpool]\n" * MAX_LAYERS, "my.cfg")


def test_parameter_count_is_limited():
    cfg_text = ALL_LAYERS_CFG.replace("filters=16", "filters=64000").replace("=12\n", "=64000\n")
    with pytest.raises(YoloError, match="500,000,000"):
        parse_cfg(cfg_text, "")


def test_feature_map_size_is_limited():
    cfg_text = ALL_LAYERS_CFG.replace("width=128", "width=4096")
    cfg_text = cfg_text.replace("height=64", "height=4096")
    cfg_text = cfg_text.replace("filters=8", "filters=64000")
    with pytest.raises(YoloError, match="600,000,000"):
        parse_cfg(cfg_text, "")


@given(st.integers(0, len(ALL_LAYERS_CFG)), st.integers(0, 9), st.text("[]=,-.019e#\n", max_size=4))
def test_corrupt_cfg_parses_or_raises_yolo_error(offset, length, replacement):
    cfg_text = ALL_LAYERS_CFG[:offset] + replacement + ALL_LAYERS_CFG[offset + length :]
    try:
        assert parse_cfg(cfg_text, "my.cfg").output_layers
    except YoloError as error:
        assert str(error).startswith("my.cfg")
