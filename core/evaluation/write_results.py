"""Writing detections in the formats of the official evaluation servers."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..data.detection_dataset import DetectionDataset
from ..inference.detections import Detections
from ..utils.files import write_text
from .result_keys import (
    escape_devkit_class_name,
    get_coco_category_ids,
    get_coco_image_ids,
    get_unique_stems,
)


def write_coco_results(
    output_path: Path, dataset: DetectionDataset, detections_per_image: Sequence[Detections]
) -> None:
    """Write COCO results JSON. Detections of classes without a `category_id` are skipped."""
    category_ids = get_coco_category_ids(dataset)
    image_ids = get_coco_image_ids(dataset)
    results = [
        {
            "image_id": image_id,
            "category_id": category_ids[class_id],
            "bbox": [round(value, 4) for value in (x1, y1, x2 - x1, y2 - y1)],
            "score": round(score, 7),
        }
        for image_id, detections in zip(image_ids, detections_per_image, strict=True)
        for class_id, score, (x1, y1, x2, y2) in _iterate_rows(detections)
        if category_ids[class_id] is not None
    ]
    write_text(output_path, json.dumps(results))


def write_devkit_results(
    output_directory: Path, dataset: DetectionDataset, detections_per_image: Sequence[Detections]
) -> None:
    """Write one file per class, in the devkit's 1-based inclusive coordinates."""
    lines_per_class: list[list[str]] = [[] for _ in dataset.class_names]
    stems = get_unique_stems(dataset.samples)
    for stem, detections in zip(stems, detections_per_image, strict=True):
        for class_id, score, (x1, y1, x2, y2) in _iterate_rows(detections):
            box = f"{x1 + 1:.4f} {y1 + 1:.4f} {x2:.4f} {y2:.4f}"
            lines_per_class[class_id].append(f"{stem} {score:.7f} {box}\n")
    output_paths = get_devkit_paths(output_directory, dataset)
    for output_path, lines in zip(output_paths, lines_per_class, strict=True):
        write_text(output_path, "".join(lines))


def get_devkit_paths(output_directory: Path, dataset: DetectionDataset) -> list[Path]:
    """Return the path of each class's file."""
    escaped_names = map(escape_devkit_class_name, dataset.class_names)
    return [output_directory / f"comp4_det_test_{name}.txt" for name in escaped_names]


def _iterate_rows(detections: Detections) -> Iterator[tuple[int, float, list[float]]]:
    columns = detections.class_ids.tolist(), detections.scores.tolist(), detections.xyxy.tolist()
    return zip(*columns, strict=True)
