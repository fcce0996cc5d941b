"""The `logs` that callbacks get at the end of an epoch."""

from collections import Counter, defaultdict


class EpochLogs:
    """Accumulates the logs of an epoch's steps."""

    def __init__(self) -> None:
        self._sums: dict[str, float] = defaultdict(float)
        self._counts = Counter[str]()

    @property
    def is_empty(self) -> bool:
        return not self._counts

    def add_step_logs(self, step_logs: dict[str, float]) -> None:
        for name, value in step_logs.items():
            self._sums[name] += value
            self._counts[name] += 1

    def pop_means(self) -> dict[str, float]:
        """Return the mean of each value since the last call."""
        means = {name: total / self._counts[name] for name, total in self._sums.items()}
        self._sums.clear()
        self._counts.clear()
        return means
