"""Target assignment: which anchor or grid cell is trained to predict which ground-truth box.

Shapes use N images, R rows and C columns of grid cells, A anchors per cell, and M ground-truth
boxes.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from .config import LossConfig
from .data.pipeline.augmentation import Example
from .structures.boxes import Array, box_iou, convert_cxcywh_to_xyxy, convert_xyxy_to_cxcywh
from .structures.model_config import DetectionScale, ModelConfig

POSITIVE_IOU_THRESHOLD = 0.3
POSITIVE_SHAPE_IOU_THRESHOLD = 0.25  # with neighbor cells
# Matched ground-truth indices that refer to no box.
BACKGROUND = -1
IGNORED = -2
# The loss compares this many boxes at a time with all predictions. M is a multiple of it.
IOU_CHUNK_SIZE = 16


class Targets(NamedTuple):
    """The ground truth of a batch. Each image's boxes are padded to M with empty boxes."""

    boxes: Array  # [N, M, 4]
    class_ids: Array  # [N, M]
    difficult: Array  # [N, M]
    matched_gt_indices: tuple[Array, ...]  # [N, R, C, A] for each output


class Batch(NamedTuple):
    images: Array  # [N, height, width, 3] uint8
    targets: Targets


def assign_anchors(
    example: Example, model_config: ModelConfig, loss_config: LossConfig
) -> list[np.ndarray]:
    """Match the ground-truth boxes of one image to the anchors of YOLOv3.

    At each scale, the anchors are centered in the grid cell that contains the center of a box.
    Every anchor whose IoU with the box exceeds 0.3 is a positive. If there is none at any scale,
    the anchor of highest IoU is. A difficult box gets no anchor.

    A scale that `uses_neighbor_cells` compares only the shapes, and its positives are repeated in
    the two cells nearest to the center. An untrained head then learns from three times as many.

    Returns:
        For each scale, [R, C, A]: the index of each anchor's ground-truth box, or BACKGROUND.
    """
    scales = model_config.scales
    cells_by_scale = [_find_center_cells(example, scale.stride) for scale in scales]
    iou_by_scale = [
        _compute_anchor_iou(example.boxes, cells, scale)
        for cells, scale in zip(cells_by_scale, scales, strict=True)
    ]
    iou_threshold = POSITIVE_IOU_THRESHOLD
    if scales[0].uses_neighbor_cells:
        iou_threshold = POSITIVE_SHAPE_IOU_THRESHOLD

    match_quality = np.hstack(iou_by_scale)  # [M, anchors of all scales]
    is_positive = match_quality > iou_threshold
    best_anchor_indices = match_quality.argmax(axis=1)
    is_positive[np.arange(len(example.boxes)), best_anchor_indices] = True
    is_positive[example.difficult] = False
    scale_ends = np.cumsum([len(scale.anchors) for scale in scales])
    is_positive_by_scale = np.hsplit(is_positive, scale_ends[:-1])

    matched_gt_indices = []
    for level, scale in enumerate(scales):
        gt_indices, anchor_indices = np.nonzero(is_positive_by_scale[level])
        cells = cells_by_scale[level][gt_indices]
        center_count = len(cells)
        if scale.uses_neighbor_cells:
            neighbor_cells = _find_neighbor_cells(example, scale.stride)[:, gt_indices]
            cells = np.concatenate([cells, *neighbor_cells])
            gt_indices = np.tile(gt_indices, 3)
            anchor_indices = np.tile(anchor_indices, 3)

        # Where several boxes match one anchor, the box of highest priority gets it.
        if loss_config.contested == "best":
            priority = iou_by_scale[level][gt_indices, anchor_indices]
        else:
            priority = gt_indices
        is_center = np.arange(len(cells)) < center_count  # a neighbor never displaces a center
        order = np.lexsort((priority, is_center))
        gt_indices = gt_indices[order]
        anchor_indices = anchor_indices[order]

        columns, rows = cells[order].T
        column_count, row_count = example.image_size // scale.stride
        ranks = np.full((row_count, column_count, len(scale.anchors)), -1)
        np.maximum.at(ranks, (rows, columns, anchor_indices), np.arange(len(order)))
        gt_index_by_rank = np.append(gt_indices, BACKGROUND).astype(np.int32)  # rank -1 is last
        matched_gt_indices.append(gt_index_by_rank[ranks])
    return matched_gt_indices


def _find_center_cells(example: Example, stride: int) -> np.ndarray:
    """Return the column and row of the grid cell that contains each box's center, [M, 2]."""
    centers = convert_xyxy_to_cxcywh(example.boxes)[:, :2]
    last_cell = example.image_size // stride - 1
    return np.clip(centers // stride, 0, last_cell).astype(int)


def _find_neighbor_cells(example: Example, stride: int) -> np.ndarray:
    """Return the horizontal and the vertical neighbor nearest to each box's center, [2, M, 2].

    At the edge of the grid, the center's own cell replaces a missing neighbor.
    """
    centers = convert_xyxy_to_cxcywh(example.boxes)[:, :2]
    cells = _find_center_cells(example, stride)
    directions = np.where(centers / stride - cells < 0.5, -1, 1)
    axes = np.eye(2, dtype=int)[:, np.newaxis]
    return np.clip(cells + axes * directions, 0, example.image_size // stride - 1)


def _compute_anchor_iou(boxes: np.ndarray, cells: np.ndarray, scale: DetectionScale) -> np.ndarray:
    """Return the IoU of each box with each anchor, centered in its cell or on it: [M, A]."""
    centers = (cells + 0.5) * scale.stride
    if scale.uses_neighbor_cells:
        centers = convert_xyxy_to_cxcywh(boxes)[:, :2]
    centers_and_sizes = np.broadcast_arrays(centers[:, np.newaxis], scale.anchors)
    anchor_cxcywh = np.concatenate(centers_and_sizes, axis=-1)
    return box_iou(convert_cxcywh_to_xyxy(anchor_cxcywh), boxes[:, np.newaxis])


def assign_cells(example: Example, model_config: ModelConfig) -> np.ndarray:
    """Match the ground-truth boxes of one image to the grid cells of YOLOv1.

    A cell is matched to the box whose center it contains. Of several such boxes, it gets the last.

    Returns:
        [R, C, 1]: the index of each cell's ground-truth box; IGNORED if the cell has only
        difficult boxes; otherwise BACKGROUND.
    """
    assert model_config.grid
    grid_size = model_config.grid.side
    centers = convert_xyxy_to_cxcywh(example.boxes)[:, :2]
    cells = np.clip(centers * grid_size // example.image_size, 0, grid_size - 1)
    columns, rows = cells.astype(int).T

    matched_gt_indices = np.full((grid_size, grid_size, 1), BACKGROUND, np.int32)
    matched_gt_indices[rows, columns] = IGNORED
    gt_indices = np.flatnonzero(~example.difficult)
    np.maximum.at(matched_gt_indices, (rows[gt_indices], columns[gt_indices], 0), gt_indices)
    return matched_gt_indices


def collate_batch(
    examples: Sequence[Example], assign_targets: Callable[[Example], list[np.ndarray]]
) -> Batch:
    """Stack examples of one image size, pad their boxes, and assign their targets."""
    max_box_count = max(len(example.boxes) for example in examples)
    padded_box_count = (max_box_count // IOU_CHUNK_SIZE + 1) * IOU_CHUNK_SIZE
    shape = (len(examples), padded_box_count)
    boxes = np.zeros((*shape, 4), np.float32)
    class_ids = np.zeros(shape, np.int32)
    difficult = np.zeros(shape, bool)
    for index, example in enumerate(examples):
        box_count = len(example.boxes)
        boxes[index, :box_count] = example.boxes
        class_ids[index, :box_count] = example.class_ids
        difficult[index, :box_count] = example.difficult

    matches_by_example = [assign_targets(example) for example in examples]
    matches_by_output = zip(*matches_by_example, strict=True)
    matched_gt_indices = tuple(np.stack(matches) for matches in matches_by_output)
    images = np.stack([example.image for example in examples])
    return Batch(images, Targets(boxes, class_ids, difficult, matched_gt_indices))
