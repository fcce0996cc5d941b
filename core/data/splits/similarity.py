"""Finding the pairs of similar images, in O(n log n) time.

Descriptors are integers whose dot products are exact in float32, so no result depends on the
machine's order of summation.
"""

import zlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

DESCRIPTOR_NORM = 4000  # its square is under 2**24
MAX_UNIFORM_RANGE = 2  # gray levels; such a thumbnail is similar to nothing
CHUNK_SIZE = 4096
TREE_COUNT = 6
LEAF_SIZE = 384
NEIGHBOR_COUNT = 4

# Unrelated images score about 0.1, a pan by 2% of the width 0.9, and a re-encoded copy 0.99.
MIN_SIMILARITY = 0.75
# Images that are adjacent in name order need less evidence, and less again among similar pairs.
MIN_ADJACENT_SIMILARITY = 0.55
MAX_ADJACENT_OFFSET = 3
MIN_SEQUENCE_SIMILARITY = 0.2
MIN_SEQUENCE_MEDIAN = 0.35
SEQUENCE_RADIUS = 4


class SimilarPair(NamedTuple):
    first: int
    second: int
    similarity: float
    is_near_duplicate: bool  # if not, the pair only helps to order the frames of a group


def compute_descriptors(thumbnails: np.ndarray) -> np.ndarray:
    """Return int16 descriptors [N, D] of uint8 `thumbnails` [N, S, S].

    A descriptor is the normalized gradient, which ignores brightness and contrast. Its square root
    keeps one strong edge, such as a horizon, from making unrelated images similar.
    """
    count, size, _ = thumbnails.shape
    descriptors = np.zeros((count, 2 * size * (size - 1)), np.int16)
    for start in range(0, count, CHUNK_SIZE):
        chunk = thumbnails[start : start + CHUNK_SIZE].astype(np.int32)
        gradients = np.hstack(
            [np.diff(chunk, axis=axis).reshape(len(chunk), -1) for axis in (1, 2)]
        )
        gradients[np.ptp(chunk, axis=(1, 2)) <= MAX_UNIFORM_RANGE] = 0
        magnitudes = np.abs(gradients)
        totals = np.maximum(magnitudes.sum(axis=1, keepdims=True), 1)
        normalized = np.sign(gradients) * np.sqrt(magnitudes / totals)
        descriptors[start : start + CHUNK_SIZE] = np.rint(DESCRIPTOR_NORM * normalized)
    return descriptors


def compute_similarity(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the cosine similarity of descriptors [..., D], which are broadcast together."""
    return np.einsum("...d,...d->...", first, second, dtype=np.int32) / DESCRIPTOR_NORM**2


def find_similar_pairs(descriptors: np.ndarray, source_ids: np.ndarray) -> Iterator[SimilarPair]:
    """Yield O(N) pairs of indices that connect the similar images. A pair may be repeated.

    `descriptors` [N, D] are in name order. Images with equal `source_ids` [N] are known copies,
    which must not displace an image's other neighbors.
    """
    yield from _find_adjacent_pairs(descriptors)
    indices = np.flatnonzero(descriptors.any(axis=1))
    if len(indices) < 2:
        return
    for tree_index in range(TREE_COUNT if len(indices) > LEAF_SIZE else 1):
        for leaf in _partition_by_projection(descriptors, indices, tree_index):
            yield from _find_leaf_pairs(descriptors, source_ids, leaf)


def _find_adjacent_pairs(descriptors: np.ndarray) -> Iterator[SimilarPair]:
    for offset in range(1, min(MAX_ADJACENT_OFFSET + 1, len(descriptors))):
        similarities = compute_similarity(descriptors[:-offset], descriptors[offset:])
        is_similar = similarities >= MIN_ADJACENT_SIMILARITY
        if offset == 1:
            # Fast motion lowers the similarity of a few consecutive frames of a video.
            padded = np.pad(similarities, SEQUENCE_RADIUS, mode="reflect")
            windows = np.lib.stride_tricks.sliding_window_view(padded, 2 * SEQUENCE_RADIUS + 1)
            is_sequence = np.median(windows, axis=1) >= MIN_SEQUENCE_MEDIAN
            # A cut between two videos lowers that of one pair only.
            flanking = np.minimum(windows[:, SEQUENCE_RADIUS - 1], windows[:, SEQUENCE_RADIUS + 1])
            min_similarities = np.maximum(MIN_SEQUENCE_SIMILARITY, flanking / 2)
            is_similar |= is_sequence & (similarities >= min_similarities)
        for index in np.flatnonzero(is_similar).tolist():
            yield SimilarPair(index, index + offset, float(similarities[index]), True)


def _partition_by_projection(
    descriptors: np.ndarray, indices: np.ndarray, tree_index: int
) -> Iterator[np.ndarray]:
    """Yield the leaves of a random projection tree. Similar images tend to share a leaf."""
    if len(indices) <= LEAF_SIZE:
        yield np.sort(indices)
        return
    # A checksum, as NumPy's random streams may change between releases.
    checksum = zlib.crc32(f"{tree_index} {indices[0]} {len(indices)}".encode())
    first_pivot = checksum % len(indices)
    second_pivot = (first_pivot + len(indices) // 2) % len(indices)
    direction = descriptors[indices[first_pivot]] - descriptors[indices[second_pivot]]
    chunks = np.split(indices, range(CHUNK_SIZE, len(indices), CHUNK_SIZE))
    projections = np.concatenate(
        [compute_similarity(descriptors[chunk], direction) for chunk in chunks]
    )
    for half in np.array_split(indices[np.argsort(projections, kind="stable")], 2):
        yield from _partition_by_projection(descriptors, half, tree_index)


def _find_leaf_pairs(
    descriptors: np.ndarray, source_ids: np.ndarray, leaf: np.ndarray
) -> Iterator[SimilarPair]:
    vectors = descriptors[leaf].astype(np.float32)
    products = vectors @ vectors.T
    products[source_ids[leaf, None] == source_ids[leaf]] = 0
    min_product = MIN_ADJACENT_SIMILARITY * DESCRIPTOR_NORM**2
    rows = np.flatnonzero(products.max(axis=1) >= min_product)
    products = products[rows]
    # Nearest neighbors alone would leave two dense clusters of one scene unconnected.
    columns = (products >= MIN_SIMILARITY * DESCRIPTOR_NORM**2).argmax(axis=1)
    for _ in range(1 + NEIGHBOR_COUNT):
        selected = np.arange(len(rows)), columns
        pairs = zip(
            leaf[rows].tolist(), leaf[columns].tolist(), products[selected].tolist(), strict=True
        )
        for first, second, product in pairs:
            if product >= min_product:
                similarity = product / DESCRIPTOR_NORM**2
                yield SimilarPair(first, second, similarity, similarity >= MIN_SIMILARITY)
        products[selected] = 0
        columns = products.argmax(axis=1)
