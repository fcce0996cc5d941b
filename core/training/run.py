"""Starts or resumes a run. Every check that does not need TensorFlow comes before its import."""

import re
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ..formats.resolve import resolve_model_path
from ..utils.errors import YoloError
from ..utils.signals import stop_on_signal
from .checkpoint import Checkpoint, CheckpointManager, TrainerState
from .config import TrainConfig, make_portable
from .datasets import TrainingData, read_training_data
from .initial_network import read_cfg_model_config
from .overrides import ConfigOverrides
from .run_split import read_split_record
from .tf_config import is_chief
from .time_budget import TimeBudget

if TYPE_CHECKING:
    from .plan import TrainingPlan
    from .trainer import Trainer

# XLA and cuDNN use several error types for this, so only the text identifies it.
_OUT_OF_MEMORY_PATTERN = re.compile(
    r"RESOURCE_EXHAUSTED|out.of.memory|\bOOM\b|ALLOC_FAILED|failed to allocate", re.IGNORECASE
)


class RunOutcome(NamedTuple):
    state: TrainerState
    is_interrupted: bool


def run_training(
    overrides: ConfigOverrides, time_budget: TimeBudget, callbacks: Sequence[Any] = ()
) -> RunOutcome:
    """Check the data and the options, and then train.

    Args:
        overrides: The options that the user gave.
        time_budget: Started when the command started.
        callbacks: Keras callbacks, which run after the built-in ones on the chief worker.
    """
    checkpoint_manager = CheckpointManager(overrides.config.output)
    with ExitStack() as locks:
        # A new directory is created only after all checks have passed.
        is_locked = is_chief() and checkpoint_manager.directory.exists()
        if is_locked:
            locks.enter_context(checkpoint_manager.lock_directory())
        checkpoint = _load_checkpoint(checkpoint_manager, overrides)
        if checkpoint:
            time_budget.resume_at(checkpoint.trainer_state.elapsed_seconds)
        elif overrides.config.cfg:
            read_cfg_model_config(overrides.config.cfg)  # validates it before the dataset is read
        data = _read_data(overrides.config, checkpoint, checkpoint_manager)

        from .distributed import DistributedContext
        from .plan import create_plan
        from .trainer import Trainer

        with _report_out_of_memory():
            distributed = DistributedContext()
            plan, checkpoint = create_plan(overrides, data, checkpoint, distributed)
            checkpoint_manager.check_writable()
            if is_chief() and not is_locked:
                locks.enter_context(checkpoint_manager.lock_directory())
                _load_checkpoint(checkpoint_manager, overrides)  # another run may have started
            plan = _resolve_validation_interval(plan, has_callbacks=bool(callbacks))
            trainer = Trainer(plan, checkpoint, distributed, time_budget)
            del checkpoint  # a second copy of every array
            _run_trainer(trainer, callbacks)
    return RunOutcome(trainer.state, trainer.is_interrupted)


def _resolve_validation_interval(plan: TrainingPlan, has_callbacks: bool) -> TrainingPlan:
    """Callbacks and early stopping expect a validation score after every epoch."""
    hyperparameters = plan.hyperparameters
    if hyperparameters.val_every or not (has_callbacks or hyperparameters.early_stopping):
        return plan
    return replace(plan, hyperparameters=replace(hyperparameters, val_every=1))


def _run_trainer(trainer: Trainer, user_callbacks: Sequence[Any]) -> None:
    from .callbacks import create_default_callbacks
    from .callbacks.checkpoint import restore_best_model, save_checkpoint
    from .trainer import DivergenceError

    with stop_on_signal() as interrupt:
        if not is_chief():
            trainer.train([], interrupt)
            return
        if user_callbacks:
            trainer.expose_optimizer()
        if not trainer.plan.is_new:
            restore_best_model(trainer)
        try:
            with create_default_callbacks(trainer) as default_callbacks:
                trainer.train([*default_callbacks, *user_callbacks], interrupt)
        except DivergenceError:
            if not trainer.plan.checkpoint_manager.has_checkpoint():
                save_checkpoint(trainer)
            raise


def _load_checkpoint(
    checkpoint_manager: CheckpointManager, overrides: ConfigOverrides
) -> Checkpoint | None:
    """Return the checkpoint to resume, or None for a new run that may use the directory."""
    if overrides.resume and checkpoint_manager.state_path.exists():
        return checkpoint_manager.load_checkpoint()
    if overrides.resume and checkpoint_manager.has_checkpoint():
        raise YoloError(
            f"{checkpoint_manager.state_path} is missing, so this run cannot be resumed. To "
            "continue from its model, start a run with another --output and "
            f"--weights {checkpoint_manager.model_path}."
        )
    if is_chief() and checkpoint_manager.has_checkpoint() and not overrides.overwrite:
        raise YoloError(
            f"{checkpoint_manager.directory} contains an earlier run. Continue it with --resume, "
            "replace it with --overwrite, or choose another --output."
        )
    return None


def _read_data(
    config: TrainConfig, checkpoint: Checkpoint | None, checkpoint_manager: CheckpointManager
) -> TrainingData:
    """Read and split the data, excluding from validation what the weights were trained on."""
    if checkpoint is None:
        record = read_split_record(resolve_model_path(config.weights)) if config.weights else None
        return read_training_data(config, history=record)
    class_names = checkpoint.model_config.class_names
    if checkpoint.split:
        return read_training_data(config, class_names, checkpoint.split)
    return _migrate_split(config, class_names, checkpoint_manager.settings_path)


def _migrate_split(
    config: TrainConfig, class_names: tuple[str, ...], settings_path: Path
) -> TrainingData:
    """Training state before version 4 has no split, so it is selected again from the settings."""
    recorded_settings = tomllib.loads(settings_path.read_text("utf-8-sig"))
    val = str(recorded_settings.get("val", "none"))
    if Path(val).is_absolute() and not Path(val).exists():
        val = "none"  # which counts every image of --train as trained on
    train_paths = tuple(map(Path, recorded_settings.get("train", ())))
    if not train_paths or not all(map(Path.exists, train_paths)):
        train_paths = config.train  # the dataset has been moved
    original_config = replace(config, train=train_paths, val=val)
    data = read_training_data(original_config, class_names, legacy_split=True)
    is_same_val = make_portable("val", val) == make_portable("val", config.val)
    if train_paths == config.train and is_same_val:
        return data
    return read_training_data(config, class_names, data.split)


@contextmanager
def _report_out_of_memory() -> Iterator[None]:
    from ..utils.framework import tf

    try:
        yield
    except (tf.errors.OpError, MemoryError) as error:
        has_memory_type = isinstance(error, MemoryError | tf.errors.ResourceExhaustedError)
        if has_memory_type or _OUT_OF_MEMORY_PATTERN.search(str(error)):
            raise YoloError("Out of memory. Increase --accumulate, or reduce --size.") from None
        raise
