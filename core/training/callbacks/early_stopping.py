"""--early-stopping"""

import logging
from typing import override

from .base import Logs, TrainerCallback

log = logging.getLogger(__name__)


class EarlyStoppingCallback(TrainerCallback):
    """Counts from a step in the training state, so the count survives a resume."""

    @override
    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        if self.metric_key not in logs or self.trainer.should_stop:
            return
        schedule = self.trainer.schedule
        epoch_count = epoch + 1 - schedule.get_epoch_index(self.state.last_improvement_step)
        if epoch_count >= self.trainer.hyperparameters.early_stopping:
            log.info(
                "Stopping early: validation %s has not improved on %.1f for %d epochs.",
                self.metric_name,
                100 * self.state.best_score,
                epoch_count,
            )
            self.model.stop_training = True
