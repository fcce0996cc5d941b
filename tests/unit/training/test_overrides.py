"""Parsing and merging flags, config files and the recorded settings of a resumed run."""

from pathlib import Path

import pytest
from tf_yolo.structures.architectures import ARCHITECTURES
from tf_yolo.training.checkpoint import CheckpointManager
from tf_yolo.training.config import make_portable
from tf_yolo.training.overrides import parse_overrides
from tf_yolo.utils.errors import YoloError


def write_recorded_settings(**settings):
    Path("run").mkdir()
    CheckpointManager(Path("run")).write_settings(settings)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("epochs", 0),
        ("minutes", 0),
        ("learning_rate", float("inf")),
        ("warmup_epochs", -1),
        ("ema_decay", 1),
        ("focal_power", 0.5),
        ("mosaic", 1.5),
        ("window", -32),
        ("multi_scale", (608, 320)),
        ("size", 8192),
        ("grid", 0),
        ("model", "yolov9"),
    ],
)
def test_invalid_value_is_rejected_with_its_option_name(name, value):
    with pytest.raises(YoloError, match=name) as error_info:
        parse_overrides({name: value})
    assert str(value) in str(error_info.value)


def test_model_accepts_an_architecture_registered_at_run_time(monkeypatch):
    monkeypatch.setitem(ARCHITECTURES, "custom", ARCHITECTURES["yolov3-tiny"])
    assert parse_overrides({"model": "custom"}).config.model == "custom"


def test_epochs_and_minutes_are_mutually_exclusive():
    with pytest.raises(YoloError, match=r"epochs.*2.*minutes.*1"):
        parse_overrides({"epochs": 2, "minutes": 1})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("epoch = 3", "'epoch'"),
        ("seed = []", "seed"),
        ("seed = = 1", "line 1"),
        ("verbose = true", "'verbose'"),
    ],
)
def test_config_file_error_names_the_file_and_the_cause(text, expected):
    Path("my.toml").write_text(text)
    with pytest.raises(YoloError, match=rf"my\.toml.*{expected}"):
        parse_overrides({"config": "my.toml"})


def test_resume_rejects_changed_larger_crops():
    write_recorded_settings(window=192, larger_crops=(288, 448))
    assert parse_overrides({"resume": True, "output": "run"}).config.larger_crops == (288, 448)
    with pytest.raises(YoloError, match=r"larger_crops.*288.*320"):
        parse_overrides({"resume": True, "output": "run", "window": 192, "larger_crops": [320]})


def test_window_flag_discards_larger_crops_of_the_config_file():
    write_recorded_settings(window=192, larger_crops=(288, 448))
    assert parse_overrides({"config": "run/settings.toml", "window": 0}).config.larger_crops == ()


def test_make_portable_resolves_paths_but_not_keywords_or_fractions():
    assert make_portable("train", (Path("a"),)) == [str(Path.cwd() / "a")]
    assert make_portable("output", Path("run")) == str(Path.cwd() / "run")
    assert make_portable("weights", "a.keras") == str(Path.cwd() / "a.keras")
    unchanged_values = {"weights": "darknet53", "classes": "voc", "val": "0.2", "model": "yolov3"}
    for name, value in unchanged_values.items():
        assert make_portable(name, value) == value
