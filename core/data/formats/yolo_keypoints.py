"""Infers whether the long lines of YOLO text are polygons, or boxes followed by keypoints.

Both are a class id and normalized coordinates, so one line is usually ambiguous. The result is a
majority vote over the dataset.
"""

import random
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from ...utils.errors import YoloError
from ...utils.files import read_lines
from ..report import ValidationReport, parse_coordinate
from .records import MAX_FRACTION
from .yolo_text import MIN_POLYGON_VALUES, split_fields

MAX_SAMPLED_LINES = 500
MAX_CHECKED_EDGES = 64  # the intersection test is quadratic
BOX_TOLERANCE = 0.25  # how far a keypoint may lie outside its box, as a fraction of the box size
MAX_OUTLIER_RATIO = 3
MAJORITY = 0.8
MIN_TRIANGLE_VOTES = 4  # a thin triangle resembles a box with one keypoint


def detect_keypoints(paths: list[Path], report: ValidationReport) -> bool:
    """Return whether `paths` contain keypoints. If that is ambiguous, add an error to `report`."""
    lines = dict(islice(_iterate_long_lines(paths), MAX_SAMPLED_LINES))
    if not lines:
        return False
    has_keypoints = _classify_lines(list(lines.values()))
    location, values = min(lines.items(), key=lambda item: item[0])
    if has_keypoints is None:
        keypoint_count = (len(values) - 4) // 2
        report.errors.append(
            f"{location}: the {len(values)} coordinates can be a polygon, or a box followed by "
            f"{keypoint_count} keypoints. For keypoints, add `kpt_shape: [{keypoint_count}, 2]` to "
            "data.yaml. For polygons, repeat the first vertex at the end of each line."
        )
    elif has_keypoints:
        report.info_messages.append(
            f"Lines such as {location} are read as a box followed by keypoints."
        )
    return bool(has_keypoints)


def _iterate_long_lines(paths: list[Path]) -> Iterator[tuple[str, np.ndarray]]:
    """Yield locations and coordinates. Skip malformed lines, which the reader reports."""
    # Consecutive files are often video frames, whose votes are correlated.
    for path in random.Random(0).sample(paths, len(paths)):
        try:
            lines = read_lines(path)
        except YoloError:
            continue
        for line_number, line in lines:
            fields = split_fields(line)[1:]
            if len(fields) < MIN_POLYGON_VALUES:
                continue
            try:
                values = np.array([parse_coordinate(field) for field in fields])
            except ValueError:
                continue
            is_point_list = len(values) % 2 == 0 and np.abs(values).max() <= MAX_FRACTION
            if is_point_list or _has_visibility_flags(values):
                yield f"{path}:{line_number}", values


def _classify_lines(lines: list[np.ndarray]) -> bool | None:
    """Return True for keypoints, False for polygons, and None if `lines` are ambiguous."""
    if len({len(values) for values in lines}) > 1:
        # The keypoint count is normally fixed, so only positive evidence outweighs this.
        return all(map(_is_valid_pose, lines)) and not all(map(_is_valid_polygon, lines))
    if np.mean([_is_typical_polygon(values) for values in lines]) >= MAJORITY:
        return False
    keypoint_votes = 0
    polygon_votes = 0
    for values in lines:
        is_plausible_polygon = _is_valid_polygon(values) and not _has_outlier_vertex(values)
        if not _is_valid_pose(values):
            polygon_votes += is_plausible_polygon
        elif not is_plausible_polygon or _is_self_intersecting(values):
            keypoint_votes += 1
    vote_count = keypoint_votes + polygon_votes
    if polygon_votes > MAJORITY * vote_count:
        return False
    if len(lines[0]) == MIN_POLYGON_VALUES and keypoint_votes < MIN_TRIANGLE_VOTES:
        return None
    # A few self-intersecting polygons occur in any dataset.
    if keypoint_votes >= MAJORITY * vote_count and keypoint_votes >= (1 - MAJORITY) * len(lines):
        return True
    return None


def _has_visibility_flags(values: np.ndarray) -> bool:
    """Whether the box is followed by (x, y, visibility) triples."""
    is_box = values[:4].max() <= MAX_FRACTION and values[2:4].min() > 0
    return bool(is_box and len(values) % 3 == 1 and np.isin(values[6::3], (-1, 0, 1, 2)).all())


def _is_valid_pose(values: np.ndarray) -> bool:
    """Whether the first four values are a box in the image that contains the other points."""
    if _has_visibility_flags(values):
        return True
    center, size = values[:2], values[2:4]
    keypoints = values[4:].reshape(-1, 2)
    visible = keypoints[(keypoints > 0).any(axis=1)]  # a missing one is (0, 0) or (-1, -1)
    overhang = np.abs(center - 0.5) + size / 2 - 0.5
    is_in_image = (size > 0).all() and (overhang <= 0.1 * size).all()
    return bool(is_in_image and (np.abs(visible - center) <= (0.5 + BOX_TOLERANCE) * size).all())


def _is_valid_polygon(values: np.ndarray) -> bool:
    """Whether the values are points, without the markers of missing keypoints."""
    if len(values) % 2 or values.min() <= -1 or values.max() > MAX_FRACTION:
        return False
    origin_count = (values.reshape(-1, 2) == 0).all(axis=1).sum()
    return bool(origin_count <= 2)


def _is_typical_polygon(values: np.ndarray) -> bool:
    """Whether `values` have a regularity that a box and keypoints have only by coincidence."""
    if not _is_valid_polygon(values):
        return False
    points = values.reshape(-1, 2)
    if len(points) == 3:  # two axis-aligned edges meet at the second vertex
        return bool((points[[0, 2]] == points[1]).any(axis=1).all())
    if (points[0] == points[-1]).all():  # closed
        return True
    if len(points) == 4:  # an oriented box is a parallelogram, even if normalized
        skew = np.linalg.norm(points[0] + points[2] - points[1] - points[3])
        return bool(skew <= 0.1 * np.linalg.norm(points[0] - points[2]))
    edges = np.roll(points, -1, axis=0) - points
    cross_products = _compute_cross_product(edges, np.roll(edges, -1, axis=0))
    is_convex = (cross_products >= -1e-9).all() or (cross_products <= 1e-9).all()
    if len(points) < 5 or _is_self_intersecting(values):
        return False
    # In a contour, the edges at the second vertex are no longer than the others.
    lengths = np.linalg.norm(edges, axis=1)
    is_evenly_spaced = len(points) > 7 and lengths[:2].max() <= 1.5 * lengths[2:].max()
    return bool(is_convex or is_evenly_spaced)


def _has_outlier_vertex(values: np.ndarray) -> bool:
    """A box's (width, height), read as the second vertex, usually lies far from the others."""
    points = values.reshape(-1, 2)
    extent = np.linalg.norm(np.ptp(np.delete(points, 1, axis=0), axis=0))
    return bool(np.linalg.norm(points[1] - points[0]) > MAX_OUTLIER_RATIO * extent)


def _is_self_intersecting(values: np.ndarray) -> bool:
    points = values.reshape(-1, 2)
    starts = points[:MAX_CHECKED_EDGES]
    ends = np.roll(points, -1, axis=0)[:MAX_CHECKED_EDGES]
    directions = (ends - starts)[:, None]
    start_sides = _compute_cross_product(directions, starts[None] - starts[:, None])
    end_sides = _compute_cross_product(directions, ends[None] - starts[:, None])
    straddles = start_sides * end_sides < -1e-18  # [i, j]: edge j crosses the line through edge i
    return bool((straddles & straddles.T).any())


def _compute_cross_product(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0]
