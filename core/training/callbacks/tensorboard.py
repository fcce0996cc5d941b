"""The history as TensorBoard scalars."""

from typing import override

from ...utils.framework import tf
from ..checkpoint import IMAGE_COUNT_KEY
from .base import Logs, TrainerCallback

_OMITTED_COLUMNS = {"step", "epoch", "minutes", IMAGE_COUNT_KEY}


class TensorBoardCallback(TrainerCallback):
    @override
    def on_train_begin(self, logs: Logs | None = None) -> None:
        directory = self.checkpoint_manager.tensorboard_directory
        self._writer = tf.summary.create_file_writer(str(directory))

    @override
    def on_train_batch_end(self, batch: int, logs: Logs) -> None:
        row = self.get_current_row()
        if not row:
            return
        # Keras's TensorBoard callback can leave recording off between its own updates.
        with self._writer.as_default(step=self.state.step), tf.summary.record_if(True):
            for name in row.keys() - _OMITTED_COLUMNS:
                tf.summary.scalar(name, row[name])
        self._writer.flush()

    @override
    def on_train_end(self, logs: Logs | None = None) -> None:
        self._writer.close()
