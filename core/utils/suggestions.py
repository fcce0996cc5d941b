"""Suggesting the valid name for an unknown one."""

import difflib
from collections.abc import Callable, Collection, Iterable

from .errors import YoloError
from .ultralytics_names import OPTION_EQUIVALENTS


def check_option_names(names: Iterable[str], valid_names: Collection[str]) -> None:
    """Raise `YoloError` for the first unknown name, with its equivalent or the nearest name."""
    for name in names:
        if name not in valid_names:
            hint = format_equivalent(name, valid_names) or format_nearest(name, valid_names)
            raise YoloError(f"Unknown option {name!r}. {hint}".rstrip())


def format_nearest(name: str, valid_names: Collection[str]) -> str:
    """Return a sentence with the most similar valid name, or "" if none is similar."""
    nearest_names = difflib.get_close_matches(name.lower(), valid_names, n=1)
    return f"Did you mean {nearest_names[0]}?" if nearest_names else ""


def format_equivalent(
    name: str, valid_names: Collection[str], format_option: Callable[[str], str] = str
) -> str:
    """Return what replaces Ultralytics' option `name`, or "" if nothing in `valid_names` does.

    Args:
        name: A name that is not in `valid_names`.
        valid_names: The options of the command.
        format_option: Returns an option as the user writes it.
    """
    equivalent = OPTION_EQUIVALENTS.get(name)
    if not equivalent:
        return ""
    if not equivalent.option_names:
        return equivalent.note
    for option_name in equivalent.option_names:
        if option_name in valid_names:
            return f"Use {format_option(option_name)}. {equivalent.note}".rstrip()
    return ""
