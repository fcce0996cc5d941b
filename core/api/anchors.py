"""`tf-yolo anchors`: comparing an architecture's anchors with anchors fitted to a dataset."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ..structures.architectures import Anchors
from ..structures.model_config import ModelConfig, check_architecture
from ..training.config import DEFAULT_TRAIN_LIST
from ..utils.errors import YoloError, check_value
from . import enter_command_context

if TYPE_CHECKING:
    import numpy as np

COVERAGE_IOU_THRESHOLD = 0.5


@dataclass(frozen=True, kw_only=True)
class AnchorsConfig:
    data: Path = DEFAULT_TRAIN_LIST
    """A dataset in any format."""
    images: Path | None = None
    """The image directory, if it cannot be inferred from the annotations."""
    classes: str | None = None
    """voc, coco, or a file with one name per line. By default, the dataset's classes."""
    model: str = "yolov3"
    """The architecture whose anchors are the baseline. The same number of anchors is fitted."""
    size: int = 416
    """The long edge of the network input, in pixels."""

    def __post_init__(self) -> None:
        check_architecture(self.model)


class AnchorCoverage(NamedTuple):
    """How well `anchors` match the boxes, by each box's highest IoU with the centers aligned."""

    anchors: Anchors
    mean_iou: float
    covered_fraction: float  # of the boxes, with an IoU above COVERAGE_IOU_THRESHOLD


class AnchorComparison(NamedTuple):
    box_count: int
    standard: AnchorCoverage
    fitted: AnchorCoverage | YoloError  # an error if there are too few distinct box sizes


@enter_command_context()
def compare_anchors(config: AnchorsConfig) -> AnchorComparison:
    """Fit anchors to the training split, and compare their coverage with the standard anchors."""
    from ..data.box_sizes import compute_box_sizes
    from ..data.reader import read_dataset
    from ..training.anchors import fit_anchors

    dataset = read_dataset(config.data, "train", config.classes, config.images)
    model_config = ModelConfig.from_architecture(config.model, dataset.class_names)
    uses_anchors = model_config.head_spec.uses_anchors
    check_value(uses_anchors, "model", config.model, "an architecture that uses anchors")
    box_sizes = compute_box_sizes(dataset.samples, replace(model_config, input_size=config.size))
    if not len(box_sizes):
        raise YoloError(f"{config.data}: the training split has 0 boxes to fit anchors to")

    standard_coverage = _compute_coverage(box_sizes, model_config.anchors)
    try:
        fitted_anchors = fit_anchors(box_sizes, len(model_config.anchors))
    except YoloError as error:
        return AnchorComparison(len(box_sizes), standard_coverage, error)
    fitted_coverage = _compute_coverage(box_sizes, fitted_anchors)
    return AnchorComparison(len(box_sizes), standard_coverage, fitted_coverage)


def _compute_coverage(box_sizes: np.ndarray, anchors: Anchors) -> AnchorCoverage:
    from ..training.anchors import compute_best_anchor_iou

    best_iou = compute_best_anchor_iou(box_sizes, anchors)
    is_covered = best_iou > COVERAGE_IOU_THRESHOLD
    return AnchorCoverage(anchors, float(best_iou.mean()), float(is_covered.mean()))
