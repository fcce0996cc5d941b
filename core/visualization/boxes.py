"""Drawing bounding boxes and their labels on an image."""

import colorsys
import threading
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

from ..utils.files import atomic_write
from ..utils.opencv import cv2
from .label_layout import LabelLayout, get_label_height

MIN_FONT_SIZE = 11
MAX_BOXES_FOR_LARGE_FONT = 15
JPEG_QUALITY = 92

_HUE_STEP = 0.618  # the golden ratio: hues never repeat, and consecutive ones differ most
_TEXT_LOCK = threading.Lock()  # OpenCV's fonts are not thread-safe


def draw_boxes(
    image: np.ndarray,
    boxes: np.ndarray,
    class_ids: np.ndarray,
    labels: Sequence[tuple[str, str]] | None,
    dotted: np.ndarray | None = None,
    *,
    line_width: int | None = None,
    font_size: int | None = None,
) -> np.ndarray:
    """Return a copy of `image` with boxes and labels.

    Earlier boxes are labeled first. A label that would occlude a box or another label is shortened
    or omitted. If it is omitted, a legend at the edge of the image gives the class of its color.

    Args:
        image: RGB uint8 [H, W, 3].
        boxes: [N, 4] xyxy.
        class_ids: [N]. They determine the colors.
        labels: For each box, its class name and a suffix, such as its score. None for no labels.
        dotted: An optional mask [N] of the boxes that get a dotted outline.
        line_width: In pixels. By default, it scales with each box.
        font_size: In pixels. By default, it scales with each box.
    """
    annotated_image = image.copy()
    integer_boxes = boxes.round().astype(int)
    colors = [get_class_color(class_id) for class_id in class_ids]
    size_divisor = 45 if len(boxes) <= MAX_BOXES_FOR_LARGE_FONT else 70
    max_font_size = max(MIN_FONT_SIZE, max(image.shape) // size_divisor)
    font_sizes = _compute_font_sizes(boxes, max_font_size)

    for index in reversed(range(len(boxes))):
        x1, y1, x2, y2 = integer_boxes[index].tolist()
        thickness = line_width or max(1, font_sizes[index] // 7)
        is_dotted = dotted is not None and dotted[index]
        draw_rectangle = _draw_dotted_rectangle if is_dotted else cv2.rectangle
        draw_rectangle(annotated_image, (x1, y1), (x2, y2), colors[index], thickness)

    if labels is None:
        return annotated_image

    # Labels are drawn after all boxes, so that no outline crosses a label.
    layout = LabelLayout(annotated_image, integer_boxes)
    legend_colors = {}
    rows = zip(integer_boxes.tolist(), labels, colors, font_sizes, strict=True)
    with _TEXT_LOCK:
        for box, (class_name, suffix), color, scaled_font_size in rows:
            label_font_size = font_size or scaled_font_size
            if not _draw_box_label(layout, box, class_name, suffix, color, label_font_size):
                legend_colors[class_name] = color
        legend_font_size = font_size or max(MIN_FONT_SIZE, max_font_size * 3 // 4)
        _draw_legend(layout, image.shape, legend_colors, legend_font_size)
    return annotated_image


def save_image(image: np.ndarray, path: Path) -> None:
    """Atomically write an RGB uint8 image [H, W, 3], in the format of the suffix of `path`."""
    with atomic_write(path) as temporary_path:
        if path.suffix == ".jpg":  # OpenCV encodes JPEG twice as fast as Pillow
            bgr_image = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
            options = [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY]
            is_encoded, encoded_image = cv2.imencode(".jpg", bgr_image, options)
            if not is_encoded:
                height, width, _ = image.shape
                raise OSError(f"JPEG supports at most 65,500 pixels per edge, not {width}x{height}")
            temporary_path.write_bytes(encoded_image.data)
        else:
            Image.fromarray(image).save(temporary_path, quality=JPEG_QUALITY)


@cache
def get_class_color(class_id: int) -> tuple[int, ...]:
    """Return an RGB color that is light enough for black text."""
    hue = (0.15 + class_id * _HUE_STEP) % 1
    rgb = colorsys.hls_to_rgb(hue, 0.68, 1)
    return tuple(round(255 * channel) for channel in rgb)


def _compute_font_sizes(boxes: np.ndarray, max_font_size: int) -> list[int]:
    """Scale with each box, because a large image's text and lines would cover its small boxes."""
    box_sizes = np.sqrt(np.prod(abs(boxes[:, 2:] - boxes[:, :2]), axis=1))
    min_font_size = max(MIN_FONT_SIZE, max_font_size // 4)
    return np.clip(box_sizes / 6, min_font_size, max_font_size).astype(int).tolist()


def _draw_box_label(
    layout: LabelLayout,
    box: list[int],
    class_name: str,
    suffix: str,
    color: tuple[int, ...],
    font_size: int,
) -> bool:
    """Draw the full or short label above, inside or below `box`. Return False if none fits."""
    x1, y1, _, y2 = box
    positions = [(x1, y1 - get_label_height(font_size)), (x1, y1), (x1, y2)]
    full_text = f"{class_name} {suffix}".strip()
    # A track id is more informative than the class name, which the color also shows.
    short_text = suffix.split()[0] if suffix.startswith("#") else class_name
    for text in dict.fromkeys([full_text, short_text]):
        if layout.draw_label(text, class_name, color, font_size, positions):
            return True
    return False


def _draw_legend(
    layout: LabelLayout,
    image_shape: tuple[int, ...],
    colors_by_class_name: dict[str, tuple[int, ...]],
    font_size: int,
) -> None:
    """Draw one entry per class along the left edge, or along the right edge if that is full."""
    height, width, _ = image_shape
    positions = [(x, y) for x in (0, width) for y in range(0, height, get_label_height(font_size))]
    for class_name, color in colors_by_class_name.items():
        layout.draw_label(f"= {class_name}", class_name, color, font_size, positions)


def _draw_dotted_rectangle(
    image: np.ndarray,
    top_left: tuple[int, int],
    bottom_right: tuple[int, int],
    color: tuple[int, ...],
    radius: int,
) -> None:
    x1, y1 = top_left
    x2, y2 = bottom_right
    spacing = 5 * radius
    horizontal_centers = [(x, y) for x in range(x1, x2 + 1, spacing) for y in (y1, y2)]
    vertical_centers = [(x, y) for y in range(y1, y2 + 1, spacing) for x in (x1, x2)]
    for center in horizontal_centers + vertical_centers:
        cv2.circle(image, center, radius, color, cv2.FILLED)
