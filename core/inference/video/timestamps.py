"""Repairing the timestamps of decoded frames, and estimating lost frames from them."""

from collections import Counter
from dataclasses import dataclass

MAX_REORDER_SECONDS = 1  # a timestamp that goes further back is a clock reset
MIN_CONSTANT_RATE_FRACTION = 0.9  # of the intervals, within 1 ms of the most common one


@dataclass
class FrameClock:
    """Converts container times to strictly increasing timestamps from 0, all in seconds.

    Attributes:
        start_time: The container time of timestamp 0. A clock reset changes it.
        fps: The nominal frame rate.
    """

    start_time: float
    fps: float

    def compute_timestamp(
        self, frame_time: float | None, previous_timestamp: float | None
    ) -> float:
        """Return the timestamp of the next frame.

        Args:
            frame_time: Its container time, or None if it has none.
            previous_timestamp: The previous result, or None for the first frame.
        """
        nominal_timestamp = 0 if previous_timestamp is None else previous_timestamp + 1 / self.fps
        timestamp = nominal_timestamp if frame_time is None else frame_time - self.start_time
        if previous_timestamp is None or timestamp > previous_timestamp:
            return max(timestamp, 0)
        if timestamp > previous_timestamp - MAX_REORDER_SECONDS:
            # Frames are out of order after corrupt data. Half intervals let the source catch up.
            return (previous_timestamp + nominal_timestamp) / 2
        self.start_time -= nominal_timestamp - timestamp
        return nominal_timestamp


def estimate_lost_frame_count(interval_counts: Counter[int]) -> int:
    """Count the gaps in a constant frame rate, for containers that store no frame count.

    Args:
        interval_counts: How often each interval between frames occurred, by milliseconds.

    Returns:
        The number of missing frames, or 0 if the frame rate is variable.
    """
    if not interval_counts:
        return 0
    [(nominal_interval, _)] = interval_counts.most_common(1)
    if not nominal_interval:
        return 0
    nominal_count = sum(
        count
        for interval, count in interval_counts.items()
        if abs(interval - nominal_interval) <= 1
    )
    if nominal_count < MIN_CONSTANT_RATE_FRACTION * interval_counts.total():
        return 0
    half_interval_count = sum(
        round(2 * interval / nominal_interval) * count
        for interval, count in interval_counts.items()
    )
    return half_interval_count // 2 - interval_counts.total()
