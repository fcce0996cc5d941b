from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from tf_yolo.config import LossConfig
from tf_yolo.data.detection_dataset import Annotation, Sample
from tf_yolo.data.pipeline.config import DataLoaderConfig
from tf_yolo.data.pipeline.loader import DataLoader
from tf_yolo.data.reader import read_dataset
from tf_yolo.dataset import BACKGROUND, assign_anchors, collate_batch
from tf_yolo.structures.classes import VOC_CLASSES
from tf_yolo.structures.model_config import ModelConfig

MODEL_CONFIG = ModelConfig.from_architecture("yolov3", VOC_CLASSES)
SMALL_MODEL_CONFIG = replace(MODEL_CONFIG, input_size=64)


@pytest.fixture(scope="module")
def samples(synthetic_dataset):
    return read_dataset(synthetic_dataset, "train").samples


@pytest.fixture
def multi_scale_loader(samples):
    config = DataLoaderConfig(mosaic=0.5, pair=0.5, seed=7, multi_scale=(64, 128))
    return DataLoader(samples, MODEL_CONFIG, config)


def load_images(loader, step, **shard):
    return np.stack([example.image for example in loader.load_examples(step, **shard)])


def test_background_images_produce_batches_without_positives(synthetic_dataset):
    image_path = synthetic_dataset / "JPEGImages/test_000.jpg"
    background = Sample.from_annotations(image_path, [], "", (240, 240))
    loader = DataLoader([background], SMALL_MODEL_CONFIG, DataLoaderConfig(batch_size=2))
    assign_targets = partial(
        assign_anchors, model_config=SMALL_MODEL_CONFIG, loss_config=LossConfig()
    )
    batch = collate_batch(loader.load_examples(0), assign_targets)
    assert batch.images.shape == (2, 64, 64, 3)
    assert all((matches == BACKGROUND).all() for matches in batch.targets.matched_gt_indices)


def test_shards_concatenate_to_the_unsharded_batch(multi_scale_loader):
    shards = [
        load_images(multi_scale_loader, 3, shard_index=index, shard_count=2) for index in range(2)
    ]
    np.testing.assert_array_equal(np.concatenate(shards), load_images(multi_scale_loader, 3))


def test_multi_scale_samples_every_input_size(multi_scale_loader):
    widths = {load_images(multi_scale_loader, step).shape[2] for step in range(20)}
    assert widths == {64, 96, 128}


def test_each_epoch_is_a_different_permutation_of_the_images(samples, multi_scale_loader):
    first_epoch = multi_scale_loader.get_image_paths(0) + multi_scale_loader.get_image_paths(1)
    second_epoch = multi_scale_loader.get_image_paths(2) + multi_scale_loader.get_image_paths(3)
    assert first_epoch != second_epoch
    expected_paths = sorted(sample.image_path for sample in samples)
    assert sorted(first_epoch) == sorted(second_epoch) == expected_paths


@pytest.mark.parametrize("crop_size", [0, 32])
@pytest.mark.parametrize(
    ("epoch", "expected_strengths"),
    [
        (7, {"zoom": 0.3, "colour": 0.1, "mosaic": 0}),
        (14, {"zoom": 0.45, "colour": 0.25, "mosaic": 0.25}),
        (99, {"zoom": 0.6, "colour": 0.4, "mosaic": 0.5}),
    ],
)
def test_grow_augmentation_interpolates_strengths_by_epoch(
    samples, crop_size, epoch, expected_strengths
):
    config = DataLoaderConfig(window=crop_size, batch_size=8)
    scheduled = DataLoader(samples, SMALL_MODEL_CONFIG, replace(config, grow_augmentation=True))
    constant = DataLoader(samples, SMALL_MODEL_CONFIG, replace(config, **expected_strengths))
    step = epoch * scheduled.images_per_epoch // 8
    np.testing.assert_array_equal(load_images(scheduled, step), load_images(constant, step))


def test_crops_oversample_rare_classes_and_include_background():
    Image.new("RGB", (416, 416)).save("a.png")
    samples = [
        Sample.from_annotations(
            Path("a.png"), [Annotation((9, 9, 29, 29), class_id)], "", (416, 416)
        )
        for class_id in [1] + [0] * 100
    ]
    loader = DataLoader(samples, MODEL_CONFIG, DataLoaderConfig(window=64, batch_size=600, zoom=0))
    examples = loader.load_examples(0)
    class_ids = [example.class_ids[0] for example in examples if len(example.boxes)]
    assert 0.05 < np.mean(class_ids) < 0.14  # 1 in 11, instead of 1 in 101
    background_fraction = 1 - len(class_ids) / len(examples)
    assert 0.1 < background_fraction < 0.2
    assert loader.images_per_epoch == round(101 * 416**2 / 64**2)
