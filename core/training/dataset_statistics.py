"""Measurements of a dataset, for the automatic settings."""

from itertools import chain, zip_longest

import numpy as np

from ..data.box_sizes import compute_box_sizes
from ..data.detection_dataset import DetectionDataset, Sample
from ..data.image_io import decode_image
from ..structures.model_config import ModelConfig
from ..utils.opencv import cv2
from ..utils.parallel import prefetch_map

MAX_BOXES_PER_IMAGE = 6
CANDIDATES_PER_SAMPLE = 100  # bounds the time of `select_balanced_samples` on a large dataset

MAX_OUTLIER_BOXES = 5  # so few boxes may be annotation errors, and must not determine a setting
MAX_OUTLIER_FRACTION = 0.25
OUTLIER_SIZE_RATIO = 0.5

FLIP_TEST_IMAGE_COUNT = 300
FLIP_TEST_IMAGE_SIZE = 256
THUMBNAIL_SIZE = 16
MIN_BOXES_PER_CLASS = 5
MIN_CONFUSED_FRACTION = 0.3
MIN_CONFUSED_COUNT = 4
SAME_IMAGE_PENALTY = 9  # exceeds the range of a cosine similarity


def compute_box_size_quantiles(
    dataset: DetectionDataset, model_config: ModelConfig, *quantiles: float
) -> list[float]:
    """Return quantiles of the square root of box area, in input pixels, with equal class weights.

    In a class of at most MAX_OUTLIER_BOXES boxes, each box has the weight of one box of the most
    frequent class instead. Outliers at the small end have no weight.
    """
    class_ids = np.concatenate([sample.class_ids[~sample.difficult] for sample in dataset.samples])
    sizes = np.sqrt(compute_box_sizes(dataset.samples, model_config).prod(axis=1))
    is_inlier = sizes >= _compute_outlier_threshold(sizes)
    class_ids = class_ids[is_inlier]
    sizes = sizes[is_inlier]
    box_counts = np.bincount(class_ids)[class_ids]
    weights = 1 / np.where(box_counts > MAX_OUTLIER_BOXES, box_counts, box_counts.max())
    # The median of two classes is a tie. Resolve it to the smaller boxes, not by rounding error.
    levels = np.subtract(quantiles, 1e-9)
    return np.quantile(sizes, levels, weights=weights, method="inverted_cdf").tolist()


def _compute_outlier_threshold(sizes: np.ndarray) -> float:
    """Return the size below which a box is one of a few that are far smaller than all others."""
    max_outlier_count = min(MAX_OUTLIER_BOXES, int(MAX_OUTLIER_FRACTION * len(sizes)))
    return OUTLIER_SIZE_RATIO * float(np.sort(sizes)[max_outlier_count])


def find_flip_sensitive_classes(dataset: DetectionDataset) -> tuple[str, str] | None:
    """Return a class, and another that its mirror image resembles, as with left and right arrows.

    A nearest-neighbor classifier on thumbnails of the boxes runs with and without a horizontal
    flip. The result is the first pair of classes that the flip causes it to confuse, or None.
    """
    class_count = len(dataset.class_names)
    samples = select_balanced_samples(dataset, FLIP_TEST_IMAGE_COUNT)
    pairs_by_image = list(prefetch_map(_extract_thumbnails, samples))
    if class_count < 2 or sum(map(bool, pairs_by_image)) < 2:
        return None
    pairs = list(chain.from_iterable(pairs_by_image))
    class_ids = np.array([class_id for class_id, _ in pairs])
    thumbnails = np.array([thumbnail for _, thumbnail in pairs])
    image_indices = np.repeat(range(len(pairs_by_image)), list(map(len, pairs_by_image)))

    neighbors = _find_nearest_neighbors(thumbnails, thumbnails, image_indices)
    flipped_neighbors = _find_nearest_neighbors(thumbnails[:, :, ::-1], thumbnails, image_indices)
    for class_id in np.flatnonzero(np.bincount(class_ids) >= MIN_BOXES_PER_CLASS):
        is_in_class = class_ids == class_id
        votes = np.bincount(class_ids[neighbors[is_in_class]], minlength=class_count)
        flipped_votes = np.bincount(
            class_ids[flipped_neighbors[is_in_class]], minlength=class_count
        )
        added_votes = flipped_votes - votes
        added_votes[class_id] = 0
        if added_votes.max() >= max(MIN_CONFUSED_FRACTION * is_in_class.sum(), MIN_CONFUSED_COUNT):
            return dataset.class_names[class_id], dataset.class_names[added_votes.argmax()]
    return None


def _extract_thumbnails(sample: Sample) -> list[tuple[int, np.ndarray]]:
    """Return the class id and a thumbnail [THUMBNAIL_SIZE, THUMBNAIL_SIZE, 3] of some boxes."""
    pairs = []
    with decode_image(sample.image_path, FLIP_TEST_IMAGE_SIZE) as (image, original_size):
        boxes = sample.boxes * (image.shape[1] / original_size[0])
        for box_index in select_box_indices(sample):
            x1, y1, x2, y2 = boxes[box_index].astype(int)
            crop = image[y1 : y2 + 1, x1 : x2 + 1]
            if crop.size:
                shape = (THUMBNAIL_SIZE, THUMBNAIL_SIZE)
                thumbnail = cv2.resize(crop, shape, interpolation=cv2.INTER_AREA)
                pairs.append((sample.class_ids[box_index], thumbnail))
    return pairs


def _find_nearest_neighbors(
    queries: np.ndarray, references: np.ndarray, image_indices: np.ndarray
) -> np.ndarray:
    """Return, for each query, the index of the most similar reference from another image."""
    similarity = _compute_features(queries) @ _compute_features(references).T
    is_same_image = image_indices[:, np.newaxis] == image_indices
    return (similarity - SAME_IMAGE_PENALTY * is_same_image).argmax(axis=1)


def _compute_features(thumbnails: np.ndarray) -> np.ndarray:
    """Return one zero-mean unit vector per thumbnail."""
    centered = thumbnails - thumbnails.mean(axis=(1, 2), keepdims=True)
    vectors = centered.reshape(len(thumbnails), -1)
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-6)


def select_balanced_samples(dataset: DetectionDataset, max_count: int) -> list[Sample]:
    """Return up to `max_count` images with boxes, taken from the classes in round-robin order."""
    shuffled_indices = np.random.default_rng(0).permutation(len(dataset.samples))
    samples_by_class: list[list[Sample]] = [[] for _ in dataset.class_names]
    for index in shuffled_indices[: CANDIDATES_PER_SAMPLE * max_count]:
        sample = dataset.samples[index]
        for class_id in np.unique(sample.class_ids[~sample.difficult]):
            samples_by_class[class_id].append(sample)
    rounds = zip_longest(*(samples[:max_count] for samples in samples_by_class))
    interleaved_samples = filter(None, chain.from_iterable(rounds))
    return list(dict.fromkeys(interleaved_samples))[:max_count]


def select_box_indices(sample: Sample) -> list[int]:
    """Return up to MAX_BOXES_PER_IMAGE non-difficult boxes, from the image's rarest classes."""
    box_indices = np.flatnonzero(~sample.difficult)
    class_frequencies = np.bincount(sample.class_ids)[sample.class_ids[box_indices]]
    order = np.argsort(class_frequencies, kind="stable")
    return box_indices[order][:MAX_BOXES_PER_IMAGE].tolist()
