"""The progress bar: the epoch, the step, the losses and the speed."""

import sys
from typing import override

from tqdm import tqdm

from .base import Logs, TrainerCallback, format_losses

TERMINAL_REFRESH_SECONDS = 0.5
LOG_FILE_REFRESH_SECONDS = 15


class ProgressBarCallback(TrainerCallback):
    _bar: tqdm | None = None

    @override
    def on_train_begin(self, logs: Logs | None = None) -> None:
        is_terminal = sys.stderr.isatty()
        self._bar = tqdm(
            total=1,
            initial=min(self.trainer.progress_fraction, 1),
            bar_format="{percentage:3.0f}%|{bar}| {remaining} left{postfix}",
            mininterval=TERMINAL_REFRESH_SECONDS if is_terminal else LOG_FILE_REFRESH_SECONDS,
            miniters=0,
            smoothing=0,
            leave=False,
        )

    @override
    def on_train_batch_end(self, batch: int, logs: Logs) -> None:
        assert self._bar is not None
        if "loss" in logs:
            self._bar.set_postfix_str(self._format_status(logs), refresh=False)
        self._bar.update(min(self.trainer.progress_fraction, 1) - self._bar.n)

    @override
    def on_train_end(self, logs: Logs | None = None) -> None:
        self.close()

    def close(self) -> None:
        """Erase the bar. Keras does not call `on_train_end` after an error."""
        if self._bar is not None:
            self._bar.close()

    def _format_status(self, logs: Logs) -> str:
        trainer = self.trainer
        epoch = trainer.schedule.count_epochs(self.state.step)
        losses = format_losses(logs, self.loss_names)
        images_per_second = (
            trainer.hyperparameters.batch_size / trainer.time_budget.seconds_per_step
        )
        return (
            f"epoch {epoch:.2f}, step {self.state.step}, {losses}, {images_per_second:.1f} images/s"
        )
