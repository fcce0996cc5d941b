"""Selecting validation images that have no near-duplicate among the training images."""

import hashlib
import logging
import math
import os
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..detection_dataset import DetectionDataset
from .frame_segments import MIN_GAP, FrameSequence, find_boundary_frames, order_frames
from .near_duplicates import SimilarityGraph, build_similarity_graph, get_original_path

MAX_VALIDATION_FRACTION = 1 / 3  # up to which rare classes or entire groups may enlarge the split
MIN_FRAMES_TO_DIVIDE = 30  # a smaller group is divided only if there is no other split
MIN_SEGMENT_LENGTH = 15  # images; shorter segments would lose too many boundary frames
MAX_SEGMENT_COUNT = 8
MAX_EXCLUDED_PER_VALIDATION_FRAME = 2

ClassIds = dict[Path, set[int]]  # of each image's boxes that are not difficult

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Unit:
    """Images that go to the same split."""

    paths: list[Path]
    class_counts: Counter[int]  # the number of images that have each class


def select_validation_images(
    dataset: DetectionDataset, fraction: float, seed: int
) -> tuple[set[Path], set[Path]]:
    """Return the validation images, and the images to exclude from both splits."""
    class_ids: ClassIds = defaultdict(set)
    for sample in dataset.samples:
        class_ids[sample.image_path].update(sample.class_ids[~sample.difficult].tolist())
    if len(class_ids) < 2:
        return set(), set()
    target_count = min(max(1, round(fraction * len(class_ids))), len(class_ids) - 1)
    graph = build_similarity_graph(class_ids)
    if len(graph.sources) == 1:
        return _select_validation_copies(graph.sources[0], class_ids, target_count, seed), set()
    for force_division in (False, True):
        units, sequences = _create_units(graph, class_ids, target_count, force_division)
        validation = _select_units(units, target_count, seed)
        if any(class_ids[path] for path in validation):
            break
    return validation, _select_excluded_images(graph, sequences, class_ids, validation)


def _select_validation_copies(
    paths: list[Path], class_ids: ClassIds, target_count: int, seed: int
) -> set[Path]:
    """Split copies of one image by name. Such a dataset is a placeholder for testing a pipeline."""
    paths_by_original = defaultdict(list)
    for path in paths:
        paths_by_original[get_original_path(path)].append(path)
    units = [_create_unit(copies, class_ids) for copies in paths_by_original.values()]
    validation = _select_units(units, target_count, seed)
    if validation:
        log.warning("All %d images are copies of %s, in both splits.", len(paths), paths[0])
    return validation


def _create_unit(paths: list[Path], class_ids: ClassIds) -> Unit:
    return Unit(paths, Counter(class_id for path in paths for class_id in sorted(class_ids[path])))


def _create_units(
    graph: SimilarityGraph, class_ids: ClassIds, target_count: int, force_division: bool
) -> tuple[list[Unit], list[FrameSequence]]:
    """Return a unit for each group or segment of a group, and the groups that were divided."""

    def merge_sources(source_ids: list[int]) -> Unit:
        paths = [path for source_id in source_ids for path in graph.sources[source_id]]
        return _create_unit(paths, class_ids)

    image_count = len(class_ids)
    max_group_size = max(target_count, min(2 * target_count, MAX_VALIDATION_FRACTION * image_count))
    segment_count = min(max(1, target_count // MIN_SEGMENT_LENGTH), MAX_SEGMENT_COUNT)
    group_units = [merge_sources(group) for group in graph.groups]
    group_counts = Counter(class_id for unit in group_units for class_id in unit.class_counts)
    units = []
    sequences = []
    for group, unit in zip(graph.groups, group_units, strict=True):
        is_too_large = len(unit.paths) > max_group_size
        has_exclusive_class = any(group_counts[class_id] == 1 for class_id in unit.class_counts)
        should_divide = len(group) >= MIN_FRAMES_TO_DIVIDE and (is_too_large or has_exclusive_class)
        if len(group) == 1 or not (should_divide or force_division):
            units.append(unit)
            continue
        segment_size = target_count // segment_count
        if not is_too_large:
            segment_size = min(segment_size, target_count * len(unit.paths) // image_count)
        division_count = math.ceil(len(unit.paths) / max(1, segment_size))
        sequence = order_frames(graph, group)
        segments = np.array_split(sequence.frames, min(max(2, division_count), len(group)))
        units += [merge_sources(segment.tolist()) for segment in segments]
        sequences.append(sequence)
    return units, sequences


def _select_units(units: list[Unit], target_count: int, seed: int) -> set[Path]:
    """Select a unit for each class, rarest first, then fill up to `target_count` images."""
    seed_suffix = str(seed).encode() if seed else b""

    def hash_name(unit: Unit) -> bytes:
        stem = get_original_path(unit.paths[0]).stem
        return hashlib.sha256(os.fsencode(stem) + seed_suffix).digest()

    shuffled = sorted(units, key=hash_name)
    image_count = sum(len(unit.paths) for unit in units)
    total_counts: Counter[int] = Counter()
    units_by_class = defaultdict(list)
    for unit in shuffled:
        total_counts.update(unit.class_counts)
        for class_id in unit.class_counts:
            units_by_class[class_id].append(unit)
    training_counts = total_counts.copy()
    validation: set[Path] = set()

    def select_unit(unit: Unit, max_count: float) -> bool:
        if unit.paths[0] in validation or len(validation) + len(unit.paths) > max_count:
            return False
        # Training keeps at least as many images of each class as the unit takes.
        class_counts = unit.class_counts.items()
        if any(2 * count > training_counts[class_id] for class_id, count in class_counts):
            return False
        validation.update(unit.paths)
        training_counts.subtract(unit.class_counts)
        return True

    def select_first_eligible(candidates: list[Unit], max_count: float) -> None:
        for unit in candidates:
            if select_unit(unit, max_count):
                break

    enlarged_count = max(target_count, MAX_VALIDATION_FRACTION * image_count)
    for class_id, class_units in sorted(units_by_class.items(), key=lambda item: len(item[1])):
        if training_counts[class_id] == total_counts[class_id]:
            select_first_eligible(class_units, enlarged_count)
    for unit in shuffled:
        select_unit(unit, target_count)
    has_boxes = training_counts != total_counts
    if 2 * len(validation) < target_count or (total_counts and not has_boxes):
        # No remaining unit fits, so exceed the target by as little as possible.
        by_size = sorted(shuffled, key=lambda unit: (not unit.class_counts, len(unit.paths)))
        select_first_eligible(by_size, max(enlarged_count, image_count / 2))
    return validation


def _select_excluded_images(
    graph: SimilarityGraph,
    sequences: list[FrameSequence],
    class_ids: ClassIds,
    validation: set[Path],
) -> set[Path]:
    """Exclude boundary frames, but at most half of a sequence's or a class's training images."""
    training = _create_unit([path for path in class_ids if path not in validation], class_ids)
    class_budgets = Counter({key: count // 2 for key, count in training.class_counts.items()})
    excluded: set[Path] = set()
    for sequence in sequences:
        held_out = {frame for frame in sequence.frames if graph.sources[frame][0] in validation}
        max_count = min(
            MAX_EXCLUDED_PER_VALIDATION_FRAME * max(len(held_out), 2 * MIN_GAP),
            (len(sequence.frames) - len(held_out)) // 2,
        )
        for frame in find_boundary_frames(graph, sequence, held_out)[:max_count]:
            unit = _create_unit(graph.sources[frame], class_ids)
            class_counts = unit.class_counts.items()
            if all(count <= class_budgets[class_id] for class_id, count in class_counts):
                excluded.update(unit.paths)
                class_budgets.subtract(unit.class_counts)
    return excluded
