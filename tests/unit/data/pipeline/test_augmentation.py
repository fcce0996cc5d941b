import numpy as np
import pytest
from helpers.examples import create_example
from hypothesis import given
from hypothesis import strategies as st
from tf_yolo.data.pipeline.augmentation import (
    augment_example,
    crop_around_box,
    crop_margins,
    rotate90,
)
from tf_yolo.data.pipeline.config import AugmentationConfig

OUTPUT_SIZE = (160, 128)


def test_crop_margins_crops_all_four_edges_and_no_box():
    rng = np.random.default_rng(0)
    example = create_example([40, 30, 60, 50], 100, 80)
    crops = [crop_margins(example, rng) for _ in range(50)]
    top_left_margins = [crop.boxes[0, :2] for crop in crops]
    bottom_right_margins = [crop.image_size - crop.boxes[0, 2:] for crop in crops]
    margins = np.hstack([top_left_margins, bottom_right_margins])
    assert (margins >= 0).all()
    assert (margins.min(axis=0) < 10).all()


def test_rotate90_rotates_clockwise_without_flipping():
    example = create_example([10, 20, 40, 30], 100, 80)
    rotated = rotate90(example, 1)
    np.testing.assert_array_equal(rotated.image, np.rot90(example.image, -1))
    assert rotated.boxes.tolist() == [[50, 10, 60, 40]]
    assert rotate90(example, 2).boxes.tolist() == [[60, 50, 90, 60]]


@pytest.mark.parametrize(
    "options", [{}, {"mosaic": 1}, {"shrink": 1}, {"pair": 1}, {"turn": 1, "shrink": 0.5}], ids=str
)
@pytest.mark.parametrize("resize_rule", ["letterbox", "stretch"])
def test_augmented_boxes_stay_aligned_with_the_image(options, resize_rule):
    example = create_example([30, 50, 130, 110], 200, 150)
    config = AugmentationConfig(zoom=0.5, colour=0, **options)
    for seed in range(40):
        rng = np.random.default_rng(seed)
        augmented = augment_example(example, lambda: example, OUTPUT_SIZE, resize_rule, config, rng)
        assert augmented.image.shape == (128, 160, 3)
        is_white = augmented.image[..., 0] > 200
        is_near_box = np.zeros_like(is_white)
        for x1, y1, x2, y2 in augmented.boxes.round().astype(int):
            assert is_white[y1 + 2 : y2 - 2, x1 + 2 : x2 - 2].all()
            is_near_box[max(y1 - 1, 0) : y2 + 1, max(x1 - 1, 0) : x2 + 1] = True
        assert not is_white[~is_near_box].any()
    np.testing.assert_array_equal(example.boxes, [[30, 50, 130, 110]])


def test_pair_concatenates_the_second_image_on_the_right():
    first = create_example([30, 50, 130, 110])
    second = create_example([200, 200, 400, 300])._replace(class_ids=np.int32([1]))
    config = AugmentationConfig(pair=1)
    for seed in range(20):
        rng = np.random.default_rng(seed)
        augmented = augment_example(first, lambda: second, OUTPUT_SIZE, "stretch", config, rng)
        assert augmented.class_ids.tolist() == [0, 1]
        assert augmented.boxes[0, 2] <= augmented.boxes[1, 0]


@given(st.integers(1, 300), st.integers(1, 300), st.sampled_from(["letterbox", "stretch"]))
def test_zoom_out_keeps_the_entire_image_and_replicates_its_edges(width, height, resize_rule):
    white_example = create_example([0, 0, width, height], width, height)
    config = AugmentationConfig(shrink=1, colour=0)
    rng = np.random.default_rng(width)
    augmented = augment_example(white_example, None, OUTPUT_SIZE, resize_rule, config, rng)
    np.testing.assert_array_equal(augmented.image, np.full((128, 160, 3), 255))
    [(x1, y1, x2, y2)] = augmented.boxes.round()
    assert 0 <= x1 < x2 <= 160
    assert 0 <= y1 < y2 <= 128
    assert not augmented.difficult.any()


def test_mixup_keeps_the_boxes_of_both_images():
    example = create_example([30, 50, 130, 110])
    config = AugmentationConfig(mixup=1, colour=0.1)
    rng = np.random.default_rng(0)
    augmented = augment_example(example, lambda: example, (96, 96), "letterbox", config, rng)
    assert len(augmented.boxes) == 2


@given(st.floats(0.4, 2), st.integers(0, 99))
def test_crop_around_box_contains_the_target_aligned_with_the_image(scale, seed):
    example = create_example([120, 50, 160, 80], 200, 150)
    rng = np.random.default_rng(seed)
    crop = crop_around_box(example, example.boxes[0], np.full(2, scale), (96, 96), rng)
    rows, columns = np.nonzero(crop.image[..., 0] > 140)
    white_region = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
    box = crop.boxes[0]
    np.testing.assert_allclose(box, white_region, atol=1)
    np.testing.assert_allclose(box[2:] - box[:2], [40 * scale, 30 * scale], rtol=1e-4)
