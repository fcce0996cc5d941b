"""A flag either takes effect or is rejected."""

from pathlib import Path

import pytest
from tf_yolo.structures.model_config import ModelConfig
from tf_yolo.training.option_checks import check_flags_apply, check_training_sizes
from tf_yolo.training.overrides import parse_overrides
from tf_yolo.utils.errors import YoloError


def check_options(**options):
    overrides = parse_overrides(options)
    config = overrides.config
    model_config = ModelConfig.from_architecture(config.model or "yolov3", ("a",), config.pretrain)
    check_flags_apply(overrides, config, model_config)
    check_training_sizes(config, model_config)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"grid": 5}, "--grid 5.*YOLOv3"),
        ({"model": "yolov1", "window": 64}, "--window 64.*YOLOv1"),
        ({"pretrain": True, "teach_difficult": True}, "--teach-difficult.*--pretrain"),
        ({"frozen_layers": 2}, "--frozen-layers 2.*--weights"),
        ({"weights": "a", "epochs": 2, "frozen_epochs": 3}, "--frozen-epochs 3.*--epochs 2"),
        ({"epochs": 2, "warmup_epochs": 3}, "--warmup-epochs 3.*--epochs 2"),
        ({"window": 32, "crop": 0.9}, "--crop 0.9.*--window 32"),
        ({"val_images": "."}, "--val-images.*--val"),
        ({"freeze_batch_norm": True, "batch_norm_momentum": 0.5}, "0.5.*--freeze-batch-norm"),
        ({"final_learning_rate": 0.1}, "--final-learning-rate 0.1.*--learning-rate 0.001"),
        ({"window": 64, "larger_crops": [100]}, "larger_crops.*32.*100"),
    ],
)
def test_inapplicable_flag_is_rejected(options, expected):
    with pytest.raises(YoloError, match=expected):
        check_options(**options)


def test_inapplicable_config_key_is_accepted():
    Path("my.toml").write_text("grid = 5\nfrozen_layers = 2")
    check_options(config="my.toml")


def test_epochs_within_the_frozen_stage_require_an_explicit_flag():
    Path("my.toml").write_text("epochs = 3\nfrozen_epochs = 4")
    with pytest.raises(YoloError, match=r"--epochs 4.*--frozen-epochs"):
        check_options(config="my.toml", weights="a", epochs=4)
    check_options(weights="a", epochs=4, frozen_epochs=4)
