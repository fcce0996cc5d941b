"""Validating image files: their integrity, their sizes, and exact duplicates."""

import hashlib
import os
from collections.abc import Collection
from itertools import batched, chain
from pathlib import Path

from tqdm import tqdm

from ...utils.errors import YoloError
from ...utils.parallel import prefetch_map
from ..image_io import ImageSize, read_image_size, read_thumbnail
from .image_info_cache import ImageInfo, get_file_fingerprint, read_cached_info, write_cached_info

IMAGES_PER_TASK = 16


def read_image_sizes(image_paths: list[Path], decode: bool) -> dict[Path, ImageSize | YoloError]:
    """Return the width and height of each image, or the error that reading it raised.

    Args:
        image_paths: The image files.
        decode: Whether to check each file's integrity, instead of reading only its header. A file
            that has been decoded successfully is not decoded again until it changes.
    """
    results = _check_images(image_paths, decode).items()
    return {path: info.size if isinstance(info, ImageInfo) else info for path, info in results}


def read_thumbnails(image_paths: list[Path]) -> dict[Path, bytes]:
    """Return the thumbnail of each decodable image. It shares the cache of `read_image_sizes`."""
    results = _check_images(image_paths, decode=True).items()
    return {path: info.thumbnail for path, info in results if isinstance(info, ImageInfo)}


def find_duplicate_images(
    query_paths: Collection[Path],
    reference_paths: Collection[Path],
    digest_cache: dict[str, bytes] | None = None,
) -> dict[Path, Path]:
    """Map each of `query_paths` to a file of `reference_paths` with the same bytes, if any.

    Calls that share a `digest_cache` read each file only once.
    """
    digest_cache = {} if digest_cache is None else digest_cache
    all_paths = {*query_paths, *reference_paths}
    file_sizes = {path: os.path.getsize(path) for path in all_paths if os.path.isfile(path)}
    # Only files of equal size can be duplicates, so few files are read.
    query_sizes = {file_sizes.get(path) for path in query_paths}
    reference_sizes = {file_sizes.get(path) for path in reference_paths}
    common_sizes = (query_sizes & reference_sizes) - {None}

    def compute_digests(paths: Collection[Path]) -> dict[Path, bytes]:
        candidate_paths = {path for path in paths if file_sizes.get(path) in common_sizes}
        return {
            path: _compute_file_digest(path, digest_cache)
            for path in sorted(candidate_paths, key=str)
        }

    references = {digest: path for path, digest in compute_digests(reference_paths).items()}
    query_digests = compute_digests(query_paths).items()
    return {path: references[digest] for path, digest in query_digests if digest in references}


def _compute_file_digest(path: Path, digest_cache: dict[str, bytes]) -> bytes:
    fingerprint = get_file_fingerprint(path)
    if fingerprint not in digest_cache:
        digest_cache[fingerprint] = hashlib.sha256(path.read_bytes()).digest()
    return digest_cache[fingerprint]


def _check_images(image_paths: list[Path], decode: bool) -> dict[Path, ImageInfo | YoloError]:
    fingerprints = {path: get_file_fingerprint(path) for path in image_paths}
    cached_results = read_cached_info(fingerprints)
    uncached_paths = [path for path in image_paths if path not in cached_results]

    def check_batch(paths: tuple[Path, ...]) -> list[ImageInfo | YoloError]:
        return [_check_image(path, decode) for path in paths]

    batches = batched(uncached_paths, IMAGES_PER_TASK, strict=False)
    results = chain.from_iterable(prefetch_map(check_batch, batches))
    progress = tqdm(results, "Checking images", len(uncached_paths), leave=False, disable=None)
    new_results = dict(zip(uncached_paths, progress, strict=True))
    if decode and new_results:
        info_by_fingerprint = {
            fingerprints[path]: info
            for path, info in new_results.items()
            if isinstance(info, ImageInfo)
        }
        write_cached_info(info_by_fingerprint)
    return {**cached_results, **new_results}


def _check_image(image_path: Path, decode: bool) -> ImageInfo | YoloError:
    try:
        if decode:
            image_size, thumbnail = read_thumbnail(image_path)
            return ImageInfo(image_size, thumbnail)
        return ImageInfo(read_image_size(image_path), thumbnail=b"")
    except YoloError as error:
        return YoloError(str(error))  # drops the traceback, which references the decoded pixels
