"""From the detections of one model to its metrics and its output files."""

import logging
from dataclasses import replace

from ..config import DetectionConfig
from ..data.detection_dataset import DetectionDataset
from ..inference.detections import Detections
from .error_analysis import analyze_dataset_errors
from .error_records import create_confusion_records, create_image_record
from .metrics import Metrics
from .output_paths import OutputPaths
from .protocol import Protocol, exceeds_standard_score
from .report import write_report
from .split_selection import Selection
from .voc_metrics import evaluate_voc
from .write_results import write_coco_results, write_devkit_results

log = logging.getLogger(__name__)


def evaluate_detections(
    selection: Selection,
    detections_per_image: list[Detections],
    protocol: Protocol,
    output_paths: OutputPaths,
    requested_score: float | None,
) -> Metrics:
    """Compute the metrics, and write the files of `output_paths`.

    Args:
        selection: The ground truth.
        detections_per_image: In the order of the samples, with the dataset's class ids.
        protocol: How the detections were produced.
        output_paths: Already declared.
        requested_score: The value of `--score`.
    """
    dataset = selection.dataset
    _save_detections(output_paths, dataset, detections_per_image)
    # At a threshold low enough for AP, precision is near 0 for any model.
    operating_score = DetectionConfig.score
    if requested_score and exceeds_standard_score(requested_score):
        operating_score = requested_score
    metrics = Metrics(
        protocol=protocol.lines + selection.protocol,
        is_standard_map=not exceeds_standard_score(protocol.score_threshold),
        score_threshold=protocol.score_threshold,
        nms_iou_threshold=protocol.nms_iou_threshold,
        operating_score=operating_score,
        image_count=len(dataset.samples),
        training_image_count=selection.training_image_count,
    )
    if not dataset.count_boxes_per_class().any():
        return metrics

    from .coco_metrics import evaluate_coco  # slow to import

    voc_metrics = evaluate_voc(dataset, detections_per_image, operating_score)
    # Errors are counted at the threshold at which the model would be deployed.
    best_f1 = voc_metrics.best_f1
    errors_per_image = analyze_dataset_errors(dataset, detections_per_image, best_f1.score)
    dataset_line = (
        f"{selection.data_path}: {metrics.image_count} images, AP at IoU 0.5 as in the VOC devkit"
    )
    metrics = replace(
        metrics,
        protocol=[*metrics.protocol, dataset_line],
        map_11_point=voc_metrics.map_11_point,
        map_all_point=voc_metrics.map_all_point,
        per_class=voc_metrics.per_class,
        best_f1=best_f1,
        coco=evaluate_coco(dataset, detections_per_image),
        confusion_matrix=create_confusion_records(errors_per_image, dataset.class_names),
        per_image=[create_image_record(errors, dataset.class_names) for errors in errors_per_image],
    )
    if output_paths.report:
        write_report(
            output_paths.report, metrics, voc_metrics, errors_per_image, dataset.class_names
        )
    return metrics


def _save_detections(
    output_paths: OutputPaths, dataset: DetectionDataset, detections_per_image: list[Detections]
) -> None:
    if output_paths.save_coco:
        write_coco_results(output_paths.save_coco, dataset, detections_per_image)
        log.info("Wrote %s", output_paths.save_coco)
    if output_paths.save_devkit:
        write_devkit_results(output_paths.save_devkit, dataset, detections_per_image)
        log.info("Wrote %s", output_paths.save_devkit)
