"""The history of a run: mean losses and validation scores, in history.csv and in the log."""

import csv
import io
import logging
from typing import override

import numpy as np

from ...utils.files import write_text
from ..checkpoint import IMAGE_COUNT_KEY, VALIDATION_LOSS_KEY, HistoryRow
from ..history_schedule import is_row_due
from .base import Logs, TrainerCallback, format_losses, warn_on_write_error

log = logging.getLogger(__name__)


class HistoryCallback(TrainerCallback):
    """Appends to `TrainerState.history`, which a checkpoint includes."""

    @override
    def on_train_batch_end(self, batch: int, logs: Logs) -> None:
        if "loss" in logs:
            self.state.recent_losses.append([logs[name] for name in self.loss_names])
        schedule = self.trainer.schedule
        is_result = self.trainer.progress_fraction >= 1 or self.metric_key in logs
        if not (is_result or is_row_due(schedule, self.state.step)):
            return
        self._record_row(logs)
        if is_result or schedule.is_epoch_end(self.state.step):  # the progress bar shows the rest
            log.info(self._format_row(self.state.history[-1]))

    @override
    def on_train_end(self, logs: Logs) -> None:
        """Record the last steps and the final validation of a run that a callback has stopped."""
        has_new_result = IMAGE_COUNT_KEY in logs or not self.get_current_row()
        if self.trainer.is_stopped_early and has_new_result:
            self._record_row(logs)
            log.info(self._format_row(self.state.history[-1]))

    def _record_row(self, logs: Logs) -> None:
        row = self._create_row(logs)
        self.state.recent_losses.clear()
        if current_row := self.get_current_row():
            current_row.update(row)
        else:
            self.state.history.append(row)
        self._write_csv()

    def _create_row(self, logs: Logs) -> HistoryRow:
        row: HistoryRow = {
            "epoch": round(self.trainer.schedule.count_epochs(self.state.step), 3),
            "step": self.state.step,
            "minutes": round(self.trainer.time_budget.get_elapsed_seconds() / 60, 2),
            "learning_rate": logs["learning_rate"],
            "skipped": self.state.skipped_step_count,
        }
        if self.state.recent_losses:
            mean_losses = np.mean(self.state.recent_losses, axis=0).tolist()
            row.update(zip(self.loss_names, mean_losses, strict=True))
        if IMAGE_COUNT_KEY in logs:
            row[VALIDATION_LOSS_KEY] = logs[self.loss_key]
            row[self.metric_column] = logs[self.metric_key]
            row[IMAGE_COUNT_KEY] = int(logs[IMAGE_COUNT_KEY])
        return row

    def _write_csv(self) -> None:
        """Rewrite the whole file, so that a resumed run repeats no row."""
        columns = ["epoch", "step", "minutes", "learning_rate", *self.loss_names, "skipped"]
        columns += [self.metric_column, IMAGE_COUNT_KEY, VALIDATION_LOSS_KEY]
        text = io.StringIO()
        writer = csv.DictWriter(text, columns, extrasaction="ignore", lineterminator="\n")
        writer.writeheader()
        for row in self.state.history:
            writer.writerow({name: f"{value:.7g}" for name, value in row.items()})
        with warn_on_write_error():
            write_text(self.checkpoint_manager.history_path, text.getvalue())

    def _format_row(self, row: HistoryRow) -> str:
        line = f"epoch {row['epoch']:.2f}, step {row['step']}: "
        line += format_losses(row, self.loss_names)
        if row["skipped"]:
            line += f", {row['skipped']} non-finite steps skipped so far"
        if self.metric_column in row:
            line += ", " + self.format_score(row[self.metric_column], int(row[IMAGE_COUNT_KEY]))
        if self.state.best_step == self.state.step:
            line += " (best, without --blend)" if self.state.best_is_ema else " (best)"
        return line
