"""The result of evaluating one model. Importing it does not import NumPy."""

import math
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

from ..config import DetectionConfig

if TYPE_CHECKING:
    from .voc_metrics import ClassMetrics, OperatingPoint


@dataclass(frozen=True)
class Metrics:
    """The metrics, from 0 to 1. For a test set without annotations, they are NaN or empty.

    Attributes:
        protocol: Lines that describe the model, its inference settings and the dataset.
        map_11_point: The mAP@0.5 of VOC2007.
        map_all_point: The mAP@0.5 of VOC2010 and later.
        per_class: The metrics of each class that has ground truth, by name.
        best_f1: The score threshold with the highest F1.
        coco: The twelve COCO metrics, by name.
        is_standard_map: False if `score_threshold` is above 0.005, which reduces AP.
        score_threshold: Lower scores were discarded. None for unfiltered saved detections.
        nms_iou_threshold: None for saved detections.
        operating_score: The score threshold of the precision and recall in `per_class`.
        image_count: The number of evaluated images.
        training_image_count: How many of them the model was trained on, or None if it is unknown.
        confusion_matrix: Its nonzero cells at `best_f1.score`: `ground_truth`, `predicted` and
            `count`. A class of None is the background.
        per_image: For each image, `image`, `true_positives` and `errors` at `best_f1.score`.
    """

    protocol: list[str] = field(repr=False)
    map_11_point: float = math.nan
    map_all_point: float = math.nan
    per_class: dict[str, ClassMetrics] = field(default_factory=dict)
    best_f1: OperatingPoint | None = None
    coco: dict[str, float | None] = field(default_factory=dict)
    is_standard_map: bool = True
    score_threshold: float | None = None
    nms_iou_threshold: float | None = None
    operating_score: float = DetectionConfig.score
    image_count: int = 0
    training_image_count: int | None = None
    confusion_matrix: list[dict[str, Any]] = field(default_factory=list, repr=False)
    per_image: list[dict[str, Any]] = field(default_factory=list, repr=False)

    def to_dict(self) -> dict[str, Any]:
        """Return the contents of the JSON output."""
        # `asdict(self)` would deep-copy the records of every image.
        return vars(self) | {
            "per_class": {name: asdict(metrics) for name, metrics in self.per_class.items()},
            "best_f1": self.best_f1 and asdict(self.best_f1),
        }


def format_percent(fraction: float | None) -> str:
    return "-" if fraction is None else f"{100 * fraction:.2f}"
