"""Bit depth, EXIF orientation and truncated files."""

import struct
from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers.annotations import write_files
from helpers.encoded_images import NOISE_IMAGE_SIZE, encode_image, encode_noise_jpeg
from PIL import ExifTags, Image
from tf_yolo.data.image_io import read_image, read_image_size

SQUARE_MASK = np.zeros((80, 100), bool)
SQUARE_MASK[10:50, 20:60] = True
SQUARE_IMAGE = np.where(SQUARE_MASK, 255, 0).astype(np.uint8)
ROTATE_CLOCKWISE = 6  # an EXIF orientation


def assert_decodes_to_square(path, background=0, foreground=255, tolerance=3):
    assert read_image_size(Path(path)) == (100, 80)
    assert read_image_size(Path(path), decode=True) == (100, 80)
    image = read_image(path)
    assert image[SQUARE_MASK].mean() == pytest.approx(foreground, abs=tolerance)
    assert image[~SQUARE_MASK].mean() == pytest.approx(background, abs=tolerance)


@pytest.mark.parametrize(
    ("file_name", "channel_count", "dtype", "background", "foreground"),
    [
        ("12-bit.png", 1, np.uint16, 200, 3900),
        ("12-bit color.png", 3, np.uint16, 200, 3900),
        ("12-bit with alpha.png", 4, np.uint16, 200, 3900),
        ("12-bit color.tiff", 3, np.uint16, 200, 3900),
        ("thermal.tiff", 1, np.uint16, 29_300, 29_900),
        ("celsius.tiff", 1, np.float32, -5.5, 36.6),
        ("float color.tiff", 3, np.float32, 0, 255),
    ],
)
def test_narrow_or_non_nominal_value_range_is_min_max_scaled(
    file_name, channel_count, dtype, background, foreground
):
    channel = np.where(SQUARE_MASK, foreground, background).astype(dtype)
    cv2.imwrite(file_name, np.dstack([channel] * channel_count))
    assert_decodes_to_square(file_name)


@pytest.mark.parametrize(("dtype", "nominal_max"), [(np.uint16, 65535), (np.float32, 1)])
def test_wide_value_range_is_scaled_by_the_nominal_maximum(dtype, nominal_max):
    cv2.imwrite("a.tiff", (np.where(SQUARE_MASK, 0.8, 0.2) * nominal_max).astype(dtype))
    assert_decodes_to_square("a.tiff", background=51, foreground=204, tolerance=1)


@pytest.mark.parametrize(
    ("dtype", "outliers"), [(np.uint16, (0, 65535)), (np.float32, (np.nan, np.inf))]
)
def test_outlier_pixels_do_not_affect_the_value_range(dtype, outliers):
    values = np.where(SQUARE_MASK, 29_900, 29_300).astype(dtype)
    values[70, 5], values[75, 90] = outliers
    cv2.imwrite("a.tiff", values)
    assert_decodes_to_square("a.tiff")


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF", "AVIF"])
def test_exif_orientation_is_applied_exactly_once(image_format):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = ROTATE_CLOCKWISE
    content = encode_image(np.rot90(SQUARE_IMAGE), image_format, exif=exif.tobytes(), quality=95)
    write_files({"a": content})
    assert_decodes_to_square("a")


def test_exif_tag_of_the_wrong_type_is_ignored():
    orientation_tag = struct.pack("<HHIHH", ExifTags.Base.Orientation, 3, 1, ROTATE_CLOCKWISE, 0)
    text_resolution_tag = struct.pack("<HHI4s", ExifTags.Base.XResolution, 2, 3, b"72\0\0")
    header = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2)
    exif = header + orientation_tag + text_resolution_tag + bytes(4)
    write_files({"a.jpg": encode_image(np.rot90(SQUARE_IMAGE), "JPEG", exif=exif)})
    assert_decodes_to_square("a.jpg")


def test_corrupt_exif_block_is_ignored():
    write_files({"a.jpg": encode_image(SQUARE_IMAGE, "JPEG", exif=b"Exif\0\0not TIFF at all")})
    assert_decodes_to_square("a.jpg")


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("missing_byte_count", [2, 300])
def test_slightly_truncated_jpeg_is_decoded(missing_byte_count, progressive):
    content = encode_noise_jpeg(progressive=progressive)
    write_files({"a.jpg": content[:-missing_byte_count]})
    assert read_image_size(Path("a.jpg"), decode=True) == NOISE_IMAGE_SIZE
    np.testing.assert_array_equal(read_image("a.jpg")[:350], read_image(content)[:350])
