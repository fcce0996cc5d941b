"""The history, the validations and the checkpoints of simulated runs."""

import math
from pathlib import Path

import numpy as np
import pytest
from helpers.models import create_random_model
from helpers.stub_training import ONE_LAYER_CFG
from helpers.training import CHECKPOINT_MANAGER, CONSTANT_LOSSES, mock_validation, read_history
from tf_yolo.data.detection_dataset import Annotation, DetectionDataset, Sample
from tf_yolo.data.synthetic import SHAPE_NAMES
from tf_yolo.formats.model_files import save_model
from tf_yolo.structures.model_config import ModelConfig
from tf_yolo.training.callbacks.output_directory import OutputDirectoryCallback
from tf_yolo.training.checkpoint import CheckpointManager
from tf_yolo.training.datasets import TrainingData
from tf_yolo.training.pretrained_evaluation import PretrainedEvaluation
from tf_yolo.training.time_budget import TimeBudget
from tf_yolo.training.trainer import Trainer
from tf_yolo.training.weights import TrainingWeights
from tf_yolo.utils.framework import keras

import tf_yolo

BATCH_SIZE = 16
SECONDS_PER_IMAGE = 0.125
SECONDS_PER_VALIDATED_IMAGE = 0.04
SECONDS_PER_FREEZE = 3


class SimulatedKill(BaseException):
    pass


def create_dataset(image_count):
    annotations = [Annotation((10, 10, 40, 40), 0)]
    paths = [Path(f"{index}.jpg") for index in range(image_count)]
    samples = [Sample.from_annotations(path, annotations, "", (64, 64)) for path in paths]
    return DetectionDataset(samples, SHAPE_NAMES)


class SimulatedRun:
    """A run that opens no image, and whose clock advances as on two CPU cores."""

    def __init__(self, monkeypatch, train_count, val_count, select_best=True):
        self.seconds = 0.0
        self.validation_seconds = 0.0
        self.kill_time = math.inf
        self.plot_times = []
        self.save_times = []
        data = TrainingData(create_dataset(train_count), create_dataset(val_count), select_best)
        monkeypatch.setattr("tf_yolo.training.run.read_training_data", lambda *_, **__: data)
        monkeypatch.setattr(
            "tf_yolo.training.auto_config.evaluate_pretrained_model",
            lambda *_: PretrainedEvaluation([0, 1, 2], 0.9),
        )
        monkeypatch.setattr(
            "tf_yolo.training.callbacks.curves.save_training_curves",
            lambda *_: self.plot_times.append(self.seconds),
        )
        save = CheckpointManager.save_checkpoint
        monkeypatch.setattr(
            CheckpointManager, "save_checkpoint", lambda *args: self.record_save(save, args)
        )
        monkeypatch.setattr(OutputDirectoryCallback, "_save_first_batch", lambda _: None)
        monkeypatch.setattr(Trainer, "load_batches", lambda *_: [None])
        monkeypatch.setattr(TrainingWeights, "compile_step", lambda *_: None)
        monkeypatch.setattr(TrainingWeights, "train_step", self.simulate_step)
        monkeypatch.setattr(TimeBudget, "get_elapsed_seconds", lambda _: self.seconds)
        mock_validation(monkeypatch, self.simulate_validation)

    def record_save(self, save, arguments):
        self.save_times.append(self.seconds)
        save(*arguments)

    def simulate_step(self, *_):
        self.seconds += BATCH_SIZE * SECONDS_PER_IMAGE
        if self.seconds > self.kill_time:
            raise SimulatedKill
        return CONSTANT_LOSSES

    def simulate_validation(self, _, dataset):
        """A small subset scores higher, which exposes any comparison with the full split."""
        seconds = SECONDS_PER_FREEZE + SECONDS_PER_VALIDATED_IMAGE * len(dataset.samples)
        self.seconds += seconds
        self.validation_seconds += seconds
        return 0.6 if len(dataset.samples) >= 500 else 0.9

    def train(self, **options):
        model_config = ModelConfig.from_darknet_cfg(
            ONE_LAYER_CFG, Path("a.cfg"), SHAPE_NAMES, "letterbox"
        )
        weights_path = save_model(create_random_model(model_config), Path("start.keras"))
        options |= {"size": 416, "window": 0, "flip": 0, "fit_anchors": False, "blend": 0}
        return tf_yolo.train(weights=weights_path, batch_size=BATCH_SIZE, **options)


@pytest.mark.parametrize(("val_count", "select_best"), [(4952, False), (500, True)])
def test_run_shorter_than_an_epoch_logs_validates_and_saves_periodically(
    monkeypatch, val_count, select_best
):
    run = SimulatedRun(monkeypatch, 16_551, val_count, select_best)
    result = run.train(minutes=20)
    rows = read_history()
    assert len(rows) > 20
    assert float(rows[-1]["epoch"]) < 1
    *progress_counts, final_count = [int(row["val_images"]) for row in rows if row["map"]]
    assert progress_counts == [progress_counts[0]] * 4
    assert progress_counts[0] < final_count == 500
    assert result.score == (0.6 if select_best else None)
    assert 0.05 < run.validation_seconds / run.seconds < 0.08
    assert run.seconds == pytest.approx(20 * 60, abs=10)
    assert np.diff([0, *run.plot_times]).max() < 90
    assert 180 <= np.diff([0, *run.save_times]).max() < 210


def test_resumed_run_has_the_history_of_an_uninterrupted_run(monkeypatch):
    def remove_times(history):
        return [{key: value for key, value in row.items() if key != "minutes"} for row in history]

    run = SimulatedRun(monkeypatch, 4000, 2000)
    expected_history = remove_times(run.train(epochs=1, output="uninterrupted").history)
    assert sum("map" in row for row in expected_history) > 1
    run.seconds = 0.0
    run.kill_time = 400
    with pytest.raises(SimulatedKill):
        run.train(epochs=1)
    assert 0 < CHECKPOINT_MANAGER.load_checkpoint().trainer_state.step < 250
    run.kill_time = math.inf
    assert remove_times(tf_yolo.train(resume=True).history) == expected_history


def test_progress_bar_shows_the_epoch_and_step(monkeypatch):
    texts = []
    monkeypatch.setattr("tqdm.tqdm.set_postfix_str", lambda _, text, **__: texts.append(text))
    SimulatedRun(monkeypatch, 2 * BATCH_SIZE, 4).train(epochs=1)
    assert texts[0].startswith("epoch 0.50, step 1,")


def test_resumed_run_that_never_improves_warns_and_keeps_the_model(monkeypatch, run_command):
    run = SimulatedRun(monkeypatch, 2 * BATCH_SIZE, 4)
    scores = iter([0.1, 0.625, 0.625, 0.3])
    mock_validation(monkeypatch, lambda *_: next(scores))
    run.train(epochs=1)
    saved_model = CHECKPOINT_MANAGER.model_path.read_bytes()
    warning = run_command("train", "--resume", "--epochs", 2).err.rpartition("warning: ")[2]
    assert warning.startswith("Validation mAP")
    assert "62.5" in warning
    assert "checkpoint/model.keras" in warning
    assert CHECKPOINT_MANAGER.model_path.read_bytes() == saved_model


def test_val_every_sets_the_validated_epochs(monkeypatch):
    history = SimulatedRun(monkeypatch, 2 * BATCH_SIZE, 4).train(epochs=7, val_every=3).history
    assert [row["epoch"] for row in history if "map" in row] == [3, 6, 7]
    assert [row["val_loss"] for row in history if "map" in row] == [3.0] * 3


def test_early_stopping_counts_epochs_since_the_best_score(monkeypatch):
    run = SimulatedRun(monkeypatch, 2 * BATCH_SIZE, 4)
    scores = iter([0.1, 0.3, 0.2, 0.5, 0.4, 0.45])
    mock_validation(monkeypatch, lambda *_: next(scores))
    result = run.train(epochs=50, early_stopping=2)
    assert (result.finished, result.score, result.history[-1]["epoch"]) == (True, 0.5, 5)


def test_early_stopping_ends_a_run_whose_score_is_constant(monkeypatch):
    run = SimulatedRun(monkeypatch, 2 * BATCH_SIZE, 4)
    mock_validation(monkeypatch, lambda *_: 1.0)
    assert run.train(epochs=50, early_stopping=2).history[-1]["epoch"] == 2


def test_callbacks_get_the_test_set_score_under_its_own_name(monkeypatch):
    run = SimulatedRun(monkeypatch, 2 * BATCH_SIZE, 4, select_best=False)
    mock_validation(monkeypatch, lambda *_: 0.5)
    history = keras.callbacks.History()
    run.train(epochs=2, callbacks=[history])
    assert history.history["test_map"] == [0.5, 0.5]
    assert not {"val_map", "val_loss"} & history.history.keys()


def test_early_stopping_is_rejected_when_only_the_test_set_is_scored(monkeypatch):
    run = SimulatedRun(monkeypatch, 2 * BATCH_SIZE, 4, select_best=False)
    with pytest.raises(tf_yolo.YoloError, match="--early-stopping"):
        run.train(early_stopping=2)


def test_stop_within_an_epoch_validates_and_saves_the_last_weights(monkeypatch):
    class StopAtThirdStep(keras.callbacks.Callback):
        def on_train_batch_end(self, batch, logs):
            self.model.stop_training = batch == 2

    run = SimulatedRun(monkeypatch, 10 * BATCH_SIZE, 4)
    scores = iter([0.1, 0.3])
    mock_validation(monkeypatch, lambda *_: next(scores))
    result = run.train(epochs=5, callbacks=[StopAtThirdStep()])
    assert [(row["step"], row["map"], row["box"]) for row in result.history] == [(3, 0.3, 1)]
    assert CHECKPOINT_MANAGER.load_checkpoint().trainer_state.best_step == 3


def test_learning_rate_from_a_callback_replaces_the_schedule(monkeypatch):
    scheduler = keras.callbacks.LearningRateScheduler(lambda epoch: 0.5**epoch)
    run = SimulatedRun(monkeypatch, 2 * BATCH_SIZE, 4)
    history = run.train(epochs=3, callbacks=[scheduler]).history
    assert [row["learning_rate"] for row in history] == [1, 0.5, 0.25]
