"""The table of settings that a run starts with."""

from dataclasses import replace
from pathlib import Path

import pytest
from tf_yolo.training.defaults import Choice
from tf_yolo.training.overrides import parse_overrides
from tf_yolo.training.settings_table import TABLE_WIDTH, format_settings_table


def format_table(**options):
    overrides = parse_overrides(options)
    config = replace(overrides.config, batch_size=8)
    return format_settings_table(overrides, config, {"batch_size": Choice(8, "the [b]reason")})


def test_settings_are_grouped_by_source():
    Path("my.toml").write_text("mixup = 0.25")
    lines = format_table(config="my.toml", minutes=10, verbose=False).splitlines()
    flags_by_source = dict(line.split(maxsplit=1) for line in lines if not line.startswith(" "))
    assert flags_by_source["argument"] == "--minutes 10"
    assert flags_by_source["config"] == "--mixup 0.25"
    assert flags_by_source["automatic"] == "--batch-size 8"
    assert "--val auto" in flags_by_source["default"]
    assert not any("--epochs" in line for line in lines)


@pytest.mark.parametrize("verbose", [False, True])
def test_verbose_adds_the_reasons(verbose):
    assert ("the [b]reason" in format_table(verbose=verbose)) == verbose


@pytest.mark.parametrize("verbose", [False, True])
def test_paths_are_neither_parsed_as_markup_nor_truncated(verbose):
    path = "[/bold]:smile:" + "x" * 150
    table = format_table(output=path, verbose=verbose)
    assert path in "".join(table.split())
    assert max(map(len, table.splitlines())) <= TABLE_WIDTH
