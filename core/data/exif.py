"""The EXIF orientation tag, which tells a viewer to rotate or flip an image."""

import struct

from PIL import ExifTags, Image

_DEFAULT_ORIENTATION = 1
_TRANSPOSE_BY_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_AXIS_SWAPPING_ORIENTATIONS = (5, 6, 7, 8)


def apply_exif_orientation(image: Image.Image) -> Image.Image:
    """Return `image` rotated and flipped as its orientation tag specifies."""
    # ImageOps.exif_transpose rewrites all tags, and fails on malformed ones.
    method = _TRANSPOSE_BY_ORIENTATION.get(_read_orientation(image))
    return image if method is None else image.transpose(method)


def get_oriented_size(image: Image.Image) -> tuple[int, int]:
    """Return the width and height that `image` has after `apply_exif_orientation`."""
    if _read_orientation(image) in _AXIS_SWAPPING_ORIENTATIONS:
        return image.size[::-1]
    return image.size


def _read_orientation(image: Image.Image) -> int:
    if image.format == "TIFF":  # Pillow has already applied the tag
        return _DEFAULT_ORIENTATION
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, _DEFAULT_ORIENTATION))
    except SyntaxError, ValueError, TypeError, struct.error:  # viewers also ignore a corrupt tag
        return _DEFAULT_ORIENTATION
