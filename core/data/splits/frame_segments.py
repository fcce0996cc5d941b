"""Dividing a group of video frames that is too large to hold out entirely."""

import heapq
from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np

from .near_duplicates import SimilarityGraph
from .similarity import MIN_ADJACENT_SIMILARITY, compute_similarity

MIN_GAP = 3  # frames excluded on each side of a validation segment
MIN_GAP_FRACTION = 1 / 8  # of the segment's length, as thumbnails hardly show small objects
MIN_ORDER_GAIN = 0.02  # in mean similarity, for the content order to replace the name order

_ROOT = -1  # the parent of each tree of a forest


@dataclass(frozen=True)
class FrameSequence:
    frames: list[int]  # source ids, in temporal order as far as it is known
    min_similarity: float  # less is explained by the background that all frames share


def order_frames(graph: SimilarityGraph, group: list[int]) -> FrameSequence:
    """Use the name order of `group`, unless its content shows that the names are arbitrary."""
    content_order = _traverse_by_similarity(graph, group)
    baseline = _compute_mean_similarity(graph, group, offset=max(1, len(group) // 2))
    name_gain = _compute_mean_similarity(graph, group, offset=1) - baseline
    content_gain = _compute_mean_similarity(graph, content_order, offset=1) - baseline
    is_shuffled = content_gain > max(2 * name_gain, name_gain + MIN_ORDER_GAIN)
    min_similarity = max(MIN_ADJACENT_SIMILARITY, baseline + (1 - baseline) / 4)
    return FrameSequence(content_order if is_shuffled else group, min_similarity)


def find_boundary_frames(
    graph: SimilarityGraph, sequence: FrameSequence, validation: set[int]
) -> list[int]:
    """Return the other frames that adjoin or resemble the `validation` frames, nearest first."""
    frames = sequence.frames
    distances: list[tuple[int, int]] = []
    is_validation = [False, *(frame in validation for frame in frames), False]
    for start, stop in np.flatnonzero(np.diff(is_validation)).reshape(-1, 2).tolist():
        length = stop - start
        min_gap = max(MIN_GAP, round(MIN_GAP_FRACTION * length))
        max_gap = max(min_gap, length)
        before = frames[max(0, start - max_gap) : start][::-1]
        after = frames[stop : stop + max_gap]
        for edge, outside in [(frames[start], before), (frames[stop - 1], after)]:
            similarities = compute_similarity(graph.descriptors[outside], graph.descriptors[edge])
            for distance, frame in enumerate(outside):
                if distance >= min_gap and similarities[distance] < sequence.min_similarity:
                    break
                distances.append((distance, frame))
    # A re-encoded copy, or a scene that recurs, can be anywhere in the sequence.
    for frame in frames:
        for rank, (neighbor, similarity) in enumerate(graph.neighbors[frame].items()):
            crosses_split = (frame in validation) != (neighbor in validation)
            if crosses_split and similarity >= sequence.min_similarity:
                distances.append((rank, neighbor if frame in validation else frame))
    return list(dict.fromkeys(frame for _, frame in sorted(distances) if frame not in validation))


def _compute_mean_similarity(graph: SimilarityGraph, frames: list[int], offset: int) -> float:
    """Return the mean similarity of the frames that are `offset` positions apart."""
    descriptors = graph.descriptors[frames]
    return float(np.mean(compute_similarity(descriptors[:-offset], descriptors[offset:])))


def _traverse_by_similarity(graph: SimilarityGraph, group: list[int]) -> list[int]:
    """Return the preorder of the maximum spanning forest, in which a video is nearly a path."""
    parents: dict[int, int] = {}  # in the order of Prim's algorithm
    queue = [(0.0, frame, _ROOT) for frame in group]
    while queue:
        _, frame, parent = heapq.heappop(queue)
        if frame not in parents:
            parents[frame] = parent
            for neighbor, similarity in graph.neighbors[frame].items():
                if neighbor not in parents:
                    heapq.heappush(queue, (-similarity, neighbor, frame))
    subtree_sizes = Counter(group)
    children = defaultdict(list)
    for frame, parent in reversed(parents.items()):
        subtree_sizes[parent] += subtree_sizes[frame]
        children[parent].append(frame)

    order = []
    stack = [_ROOT]
    while stack:
        order.append(stack.pop())
        # Small branches are visited first, so that they stay adjacent to the frame they resemble.
        stack += sorted(children[order[-1]], key=lambda child: -subtree_sizes[child])
    return order[1:]
