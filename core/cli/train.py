"""The command line of train.py."""

import re
import sys
import textwrap
from dataclasses import dataclass
from typing import Any

import tyro

from ..api.train import TrainingResult, train
from ..training.config import TrainArguments
from ..utils.options import get_option_specs
from .parser import annotate_fields, format_command, parse_arguments

EXAMPLE = "--train VOCdevkit --weights yolov3-tiny-coco --minutes 10"
HELP_WIDTH = 80
INTERRUPTED_EXIT_CODE = 130

_FLAG_PATTERN = re.compile(r"--(?:no[-_])?([\w-]+)")


@dataclass(frozen=True, kw_only=True)
class TrainFlags(TrainArguments):
    # A Python caller opts in through the log level, but the command line always logs at INFO.
    verbose: bool = False
    """Log the reason for each automatic setting."""


def main(arguments: list[str]) -> None:
    flags_class = _create_flags_class()
    _print_requested_help(flags_class, arguments)
    flags = parse_arguments(flags_class, "train", arguments)
    # The options without a flag are left to the config file and to the automatic settings.
    options = {name: getattr(flags, name) for name in _list_option_names(arguments)}
    options["verbose"] = flags.verbose
    _print_result(train(**options))


def _create_flags_class() -> Any:
    """Return `TrainFlags`, with a hint instead of the default of each automatic option."""
    annotations = {
        name: tyro.conf.arg(help_behavior_hint="(default: automatic)")
        for name, spec in get_option_specs(TrainFlags).items()
        if spec.automatic
    }
    return annotate_fields(TrainFlags, annotations)


def _print_requested_help(flags_class: Any, arguments: list[str]) -> None:
    """Print the help and exit, if `arguments` request it.

    `--help` only names the advanced options, whose descriptions would fill two more screens.
    """
    if "--help-all" in arguments:
        parse_arguments(flags_class, "train", ["--help"], EXAMPLE)
    if "-h" in arguments or "--help" in arguments:
        advanced_names = [
            name for name, spec in get_option_specs(TrainFlags).items() if not spec.basic
        ]
        advanced_flags = " ".join(f"--{name.replace('_', '-')}" for name in advanced_names)
        note = textwrap.fill(
            f"--help-all also describes: {advanced_flags}", HELP_WIDTH, break_on_hyphens=False
        )
        suppressed_fields = dict.fromkeys(advanced_names, tyro.conf.Suppress)
        basic_class = annotate_fields(flags_class, suppressed_fields)
        parse_arguments(basic_class, "train", ["--help"], f"{EXAMPLE}\n\n{note}")


def _list_option_names(arguments: list[str]) -> list[str]:
    matches = map(_FLAG_PATTERN.match, arguments)
    return [match[1].replace("-", "_") for match in matches if match]


def _print_result(result: TrainingResult) -> None:
    if not result.finished:
        resume_command = format_command("train", "--resume", "--output", result.model.parent)
        print(f"Stopped and saved. To resume: {resume_command}")
        sys.exit(INTERRUPTED_EXIT_CODE)
    print(f"Wrote {result.model}")
    if result.is_classifier:
        next_command = format_command(
            "train", "--weights", result.model, "--train", "DATA", "--output", "DIRECTORY"
        )
    else:
        next_command = format_command("freeze", result.model)
    print(f"Next: {next_command}")
