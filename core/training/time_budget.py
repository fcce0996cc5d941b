"""The elapsed time of a run, and the fraction of `--minutes` that it has used."""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

MEASURED_STEP_COUNT = 30
MEASURED_STEP_COUNT_WITH_CHUNKS = 320
STEPS_PER_CHUNK = 16


class TimeBudget:
    """Times are in seconds since the run began, including the time before it was resumed.

    Attributes:
        seconds_per_step: The mean over the latest steps; 0 before the first.
        validation_seconds: The time to reserve for the final validation.
        save_seconds: The time to reserve for the final checkpoint.
    """

    def __init__(self) -> None:
        self.seconds_per_step = 0.0
        self.validation_seconds = 0.0
        self.save_seconds = 0.0
        self.resume_time = 0.0
        self._monotonic_start = time.monotonic()
        self._step_durations: deque[float] = deque(maxlen=MEASURED_STEP_COUNT)
        self._min_step_count = 1
        self._setup_seconds = 0.0

    def resume_at(self, elapsed_seconds: float) -> None:
        self._monotonic_start -= elapsed_seconds
        self.resume_time = elapsed_seconds

    def widen_step_window(self) -> None:
        """Average over more steps, because a few of them compute the features of all."""
        self._step_durations = deque(self._step_durations, MEASURED_STEP_COUNT_WITH_CHUNKS)
        self._min_step_count = STEPS_PER_CHUNK  # or the first step would count as a typical one

    def get_elapsed_seconds(self) -> float:
        return time.monotonic() - self._monotonic_start

    def end_setup(self) -> None:
        """Start the schedule now, so that loading and tracing do not use up the warmup."""
        self._setup_seconds = self.get_elapsed_seconds() - self.resume_time

    @contextmanager
    def measure_setup(self) -> Iterator[None]:
        """Count a block, such as compilation, against the budget without advancing the schedule."""
        start_time = self.get_elapsed_seconds()
        yield
        self._setup_seconds += self.get_elapsed_seconds() - start_time

    @contextmanager
    def measure_step(self) -> Iterator[None]:
        start_time = self.get_elapsed_seconds()
        yield
        self._step_durations.append(self.get_elapsed_seconds() - start_time)
        step_count = max(len(self._step_durations), self._min_step_count)
        self.seconds_per_step = sum(self._step_durations) / step_count

    def get_elapsed_fraction(self, minutes: float) -> float:
        """Return the elapsed fraction of the time that is available for training steps.

        That time is `minutes` less the setup, one step, the final validation and the final
        checkpoint, but at least half of `minutes` less the setup.
        """
        seconds_after_setup = 60 * minutes - self._setup_seconds
        reserved_seconds = self.seconds_per_step + self.validation_seconds + self.save_seconds
        training_seconds = max(seconds_after_setup - reserved_seconds, seconds_after_setup / 2)
        if training_seconds <= 0:
            return 1
        return (self.get_elapsed_seconds() - self._setup_seconds) / training_seconds
