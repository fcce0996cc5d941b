"""Tiled inference, for objects that are too small to detect after a large image is downscaled.

The tiles form a pyramid. The first level is at full resolution, each further level is downscaled
by LEVEL_RATIO, and the last tile is the full image. Tiles overlap enough for each object to be
completely inside one, so a box that a tile edge truncates is dropped. A coarser level adds only
the boxes that are too large, or nearly so, for the overlap of the previous level. The last tile is
untiled detection, and `merge_detections` keeps every object that it detects, whatever its size.
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..data.image_io import ImageSize
from ..structures.boxes import box_area, box_iou
from ..structures.model_config import ModelConfig
from .nms import apply_hard_nms
from .postprocess import Candidates

LEVEL_RATIO = 3
TILE_SIZE_RATIO = 3  # the tile size in input sizes, if the model accepts any input size
MAX_TILE_SIZE = 2048  # unless the input size is larger
EDGE_MARGIN_FRACTION = 0.02  # of the overlap between tiles
MIN_NESTED_FRACTION = 0.8  # of a tile's box, inside an untiled box
MIN_NESTED_IOU = 0.2  # below it, a nested box is a smaller object in front of a larger one
MIN_PRECISE_SIZE = 64  # input pixels: a smaller untiled box is often much larger than its object


class Tile(NamedTuple):
    """A region of an image on which the model runs.

    Attributes:
        box: The region as xyxy, in image pixels.
        input_size: The long edge of the network's input for this tile.
        min_box_size: The shortest long edge of a box that this tile reports, in image pixels.
        edge_margin: A box within this many image pixels of an inner tile edge counts as truncated.
    """

    box: tuple[int, int, int, int]
    input_size: int
    min_box_size: float
    edge_margin: float

    def translate_and_filter_boxes(
        self, candidates: Candidates, image_size: ImageSize
    ) -> Candidates:
        """Map the tile's boxes to image coordinates, and drop the truncated and the small ones."""
        boxes = candidates.boxes + np.tile(self.box[:2], 2).astype(np.float32)
        is_inner_edge = np.not_equal(self.box, (0, 0, *image_size))
        is_near_edge = abs(boxes - self.box) < self.edge_margin
        is_truncated = (is_inner_edge & is_near_edge).any(axis=1)
        long_edges = (boxes[:, 2:] - boxes[:, :2]).max(axis=1, initial=0)
        is_large_enough = long_edges >= self.min_box_size
        return candidates._replace(boxes=boxes).select_boxes(~is_truncated & is_large_enough)


def generate_tiles(
    image_size: ImageSize, model_config: ModelConfig, input_size: int
) -> Iterator[Tile]:
    """Yield the tiles of all levels, finest first. The last tile is the full image.

    Args:
        image_size: The width and height of the image.
        model_config: It determines whether the input size can vary between tiles.
        input_size: The long edge of the network's input for the full image.
    """
    has_dynamic_size = not (model_config.fixed_input_size or model_config.end_to_end)
    if has_dynamic_size:
        tile_width = tile_height = min(TILE_SIZE_RATIO * input_size, max(input_size, MAX_TILE_SIZE))
    else:
        model_size = model_config.get_input_size()
        tile_width, tile_height = (input_size * length // max(model_size) for length in model_size)
    base_overlap = min(input_size, min(tile_width, tile_height) // 2)

    image_width, image_height = image_size
    downscale = 1
    min_box_size = 0.0
    while max(image_size) > input_size * downscale:
        overlap = base_overlap * downscale
        edge_margin = EDGE_MARGIN_FRACTION * base_overlap * downscale
        x_intervals = _split_into_intervals(image_width, tile_width * downscale, overlap)
        y_intervals = _split_into_intervals(image_height, tile_height * downscale, overlap)
        for (y1, y2), (x1, x2) in itertools.product(y_intervals, x_intervals):
            tile_input_size = input_size
            if has_dynamic_size:
                tile_input_size = model_config.round_up_to_stride(max(x2 - x1, y2 - y1) / downscale)
            yield Tile((x1, y1, x2, y2), tile_input_size, min_box_size, edge_margin)
        min_box_size = overlap / 2
        downscale *= LEVEL_RATIO
    yield Tile((0, 0, image_width, image_height), input_size, min_box_size, edge_margin=0)


def drop_coarse_duplicates(
    tiles: Sequence[Tile], candidates_by_tile: Sequence[Candidates], max_iou: float
) -> Candidates:
    """Concatenate the boxes of all tiles, without those that a coarse level has misclassified.

    A box that also fits in the overlap of the previous level is near the limit of its own level's
    resolution. It is dropped if it overlaps a higher-scoring box of any class by over `max_iou`.
    """
    candidates = concatenate_candidates(candidates_by_tile)
    boxes, scores, class_ids = candidates
    box_counts = [len(part.scores) for part in candidates_by_tile]
    previous_overlaps = np.repeat([2 * tile.min_box_size for tile in tiles], box_counts)
    long_edges = (boxes[:, 2:] - boxes[:, :2]).max(axis=1, initial=0)
    fits_previous_level = long_edges < previous_overlaps
    is_suppressed = apply_hard_nms(boxes, scores, np.zeros_like(class_ids), max_iou) == 0
    return candidates.select_boxes(~(fits_previous_level & is_suppressed))


def merge_detections(
    untiled: Candidates,
    tiled: Candidates,
    max_iou: float,
    untiled_scale: float,
    class_agnostic: bool = False,
) -> Candidates:
    """Add the detections of the tiles to those of the full image.

    An untiled box is replaced only by a box with a higher score that matches no other untiled box.
    Otherwise its duplicates in `tiled` are dropped.

    Args:
        untiled: The detections of the full image, after NMS.
        tiled: The detections of all tiles in image coordinates, after NMS.
        max_iou: Boxes of one class with a higher IoU are duplicates.
        untiled_scale: The input pixels per image pixel of the untiled pass.
        class_agnostic: Whether `max_iou` also applies to boxes of different classes.

    Returns:
        The merged detections, by descending score.
    """
    duplicate_indices = [
        _find_duplicates(box, class_id, tiled, max_iou, class_agnostic)
        for box, class_id in zip(untiled.boxes, untiled.class_ids, strict=True)
    ]
    match_counts = np.zeros(len(tiled.scores), int)
    for indices in duplicate_indices:
        match_counts[indices] += 1

    keep_untiled = np.ones(len(untiled.scores), bool)
    keep_tiled = np.ones(len(tiled.scores), bool)
    for index, indices in enumerate(duplicate_indices):
        box = untiled.boxes[index]
        is_imprecise = (box[2:] - box[:2]).max() * untiled_scale < MIN_PRECISE_SIZE
        covers_object = is_imprecise | (box_iou(tiled.boxes[indices], box) > max_iou)
        has_higher_score = tiled.scores[indices] > untiled.scores[index]
        is_unique_match = match_counts[indices] == 1
        if (covers_object & has_higher_score & is_unique_match).any():
            keep_untiled[index] = False
        else:
            keep_tiled[indices] = False
    merged = concatenate_candidates(
        [untiled.select_boxes(keep_untiled), tiled.select_boxes(keep_tiled)]
    )
    return merged.sort_by_score()


def concatenate_candidates(parts: Iterable[Candidates]) -> Candidates:
    boxes, scores, class_ids = zip(*parts, strict=True)
    return Candidates(np.concatenate(boxes), np.concatenate(scores), np.concatenate(class_ids))


def _find_duplicates(
    box: np.ndarray, class_id: int, tiled: Candidates, max_iou: float, class_agnostic: bool
) -> np.ndarray:
    """Return the indices of the boxes in `tiled` that belong to the same object as `box`."""
    is_same_class = tiled.class_ids == class_id
    indices = np.flatnonzero(is_same_class | class_agnostic)
    boxes = tiled.boxes[indices]
    ious = box_iou(boxes, box)
    intersections = ious * (box_area(boxes) + box_area(box)) / (1 + ious)
    is_inside = intersections >= MIN_NESTED_FRACTION * box_area(boxes)
    is_nested = is_inside & (ious > MIN_NESTED_IOU) & is_same_class[indices]
    # One nested box is a part of the object, or a tighter box of it. NMS would keep either.
    # Several nested boxes are separate objects that the untiled pass detected as one.
    is_only_nested = is_nested & (np.count_nonzero(is_nested) == 1)
    return indices[(ious > max_iou) | is_only_nested]


def _split_into_intervals(length: int, max_length: int, overlap: int) -> list[tuple[int, int]]:
    """Cover `length` with the fewest and shortest equal intervals that overlap by `overlap`."""
    interval_count = max(1, math.ceil((length - overlap) / (max_length - overlap)))
    interval_length = math.ceil((length + (interval_count - 1) * overlap) / interval_count)
    starts = np.linspace(0, length - interval_length, interval_count).round().astype(int).tolist()
    return [(start, start + interval_length) for start in starts]
