"""The Keras callbacks of every run. Only the chief worker has them."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from ...utils.framework import keras
from ..trainer import Trainer
from .checkpoint import CheckpointCallback
from .curves import CurvesCallback
from .early_stopping import EarlyStoppingCallback
from .history import HistoryCallback
from .output_directory import OutputDirectoryCallback
from .progress_bar import ProgressBarCallback
from .tensorboard import TensorBoardCallback
from .validation import ValidationCallback


@contextmanager
def create_default_callbacks(trainer: Trainer) -> Iterator[list[keras.callbacks.Callback]]:
    """Yield the callbacks in calling order. Each can use the results of those before it."""
    validation_callbacks: list[keras.callbacks.Callback] = []
    if trainer.plan.data.val:
        validation_callbacks.append(ValidationCallback(trainer))
    if trainer.plan.data.select_best_by_validation and trainer.hyperparameters.early_stopping:
        validation_callbacks.append(EarlyStoppingCallback(trainer))
    with closing(ProgressBarCallback(trainer)) as progress_bar:
        yield [
            OutputDirectoryCallback(trainer),
            *validation_callbacks,
            HistoryCallback(trainer),
            TensorBoardCallback(trainer),
            CheckpointCallback(trainer),
            CurvesCallback(trainer),
            progress_bar,
        ]
