"""Finding the boxes of one image that coincide, without comparing all pairs. Shapes use M boxes."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from ...structures.boxes import box_iou

MIN_IOU = 0.9
# A shift of one pixel takes a small box below MIN_IOU, so a lower IoU suffices within this offset.
MAX_PIXEL_OFFSET = 2
MIN_IOU_WITHIN_OFFSET = 2 / 3

_BLOCK_SIZE = 128  # the number of boxes on each axis of an IoU matrix


def find_duplicate_boxes(boxes: np.ndarray, class_ids: np.ndarray) -> dict[int, int]:
    """Match each box to the first earlier box that coincides with it, preferably of its class.

    Args:
        boxes: [M, 4] xyxy in pixels.
        class_ids: [M].

    Returns:
        The index of the earlier box by the index of each duplicate, in ascending order of the keys.
    """
    matches = _find_first_matches(boxes)
    if not matches:
        return {}
    indices_by_class = defaultdict(list)
    for index, class_id in enumerate(class_ids.tolist()):
        indices_by_class[class_id].append(index)
    for indices in indices_by_class.values():
        for duplicate_index, original_index in _find_first_matches(boxes[indices]).items():
            matches[indices[duplicate_index]] = indices[original_index]
    return dict(sorted(matches.items()))


def _find_first_matches(boxes: np.ndarray) -> dict[int, int]:
    """Map the index of each box to that of the first earlier box that coincides with it."""
    if len(boxes) < 2:
        return {}
    matches: dict[int, int] = {}
    all_indices = np.arange(len(boxes))
    for queries, candidates in _partition_boxes(boxes, all_indices, all_indices):
        for start in range(0, len(candidates), _BLOCK_SIZE):
            block = candidates[start : start + _BLOCK_SIZE]
            is_earlier = block < queries[:, np.newaxis]
            is_match = is_earlier & _compute_match_matrix(boxes[queries], boxes[block])
            has_match = is_match.any(axis=1)
            first_matches = block[is_match[has_match].argmax(axis=1)]
            matches.update(zip(queries[has_match].tolist(), first_matches.tolist(), strict=True))
            # Dropping the matched queries keeps many copies of one box from costing M * M.
            queries = queries[~has_match]
            if not len(queries):
                break
    return matches


def _partition_boxes(
    boxes: np.ndarray, queries: np.ndarray, candidates: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Split the indices `queries` as a k-d tree does. Yield each leaf and its nearby candidates."""
    if len(queries) <= _BLOCK_SIZE:
        yield queries, candidates
        return
    split_axis = np.ptp(boxes[queries], axis=0).argmax()
    sorted_queries = queries[boxes[queries, split_axis].argsort()]
    for half in np.array_split(sorted_queries, 2):
        is_nearby = _get_nearby_mask(boxes[half], boxes[candidates])
        yield from _partition_boxes(boxes, half, candidates[is_nearby])


def _get_nearby_mask(query_boxes: np.ndarray, candidate_boxes: np.ndarray) -> np.ndarray:
    """Return a mask of `candidate_boxes` that includes all that coincide with any query box."""
    sizes = np.tile(query_boxes[:, 2:] - query_boxes[:, :2], 2)
    # Moving one edge outward by more than this takes the IoU below MIN_IOU.
    max_offsets = np.maximum(sizes * (1 / MIN_IOU - 1), MAX_PIXEL_OFFSET)
    lower_bounds = (query_boxes - max_offsets).min(axis=0)
    upper_bounds = (query_boxes + max_offsets).max(axis=0)
    return ((lower_bounds <= candidate_boxes) & (candidate_boxes <= upper_bounds)).all(axis=1)


def _compute_match_matrix(boxes_a: np.ndarray, boxes_b: np.ndarray) -> np.ndarray:
    """Return the mask [len(boxes_a), len(boxes_b)] of the pairs that coincide."""
    iou = box_iou(boxes_a[:, np.newaxis], boxes_b)
    offsets = np.abs(boxes_a[:, np.newaxis] - boxes_b).max(axis=-1)
    return iou >= np.where(offsets <= MAX_PIXEL_OFFSET, MIN_IOU_WITHIN_OFFSET, MIN_IOU)
