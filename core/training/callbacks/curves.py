"""Keeping curves.png current."""

from typing import override

from ...visualization.curves import save_training_curves
from ..checkpoint import IMAGE_COUNT_KEY
from .base import Logs, TrainerCallback, warn_on_write_error

MIN_SECONDS_BETWEEN_PLOTS = 30  # plotting takes about 0.2 s


class CurvesCallback(TrainerCallback):
    @override
    def on_train_begin(self, logs: Logs | None = None) -> None:
        self._last_plot_time = self.trainer.time_budget.get_elapsed_seconds()

    @override
    def on_train_batch_end(self, batch: int, logs: Logs) -> None:
        if not self.get_current_row() or self.trainer.should_stop:
            return
        plot_age = self.trainer.time_budget.get_elapsed_seconds() - self._last_plot_time
        if self.metric_key in logs or plot_age >= MIN_SECONDS_BETWEEN_PLOTS:
            self._plot_curves()

    @override
    def on_train_end(self, logs: Logs | None = None) -> None:
        self._plot_curves()

    def _plot_curves(self) -> None:
        with warn_on_write_error():
            save_training_curves(
                self.state.history,
                self.checkpoint_manager.curves_path,
                self.loss_names,
                self.metric_name,
                IMAGE_COUNT_KEY,
            )
        self._last_plot_time = self.trainer.time_budget.get_elapsed_seconds()
