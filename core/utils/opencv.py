"""OpenCV, with an error message for headless servers. All other modules import it from here."""

from .errors import YoloError

try:
    import cv2
except ImportError as error:
    raise YoloError(
        f"Cannot import OpenCV ({error}). On a headless machine, run:\n"
        "  pip uninstall -y opencv-python && pip install opencv-python-headless"
    ) from error

__all__ = ["cv2"]
