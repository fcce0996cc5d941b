"""The validation score of a model in training: mAP, or the accuracy of a classifier."""

import tempfile
from pathlib import Path
from statistics import fmean

from ..data.detection_dataset import DetectionDataset
from ..evaluation.evaluator import MAP_DETECTION_OPTIONS, detect_dataset
from ..evaluation.voc_metrics import evaluate_voc
from ..formats.frozen_graph import write_pb
from ..inference.detections import Detections
from ..inference.detector import Detector
from ..model import Yolo


def validate_model(model: Yolo, dataset: DetectionDataset) -> float:
    """Score the model as a frozen graph, which is fastest and gives the result of `evaluate`."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        frozen_path = write_pb(model, Path(directory, "model.pb"))
        detector = Detector(frozen_path, quick_start=True, in_bulk=True, **MAP_DETECTION_OPTIONS)
        detections = detect_dataset(detector, dataset)
    if model.model_config.head_spec.is_detector:
        return evaluate_voc(dataset, detections).map_all_point
    return _compute_top1_accuracy(dataset, detections)


def _compute_top1_accuracy(dataset: DetectionDataset, detections: list[Detections]) -> float:
    return fmean(
        predictions.class_ids[:1].tolist() == sample.class_ids.tolist()
        for predictions, sample in zip(detections, dataset.samples, strict=True)
    )
