"""Validation during a run, and the selection of the best model."""

import logging
from functools import partial
from typing import override

from ...data.detection_dataset import DetectionDataset
from ...formats.model_files import load_pretrained_model
from ...model import Yolo
from ..checkpoint import IMAGE_COUNT_KEY
from ..features.network_split import estimate_frozen_fraction
from ..trainer import Trainer
from ..validation import validate_model
from ..validation_budget import estimate_training_speedup
from ..validation_loss import compute_validation_loss
from ..validation_scheduler import DueValidation, ValidationScheduler
from .base import Logs, TrainerCallback

MIN_USEFUL_SCORE = 0.01

log = logging.getLogger(__name__)


class ValidationCallback(TrainerCallback):
    """Adds `val_map` (or `val_accuracy`) and `val_loss` to the logs, and records the best step."""

    def __init__(self, trainer: Trainer) -> None:
        super().__init__(trainer)
        self._select_best = trainer.plan.data.select_best_by_validation
        self._first_step = self.state.step
        self._scheduler = ValidationScheduler(
            trainer.plan,
            trainer.schedule,
            trainer.time_budget,
            trainer.weights.ema_model.count_params(),
            self.state,
            _estimate_speedup(trainer),
        )
        self._epoch_logs: Logs = {}  # of the latest step, if it scored the whole selection set
        trainer.time_budget.validation_seconds = self._scheduler.full_validation_seconds

    @override
    def on_train_begin(self, logs: Logs | None = None) -> None:
        """Score the model that this run has to exceed."""
        if not self._select_best:
            return
        if not self.trainer.plan.is_new:
            # Its saved score may be from another validation set.
            model_path = self.checkpoint_manager.model_path
            self._set_baseline(load_pretrained_model(model_path), str(model_path))
        elif self.trainer.plan.validate_before_training:
            self._set_baseline(self.trainer.weights.ema_model, "Before training")
            self.state.best_step = 0
        if self.state.last_improvement_step < 0:
            self.state.last_improvement_step = self.state.best_step

    def _set_baseline(self, model: Yolo, title: str) -> None:
        dataset = self._scheduler.selection_set
        self.state.best_score = self._validate_model(model, dataset, is_full=True)
        log.info("%s: %s", title, self.format_score(self.state.best_score, len(dataset.samples)))

    @override
    def on_train_batch_end(self, batch: int, logs: Logs) -> None:
        self._epoch_logs = {}
        due = self._scheduler.get_due_validation(self.state.step, self.trainer.progress_fraction)
        if due:
            logs.update(self._run_validation(due))
        self.trainer.time_budget.validation_seconds = self._scheduler.full_validation_seconds

    @override
    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        logs.update(self._epoch_logs)

    @override
    def on_train_end(self, logs: Logs) -> None:
        if self.trainer.is_interrupted:
            return
        if not self._epoch_logs:  # a callback stopped the run between two validations
            due = DueValidation(self._scheduler.selection_set, is_full=True)
            logs.update(self._run_validation(due))
        logs.update(self._epoch_logs)
        if self.state.has_best_score:
            self._warn_unless_improved()

    def _run_validation(self, due: DueValidation) -> Logs:
        selection_set = self._scheduler.selection_set
        results = {
            self.metric_key: self._validate_candidates(due),
            self.loss_key: self._compute_loss(selection_set),
        }
        if due.dataset is selection_set:
            self._epoch_logs = results
        return results | {IMAGE_COUNT_KEY: len(due.dataset.samples)}

    def _compute_loss(self, dataset: DetectionDataset) -> float:
        start_time = self.trainer.time_budget.get_elapsed_seconds()
        loss = compute_validation_loss(self.model, dataset)
        self._scheduler.record_loss(start_time)
        return loss

    def _validate_candidates(self, due: DueValidation) -> float:
        """Score the model with `--blend` and, in a full validation, without. Return the best."""
        weights = self.trainer.weights
        interpolated_score = self._validate_model(
            weights.interpolate_weights(), due.dataset, due.is_full
        )
        if due.dataset is not self._scheduler.selection_set:
            return interpolated_score  # a score on fewer images is not comparable
        score = interpolated_score
        if due.is_full and self._scheduler.costs.candidate_count == 2:
            score = max(score, self._validate_model(weights.ema_model, due.dataset, is_full=True))
        if self._select_best and score >= self.state.best_score:
            if score > self.state.best_score:
                self.state.last_improvement_step = self.state.step
            self.state.best_score = score
            self.state.best_step = self.state.step
            self.state.best_is_ema = score > interpolated_score
        return score

    def _validate_model(self, model: Yolo, dataset: DetectionDataset, is_full: bool) -> float:
        start_time = self.trainer.time_budget.get_elapsed_seconds()
        score = self.trainer.write_with_priority(partial(validate_model, model, dataset))
        self._scheduler.record_pass(start_time, is_full)
        return score

    def _warn_unless_improved(self) -> None:
        best_percent = 100 * self.state.best_score
        model_path = self.checkpoint_manager.model_path
        learning_rate = self.trainer.hyperparameters.learning_rate
        if self.state.best_step == 0:
            log.warning(
                "Validation %s never exceeded that of the initial weights (%.1f), so %s contains "
                "the initial weights. Increase --epochs or --minutes, add training images, or "
                "reduce --learning-rate (%g).",
                self.metric_name,
                best_percent,
                model_path,
                learning_rate,
            )
        elif self.state.best_step <= self._first_step:
            log.warning(
                "Validation %s after resuming at step %d never reached that of the saved model "
                "(%.1f), so %s is unchanged. Add training images, or reduce --learning-rate (%g).",
                self.metric_name,
                self._first_step,
                best_percent,
                model_path,
                learning_rate,
            )
        elif self.state.best_score < MIN_USEFUL_SCORE:
            log.warning(
                "The best validation %s is only %.1f. Increase --epochs or --minutes, and check "
                "the annotations in %s.",
                self.metric_name,
                best_percent,
                self.checkpoint_manager.batch_image_path,
            )


def _estimate_speedup(trainer: Trainer) -> float:
    hyperparameters = trainer.hyperparameters
    if not hyperparameters.caches_features:
        return 1
    fraction = estimate_frozen_fraction(trainer.weights.ema_model, hyperparameters.frozen_layers)
    return estimate_training_speedup(fraction, hyperparameters.feature_reuse)
