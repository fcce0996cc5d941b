"""The dataset report: an HTML page with counts, errors, findings and annotated sample images."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..data.detection_dataset import DetectionDataset, Sample
from ..data.image_io import read_image
from ..data.summary import DatasetSummary
from ..data.validation.findings import Finding
from ..visualization.boxes import draw_boxes
from .pages import check_report_directory, encode_jpeg_base64, write_page

IMAGES_PER_SPLIT = 12
IMAGES_PER_FINDING_TYPE = 4


class _Figure(NamedTuple):
    caption: str
    jpeg_base64: str


def write_data_report(
    output_directory: Path, summary: DatasetSummary, splits: dict[str, DetectionDataset]
) -> Path:
    """Write index.html into `output_directory`, and return its path."""
    check_report_directory(output_directory)
    figures_by_split = {
        name: [_create_figure(sample, dataset.class_names) for sample in _select_samples(dataset)]
        for name, dataset in splits.items()
    }
    return write_page(
        output_directory,
        "data_report.html",
        summary=summary,
        figures_by_split=figures_by_split,
        finding_figures=_create_finding_figures(summary.findings, splits),
    )


def _create_finding_figures(
    findings: list[Finding], splits: dict[str, DetectionDataset]
) -> list[_Figure]:
    """Draw the first findings of each kind, each with only its own boxes."""
    figures_by_type: dict[str, list[_Figure]] = defaultdict(list)
    for finding in findings:
        figures = figures_by_type[finding.kind]
        if not finding.image or not finding.split or len(figures) == IMAGES_PER_FINDING_TYPE:
            continue
        if not Path(finding.image).is_file():
            continue
        class_ids = [splits[finding.split].class_names.index(name) for name in finding.classes]
        labels = [(name, "") for name in finding.classes]
        image = read_image(Path(finding.image))
        annotated_image = draw_boxes(image, np.array(finding.boxes), np.array(class_ids), labels)
        figures.append(_Figure(finding.message, encode_jpeg_base64(annotated_image)))
    return [figure for figures in figures_by_type.values() for figure in figures]


def _select_samples(dataset: DetectionDataset) -> list[Sample]:
    """Select one readable image per class, then evenly spaced ones, up to IMAGES_PER_SPLIT."""
    readable_samples = [
        sample
        for sample in dataset.samples
        if sample.image_size and sample.image_path.is_file() and not sample.is_corrupt
    ]
    sample_by_class = {
        class_id: sample for sample in readable_samples for class_id in sample.class_ids.tolist()
    }
    step = max(1, len(readable_samples) // IMAGES_PER_SPLIT)
    candidates = [*sample_by_class.values(), *readable_samples[::step]]
    return list(dict.fromkeys(candidates))[:IMAGES_PER_SPLIT]


def _create_figure(sample: Sample, class_names: tuple[str, ...]) -> _Figure:
    labels = [
        (class_names[class_id], "(difficult)" if is_difficult else "")
        for _, class_id, is_difficult in sample.iterate_boxes()
    ]
    image = read_image(sample.image_path)
    annotated_image = draw_boxes(
        image, sample.boxes, sample.class_ids, labels, dotted=sample.difficult
    )
    return _Figure(sample.image_path.name, encode_jpeg_base64(annotated_image))
