"""The settings and the output directory of a run. Only --overwrite replaces a trained model."""

import errno
import logging
import random
import tomllib
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from helpers.stub_training import CONFIG_DIRECTORY, stub_train_step, write_initial_weights
from helpers.training import CHECKPOINT_MANAGER, mock_validation
from tf_yolo.formats.model_files import load_model

import tf_yolo
from tf_yolo import YoloError

INVALID_OPTIONS = [
    {"weights": "truncated.keras"},
    {"train": "invalid.txt"},
    {"val": "invalid.txt"},
    {"grid": 3},
]


class SimulatedKill(BaseException):
    pass


class SavedModel(NamedTuple):
    step: float
    run_id: float


@pytest.fixture(autouse=True)
def stubbed_train_step(monkeypatch):
    stub_train_step(monkeypatch)


@pytest.fixture
def train_command(synthetic_dataset):
    """The command and the flags of a run with two steps per epoch."""
    inputs = ["--train", synthetic_dataset, "--weights", write_initial_weights()]
    return ["train", *inputs, "--batch-size", 4, "--window", 0]


def read_saved_model():
    bias = load_model(CHECKPOINT_MANAGER.model_path).weighted_layers[0].bias.numpy()
    return SavedModel(*bias[:2].tolist())


def read_recorded_settings():
    return tomllib.loads(CHECKPOINT_MANAGER.settings_path.read_text())


def read_output_files():
    return {path: path.read_bytes() for path in CHECKPOINT_MANAGER.directory.glob("*.*")}


def write_truncated_weights():
    Path("truncated.keras").write_bytes(write_initial_weights().read_bytes()[:999])


@pytest.mark.parametrize("seed", range(4))
def test_random_commands_and_kills_never_lose_a_model(synthetic_dataset, monkeypatch, seed):
    rng = random.Random(seed)
    write_truncated_weights()
    Path("invalid.txt").write_text("missing.jpg 1,2,3")
    started_run_ids = set()
    writes_until_kill = 0  # 0 never kills
    replace_file = Path.replace

    def replace_or_kill(temporary_path, path):
        nonlocal writes_until_kill
        writes_until_kill -= 1
        if not writes_until_kill:
            raise SimulatedKill
        return replace_file(temporary_path, path)

    monkeypatch.setattr(Path, "replace", replace_or_kill)
    for run_id in range(1, 15):
        writes_until_kill = 0
        action = rng.choice(["train", "resume", "resume", "overwrite", "delete_state"])
        if action == "delete_state":
            CHECKPOINT_MANAGER.state_path.unlink(missing_ok=True)
            action = "resume"
        options = {"epochs": run_id, "overwrite": action == "overwrite"}
        if action == "resume":
            options["resume"] = True
        else:
            weights = write_initial_weights(run_id)
            options |= {
                "train": synthetic_dataset,
                "weights": weights,
                "batch_size": 4,
                "window": 0,
            }
        invalid_options = rng.choice(INVALID_OPTIONS) if rng.random() < 0.25 else {}
        had_checkpoint = CHECKPOINT_MANAGER.has_checkpoint()
        previous_files = read_output_files()
        previous = read_saved_model() if CHECKPOINT_MANAGER.model_path.exists() else None
        writes_until_kill = rng.choice([0, 0, 1, 2, 3, 4, 5, 6])
        try:
            tf_yolo.train(**options | invalid_options)
            assert read_saved_model().step == 2 * run_id
        except YoloError:
            assert read_output_files().items() >= previous_files.items()
            continue
        except SimulatedKill:
            pass
        assert not invalid_options
        assert action != "train" or not had_checkpoint
        if action != "resume":
            started_run_ids.add(run_id)
        if previous:
            current = read_saved_model()
            is_replaced = current.run_id > previous.run_id and current.run_id in started_run_ids
            is_continued = current.run_id == previous.run_id and current.step >= previous.step
            assert is_replaced or is_continued
    assert started_run_ids


def test_resume_without_state_file_keeps_the_model(run_command, run_expecting_error, train_command):
    run_command(*train_command, "--epochs", 2)
    CHECKPOINT_MANAGER.state_path.unlink()
    assert "--weights checkpoint/model.keras" in run_expecting_error("train", "--resume")
    assert read_saved_model() == (4, 1)


def test_epochs_of_a_config_file_apply_on_resume(run_command, train_command):
    Path("my.toml").write_text("epochs = 3")
    run_command(*train_command, "--config", "my.toml")
    output = run_command(*train_command, "--config", "my.toml", "--resume")
    assert "--minutes" in output.err  # the hint for continuing a finished run
    assert read_saved_model() == (6, 1)
    run_command("train", "--config", CHECKPOINT_MANAGER.settings_path, "--resume", "--epochs", 4)
    assert read_saved_model() == (8, 1)


def test_rejected_overwrite_or_resume_changes_no_file(
    run_command, run_expecting_error, train_command
):
    run_command(*train_command, "--epochs", 1)
    expected_files = read_output_files()
    write_truncated_weights()
    for flag, value in [
        ("--weights", "truncated.keras"),
        ("--weights", "missing.keras"),
        ("--model", "yolov3-tiny"),
        ("--weights", "checkpoint/model.keras"),
    ]:
        assert value in run_expecting_error(*train_command, "--overwrite", flag, value)
    message = run_expecting_error("train", "--resume", "--batch-size", 2)
    assert {"batch_size", "4", "2"} <= set(message.split())
    assert "missing_run" in run_expecting_error("train", "--resume", "--output", "missing_run")
    assert read_output_files() == expected_files


def test_resume_with_another_validation_set_resets_the_best_score(
    run_command, train_command, synthetic_dataset, shapes_dataset, monkeypatch
):
    def validate_model(model, dataset):
        step = float(model.weighted_layers[0].bias[0])
        is_first_set = dataset.samples[0].image_path.is_relative_to(synthetic_dataset)
        return (0.9 if is_first_set else 0.1) + step / 1000

    mock_validation(monkeypatch, validate_model)
    run_command(*train_command, "--val", synthetic_dataset, "--epochs", 1)
    run_command("train", "--resume", "--val", shapes_dataset, "--epochs", 2)
    assert read_saved_model() == (4, 1)


def test_full_disk_keeps_the_previous_checkpoint(
    run_command, run_expecting_error, train_command, monkeypatch
):
    def raise_disk_full(path, **_):
        path.write_bytes(b"partial")
        raise OSError(errno.ENOSPC, "No space left on device")

    run_command(*train_command, "--epochs", 1)
    expected_paths = set(CHECKPOINT_MANAGER.directory.iterdir())
    with monkeypatch.context() as patch:
        patch.setattr(np, "savez", raise_disk_full)
        message = run_expecting_error("train", "--resume", "--epochs", 2)
    assert "state.npz" in message
    assert "No space left on device" in message
    assert set(CHECKPOINT_MANAGER.directory.iterdir()) == expected_paths
    assert CHECKPOINT_MANAGER.load_checkpoint().trainer_state.step == 2
    assert "step 2" in run_command("train", "--resume").err
    assert [row["step"] for row in CHECKPOINT_MANAGER.load_checkpoint().trainer_state.history] == [
        2,
        4,
    ]


def test_locked_history_file_does_not_stop_the_run(run_command, train_command, monkeypatch):
    replace_file = Path.replace

    def replace_unless_locked(temporary_path, path):
        if path.name == "history.csv":  # as on Windows, while a spreadsheet has it open
            raise PermissionError(errno.EACCES, "Access is denied")
        return replace_file(temporary_path, path)

    monkeypatch.setattr(Path, "replace", replace_unless_locked)
    lines = run_command(*train_command, "--epochs", 2).err.splitlines()
    assert any(line.startswith("warning:") and "history.csv" in line for line in lines)
    assert read_saved_model() == (4, 1)


def test_locked_output_directory_is_rejected(run_expecting_error, train_command):
    with CHECKPOINT_MANAGER.lock_directory():
        message = run_expecting_error(*train_command)
    assert "checkpoint" in message
    assert "--output" in message


def test_flags_override_the_classic_recipe(run_command, train_command):
    config_path = CONFIG_DIRECTORY / "voc_classic.toml"
    run_command(*train_command, "--config", config_path, "--epochs", 5, "--size", 96)
    expected = {
        "size": 96,
        "window": 0,
        "batch_size": 4,
        "frozen_epochs": 2,
        "warmup_epochs": 0.2,
        "multi_scale": [0, 0],
        "contested": "later",
        "confidence_target": "one",
        "confidence_weight": 1,
        "box_weight": 1,
        "focal_power": 2,
        "freeze_huge_kernels": False,
    }
    assert read_recorded_settings().items() >= expected.items()
    assert not CHECKPOINT_MANAGER.load_checkpoint().trainer_state.heads_only


def test_minutes_replace_the_epochs_of_the_best_recipe(run_command, train_command):
    run_command(*train_command, "--config", CONFIG_DIRECTORY / "voc_best.toml", "--minutes", 0.001)
    settings = read_recorded_settings()
    assert settings["minutes"] == 0.001
    assert "epochs" not in settings


@pytest.mark.parametrize(
    ("flags", "expected_parts"),
    [
        (("--grid", 5), ["--grid 5", "YOLOv3"]),
        (("--frozen-layers", 9), ["--frozen-layers 9", "--weights", " 1 "]),
        (("--config", "my.toml"), ["size", "32", "100"]),
    ],
)
def test_invalid_option_is_rejected_before_the_directory_is_created(
    run_expecting_error, train_command, flags, expected_parts
):
    Path("my.toml").write_text("size = 100")
    message = run_expecting_error(*train_command, *flags)
    assert all(part in message for part in expected_parts)
    assert not CHECKPOINT_MANAGER.directory.exists()


def test_reasons_are_logged_with_verbose_and_for_python_callers(
    run_command, train_command, synthetic_dataset, caplog, monkeypatch
):
    compact_log = run_command(*train_command, "--epochs", 1).err
    verbose_log = run_command(*train_command, "--epochs", 1, "--overwrite", "--verbose").err
    assert "--head-rate 10" in compact_log
    assert "recall" not in compact_log  # the statistic that selects --head-rate
    assert "recall" in verbose_log
    assert "verbose" not in read_recorded_settings()

    monkeypatch.setattr(logging.getLogger("tf_yolo"), "propagate", True)
    caplog.clear()
    weights = write_initial_weights()
    tf_yolo.train(train=synthetic_dataset, weights=weights, epochs=1, overwrite=True)
    assert "--head-rate 10" in caplog.text
    assert "recall" in caplog.text
