"""The inputs of a detector: one image, a batch, an iterable, a directory, a glob or a video."""

import glob
import os
import weakref
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from ..data.image_io import find_images, is_image_path, read_image
from ..utils.errors import YoloError
from ..utils.files import get_natural_sort_key
from .image_argument import convert_to_array, is_array_like, normalize_image, reject_url

if TYPE_CHECKING:
    from .video.source import Frame, VideoSource

VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".ts", ".wmv")
GLOB_CHARACTERS = "*?["

type PathSortKey = Callable[[Path], Any]


@dataclass(frozen=True)
class SourceImage:
    """One image of a source, and its origin.

    Attributes:
        data: The image in any supported type, or the batch that contains it.
        batch_index: The index of the image if `data` is a batch.
        video_path: The video file that the image is a frame of.
        frame_index: The 0-based index of the frame.
        frame: The frame, with its timestamp and audio.
    """

    data: Any
    batch_index: int | None = None
    video_path: Path | None = None
    frame_index: int | None = None
    frame: Frame | None = None


@dataclass(frozen=True)
class ImageSequence:
    """The images of a source, which can be iterated once.

    Attributes:
        images: In order.
        image_count: Their approximate number, or None if it is unknown.
        is_live: Whether they come from a camera or a stream.
        fps: The frame rate of a video, otherwise None.
    """

    images: Iterable[SourceImage]
    image_count: int | None
    is_live: bool = False
    fps: float | None = None

    @classmethod
    def from_images(cls, images: Iterable[Any]) -> ImageSequence:
        image_count = len(images) if isinstance(images, list | tuple) else None
        return cls(map(SourceImage, images), image_count)

    @classmethod
    def from_video(cls, video: VideoSource) -> ImageSequence:
        images = (
            SourceImage(frame.image, video_path=video.path, frame_index=index, frame=frame)
            for index, frame in enumerate(video.read_frames())
        )
        return cls(images, video.frame_count, video.is_live, video.fps)


def expand_source(source: Any, sort_key: PathSortKey | None = None) -> ImageSequence | None:
    """Return the images of a source that may have several, or None if it is one image.

    Args:
        source: Any source that `Detector` accepts.
        sort_key: Orders the files of a directory or a glob. By default, they are sorted by name.
    """
    if isinstance(source, str | os.PathLike):
        return _expand_path(os.fsdecode(source), sort_key)
    if is_array_like(source):
        return _expand_array(source)
    is_encoded_image = isinstance(source, bytes | bytearray | memoryview) or hasattr(source, "read")
    if isinstance(source, Iterable) and not is_encoded_image and not isinstance(source, Mapping):
        return ImageSequence.from_images(source)
    return None


def expand_video_source(source: Any) -> ImageSequence:
    """Like `expand_source`, but also accept a stream URL or a camera index, and not one image."""
    from .video.source import open_video

    if isinstance(source, Integral) and not isinstance(source, bool):
        source = str(source)
    if isinstance(source, str) and "://" in source:  # its query would be taken for a glob
        return ImageSequence.from_video(open_video(source))
    sequence = expand_source(source, get_natural_sort_key)
    if sequence:
        return sequence
    if isinstance(source, str | os.PathLike):
        return ImageSequence.from_video(open_video(os.fsdecode(source)))
    raise YoloError(
        "source must be a video file, a stream URL, a camera index or a sequence of images, "
        f"not {type(source).__name__}"
    )


def _expand_path(path: str, sort_key: PathSortKey | None) -> ImageSequence | None:
    reject_url(path, "source")
    if os.path.isdir(path):
        return ImageSequence.from_images(sorted(find_images([Path(path)]), key=sort_key))
    if os.path.isfile(path):
        if Path(path).suffix.lower() not in VIDEO_SUFFIXES:
            return None
        from .video.source import open_video

        return ImageSequence.from_video(open_video(path))
    if not any(character in path for character in GLOB_CHARACTERS):
        return None
    matching_paths = map(Path, glob.glob(path, recursive=True))
    image_paths = sorted(filter(is_image_path, matching_paths), key=sort_key)
    if not image_paths:
        raise YoloError(f"{path}: no image file matches this glob pattern")
    return ImageSequence.from_images(image_paths)


def _expand_array(source: Any) -> ImageSequence | None:
    array = convert_to_array(source, "source")
    if array.ndim == 1 and array.dtype.kind in "OU":  # paths, as in a column of a DataFrame
        return ImageSequence.from_images(array.tolist())
    if array.ndim != 4:
        return None
    images = (SourceImage(source, batch_index=index) for index in range(len(array)))
    return ImageSequence(images, len(array))


def select_image(data: Any, batch_index: int | None) -> Any:
    """Return `data`, or its image at `batch_index` if it is a batch."""
    return data if batch_index is None else data[batch_index]


class ImageRef:
    """A reference to an image, for drawing on it later. It is weak if the image is decoded.

    Args:
        fallback: A copy of the image, for when `source` has been freed. Its reference is weak too.

    Attributes:
        bgr: Whether an array is in BGR channel order.
        path: The image file, or None. Only a path is preserved by pickling.
    """

    def __init__(
        self,
        source: Any = None,
        bgr: bool = False,
        batch_index: int | None = None,
        fallback: np.ndarray | None = None,
    ) -> None:
        is_decoded = is_array_like(source) or isinstance(source, Image.Image)
        self._source = weakref.ref(source) if is_decoded else source
        self._batch_index = batch_index
        self._fallback = None if fallback is None else weakref.ref(fallback)
        self.bgr = bgr
        self.path = Path(source) if isinstance(source, str | Path) else None

    def read_image(self) -> np.ndarray:
        """Return the image as RGB uint8 [H, W, 3], or raise `YoloError` if it has been freed."""
        source = self._source() if isinstance(self._source, weakref.ref) else self._source
        if source is not None:
            image = select_image(source, self._batch_index)
        else:
            image = self._fallback() if self._fallback else None
        if image is None:
            raise YoloError(
                "The image of these detections is no longer in memory. Pass it as plot(photo) or "
                "crops(photo)."
            )
        return read_image(normalize_image(image, self.bgr, "source"))

    def __reduce__(self) -> tuple[Any, ...]:
        return ImageRef, (self.path, self.bgr)
