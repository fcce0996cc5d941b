"""Recognizing a command line that is written for Ultralytics."""

import os
import re
from collections.abc import Sequence
from dataclasses import fields
from functools import partial
from itertools import pairwise, takewhile
from typing import Any

from ..utils.suggestions import format_equivalent
from ..utils.ultralytics_names import OPTION_EQUIVALENTS
from ..utils.urls import redact_argument

_FLAG_PATTERN = re.compile(r"--([\w-]+)(=|$)")
_ASSIGNMENT_PATTERN = re.compile(r"(\w+)=")


def list_argument_errors(
    config_class: Any, arguments: Sequence[str], positional_field: str = ""
) -> list[str]:
    """Return a message for each flag of Ultralytics and each `key=value`, with its replacement.

    Args:
        config_class: The dataclass of the command. A flag that is one of its fields is valid.
        arguments: The arguments after the command.
        positional_field: The field that is a positional argument instead of a flag.
    """
    field_types = {field.name: field.type for field in fields(config_class)}
    format_option = partial(_format_option, positional_field=positional_field)
    option_arguments = takewhile(lambda argument: argument != "--", arguments)
    errors = []
    for previous_argument, argument in pairwise(["", *option_arguments]):
        flag_name = _parse_flag_name(argument)
        key = "" if _takes_value(previous_argument, field_types) else _parse_key(argument)
        name = flag_name or key
        hint = ""
        if name not in field_types:
            hint = format_equivalent(name, field_types, format_option)
        elif key or name == positional_field:
            hint = f"Use {format_option(name)}."
        if not hint and key in OPTION_EQUIVALENTS:
            hint = "This command has no such option."
        if hint:
            errors.append(f"{redact_argument(argument)}: {hint}")
    return errors


def _parse_flag_name(argument: str) -> str:
    """Return the field name for `--batch-size` or `--batch-size=8`, or "" for any other form."""
    match = _FLAG_PATTERN.match(argument)
    return match[1].replace("-", "_") if match else ""


def _parse_key(argument: str) -> str:
    """Return the key of `key=value`, or "" for any other form or an existing path."""
    match = _ASSIGNMENT_PATTERN.match(argument)
    return match[1] if match and not os.path.lexists(argument) else ""


def _takes_value(argument: str, field_types: dict[str, Any]) -> bool:
    """Return whether the next argument is the value of this one, as in `--output seed=1`."""
    field_type = field_types.get(_parse_flag_name(argument), bool)
    return field_type is not bool and "=" not in argument


def _format_option(name: str, positional_field: str) -> str:
    return "a positional argument" if name == positional_field else f"--{name.replace('_', '-')}"
