"""The selection of automatic settings. It reads no image, so the tests write none."""

from dataclasses import replace

import pytest
from helpers.box_datasets import (
    CLASS_NAMES,
    IMAGE_SIZE,
    create_box_dataset,
    select_config_from_scratch,
    select_defaults,
)
from tf_yolo.structures.architectures import ARCHITECTURES, HEADS
from tf_yolo.structures.model_config import ModelConfig
from tf_yolo.training.config import TrainConfig
from tf_yolo.training.statistics import (
    DatasetStatistics,
    HardwareStatistics,
    LayerStatistics,
    PretrainedStatistics,
    Statistics,
)
from tf_yolo.utils.options import get_option_specs

TINY_LAYERS = LayerStatistics(
    pretrained_count=13,
    is_fully_pretrained=True,
    first_output_index=9,
    high_resolution_count=2,
    has_huge_kernel=True,
)


def create_statistics(dataset, class_mapping=(0, 1), recall=0.0, architecture="yolov3-tiny"):
    """Return the statistics of fine-tuning on a CPU."""
    model_config = ModelConfig.from_architecture(architecture, CLASS_NAMES)
    pretrained = PretrainedStatistics(model_config, class_mapping, recall)
    return Statistics(DatasetStatistics(dataset), pretrained, layers=TINY_LAYERS)


def create_square_dataset(box_size, image_count=4):
    return create_box_dataset((image_count, box_size, box_size, 0), image_size=1000)


def select_config(dataset, **options):
    return select_defaults(create_statistics(dataset), **options).config


def test_smaller_boxes_select_a_larger_input_and_then_a_p3_head():
    large, small, tiny = (select_config(create_square_dataset(size)) for size in (600, 50, 10))
    assert large.size < 416 < small.size <= tiny.size
    assert (large.window, large.model, tiny.model) == (0, None, "yolov3-tiny-3l")
    assert 0 < small.window < small.size / 2


@pytest.mark.parametrize(
    ("options", "expected"), [({}, True), ({"colour": 0}, False), ({"window": 0}, False)]
)
def test_augmentation_grows_for_crops_unless_it_is_explicit(options, expected):
    assert select_config(create_square_dataset(50), **options).grow_augmentation == expected


def test_explicit_options_override_the_rules():
    options = {"size": 320, "window": 0, "freeze_batch_norm": False, "model": "yolov3-tiny"}
    selection = select_defaults(create_statistics(create_square_dataset(10)), **options)
    assert {name: getattr(selection.config, name) for name in options} == options
    assert len(selection.model_config.scales) == 2
    assert selection.choices.keys().isdisjoint(options)


def test_every_choice_has_a_reason_and_an_automatic_field():
    selection = select_defaults(create_statistics(create_square_dataset(50), recall=0.5))
    specs = get_option_specs(TrainConfig)
    assert {"size", "window", "learning_rate", "blend", "batch_size"} <= selection.choices.keys()
    for name, choice in selection.choices.items():
        assert getattr(selection.config, name) == choice.value
        assert choice.reason
        assert specs[name].automatic


@pytest.mark.parametrize(
    ("class_mapping", "recall", "box_count", "options", "expected"),
    [
        ((0, 1), 0.5, 1000, {}, 0.5),
        ((0, 1), 0.5, 9000, {}, 0.1),
        ((0, 1), 1.0, 1000, {}, 0.75),
        ((0, 1), 0.2, 1000, {}, 0),
        ((0, None), 0.5, 1000, {}, 0),
        ((0, 0), 0.5, 1000, {}, 0),
        ((0, 1), 0.5, 1000, {"learning_rate": 1e-3}, 0),
    ],
)
def test_interpolation_ratio_increases_with_recall_and_decreases_with_box_count(
    class_mapping, recall, box_count, options, expected
):
    statistics = create_statistics(create_square_dataset(100, box_count), class_mapping, recall)
    assert select_defaults(statistics, window=0, **options).config.blend == expected


def test_flip_is_disabled_for_flip_sensitive_classes():
    dataset = create_square_dataset(100)
    statistics = Statistics(DatasetStatistics(dataset, ("left", "right")))
    choice = select_defaults(statistics).choices["flip"]
    assert choice.value == 0
    assert "left" in choice.reason
    assert "right" in choice.reason
    assert select_config(dataset).flip == 0.5


def test_gpus_get_eight_images_each_and_no_frozen_layers():
    statistics = create_statistics(create_square_dataset(100))
    assert select_defaults(statistics).config.frozen_layers == 2
    hardware = HardwareStatistics(has_gpu=True, replica_count=3)
    config = select_defaults(replace(statistics, hardware=hardware)).config
    assert (config.batch_size, config.frozen_layers) == (24, 0)


def select_transformer_config(hardware, **options):
    statistics = create_statistics(create_square_dataset(10), (), 0, "yolov3-dinov2-small")
    layers = LayerStatistics(pretrained_count=13, first_output_index=18, transformer_count=13)
    return select_defaults(replace(statistics, layers=layers, hardware=hardware), **options).config


@pytest.mark.parametrize(
    ("hardware", "options", "expected"),
    [
        (HardwareStatistics(), {}, (13, 4)),
        (HardwareStatistics(), {"frozen_layers": 11}, (11, 4)),
        (HardwareStatistics(), {"frozen_layers": 2}, (2, 0)),
        (HardwareStatistics(has_gpu=True), {}, (0, 0)),
        (HardwareStatistics(is_multi_worker=True), {}, (13, 0)),
    ],
)
def test_transformer_is_frozen_and_cached_on_one_cpu_worker(hardware, options, expected):
    config = select_transformer_config(hardware, **options)
    assert (config.frozen_layers, config.feature_reuse) == expected
    assert (config.muon, config.size) == (True, 640)


@pytest.mark.parametrize(("free_disk_gb", "expected"), [(500, 16), (7, 3.5)])
def test_feature_cache_takes_at_most_half_of_the_free_disk_space(free_disk_gb, expected):
    hardware = HardwareStatistics(free_disk_gb=free_disk_gb)
    assert select_transformer_config(hardware).feature_cache_gb == expected


def test_pretraining_does_not_freeze_a_transformer():
    statistics = create_statistics(create_square_dataset(100), (), 0, "yolov1-dinov2-small")
    layers = LayerStatistics(pretrained_count=13, first_output_index=13, transformer_count=13)
    config = select_defaults(replace(statistics, layers=layers), pretrain=True).config
    assert (config.frozen_layers, config.feature_reuse) == (0, 0)


def test_training_from_scratch_disables_explicit_freezing():
    options = {"frozen_layers": 3, "frozen_epochs": 2, "freeze_huge_kernels": True}
    config = select_config_from_scratch(create_square_dataset(100), **options)
    assert not any(getattr(config, name) for name in options)


def test_registered_head_with_anchors_gets_the_yolov3_defaults(monkeypatch):
    monkeypatch.setitem(HEADS, "custom", HEADS["yolov3"])
    architecture_spec = ARCHITECTURES["yolov3-tiny"]._replace(head="custom")
    monkeypatch.setitem(ARCHITECTURES, "custom", architecture_spec)
    dataset = create_square_dataset(50)
    selection = select_defaults(create_statistics(dataset, architecture="custom"))
    assert selection.choices == select_defaults(create_statistics(dataset)).choices


def test_at_most_four_crop_sizes_contain_every_box():
    long_boxes = ((1, width, 20, 0) for width in range(100, IMAGE_SIZE + 1, 20))
    config = select_config(create_box_dataset((200, 30, 30, 0), *long_boxes), size=IMAGE_SIZE)
    assert (config.window, config.larger_crops) == (192, (288, 448, 640))


def test_full_images_are_selected_if_crops_would_be_as_large():
    config = select_config(create_box_dataset((20, 560, 8, 0)), size=IMAGE_SIZE)
    assert (config.window, config.larger_crops) == (0, ())


@pytest.mark.parametrize("options", [{"crop": 0.9}, {"pair": 0.1}, {"multi_scale": (320, 416)}])
def test_full_image_option_disables_automatic_crops(options):
    assert select_config(create_square_dataset(50), **options).window == 0


def test_explicit_window_is_the_only_crop_size():
    config = select_config(create_box_dataset((90, 30, 30, 0), (5, 400, 400, 0)), window=96)
    assert (config.window, config.larger_crops) == (96, ())


@pytest.mark.parametrize(
    ("groups", "outlier_groups"),
    [
        ([(40, 400, 400, 0)], [(1, 10, 10, 1)]),
        ([(4, 400, 400, 0)], [(1, 10, 10, 1)]),
        ([(20, 400, 400, 0)], [(5, 10, 10, 1)]),
        ([(20, 400, 400, 0)], [(3, 10, 10, 0)]),
        ([(100, 400, 400, 0)], [(2, 10, 10, class_id) for class_id in range(1, 5)]),
        ([(6, 16, 16, 0), (94, 400, 400, 0)], [(1, 10, 10, 1)]),
    ],
)
def test_outlier_boxes_change_neither_size_nor_model(groups, outlier_groups):
    expected = select_config(create_box_dataset(*groups))
    actual = select_config(create_box_dataset(*groups, *outlier_groups))
    assert (actual.size, actual.model) == (expected.size, expected.model) == (224, None)


def test_rare_class_of_small_boxes_determines_size_and_model():
    config = select_config(create_box_dataset((500, 400, 400, 0), (8, 8, 8, 1)))
    assert (config.size, config.model) == (1024, "yolov3-tiny-3l")
