"""Probable annotation errors. `inspect` reports them; training uses the annotations unchanged."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from ..detection_dataset import DetectionDataset, Sample
from .duplicate_boxes import find_duplicate_boxes
from .similar_names import find_similar_names

# A box is tiny if either limit holds, in pixels. VOC's corners are inclusive, so its box from 10
# to 12 is 3 pixels wide.
MAX_TINY_SHORT_EDGE = 2
MAX_TINY_LONG_EDGE = 3

FindingKind = Literal["duplicate_box", "conflicting_classes", "tiny_box", "similar_class_names"]


@dataclass(frozen=True)
class Finding:
    """One probable error. The attribute names are keys of the JSON output.

    Attributes:
        message: The other attributes as one line of text.
        classes: The class name of each of `boxes`, or the two similar names, the rarer one first.
        boxes: One or two boxes in the order of the annotations, as xyxy in 0-based pixels.
        image: The path of the image. It and the next two are None for similar class names.
        split: The name of the image's split.
        source_location: The file, or file:line, of the image's annotations.
    """

    kind: FindingKind
    message: str
    classes: list[str]
    boxes: list[list[float]] = field(default_factory=list)
    image: str | None = None
    split: str | None = None
    source_location: str | None = None


def collect_findings(splits: Mapping[str, DetectionDataset]) -> list[Finding]:
    """Check the class names and the boxes of a dataset.

    Args:
        splits: The splits by name.

    Returns:
        The findings on class names, then those on boxes in the order of the images.
    """
    findings = list(_check_class_names(splits))
    for split_name, dataset in splits.items():
        for sample in dataset.samples:
            if sample.is_corrupt:  # its size is unknown, so its boxes may not be in pixels
                continue
            for kind, indices in _check_boxes(sample):
                findings.append(
                    _create_box_finding(kind, indices, sample, dataset.class_names, split_name)
                )
    return findings


def _check_class_names(splits: Mapping[str, DetectionDataset]) -> Iterator[Finding]:
    box_counts: Counter[str] = Counter()
    for dataset in splits.values():
        split_counts = dataset.count_boxes_per_class().tolist()
        box_counts.update(dict(zip(dataset.class_names, split_counts, strict=True)))
    for name, other_name, difference in find_similar_names(box_counts):
        message = (
            f"similar class names: {name!r} and {other_name!r} differ by {difference} "
            f"({box_counts[name]} and {box_counts[other_name]} boxes)"
        )
        yield Finding("similar_class_names", message, [name, other_name])


def _check_boxes(sample: Sample) -> Iterator[tuple[FindingKind, list[int]]]:
    """Yield the type of each finding in `sample`, with the indices of its boxes."""
    duplicates = find_duplicate_boxes(sample.boxes, sample.class_ids)
    for index, original_index in duplicates.items():
        is_same_class = sample.class_ids[index] == sample.class_ids[original_index]
        yield "duplicate_box" if is_same_class else "conflicting_classes", [original_index, index]

    # Rounding removes the error of normalized coordinates.
    sizes = (sample.boxes[:, 2:] - sample.boxes[:, :2]).round(1)
    is_tiny = (sizes.min(axis=1) <= MAX_TINY_SHORT_EDGE) | (sizes.max(axis=1) <= MAX_TINY_LONG_EDGE)
    for index in np.flatnonzero(is_tiny).tolist():
        yield "tiny_box", [index]


def _create_box_finding(
    kind: FindingKind,
    indices: list[int],
    sample: Sample,
    class_names: tuple[str, ...],
    split_name: str,
) -> Finding:
    boxes = sample.boxes[indices].astype(float).round(1).tolist()
    names = [class_names[class_id] for class_id in sample.class_ids[indices]]
    box_descriptions = [
        f"{name!r} [{x1:g}, {y1:g}, {x2:g}, {y2:g}]"
        for name, (x1, y1, x2, y2) in zip(names, boxes, strict=True)
    ]
    message = (
        f"{sample.source_location}: {kind.replace('_', ' ')} in {sample.image_path.name}: "
        f"{' and '.join(box_descriptions)}"
    )
    return Finding(
        kind, message, names, boxes, str(sample.image_path), split_name, sample.source_location
    )
