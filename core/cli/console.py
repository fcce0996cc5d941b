"""Routing results to standard output and log messages to standard error."""

import io
import logging
import sys
from contextlib import AbstractContextManager, nullcontext, redirect_stdout
from pathlib import Path
from typing import override

from ..utils.streams import STDOUT_DESCRIPTOR, find_descriptor


class _ProgressBarHandler(logging.Handler):
    """Writes to standard error above any active progress bar."""

    @override
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        tqdm.write(prefix + record.getMessage(), file=sys.stderr)


def configure_console() -> None:
    """Send the package's log messages to standard error, and line-buffer standard output."""
    logger = logging.getLogger("tf_yolo")
    logger.handlers = [_ProgressBarHandler()]
    logger.propagate = False
    logger.setLevel(logging.INFO)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Lines stay in order with standard error, and a name that cannot be encoded is escaped.
        sys.stdout.reconfigure(line_buffering=True, errors="backslashreplace")


def redirect_messages(*output_paths: Path | None) -> AbstractContextManager[object]:
    """Print to standard error if an output file is standard output, which must stay parsable."""
    descriptors = [find_descriptor(path) for path in output_paths if path]
    if STDOUT_DESCRIPTOR in descriptors:
        return redirect_stdout(sys.stderr)
    return nullcontext()
