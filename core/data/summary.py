"""The statistics, errors and warnings of a dataset."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import numpy as np

from ..structures.boxes import box_area
from ..utils.errors import YoloError
from .detection_dataset import DetectionDataset
from .discovery.finder import discover_dataset
from .reader import read_splits
from .report import ValidationReport, remove_duplicates
from .validation.findings import Finding, collect_findings
from .validation.images import find_duplicate_images

# The names are keys of the JSON output.
QUANTILES = {"least": 0, "10%": 0.1, "median": 0.5, "90%": 0.9, "most": 1}


@dataclass(frozen=True)
class SplitSummary:
    """The counts of one split. The attribute names are keys of the JSON output.

    Attributes:
        photos: The number of images.
        background: The number of images without boxes.
        difficult: The number of difficult boxes.
        boxes: The number of non-difficult boxes by class name.
    """

    photos: int
    background: int
    difficult: int
    boxes: dict[str, int]


@dataclass(frozen=True)
class DatasetSummary:
    """The result of `inspect` for a dataset. The attribute names are keys of the JSON output.

    Attributes:
        format: The name of the annotation format.
        photo_sides: Quantiles of the long edge of the images.
        box_sides: Quantiles of the square root of the box area, in image pixels.
        errors: These stop training and evaluation.
        notes: Info messages on how the dataset was interpreted.
        findings: Probable annotation errors, which do not change what training reads.
    """

    path: str
    format: str
    splits: dict[str, SplitSummary]
    photo_sides: dict[str, float]
    box_sides: dict[str, float]
    errors: list[str]
    warnings: list[str]
    notes: list[str]
    findings: list[Finding]


def summarize_dataset(
    path: Path, image_directory: Path | None, classes: str | None
) -> tuple[DatasetSummary, dict[str, DetectionDataset]]:
    """Read and validate every split of a dataset. Annotation errors are returned, not raised.

    Args:
        path: A dataset directory or an annotation file.
        image_directory: The location of the images, if it cannot be inferred.
        classes: voc, coco or a names file. By default, the classes of the dataset.

    Returns:
        The summary, and the splits by name. A dataset without splits has one, named "all".
    """
    layout = discover_dataset(path, image_directory)
    report = ValidationReport()
    splits = {name or "all": split for name, split in read_splits(layout, report, classes).items()}
    samples = [sample for split in splits.values() for sample in split.samples]
    if not samples and not report.errors:
        raise YoloError(f"{path}: no annotated images")

    long_edges = [max(sample.image_size) for sample in samples if sample.image_size]
    box_sizes = [size for sample in samples for size in np.sqrt(box_area(sample.boxes)).tolist()]
    warnings = [
        *remove_duplicates(report.warnings),
        *report.corrupt_images,
        *(f"{message}; skipped" for message in remove_duplicates(report.skipped_boxes)),
        *_describe_cross_split_duplicates(splits),
    ]
    summary = DatasetSummary(
        path=str(path),
        format=layout.format.name,
        splits={name: _summarize_split(split) for name, split in splits.items()},
        photo_sides=_compute_quantiles(long_edges),
        box_sides=_compute_quantiles(box_sizes),
        errors=remove_duplicates(report.errors),
        warnings=warnings,
        notes=report.get_info_messages(),
        findings=collect_findings(splits),
    )
    return summary, splits


def _describe_cross_split_duplicates(splits: dict[str, DetectionDataset]) -> list[str]:
    """Return a warning for each image whose content also occurs in an earlier split."""
    paths_by_split = {
        name: [sample.image_path for sample in split.samples] for name, split in splits.items()
    }
    warnings = []
    for earlier_name, later_name in combinations(paths_by_split, 2):
        duplicates = find_duplicate_images(paths_by_split[later_name], paths_by_split[earlier_name])
        for image_path, original_path in duplicates.items():
            warnings.append(
                f"{image_path} in {later_name} is a duplicate of {original_path} in {earlier_name}"
            )
    return warnings


def _summarize_split(split: DetectionDataset) -> SplitSummary:
    return SplitSummary(
        photos=len(split.samples),
        background=sum(len(sample.boxes) == 0 for sample in split.samples),
        difficult=int(sum(sample.difficult.sum() for sample in split.samples)),
        boxes=dict(zip(split.class_names, split.count_boxes_per_class().tolist(), strict=True)),
    )


def _compute_quantiles(values: Sequence[float]) -> dict[str, float]:
    if not values:
        return {}
    return {
        name: round(float(np.quantile(values, quantile)), 1) for name, quantile in QUANTILES.items()
    }
