"""Grouping images that are copies of one another or frames of one video."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...utils.files import get_natural_sort_key
from ..image_io import THUMBNAIL_SIZE
from ..validation.images import read_thumbnails
from .similarity import compute_descriptors, find_similar_pairs

MAX_NEIGHBORS = 8  # kept for each source


@dataclass(frozen=True)
class SimilarityGraph:
    """A node is a source: an image with its exact and Roboflow copies. Nodes are in name order."""

    sources: list[list[Path]]
    descriptors: np.ndarray  # [source, D], of each source's first image
    neighbors: list[dict[int, float]]  # similarity by source of the same group, in descending order
    groups: list[list[int]]  # the connected components, each in name order


class DisjointSets:
    """Union-find over the integers from 0 to `count` - 1."""

    def __init__(self, count: int) -> None:
        self._parents = list(range(count))

    def find_root(self, index: int) -> int:
        parents = self._parents
        while parents[index] != index:
            parents[index] = parents[parents[index]]
            index = parents[index]
        return index

    def merge_sets(self, first: int, second: int) -> None:
        self._parents[self.find_root(second)] = self.find_root(first)

    def list_sets(self) -> list[list[int]]:
        """Return each set in ascending order, sorted by their first elements."""
        members = defaultdict(list)
        for index in range(len(self._parents)):
            members[self.find_root(index)].append(index)
        return list(members.values())


def build_similarity_graph(image_paths: Iterable[Path]) -> SimilarityGraph:
    """Group images by content. An image that cannot be decoded is grouped by its name only."""
    paths = sorted(set(image_paths), key=get_natural_sort_key)
    thumbnails = read_thumbnails(paths)
    sources = _group_copies(paths, thumbnails)
    source_ids = np.zeros(len(paths), int)
    for source_id, indices in enumerate(sources):
        source_ids[indices] = source_id

    blank = bytes(THUMBNAIL_SIZE**2)
    pixels = np.frombuffer(b"".join(thumbnails.get(path, blank) for path in paths), np.uint8)
    descriptors = compute_descriptors(pixels.reshape(-1, THUMBNAIL_SIZE, THUMBNAIL_SIZE))
    components = DisjointSets(len(sources))
    neighbors: list[dict[int, float]] = [{} for _ in sources]
    source_id_list = source_ids.tolist()
    for pair in find_similar_pairs(descriptors, source_ids):
        first, second = source_id_list[pair.first], source_id_list[pair.second]
        if pair.is_near_duplicate:
            components.merge_sets(first, second)
        if first != second and pair.similarity > neighbors[first].get(second, 0):
            neighbors[first][second] = neighbors[second][first] = pair.similarity
            if len(neighbors[first]) > 2 * MAX_NEIGHBORS:  # bounds memory for a fixed camera
                neighbors[first] = _select_nearest(neighbors[first])
    roots = [components.find_root(source_id) for source_id in range(len(sources))]
    for source_id, root in enumerate(roots):
        in_group = {key: value for key, value in neighbors[source_id].items() if roots[key] == root}
        neighbors[source_id] = _select_nearest(in_group)
    return SimilarityGraph(
        sources=[[paths[index] for index in indices] for indices in sources],
        descriptors=descriptors[[indices[0] for indices in sources]],
        neighbors=neighbors,
        groups=components.list_sets(),
    )


def get_original_path(image_path: Path) -> Path:
    """Return ORIGINAL for a Roboflow copy named ORIGINAL.rf.HASH.jpg, else `image_path`."""
    name, marker, _ = image_path.name.partition(".rf.")
    return image_path.parent / name if marker else image_path


def _select_nearest(similarities: dict[int, float]) -> dict[int, float]:
    return dict(sorted(similarities.items(), key=lambda item: -item[1])[:MAX_NEIGHBORS])


def _group_copies(paths: list[Path], thumbnails: dict[Path, bytes]) -> list[list[int]]:
    thumbnail_counts = Counter(thumbnails.values())
    copies = DisjointSets(len(paths))
    first_indices: dict[Path | bytes, int] = {}
    for index, path in enumerate(paths):
        keys: list[Path | bytes] = [get_original_path(path)]
        # Only a file with a repeated thumbnail can be an exact copy, so few files are read.
        if path in thumbnails and thumbnail_counts[thumbnails[path]] > 1:
            keys.append(hashlib.sha256(path.read_bytes()).digest())
        for key in keys:
            copies.merge_sets(first_indices.setdefault(key, index), index)
    return copies.list_sets()
