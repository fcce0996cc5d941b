"""`tf-yolo video`: detection and tracking in a video file, a stream or a camera feed."""

import itertools
import logging
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, cast

from ..utils.errors import YoloError
from ..utils.extras import require_installed
from ..utils.files import check_output_path, check_output_paths
from ..utils.signals import stop_on_signal
from ..utils.streams import is_stream
from . import enter_command_context
from .demo import DemoConfig, create_demo_detector

if TYPE_CHECKING:
    import numpy as np

    from ..inference.detections import Detections
    from ..inference.video.source import Frame, VideoSource

DEFAULT_VIDEO_DIRECTORY = Path("output")
LIVE_SOURCE_NAME = "live"  # a URL may contain a password, so it is never written to a file

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class VideoConfig(DemoConfig):
    video: str
    """A video file, a stream URL, or a camera index (0 is the first camera)."""
    output: Path | None = None
    """The .mp4 to write. By default, output/NAME_detected.mp4."""
    track: bool = False
    """Assign each object a track id that persists across frames, and count the tracks."""


@dataclass(frozen=True)
class VideoResult:
    """The outcome of `detect_video`.

    Attributes:
        path: The annotated video; None without `save`.
        frame_count: The number of frames processed.
        source_frame_count: The approximate number of frames in the source, if it is known.
        lost_frame_count: The number of corrupt or missing frames.
        is_interrupted: Whether a signal or `on_frame` requested a stop.
        track_counts: The number of tracks by class name; None without `track`.
    """

    path: Path | None
    frame_count: int
    source_frame_count: int | None
    lost_frame_count: int
    is_interrupted: bool
    track_counts: Counter[str] | None


@enter_command_context()
def detect_video(
    config: VideoConfig,
    on_model_loaded: Callable[[str], object],
    on_frame: Callable[[np.ndarray], bool],
) -> VideoResult:
    """Detect objects in each frame, and write the outputs that `config` selects.

    Args:
        config: The source, the model and the outputs.
        on_model_loaded: Called with a one-line summary of the model and its runtime.
        on_frame: Called with each annotated frame, [H, W, 3] RGB, with `save` or `show`. It
            returns True to stop.
    """
    from tqdm import tqdm

    from ..inference.crop_writer import CropWriter
    from ..inference.result_writer import ResultWriter
    from ..inference.sources import ImageSequence
    from ..inference.video.source import open_video
    from ..inference.video.writer import VideoWriter

    if config.track:
        require_installed("trackers")
    source = open_video(config.video)
    output_path = config.output or _find_default_output_path(config, source)
    video_path = output_path if config.save else None
    crop_directory = _get_crop_directory(output_path) if config.save_crops else None
    _check_video_outputs(video_path, crop_directory, config, source)
    expected_frame_count = None if source.is_live else source.frame_count
    detector = create_demo_detector(config, expected_frame_count, on_model_loaded)
    check_output_paths(video_path, config.json, config.csv)
    crop_writer = None
    if crop_directory:
        crop_writer = CropWriter(crop_directory, detector.classes, [config.json, config.csv])

    source_name = LIVE_SOURCE_NAME if source.is_live else config.video
    # With distinct prefixes, the crops of a file never replace those of a live source.
    crop_prefix = LIVE_SOURCE_NAME if source.is_live else "frame"
    extra_columns = ("frame", "seconds", "track_id") if config.track else ("frame", "seconds")
    frame_count = 0

    def should_continue(_image: object) -> bool:
        # Always for the first frame, so that the output is playable.
        return frame_count == 0 or not stop_event.is_set()

    sequence = ImageSequence.from_video(source)
    sequence = replace(sequence, images=itertools.takewhile(should_continue, sequence.images))
    stream = detector.open_stream(sequence, config.track)
    with stop_on_signal() as stop_event, ExitStack() as writers:
        video_writer = (
            writers.enter_context(VideoWriter(video_path, source)) if video_path else None
        )
        result_writer = writers.enter_context(ResultWriter(config.json, config.csv, extra_columns))
        for image, detections in tqdm(stream, total=source.frame_count, unit="frame", disable=None):
            frame = cast("Frame", image.frame)
            if crop_writer:
                crop_writer.write_crops(frame.image, detections, f"{crop_prefix}_{frame_count:06}")
            if config.save or config.show:
                annotated_image = _annotate_frame(frame, detections)
                if video_writer:
                    video_writer.write_frame(annotated_image, frame)
                if on_frame(annotated_image):
                    stop_event.set()
            seconds = round(frame.timestamp, 3)
            result_writer.add_detections(
                source_name, detections, frame=frame_count, seconds=seconds
            )
            frame_count += 1

    if source.lost_frame_count:
        log.warning(
            "%s: %d frames are corrupt or missing, and were skipped.",
            source_name,
            source.lost_frame_count,
        )
    if source.read_error:
        log.warning("%s: reading the video stopped early: %s", source_name, source.read_error)
    return VideoResult(
        path=video_path,
        frame_count=frame_count,
        source_frame_count=source.frame_count,
        lost_frame_count=source.lost_frame_count,
        is_interrupted=stop_event.is_set(),
        track_counts=stream.count_tracks(),
    )


def _annotate_frame(frame: Frame, detections: Detections) -> np.ndarray:
    from ..visualization.boxes import draw_boxes

    return draw_boxes(
        frame.image, detections.xyxy, detections.class_ids, detections.format_labels()
    )


def _find_default_output_path(config: VideoConfig, source: VideoSource) -> Path:
    """Return the first numbered path that may be written: see `_check_video_outputs`."""
    stem = LIVE_SOURCE_NAME if source.is_live else Path(config.video).stem
    path = DEFAULT_VIDEO_DIRECTORY / f"{stem}_detected.mp4"
    number = 1
    while _is_protected(path, source) or (source.is_live and _get_crop_directory(path).exists()):
        number += 1
        path = DEFAULT_VIDEO_DIRECTORY / f"{stem}_detected_{number}.mp4"
    return path


def _get_crop_directory(output_path: Path) -> Path:
    return output_path.parent / f"{output_path.stem}_crops"


def _is_protected(video_path: Path, source: VideoSource) -> bool:
    from ..inference.video.writer import is_recording

    if is_stream(video_path) or not video_path.exists():
        return False
    return source.is_live or is_recording(video_path)


def _check_video_outputs(
    video_path: Path | None, crop_directory: Path | None, config: VideoConfig, source: VideoSource
) -> None:
    """A recording of a camera or a stream cannot be reproduced, so it is never overwritten."""
    from ..inference.video.writer import check_video_path

    protected_paths = []
    if video_path:
        check_video_path(video_path)
        check_output_path(video_path)
        if _is_protected(video_path, source):
            protected_paths.append(video_path)
    if source.is_live:
        other_paths = filter(None, (config.json, config.csv, crop_directory))
        protected_paths += [path for path in other_paths if path.exists() and not is_stream(path)]
    if protected_paths:
        raise YoloError(
            f"{protected_paths[0]} exists, and may be a recording. Move it, or specify another "
            "output path."
        )
