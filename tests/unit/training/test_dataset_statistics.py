"""Measurements of a dataset."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps
from tf_yolo.data.detection_dataset import Annotation, DetectionDataset, Sample
from tf_yolo.training.dataset_statistics import find_flip_sensitive_classes


@pytest.mark.parametrize(
    ("transform", "expected"), [(ImageOps.mirror, ("a", "b")), (ImageOps.invert, None)]
)
def test_classes_are_flip_sensitive_only_if_they_are_mirror_images(transform, expected):
    rng = np.random.default_rng(0)
    samples = []
    for index in range(20):
        class_id = index % 2
        image = Image.fromarray(rng.integers(0, 60, (64, 64, 3), np.uint8))
        ImageDraw.Draw(image).polygon([(8, 32), (56, 8), (56, 56)], "white")
        if class_id:
            image = transform(image)
        image_path = Path(f"{index}.png")
        image.save(image_path)
        annotation = Annotation((4, 4, 60, 60), class_id)
        samples.append(Sample.from_annotations(image_path, [annotation], "", (64, 64)))
    assert find_flip_sensitive_classes(DetectionDataset(samples, ("a", "b"))) == expected
