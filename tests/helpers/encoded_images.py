"""Image files as bytes."""

import io

import numpy as np
from PIL import Image

NOISE_IMAGE_SIZE = (300, 400)


def encode_image(image, image_format, **options):
    file = io.BytesIO()
    Image.fromarray(image).save(file, image_format, **options)
    return file.getvalue()


def encode_noise_jpeg(**options):
    """Return a JPEG of NOISE_IMAGE_SIZE. Noise gives all of its rows about equally many bytes."""
    width, height = NOISE_IMAGE_SIZE
    image = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
    return encode_image(image, "JPEG", **options)
