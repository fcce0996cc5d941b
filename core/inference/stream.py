"""`DetectionStream`: detection and optional tracking in a sequence, for Python and the command."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from .detections import Detections
from .pipeline import DetectionPipeline
from .settings import DetectorSettings
from .sources import ImageSequence, SourceImage
from .tracking import MIN_TRACKING_SCORE, Tracker

DEFAULT_SEQUENCE_FPS = 30.0  # for tracking in images that are not from a video


class DetectionStream:
    """Yields each `SourceImage` of a sequence with its `Detections`. It can be iterated once.

    Args:
        pipeline: Runs the model.
        sequence: The images or frames.
        settings: Those of the call.
        track: Whether to assign track ids, and report only the boxes that have one.
    """

    def __init__(
        self,
        pipeline: DetectionPipeline,
        sequence: ImageSequence,
        settings: DetectorSettings,
        track: bool,
    ) -> None:
        self._tracker = None
        if sequence.fps:
            settings = replace(settings, bgr=False)  # decoded video frames are RGB
        if track:
            fps = sequence.fps or DEFAULT_SEQUENCE_FPS
            self._tracker = Tracker(settings.config.score, fps, settings.class_ids)
            # The tracker needs low-score boxes of every class. It applies `score` and `only`.
            min_score = min(settings.config.score, MIN_TRACKING_SCORE)
            settings = settings.apply_changes({"score": min_score, "only": None})
        self._results = pipeline.detect_sequence(sequence, settings)

    def __iter__(self) -> Iterator[tuple[SourceImage, Detections]]:
        for index, (image, detections) in enumerate(self._results):
            if self._tracker:
                detections = self._tracker.update_tracks(replace(detections, frame_index=index))
            yield image, detections

    def count_tracks(self) -> Counter[str] | None:
        """Return the number of tracks so far by class name, or None without tracking."""
        return self._tracker.count_tracks() if self._tracker else None
