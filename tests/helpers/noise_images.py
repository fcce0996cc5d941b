"""Annotation lists of distinct noise images."""

from pathlib import Path

import numpy as np
from PIL import Image


def append_noise_images(list_path, image_ids):
    """Append images with one box each to an annotation list. An id determines the pixels."""
    list_path = Path(list_path)
    list_path.parent.mkdir(parents=True, exist_ok=True)
    (list_path.parent / "classes.names").write_text("circle\nsquare\ntriangle\n")
    with list_path.open("a") as file:
        for image_id in image_ids:
            image = np.random.default_rng(image_id).integers(0, 256, (64, 64, 3), np.uint8)
            Image.fromarray(image).save(list_path.parent / f"private_{image_id}.jpg")
            file.write(f"private_{image_id}.jpg 10,10,40,40,0\n")


def get_image_names(samples):
    return [sample.image_path.name for sample in samples]
