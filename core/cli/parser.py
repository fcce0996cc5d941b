"""The table of commands, and parsing their arguments into config dataclasses."""

import shlex
import sys
from collections.abc import Sequence
from dataclasses import field, fields, make_dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple, NoReturn

import tyro

from ..structures.architectures import ARCHITECTURES
from ..utils.errors import format_error_list
from ..utils.urls import redact_argument
from .ultralytics_syntax import list_argument_errors

USAGE_EXIT_CODE = 2  # as for the errors of tyro


class Command(NamedTuple):
    script: str  # relative to the repository root
    summary: str


COMMANDS = {
    "quickstart": Command("scripts/quickstart.py", "Run the full pipeline on a synthetic dataset"),
    "annotate": Command("scripts/voc_annotation.py", "Write annotation lists from VOC directories"),
    "anchors": Command("scripts/anchors.py", "Fit anchors to the boxes of a dataset"),
    "assignment": Command(
        "scripts/assignment.py", "Draw the cells and anchors assigned to an image's boxes"
    ),
    "convert": Command(
        "convert_weight.py", "Convert between Darknet, TensorFlow 1 and .keras models"
    ),
    "train": Command("train.py", "Train a model"),
    "freeze": Command("freeze_graph.py", "Freeze a model to a .pb, or export it"),
    "detect": Command("image_demo.py", "Detect objects in images"),
    "video": Command("video_demo.py", "Detect objects in a video file, a stream or a camera feed"),
    "evaluate": Command("evaluate.py", "Compute mAP, and analyze detection errors"),
    "inspect": Command("scripts/inspection.py", "Summarize a model, or validate a dataset"),
    "labels": Command(
        "scripts/labels.py", "Convert or split annotations, or generate them with a model"
    ),
}


def format_command(command: str, *arguments: object) -> str:
    """Return a shell command line: with the script if this process is a script, else `tf-yolo`."""
    script_names = {Path(script).name for script, _ in COMMANDS.values()}
    if Path(sys.argv[0]).name in script_names:
        prefix = ["python", COMMANDS[command].script]
    else:
        prefix = ["tf-yolo", command]
    return shlex.join([*prefix, *map(str, arguments)])


def parse_arguments[Config](
    config_class: type[Config],
    command: str,
    arguments: Sequence[str],
    example: str = "",
    positional_field: str = "",
) -> Config:
    """Parse command-line arguments. For `--help` or invalid syntax, print and exit.

    Args:
        config_class: A frozen dataclass. Each field is a flag, and its docstring is the help text.
        command: A key of COMMANDS.
        arguments: The arguments after the command.
        example: The arguments of the example in `--help`.
        positional_field: The field that is a positional argument instead of a flag.
    """
    argument_errors = list_argument_errors(config_class, arguments, positional_field)
    if argument_errors and not {"-h", "--help"} & set(arguments):
        _exit_with_argument_errors(command, argument_errors)
    markers: dict[str, Any] = {}
    if "model" in getattr(config_class, "__dataclass_fields__", ()):
        # As a flag, it names an architecture. Its type is str, since ARCHITECTURES can be extended.
        markers["model"] = tyro.conf.arg(metavar="{" + ",".join(ARCHITECTURES) + "}")
    if positional_field:
        markers[positional_field] = tyro.conf.Positional
    program = format_command(command)
    run_parser = partial(
        tyro.cli,
        annotate_fields(config_class, markers) if markers else config_class,
        prog=program,
        description=f"{COMMANDS[command].summary}.\n\nExample: {program} {example}",
        config=(tyro.conf.DisallowNone,),
    )
    redacted_arguments = list(map(redact_argument, arguments))
    if redacted_arguments != list(arguments):
        run_parser(args=redacted_arguments)  # exits on an error, whose message quotes the argument
    return run_parser(args=arguments)


def _exit_with_argument_errors(command: str, argument_errors: list[str]) -> NoReturn:
    print(format_error_list("error: invalid arguments", argument_errors), file=sys.stderr)
    help_command = format_command(command, "--help")
    print(f"Options are written as --name VALUE. `{help_command}` lists them.", file=sys.stderr)
    sys.exit(USAGE_EXIT_CODE)


def annotate_fields(config_class: Any, markers: dict[str, Any]) -> Any:
    """Return a subclass with tyro's `markers` by field name, so that api/ need not import tyro."""
    annotated_fields = []
    for config_field in fields(config_class):
        if config_field.name in markers:
            annotated_type = Annotated[config_field.type, markers[config_field.name]]  # type: ignore[name-defined]
            field_copy = field(default=config_field.default, metadata=config_field.metadata)
            annotated_fields.append((config_field.name, annotated_type, field_copy))
    return make_dataclass(
        config_class.__name__, annotated_fields, bases=(config_class,), frozen=True, kw_only=True
    )
