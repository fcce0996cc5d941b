"""A cache of training images: decoded ones in memory, and downscaled large ones on disk."""

import os
import tempfile
import threading
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...utils.opencv import cv2
from ..detection_dataset import Sample
from ..image_io import MIN_REDUCED_DECODE_SIZE, ImageSize, decode_image, read_image
from .augmentation import Example

MAX_MEMORY_BYTES = 2**30
MAX_DISK_BYTES = 2**33
RESOLUTION_MARGIN = 1.5  # a downscaled image's long edge over the input size, to allow zooming in
JPEG_QUALITY = 95


class _ByteRange(NamedTuple):
    offset: int
    length: int


class ImageCache:
    """Loads samples as examples. It is thread-safe.

    A hit and a miss return the same pixels, so a resumed run gets the same batches.
    """

    def __init__(self, input_size: int) -> None:
        self._downscaled_long_edge = round(RESOLUTION_MARGIN * input_size)
        self._lock = threading.Lock()
        self._images: dict[Path, np.ndarray] = {}
        self._memory_bytes = 0
        self._disk_file = tempfile.TemporaryFile()  # noqa: SIM115
        self._disk_ranges: dict[Path, _ByteRange] = {}

    def __call__(self, sample: Sample) -> Example:
        """Return the decoded image of `sample`, with the boxes scaled to its size."""
        assert sample.image_size
        image = self._load_image(sample.image_path, sample.image_size)
        height, width = image.shape[:2]
        box_scale = np.tile(np.divide((width, height), sample.image_size), 2).astype(np.float32)
        return Example(image, sample.boxes * box_scale, sample.class_ids, sample.difficult)

    def _load_image(self, image_path: Path, image_size: ImageSize) -> np.ndarray:
        image = self._images.get(image_path)
        if image is not None:
            return image
        if max(image_size) > max(2 * self._downscaled_long_edge, MIN_REDUCED_DECODE_SIZE):
            jpeg = np.frombuffer(self._load_downscaled_jpeg(image_path), np.uint8)
            image = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB))
        else:
            image = read_image(image_path)
        with self._lock:
            if self._memory_bytes + image.nbytes <= MAX_MEMORY_BYTES:
                self._images[image_path] = image
                self._memory_bytes += image.nbytes
        return image

    def _load_downscaled_jpeg(self, image_path: Path) -> bytes:
        byte_range = self._disk_ranges.get(image_path)
        if byte_range is not None:
            with self._lock:
                self._disk_file.seek(byte_range.offset)
                return self._disk_file.read(byte_range.length)

        jpeg = _encode_downscaled_jpeg(image_path, self._downscaled_long_edge)
        with self._lock:
            offset = self._disk_file.seek(0, os.SEEK_END)
            if offset < MAX_DISK_BYTES:
                length = self._disk_file.write(jpeg)
                self._disk_ranges[image_path] = _ByteRange(offset, length)
        return jpeg


def _encode_downscaled_jpeg(image_path: Path, long_edge: int) -> bytes:
    with decode_image(image_path, long_edge) as (image, image_size):
        width, height = (max(1, round(edge * long_edge / max(image_size))) for edge in image_size)
        image = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
    _, jpeg = cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])
    return jpeg.tobytes()
