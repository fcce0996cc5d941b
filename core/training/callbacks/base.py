"""What the built-in callbacks share."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from ...utils.errors import YoloError
from ...utils.framework import keras
from ..checkpoint import HistoryRow
from ..trainer import Trainer

type Logs = dict[str, Any]

log = logging.getLogger(__name__)


class TrainerCallback(keras.callbacks.Callback):
    """A Keras callback that also has access to its `Trainer`."""

    def __init__(self, trainer: Trainer) -> None:
        super().__init__()
        self.trainer = trainer
        self.state = trainer.state
        self.checkpoint_manager = trainer.plan.checkpoint_manager
        self.loss_names = trainer.weights.model.head.loss_names
        self.metric_name = trainer.plan.model_config.head_spec.metric_name
        self.metric_column = self.metric_name.lower()  # in the history
        # The keys in `logs`. A callback that monitors `val_map` must not select by the test set.
        prefix = "val" if trainer.plan.data.select_best_by_validation else "test"
        self.metric_key = f"{prefix}_{self.metric_column}"
        self.loss_key = f"{prefix}_loss"

    def get_current_row(self) -> HistoryRow | None:
        """Return the row of the history that the latest step added, if any."""
        history = self.state.history
        return history[-1] if history and history[-1]["step"] == self.state.step else None

    def format_score(self, score: float, image_count: int) -> str:
        text = f"{self.metric_name} {100 * score:.1f}"
        validation_set = self.trainer.plan.data.val
        if validation_set and image_count < len(validation_set.samples):
            return f"{text} on {image_count} of {len(validation_set.samples)} images"
        return text


def format_losses(values: Mapping[str, float], loss_names: Sequence[str]) -> str:
    return ", ".join(f"{name} {values.get(name, float('nan')):.2f}" for name in loss_names)


@contextmanager
def warn_on_write_error() -> Iterator[None]:
    """On Windows, a file that a spreadsheet or an image viewer has open cannot be replaced."""
    try:
        yield
    except YoloError as error:
        log.warning("%s. Training continues.", error)
