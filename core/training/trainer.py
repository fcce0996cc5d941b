"""The training loop. Validation, checkpoints, history, curves and progress are its callbacks."""

import itertools
import logging
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from functools import partial
from threading import Event

from ..data.pipeline.loader import DataLoader
from ..dataset import Batch, collate_batch
from ..utils.errors import YoloError
from ..utils.framework import keras
from ..utils.parallel import prefetch_map
from .checkpoint import Checkpoint
from .distributed import DistributedContext
from .epoch_logs import EpochLogs
from .features.feature_loader import FeatureLoader
from .learning_rate_control import LearningRateControl
from .loss_scale import get_initial_loss_scale, update_loss_scale
from .lr_schedule import TrainingSchedule
from .plan import TrainingPlan
from .time_budget import TimeBudget
from .weights import TrainingWeights

MAX_CONSECUTIVE_SKIPPED_STEPS = 10
MAX_COMPILE_FRACTION = 0.15  # of a timed run, per stage; after that, no input size is added

log = logging.getLogger(__name__)


class DivergenceError(YoloError):
    """The loss or its gradients were not finite for MAX_CONSECUTIVE_SKIPPED_STEPS steps."""


class Trainer:
    """Runs training steps from a checkpoint, and calls Keras callbacks around them.

    Attributes:
        state: The step, the history and the best score, as they are saved.
        weights: The model, its moving average and the optimizer.
        feature_loader: The source of the batches with `--feature-reuse`, or else None.
        progress_fraction: How much of the run is over, by steps or by time. From 1 on, it ends.
        is_interrupted: Whether a signal has stopped any worker.
        is_stopped_early: Whether a callback has set `model.stop_training`.
    """

    def __init__(
        self,
        plan: TrainingPlan,
        checkpoint: Checkpoint,
        distributed: DistributedContext,
        time_budget: TimeBudget,
    ) -> None:
        self.plan = plan
        self.hyperparameters = plan.hyperparameters
        self.distributed = distributed
        self.time_budget = time_budget
        self.state = checkpoint.trainer_state
        self.state.loss_scale = get_initial_loss_scale(self.state, self.hyperparameters.precision)
        self.loader = DataLoader(plan.data.train.samples, plan.model_config, self.hyperparameters)
        self.schedule = TrainingSchedule(self.hyperparameters, self.loader.images_per_epoch)
        self.weights = TrainingWeights(plan.model_config, self.hyperparameters, distributed)
        self.weights.begin_stage(self.state.heads_only, self.state.transferred_layer_count)
        self.weights.load_state_dict(checkpoint.arrays)
        self.feature_loader: FeatureLoader | None = None
        if self.hyperparameters.caches_features:
            self.feature_loader = FeatureLoader(plan, self.weights, distributed)
            time_budget.widen_step_window()
        self.progress_fraction = 0.0
        self.is_interrupted = False
        self.is_stopped_early = False
        self._consecutive_skipped_count = 0
        self._learning_rate_control: LearningRateControl | None = None

    @property
    def should_stop(self) -> bool:
        return self.progress_fraction >= 1 or self.is_interrupted or self.is_stopped_early

    def expose_optimizer(self) -> None:
        """Give the callbacks' model the `optimizer` that callbacks written for `fit` expect."""
        self._learning_rate_control = LearningRateControl(self.hyperparameters, self.state.step)
        self.weights.ema_model.optimizer = self._learning_rate_control.optimizer

    def train(self, callbacks: Sequence[keras.callbacks.Callback], interrupt: Event) -> None:
        """Train until the schedule ends, `interrupt` is set, or a callback sets `stop_training`.

        Args:
            callbacks: They get the moving average as their `model`. The `logs` of a batch hold
                `loss`, its terms and `learning_rate`; those of an epoch hold their means.
            interrupt: Stops the run after the current step.

        Raises:
            DivergenceError: If too many consecutive steps were not finite.
        """
        if not self._check_has_steps_left():
            self._delete_feature_cache()
            return
        # Compile before any callback writes a file, because memory may not suffice.
        self._compile_train_step()
        callback_list = self._create_callback_list(callbacks)
        callback_list.on_train_begin()
        self.time_budget.end_setup()

        logs: dict[str, float] = {}
        epoch_logs = EpochLogs()
        with closing(self._generate_batches()) as batches:
            while not self.should_stop:
                step = self.state.step
                epoch = self.schedule.get_epoch_index(step)
                if epoch_logs.is_empty:
                    callback_list.on_epoch_begin(epoch)
                if self.state.heads_only and self._is_frozen_stage_complete():
                    self._unfreeze_layers()

                callback_list.on_train_batch_begin(step)
                with self.time_budget.measure_step():
                    logs = self._train_step(next(batches))
                self._synchronize_progress(interrupt)
                callback_list.on_train_batch_end(step, logs)

                epoch_logs.add_step_logs(logs)
                if self.schedule.is_epoch_end(self.state.step) or self.progress_fraction >= 1:
                    callback_list.on_epoch_end(epoch, epoch_logs.pop_means())
                self._synchronize_stop_request()

        callback_list.on_train_end(logs)
        if self.progress_fraction >= 1 or not self.is_interrupted:
            self._delete_feature_cache()
        self.distributed.wait_for_workers()  # the others wait until the chief has saved

    def _train_step(self, batches: list[Batch]) -> dict[str, float]:
        """Update the weights, and return the logs. A step that is not finite logs no loss."""
        state = self.state
        learning_rate = self._get_learning_rate()
        ema_decay = self.schedule.get_amortized_ema_decay(state.step)
        losses = self.weights.train_step(batches, learning_rate, ema_decay, state.loss_scale)

        self._consecutive_skipped_count = 0 if losses else self._consecutive_skipped_count + 1
        if self._consecutive_skipped_count == MAX_CONSECUTIVE_SKIPPED_STEPS:
            raise self._create_divergence_error()
        state.step += 1
        if self._learning_rate_control:
            self._learning_rate_control.set_optimizer_state(learning_rate, state.step)
        if self.hyperparameters.precision == "float16":
            state.loss_scale = update_loss_scale(state, is_finite=losses is not None)
        if losses is None:
            state.skipped_step_count += 1
            return {"learning_rate": learning_rate}
        return {"loss": sum(losses.values()), **losses, "learning_rate": learning_rate}

    def _get_learning_rate(self) -> float:
        """Return the scheduled rate, unless a callback on the chief has assigned another."""
        control = self._learning_rate_control
        assigned_rate = control.get_assigned_rate() if control else None
        [rate] = self.distributed.all_reduce_max(-1 if assigned_rate is None else assigned_rate)
        if rate >= 0:
            return rate
        return self.schedule.get_learning_rate(self.state.step, self.progress_fraction)

    def _generate_batches(self) -> Generator[list[Batch]]:
        """Yield the batches of each step. They depend on the step alone, so threads load ahead."""
        if self.feature_loader:
            yield from self.feature_loader.generate_batches(self.state.step)
        while True:
            input_sizes = self.loader.input_sizes
            steps = itertools.count(self.state.step)
            with closing(prefetch_map(self.load_batches, steps)) as prefetched:
                # Compiling may drop input sizes, which invalidates the batches loaded ahead.
                while self.loader.input_sizes is input_sizes:
                    yield next(prefetched)

    def load_batches(self, step: int, input_size: int = 0, crop_size: int = 0) -> list[Batch]:
        """Return one shard of a step's batch per local replica. The sizes override the step's."""
        head = self.weights.model.head
        assign_targets = partial(head.assign_targets, loss_config=self.hyperparameters)
        shard_count = self.distributed.replica_count
        batches = []
        for shard_index in self.distributed.local_replica_ids:
            examples = self.loader.load_examples(
                step, shard_index, shard_count, input_size, crop_size
            )
            batches.append(collate_batch(examples, assign_targets))
        return batches

    def load_image_batch(self, step: int) -> Batch:
        """Return images that a step trains on, even if it takes their cached features."""
        if self.feature_loader:
            return self.feature_loader.load_image_batch(step)
        return self.load_batches(step)[0]

    def write_with_priority[Result](self, write_file: Callable[[], Result]) -> Result:
        """Call `write_file`, at the expense of the feature cache if the disk is full."""
        if self.feature_loader:
            return self.feature_loader.cache.retry_if_disk_is_full(write_file)
        return write_file()

    def _delete_feature_cache(self) -> None:
        if self.feature_loader:
            self.feature_loader.cache.delete_file()

    def create_checkpoint(self) -> Checkpoint:
        self.state.elapsed_seconds = self.time_budget.get_elapsed_seconds()
        arrays = self.weights.state_dict()
        return Checkpoint(self.plan.model_config, self.state, arrays, self.plan.data.split)

    def _create_callback_list(
        self, callbacks: Sequence[keras.callbacks.Callback]
    ) -> keras.callbacks.CallbackList:
        self.weights.ema_model.stop_training = False
        return keras.callbacks.CallbackList(
            list(callbacks),
            model=self.weights.ema_model,
            epochs=None if self.hyperparameters.minutes else self.hyperparameters.epochs,
            steps=self.schedule.count_steps(1),
            verbose=0,
        )

    def _check_has_steps_left(self) -> bool:
        step = self.state.step
        max_step, negated_min_step, self.progress_fraction = self.distributed.all_reduce_max(
            step, -step, self._compute_progress_fraction() if step else 0
        )
        if max_step != -negated_min_step:
            raise YoloError(
                f"The workers resumed from different steps ({-negated_min_step:.0f} and "
                f"{max_step:.0f}). They must share {self.plan.checkpoint_manager.directory}."
            )
        if self.should_stop or 0 < self.hyperparameters.minutes <= self.state.finished_minutes:
            log.info(
                "This run has finished at step %d. To continue it, increase --epochs or --minutes.",
                step,
            )
            return False
        device_type = "GPU" if self.distributed.has_gpu else "CPU"
        log.info(
            "Training %s in %s on %d %s, from step %d.",
            self.plan.model_config.architecture,
            self.hyperparameters.precision,
            self.distributed.replica_count,
            device_type,
            step,
        )
        return True

    def _compute_progress_fraction(self) -> float:
        if self.hyperparameters.minutes:
            return self.time_budget.get_elapsed_fraction(self.hyperparameters.minutes)
        return self.state.step / self.schedule.count_steps(self.hyperparameters.epochs)

    def _synchronize_progress(self, interrupt: Event) -> None:
        """Make all workers agree on the learning rate of the next step, and on when to stop."""
        self.progress_fraction, is_interrupted = self.distributed.all_reduce_max(
            self._compute_progress_fraction(), interrupt.is_set()
        )
        self.is_interrupted = bool(is_interrupted)
        is_finished = self.progress_fraction >= 1
        self.state.finished_minutes = self.hyperparameters.minutes if is_finished else 0

    def _synchronize_stop_request(self) -> None:
        [is_requested] = self.distributed.all_reduce_max(self.weights.ema_model.stop_training)
        self.is_stopped_early = bool(is_requested)

    def _is_frozen_stage_complete(self) -> bool:
        return self.schedule.is_frozen_stage_complete(self.state.step, self.progress_fraction)

    def _unfreeze_layers(self) -> None:
        self.state.heads_only = False
        with self.time_budget.measure_setup():
            self.weights.begin_stage(False, self.state.transferred_layer_count)
            self._compile_train_step()

    def _compile_train_step(self) -> None:
        """Trace the step. XLA also compiles each input shape, which is not timed as a step."""
        if self.feature_loader:
            for batches in self.feature_loader.generate_example_batches(self.hyperparameters.xla):
                self.weights.compile_step(batches)
            return
        if self.hyperparameters.xla and not self.loader.crop_sizes:
            self._compile_input_sizes()
            return
        # Without XLA, one trace serves all shapes. The largest crop shows if memory suffices.
        crop_sizes = self.loader.crop_sizes or [0]
        input_size = self.plan.model_config.input_size
        for crop_size in crop_sizes if self.hyperparameters.xla else crop_sizes[-1:]:
            self.weights.compile_step(self.load_batches(self.state.step, input_size, crop_size))

    def _compile_input_sizes(self) -> None:
        """Compile the sizes nearest to the model's first. A timed run drops the rest if slow."""
        max_seconds = MAX_COMPILE_FRACTION * 60 * self.hyperparameters.minutes
        start_time = self.time_budget.get_elapsed_seconds()
        model_size = self.plan.model_config.input_size
        input_sizes = sorted(self.loader.input_sizes, key=lambda size: abs(size - model_size))
        for count, input_size in enumerate(input_sizes, start=1):
            self.weights.compile_step(self.load_batches(self.state.step, input_size))
            local_seconds = self.time_budget.get_elapsed_seconds() - start_time
            [seconds] = self.distributed.all_reduce_max(local_seconds)
            if 0 < max_seconds < seconds and count < len(input_sizes):
                self.loader.input_sizes = sorted(input_sizes[:count])
                log.info("--minutes allows compiling only the sizes %s.", self.loader.input_sizes)
                return

    def _create_divergence_error(self) -> DivergenceError:
        image_paths = (self.feature_loader or self.loader).get_image_paths(self.state.step)
        image_lines = "".join(f"\n  {path}" for path in image_paths)
        model_path = self.plan.checkpoint_manager.model_path
        return DivergenceError(
            f"The loss or its gradients were not finite for {MAX_CONSECUTIVE_SKIPPED_STEPS} steps "
            f"in a row. These steps changed no weight, and {model_path} is as last saved. Reduce "
            f"--learning-rate ({self.hyperparameters.learning_rate:g}), or use --precision "
            f"float32. The last batch:{image_lines}"
        )
