"""Multi-object tracking with ByteTrack."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..utils.extras import import_extra
from .detections import Detections
from .nms import apply_hard_nms

MIN_TRACKING_SCORE = 0.1  # boxes from this score up to the threshold only continue existing tracks
CLASS_AGNOSTIC_NMS_IOU = 0.6  # removes duplicates under another class, such as car and truck
LOST_TRACK_BUFFER = 45  # frames at 30 fps, after which a lost object gets a new id
MIN_CONSECUTIVE_FRAMES = 3


class Tracker:
    """Assigns each object an id that is stable across frames.

    Objects of all classes are tracked, because a model may misclassify an object for many frames.

    Args:
        score_threshold: The minimum score of a box that starts a track.
        fps: The frame rate of the video.
        class_ids: The classes to report. Empty for all.
    """

    def __init__(self, score_threshold: float, fps: float, class_ids: Sequence[int] = ()) -> None:
        self._byte_tracker = import_extra("trackers").ByteTrackTracker(
            lost_track_buffer=LOST_TRACK_BUFFER,
            frame_rate=fps,
            track_activation_threshold=score_threshold,
            high_conf_det_threshold=score_threshold,
            minimum_consecutive_frames=MIN_CONSECUTIVE_FRAMES,
        )
        self._selected_class_ids = class_ids
        # ByteTrack's ids are internal. The reported track ids have no gaps.
        self._selected_frame_counts: dict[int, int] = {}  # by internal id
        self._track_ids: dict[int, int] = {}  # by internal id
        self._class_counts: dict[int, Counter[str]] = defaultdict(Counter)  # by track id

    def update_tracks(self, detections: Detections) -> Detections:
        """Return those of the next frame's boxes that belong to a track, with ids from 1."""
        single_class_ids = np.zeros_like(detections.class_ids)
        nms_scores = apply_hard_nms(
            detections.xyxy, detections.scores, single_class_ids, CLASS_AGNOSTIC_NMS_IOU
        )
        detections = detections[nms_scores > 0]

        tracker_input = detections.to_supervision()
        tracker_input.data["index"] = np.arange(len(detections))
        tracker_output = self._byte_tracker.update(tracker_input)
        indices = tracker_output.data.get("index", ())
        track_ids = np.zeros(len(detections), int)  # 0 for a box that is not reported
        for index, internal_id in zip(indices, tracker_output.tracker_id, strict=True):
            if internal_id >= 0 and self._confirm_class(internal_id, detections.class_ids[index]):
                next_track_id = len(self._track_ids) + 1
                track_ids[index] = self._track_ids.setdefault(internal_id, next_track_id)

        is_reported = track_ids > 0
        detections = replace(detections, track_ids=track_ids)[is_reported]
        for track_id, name in zip(track_ids[is_reported].tolist(), detections.names, strict=True):
            self._class_counts[track_id][name] += 1
        return detections

    def count_tracks(self) -> Counter[str]:
        """Return the number of tracks by class name. A track counts for its most frequent class."""
        return Counter(counts.most_common(1)[0][0] for counts in self._class_counts.values())

    def _confirm_class(self, internal_id: int, class_id: int) -> bool:
        """Record a track's class in this frame, and return whether to report its box.

        A track that started with an unselected class is reported only after it has had a selected
        class in MIN_CONSECUTIVE_FRAMES frames.
        """
        if self._selected_class_ids and class_id not in self._selected_class_ids:
            self._selected_frame_counts.setdefault(internal_id, 0)
            return False
        if internal_id in self._selected_frame_counts:
            self._selected_frame_counts[internal_id] += 1
        else:
            self._selected_frame_counts[internal_id] = MIN_CONSECUTIVE_FRAMES
        return self._selected_frame_counts[internal_id] >= MIN_CONSECUTIVE_FRAMES
