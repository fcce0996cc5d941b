"""Reading a video file, a stream or a camera."""

import itertools
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np

from ...utils.errors import YoloError
from ...utils.files import register_input_paths
from ...utils.opencv import cv2
from ...utils.parallel import prefetch_map
from ...utils.urls import redact_url
from .timestamps import FrameClock, estimate_lost_frame_count

DEFAULT_FPS = 30.0  # for a source that reports no frame rate
MAX_FPS = 1000  # from this value up, the reported rate is the container's time base
STREAM_TIMEOUT_SECONDS = 15.0
MAX_CONSECUTIVE_READ_ERRORS = 100


class Frame(NamedTuple):
    """One video frame.

    Attributes:
        image: RGB uint8 [H, W, 3], with the video's rotation applied.
        timestamp: Seconds from the start of the source.
        duration: Seconds, or 0 if unknown.
        audio: The audio since the previous frame, with the same time origin as `timestamp`.
    """

    image: np.ndarray
    timestamp: float
    duration: float = 0
    audio: Sequence[av.AudioFrame] = ()


class VideoSource:
    """A sequence of frames that can be read once.

    Attributes:
        size: The width and height of the frames.
        path: The video file; None for a live source, whose URL may contain a password.
        is_live: True for a camera or a stream, which cannot be reopened to read the same frames.
        fps: The nominal frame rate.
        frame_count: The declared or estimated number of frames, or None.
        lost_frame_count: The corrupt or missing frames. Valid after all frames have been read.
        read_error: The error that ended reading early, or an empty string.
        audio_channel_count: 0 if there is no audio.
        sample_aspect_ratio: The width of a pixel divided by its height.
    """

    path: Path | None = None
    is_live = True
    fps = DEFAULT_FPS
    frame_count: int | None = None
    lost_frame_count = 0
    read_error = ""
    audio_channel_count = 0
    sample_aspect_ratio = Fraction(1)

    def __init__(self, name: str, frames: Iterator[Frame]) -> None:
        first_frame = next(frames, None)
        if first_frame is None:
            raise YoloError(f"{name}: cannot read a video frame")
        self._frames = itertools.chain([first_frame], frames)
        height, width, _ = first_frame.image.shape
        self.size = width, height

    def read_frames(self) -> Iterator[Frame]:
        """Yield every frame, while another thread decodes the next one."""
        prefetched_frames = prefetch_map(lambda _: next(self._frames, None), itertools.count(), 1)
        with closing(prefetched_frames):
            for frame in prefetched_frames:
                if frame is None:
                    return
                yield frame


def open_video(source: str) -> VideoSource:
    """Open a video file, a stream URL or a camera index, and decode its first frame."""
    if Path(source).is_file() or "://" in source:
        return _ContainerSource(source)
    if source.isdecimal():
        return VideoSource(f"Camera {source}", _read_camera_frames(int(source)))
    raise YoloError(
        f"{redact_url(source)}: no such file. Pass a video file, a stream URL or a camera index."
    )


def _read_camera_frames(camera_index: int) -> Iterator[Frame]:
    """OpenCV opens a camera by its index on every platform, which FFmpeg cannot."""
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    capture = cv2.VideoCapture(camera_index)
    start_time = None
    while True:
        has_frame, bgr_image = capture.read()
        if not has_frame:
            return
        current_time = time.monotonic()
        start_time = start_time or current_time
        yield Frame(cv2.cvtColor(bgr_image, cv2.COLOR_BGR2RGB), current_time - start_time)


class _ContainerSource(VideoSource):
    """A file or a network stream, decoded by FFmpeg."""

    def __init__(self, source: str) -> None:
        self.is_live = not Path(source).is_file()
        self.path = None if self.is_live else Path(source)
        name = redact_url(source) if self.is_live else source
        try:
            self._container = self._open_container(source)
        except av.FFmpegError as error:  # str(error) would contain the unredacted URL
            raise YoloError(f"{name}: cannot read a video frame: {error.strerror}") from None
        streams = self._container.streams
        if not streams.video or not streams.video[0].codec_context:
            raise YoloError(f"{name}: cannot read a video frame: no decodable video stream")
        self._video_stream = streams.video[0]
        self._audio_streams = [stream for stream in streams.audio if stream.codec_context][:1]
        self._expected_frame_count = self._get_declared_frame_count()

        fps = float(
            self._video_stream.average_rate or self._video_stream.guessed_rate or DEFAULT_FPS
        )
        self.fps = fps if fps < MAX_FPS else DEFAULT_FPS
        start_time = (self._container.start_time or 0) / av.time_base
        self._clock = FrameClock(start_time, self.fps)
        duration = (self._container.duration or 0) / av.time_base
        self.frame_count = self._video_stream.frames or round(duration * self.fps) or None
        self.audio_channel_count = sum(
            stream.codec_context.channels for stream in self._audio_streams
        )
        super().__init__(name, self._generate_frames())

    def _open_container(self, source: str) -> av.container.InputContainer:
        if self.is_live:
            options = {"rtsp_flags": "prefer_tcp"}
            return av.open(source, options=options, timeout=STREAM_TIMEOUT_SECONDS)
        register_input_paths(source)
        return av.open(f"file:{source}")

    def _get_declared_frame_count(self) -> int:
        frame_count = self._video_stream.frames
        if self._container.format.name == "avi":
            # The header also counts empty chunks that repeat a frame. A complete index does not.
            index_entries = self._video_stream.index_entries
            if index_entries and index_entries[-1].timestamp + 1 >= frame_count:
                return len(index_entries)
        return frame_count

    def _generate_frames(self) -> Iterator[Frame]:
        """Delay each frame by one, so that the last frame includes the remaining audio."""
        audio_frames: list[av.AudioFrame] = []
        pending_frame: Frame | None = None
        frame_size = None
        interval_counts = Counter[int]()  # by milliseconds
        for decoded_frame in self._decode_packets():
            if isinstance(decoded_frame, av.AudioFrame):
                if decoded_frame.pts is not None and decoded_frame.time_base:
                    decoded_frame.pts -= round(self._clock.start_time / decoded_frame.time_base)
                audio_frames.append(decoded_frame)
                continue
            # A stream's resolution may change. All frames are scaled to the size of the first.
            frame_size = frame_size or (decoded_frame.width, decoded_frame.height)
            previous_timestamp = pending_frame.timestamp if pending_frame else None
            frame = self._convert_frame(decoded_frame, frame_size, previous_timestamp)
            if pending_frame:
                interval_counts[round(1000 * (frame.timestamp - pending_frame.timestamp))] += 1
                yield pending_frame._replace(audio=audio_frames)
                audio_frames = []
            pending_frame = frame

        gap_count = 0 if self._video_stream.frames else estimate_lost_frame_count(interval_counts)
        self._container.close()
        if pending_frame:
            decoded_count = interval_counts.total() + 1
            self.lost_frame_count = max(self._expected_frame_count - decoded_count, gap_count)
            yield pending_frame._replace(audio=audio_frames)

    def _convert_frame(
        self, frame: av.VideoFrame, frame_size: tuple[int, int], previous_timestamp: float | None
    ) -> Frame:
        """Scale and rotate a decoded frame, and update `sample_aspect_ratio` for its rotation."""
        width, height = frame_size
        stored_image = frame.to_ndarray(width=width, height=height, format="rgb24")
        quarter_turns = round(frame.rotation / 90) % 4
        image = np.ascontiguousarray(np.rot90(stored_image, quarter_turns))
        aspect_ratio = Fraction(str(self._video_stream.sample_aspect_ratio or 1))
        self.sample_aspect_ratio = 1 / aspect_ratio if quarter_turns % 2 else aspect_ratio
        timestamp = self._clock.compute_timestamp(frame.time, previous_timestamp)
        duration = float((frame.duration or 0) * (frame.time_base or 0))
        return Frame(image, timestamp, duration)

    def _decode_packets(self) -> Iterator[Any]:
        """Yield video and audio frames in stream order, and skip corrupt packets."""
        declared_count = self._expected_frame_count
        packet_count = 0
        discarded_count = 0  # packets that are decoded but not displayed
        error_count = 0
        while error_count < MAX_CONSECUTIVE_READ_ERRORS:
            try:
                for packet in self._container.demux(self._video_stream, *self._audio_streams):
                    error_count = 0
                    self.read_error = ""
                    if packet.stream is self._video_stream and packet.size:
                        packet_count += 1
                        if packet.is_discard:
                            discarded_count += 1
                        total_count = max(declared_count, packet_count)
                        self._expected_frame_count = total_count - discarded_count
                    with suppress(av.FFmpegError):
                        yield from packet.decode()
                return
            except av.FFmpegError as error:
                self.read_error = error.strerror or "unknown error"
                if not isinstance(error, av.InvalidDataError):
                    return
                error_count += 1
