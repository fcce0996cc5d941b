"""The keys by which files of detections refer to the images and classes of a dataset."""

import re
from collections.abc import Sequence
from urllib.parse import quote

from ..data.detection_dataset import CocoId, DetectionDataset, Sample
from ..structures.classes import COCO_CLASSES, match_classes
from ..utils.errors import YoloError

# COCO numbers its 80 classes from 1 to 90.
_OFFICIAL_CATEGORY_IDS = sorted(set(range(1, 91)) - {12, 26, 29, 30, 45, 66, 68, 69, 71, 83})
_MAX_ID_DIGITS = 18  # fits in an int64


def get_coco_image_ids(dataset: DetectionDataset) -> list[CocoId]:
    """Return the ids from COCO JSON or else the file stems, as integers if all are numeric."""
    if dataset.category_ids:
        return [sample.coco_id for sample in dataset.samples if sample.coco_id is not None]
    stems = get_unique_stems(dataset.samples)
    numeric_ids = [int(stem) for stem in stems if stem.isdecimal() and len(stem) <= _MAX_ID_DIGITS]
    if len(set(numeric_ids)) == len(stems):
        return list(numeric_ids)
    return list(stems)


def get_coco_category_ids(dataset: DetectionDataset) -> list[CocoId | None]:
    """Return the `category_id` of each class, or None for a class that the COCO JSON lacks.

    Without COCO JSON, the 80 COCO classes get their official ids, and other classes count from 1.
    """
    id_by_name: dict[str, CocoId] = dataset.category_ids
    if not id_by_name and _are_coco_classes(dataset.class_names):
        id_by_name = dict(zip(COCO_CLASSES, _OFFICIAL_CATEGORY_IDS, strict=True))
    if not id_by_name:
        return list(range(1, len(dataset.class_names) + 1))
    category_ids = list(id_by_name.values())
    matched_indices = match_classes(dataset.class_names, list(id_by_name))
    return [None if index is None else category_ids[index] for index in matched_indices]


def get_unique_stems(samples: Sequence[Sample]) -> list[str]:
    """Return each image's file stem, which is its key in the devkit's files. Reject duplicates."""
    sample_by_stem: dict[str, Sample] = {}
    for sample in samples:
        stem = sample.image_path.stem
        first_sample = sample_by_stem.setdefault(stem, sample)
        if first_sample is not sample:
            raise YoloError(
                f"{first_sample.source_location} and {sample.source_location} both refer to an "
                f"image with the file stem {stem!r}, but this format requires unique stems. "
                "Rename one image."
            )
    return list(sample_by_stem)


def escape_devkit_class_name(class_name: str) -> str:
    """Percent-encode the characters that are unsafe in a file name."""
    return re.sub(r"[^\w .-]", lambda match: quote(match[0], safe=""), class_name)


def _are_coco_classes(class_names: tuple[str, ...]) -> bool:
    return set(match_classes(class_names, COCO_CLASSES)) == set(range(len(COCO_CLASSES)))
