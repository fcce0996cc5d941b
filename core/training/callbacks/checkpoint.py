"""Saving the training state and the model."""

from functools import partial
from typing import override

from ...formats.model_files import save_model
from ..checkpoint import NO_SCORE
from ..trainer import Trainer
from .base import Logs, TrainerCallback

MAX_SECONDS_BETWEEN_SAVES = 180
# Epochs can be so short that a checkpoint after each would take most of the time.
MIN_TRAINING_TO_SAVING_RATIO = 20


class CheckpointCallback(TrainerCallback):
    """Saves periodically, at the best validation score, and when training ends."""

    def __init__(self, trainer: Trainer) -> None:
        super().__init__(trainer)
        self._last_save_time = trainer.time_budget.resume_time
        self._last_saved_step: int | None = None

    @override
    def on_train_begin(self, logs: Logs | None = None) -> None:
        plan = self.trainer.plan
        if not plan.data.select_best_by_validation:  # a resumed run may have had a validation set
            self.state.best_score = NO_SCORE
            self.state.best_step = -1
        if plan.is_new and self.state.has_best_score:
            self._save_checkpoint()

    @override
    def on_train_batch_end(self, batch: int, logs: Logs) -> None:
        if self.state.best_step == self.state.step or self._is_save_due():
            self._save_checkpoint()

    @override
    def on_train_end(self, logs: Logs | None = None) -> None:
        # After an early stop, a final validation may have followed the last save.
        if self._last_saved_step != self.state.step or self.trainer.is_stopped_early:
            self._save_checkpoint()

    def _is_save_due(self) -> bool:
        time_budget = self.trainer.time_budget
        interval: float = MAX_SECONDS_BETWEEN_SAVES
        # With cached features, epochs are short and most of a checkpoint is frozen weights.
        saves_epochs = not self.trainer.hyperparameters.caches_features
        if saves_epochs and self.trainer.schedule.is_epoch_end(self.state.step):
            interval = min(interval, MIN_TRAINING_TO_SAVING_RATIO * time_budget.save_seconds)
        return time_budget.get_elapsed_seconds() - self._last_save_time >= interval

    def _save_checkpoint(self) -> None:
        time_budget = self.trainer.time_budget
        start_time = time_budget.get_elapsed_seconds()
        save_checkpoint(self.trainer)
        self._last_saved_step = self.state.step
        self._last_save_time = time_budget.get_elapsed_seconds()
        time_budget.save_seconds = self._last_save_time - start_time


def save_checkpoint(trainer: Trainer) -> None:
    """Save the training state; then the model, unless an earlier one scored higher."""
    checkpoint_manager = trainer.plan.checkpoint_manager
    trainer.write_with_priority(
        lambda: checkpoint_manager.save_checkpoint(trainer.create_checkpoint())
    )
    _save_model_if_best(trainer)


def restore_best_model(trainer: Trainer) -> None:
    """Write the model of a resumed run that was killed between saving its state and its model."""
    checkpoint_manager = trainer.plan.checkpoint_manager
    model_path = checkpoint_manager.model_path
    if model_path.exists():
        if model_path.stat().st_mtime_ns >= checkpoint_manager.state_path.stat().st_mtime_ns:
            return
    elif trainer.state.best_step != trainer.state.step:
        trainer.state.best_score = NO_SCORE  # the model that had this score no longer exists
    _save_model_if_best(trainer)


def _save_model_if_best(trainer: Trainer) -> None:
    state = trainer.state
    if state.has_best_score and state.best_step != state.step:
        return
    if state.has_best_score and state.best_is_ema:
        model = trainer.weights.ema_model
    else:
        model = trainer.weights.interpolate_weights()
    model_path = trainer.plan.checkpoint_manager.model_path
    trainer.write_with_priority(partial(save_model, model, model_path))
