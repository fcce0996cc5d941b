"""Converting images of any mode and bit depth to RGB uint8."""

import numpy as np
from PIL import Image

from ..utils.opencv import cv2

_UINT16_MAX = 65535
_MEDIAN_FILTER_SIZE = 3


def convert_to_rgb(image: Image.Image) -> np.ndarray:
    """Return `image` as uint8 [H, W, 3]. Transparent pixels are composited over white."""
    if image.mode.startswith(("I", "F")):  # one channel of 16 or 32 bits
        image = Image.fromarray(convert_to_uint8(np.asarray(image)))
    if image.has_transparency_data:
        foreground = image.convert("RGBA")
        image = Image.new("RGB", image.size, "white")
        image.paste(foreground, mask=foreground)
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def convert_to_uint8(values: np.ndarray) -> np.ndarray:
    """Scale 16-bit or floating-point `values` to the range 0 to 255.

    The nominal range, 0 to 65535 or 0 to 1, is scaled unless the values exceed it or span less than
    a quarter of it. In those cases the range of the values is scaled.
    """
    nominal_max = 1 if values.dtype.kind == "f" else _UINT16_MAX
    low, high = _compute_value_range(values)
    fills_nominal_range = low >= 0 and high <= nominal_max and high - low >= nominal_max / 4
    if low == high or fills_nominal_range:
        low, high = 0, nominal_max

    # In place, because the image may be very large.
    scaled = np.subtract(values, low, dtype=np.float32)
    scaled *= 255 / (high - low)
    np.nan_to_num(scaled, copy=False)
    scaled.clip(0, 255, out=scaled)
    scaled.round(out=scaled)
    return scaled.astype(np.uint8)


def _compute_value_range(values: np.ndarray) -> tuple[float, float]:
    """Return the minimum and maximum of the finite values, without isolated outliers."""
    is_finite = np.isfinite(values)
    finite_values = values if is_finite.all() else values[is_finite]
    if not finite_values.size:
        return 0, 0
    low, high = float(finite_values.min()), float(finite_values.max())
    if is_finite.all() and values.ndim == 2:
        # A few dead or hot pixels of a sensor must not determine the range.
        filtered = cv2.medianBlur(values.astype(np.float32), _MEDIAN_FILTER_SIZE)
        if 0 < filtered.max() - filtered.min() < (high - low) / 2:
            return float(filtered.min()), float(filtered.max())
    return low, high
