"""COCO's metrics, which average over IoU thresholds and so reward accurate localization."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from faster_coco_eval import COCO, COCOeval_faster

from ..data.detection_dataset import DetectionDataset, Sample, get_coco_id_sort_key
from ..inference.detections import Detections
from ..structures.boxes import box_area

# fmt: off
METRIC_NAMES = (
    "AP", "AP50", "AP75", "AP_small", "AP_medium", "AP_large",
    "AR1", "AR10", "AR100", "AR_small", "AR_medium", "AR_large",
)
# fmt: on

type CocoAnnotation = dict[str, Any]


class _ImageColumns(NamedTuple):
    """The N ground-truth boxes or detections of one image."""

    class_ids: np.ndarray  # [N]
    xyxy: np.ndarray  # [N, 4]
    areas: np.ndarray  # [N]
    values: np.ndarray  # [N]: `iscrowd` or `score`


class _AnnotationTable:
    """The boxes of all images, indexed by class. `value_key` is COCO's key for their `values`."""

    def __init__(self, images: Sequence[_ImageColumns], value_key: str) -> None:
        self._columns = _ImageColumns(*map(np.concatenate, zip(*images, strict=True)))
        box_counts = [len(image.class_ids) for image in images]
        self._image_ids = np.repeat(range(len(images)), box_counts)
        self._class_order = np.argsort(self._columns.class_ids, kind="stable")
        self._sorted_class_ids = self._columns.class_ids[self._class_order]
        self._value_key = value_key

    def get_annotations(self, class_id: int) -> list[CocoAnnotation]:
        """Return the boxes of one class in COCO's format, as category 0."""
        start, end = np.searchsorted(self._sorted_class_ids, [class_id, class_id + 1])
        indices = self._class_order[start:end]
        columns = self._image_ids, self._columns.xyxy, self._columns.areas, self._columns.values
        rows = zip(*(column[indices].tolist() for column in columns), strict=True)
        return [
            {
                "id": annotation_id,
                "image_id": image_id,
                "category_id": 0,
                "bbox": [x1, y1, x2 - x1, y2 - y1],
                "area": area,
                self._value_key: value,
            }
            for annotation_id, (image_id, (x1, y1, x2, y2), area, value) in enumerate(rows, start=1)
        ]


def evaluate_coco(
    dataset: DetectionDataset, detections_per_image: Sequence[Detections]
) -> dict[str, float | None]:
    """Compute the twelve COCO metrics.

    Args:
        dataset: The ground truth.
        detections_per_image: In the order of `dataset.samples`, with the dataset's class ids.

    Returns:
        A value in 0..1 for each of METRIC_NAMES, or None for an object size without ground truth.
    """
    # COCO ranks equal scores in the order of the image ids.
    images = sorted(
        zip(dataset.samples, detections_per_image, strict=True),
        key=lambda image: get_coco_id_sort_key(image[0].coco_id),
    )
    gt_columns = [_get_ground_truth_columns(sample) for sample, _ in images]
    detection_columns = [_get_detection_columns(detections) for _, detections in images]
    gt_table = _AnnotationTable(gt_columns, "iscrowd")
    detection_table = _AnnotationTable(detection_columns, "score")

    # One class at a time, because the library allocates memory for every image and class pair.
    class_metrics = [
        _evaluate_class(
            gt_table.get_annotations(class_id), detection_table.get_annotations(class_id)
        )
        for class_id in np.flatnonzero(dataset.count_boxes_per_class()).tolist()
    ]
    means = np.ma.masked_less(class_metrics, 0).mean(axis=0)
    return dict(zip(METRIC_NAMES, means.tolist(), strict=True))


def _get_ground_truth_columns(sample: Sample) -> _ImageColumns:
    areas = box_area(sample.boxes) if sample.areas is None else sample.areas
    # Crowds are the only boxes that COCO ignores, so difficult boxes become crowds.
    crowd_flags = sample.difficult.astype(int)
    return _ImageColumns(sample.class_ids, sample.boxes, areas, crowd_flags)


def _get_detection_columns(detections: Detections) -> _ImageColumns:
    areas = box_area(detections.xyxy)
    return _ImageColumns(detections.class_ids, detections.xyxy, areas, detections.scores)


def _evaluate_class(
    ground_truth: list[CocoAnnotation], detections: list[CocoAnnotation]
) -> np.ndarray:
    """Return the values of METRIC_NAMES, with -1 for an object size without ground truth."""
    image_ids = sorted({annotation["image_id"] for annotation in ground_truth + detections})
    common_fields = {
        "images": [{"id": image_id} for image_id in image_ids],
        "categories": [{"id": 0, "name": ""}],
    }
    coco_ground_truth = COCO({**common_fields, "annotations": ground_truth})
    coco_detections = COCO({**common_fields, "annotations": detections})
    evaluation = COCOeval_faster(coco_ground_truth, coco_detections, "bbox")
    evaluation.run()
    return evaluation.stats[: len(METRIC_NAMES)]
