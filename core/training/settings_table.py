"""The table of settings that a run starts with."""

import io
from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import NamedTuple

from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..utils.options import format_flag, get_option_specs
from .config import TrainConfig
from .defaults import Choice
from .overrides import ConfigOverrides

TABLE_WIDTH = 100
SETTINGS_WIDTH = 88
SETTINGS_WIDTH_WITH_REASONS = 40


class _Row(NamedTuple):
    source: str
    option_names: list[str]
    reason: str = ""


def format_settings_table(
    overrides: ConfigOverrides, config: TrainConfig, choices: Mapping[str, Choice]
) -> str:
    """Return the settings as flags, grouped by their source, as unstyled text.

    Advanced options that have their field default are omitted, unless a flag or a rule set them.

    Args:
        overrides: The explicit options. `overrides.verbose` adds the reasons of `choices`.
        config: The values of all options.
        choices: The automatic options.
    """
    has_reasons = overrides.verbose and bool(choices)
    settings_width = SETTINGS_WIDTH_WITH_REASONS if has_reasons else SETTINGS_WIDTH
    table = Table(box=None, pad_edge=False)
    table.add_column("Source", no_wrap=True)
    table.add_column("Settings", max_width=settings_width, overflow="fold")
    if has_reasons:
        table.add_column("Reason", overflow="fold")
    for row in _list_rows(overrides, config, choices):
        flags = [format_flag(name, getattr(config, name)) for name in row.option_names]
        cells = [row.source, _wrap_flags(flags, settings_width)]
        if has_reasons:
            cells.append(row.reason)
        table.add_row(*map(Text, cells))  # rich would parse a str as markup

    output = io.StringIO()
    Console(file=output, width=TABLE_WIDTH, color_system=None, force_jupyter=False).print(table)
    return "\n".join(line.rstrip() for line in output.getvalue().splitlines())


def _list_rows(
    overrides: ConfigOverrides, config: TrainConfig, choices: Mapping[str, Choice]
) -> list[_Row]:
    flag_row = _Row("argument", [])
    file_row = _Row("resumed" if overrides.resume else "config", [])
    default_row = _Row("default", [])
    for name, spec in get_option_specs(TrainConfig).items():
        value = getattr(config, name)
        is_unset = value in (None, ())
        if name in choices or is_unset or _is_unused_run_length(name, config):
            continue
        if name in overrides.cli_keys:
            flag_row.option_names.append(name)
        elif spec.basic or value != getattr(TrainConfig, name):
            row = file_row if name in overrides.explicit_keys else default_row
            row.option_names.append(name)

    automatic_rows = [_Row("automatic", list(choices))]
    if overrides.verbose:
        groups = groupby(choices, key=lambda name: choices[name].reason)
        automatic_rows = [_Row("automatic", list(names), reason) for reason, names in groups]
    return [row for row in (flag_row, file_row, default_row, *automatic_rows) if row.option_names]


def _is_unused_run_length(name: str, config: TrainConfig) -> bool:
    return name == ("epochs" if config.minutes else "minutes")


def _wrap_flags(flags: Iterable[str], width: int) -> str:
    """Break lines between flags, so that a flag and its value stay together."""
    lines: list[str] = []
    for flag in flags:
        if lines and len(lines[-1]) + 1 + len(flag) <= width:
            lines[-1] += f" {flag}"
        else:
            lines.append(flag)
    return "\n".join(lines)
