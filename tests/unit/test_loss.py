"""The YOLOv3 loss and its target assignment."""

import tomllib
from dataclasses import asdict

import numpy as np
import pytest
from helpers.environment import PROJECT_DIRECTORY
from tf_yolo.config import LossConfig
from tf_yolo.data.pipeline.augmentation import Example
from tf_yolo.dataset import BACKGROUND, assign_anchors, collate_batch
from tf_yolo.loss import compute_ignore_mask, compute_scale_loss, compute_yolov3_loss
from tf_yolo.structures.classes import VOC_CLASSES
from tf_yolo.structures.model_config import ModelConfig
from tf_yolo.utils.framework import tf

MODEL_CONFIG = ModelConfig.from_architecture("yolov3", VOC_CLASSES)
SCALES = MODEL_CONFIG.scales
CLASSIC_LOSS = LossConfig()


@pytest.fixture(scope="module")
def oracle(shared_directory):
    return np.load(shared_directory / "oracles/yolov3_loss.npz")


def create_targets(rows, image_count):
    """`rows` hold the image index, x1, y1, x2, y2 and the class id, for images of 160 x 160."""
    image = np.zeros((160, 160, 3), np.uint8)
    examples = []
    for image_index in range(image_count):
        image_rows = rows[rows[:, 0] == image_index]
        difficult = np.zeros(len(image_rows), bool)
        examples.append(Example(image, image_rows[:, 1:5], image_rows[:, 5], difficult))
    batch = collate_batch(
        examples, lambda example: assign_anchors(example, MODEL_CONFIG, CLASSIC_LOSS)
    )
    return batch.targets


def test_positive_anchors_match_the_oracle(oracle):
    targets = create_targets(oracle["boxes"], 2)
    positives = [
        [scale.stride, *index]
        for scale, matched_gt_indices in zip(SCALES, targets.matched_gt_indices, strict=True)
        for index in np.argwhere(matched_gt_indices != BACKGROUND).tolist()
    ]
    assert sorted(positives) == sorted(oracle["positives"].tolist())


def test_each_loss_term_matches_the_oracle(oracle):
    targets = create_targets(oracle["boxes"], 2)
    actual_losses = []
    for scale, matched_gt_indices in zip(SCALES, targets.matched_gt_indices, strict=True):
        raw_output = tf.constant(oracle[f"logits_{scale.stride}"])
        losses = compute_scale_loss(raw_output, matched_gt_indices, targets, scale, CLASSIC_LOSS)
        actual_losses.append([losses["box"], losses["confidence"], losses["class"]])
    np.testing.assert_allclose(actual_losses[::-1], oracle["losses"], rtol=2e-6)


@pytest.mark.parametrize("logit", [-1e4, 0, 1e4])
@pytest.mark.parametrize("rows", [[], [[0, 5, 5, 6, 6, 3], [0, 0, 0, 160, 160, 1]]])
def test_loss_and_gradients_are_finite_for_extreme_logits(logit, rows):
    grid_sizes = [160 // scale.stride for scale in SCALES]
    raw_outputs = [tf.fill((1, size, size, 75), float(logit)) for size in grid_sizes]
    targets = create_targets(np.float32(rows).reshape(-1, 6), 1)
    with tf.GradientTape() as tape:
        tape.watch(raw_outputs)
        losses = compute_yolov3_loss(raw_outputs, targets, MODEL_CONFIG, CLASSIC_LOSS)
    gradients = tape.gradient(losses, raw_outputs)
    assert all(np.isfinite(value).all() for value in [*losses.values(), *gradients])


def test_the_classic_config_sets_the_classic_loss_options():
    config = tomllib.loads((PROJECT_DIRECTORY / "data/configs/voc_classic.toml").read_text())
    expected_options = asdict(CLASSIC_LOSS)
    del expected_options["responsible"]  # an option of YOLOv1
    assert expected_options.items() <= config.items()


def test_iou_confidence_target_matches_a_manual_calculation():
    # The anchor of 116 x 90 in the center cell, against a box of half its height.
    targets = create_targets(np.float32([[0, 22, 57.5, 138, 102.5, 0]]), 1)
    matched_gt_indices = np.full((1, 5, 5, 3), BACKGROUND)
    matched_gt_indices[0, 2, 2, 0] = 0
    logits = np.zeros((1, 5, 5, 3, 25), np.float32)
    logits[..., 4] = -99
    logits[0, 2, 2, 0, 4] = np.log(3)  # an objectness of 0.75
    raw_output = tf.constant(logits.reshape(1, 5, 5, 75))

    def compute_terms(**options):
        loss_config = LossConfig(**options)
        losses = compute_scale_loss(raw_output, matched_gt_indices, targets, SCALES[0], loss_config)
        return {name: float(loss) for name, loss in losses.items()}

    cross_entropy = -(np.log(0.75) + np.log(0.25)) / 2
    iou_options = {"confidence_target": "iou", "confidence_weight": 2}
    quadratic_loss = compute_terms(**iou_options)["confidence"]
    assert quadratic_loss == pytest.approx(2 * 0.25**2 * cross_entropy, 1e-4)
    linear_loss = compute_terms(**iou_options, focal_power=1)["confidence"]
    assert linear_loss == pytest.approx(2 * 0.25 * cross_entropy, 1e-4)
    default_terms = compute_terms()
    expected_terms = default_terms | {"box": 3 * default_terms["box"]}
    assert compute_terms(box_weight=3) == pytest.approx(expected_terms, 1e-4)


def test_ignore_mask_covers_the_boxes_of_every_chunk():
    gt_boxes = np.float32([[[10 * index, 0, 10 * index + 9, 9] for index in range(48)]])
    predicted_boxes = gt_boxes.reshape(1, 4, 4, 3, 4).copy()
    gt_boxes[0, 20] = 0
    gt_boxes[0, 41:] = 0
    ignore_mask = compute_ignore_mask(predicted_boxes, gt_boxes)
    assert np.flatnonzero(ignore_mask == 0).tolist() == [20, *range(41, 48)]
