"""Training on crops: every class is trained on with complete boxes."""

from dataclasses import replace

import numpy as np
import pytest
from helpers.box_datasets import (
    CLASS_NAMES,
    IMAGE_SIZE,
    create_box_dataset,
    select_config_from_scratch,
    write_blank_image,
)
from tf_yolo.data.pipeline.config import DataLoaderConfig
from tf_yolo.data.pipeline.loader import DataLoader
from tf_yolo.structures.model_config import ModelConfig
from tf_yolo.utils.errors import YoloError

MODEL_CONFIG = replace(
    ModelConfig.from_architecture("yolov3-tiny", CLASS_NAMES), input_size=IMAGE_SIZE
)


def create_loader(dataset, config):
    write_blank_image()
    return DataLoader(dataset.samples, MODEL_CONFIG, config)


def has_target_box(example, width, height, class_id):
    box_sizes = example.boxes[:, 2:] - example.boxes[:, :2]
    has_size = np.isclose(box_sizes, (width, height), atol=0.1).all(axis=1)
    return (has_size & (example.class_ids == class_id) & ~example.difficult).any()


@pytest.mark.parametrize(
    "groups",
    [
        pytest.param([*((8, 30, 30, i) for i in range(11)), (8, 600, 500, 11)], id="large class"),
        pytest.param([*((30, 30, 30, i) for i in range(11)), (3, 500, 500, 11)], id="rare class"),
        pytest.param([(95, 30, 30, 0), (5, 400, 400, 0)], id="large boxes of a small class"),
        pytest.param([(20, 380, 8, 0)], id="wide boxes"),
        pytest.param([(80, 30, 30, 0), (10, 8, IMAGE_SIZE, 1)], id="tall boxes"),
    ],
)
def test_largest_boxes_appear_untruncated_at_the_input_scale(groups):
    dataset = create_box_dataset(*groups)
    config = select_config_from_scratch(dataset, size=IMAGE_SIZE, zoom=0, colour=0, batch_size=2)
    assert config.window > 0
    loader = create_loader(dataset, config)
    _, width, height, class_id = groups[-1]
    examples = (example for step in range(60) for example in loader.load_examples(step))
    assert any(has_target_box(example, width, height, class_id) for example in examples)


def test_crop_size_frequency_matches_the_sampling_weight_of_its_boxes():
    dataset = create_box_dataset((90, 30, 30, 0), (10, 400, 100, 0))
    config = select_config_from_scratch(dataset, size=IMAGE_SIZE, batch_size=1)
    assert (config.window, config.larger_crops) == (192, (448,))
    loader = create_loader(dataset, config)
    crop_sizes = [len(loader.load_examples(step)[0].image) for step in range(50)]
    assert set(crop_sizes) == {192, 448}
    assert crop_sizes.count(448) == pytest.approx(5, abs=1)
    assert loader.images_per_epoch == round(100 * IMAGE_SIZE**2 / (0.9 * 192**2 + 0.1 * 448**2))


def test_zoom_and_mosaic_do_not_truncate_the_target_of_a_larger_crop(monkeypatch):
    monkeypatch.setattr("tf_yolo.data.pipeline.loader.BACKGROUND_CROP_PROBABILITY", 0)
    dataset = create_box_dataset((9, 30, 30, 0), (1, 280, 70, 1))
    config = DataLoaderConfig(window=64, larger_crops=(320,), zoom=0.6, mosaic=1, batch_size=24)
    examples = create_loader(dataset, config).load_examples(0, crop_size=320)
    boxes = np.array([example.boxes[0] for example in examples])
    widths, heights = (boxes[:, 2:] - boxes[:, :2]).T
    np.testing.assert_allclose(widths / heights, 4, rtol=1e-4)
    assert widths.min() < 280 < widths.max()


def test_shard_has_the_crop_size_and_the_boxes_of_its_batch():
    dataset = create_box_dataset((5, 30, 30, 0), (5, 100, 100, 1))
    config = DataLoaderConfig(window=64, larger_crops=(128,), seed=3)
    for step in range(4):
        batch = create_loader(dataset, config).load_examples(step)
        shard = create_loader(dataset, config).load_examples(step, shard_index=1, shard_count=2)
        for actual, expected in zip(shard, batch[2:], strict=True):
            assert actual.image.shape == expected.image.shape
            np.testing.assert_array_equal(actual.boxes, expected.boxes)


@pytest.mark.parametrize(("window", "sizes"), [(0, (320,)), (320, (320,)), (64, (320, 128))])
def test_larger_crops_must_ascend_from_window(window, sizes):
    with pytest.raises(YoloError, match=r"larger_crops.*320"):
        DataLoaderConfig(window=window, larger_crops=sizes)
