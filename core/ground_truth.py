"""Converts the ground truth of a Keras batch to `Targets`, with the head's own assignment.

Shapes use N images and M ground-truth boxes per image.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from .config import LossConfig
from .data.pipeline.augmentation import Example
from .dataset import Targets, collate_batch
from .heads import Head
from .structures.boxes import box_area
from .utils.errors import YoloError, check_value, format_value
from .utils.framework import tf
from .utils.tensors import call_numpy_function

# `boxes` [N, M, 4] as xyxy in input pixels, `class_ids` [N, M], and optionally `difficult` [N, M].
# They are ragged, or padded with empty boxes or negative class ids.
type GroundTruth = Mapping[str, Any]

MAX_PIXEL_VALUE = 2  # augmentation may exceed 1, but not by this much


def get_targets_spec(head: Head) -> Targets:
    target_shapes = head.get_target_shapes()
    return Targets(
        boxes=tf.TensorSpec([None, None, 4], tf.float32),
        class_ids=tf.TensorSpec([None, None], tf.int32),
        difficult=tf.TensorSpec([None, None], tf.bool),
        matched_gt_indices=tuple(
            tf.TensorSpec([None, *shape], tf.int32) for shape in target_shapes
        ),
    )


def create_targets(
    images: tf.Tensor, ground_truth: GroundTruth, head: Head, loss_config: LossConfig
) -> Targets:
    """Assign the boxes of `ground_truth` for `images` [N, H, W, 3], eagerly or in a graph."""
    if not isinstance(ground_truth, Mapping) or not {"boxes", "class_ids"} <= ground_truth.keys():
        received = list(ground_truth) if isinstance(ground_truth, Mapping) else type(ground_truth)
        raise YoloError(f"ground_truth must be a dict with boxes and class_ids, not {received}")
    boxes = _convert_to_dense(ground_truth, "boxes", tf.float32, padding_value=0)
    class_ids = _convert_to_dense(ground_truth, "class_ids", tf.int32, padding_value=-1)
    difficult = tf.zeros_like(class_ids, tf.bool)
    if "difficult" in ground_truth:
        difficult = _convert_to_dense(ground_truth, "difficult", tf.bool, padding_value=False)

    inputs = [tf.shape(images), tf.reduce_max(images), boxes, class_ids, difficult]
    assign_batch = partial(_assign_batch, head, loss_config)
    return call_numpy_function(assign_batch, inputs, get_targets_spec(head))


def _convert_to_dense(
    ground_truth: GroundTruth, key: str, dtype: tf.DType, padding_value: int | bool
) -> tf.Tensor:
    try:
        values = tf.cast(ground_truth[key], dtype)
    except TypeError, ValueError, tf.errors.UnimplementedError:
        raise YoloError(
            f"{key} must be a numeric array, tensor or tf.RaggedTensor, not "
            f"{format_value(ground_truth[key])}"
        ) from None
    return values.to_tensor(padding_value) if isinstance(values, tf.RaggedTensor) else values


def _assign_batch(
    head: Head,
    loss_config: LossConfig,
    images_shape: np.ndarray,
    max_pixel_value: np.ndarray,
    boxes: np.ndarray,
    class_ids: np.ndarray,
    difficult: np.ndarray,
) -> Targets:
    image_count, height, width, _ = images_shape.tolist()
    if not boxes.size:  # a ragged batch without boxes has no last axis
        boxes = np.zeros((*class_ids.shape, 4), np.float32)
    has_valid_shape = class_ids.ndim == 2 and boxes.shape == (image_count, class_ids.shape[1], 4)
    shapes = boxes.shape, class_ids.shape
    expected_shapes = f"[{image_count}, M, 4] and [{image_count}, M]"
    check_value(has_valid_shape, "the shapes of boxes and class_ids", shapes, expected_shapes)
    has_same_shape = difficult.shape == class_ids.shape
    check_value(has_same_shape, "the shape of difficult", difficult.shape, str(class_ids.shape))
    is_in_range = bool(max_pixel_value <= MAX_PIXEL_VALUE)
    check_value(is_in_range, "images", float(max_pixel_value), "uint8, or floats from 0 to 1")
    is_real = (class_ids >= 0) & boxes.any(axis=-1)
    _check_annotations(boxes[is_real], class_ids[is_real], len(head.model_config.class_names))
    is_real &= box_area(boxes) > 0

    empty_image = np.empty((height, width, 0), np.uint8)  # assignment reads only its size
    examples = [
        Example(empty_image, boxes[index, mask], class_ids[index, mask], difficult[index, mask])
        for index, mask in enumerate(is_real)
    ]
    batch = collate_batch(examples, partial(head.assign_targets, loss_config=loss_config))
    return batch.targets


def _check_annotations(boxes: np.ndarray, class_ids: np.ndarray, class_count: int) -> None:
    if not len(boxes):
        return
    max_class_id = int(class_ids.max())
    check_value(max_class_id < class_count, "class_ids", max_class_id, f"below {class_count}")
    check_value(boxes.max() > 1, "boxes", boxes[0].tolist(), "in pixels of the input")
    is_ordered = (boxes[:, 2:] >= boxes[:, :2]).all(axis=1)
    first_invalid_box = boxes[is_ordered.argmin()].tolist()
    check_value(bool(is_ordered.all()), "boxes", first_invalid_box, "x1, y1, x2, y2")
