"""Finding a font for a class name in any script."""

import logging
import re
from functools import cache
from pathlib import Path
from typing import Any

from ..utils.opencv import cv2

log = logging.getLogger(__name__)


@cache
def find_font(text: str) -> Any:
    """Return the first `cv2.FontFace` that has all glyphs of `text`.

    The fallback is OpenCV's built-in font, which draws "?" for a missing glyph.
    """
    if not text.isascii():
        for font_path in _list_font_paths():
            if _has_glyphs(font_path, text):
                return cv2.FontFace(font_path)
        log.warning("No installed font has the glyphs for %r. Install the Noto fonts.", text)
    return cv2.FontFace("sans")


def _has_glyphs(font_path: str, text: str) -> bool:
    from fontTools.ttLib import TTFont, TTLibError

    try:
        with TTFont(font_path, fontNumber=0, lazy=True) as font:
            code_points = font.getBestCmap() or {}
    except TTLibError, OSError:
        return False
    return all(ord(character) in code_points for character in text)


def _list_font_paths() -> list[str]:
    """Return the system fonts, regular sans-serif ones first, and then matplotlib's default."""
    from matplotlib import font_manager, get_data_path

    system_font_paths = sorted(font_manager.findSystemFonts(), key=_get_font_sort_key)
    bundled_font_path = Path(get_data_path(), "fonts/ttf/DejaVuSans.ttf")
    return [*system_font_paths, str(bundled_font_path)]


def _get_font_sort_key(font_path: str) -> tuple[bool, bool, str]:
    name = Path(font_path).stem.lower()
    is_styled = bool(re.search("bold|italic|oblique|mono", name))
    return is_styled, "sans" not in name, font_path
