"""Which views each step trains on: a pure function of the seed, the step and the options."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...data.pipeline.crops import sample_evenly
from ...data.pipeline.loader import VIEW_SAMPLING_STREAM
from ..config import Hyperparameters


class ViewId(NamedTuple):
    bucket_index: int
    view_index: int  # in the bucket's endless sequence


@dataclass(frozen=True)
class ViewSampler:
    """Each bucket gets its fraction of the steps, of the new views and of the capacity.

    Attributes:
        bucket_fractions: They sum to 1.
        capacity: The number of most recent views, in all buckets, that batches are drawn from.
    """

    hyperparameters: Hyperparameters
    bucket_fractions: Sequence[float]
    capacity: int

    def count_views(self, step: int) -> float:
        """Return the number of views, in all buckets, that are available at `step`."""
        batch_size = self.hyperparameters.batch_size
        return batch_size + step * batch_size / self.hyperparameters.feature_reuse

    def get_bucket_capacity(self, bucket_index: int) -> int:
        """Return how many of a bucket's most recent views are drawn: at least one batch."""
        capacity = int(self.bucket_fractions[bucket_index] * self.capacity)
        return max(capacity, self.hyperparameters.batch_size)

    def draw_views(self, step: int) -> list[ViewId]:
        """Return distinct views of one bucket: the new ones, then a sample of the others."""
        batch_size = self.hyperparameters.batch_size
        rng = np.random.default_rng([self.hyperparameters.seed, VIEW_SAMPLING_STREAM, step])
        bucket_index = self._get_bucket_index(step)
        end = self._count_bucket_views(bucket_index, step)
        start = max(end - self.get_bucket_capacity(bucket_index), 0)
        new_start = max(self._count_earlier_views(bucket_index, step), end - batch_size)

        new_indices = range(new_start, end)
        older_indices = np.arange(start, new_start)
        # Uniform sampling would use the first views of a run ten times as often as the last ones.
        weights = older_indices + 1.0
        sampled_indices = []
        if sample_count := batch_size - len(new_indices):
            probabilities = weights / weights.sum()
            sampled_indices = rng.choice(older_indices, sample_count, False, probabilities).tolist()
        return [ViewId(bucket_index, index) for index in (*new_indices, *sampled_indices)]

    def _get_bucket_index(self, step: int) -> int:
        return sample_evenly(self.bucket_fractions, step)

    def _count_bucket_views(self, bucket_index: int, step: int) -> int:
        """Every bucket has one batch at its first step, so that none of its views is skipped."""
        batch_size = self.hyperparameters.batch_size
        if self._find_previous_step(bucket_index, step) is None:
            return batch_size
        added_count = self.count_views(step) - self.count_views(0)
        return math.floor(batch_size + self.bucket_fractions[bucket_index] * added_count)

    def _count_earlier_views(self, bucket_index: int, step: int) -> int:
        """Return the number of views that the bucket had at its last step before `step`."""
        previous_step = self._find_previous_step(bucket_index, step)
        return 0 if previous_step is None else self._count_bucket_views(bucket_index, previous_step)

    def _find_previous_step(self, bucket_index: int, step: int) -> int | None:
        for earlier_step in reversed(range(step)):
            if self._get_bucket_index(earlier_step) == bucket_index:
                return earlier_step
        return None
