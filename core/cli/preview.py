"""The window of --show."""

import logging
import os
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

WINDOW_TITLE = "tf-yolo"

log = logging.getLogger(__name__)


class PreviewWindow:
    """Shows images if it is enabled. If no window can be opened, it warns once."""

    def __init__(self, is_enabled: bool) -> None:
        self._is_enabled = is_enabled

    def show_image(self, image: np.ndarray, timeout_ms: int = 0) -> str:
        """Show an [H, W, 3] RGB image, and wait for a key. A `timeout_ms` of 0 means no timeout.

        Returns:
            The key that was pressed; an empty string if there is no window.
        """
        if not self._is_enabled:
            return ""
        if not _has_display():  # OpenCV's GUI library would abort the process
            self._disable_window("a display")
            return ""
        from ..utils.opencv import cv2

        try:
            cv2.namedWindow(WINDOW_TITLE, cv2.WINDOW_NORMAL)
            cv2.imshow(WINDOW_TITLE, image[..., ::-1])
            return chr(cv2.waitKey(timeout_ms) & 0xFF)
        except cv2.error:
            self._disable_window("opencv-python instead of opencv-python-headless")
            return ""

    def _disable_window(self, requirement: str) -> None:
        log.warning("--show requires %s. The output files are still written.", requirement)
        self._is_enabled = False


def _has_display() -> bool:
    return sys.platform != "linux" or "DISPLAY" in os.environ or "WAYLAND_DISPLAY" in os.environ
