"""Ultralytics' commands, flags, keywords and attributes are errors that name the replacement."""

import re
import shlex
from pathlib import Path

import pytest
from helpers.environment import PROJECT_DIRECTORY
from tf_yolo.api.detect import DetectConfig
from tf_yolo.api.evaluate import EvaluateConfig
from tf_yolo.api.freeze import FreezeConfig
from tf_yolo.api.video import VideoConfig
from tf_yolo.cli import main
from tf_yolo.cli.parser import parse_arguments
from tf_yolo.formats.downloads import PRETRAINED_WEIGHTS
from tf_yolo.structures.architectures import ARCHITECTURES
from tf_yolo.training.config import TrainArguments
from tf_yolo.utils.options import get_option_specs
from tf_yolo.utils.ultralytics_names import OPTION_EQUIVALENTS

import tf_yolo


@pytest.mark.parametrize(
    ("command_line", "expected_commands"),
    [
        ("predict source=a.jpg", ["detect", "video"]),
        ("val", ["evaluate"]),
        ("export", ["freeze"]),
        ("track", ["video --track"]),
        ("detect train data=data.yaml", ["train"]),
        ("detect val", ["evaluate"]),
        ("segment train", []),
    ],
)
def test_mode_names_the_command(run_expecting_error, command_line, expected_commands):
    message = run_expecting_error(None, *command_line.split())
    assert re.findall(r"`tf-yolo (.+?)`", message) == expected_commands


def test_misspelled_command_suggests_the_nearest(run_expecting_error):
    assert "evaluate" in run_expecting_error(None, "evalute").splitlines()[0]


@pytest.mark.parametrize(
    ("command_line", "expected_hints"),
    [
        ("detect a.jpg --conf 0.5 --imgsz=640", {"--conf": "--score", "--imgsz=640": "--size"}),
        ("detect --source a.jpg --model a.pb", {"--source": "positional", "--model": "--weights"}),
        ("detect a.jpg --show conf=0.5", {"conf=0.5": "--score"}),
        ("detect source=a.jpg half=True", {"source=a.jpg": "positional", "half=True": "--prec"}),
        ("video 0 --device 1", {"--device": "CUDA_VISIBLE_DEVICES"}),
        ("train --data a --batch 8", {"--data": "--train", "--batch": "--batch-size"}),
        ("train --lr0 0.1 --exist-ok", {"--lr0": "--learning-rate", "--exist-ok": "--overwrite"}),
        ("train --train a epochs=3 time=1", {"epochs=3": "--epochs", "time=1": "--minutes"}),
        ("evaluate --data a --imgsz 640", {"--imgsz": "--size"}),
        ("freeze model=a format=onnx", {"model=a": "positional", "format=onnx": "--output"}),
        ("freeze --model a --imgsz 640", {"--model": "positional", "--imgsz": "--shape"}),
    ],
)
def test_each_argument_names_its_flag(capsys, command_line, expected_hints):
    with pytest.raises(SystemExit, match=r"^2$"):
        main(None, shlex.split(command_line))
    hints = dict(re.findall(r"^  (\S+): (.+)", capsys.readouterr().err, re.MULTILINE))
    assert hints.keys() == expected_hints.keys()
    for argument, expected_hint in expected_hints.items():
        assert expected_hint in hints[argument]


def test_paths_and_values_may_contain_an_equals_sign():
    Path("conf=0.5").mkdir()
    arguments = ["conf=0.5", "--output", "size=416"]
    config = parse_arguments(DetectConfig, "detect", arguments, positional_field="image_paths")
    assert (config.image_paths, config.output) == ((Path("conf=0.5"),), Path("size=416"))


def test_directory_may_be_named_like_a_mode(run_expecting_error):
    Path("val").mkdir()
    assert "evaluate" not in run_expecting_error("detect", "val", "--weights", "absent.pb")


@pytest.mark.parametrize(
    ("function_name", "arguments", "name", "expected_name"),
    [
        ("train", [], "data", "train"),
        ("train", [], "imgsz", "size"),
        ("train", [], "lr0", "learning_rate"),
        ("evaluate", [], "model", "weights"),
        ("freeze", ["a.keras"], "format", "output"),
        ("Detector", ["a.pb"], "conf", "score"),
        ("Detector", ["a.pb"], "imgsz", "size"),
    ],
)
def test_keyword_names_its_replacement(function_name, arguments, name, expected_name):
    with pytest.raises(tf_yolo.YoloError, match=rf"'{name}'.* {expected_name}\b"):
        getattr(tf_yolo, function_name)(*arguments, **{name: 1})


def test_attribute_names_its_replacement():
    with pytest.raises(ImportError, match=r"tf_yolo\.Detector"):
        from tf_yolo import YOLO  # noqa: F401
    with pytest.raises(AttributeError, match=r"tf_yolo\.evaluate"):
        tf_yolo.val()


@pytest.mark.parametrize(
    ("command_line", "valid_names"),
    [
        ("train --train {dataset} --weights yolov8n.pt", PRETRAINED_WEIGHTS),
        ("evaluate --data {dataset} --weights yolov8n.pt", PRETRAINED_WEIGHTS),
        ("freeze yolov8n.pt", PRETRAINED_WEIGHTS),
        ("train --model yolo3", ARCHITECTURES),
    ],
)
def test_wrong_model_name_lists_the_valid_ones(
    run_expecting_error, synthetic_dataset, command_line, valid_names
):
    arguments = [word.format(dataset=synthetic_dataset) for word in command_line.split()]
    message = run_expecting_error(*arguments)
    assert arguments[-1] in message
    assert set(valid_names) <= set(re.findall(r"[\w-]+", message))


def test_every_equivalent_exists_and_is_documented():
    config_classes = [TrainArguments, EvaluateConfig, FreezeConfig, DetectConfig, VideoConfig]
    option_names = set().union(*map(get_option_specs, config_classes))
    page_text = (PROJECT_DIRECTORY / "docs/migrating.md").read_text()
    for name, equivalent in OPTION_EQUIVALENTS.items():
        assert set(equivalent.option_names) <= option_names
        assert f"`{name}`" in page_text
