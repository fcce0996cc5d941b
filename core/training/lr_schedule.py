"""The learning rate, the EMA decay and the training stage at each step."""

import math
from dataclasses import dataclass

from .config import Hyperparameters

# Limits for a timed run, whose number of epochs is not known in advance.
MAX_FROZEN_FRACTION = 0.4  # as in the classic recipe: 20 of 50 epochs
MAX_WARMUP_FRACTION = 0.2

STEPS_PER_WARMUP_STEP = 20
MIN_WARMUP_STEPS = 10
MAX_WARMUP_STEPS = 1000

MIN_AMORTIZED_EMA_DECAY = 0.95
STEPS_PER_EMA_UPDATE = 4


@dataclass(frozen=True)
class TrainingSchedule:
    """Steps count from 0. `progress_fraction` is how much of the run is over, by steps or time."""

    hyperparameters: Hyperparameters
    images_per_epoch: int

    def count_steps(self, epochs: float) -> int:
        return math.ceil(epochs * self.images_per_epoch / self.hyperparameters.batch_size)

    def count_epochs(self, steps: int) -> float:
        return steps * self.hyperparameters.batch_size / self.images_per_epoch

    def get_epoch_index(self, step: int) -> int:
        return int(self.count_epochs(step))

    def is_epoch_end(self, step_count: int) -> bool:
        """Return whether the last of `step_count` steps completed an epoch."""
        return self.get_epoch_index(step_count) > self.get_epoch_index(step_count - 1)

    def get_learning_rate(self, step: int, progress_fraction: float) -> float:
        """Return the learning rate: a linear warmup, then a cosine decay."""
        peak_rate = self.hyperparameters.learning_rate
        final_rate = min(self.hyperparameters.final_learning_rate, peak_rate)
        # In a timed run, this is an estimate.
        total_steps = step / progress_fraction if progress_fraction and step else math.inf
        warmup_steps = self._count_warmup_steps(total_steps)
        if step + 1 < warmup_steps:
            return peak_rate * (step + 1) / warmup_steps
        decay_steps = max(total_steps - warmup_steps, 1)
        decay_fraction = min(max(step - warmup_steps, 0) / decay_steps, 1)
        return final_rate + (peak_rate - final_rate) * (1 + math.cos(math.pi * decay_fraction)) / 2

    def _count_warmup_steps(self, total_steps: float) -> float:
        warmup_epochs = self.hyperparameters.warmup_epochs
        if warmup_epochs == "auto":
            warmup_steps = max(total_steps / STEPS_PER_WARMUP_STEP, MIN_WARMUP_STEPS)
            return min(warmup_steps, MAX_WARMUP_STEPS, total_steps / 2)
        if self.hyperparameters.minutes:
            return min(self.count_steps(warmup_epochs), MAX_WARMUP_FRACTION * total_steps)
        return self.count_steps(warmup_epochs)

    def is_frozen_stage_complete(self, step: int, progress_fraction: float) -> bool:
        if self.hyperparameters.minutes and progress_fraction >= MAX_FROZEN_FRACTION:
            return True
        return step >= self.count_steps(self.hyperparameters.frozen_epochs)

    def get_ema_decay(self, step: int) -> float:
        """Return a decay that averages over about the last tenth of the steps so far."""
        return min(self.hyperparameters.ema_decay, (1 + step) / (10 + step))

    def get_amortized_ema_decay(self, step: int) -> float:
        """Like `get_ema_decay`, but a high decay is applied for several steps at once.

        Each update is a pass over all weights. A result of 1 means that this step has no update.
        """
        decay = self.get_ema_decay(step)
        if decay < MIN_AMORTIZED_EMA_DECAY:
            return decay
        if step % STEPS_PER_EMA_UPDATE:
            return 1
        return decay**STEPS_PER_EMA_UPDATE
