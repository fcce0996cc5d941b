"""A synthetic dataset of geometric shapes in VOC's layout, for training without a download."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from ..structures.boxes import box_iou
from ..utils.files import atomic_write, write_text
from .detection_dataset import Annotation, Sample
from .formats.voc_xml import format_xml

SHAPE_NAMES = ("circle", "square", "triangle")
IMAGE_WIDTH = 320
IMAGE_HEIGHT = 240
MAX_SHAPES_PER_IMAGE = 4


def write_synthetic_dataset(
    directory: Path, train_count: int, test_count: int, seed: int = 0
) -> None:
    """Write images of non-overlapping shapes, with their annotations.

    Args:
        directory: Receives `JPEGImages`, `Annotations` and `ImageSets`.
        train_count: The number of images in the split `trainval`.
        test_count: The number of images in the split `test`.
        seed: The same seed gives the same images.
    """
    rng = np.random.default_rng(seed)
    for split, image_count in [("trainval", train_count), ("test", test_count)]:
        stems = [f"{split}_{index:03}" for index in range(image_count)]
        for stem in stems:
            image, annotations = _generate_image(rng)
            image_path = directory / "JPEGImages" / f"{stem}.jpg"
            with atomic_write(image_path) as temporary_path:
                image.save(temporary_path)
            sample = Sample.from_annotations(image_path, annotations, "", image.size)
            write_text(directory / "Annotations" / f"{stem}.xml", format_xml(sample, SHAPE_NAMES))
        write_text(directory / "ImageSets/Main" / f"{split}.txt", "\n".join(stems) + "\n")


def _generate_image(rng: np.random.Generator) -> tuple[Image.Image, list[Annotation]]:
    background_noise = rng.integers(20, 90, (4, 5, 3), np.uint8)
    image = Image.fromarray(background_noise).resize((IMAGE_WIDTH, IMAGE_HEIGHT))
    annotations: list[Annotation] = []
    for _ in range(MAX_SHAPES_PER_IMAGE):
        size = rng.integers(56, 120)
        top_left = rng.integers(0, [IMAGE_WIDTH - size, IMAGE_HEIGHT - size])
        box = np.concatenate([top_left, top_left + size])
        if any(box_iou(box, np.array(annotation.box)) > 0 for annotation in annotations):
            continue
        shape_name = str(rng.choice(SHAPE_NAMES))
        color = tuple(rng.integers(130, 256, 3).tolist())
        _draw_shape(image, shape_name, box, color)
        annotations.append(Annotation(tuple(box.tolist()), SHAPE_NAMES.index(shape_name)))
    return image, annotations


def _draw_shape(
    image: Image.Image, shape_name: str, box: np.ndarray, color: tuple[int, ...]
) -> None:
    draw = ImageDraw.Draw(image)
    left, top, right, bottom = (box - [0, 0, 1, 1]).tolist()  # Pillow's coordinates are inclusive
    if shape_name == "triangle":
        draw.polygon([(left, bottom), (right, bottom), ((left + right) / 2, top)], color)
    elif shape_name == "circle":
        draw.ellipse([left, top, right, bottom], color)
    else:
        draw.rectangle([left, top, right, bottom], color)
