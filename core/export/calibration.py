"""The calibration images from which int8 quantization estimates the range of each activation."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..data.image_io import is_image_path, read_image
from ..data.letterbox import LetterboxTransform
from ..data.reader import read_dataset
from ..structures.model_config import ModelConfig
from ..utils.parallel import prefetch_map

MAX_CALIBRATION_IMAGES = 100


def select_calibration_images(data_path: Path, image_directory: Path | None) -> list[Path]:
    """Select up to MAX_CALIBRATION_IMAGES evenly spaced images.

    Args:
        data_path: A directory of images, which need no annotations, or a dataset, whose training
            split is used.
        image_directory: The dataset's images, if its annotations do not locate them.
    """
    image_paths = []
    if os.path.isdir(data_path):
        image_paths = sorted(filter(is_image_path, data_path.iterdir()))
    if not image_paths:
        dataset = read_dataset(data_path, "train", None, image_directory)
        image_paths = [sample.image_path for sample in dataset.samples]
    image_count = min(MAX_CALIBRATION_IMAGES, len(image_paths))
    return [image_paths[index * len(image_paths) // image_count] for index in range(image_count)]


def load_calibration_inputs(
    image_paths: Sequence[Path], model_config: ModelConfig
) -> list[np.ndarray]:
    """Return a network input [1, H, W, 3] for each image, all of the same size."""

    def load_input(image_path: Path) -> np.ndarray:
        image = read_image(image_path)
        height, width, _ = image.shape
        transform = LetterboxTransform.from_model_config(
            (width, height), model_config, pad_fully=True
        )
        return transform.create_network_input(image)

    return list(prefetch_map(load_input, image_paths))
