"""Every option of a training run. The flags, `--help` and the config keys derive from these."""

# ruff: noqa: RUF009  (`define_option` returns a dataclass field)

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from ..config import LossConfig
from ..data.pipeline.config import DataLoaderConfig
from ..formats.downloads import PRETRAINED_WEIGHTS
from ..structures.model_config import check_architecture, check_input_size
from ..utils.errors import YoloError, check_value
from ..utils.options import (
    NON_NEGATIVE,
    POSITIVE,
    ZERO_TO_BELOW_ONE,
    Requirement,
    define_option,
    get_option_specs,
)

DEFAULT_TRAIN_LIST = Path("data/dataset/voc_train.txt")
DEFAULT_TEST_LIST = Path("data/dataset/voc_test.txt")
DEFAULT_OUTPUT_DIRECTORY = Path("checkpoint")
REPORT_ONLY = "report-only"  # as --val: report the mAP on voc_test.txt, and hold out no image
VAL_KEYWORDS = ("auto", "none", REPORT_ONLY)
_CLASS_LIST_KEYWORDS = ("voc", "VOC", "coco", "COCO")


def _fits_in_run(epoch_count: float | str, config: Hyperparameters) -> bool:
    if config.minutes or isinstance(epoch_count, str):
        return True
    return epoch_count <= config.epochs


def _check_feature_reuse(feature_reuse: float, parameter_name: str) -> None:
    check_value(not 0 < feature_reuse < 1, parameter_name, feature_reuse, "0, or at least 1")


def _check_cfg_suffix(path: Path, parameter_name: str) -> None:
    """In Ultralytics, `cfg` is a file of training options."""
    if path.suffix.lower() in (".yaml", ".yml", ".toml"):
        raise YoloError(
            f"{parameter_name} must be a Darknet .cfg, not {path}. For a TOML file of training "
            "options, use --config."
        )


_WEIGHTS = Requirement(lambda config: bool(config.weights), "requires --weights")
_FROZEN_LAYERS = Requirement(lambda config: config.frozen_layers > 0, "requires --frozen-layers")
_FEATURE_REUSE = Requirement(lambda config: config.caches_features, "requires --feature-reuse")
_VALIDATION_DATASET = Requirement(
    lambda config: is_validation_dataset(config.val),
    "requires a dataset as --val, not {config.val}",
)
_TRAINABLE_BATCH_NORM = Requirement(
    lambda config: not config.freeze_batch_norm, "has no effect with --freeze-batch-norm"
)
_AT_MOST_LEARNING_RATE = Requirement(
    lambda config: config.final_learning_rate <= config.learning_rate,
    "exceeds --learning-rate {config.learning_rate:g}",
)
_WARMUP_FITS = Requirement(
    lambda config: _fits_in_run(config.warmup_epochs, config), "exceeds --epochs {config.epochs}"
)
_FROZEN_STAGE_FITS = Requirement(
    lambda config: _fits_in_run(config.frozen_epochs, config), "exceeds --epochs {config.epochs}"
)


@dataclass(frozen=True, kw_only=True)
class Hyperparameters(DataLoaderConfig, LossConfig):
    """The options that the trainer reads. In a `TrainingPlan`, all are resolved."""

    epochs: int = define_option(50, basic=True, valid_range=POSITIVE, excludes="minutes")
    """The number of passes over the training set."""
    minutes: float = define_option(0, basic=True, valid_range=NON_NEGATIVE, excludes="epochs")
    """A time budget that the schedule is fitted to, instead of --epochs."""
    val_every: int = define_option(0, valid_range=NON_NEGATIVE)
    """Validate every this many epochs. 0: as often as about 5% of the time allows, or every epoch
    with --early-stopping or with callbacks."""
    early_stopping: int = define_option(0, valid_range=NON_NEGATIVE)
    """Stop once the validation mAP has not improved for this many epochs. 0 disables it."""
    accumulate: int = define_option(1, valid_range=POSITIVE)
    """Gradient accumulation: split each batch into this many micro-batches, to save memory."""
    learning_rate: float = define_option(1e-3, automatic=True, valid_range=POSITIVE)
    """The peak learning rate."""
    head_rate: float = define_option(1, automatic=True, valid_range=POSITIVE)
    """The learning rate multiplier of output layers, new layers and batch norm parameters."""
    muon: bool = define_option(False, automatic=True, immutable_on_resume=True)
    """Update hidden convolution kernels with Muon instead of Adam, except in a pretrained
    backbone under a new head."""
    final_learning_rate: float = define_option(
        1e-6, valid_range=NON_NEGATIVE, requires=(_AT_MOST_LEARNING_RATE,)
    )
    """The learning rate at the end of the cosine decay."""
    warmup_epochs: float | Literal["auto"] = define_option(
        "auto", valid_range=NON_NEGATIVE, requires=(_WARMUP_FITS,), scales_with_epochs=True
    )
    """The length of the learning rate warmup. auto: a twentieth of the run, 10 to 1,000 steps."""
    frozen_epochs: float = define_option(
        0,
        valid_range=NON_NEGATIVE,
        requires=(_WEIGHTS, _FROZEN_STAGE_FITS),
        scales_with_epochs=True,
    )
    """With --weights, train only the output layers during this many initial epochs."""
    frozen_layers: int = define_option(
        0, automatic=True, immutable_on_resume=True, valid_range=NON_NEGATIVE, requires=(_WEIGHTS,)
    )
    """With --weights, freeze this many layers, counted from the input, for the entire run."""
    feature_reuse: float = define_option(
        0,
        automatic=True,
        immutable_on_resume=True,
        valid_range=NON_NEGATIVE,
        validator=_check_feature_reuse,
        requires=(_FROZEN_LAYERS,),
    )
    """Cache the outputs of --frozen-layers, and train on each augmented image this many times on
    average. 0 runs all layers in every step."""
    feature_cache_gb: float = define_option(
        8,
        automatic=True,
        immutable_on_resume=True,
        valid_range=POSITIVE,
        requires=(_FEATURE_REUSE,),
    )
    """The maximum size of the feature cache in --output, in gigabytes."""
    freeze_huge_kernels: bool = define_option(
        False, automatic=True, immutable_on_resume=True, requires=(_WEIGHTS,)
    )
    """With --weights, freeze kernels of more than four million parameters."""
    rescale_kernels: bool = define_option(
        False, automatic=True, immutable_on_resume=True, requires=(_WEIGHTS,)
    )
    """Normalize the magnitude of the kernels of --weights, so that all adapt at the same rate."""
    freeze_batch_norm: bool = define_option(False, automatic=True)
    """Run batch norm in inference mode: use its moving statistics, and do not update them."""
    batch_norm_momentum: float = define_option(
        0.9, valid_range=ZERO_TO_BELOW_ONE, requires=(_TRAINABLE_BATCH_NORM,)
    )
    """The momentum of the moving statistics. It can be low, because the EMA also averages them."""
    weight_decay: float = define_option(0, valid_range=NON_NEGATIVE)
    """Decoupled weight decay of the kernels (AdamW), multiplied by the learning rate."""
    ema_decay: float = define_option(0.9995, valid_range=ZERO_TO_BELOW_ONE)
    """The maximum decay of the weights' exponential moving average (EMA). 0 disables the EMA."""
    blend: float = define_option(
        0, automatic=True, immutable_on_resume=True, valid_range=ZERO_TO_BELOW_ONE
    )
    """Weight interpolation (WiSE-FT): the fraction of --weights in the saved model.
    It is not applied if it reduces the validation mAP."""
    fit_anchors: bool = define_option(False, automatic=True, immutable_on_resume=True)
    """Compute the anchors by k-means clustering of the training boxes."""
    precision: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    """auto: mixed precision if the hardware supports it."""
    xla: bool = define_option(False, automatic=True)
    """Compile the training step with XLA, which is faster on GPUs and slower on CPUs."""

    @property
    def caches_features(self) -> bool:
        return self.feature_reuse > 0 and self.frozen_layers > 0


@dataclass(frozen=True, kw_only=True)
class DataConfig:
    """The inputs and the output directory of a run. Only planning reads these."""

    train: tuple[Path, ...] = define_option((DEFAULT_TRAIN_LIST,), basic=True, is_path=True)
    """The training datasets, in any annotation format. They are merged by class name."""
    images: Path | None = define_option(None, basic=True, is_path=True)
    """The image directory, if the annotations do not locate it."""
    val: str = define_option("auto", basic=True, is_path=True)
    """The validation set that selects the best model: a dataset, a fraction of --train, or none.
    auto: the dataset's val split, or else a tenth of its images.
    report-only: report the mAP on voc_test.txt, without selecting a model or holding out images."""
    classes: str | None = define_option(None, basic=True, is_path=True)
    """voc, coco, or a file with one class name per line. By default, the dataset's classes."""
    model: str | None = define_option(
        None, basic=True, immutable_on_resume=True, validator=check_architecture, excludes="cfg"
    )
    """The architecture. By default that of --weights, or else yolov3.
    If it differs from that of --weights, the matching layers are transferred. With a DINOv2,
    MobileNet or ResNet as --weights, yolov3 and yolov1 select the head on that backbone."""
    cfg: Path | None = define_option(
        None, immutable_on_resume=True, is_path=True, validator=_check_cfg_suffix, excludes="model"
    )
    """A Darknet .cfg as the network, instead of --model. By default, NAME.cfg in the directory of
    --weights NAME.weights or NAME.conv.N. Its output layers are resized for the dataset."""
    weights: str | None = define_option(None, basic=True, immutable_on_resume=True, is_path=True)
    """Pretrained weights: a model file, yolov3-coco, yolov3-tiny-coco, or one of the backbones
    darknet53, dinov2-small, mobilenetv4-small, resnet18 and resnet50."""
    output: Path = define_option(DEFAULT_OUTPUT_DIRECTORY, basic=True, is_path=True)
    """The output directory of the run."""
    size: int | None = define_option(
        None, basic=True, automatic=True, immutable_on_resume=True, validator=check_input_size
    )
    """The long edge of the input, a multiple of 32."""
    val_images: Path | None = define_option(None, is_path=True, requires=(_VALIDATION_DATASET,))
    """The image directory of --val, if it differs from --images."""
    teach_difficult: bool = False
    """Also use boxes marked difficult or crowd as targets. CVAT marks every mask as a crowd."""
    pretrain: bool = define_option(False, immutable_on_resume=True)
    """Pretrain the backbone as a classifier. --train then has one image directory per class."""
    grid: int | None = define_option(None, immutable_on_resume=True, valid_range=POSITIVE)
    """YOLOv1's grid size, in cells per side. By default that of --weights, or else 7."""
    predictors: int | None = define_option(None, immutable_on_resume=True, valid_range=POSITIVE)
    """YOLOv1's number of boxes per cell. By default that of --weights, or else 2."""


@dataclass(frozen=True, kw_only=True)
class TrainConfig(Hyperparameters, DataConfig):
    """The keys of a config file."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_value(bool(self.train), "train", self.train, "one or more datasets")


@dataclass(frozen=True, kw_only=True)
class TrainArguments(TrainConfig):
    """The keywords of `tf_yolo.train`."""

    config: Path | None = define_option(None, basic=True)
    """A TOML file with any of these options. Flags override it."""
    resume: bool = define_option(False, basic=True)
    """Resume the run in --output, with its recorded settings."""
    overwrite: bool = define_option(False, basic=True)
    """Replace an earlier run in --output."""
    verbose: bool = define_option(True, basic=True)
    """Log the reason for each automatic setting."""


def make_portable(name: str, value: Any) -> Any:
    """Return the value of the option `name`, with any path as an absolute path in a string.

    Keywords such as voc or darknet53, and fractions, are returned unchanged.
    """
    if value is None or not get_option_specs(TrainConfig)[name].is_path:
        return value
    if isinstance(value, tuple | list):
        return [str(path.absolute()) for path in value]
    if isinstance(value, str) and (_is_keyword(value) or parse_validation_fraction(value)):
        return value
    return os.path.abspath(value)


def parse_validation_fraction(val: str) -> float:
    """Return the fraction of the images that `val` holds out, or 0 if it is not a fraction."""
    if re.fullmatch(r"0?\.\d+", val) and not os.path.exists(val):
        return float(val)
    return 0


def is_validation_dataset(val: str) -> bool:
    """Return whether `val` is the path of a dataset, as opposed to a keyword or a fraction."""
    return val not in VAL_KEYWORDS and not parse_validation_fraction(val)


def _is_keyword(value: str) -> bool:
    return value in _CLASS_LIST_KEYWORDS or value in VAL_KEYWORDS or value in PRETRAINED_WEIGHTS
