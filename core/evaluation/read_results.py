"""Reading saved detections, and matching them to the images and classes of a dataset."""

import logging
import re
from collections import Counter, defaultdict
from itertools import pairwise
from pathlib import Path, PurePosixPath

import numpy as np

from ..data.detection_dataset import DetectionDataset
from ..data.formats.registry import read_head_and_tail
from ..data.report import MAX_COORDINATE
from ..inference.detections import Detections
from ..structures.classes import match_classes
from ..utils.errors import YoloError
from .result_keys import get_coco_category_ids, get_coco_image_ids, get_unique_stems
from .result_parsers import (
    DEVKIT_FILENAME_PATTERN,
    DetectionRow,
    parse_coco_results,
    parse_detections_json,
    parse_devkit_results,
)

MAX_EXPECTED_MIN_SCORE = 0.1  # a higher minimum suggests a score threshold that reduces AP

type IndexByKey = dict[str, int]  # from a key in the file to a sample index or a class id

log = logging.getLogger(__name__)


def read_results(path: Path, dataset: DetectionDataset) -> list[Detections]:
    """Read saved detections.

    Args:
        path: tf-yolo's JSON, COCO results, or a devkit file or a directory of them.
        dataset: The images and classes that the detections refer to.

    Returns:
        The detections of each sample, by descending score, with the dataset's class ids.
    """
    if not path.exists():
        raise YoloError(f"{path}: no such file or directory")
    if path.is_dir() or DEVKIT_FILENAME_PATTERN.fullmatch(path.name):
        rows = parse_devkit_results(path)
        stems = get_unique_stems(dataset.samples)
        image_indices = {stem: index for index, stem in enumerate(stems)}
        class_ids = _match_class_names(rows, dataset)
    elif '"detections"' in read_head_and_tail(path):
        rows, image_paths = parse_detections_json(path)
        image_indices = _match_image_paths(image_paths, dataset, path)
        class_ids = _match_class_names(rows, dataset)
    else:
        rows = parse_coco_results(path)
        image_indices = _match_coco_image_ids(dataset, path)
        class_ids = _match_coco_category_ids(rows, dataset, path)
    _check_unknown_keys(Counter(row.image_key for row in rows), image_indices, "images", path)
    _check_unknown_keys(Counter(row.class_key for row in rows), class_ids, "classes", path)
    rows = [row for row in rows if row.image_key in image_indices and row.class_key in class_ids]
    return _group_by_image(rows, image_indices, class_ids, dataset)


def _match_class_names(rows: list[DetectionRow], dataset: DetectionDataset) -> IndexByKey:
    names = list({row.class_key for row in rows})
    matches = zip(names, match_classes(names, dataset.class_names), strict=True)
    return {name: class_id for name, class_id in matches if class_id is not None}


def _match_image_paths(image_paths: list[str], dataset: DetectionDataset, path: Path) -> IndexByKey:
    """Match by the longest common path suffix, because the directories may have moved."""
    indices_by_suffix = defaultdict(list)
    for index, sample in enumerate(dataset.samples):
        for suffix in _list_suffixes(sample.image_path.absolute().with_suffix("").parts):
            indices_by_suffix[suffix].append(index)

    best_matches: dict[int, tuple[int, str]] = {}  # suffix length and image path, by sample index
    for image_path in image_paths:
        normalized_path = re.sub(r"\.\w+$", "", image_path.replace("\\", "/"))
        suffixes = _list_suffixes(PurePosixPath(normalized_path).parts)
        common_suffixes = [suffix for suffix in suffixes if suffix in indices_by_suffix]
        if not common_suffixes:
            continue
        longest_suffix = common_suffixes[0]
        index, *other_indices = indices_by_suffix[longest_suffix]
        best_length, _ = best_matches.get(index, (0, ""))
        if other_indices or len(longest_suffix) == best_length:
            raise YoloError(
                f"{path}: the image path {image_path} is ambiguous: it is listed twice, or matches "
                "two images of the dataset"
            )
        if len(longest_suffix) > best_length:
            best_matches[index] = len(longest_suffix), image_path

    unmatched_count = len(dataset.samples) - len(best_matches)
    if best_matches and unmatched_count:
        log.warning("%s has no entry for %d images of the dataset.", path, unmatched_count)
    return {image_path: index for index, (_, image_path) in best_matches.items()}


def _list_suffixes(parts: tuple[str, ...]) -> list[tuple[str, ...]]:
    """Return the suffixes of a path's components, longest first."""
    return [parts[start:] for start in range(len(parts))]


def _match_coco_image_ids(dataset: DetectionDataset, path: Path) -> IndexByKey:
    image_ids = get_coco_image_ids(dataset)
    image_indices = {str(image_id): index for index, image_id in enumerate(image_ids)}
    if len(image_indices) < len(dataset.samples):
        raise YoloError(
            f"{path}: image ids are not unique across the dataset's annotation files. "
            "Set --data to one of those files."
        )
    return image_indices


def _match_coco_category_ids(
    rows: list[DetectionRow], dataset: DetectionDataset, path: Path
) -> IndexByKey:
    category_ids = get_coco_category_ids(dataset)
    class_ids = {str(category_id): index for index, category_id in enumerate(category_ids)}
    used_keys = {row.class_key for row in rows}
    unknown_keys = used_keys - class_ids.keys()
    if unknown_keys and not dataset.category_ids:
        message = (
            f"{path}: the dataset has no category_id {min(unknown_keys)}. Unless it is COCO JSON "
            "or has the 80 COCO classes, its classes are numbered in order, from 1."
        )
        if "0" in unknown_keys:
            message += " The category ids appear to be off by one."
        raise YoloError(message)
    if unknown_keys and all(key.isdecimal() for key in used_keys):
        _check_category_id_offset(set(map(int, used_keys)), class_ids, path)
    return class_ids


def _check_category_id_offset(used_ids: set[int], class_ids: IndexByKey, path: Path) -> None:
    """Reject shifted ids: most of them exist in the dataset, but each refers to another class."""
    unknown_id = min(category_id for category_id in used_ids if str(category_id) not in class_ids)
    for offset in (1, -1):
        if all(str(category_id + offset) in class_ids for category_id in used_ids):
            raise YoloError(
                f"{path}: the category ids are off by one: the dataset has no category_id "
                f"{unknown_id}, but all ids match with an offset of {offset:+}."
            )
    if 0 in used_ids and "0" not in class_ids:
        raise YoloError(
            f"{path}: the category ids are 0-based, but the dataset has no category_id 0. Use the "
            "dataset's category ids."
        )


def _check_unknown_keys(
    detection_counts: Counter[str], known_keys: IndexByKey, key_type: str, path: Path
) -> None:
    """Warn about images or classes that are not in the dataset. Raise if that is all of them."""
    unknown_keys = sorted(detection_counts.keys() - known_keys.keys())
    if not unknown_keys:
        return
    subject = f"{key_type} that are not in the dataset, such as {unknown_keys[0]!r}"
    if len(unknown_keys) == len(detection_counts):
        raise YoloError(f"{path}: all detections refer to {subject}. Check --data.")
    skipped_count = sum(detection_counts[key] for key in unknown_keys)
    log.warning("Skipped %d detections of %s.", skipped_count, subject)


def _check_values(values: np.ndarray, rows: list[DetectionRow]) -> None:
    """Validate the scores and coordinates [N, 5] of `rows`."""
    is_in_range = (abs(values) <= MAX_COORDINATE).all(axis=1)
    if not is_in_range.all():
        row_index = is_in_range.argmin()
        raise YoloError(
            f"{rows[row_index].source_location}: the score and coordinates must be finite and at "
            f"most {MAX_COORDINATE:,.0f} in magnitude, not {values[row_index].tolist()}"
        )
    is_inverted = (values[:, 3:] < values[:, 1:3]).any(axis=1)
    if is_inverted.any():
        log.warning(
            "%d boxes have x2 < x1 or y2 < y1, and count as false positives. The first is at %s",
            is_inverted.sum(),
            rows[is_inverted.argmax()].source_location,
        )
    min_score = values[:, 0].min() if rows else 0
    if min_score > MAX_EXPECTED_MIN_SCORE:
        log.warning(
            "The minimum score is %.2f, which reduces AP. Detect with --score 0.005 --every-class.",
            min_score,
        )


def _group_by_image(
    rows: list[DetectionRow],
    image_indices: IndexByKey,
    class_ids: IndexByKey,
    dataset: DetectionDataset,
) -> list[Detections]:
    values = np.array([row.values for row in rows]).reshape(-1, 5)
    _check_values(values, rows)
    row_image_indices = np.array([image_indices[row.image_key] for row in rows], int)
    row_class_ids = np.array([class_ids[row.class_key] for row in rows], int)

    order = np.lexsort((-values[:, 0], row_image_indices))  # by image, then by descending score
    values = values[order].astype(np.float32)
    row_class_ids = row_class_ids[order]
    offsets = np.searchsorted(row_image_indices[order], range(len(dataset.samples) + 1)).tolist()
    return [
        Detections(
            values[start:end, 1:],
            values[start:end, 0],
            row_class_ids[start:end],
            dataset.class_names,
            sample.image_size or (0, 0),
        )
        for sample, (start, end) in zip(dataset.samples, pairwise(offsets), strict=True)
    ]
