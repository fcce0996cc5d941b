"""The options of inference and of the loss. The docstring of a field is its `--help` text."""

from dataclasses import dataclass
from typing import Literal

from .structures.model_config import check_input_size
from .utils.errors import YoloError
from .utils.options import POSITIVE, ZERO_TO_ONE, Interval, check_option_values, define_option

RuntimeName = Literal["tensorflow", "openvino", "onnxruntime", "litert"]


@dataclass(frozen=True, kw_only=True)
class RuntimeConfig:
    """How a model is run, for both detection and evaluation."""

    size: int | None = define_option(None, validator=check_input_size)
    """The long edge of the input, a multiple of 32. By default, the model's input size."""
    square: bool = False
    """Pad the input to a square, as Darknet does. Padding to a multiple of 32 is faster."""
    runtime: Literal["auto", RuntimeName] = "auto"
    """auto: OpenVINO if it supports the file; for a .pb, TensorFlow if there is a GPU."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """auto: bfloat16 if the processor supports it."""
    tile: bool = False
    """Tiled inference: also run on overlapping tiles of a large image, at full resolution."""

    def __post_init__(self) -> None:
        check_option_values(self)


@dataclass(frozen=True, kw_only=True)
class DetectionConfig(RuntimeConfig):
    """The postprocessing that turns predictions into detections."""

    score: float = define_option(0.3, valid_range=ZERO_TO_ONE)
    """The score threshold: boxes with a lower score are discarded."""
    iou: float = define_option(0.45, valid_range=ZERO_TO_ONE)
    """The IoU threshold of per-class non-maximum suppression (NMS)."""
    soft_nms: bool = False
    """Reduce the scores of overlapping boxes instead of discarding them (Gaussian soft-NMS)."""
    class_agnostic: bool = False
    """Class-agnostic NMS: a box also suppresses the overlapping boxes of other classes."""
    every_class: bool = False
    """Multi-label output: report a box for every class that reaches --score, not only the top."""
    only: str | None = None
    """Report only these classes, by name or id, as in car,truck or 2,7."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.class_agnostic and self.every_class:
            raise YoloError(
                "class_agnostic (--class-agnostic) keeps one class per box, so it cannot be "
                "combined with every_class (--every-class)"
            )


@dataclass(frozen=True, kw_only=True)
class LossConfig:
    """Target assignment and the loss terms. The field defaults are the classic recipe's."""

    contested: Literal["later", "best"] = define_option("later", automatic=True)
    """Which of two ground-truth boxes that match the same anchor is assigned to it:
    the later annotation, or the one with the best IoU."""
    confidence_target: Literal["one", "iou"] = define_option("one", automatic=True)
    """YOLOv3's objectness target for a positive anchor: 1, or the IoU of its predicted box."""
    confidence_weight: float = define_option(1.0, automatic=True, valid_range=POSITIVE)
    """The weight of YOLOv3's objectness loss, relative to the class loss."""
    box_weight: float = define_option(1.0, automatic=True, valid_range=POSITIVE)
    """The weight of YOLOv3's box regression loss, relative to the class loss."""
    # Below 1, the gradient is infinite where a prediction equals its target.
    focal_power: float = define_option(2.0, automatic=True, valid_range=Interval(1, 5))
    """The focal loss exponent (gamma) of YOLOv3's objectness. Higher down-weights easy anchors."""
    responsible: Literal["iou", "shape"] = "iou"
    """How YOLOv1 assigns a box to one of its cell's predictors: by IoU, or by IoU with the
    centers aligned (shape)."""


# The defaults of a new YOLOv3 run and of `Yolo.fit`, which train faster than the classic recipe.
DEFAULT_LOSS_CONFIG = LossConfig(
    contested="best",
    confidence_target="iou",
    confidence_weight=1.5,
    box_weight=2.5,
    focal_power=1.0,
)
