"""Data augmentation: random transforms of an image together with its boxes.

No function modifies its input. Sizes are (width, height), and shapes use M boxes. The order of the
random draws determines the batches of a run, so a resumed run depends on it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ...structures.architectures import ResizeRule
from ...structures.boxes import box_area, clip_boxes
from ...utils.opencv import cv2
from ..image_io import ImageSize
from ..letterbox import PADDING_VALUE, LetterboxTransform
from .config import AugmentationConfig

# A box with less of its area visible is not recognizable, and is marked difficult.
MIN_VISIBLE_FRACTION = 0.3
ZOOM_OUT_SCALE_RANGE = (0.35, 1)
MIXUP_WEIGHT_RANGE = (0.4, 0.6)
TILE_FRACTION_RANGE = (0.3, 0.7)  # of the width or height, for the first tile of a mosaic or pair
MID_GRAY = 128  # the level that a change of contrast preserves
VERTICAL_AXIS, HORIZONTAL_AXIS = range(2)

type Scale = float | np.ndarray  # one factor, or one each for x and y


class Example(NamedTuple):
    """A decoded image with its ground truth."""

    image: np.ndarray  # [height, width, 3] RGB uint8
    boxes: np.ndarray  # [M, 4] float32 xyxy
    class_ids: np.ndarray  # [M]
    difficult: np.ndarray  # [M]

    @property
    def image_size(self) -> np.ndarray:
        """The width and height."""
        height, width = self.image.shape[:2]
        return np.array([width, height])


def augment_example(
    example: Example,
    sample_example: Callable[[], Example],
    output_size: ImageSize,
    resize_rule: ResizeRule,
    config: AugmentationConfig,
    rng: Generator,
) -> Example:
    """Apply the geometric transforms, then mixup, then color jitter.

    Args:
        example: The image to augment, of any size.
        sample_example: Returns another image of the dataset, for a mosaic, a pair or mixup.
        output_size: The size of the result.
        resize_rule: Whether an image keeps its aspect ratio ("letterbox") or not ("stretch").
        config: The probability or the strength of each transform.
        rng: The source of all random draws.
    """
    augmenter = GeometricAugmenter(sample_example, output_size, resize_rule, config, rng)
    example = augmenter.transform_example(example)
    return apply_mixup_and_color_jitter(example, augmenter.sample_transformed_example, config, rng)


@dataclass(frozen=True)
class GeometricAugmenter:
    """Composes the geometric transforms. The fields are the arguments of `augment_example`."""

    sample_example: Callable[[], Example]
    output_size: ImageSize
    resize_rule: ResizeRule
    config: AugmentationConfig
    rng: Generator

    def transform_example(self, example: Example) -> Example:
        """Return a mosaic, a zoomed-out image, a pair or a single image, of `output_size`."""
        if self.rng.random() < self.config.mosaic:
            return self._create_mosaic(example)
        if self.config.shrink and self.rng.random() < self.config.shrink:
            return self._create_zoomed_out_image(example)
        if self.config.pair and self.rng.random() < self.config.pair:
            return self._create_pair(example)
        return self._create_single_image(example, self.output_size)

    def sample_transformed_example(self) -> Example:
        """Return `transform_example` of another image of the dataset."""
        return self.transform_example(self.sample_example())

    def _create_mosaic(self, first_example: Example) -> Example:
        """Each image is scaled as if it were alone in the output, so its tile shows part of it."""
        tile_sizes = sample_mosaic_tile_sizes(self.output_size, self.rng)
        examples = [first_example, *(self.sample_example() for _ in range(3))]
        tiles = [
            self._create_tile(example, self.output_size, tile_size, translate=True)
            for example, tile_size in zip(examples, tile_sizes, strict=True)
        ]
        return build_mosaic(tiles)

    def _create_zoomed_out_image(self, example: Example) -> Example:
        example = random_rotate90(example, self.config.turn, self.rng)
        zoom = self.rng.uniform(*ZOOM_OUT_SCALE_RANGE)
        scale = self._compute_fit_scale(example, self.output_size) * zoom
        example = zoom_out(example, scale, self.output_size, self.rng)
        return random_horizontal_flip(example, self.config.flip, self.rng)

    def _create_pair(self, first_example: Example) -> Example:
        width, height = self.output_size
        left_width, right_width = _split_length(width, self.rng)
        left = self._create_single_image(first_example, (left_width, height))
        right = self._create_single_image(self.sample_example(), (right_width, height))
        return concatenate_examples(left, right, HORIZONTAL_AXIS)

    def _create_single_image(self, example: Example, size: ImageSize) -> Example:
        translate = self.rng.random() < self.config.shift
        return self._create_tile(example, size, size, translate)

    def _create_tile(
        self, example: Example, fit_size: ImageSize, tile_size: ImageSize, translate: bool
    ) -> Example:
        """Rotate, crop, scale to about `fit_size`, pad or crop to `tile_size`, and flip."""
        example = random_rotate90(example, self.config.turn, self.rng)
        if self.rng.random() < self.config.crop:
            example = crop_margins(example, self.rng)
        zoom = (1 + self.config.zoom) ** self.rng.uniform(-1, 1)
        scale = self._compute_fit_scale(example, fit_size) * zoom
        example = resize_and_pad(example, scale, tile_size, self.rng if translate else None)
        return random_horizontal_flip(example, self.config.flip, self.rng)

    def _compute_fit_scale(self, example: Example, size: ImageSize) -> Scale:
        axis_scales = size / example.image_size
        return axis_scales if self.resize_rule == "stretch" else min(axis_scales)


def apply_mixup_and_color_jitter(
    example: Example,
    sample_example: Callable[[], Example],
    config: AugmentationConfig,
    rng: Generator,
) -> Example:
    """Apply the photometric transforms. `sample_example` must return images of the same size."""
    if rng.random() < config.mixup:
        second_example = sample_example()
        example = apply_mixup(example, second_example, rng.uniform(*MIXUP_WEIGHT_RANGE))
    if config.colour:
        example = jitter_color(example, config.colour, rng)
    return example


def random_horizontal_flip(example: Example, probability: float, rng: Generator) -> Example:
    """Apply `flip_horizontally` with `probability`."""
    return flip_horizontally(example) if rng.random() < probability else example


def flip_horizontally(example: Example) -> Example:
    """Reverse the x axis of the image and of the boxes."""
    width, _ = example.image_size
    boxes = example.boxes.copy()
    boxes[:, [0, 2]] = width - boxes[:, [2, 0]]
    return example._replace(image=cv2.flip(example.image, 1), boxes=boxes)


def random_rotate90(example: Example, probability: float, rng: Generator) -> Example:
    """Rotate by 90, 180 or 270 degrees with `probability`."""
    if probability and rng.random() < probability:
        return rotate90(example, int(rng.integers(1, 4)))
    return example


def rotate90(example: Example, rotation_count: int) -> Example:
    """Rotate clockwise by `rotation_count` x 90 degrees. Unlike a flip, it does not mirror text."""
    for _ in range(rotation_count):
        transposed = example._replace(
            image=cv2.transpose(example.image), boxes=example.boxes[:, [1, 0, 3, 2]]
        )
        example = flip_horizontally(transposed)
    return example


def crop_margins(example: Example, rng: Generator) -> Example:
    """Return a random crop that contains every box. Each of the four edges moves independently."""
    boxes_top_left, boxes_bottom_right = _get_enclosing_box(example)
    crop_top_left = np.floor(rng.uniform(0, boxes_top_left)).astype(int)
    crop_bottom_right = np.ceil(rng.uniform(boxes_bottom_right, example.image_size)).astype(int)
    x1, y1 = crop_top_left
    x2, y2 = crop_bottom_right
    example = _translate_boxes(example, -crop_top_left)
    return example._replace(image=example.image[y1:y2, x1:x2])


def resize_and_pad(
    example: Example, scale: Scale, output_size: ImageSize, rng: Generator | None
) -> Example:
    """Resize by `scale`, then pad with gray or crop to `output_size`.

    Without `rng`, the image is centered. With it, the offset is random among those that keep as
    much of the boxes visible as possible.
    """
    resized_size = np.maximum(np.round(example.image_size * scale), 1)
    if rng is None:
        offset = (output_size - resized_size) // 2
    else:
        top_left, bottom_right = _get_enclosing_box(example) * resized_size / example.image_size
        offset_range = output_size - (bottom_right - top_left)
        offset = np.round(-top_left + rng.random(2) * offset_range)
    transform = LetterboxTransform(
        image_size=_convert_to_int_pair(example.image_size),
        resized_size=_convert_to_int_pair(resized_size),
        offset=_convert_to_int_pair(offset),
        input_size=output_size,
    )
    example = example._replace(
        image=transform.apply_image(example.image), boxes=transform.apply_boxes(example.boxes)
    )
    return _clip_and_filter_boxes(example)


def crop_around_box(
    example: Example,
    target_box: np.ndarray,
    scale: np.ndarray,
    output_size: ImageSize,
    rng: Generator,
) -> Example:
    """Resize, and take a crop that has `target_box` at a random position and minimal padding.

    Args:
        example: The full image.
        target_box: [4], in the pixels of `example`.
        scale: [2], the resize factors for x and y.
        output_size: The size of the crop.
        rng: The source of the position.
    """
    top_left, bottom_right = target_box.reshape(2, 2) * scale
    offset_range = output_size - (bottom_right - top_left)
    crop_origin = top_left - rng.random(2) * offset_range
    excess_size = example.image_size * scale - output_size  # negative where padding is needed
    crop_origin = np.clip(crop_origin, np.minimum(excess_size, 0), np.maximum(excess_size, 0))

    # OpenCV's coordinates refer to pixel centers, and box coordinates to pixel edges.
    matrix = np.column_stack([np.diag(scale), (scale - 1) / 2 - crop_origin])
    image = cv2.warpAffine(example.image, matrix, output_size, borderValue=(PADDING_VALUE,) * 3)
    boxes = example.boxes * np.tile(scale, 2) - np.tile(crop_origin, 2)
    return _clip_and_filter_boxes(example._replace(image=image, boxes=boxes.astype(np.float32)))


def zoom_out(example: Example, scale: Scale, output_size: ImageSize, rng: Generator) -> Example:
    """Resize by `scale`, and pad to `output_size` at a random offset by replicating the edges.

    With constant padding, the border of a close-up image would reveal the position of its box.
    """
    resized_size = _convert_to_int_pair(
        np.clip(np.round(example.image_size * scale), 1, output_size)
    )
    example = resize_and_pad(example, resized_size / example.image_size, resized_size, rng=None)
    total_padding = output_size - example.image_size
    offset = rng.integers(total_padding + 1)
    left, top = offset
    right, bottom = total_padding - offset
    image = cv2.copyMakeBorder(example.image, top, bottom, left, right, cv2.BORDER_REPLICATE)
    return _translate_boxes(example, offset)._replace(image=image)


def jitter_color(example: Example, strength: float, rng: Generator) -> Example:
    """Multiply or divide brightness, contrast and saturation, each by up to 1 + `strength`.

    The three are combined into one affine transform, which takes one pass over the pixels.
    """
    brightness, contrast, saturation = (1 + strength) ** rng.uniform(-1, 1, 3)
    channel_matrix = contrast * (saturation * np.eye(3) + (1 - saturation) / 3)
    channel_offsets = np.full(3, MID_GRAY * (1 - contrast))
    matrix = brightness * np.column_stack([channel_matrix, channel_offsets])
    return example._replace(image=cv2.transform(example.image, matrix))


def sample_mosaic_tile_sizes(output_size: ImageSize, rng: Generator) -> list[ImageSize]:
    """Divide `output_size` at a random point into four tiles, in the order of `build_mosaic`."""
    output_width, output_height = output_size
    widths = _split_length(output_width, rng)
    heights = _split_length(output_height, rng)
    return [(width, height) for height in heights for width in widths]


def build_mosaic(tiles: list[Example]) -> Example:
    """Concatenate four tiles: top left, top right, bottom left and bottom right."""
    top_left, top_right, bottom_left, bottom_right = tiles
    top_row = concatenate_examples(top_left, top_right, HORIZONTAL_AXIS)
    bottom_row = concatenate_examples(bottom_left, bottom_right, HORIZONTAL_AXIS)
    return concatenate_examples(top_row, bottom_row, VERTICAL_AXIS)


def concatenate_examples(first: Example, second: Example, axis: int) -> Example:
    """Append `second` to the right of `first` (HORIZONTAL_AXIS) or below it (VERTICAL_AXIS)."""
    width, height = first.image_size
    offset = np.array([width, 0] if axis == HORIZONTAL_AXIS else [0, height])
    image = np.concatenate([first.image, second.image], axis)
    return _merge_ground_truth(image, first, _translate_boxes(second, offset))


def apply_mixup(first: Example, second: Example, first_weight: float) -> Example:
    """Return the weighted average of two images of equal size, with the boxes of both."""
    image = cv2.addWeighted(first.image, first_weight, second.image, 1 - first_weight, 0)
    return _merge_ground_truth(image, first, second)


def _split_length(length: int, rng: Generator) -> tuple[int, int]:
    first_length = round(length * rng.uniform(*TILE_FRACTION_RANGE))
    return first_length, length - first_length


def _clip_and_filter_boxes(example: Example) -> Example:
    """Clip the boxes to the image. Remove empty ones, and mark mostly invisible ones difficult."""
    height, width = example.image.shape[:2]
    boxes = clip_boxes(example.boxes, width, height)
    visible_areas = box_area(boxes)
    is_mostly_invisible = visible_areas < MIN_VISIBLE_FRACTION * box_area(example.boxes)
    difficult = example.difficult | is_mostly_invisible
    is_visible = visible_areas > 0
    return Example(
        example.image, boxes[is_visible], example.class_ids[is_visible], difficult[is_visible]
    )


def _translate_boxes(example: Example, offset: np.ndarray) -> Example:
    """Add `offset` [2] to the boxes. The image is unchanged."""
    return example._replace(boxes=example.boxes + np.tile(offset, 2).astype(np.float32))


def _merge_ground_truth(image: np.ndarray, first: Example, second: Example) -> Example:
    return Example(
        image=image,
        boxes=np.concatenate([first.boxes, second.boxes]),
        class_ids=np.concatenate([first.class_ids, second.class_ids]),
        difficult=np.concatenate([first.difficult, second.difficult]),
    )


def _get_enclosing_box(example: Example) -> np.ndarray:
    """Return the corners [2, 2] of the box that encloses all boxes, or of an image without any."""
    if not len(example.boxes):
        return np.array([(0, 0), example.image_size])
    return np.array([example.boxes[:, :2].min(axis=0), example.boxes[:, 2:].max(axis=0)])


def _convert_to_int_pair(values: np.ndarray) -> tuple[int, int]:
    x, y = values
    return int(x), int(y)
