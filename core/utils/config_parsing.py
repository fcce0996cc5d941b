"""Parsing keyword arguments or a config file into a dataclass, with the validation of flags."""

import os
import re
from collections.abc import Mapping
from dataclasses import MISSING, fields
from pathlib import Path
from types import NoneType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import msgspec

from .errors import YoloError, check_value, format_value
from .suggestions import check_option_names

_TYPE_DESCRIPTIONS = {
    bool: "True or False",
    int: "an integer",
    float: "a number",
    str: "a string",
    Path: "a path",
}
_ERROR_FIELD_PATTERN = re.compile(r" - at `\$\.(\w+)[^`]*`$")  # the end of msgspec's messages


def parse_config[Config](config_class: type[Config], values: Mapping[str, Any]) -> Config:
    """Return an instance of the dataclass `config_class`.

    Args:
        config_class: Its field types validate the values.
        values: By field name. None selects the default. A path is a string or any path-like object.

    Raises:
        YoloError: If a name is unknown, or a value is missing or invalid.
    """
    config_fields = fields(config_class)  # type: ignore[arg-type]
    check_option_names(values, [field.name for field in config_fields])
    builtin_values = {
        name: _convert_to_builtin(name, value)
        for name, value in values.items()
        if value is not None
    }
    for field in config_fields:
        is_required = field.default is MISSING and field.default_factory is MISSING
        if is_required and field.name not in builtin_values:
            raise YoloError(f"{field.name} is required, and must not be None")
    try:
        return msgspec.convert(builtin_values, config_class, strict=False, dec_hook=_decode_value)
    except msgspec.ValidationError as error:
        raise YoloError(_format_validation_error(error, config_class, values)) from None


def _convert_to_builtin(name: str, value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_convert_to_builtin(name, element) for element in value]
    # msgspec would convert a set to a tuple, in an arbitrary order.
    check_value(not isinstance(value, set | frozenset), name, value, "an ordered sequence")
    if hasattr(value, "tolist"):  # NumPy scalars and arrays
        value = value.tolist()
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if isinstance(value, str):  # system calls raise ValueError for such a path
        check_value("\0" not in value, name, value, "free of NUL characters")
    return value


def _decode_value(value_type: type, value: Any) -> Any:
    """Construct a type that msgspec does not support, such as `Path`."""
    return value_type(value)


def _format_validation_error(
    error: msgspec.ValidationError, config_class: type, values: Mapping[str, Any]
) -> str:
    """Return a message with the parameter, its valid values and the value received."""
    match = _ERROR_FIELD_PATTERN.search(str(error))
    if not match:
        return str(error)
    name = match[1]
    expected = _describe_type(get_type_hints(config_class)[name])
    return f"{name} must be {expected}, not {format_value(values[name])}"


def _describe_type(annotation: Any) -> str:
    origin = get_origin(annotation)
    members = [member for member in get_args(annotation) if member is not NoneType]
    if origin is Literal:
        return " or ".join(map(repr, members))
    if origin is Union:
        return " or ".join(map(_describe_type, members))
    if origin is tuple:
        length = "" if ... in members else f" of length {len(members)}"
        return f"a sequence{length} in which each element is {_describe_type(members[0])}"
    return _TYPE_DESCRIPTIONS.get(annotation, str(annotation))
