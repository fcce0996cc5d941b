"""Writing browser-compatible H.264, with the source's timestamps and audio."""

from collections.abc import Iterable
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import Self

import av
import numpy as np

from ...utils.errors import YoloError
from ...utils.files import get_file_status, restore_permissions
from ...utils.opencv import cv2
from ...utils.streams import is_stream, open_output
from ...utils.system_errors import report_write_errors
from .source import Frame, VideoSource

RECORDING_MARKER = "Recorded live by tf-yolo"
TIME_BASE = Fraction(1, 90_000)
AUDIO_SAMPLE_RATE = 48_000
KEYFRAME_INTERVAL = 60

_BT_601_COLORSPACE = 6  # OpenCV converts RGB to YUV in this color space
_FORMAT_BY_SUFFIX = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska", ".avi": "avi"}


def check_video_path(path: Path) -> None:
    """Raise `YoloError` unless `path` is a stream or has the suffix of a supported container."""
    if path.suffix.lower() not in _FORMAT_BY_SUFFIX and not is_stream(path):
        raise YoloError(
            f"{path}: unsupported suffix {path.suffix!r} for a video output. "
            f"Use one of {', '.join(_FORMAT_BY_SUFFIX)}."
        )


def is_recording(path: Path) -> bool:
    """Return whether `VideoWriter` wrote `path` from a camera or a stream."""
    if is_stream(path):  # reading it would block
        return False
    with suppress(av.FFmpegError), av.open(f"file:{path}") as container:
        return RECORDING_MARKER in container.metadata.values()
    return False


class VideoWriter:
    """A context manager that encodes annotated frames.

    It writes directly to `path`, without a temporary file, because a recording cannot be repeated.

    Args:
        path: A file or a stream. The suffix selects the container format.
        source: It determines the frame size, the frame rate and the audio channels.
    """

    def __init__(self, path: Path, source: VideoSource) -> None:
        self._path = path
        with report_write_errors(path):
            self._pipe = open_output(path) if is_stream(path) else None
            if not self._pipe:
                _create_video_file(path, may_exist=not source.is_live)
        url = f"pipe:{self._pipe.fileno()}" if self._pipe else f"file:{path}"
        container_format = _FORMAT_BY_SUFFIX.get(path.suffix.lower(), "mp4")
        options = _get_container_options(container_format, is_seekable=not self._pipe)
        self._container = av.open(url, "w", container_format, container_options=options)
        if source.is_live:
            self._container.metadata["comment"] = RECORDING_MARKER

        frame_rate = Fraction(source.fps).limit_denominator(1001)
        # AVI stores no timestamps, only a frame rate.
        self._time_base = 1 / frame_rate if container_format == "avi" else TIME_BASE
        self._video_stream = self._add_video_stream(source, frame_rate)
        self._audio_stream = None
        if source.audio_channel_count:
            layout = "mono" if source.audio_channel_count == 1 else "stereo"
            self._audio_stream = self._container.add_stream("aac", AUDIO_SAMPLE_RATE, layout=layout)
        self._default_frame_duration = 1 / source.fps
        self._last_video_pts = -1
        self._last_dts_by_stream: dict[int, int] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._mux_packets(self._video_stream.encode(None))
            if self._audio_stream:
                self._mux_packets(self._audio_stream.encode(None))
        finally:
            with suppress(av.FFmpegError):  # the fragments are playable without the trailer
                self._container.close()
            if self._pipe:
                self._pipe.close()

    def write_frame(self, image: np.ndarray, frame: Frame) -> None:
        """Encode `image`, RGB uint8 [H, W, 3], with the timestamp and the audio of `frame`."""
        video_frame = _convert_to_yuv_frame(image)
        pts = round(frame.timestamp / self._time_base)
        self._last_video_pts = max(pts, self._last_video_pts + 1)
        video_frame.pts = self._last_video_pts
        video_frame.time_base = self._time_base
        packets = self._video_stream.encode(video_frame)
        duration = frame.duration or self._default_frame_duration
        for packet in packets:
            packet.duration = round(duration / self._time_base)
        self._mux_packets(packets)

        for audio_frame in frame.audio:
            assert self._audio_stream
            with suppress(ValueError):  # a corrupt frame may declare another sample format
                self._mux_packets(self._audio_stream.encode(audio_frame))

    def _add_video_stream(self, source: VideoSource, frame_rate: Fraction) -> av.VideoStream:
        options = {"preset": "ultrafast", "tune": "zerolatency", "crf": "23"}
        stream = self._container.add_stream(
            "libx264", frame_rate, options, time_base=self._time_base
        )
        codec = stream.codec_context
        codec.width, codec.height = (length + length % 2 for length in source.size)
        codec.pix_fmt = "yuv420p"
        codec.colorspace = _BT_601_COLORSPACE
        codec.gop_size = KEYFRAME_INTERVAL
        codec.sample_aspect_ratio = source.sample_aspect_ratio
        codec.thread_count = 1
        return stream

    def _mux_packets(self, packets: Iterable[av.Packet]) -> None:
        for packet in packets:
            dts = packet.dts or 0
            last_dts = self._last_dts_by_stream.get(packet.stream_index)
            if last_dts is not None and dts <= last_dts:
                continue  # audio whose timestamps jumped back
            self._last_dts_by_stream[packet.stream_index] = dts
            try:
                self._container.mux(packet)
            except av.FFmpegError as error:
                raise YoloError(f"{self._path}: cannot write the video: {error.strerror}") from None


def _get_container_options(container_format: str, is_seekable: bool) -> dict[str, str]:
    """Flush a playable fragment every half second, so that a killed process loses at most one."""
    options = {"max_interleave_delta": "500000", "flush_packets": "1"}
    if container_format == "matroska":
        options["cluster_time_limit"] = "500"
    elif container_format in ("mp4", "mov"):
        options["frag_duration"] = "500000"
        if is_seekable:  # closing the file then converts it to an unfragmented one
            options["movflags"] = "hybrid_fragmented+delay_moov"
        else:
            options["movflags"] = "empty_moov+default_base_moof+delay_moov"
    return options


def _create_video_file(path: Path, may_exist: bool) -> None:
    """Create an empty file at `path` or its symlink's target, with the mode of the previous one."""
    target_path = path.resolve()
    target_path.parent.mkdir(parents=True, exist_ok=True)
    previous_status = get_file_status(target_path)
    if previous_status and may_exist:
        target_path.open("ab").close()  # a read-only mode must fail before the file is deleted
        target_path.unlink()  # so that its other hard links keep their contents
    target_path.touch(0o600 if previous_status else 0o666, exist_ok=False)
    if previous_status:
        restore_permissions(target_path, previous_status)


def _convert_to_yuv_frame(image: np.ndarray) -> av.VideoFrame:
    height, width, _ = image.shape
    if height % 2 or width % 2:  # H.264 in 4:2:0 requires even dimensions
        image = np.pad(image, [(0, height % 2), (0, width % 2), (0, 0)], "edge")
    planes = cv2.cvtColor(image, cv2.COLOR_RGB2YUV_I420)
    return av.VideoFrame.from_numpy_buffer(np.asarray(planes, np.uint8), "yuv420p")
