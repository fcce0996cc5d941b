"""The files that describe a run: its settings, its validation list and its first batch."""

import logging
from typing import override

from ...visualization.batch import draw_batch
from ...visualization.boxes import save_image
from ..features.cache import delete_cache_file
from ..validation_list import save_validation_list
from .base import Logs, TrainerCallback, warn_on_write_error

log = logging.getLogger(__name__)


class OutputDirectoryCallback(TrainerCallback):
    @override
    def on_train_begin(self, logs: Logs | None = None) -> None:
        plan = self.trainer.plan
        if plan.is_new:
            self.checkpoint_manager.state_path.unlink(missing_ok=True)
            delete_cache_file(self.checkpoint_manager.feature_cache_path)
        elif plan.split_is_unsaved:
            # Saved first, because the new settings replace those that selected the old split.
            self.checkpoint_manager.save_checkpoint(self.trainer.create_checkpoint())
        self.checkpoint_manager.write_settings(plan.recorded_settings)
        self._save_validation_list()
        if self.state.step == 0:
            self._save_first_batch()

    def _save_validation_list(self) -> None:
        plan = self.trainer.plan
        has_list = plan.data.select_best_by_validation and plan.model_config.head_spec.is_detector
        validation_set = plan.data.val if has_list else None
        path = save_validation_list(self.checkpoint_manager.directory, validation_set)
        if path:
            log.info("The validation images are listed in %s.", path)

    def _save_first_batch(self) -> None:
        batch = self.trainer.load_image_batch(0)
        image = draw_batch(batch, self.trainer.plan.model_config.class_names)
        with warn_on_write_error():
            save_image(image, self.checkpoint_manager.batch_image_path)
