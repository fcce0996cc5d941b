"""Decides which validation is due after each step, and estimates the time of the final one."""

import math
from typing import NamedTuple

from ..data.detection_dataset import DetectionDataset
from . import validation_budget
from .checkpoint import IMAGE_COUNT_KEY, TrainerState
from .lr_schedule import TrainingSchedule
from .plan import TrainingPlan
from .time_budget import TimeBudget
from .validation_budget import (
    LOSS_IMAGES,
    MAX_PROGRESS_VALIDATIONS,
    RELATIVE_LOSS_COST,
    ProgressPlan,
    ValidationCosts,
    get_max_selection_count,
    select_subset,
)

FREEZING_SECONDS_PER_WEIGHT = 1.5e-7


class DueValidation(NamedTuple):
    dataset: DetectionDataset
    is_full: bool  # if not, it is a progress validation, which scores one model only


class ValidationScheduler:
    """Applies the rules of `validation_budget` to one run.

    Attributes:
        selection_set: The validation images whose score selects the best model.
    """

    def __init__(
        self,
        plan: TrainingPlan,
        schedule: TrainingSchedule,
        time_budget: TimeBudget,
        weight_count: int,
        state: TrainerState,
        training_speedup: float = 1,
    ) -> None:
        assert plan.data.val
        hyperparameters = plan.hyperparameters
        self._hyperparameters = hyperparameters
        self._select_best = plan.data.select_best_by_validation
        self._schedule = schedule
        self._time_budget = time_budget
        self._history = state.history

        train_count = len(plan.data.train.samples)
        max_count = get_max_selection_count(
            train_count, hyperparameters.epochs, hyperparameters.minutes, training_speedup
        )
        self.selection_set = select_subset(plan.data.val, max_count)
        self.costs = ValidationCosts(
            train_count,
            selection_count=len(self.selection_set.samples),
            input_pixels=math.prod(plan.model_config.get_input_size()),
            candidate_count=2 if hyperparameters.blend and self._select_best else 1,
            training_speedup=training_speedup,
        )

        self._freezing_seconds = FREEZING_SECONDS_PER_WEIGHT * weight_count
        self._measured_full_seconds = 0.0
        self._measured_loss_seconds = 0.0
        self._progress_seconds = self._freezing_seconds
        self._last_full_end_time = time_budget.get_elapsed_seconds()
        self._last_end_time = self._last_full_end_time
        self._progress_plan: ProgressPlan | None = None
        self._max_progress_fraction: float | None = None  # a timed run sets it at its first step
        if not hyperparameters.minutes:
            self._max_progress_fraction = state.step / schedule.count_steps(hyperparameters.epochs)

    @property
    def full_validation_seconds(self) -> float:
        """The duration of a full validation: as measured, or else as estimated."""
        if self._measured_full_seconds:
            return self._measured_full_seconds + self._loss_seconds
        detection_seconds = self._estimate_detection_seconds(self.costs.selection_count)
        pass_seconds = self._freezing_seconds + detection_seconds
        return self.costs.candidate_count * pass_seconds + self._loss_seconds

    @property
    def _loss_seconds(self) -> float:
        """The duration of `val_loss`. It is negligible unless the steps skip the frozen layers."""
        if not self._hyperparameters.caches_features:
            return 0
        image_count = RELATIVE_LOSS_COST * min(LOSS_IMAGES, self.costs.selection_count)
        return self._measured_loss_seconds or self._estimate_detection_seconds(image_count)

    def _estimate_detection_seconds(self, image_count: int) -> float:
        equivalent_steps = self._schedule.count_steps(self.costs.get_image_epochs(image_count))
        return equivalent_steps * self._time_budget.seconds_per_step

    def record_loss(self, start_time: float) -> None:
        """Record that computing `val_loss` began at `start_time` and has just ended."""
        self._measured_loss_seconds = self._time_budget.get_elapsed_seconds() - start_time

    def record_pass(self, start_time: float, is_full: bool) -> None:
        """Record that the validation of one model began at `start_time` and has just ended."""
        self._last_end_time = self._time_budget.get_elapsed_seconds()
        seconds = self._last_end_time - start_time
        if is_full:
            self._last_full_end_time = self._last_end_time
            self._measured_full_seconds = seconds * self.costs.candidate_count
        else:
            self._progress_seconds = seconds

    def get_due_validation(self, step: int, progress_fraction: float) -> DueValidation | None:
        """Return the validation to run after `step` steps. It must be called once per step."""
        previous_fraction = self._max_progress_fraction
        if previous_fraction is None:
            previous_fraction = progress_fraction
        self._max_progress_fraction = max(previous_fraction, progress_fraction)
        if progress_fraction >= 1 or self._is_full_validation_due(step):
            return DueValidation(self.selection_set, is_full=True)

        if self._hyperparameters.val_every:
            return None
        # Planning waits for the first interval, by which the speed of a timed run is known.
        if progress_fraction * (MAX_PROGRESS_VALIDATIONS + 1) < 1:
            return None
        if self._progress_plan is None:
            self._progress_plan = self._plan_progress_validations(step, progress_fraction)
        interval_count = self._progress_plan.validation_count + 1
        if int(progress_fraction * interval_count) <= int(previous_fraction * interval_count):
            return None
        fraction = validation_budget.TOTAL_FRACTION
        if not self._is_within_budget(self._progress_seconds, self._last_end_time, fraction):
            return None
        subset = select_subset(self.selection_set, self._progress_plan.image_count)
        return DueValidation(subset, is_full=False)

    def _plan_progress_validations(self, step: int, progress_fraction: float) -> ProgressPlan:
        if not self._hyperparameters.minutes:
            return self.costs.plan_progress(self._hyperparameters.epochs, self._select_best)
        estimated_epochs = self._schedule.count_epochs(step) / progress_fraction
        progress_plan = self.costs.plan_progress(estimated_epochs, self._select_best)
        # A resumed run measures another speed, but keeps its subset.
        for row in reversed(self._history):
            if 0 < row.get(IMAGE_COUNT_KEY, 0) < self.costs.selection_count:
                return progress_plan._replace(image_count=int(row[IMAGE_COUNT_KEY]))
        return progress_plan

    def _is_full_validation_due(self, step: int) -> bool:
        interval = self._hyperparameters.val_every or self.costs.epochs_per_validation
        interval_index = self._schedule.get_epoch_index(step) // interval
        if interval_index == self._schedule.get_epoch_index(step - 1) // interval:
            return False
        if self._hyperparameters.val_every:
            return True
        return self._is_within_budget(
            self.full_validation_seconds,
            self._last_full_end_time,
            validation_budget.FULL_VALIDATION_FRACTION,
        )

    def _is_within_budget(self, seconds: float, last_end_time: float, fraction: float) -> bool:
        """The estimated costs are for a CPU, so timed and XLA runs also check measured time."""
        if not (self._hyperparameters.minutes or self._hyperparameters.xla):
            return True
        return seconds <= fraction * (self._time_budget.get_elapsed_seconds() - last_end_time)
