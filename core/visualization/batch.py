"""A training batch as one image, with its ground-truth boxes."""

from itertools import batched

import numpy as np

from ..dataset import Batch
from ..structures.boxes import box_area
from .boxes import draw_boxes

MAX_IMAGE_COUNT = 16
MAX_COLUMN_COUNT = 4
BORDER_WIDTH = 2


def draw_batch(batch: Batch, class_names: tuple[str, ...]) -> np.ndarray:
    """Return the first images of `batch` in a grid, as RGB uint8 [height, width, 3]."""
    image_count = min(len(batch.images), MAX_IMAGE_COUNT)
    tiles = [_draw_example(batch, index, class_names) for index in range(image_count)]
    column_count = min(image_count, MAX_COLUMN_COUNT)
    blank_tile_count = -image_count % column_count
    tiles += [np.zeros_like(tiles[0])] * blank_tile_count
    return np.vstack([np.hstack(row) for row in batched(tiles, column_count, strict=True)])


def _draw_example(batch: Batch, index: int, class_names: tuple[str, ...]) -> np.ndarray:
    is_real = box_area(batch.targets.boxes[index]) > 0  # the others are padding
    boxes = batch.targets.boxes[index, is_real]
    class_ids = batch.targets.class_ids[index, is_real]
    labels = [(class_names[class_id], "") for class_id in class_ids]
    annotated_image = draw_boxes(batch.images[index], boxes, class_ids, labels)
    return np.pad(annotated_image, [(BORDER_WIDTH, BORDER_WIDTH)] * 2 + [(0, 0)])
