"""The boxes that the report draws over an image, with labels that never overlap each other."""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..structures.boxes import box_iou
from .error_analysis import ERROR_TYPES, ImageErrors

FIGURE_ASPECT_RATIO = 4 / 3  # as in report.html
FONT_SIZE_FRACTION = 1 / 46  # of the figure's width
CHARACTER_WIDTH = 0.6  # of the font size, in a monospace font
LINE_HEIGHT = 1.3  # of the font size
LABEL_PRIORITY = ("false-positive", "missed", "difficult", "ignored", "true-positive", "matched")


class Label(NamedTuple):
    text: str
    x: float
    y: float
    width: float
    height: float


@dataclass
class OverlayBox:
    xyxy: list[float]
    style: str  # a CSS class, one of LABEL_PRIORITY
    texts: list[str]  # the full label, then shorter alternatives
    label: Label | None = None  # None if none of `texts` fits


def compute_font_size(image_size: Sequence[float]) -> float:
    """Return the size in image pixels that is displayed at the same size in every figure."""
    width, height = image_size
    return FONT_SIZE_FRACTION * max(width, height * FIGURE_ASPECT_RATIO)


def build_overlay(
    image_errors: ImageErrors, class_names: tuple[str, ...], image_size: Sequence[float]
) -> list[OverlayBox]:
    """Return the ground truth, then the detections. Errors are the first to get labels."""
    boxes = [*_list_ground_truth(image_errors, class_names), *_list_detections(image_errors)]
    label_boxes = np.zeros((0, 4))
    for box in sorted(boxes, key=lambda box: LABEL_PRIORITY.index(box.style)):
        for label in _list_label_candidates(box, image_size):
            xyxy = np.array([label.x, label.y, label.x + label.width, label.y + label.height])
            if not (box_iou(label_boxes, xyxy) > 1e-6).any():
                box.label = label
                label_boxes = np.vstack([label_boxes, xyxy])
                break
    return boxes


def _list_ground_truth(
    image_errors: ImageErrors, class_names: tuple[str, ...]
) -> Iterator[OverlayBox]:
    sample = image_errors.ground_truth
    rows = zip(
        sample.boxes, sample.class_ids, sample.difficult, image_errors.missed_mask, strict=True
    )
    for xyxy, class_id, is_difficult, is_missed in rows:
        name = class_names[class_id]
        if is_difficult:
            yield OverlayBox(xyxy.tolist(), "difficult", [f"{name}, difficult", name])
        else:
            yield OverlayBox(xyxy.tolist(), "missed" if is_missed else "matched", [name])


def _list_detections(image_errors: ImageErrors) -> Iterator[OverlayBox]:
    detections = image_errors.detections
    rows = zip(
        detections.xyxy, detections.names, detections.scores, image_errors.outcomes, strict=True
    )
    for xyxy, name, score, outcome in rows:
        texts = [f"{name} {score:.2f}", str(name)]
        if outcome == "true positive":
            yield OverlayBox(xyxy.tolist(), "true-positive", texts)
        else:
            style = "false-positive" if outcome in ERROR_TYPES else "ignored"
            yield OverlayBox(xyxy.tolist(), style, [f"{texts[0]}, {outcome}", *texts])


def _list_label_candidates(box: OverlayBox, image_size: Sequence[float]) -> Iterator[Label]:
    """Yield each text at each corner of the box, outside before inside, within the image."""
    image_width, image_height = image_size
    x1, y1, x2, y2 = box.xyxy
    font_size = compute_font_size(image_size)
    height = LINE_HEIGHT * font_size
    for text in box.texts:
        width = CHARACTER_WIDTH * font_size * _count_columns(text)
        if width > image_width:
            continue
        for y in (y1 - height, y2, y1, y2 - height):
            for x in (x1, x2 - width):
                left = max(0, min(x, image_width - width))
                top = max(0, min(y, image_height - height))
                yield Label(text, left, top, width, height)


def _count_columns(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in text)
