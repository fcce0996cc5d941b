"""The options and the detector that image and video detection share."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ..config import DetectionConfig
from ..utils.errors import YoloError
from .defaults import find_latest_model

if TYPE_CHECKING:
    from ..inference.detector import Detector

FALLBACK_MODEL = "yolov3-coco"

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class DemoConfig(DetectionConfig):
    weights: str | None = None
    """A model file, or a pretrained name. By default, the latest model in checkpoint/."""
    classes: str | None = None
    """Class names for a model that stores none: voc, coco, or a file with one name per line."""
    json: Path | None = None
    """Also write the detections to this JSON file."""
    csv: Path | None = None
    """Also write the detections to this CSV file."""
    save: bool = True
    """Write the annotated images or video. --no-save is faster if only the boxes are needed."""
    save_crops: bool = False
    """Also write the crop of each box as a JPEG file, in one directory per class."""
    show: bool = False
    """Also show the result in a window. Any key advances to the next image; q stops a video."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.soft_nms and self.iou != DetectionConfig.iou:
            raise YoloError(
                f"--iou {self.iou:g} cannot be combined with --soft-nms, which has no IoU threshold"
            )


def create_demo_detector(
    config: DemoConfig, image_count: int | None, on_model_loaded: Callable[[str], object]
) -> Detector:
    """Load the model of `config`, tuned for `image_count` images.

    Args:
        config: The model and the detection options.
        image_count: The number of images or frames; None if it is unknown.
        on_model_loaded: Called with a one-line summary of the model and its runtime.
    """
    from ..inference.runtimes.tuning import select_tuning
    from .detectors import create_detector, format_detector_summary

    weights = config.weights or find_latest_model()
    if not weights:
        weights = FALLBACK_MODEL
        log.info("No model found in checkpoint/. Using the pretrained model %s.", weights)
    tuning = select_tuning(image_count, config.tile)
    detector = create_detector(weights, config, classes=config.classes, **tuning._asdict())
    on_model_loaded(format_detector_summary(weights, detector))
    _warn_about_built_in_thresholds(weights, detector, config)
    return detector


def _warn_about_built_in_thresholds(weights: str, detector: Detector, config: DemoConfig) -> None:
    end_to_end = detector.model_config.end_to_end
    if not end_to_end:
        return
    if config.score < end_to_end.score or config.iou > end_to_end.iou or config.every_class:
        log.warning(
            "%s has built-in postprocessing: score threshold %g, NMS IoU threshold %g, and one "
            "class per box. --score, --iou and --every-class cannot make it less strict.",
            weights,
            end_to_end.score,
            end_to_end.iou,
        )
