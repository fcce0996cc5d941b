"""The command line. Each command's module parses arguments, calls api/ and prints the result."""

import importlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from .. import __version__
from ..api import enter_command_context
from ..utils.errors import YoloError
from ..utils.runtime import enable_onednn
from ..utils.suggestions import format_nearest
from ..utils.ultralytics_names import MODE_COMMANDS, UNSUPPORTED_TASKS
from ..utils.urls import is_url, redact_argument
from .console import configure_console
from .parser import COMMANDS, format_command

INTERRUPTED_EXIT_CODE = 130  # 128 + SIGINT


def main(command: str | None = None, arguments: Sequence[str] | None = None) -> None:
    """Run a command, and turn a `YoloError` into a message and an exit code.

    Args:
        command: A key of COMMANDS. By default, the first argument, as for `tf-yolo`.
        arguments: By default, those of this process.
    """
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    if not command:
        command = _parse_command(arguments.pop(0) if arguments else "--help")
    configure_console()
    try:
        run_command(command, arguments)
    except YoloError as error:
        sys.exit(f"error: {_redact_arguments(str(error), arguments)}")
    except BrokenPipeError:  # as under `| head`
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED_EXIT_CODE)


def run_command(command: str, arguments: list[str]) -> None:
    """Run `command` in this process. Only its module is imported, so that `--help` is fast."""
    if command == "detect" and arguments:
        _reject_mode(arguments[0])
    if command != "freeze":  # it would need more memory: see `needs_onednn_batch_workaround`
        enable_onednn()
    with enter_command_context():
        importlib.import_module(f".{command}", __name__).main(arguments)


def _redact_arguments(message: str, arguments: Sequence[str]) -> str:
    """Redact each URL in `arguments` that `message` quotes, as text or as a path."""
    for argument in filter(is_url, arguments):
        url = argument.partition("=")[2] if argument.startswith("--") else argument
        if is_url(url):
            for quoted_url in (url, str(Path(url))):
                message = message.replace(quoted_url, redact_argument(url))
    return message


def _parse_command(argument: str) -> str:
    """Return `argument` if it is a command. Otherwise print the version or the usage, and exit."""
    if argument in COMMANDS:
        return argument
    if argument == "--version":
        print(f"tf-yolo {__version__}")
    elif argument in ("-h", "--help"):
        print(_format_usage())
    else:
        name = redact_argument(argument)
        message = f"error: {name!r} is not a command. {_suggest_command(name)}"
        sys.exit(f"{message.rstrip()}\n{_format_usage()}")
    sys.exit(0)


def _reject_mode(argument: str) -> None:
    """In Ultralytics, `detect` is a task that precedes the mode, as in `yolo detect train`."""
    if argument in MODE_COMMANDS and not os.path.lexists(argument):
        raise YoloError(f"{argument}: no such file or directory. {_suggest_command(argument)}")


def _suggest_command(name: str) -> str:
    if name in UNSUPPORTED_TASKS:
        return "The only task of tf-yolo is object detection."
    if name not in MODE_COMMANDS:
        return format_nearest(name, COMMANDS)
    command_lines = [f"`{format_command(*words)}`" for words in MODE_COMMANDS[name]]
    return f"For Ultralytics' mode {name}, use {' or '.join(command_lines)}."


def _format_usage() -> str:
    command_lines = [f"  {name:<11} {command.summary}" for name, command in COMMANDS.items()]
    return "\n".join(["usage: tf-yolo COMMAND [--help], or tf-yolo --version", "", *command_lines])
