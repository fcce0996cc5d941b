"""The validation split of runs that were saved without a validation list.

Such a run must resume on the split that it began with, so these results must never change.
"""

import hashlib
import os
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

from ..detection_dataset import DetectionDataset
from ..validation.images import find_duplicate_images

MAX_RESELECTIONS = 3
MAX_VALIDATION_FRACTION = 1 / 3  # up to which rare classes may enlarge the split


def select_legacy_validation_split(
    dataset: DetectionDataset, fraction: float, seed: int = 0
) -> tuple[DetectionDataset, DetectionDataset]:
    """Return (train, val), where val has about `fraction` of the images.

    Images are selected in the order of a hash of their names, which is the same on every machine.
    """
    image_paths = {sample.image_path for sample in dataset.samples}
    ineligible_paths: set[Path] = set()
    digest_cache: dict[str, bytes] = {}
    validation_paths = _select_images(dataset, fraction, seed, ineligible_paths)
    # A duplicate of a training image would inflate the mAP. Only the selected images are checked,
    # because comparing all of them would be slow.
    for _ in range(MAX_RESELECTIONS):
        training_paths = image_paths - validation_paths
        duplicates = find_duplicate_images(validation_paths, training_paths, digest_cache)
        if not duplicates:
            break
        ineligible_paths.update(duplicates)
        candidate_paths = _select_images(dataset, fraction, seed, ineligible_paths)
        if len(candidate_paths) < len(validation_paths):
            break
        if _get_class_ids(dataset, validation_paths) - _get_class_ids(dataset, candidate_paths):
            break
        validation_paths = candidate_paths

    train = [sample for sample in dataset.samples if sample.image_path not in validation_paths]
    val = [sample for sample in dataset.samples if sample.image_path in validation_paths]
    return replace(dataset, samples=train), replace(dataset, samples=val)


def _get_class_ids(dataset: DetectionDataset, image_paths: set[Path]) -> set[int]:
    samples = (sample for sample in dataset.samples if sample.image_path in image_paths)
    return {class_id for sample in samples for class_id in sample.class_ids.tolist()}


def _select_images(
    dataset: DetectionDataset, fraction: float, seed: int, ineligible_paths: set[Path]
) -> set[Path]:
    """Select a group for each class, rarest first, then fill up to `fraction` of the images."""
    paths_by_group, class_ids_by_group = _group_augmented_copies(dataset)
    shuffled_groups = sorted(paths_by_group, key=lambda group: _hash_name(group, seed))
    groups_by_class = defaultdict(list)
    for group in shuffled_groups:
        for class_id in sorted(class_ids_by_group[group]):
            groups_by_class[class_id].append(group)
    training_counts = Counter({key: len(groups) for key, groups in groups_by_class.items()})
    validation_paths: set[Path] = set()

    def select_group(group: Path, max_count: float) -> bool:
        paths = paths_by_group[group]
        if not validation_paths.isdisjoint(paths) or not ineligible_paths.isdisjoint(paths):
            return False
        if len(validation_paths) + len(paths) > max_count:
            return False
        # The last group of a class stays in the training split.
        if any(training_counts[class_id] <= 1 for class_id in class_ids_by_group[group]):
            return False
        validation_paths.update(paths)
        training_counts.subtract(class_ids_by_group[group])
        return True

    image_count = sum(len(paths) for paths in paths_by_group.values())
    target_count = min(max(1, round(fraction * image_count)), image_count - 1)
    enlarged_count = max(target_count, MAX_VALIDATION_FRACTION * image_count)
    for class_id, groups in sorted(groups_by_class.items(), key=lambda item: len(item[1])):
        if training_counts[class_id] == len(groups):
            for group in groups:
                if select_group(group, enlarged_count):
                    break
    for group in shuffled_groups:
        select_group(group, target_count)
    return validation_paths


def _group_augmented_copies(
    dataset: DetectionDataset,
) -> tuple[dict[Path, set[Path]], dict[Path, set[int]]]:
    """Return the image paths and the class ids of each group, keyed by the original's path.

    Roboflow's augmented copies of an image stay in one split, or the mAP would be inflated.
    """
    paths_by_group: dict[Path, set[Path]] = defaultdict(set)
    class_ids_by_group: dict[Path, set[int]] = defaultdict(set)
    for sample in dataset.samples:
        original_name, marker, _ = sample.image_path.name.partition(".rf.")
        group = sample.image_path.parent / original_name if marker else sample.image_path
        paths_by_group[group].add(sample.image_path)
        class_ids_by_group[group].update(sample.class_ids[~sample.difficult].tolist())
    return paths_by_group, class_ids_by_group


def _hash_name(path: Path, seed: int) -> bytes:
    seed_suffix = str(seed).encode() if seed else b""
    return hashlib.sha256(os.fsencode(path.stem) + seed_suffix).digest()
