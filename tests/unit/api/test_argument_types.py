"""Every parameter of the command functions rejects an invalid type before any file is read."""

import inspect
import math
import re
from pathlib import Path
from types import NoneType
from typing import Literal, Union, get_args, get_origin

import numpy as np
import pytest
from tf_yolo.api.train import TrainingResult
from tf_yolo.training.overrides import parse_overrides

import tf_yolo
from tf_yolo import YoloError

REQUIRED_ARGUMENTS = {
    "train": {},
    "freeze": {},
    "evaluate": {},
    "convert": {"source": "absent.weights"},
    "inspect": {"subject": "absent"},
}
# Each value, and the parameter types that accept it.
TEST_VALUES = [
    (object(), set()),
    ({"key": 1}, set()),
    ({1, 2}, set()),
    (b"bytes", set()),
    (math.nan, set()),
    (-math.inf, set()),
    (1j, set()),
    ([object()], set()),
    ([None, None], set()),
    (np.zeros((2, 2)), set()),
    ("nul\0", set()),
    (["text"], {tuple[Path, ...], tuple[str, ...], list[str]}),
    (True, {bool}),
    (32, {int, float}),
    (1.5, {float}),
    ("text", {str, Path, tuple[Path, ...], tuple[str, ...]}),
]
# The parameters whose annotation does not describe what they accept.
PARAMETER_TYPES = {"val": str | bool, "source": str, "subject": str, "model": str}


def list_parameters(function_name):
    return inspect.signature(getattr(tf_yolo, function_name)).parameters


def list_member_types(annotation):
    members = get_args(annotation) if get_origin(annotation) is Union else [annotation]
    return {member for member in members if member is not NoneType}


def get_error_message(function, *arguments, **keywords):
    with pytest.raises(YoloError) as error_info:
        function(*arguments, **keywords)
    return str(error_info.value)


@pytest.mark.parametrize("function_name", REQUIRED_ARGUMENTS)
def test_wrong_type_names_the_parameter(function_name):
    function = getattr(tf_yolo, function_name)
    for name, parameter in list_parameters(function_name).items():
        member_types = list_member_types(PARAMETER_TYPES.get(name, parameter.annotation))
        for value, accepting_types in TEST_VALUES:
            if not member_types & accepting_types:
                keywords = REQUIRED_ARGUMENTS[function_name] | {name: value}
                assert get_error_message(function, **keywords).startswith(f"{name} "), value


@pytest.mark.parametrize(("name", "annotation"), [("path", Path), ("classes", tuple[str, ...])])
def test_wrong_type_in_load_model_names_the_parameter(name, annotation):
    load_model = tf_yolo.formats.model_files.load_model
    for value, accepting_types in TEST_VALUES:
        if annotation not in accepting_types:
            keywords = {"path": "absent.keras", name: value}
            assert get_error_message(load_model, **keywords).startswith(f"{name} "), value
    assert "path" in get_error_message(load_model)


@pytest.mark.parametrize("function_name", REQUIRED_ARGUMENTS)
def test_wrong_choice_lists_the_valid_ones(function_name):
    for name, parameter in list_parameters(function_name).items():
        if get_origin(parameter.annotation) is Literal:
            keywords = REQUIRED_ARGUMENTS[function_name] | {name: "other"}
            message = get_error_message(getattr(tf_yolo, function_name), **keywords)
            assert re.findall(r"'(.+?)'", message) == [*get_args(parameter.annotation), "other"]


@pytest.mark.parametrize(
    ("function_name", "name", "value"),
    [
        ("train", "epochs", 0),
        ("train", "minutes", 0),
        ("train", "size", -32),
        ("train", "val", -0.1),
        ("train", "multi_scale", (320,)),
        ("freeze", "shape", (416, 416, 3)),
        ("evaluate", "size", -32),
    ],
)
def test_wrong_value_names_the_parameter_and_the_value(function_name, name, value):
    message = get_error_message(getattr(tf_yolo, function_name), **{name: value})
    assert message.startswith(f"{name} ")
    assert repr(value) in message


@pytest.mark.parametrize(("function_name", "name"), [("convert", "source"), ("inspect", "subject")])
def test_required_argument_must_be_passed_once(function_name, name):
    function = getattr(tf_yolo, function_name)
    assert name in get_error_message(function)
    assert name in get_error_message(function, None)
    assert name in get_error_message(function, "first", **{name: "second"})


@pytest.mark.parametrize(
    ("function_name", "valid_arguments"),
    [("train", []), ("evaluate", []), ("freeze", ["a"]), ("convert", ["a"]), ("inspect", ["a"])],
)
def test_surplus_positional_argument_is_quoted(function_name, valid_arguments):
    message = get_error_message(getattr(tf_yolo, function_name), *valid_arguments, "surplus")
    assert "'surplus'" in message


@pytest.mark.parametrize(
    ("name", "expected_names"),
    [
        ("epoch", {"epochs"}),
        ("callback", {"callbacks"}),
        ("learning_rat", {"learning_rate"}),
        ("qqq", set()),
    ],
)
def test_unknown_keyword_suggests_only_the_nearest(name, expected_names):
    words = set(re.findall(r"\w+", get_error_message(tf_yolo.train, **{name: 1})))
    assert name in words
    assert words & list_parameters("train").keys() == expected_names


@pytest.mark.parametrize(
    ("function_name", "name"),
    [("freeze", "model"), ("evaluate", "weights"), ("convert", "source"), ("inspect", "subject")],
)
def test_training_result_is_a_model_path(function_name, name):
    run = TrainingResult(Path("absent/model.keras"), [], None, finished=True, is_classifier=False)
    message = get_error_message(getattr(tf_yolo, function_name), **{name: run})
    assert f"{run.model}: " in message


@pytest.mark.parametrize(
    ("val", "expected"),
    [(True, "auto"), (False, "none"), (0, "none"), (np.float32(0.2), "0.2"), (Path("a"), "a")],
)
def test_val_accepts_a_boolean_a_fraction_or_a_path(val, expected):
    assert parse_overrides({"val": val}).config.val == expected
