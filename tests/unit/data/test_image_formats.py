"""Reading each image file format and color mode."""

from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image
from tf_yolo.data.image_io import read_image, read_image_size

from tf_yolo import YoloError


@pytest.mark.parametrize(
    ("mode", "file_format"),
    [("L", "JPEG"), ("CMYK", "JPEG"), ("P", "PNG"), ("LA", "PNG"), ("RGBA", "WEBP")],
)
def test_every_color_mode_is_converted_to_rgb_regardless_of_the_suffix(mode, file_format):
    Image.new("RGB", (8, 6), (102, 102, 102)).convert(mode).save("image.JPG", file_format)
    np.testing.assert_allclose(read_image("image.JPG"), np.full((6, 8, 3), 102), atol=2)


@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_exif_orientation_is_applied_once(file_format):
    stored_image = Image.new("RGB", (64, 48))
    stored_image.paste("white", (0, 0, 32, 48))
    exif = stored_image.getexif()
    exif[ExifTags.Base.Orientation] = 6
    stored_image.save("image", file_format, exif=exif)

    image = read_image("image")
    assert image.shape == (64, 48, 3)
    assert read_image_size(Path("image")) == (48, 64)
    assert image[:24].min() > 200
    assert image[40:].max() < 50


@pytest.mark.parametrize("filename", ["image.png", "image.tif", "image.pgm"])
def test_16_bit_images_are_scaled_to_8_bits(filename):
    Image.fromarray(np.full((4, 4), 0x8000, np.uint16)).save(filename)
    assert (read_image(filename) == 128).all()


def test_an_excessive_pixel_count_is_rejected_from_the_header():
    Path("large.ppm").write_bytes(b"P6 60000 60000 255 ")
    with pytest.raises(YoloError, match=rf"large\.ppm.*{60000 * 60000}"):
        read_image("large.ppm")
