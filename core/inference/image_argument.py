"""Converting one image argument, of any supported type, to a type that `decode_image` accepts."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ..data.image_io import ImageSource, read_image
from ..utils.errors import YoloError
from ..utils.opencv import cv2
from ..utils.urls import is_url, redact_value


def normalize_image(image: Any, bgr: bool, parameter_name: str) -> ImageSource:
    """Return a path, encoded bytes, a PIL image or an RGB uint8 array.

    Args:
        image: Any single image that `Detector` accepts.
        bgr: Whether an array or a tensor is in BGR channel order.
        parameter_name: Identifies `image` in an error message.
    """
    if isinstance(image, str | os.PathLike):
        reject_url(image, parameter_name)
    if isinstance(image, str | bytes | Image.Image):
        return image
    if isinstance(image, os.PathLike):
        return Path(os.fsdecode(image))
    if isinstance(image, bytearray | memoryview):
        return bytes(image)
    if hasattr(image, "read"):
        return _read_file(image, parameter_name)
    if not is_array_like(image):
        raise YoloError(
            f"{parameter_name} must be an image: a path, bytes, a binary file, a PIL image, an "
            f"array or a tensor, not {type(image).__name__}"
        )
    array = convert_to_array(image, parameter_name)
    if array.ndim == 0 and isinstance(array.item(), bytes):  # as from `tf.io.read_file`
        return array.item()
    pixels = _convert_to_pixels(array, parameter_name)
    return cv2.cvtColor(read_image(pixels), cv2.COLOR_BGR2RGB) if bgr else pixels


def reject_url(path: str | os.PathLike[str], parameter_name: str) -> None:
    """Raise `YoloError` for a URL, before an error about a missing file quotes its password."""
    if is_url(path):
        raise YoloError(
            f"{parameter_name} must be a local file, not the URL {redact_value(path)}. For a video "
            "stream, pass the URL as a string to Detector.track or to `tf-yolo video`."
        )


def is_array_like(value: object) -> bool:
    """Return whether `value` is an array or a tensor, without importing its library."""
    return hasattr(value, "__array__") and not isinstance(value, np.generic)


def convert_to_array(value: Any, parameter_name: str) -> np.ndarray:
    """Return the values of an array or an eager tensor."""
    try:
        return np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise YoloError(
            f"{parameter_name} must be an array or an eager tensor, not {type(value).__name__}. "
            "Detector cannot run inside tf.function or Dataset.map."
        ) from error


def _read_file(file: Any, parameter_name: str) -> bytes:
    try:
        contents = file.read()
    except (OSError, ValueError) as error:
        raise YoloError(f"{parameter_name} must be a readable binary file: {error}") from None
    if not isinstance(contents, bytes):
        raise YoloError(f"{parameter_name} must be a file in binary mode, not {file!r}")
    return contents


def _convert_to_pixels(array: np.ndarray, parameter_name: str) -> np.ndarray:
    """Validate a grayscale, RGB or RGBA array, and return it as uint8."""
    is_float = "float" in array.dtype.name  # bfloat16 is not a subtype of np.floating
    has_image_shape = array.ndim >= 2 and array.shape[2:] in [(), (3,), (4,)] and array.size
    if not has_image_shape or not (is_float or array.dtype == np.uint8):
        raise YoloError(
            f"{parameter_name} must be an image [height, width, 3] of uint8, or of floats from 0 "
            f"to 1, not {array.dtype} {array.shape}"
        )
    if not is_float:
        return array
    levels = np.rint(array.astype(np.float32, copy=False) * 255)
    if not (levels.min() >= 0 and levels.max() <= 255):  # also true for NaN
        raise YoloError(
            f"{parameter_name} must have values from 0 to 1 if it is a float array, not from "
            f"{float(array.min()):g} to {float(array.max()):g}. Divide by 255, or cast to uint8."
        )
    return levels.astype(np.uint8)
