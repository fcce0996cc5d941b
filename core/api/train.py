"""tf_yolo.train"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..training.config import TrainArguments
from ..training.time_budget import TimeBudget
from ..utils.errors import check_value
from ..utils.runtime import enable_onednn
from . import define_command


@dataclass(frozen=True)
class TrainingResult:
    """The outcome of `train`.

    Attributes:
        model: The path of model.keras.
        history: The rows of history.csv.
        score: The model's validation mAP, or a classifier's accuracy; None without validation.
        finished: False if a signal stopped the run, which can then be resumed.
        is_classifier: Whether the model is a pretrained backbone, which cannot detect.
    """

    model: Path
    history: list[dict[str, float]]
    score: float | None
    finished: bool
    is_classifier: bool

    def __fspath__(self) -> str:
        """Let the result be passed wherever a model file is expected."""
        return str(self.model)


@define_command(TrainArguments)
def train(*, callbacks: Sequence[Any] = (), **options: Any) -> TrainingResult:
    """Train a model, or resume a run.

    Args:
        callbacks: Instances of `keras.callbacks.Callback`. Their epoch logs have `loss`, its terms,
            `learning_rate`, `val_loss` and `val_map`.
        **options: The flags of train.py, as keywords.
    """
    time_budget = TimeBudget()
    enable_onednn()

    from ..training.overrides import parse_overrides

    overrides = parse_overrides(options)  # before the import of TensorFlow, which takes seconds
    callbacks = _parse_callbacks(callbacks)

    from ..training.checkpoint import CheckpointManager
    from ..training.run import run_training

    state, is_interrupted = run_training(overrides, time_budget, callbacks)
    return TrainingResult(
        model=CheckpointManager(overrides.config.output).model_path,
        history=state.history,
        score=state.best_score if state.has_best_score else None,
        finished=not is_interrupted,
        is_classifier=overrides.config.pretrain,
    )


def _parse_callbacks(callbacks: Any) -> list[Any]:
    if callbacks is None or (isinstance(callbacks, list | tuple) and not callbacks):
        return []
    from ..utils.framework import keras

    callback_list = list(callbacks) if isinstance(callbacks, list | tuple) else [callbacks]
    for callback in callback_list:
        is_callback = isinstance(callback, keras.callbacks.Callback)
        check_value(is_callback, "callbacks", callback, "instances of keras.callbacks.Callback")
    return callback_list
