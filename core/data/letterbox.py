"""The transform from an image to the network input, and its inverse for bounding boxes."""

from dataclasses import dataclass

import numpy as np

from ..structures.model_config import ModelConfig
from ..utils.opencv import cv2

PADDING_VALUE = 128


@dataclass(frozen=True)
class LetterboxTransform:
    """A resize followed by padding. Each field is an (x, y) pair of integer pixels.

    Attributes:
        image_size: The size of the original image.
        resized_size: Its size after resizing.
        offset: The position of its top left corner in the input. A negative offset crops it.
        input_size: The size of the network input.
    """

    image_size: tuple[int, int]
    resized_size: tuple[int, int]
    offset: tuple[int, int]
    input_size: tuple[int, int]

    @classmethod
    def from_model_config(
        cls,
        image_size: tuple[int, int],
        model_config: ModelConfig,
        size: int | None = None,
        pad_fully: bool = False,
    ) -> LetterboxTransform:
        """Return the transform that stretches or letterboxes an image, as `model_config` specifies.

        Args:
            image_size: The width and height of the image.
            model_config: The resize rule, the input size and the stride.
            size: Overrides the model's input size.
            pad_fully: Pad to the full input size, instead of the next multiple of the stride.
        """
        full_size = model_config.get_input_size(size)
        if model_config.resize == "stretch":
            return cls(image_size, full_size, (0, 0), full_size)

        scale = min(full_size[0] / image_size[0], full_size[1] / image_size[1])
        width, height = (max(1, round(edge * scale)) for edge in image_size)
        if pad_fully or model_config.fixed_input_size:
            input_width, input_height = full_size
        else:
            input_width = model_config.round_up_to_stride(width)
            input_height = model_config.round_up_to_stride(height)
        offset = (input_width - width) // 2, (input_height - height) // 2
        return cls(image_size, (width, height), offset, (input_width, input_height))

    def apply_image(self, image: np.ndarray) -> np.ndarray:
        """Resize `image`, and pad or crop it to `input_size`. Return uint8 [H, W, 3]."""
        input_width, input_height = self.input_size
        padded = np.full((input_height, input_width, 3), PADDING_VALUE, np.uint8)
        left, top = self.offset
        resized = cv2.resize(image, self.resized_size)
        source = resized[max(-top, 0) :, max(-left, 0) :]
        destination = padded[max(top, 0) :, max(left, 0) :]
        height = min(source.shape[0], destination.shape[0])
        width = min(source.shape[1], destination.shape[1])
        destination[:height, :width] = source[:height, :width]
        return padded

    def create_network_input(self, image: np.ndarray) -> np.ndarray:
        """Return the transformed image as a float32 batch [1, H, W, 3], with values from 0 to 1."""
        return self.apply_image(image)[np.newaxis] / np.float32(255)

    def apply_boxes(self, boxes: np.ndarray) -> np.ndarray:
        """Map boxes [..., 4] from image pixels to input pixels."""
        return (boxes * self._box_scale + np.tile(self.offset, 2)).astype(np.float32)

    def invert_boxes(self, boxes: np.ndarray) -> np.ndarray:
        """Map boxes [..., 4] from input pixels to image pixels."""
        return ((boxes - np.tile(self.offset, 2)) / self._box_scale).astype(np.float32)

    @property
    def _box_scale(self) -> np.ndarray:
        # Computed from the rounded size, so that it is exactly the scale of the pixels.
        return np.tile(np.divide(self.resized_size, self.image_size), 2)
