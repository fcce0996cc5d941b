"""The `model.optimizer` that callbacks see, through which they read and set the learning rate."""

import numpy as np

from ..utils.framework import keras
from .config import Hyperparameters


class LearningRateControl:
    """Mirrors the trainer's state in a Keras optimizer that holds no slots and updates no weight.

    A learning rate that a callback assigns to it replaces the schedule from then on.
    """

    def __init__(self, hyperparameters: Hyperparameters, step: int) -> None:
        self.optimizer = keras.optimizers.Adam(
            hyperparameters.learning_rate, weight_decay=hyperparameters.weight_decay or None
        )
        self._assigned_rate: float | None = None
        self.set_optimizer_state(hyperparameters.learning_rate, step)

    def set_optimizer_state(self, learning_rate: float, step: int) -> None:
        self._last_set_rate = np.float32(learning_rate)
        self.optimizer.learning_rate = learning_rate
        self.optimizer.iterations.assign(step)

    def get_assigned_rate(self) -> float | None:
        """Return the learning rate that a callback last assigned, if any has."""
        current_rate = self.optimizer.learning_rate.numpy()
        if current_rate != self._last_set_rate:
            self._assigned_rate = float(current_rate)
        return self._assigned_rate
