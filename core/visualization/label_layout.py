"""Positioning text labels on an image, so that they occlude neither boxes nor each other."""

import numpy as np

from ..utils.opencv import cv2
from .fonts import find_font

MAX_OCCLUDED_FRACTION = 0.25  # of any box, by all labels together
TEXT_COLOR = (0, 0, 0)


class LabelLayout:
    """Draws labels in place, and tracks the regions that further labels must not occlude.

    Args:
        image: RGB uint8 [H, W, 3].
        boxes: [N, 4] integer xyxy.
    """

    def __init__(self, image: np.ndarray, boxes: np.ndarray) -> None:
        self._image = image
        self._regions = boxes  # followed by the labels drawn so far
        # For each region, the area that may still be occluded.
        self._occlusion_budgets = MAX_OCCLUDED_FRACTION * np.prod(boxes[:, 2:] - boxes[:, :2], 1)

    def draw_label(
        self,
        text: str,
        class_name: str,
        color: tuple[int, ...],
        font_size: int,
        positions: list[tuple[int, int]],
    ) -> bool:
        """Draw `text` at the first position that is free.

        Args:
            text: The label.
            class_name: It selects the font, so that one cached font serves all labels of a class.
            color: The RGB background.
            font_size: In pixels.
            positions: Candidates for the top left corner. Each is clamped to the image.

        Returns:
            Whether the label was drawn.
        """
        font = find_font(class_name)
        margin = font_size // 4
        _, _, text_width, _ = cv2.getTextSize((0, 0), text, (0, 0), font, font_size)
        width = text_width + 2 * margin
        height = get_label_height(font_size)
        image_height, image_width, _ = self._image.shape
        for x, y in positions:
            x1 = max(0, min(x, image_width - width))
            y1 = max(0, min(y, image_height - height))
            x2 = x1 + width
            y2 = y1 + height
            if self._reserve_region((x1, y1, x2, y2)):
                cv2.rectangle(self._image, (x1, y1), (x2, y2), color, cv2.FILLED)
                text_origin = x1 + margin, y1 + font_size
                cv2.putText(self._image, text, text_origin, TEXT_COLOR, font, font_size)
                return True
        return False

    def _reserve_region(self, box: tuple[int, int, int, int]) -> bool:
        """Add `box` to the regions and return True, unless it occludes too much of any region."""
        top_left = np.maximum(self._regions[:, :2], box[:2])
        bottom_right = np.minimum(self._regions[:, 2:], box[2:])
        occluded_areas = (bottom_right - top_left).clip(0).prod(axis=1)
        if not (occluded_areas <= self._occlusion_budgets).all():
            return False
        self._regions = np.vstack([self._regions, box])
        self._occlusion_budgets = np.append(self._occlusion_budgets - occluded_areas, 0)
        return True


def get_label_height(font_size: int) -> int:
    return font_size * 4 // 3
