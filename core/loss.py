"""The losses of YOLOv3, YOLOv1 and the classifier, in float32.

Shapes use N images, R rows and C columns of grid cells, A anchors or B predictors per cell,
K classes and M ground-truth boxes. Each loss returns named terms, and training minimizes their sum.
"""

from typing import NamedTuple

from . import yolov1, yolov3
from .config import LossConfig
from .dataset import IGNORED, IOU_CHUNK_SIZE, Targets
from .structures.boxes import (
    box_area,
    box_giou,
    box_iou,
    convert_cxcywh_to_xyxy,
    convert_xyxy_to_cxcywh,
)
from .structures.model_config import (
    FIRST_CLASS_INDEX,
    OBJECTNESS_INDEX,
    DetectionScale,
    ModelConfig,
)
from .utils.framework import tf

IGNORE_IOU_THRESHOLD = 0.5
LABEL_SMOOTHING = 0.01
YOLOV1_COORDINATE_WEIGHT = 5.0
YOLOV1_NO_OBJECT_WEIGHT = 0.5

type Losses = dict[str, tf.Tensor]  # scalars by name, each averaged over the images


class MatchedTargets(NamedTuple):
    """The ground truth of each anchor. Where the mask is 0, the box and class are arbitrary."""

    foreground_mask: tf.Tensor  # [N, R, C, A]
    boxes: tf.Tensor  # [N, R, C, A, 4]
    class_ids: tf.Tensor  # [N, R, C, A]


def compute_yolov3_loss(
    raw_outputs: list[tf.Tensor],
    targets: Targets,
    model_config: ModelConfig,
    loss_config: LossConfig,
) -> Losses:
    """Return the terms `box`, `confidence` and `class`, each summed over the scales."""
    scales = zip(raw_outputs, targets.matched_gt_indices, model_config.scales, strict=True)
    scale_losses = [
        compute_scale_loss(raw_output, matched_gt_indices, targets, scale, loss_config)
        for raw_output, matched_gt_indices, scale in scales
    ]
    return {name: tf.add_n([losses[name] for losses in scale_losses]) for name in scale_losses[0]}


def compute_scale_loss(
    raw_output: tf.Tensor,
    matched_gt_indices: tf.Tensor,
    targets: Targets,
    scale: DetectionScale,
    loss_config: LossConfig,
) -> Losses:
    """Return the YOLOv3 loss at one scale.

    Args:
        raw_output: [N, R, C, A x (5 + K)].
        matched_gt_indices: [N, R, C, A], from `dataset.assign_anchors`.
        targets: The ground truth that these indices refer to.
        scale: The stride and the anchors.
        loss_config: The weights of the terms, and the confidence target.

    Returns:
        The terms `box`, `confidence` and `class`, each summed over the anchors.
    """
    logits = yolov3.split_anchors(raw_output, scale)  # [N, R, C, A, 5 + K]
    # The gradient of one split is much faster than those of three slices.
    box_logits, objectness_logits, class_logits = tf.split(logits, [4, 1, -1], axis=-1)
    predicted_boxes = convert_cxcywh_to_xyxy(yolov3.decode_boxes(box_logits, scale), tf)
    foreground_mask, gt_boxes, gt_class_ids = gather_matched_targets(matched_gt_indices, targets)

    # Box: a small box has up to twice the weight of a box that fills the image.
    cell_count = tf.shape(raw_output)[1] * tf.shape(raw_output)[2]
    input_area = tf.cast(cell_count, tf.float32) * scale.stride**2
    box_weight = loss_config.box_weight * (2 - box_area(gt_boxes) / input_area)
    box_loss = foreground_mask * box_weight * (1 - box_giou(predicted_boxes, gt_boxes, tf))

    # Confidence: an unassigned anchor that predicts a ground-truth box well is not a negative.
    ignore_mask = compute_ignore_mask(predicted_boxes, targets.boxes)
    background_mask = (1 - foreground_mask) * (1 - ignore_mask)
    objectness_logits = tf.squeeze(objectness_logits, axis=-1)
    objectness_target = foreground_mask
    if loss_config.confidence_target == "iou":  # NMS then keeps the best-localized box
        objectness_target *= tf.stop_gradient(box_iou(predicted_boxes, gt_boxes, tf))
    # The focal factor keeps the many easy negatives from dominating the few hard anchors.
    objectness_error = tf.abs(objectness_target - tf.sigmoid(objectness_logits))
    focal_weight = loss_config.confidence_weight * objectness_error**loss_config.focal_power
    confidence_weight = (foreground_mask + background_mask) * focal_weight
    confidence_loss = confidence_weight * compute_cross_entropy(
        objectness_target, objectness_logits
    )

    # Class: one binary classifier per class, so that the classes need not be mutually exclusive.
    class_count = class_logits.shape[-1]
    one_hot = tf.one_hot(gt_class_ids, class_count)
    class_target = (1 - LABEL_SMOOTHING) * one_hot + LABEL_SMOOTHING / class_count
    class_errors = compute_cross_entropy(class_target, class_logits)
    class_loss = foreground_mask[..., tf.newaxis] * class_errors

    return {
        "box": average_over_images(box_loss),
        "confidence": average_over_images(confidence_loss),
        "class": average_over_images(class_loss),
    }


def compute_yolov1_loss(
    raw_output: tf.Tensor, targets: Targets, model_config: ModelConfig, loss_config: LossConfig
) -> Losses:
    """Return the five terms of `compute_yolov1_terms`, grouped as `box`, `confidence`, `class`."""
    match_by_shape = loss_config.responsible == "shape"
    terms = compute_yolov1_terms(raw_output, targets, model_config, match_by_shape)
    return {
        "box": terms["center"] + terms["size"],
        "confidence": terms["object"] + terms["no_object"],
        "class": terms["class"],
    }


def compute_yolov1_terms(
    raw_output: tf.Tensor, targets: Targets, model_config: ModelConfig, match_by_shape: bool = False
) -> Losses:
    """Return the five squared errors of the YOLOv1 paper.

    Args:
        raw_output: [N, 1, 1, R x C x (B x 5 + K)].
        targets: With the indices from `dataset.assign_cells`.
        model_config: The grid and the classes.
        match_by_shape: See `select_responsible_predictor`.

    Returns:
        The terms `center`, `size`, `object`, `no_object` and `class`.
    """
    outputs = yolov1.split_predictors(raw_output, model_config)  # [N, R, C, B, 5 + K]
    [matched_gt_indices] = targets.matched_gt_indices  # [N, R, C, 1]
    foreground_mask, gt_boxes, gt_class_ids = gather_matched_targets(matched_gt_indices, targets)
    gt_cxcywh = convert_xyxy_to_cxcywh(gt_boxes, tf)
    predicted_cxcywh = tf.stop_gradient(yolov1.decode_boxes(outputs, model_config))
    predicted_boxes = convert_cxcywh_to_xyxy(predicted_cxcywh, tf)
    best_predictor = select_responsible_predictor(predicted_cxcywh, gt_cxcywh, match_by_shape)
    responsible_mask = foreground_mask * best_predictor  # [N, R, C, B]

    # Center and size: only the responsible predictor is trained, so the predictors specialize.
    box_errors = tf.square(outputs[..., :4] - yolov1.encode_boxes(gt_cxcywh, model_config))
    box_loss = YOLOV1_COORDINATE_WEIGHT * responsible_mask[..., tf.newaxis] * box_errors
    center_loss, size_loss = tf.split(box_loss, 2, axis=-1)

    # Object: the confidence of the responsible predictor estimates its own IoU.
    confidence = outputs[..., OBJECTNESS_INDEX]
    iou = box_iou(predicted_boxes, gt_boxes, tf)
    object_loss = responsible_mask * tf.square(confidence - iou)

    # No object: all other predictors, at a lower weight, except those on a difficult box.
    difficult_boxes = tf.where(targets.difficult[..., tf.newaxis], targets.boxes, 0)
    ignored_cells = tf.cast(matched_gt_indices == IGNORED, tf.float32)
    ignore_mask = tf.maximum(ignored_cells, compute_ignore_mask(predicted_boxes, difficult_boxes))
    no_object_weight = YOLOV1_NO_OBJECT_WEIGHT * (1 - responsible_mask) * (1 - ignore_mask)
    no_object_loss = no_object_weight * tf.square(confidence)

    # Class: once per cell, because its predictors share the class scores.
    one_hot = tf.one_hot(gt_class_ids, len(model_config.class_names))
    class_errors = tf.square(outputs[..., :1, FIRST_CLASS_INDEX:] - one_hot)
    class_loss = foreground_mask[..., tf.newaxis] * class_errors

    return {
        "center": average_over_images(center_loss),
        "size": average_over_images(size_loss),
        "object": average_over_images(object_loss),
        "no_object": average_over_images(no_object_loss),
        "class": average_over_images(class_loss),
    }


def select_responsible_predictor(
    predicted_cxcywh: tf.Tensor, gt_cxcywh: tf.Tensor, match_by_shape: bool
) -> tf.Tensor:
    """Select each cell's predictor of highest IoU or, if none overlaps the box, the nearest.

    Args:
        predicted_cxcywh: [N, R, C, B, 4].
        gt_cxcywh: [N, R, C, 1, 4].
        match_by_shape: Whether to align the centers first, so that only the sizes are compared.

    Returns:
        A one-hot mask [N, R, C, B].
    """
    if match_by_shape:
        predicted_cxcywh = predicted_cxcywh * [0, 0, 1, 1]
        gt_cxcywh = gt_cxcywh * [0, 0, 1, 1]
    predicted_boxes = convert_cxcywh_to_xyxy(predicted_cxcywh, tf)
    iou = box_iou(predicted_boxes, convert_cxcywh_to_xyxy(gt_cxcywh, tf), tf)
    distance = tf.norm(predicted_cxcywh - gt_cxcywh, axis=-1)
    match_quality = tf.where(iou > 0, iou, -distance)
    return tf.one_hot(tf.argmax(match_quality, axis=-1), predicted_cxcywh.shape[-2])


def compute_classifier_loss(raw_output: tf.Tensor, targets: Targets) -> Losses:
    """Return the softmax cross-entropy of logits [N, 1, 1, K] as the term `class`.

    In a mosaic, each class is weighted by the fraction of the area that its image covers.
    """
    logits = tf.cast(raw_output[:, 0, 0], tf.float32)
    areas = box_area(targets.boxes)  # [N, M]
    area_fractions = tf.math.divide_no_nan(areas, tf.reduce_sum(areas, axis=1, keepdims=True))
    log_probabilities = tf.nn.log_softmax(logits)
    negative_log_likelihood = -tf.gather(log_probabilities, targets.class_ids, batch_dims=1)
    return {"class": average_over_images(area_fractions * negative_log_likelihood)}


def compute_ignore_mask(predicted_boxes: tf.Tensor, gt_boxes: tf.Tensor) -> tf.Tensor:
    """Mark the predictions whose IoU with any box of their image reaches IGNORE_IOU_THRESHOLD.

    The boxes are compared in chunks, so that memory does not grow with M.

    Args:
        predicted_boxes: [N, R, C, A, 4].
        gt_boxes: [N, M, 4], padded with empty boxes.

    Returns:
        A mask [N, R, C, A] of 0 and 1.
    """
    predicted_boxes = tf.stop_gradient(predicted_boxes)[..., tf.newaxis, :]  # [N, R, C, A, 1, 4]
    chunks = tf.reshape(gt_boxes, [tf.shape(gt_boxes)[0], -1, 1, 1, 1, IOU_CHUNK_SIZE, 4])
    # Trailing chunks that hold only padding are skipped.
    has_boxes = tf.cast(tf.reduce_any(box_area(chunks) > 0, [0, 2, 3, 4, 5]), tf.int32)
    chunk_count = tf.reduce_max(has_boxes * (tf.range(tf.size(has_boxes)) + 1))

    def update_max_iou(index: tf.Tensor, max_iou: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        iou = box_iou(predicted_boxes, tf.gather(chunks, index, axis=1), tf)
        updated_max_iou = tf.maximum(max_iou, tf.reduce_max(iou, axis=-1))
        return index + 1, tf.ensure_shape(updated_max_iou, max_iou.shape)

    _, max_iou = tf.while_loop(
        cond=lambda index, _: index < chunk_count,
        body=update_max_iou,
        loop_vars=(tf.constant(0), tf.zeros_like(predicted_boxes[..., 0, 0])),
        parallel_iterations=1,
    )
    return tf.cast(max_iou >= IGNORE_IOU_THRESHOLD, tf.float32)


def gather_matched_targets(matched_gt_indices: tf.Tensor, targets: Targets) -> MatchedTargets:
    """Look up the ground truth for indices [N, R, C, A]. A negative index is not foreground."""
    valid_indices = tf.maximum(matched_gt_indices, 0)
    return MatchedTargets(
        foreground_mask=tf.cast(matched_gt_indices >= 0, tf.float32),
        boxes=tf.gather(targets.boxes, valid_indices, batch_dims=1),
        class_ids=tf.gather(targets.class_ids, valid_indices, batch_dims=1),
    )


def average_over_images(losses: tf.Tensor) -> tf.Tensor:
    """Sum losses [N, ...] over all axes, and divide by N."""
    return tf.reduce_sum(losses) / tf.cast(tf.shape(losses)[0], tf.float32)


def compute_cross_entropy(target: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    """Return the element-wise binary cross-entropy."""
    return tf.nn.sigmoid_cross_entropy_with_logits(labels=target, logits=logits)
