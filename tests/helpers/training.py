"""Reading the results of a run in checkpoint/, and replacing parts of the trainer."""

import csv
from pathlib import Path

import numpy as np
from tf_yolo.formats.model_files import load_model
from tf_yolo.model import get_ordered_weights
from tf_yolo.training.checkpoint import CheckpointManager
from tf_yolo.training.weights import TrainingWeights

CHECKPOINT_MANAGER = CheckpointManager(Path("checkpoint"))
CONSTANT_LOSSES = {"box": 1.0, "confidence": 1.0, "class": 1.0}


def read_history(path=CHECKPOINT_MANAGER.history_path):
    with Path(path).open() as file:
        return list(csv.DictReader(file))


def read_model_weights(path=CHECKPOINT_MANAGER.model_path):
    return [weight.numpy() for weight in get_ordered_weights(load_model(path))]


def compare_arrays(first_arrays, second_arrays):
    """Return whether each pair of arrays is equal."""
    pairs = zip(first_arrays, second_arrays, strict=True)
    return [np.array_equal(first, second) for first, second in pairs]


def record_steps(monkeypatch, nan_steps=()):
    """Return a list that gets the state before each step. The loss of `nan_steps` becomes NaN."""
    train_step = TrainingWeights.train_step
    states = []

    def record_step(self, batches, *arguments):
        if len(states) in nan_steps:
            batches[0].targets.boxes[:] = np.nan
        states.append(self.state_dict())
        return train_step(self, batches, *arguments)

    monkeypatch.setattr(TrainingWeights, "train_step", record_step)
    return states


def disable_curves(monkeypatch):
    """Skip curves.png, whose plotting takes longer than an epoch of a test."""
    monkeypatch.setattr("tf_yolo.training.callbacks.curves.save_training_curves", lambda *_: None)


def mock_validation(monkeypatch, validate_model):
    monkeypatch.setattr("tf_yolo.training.callbacks.validation.validate_model", validate_model)
    monkeypatch.setattr(
        "tf_yolo.training.callbacks.validation.compute_validation_loss", lambda *_: 3.0
    )


def mock_validation_scores(monkeypatch, *scores):
    """Validate after every epoch, with these results in turn."""
    remaining_scores = iter(scores)
    mock_validation(monkeypatch, lambda *_: next(remaining_scores))
    monkeypatch.setattr("tf_yolo.training.validation_budget.FULL_VALIDATION_FRACTION", 1e6)
