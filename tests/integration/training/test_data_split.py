"""No score is computed on training images without a warning: in evaluate, or after --resume."""

import json
import re
import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from helpers.noise_images import append_noise_images, get_image_names
from helpers.stub_training import CONFIG_DIRECTORY, stub_train_step, write_initial_weights
from helpers.training import CHECKPOINT_MANAGER, mock_validation
from tf_yolo.data.pipeline.loader import DataLoader
from tf_yolo.data.reader import read_dataset
from tf_yolo.data.splits.legacy import select_legacy_validation_split
from tf_yolo.evaluation import evaluator
from tf_yolo.training.config import DEFAULT_TEST_LIST, DEFAULT_TRAIN_LIST

import tf_yolo
from tf_yolo import YoloError

VALIDATION_LIST = Path("checkpoint/held_out/annotations.list")
NEW_RUN_OPTIONS = {"train": "data/all.txt", "batch_size": 16, "window": 0, "size": 64, "epochs": 1}


class ImageNames(NamedTuple):
    train: list[str]
    val: list[str]


class Evaluation(NamedTuple):
    image_names: list[str]
    protocol: list[str]


@pytest.fixture
def run_training(monkeypatch):
    """Return a function that trains on 20 images, and returns the `ImageNames` that it used."""
    image_names = {}

    def create_recording_loader(samples, *arguments):
        image_names["train"] = get_image_names(samples)
        return DataLoader(samples, *arguments)

    def record_validation_images(_, dataset):
        image_names["val"] = get_image_names(dataset.samples)
        return 0.5

    def run_training(**options):
        if not options.get("resume"):
            weights = options.get("weights") or write_initial_weights()
            options = NEW_RUN_OPTIONS | options | {"weights": weights}
        image_names["val"] = []
        tf_yolo.train(**options)
        return ImageNames(**image_names)

    stub_train_step(monkeypatch)
    mock_validation(monkeypatch, record_validation_images)
    monkeypatch.setattr("tf_yolo.training.trainer.DataLoader", create_recording_loader)
    monkeypatch.setattr(
        "tf_yolo.training.auto_config.evaluate_pretrained_model", lambda *_: ([0, 1, 2], 0.0)
    )
    append_noise_images("data/all.txt", range(20))
    return run_training


@pytest.fixture
def run_evaluation(monkeypatch):
    """Return a function that evaluates, and returns an `Evaluation`."""
    image_names = []
    detect_dataset = evaluator.detect_dataset

    def record_images(detector, dataset):
        image_names[:] = get_image_names(dataset.samples)
        return detect_dataset(detector, dataset)

    def run_evaluation(**options):
        result = tf_yolo.evaluate(**options)
        return Evaluation(list(image_names), list(result.protocol))

    monkeypatch.setattr(evaluator, "detect_dataset", record_images)
    return run_evaluation


def find_lines(pattern, lines):
    return [line for line in lines if re.search(pattern, line)]


def test_evaluate_scores_the_held_out_images_of_the_training_dataset(run_training, run_evaluation):
    trained, held_out = run_training(val=0.2)
    model_path = tf_yolo.freeze(CHECKPOINT_MANAGER.model_path, output="export/frozen.pb").path
    assert b"private_" not in model_path.read_bytes()
    assert run_evaluation(weights=model_path, data=VALIDATION_LIST).image_names == held_out

    shutil.rmtree("checkpoint")
    shutil.move("data", "moved")
    options = {"weights": model_path, "data": "moved/all.txt"}
    assert run_evaluation(**options, split="val").image_names == held_out
    evaluation = run_evaluation(**options, split="train")
    assert evaluation.image_names == trained
    assert find_lines(r"\b16\b.*\b16\b.*train", evaluation.protocol)
    assert len(run_evaluation(**options, split="all").image_names) == 20
    with pytest.raises(YoloError, match=r"--split test.*moved/all\.txt"):
        run_evaluation(**options, split="test")

    append_noise_images("moved/all.txt", range(20, 30))
    evaluation = run_evaluation(**options, report="report")
    assert evaluation.image_names == held_out
    holdout_pattern = r"\b4\b.*held.out"
    assert find_lines(holdout_pattern, evaluation.protocol)
    assert find_lines(holdout_pattern, Path("report/index.html").read_text().splitlines())

    # A test set is scored completely, even if it has a duplicate from each split.
    duplicate_ids = [int(re.search(r"\d+", name)[0]) for name in (trained[0], held_out[0])]
    append_noise_images("other/test.txt", [*duplicate_ids, 40, 41, 42])
    assert len(run_evaluation(weights=model_path, data="other/test.txt").image_names) == 5


def test_fine_tuning_inherits_the_split_record_of_the_weights(run_training, run_evaluation, caplog):
    held_out = run_training(val=0.2).val
    weights = CHECKPOINT_MANAGER.model_path
    assert run_training(val=0.2, seed=1, weights=weights, output="second").val == held_out
    run_training(val="none", weights=weights, output="third")
    evaluation = run_evaluation(weights="third/model.keras", data="data/all.txt")
    assert len(evaluation.image_names) == 20
    overlap_pattern = r"\b20\b.*\b20\b.*train"
    assert find_lines(overlap_pattern, evaluation.protocol)
    warnings = [record.message for record in caplog.records if record.levelname == "WARNING"]
    assert find_lines(overlap_pattern, warnings)


def test_resume_keeps_its_split_and_never_validates_on_trained_images(run_training):
    trained, held_out = run_training(val=0.2)
    assert get_image_names(read_dataset(VALIDATION_LIST, "test").samples) == held_out
    shutil.move("data", "moved")
    append_noise_images("moved/all.txt", range(20, 40))
    added = [f"private_{image_id}.jpg" for image_id in range(20, 40)]
    assert run_training(resume=True, train="moved/all.txt", epochs=2) == (trained + added, held_out)
    assert run_training(resume=True, val=0.5, epochs=3).val == held_out

    append_noise_images("other/val.txt", [20, 21, 50])
    assert run_training(resume=True, val="other/val.txt", epochs=4).val == ["private_50.jpg"]
    for val in ("auto", "0.3", "moved/all.txt"):
        with pytest.raises(YoloError, match=rf"--val {val}.*private_\d+\.jpg"):
            run_training(resume=True, val=val, epochs=5)


def test_checkpoint_without_a_split_resumes_on_the_legacy_split(run_training):
    run_training(val=0.2)
    with np.load(CHECKPOINT_MANAGER.state_path) as entries:
        arrays = dict(entries)
    header = json.loads(arrays["header"].item())
    description = json.loads(header["description"])
    del header["split"]
    del description["split_record"]
    header |= {"format_version": 3, "description": json.dumps(description)}
    arrays["header"] = json.dumps(header).encode()

    legacy_splits = select_legacy_validation_split(read_dataset(Path("data/all.txt"), "train"), 0.2)
    expected = tuple(get_image_names(split.samples) for split in legacy_splits)
    for options in ({}, {"val": 0.5}):
        np.savez(CHECKPOINT_MANAGER.state_path, **arrays)
        assert run_training(resume=True, epochs=2, **options) == expected


def test_output_inside_the_dataset_changes_neither_its_files_nor_its_splits(run_training):
    existing_path = Path("data/held_out/annotations.list")
    existing_path.parent.mkdir()
    existing_path.write_text("my notes")
    held_out = run_training(train="data", output="data").val
    assert existing_path.read_text() == "my notes"
    saved_set = read_dataset(Path("data/held_out_2/annotations.list"), "test")
    assert get_image_names(saved_set.samples) == held_out
    assert saved_set.class_names[0] == "circle"
    assert len(read_dataset(Path("data"), "test").samples) == 20


def test_classic_recipe_reports_the_test_list_and_holds_out_no_image(run_training):
    append_noise_images(DEFAULT_TRAIN_LIST, range(20))
    config_path = CONFIG_DIRECTORY / "voc_classic.toml"
    options = {"train": DEFAULT_TRAIN_LIST, "config": config_path, "overwrite": True}
    assert list(map(len, run_training(**options))) == [20, 0]
    append_noise_images(DEFAULT_TEST_LIST, range(20, 23))
    assert list(map(len, run_training(**options))) == [20, 3]
    trainer_state = CHECKPOINT_MANAGER.load_checkpoint().trainer_state
    assert trainer_state.history[-1]["map"] == 0.5
    assert not trainer_state.has_best_score
