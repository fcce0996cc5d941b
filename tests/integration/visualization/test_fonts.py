"""Font selection, with the fonts that are installed on the system."""

from unittest.mock import Mock

import numpy as np
import pytest
from tf_yolo.visualization import fonts
from tf_yolo.visualization.boxes import draw_boxes


def render_label(text):
    image = np.zeros((100, 100, 3), np.uint8)
    return draw_boxes(image, np.float32([[5, 40, 90, 90]]), [0], [(text, "")])


@pytest.mark.parametrize("name", ["собака", "σκύλος", "浣熊", "너구리", "كلب", "कुत्ता", "สุนัข"])
def test_non_latin_labels_are_rendered_with_their_glyphs(name):
    # If the glyphs were missing, both orders would render the same row of placeholders.
    assert (render_label(name) != render_label(name[::-1])).any()


def test_missing_glyphs_log_a_warning(monkeypatch):
    log_warning = Mock()
    monkeypatch.setattr(fonts, "_list_font_paths", list)
    monkeypatch.setattr(fonts.log, "warning", log_warning)
    fonts.find_font("ᚠᚢᚦ")
    template, text = log_warning.call_args.args
    assert "ᚠᚢᚦ" in template % text
    assert "Noto" in template
