"""The library's only error type, and the formatting of its messages."""

import reprlib
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence

from .urls import redact_value

MAX_LISTED_ERRORS = 20

_VALUE_REPR = reprlib.Repr(maxlevel=3, maxstring=200, maxother=200)


class YoloError(Exception):
    """An error that the user can correct. The message names the file, the cause and the fix."""


def format_value(value: object) -> str:
    """Return the `repr` of `value` with a bounded length, and without the credentials of URLs."""
    return _VALUE_REPR.repr(redact_value(value))


def format_error_list(headline: str, errors: Sequence[str]) -> str:
    """Join `errors` into one message, so that the user can correct all of them before a rerun."""
    lines = [f"{headline} ({len(errors)}):", *errors[:MAX_LISTED_ERRORS]]
    if len(errors) > MAX_LISTED_ERRORS:
        lines.append(f"and {len(errors) - MAX_LISTED_ERRORS} more")
    return "\n  ".join(lines)


def check_unique(values: Iterable[Hashable], description: str) -> None:
    """Raise a `YoloError` that names the first duplicate in `values`, if there is one."""
    for value, count in Counter(values).items():
        if count > 1:
            raise YoloError(
                f"{description} must be unique, but {format_value(value)} occurs {count} times"
            )


def check_value(is_valid: bool, parameter_name: str, value: object, requirement: str) -> None:
    """Unless `is_valid`, raise "<parameter_name> must be <requirement>, not <value>"."""
    if not is_valid:
        raise YoloError(f"{parameter_name} must be {requirement}, not {format_value(value)}")
