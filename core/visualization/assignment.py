"""Visualizing target assignment: the grid cells and anchors that match each ground-truth box."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..config import LossConfig
from ..data.detection_dataset import Sample
from ..data.image_io import read_image
from ..data.letterbox import LetterboxTransform
from ..data.pipeline.augmentation import Example
from ..heads import create_head
from ..structures.boxes import convert_cxcywh_to_xyxy
from ..structures.model_config import ModelConfig
from ..utils.opencv import cv2
from .boxes import draw_boxes, get_class_color

ANCHOR_COLOR = (255, 255, 255)
TITLE_COLOR = (0, 0, 0)
TITLE_FONT_SIZE = 16
TITLE_HEIGHT = 28
PANEL_MARGIN = 4
IMAGE_BRIGHTNESS = 0.6
GRID_LINE_INTENSITY = 40  # added to the dimmed image


class Assignment(NamedTuple):
    """One positive: a grid cell, or one of its anchors, that is matched to a ground-truth box."""

    gt_index: int
    grid_size: tuple[int, int]  # the column count and the row count
    cell: tuple[int, int]  # the column and the row
    anchor: tuple[float, float] | None  # width and height; None for a head without anchors


def load_letterboxed_example(sample: Sample, model_config: ModelConfig) -> Example:
    """Return the image and its boxes fitted to the network's input, without augmentation."""
    transform = LetterboxTransform.from_model_config(sample.image_size or (1, 1), model_config)
    image = transform.apply_image(read_image(sample.image_path))
    boxes = transform.apply_boxes(sample.boxes)
    return Example(image, boxes, sample.class_ids, sample.difficult)


def list_assignments(
    example: Example, model_config: ModelConfig
) -> Iterator[tuple[tuple[int, int], list[Assignment]]]:
    """Yield, for each output of the head, its grid size (columns, rows) and its positives."""
    head = create_head(model_config)
    indices_by_output = head.assign_targets(example, LossConfig(contested="best"))
    for output_index, matched_gt_indices in enumerate(indices_by_output):
        row_count, column_count, _ = matched_gt_indices.shape
        grid_size = column_count, row_count
        assignments = []
        for row, column, anchor_index in np.argwhere(matched_gt_indices >= 0).tolist():
            gt_index = matched_gt_indices[row, column, anchor_index]
            anchor = None
            if model_config.head_spec.uses_anchors:
                anchor = model_config.scales[output_index].anchors[anchor_index]
            assignments.append(Assignment(gt_index, grid_size, (column, row), anchor))
        yield grid_size, assignments


def draw_assignments(example: Example, model_config: ModelConfig) -> np.ndarray:
    """Return an RGB image with one panel per output of the head.

    A panel shows the grid, the ground-truth boxes, their cells, and their anchors in white.
    """
    labels = [(model_config.class_names[class_id], "") for class_id in example.class_ids]
    panels = [
        _draw_panel(example, labels, grid_size, assignments)
        for grid_size, assignments in list_assignments(example, model_config)
    ]
    return np.hstack(panels)


def _draw_panel(
    example: Example,
    labels: list[tuple[str, str]],
    grid_size: tuple[int, int],
    assignments: list[Assignment],
) -> np.ndarray:
    column_count, row_count = grid_size
    cell_size = example.image_size / grid_size
    cell_width, cell_height = cell_size
    background = example.image * IMAGE_BRIGHTNESS
    background[:, (np.arange(column_count) * cell_width).astype(int)] += GRID_LINE_INTENSITY
    background[(np.arange(row_count) * cell_height).astype(int)] += GRID_LINE_INTENSITY

    panel = draw_boxes(background.astype(np.uint8), example.boxes, example.class_ids, labels)
    for assignment in assignments:
        center = (np.array(assignment.cell) + 0.5) * cell_size
        if assignment.anchor:
            _draw_rectangle(panel, [*center, *assignment.anchor], ANCHOR_COLOR, 1)
        color = get_class_color(example.class_ids[assignment.gt_index])
        _draw_rectangle(panel, [*center, *cell_size], color, cv2.FILLED)

    padding = [(TITLE_HEIGHT, PANEL_MARGIN), (PANEL_MARGIN, PANEL_MARGIN), (0, 0)]
    panel = np.pad(panel, padding, constant_values=255)
    title = f"{column_count} x {row_count} cells of {cell_width:.0f} pixels"
    title_origin = 6, TITLE_HEIGHT - 8
    cv2.putText(panel, title, title_origin, TITLE_COLOR, cv2.FontFace("sans"), TITLE_FONT_SIZE)
    return panel


def _draw_rectangle(
    image: np.ndarray, cxcywh: list[float], color: tuple[int, ...], thickness: int
) -> None:
    x1, y1, x2, y2 = convert_cxcywh_to_xyxy(np.array(cxcywh)).round().astype(int).tolist()
    cv2.rectangle(image, (x1, y1), (x2, y2), color, thickness)
