"""Distinguishing a system error (disk, permissions, memory) from a corrupt input file."""

import errno
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import YoloError

# Native libraries and Keras wrap a failed allocation in other error types, and keep only its text.
_OUT_OF_MEMORY_PATTERN = re.compile(
    r"bad_alloc|OOM when|(unable|failed) to allocate|cannot allocate memory", re.IGNORECASE
)


@contextmanager
def report_write_errors(path: Path) -> Iterator[None]:
    """Raise an `OSError` in this block as a `YoloError` that names `path`."""
    try:
        yield
    except BrokenPipeError:  # the reader has exited, as under `| head`
        raise
    except OSError as error:
        raise YoloError(f"{path}: cannot write it: {error.strerror or error}") from error


def is_disk_full_error(error: BaseException | None) -> bool:
    """Return whether `error` or one of its causes reports a full disk or an exceeded quota."""
    # Native libraries keep only the text of the system error.
    messages = [os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT)]
    while error is not None:
        if any(message in str(error) for message in messages):
            return True
        error = error.__cause__ or error.__context__
    return False


@contextmanager
def report_read_errors(path: Path) -> Iterator[None]:
    """Report a system error in this block as such, even if a reader reported `path` as corrupt."""
    try:
        yield
    except Exception as error:
        # `raise ... from None` hides the original error from tracebacks, but keeps it as context.
        is_cause_hidden = error.__suppress_context__ and not error.__cause__
        is_wrapped = isinstance(error, YoloError) and is_cause_hidden
        original = error.__context__ if is_wrapped else error
        if isinstance(original, YoloError):
            raise
        if isinstance(original, MemoryError) or _OUT_OF_MEMORY_PATTERN.search(str(original)):
            raise YoloError(f"{path}: not enough memory to load it") from original
        # EINVAL is a seek to a corrupt offset.
        if isinstance(original, OSError) and original.errno not in (None, errno.EINVAL):
            reason = os.strerror(original.errno or 0)
            raise YoloError(f"{original.filename or path}: cannot read it: {reason}") from original
        raise


def check_readable(*paths: Path) -> None:
    """Raise `OSError` for a file that cannot be opened, since native readers lose the errno."""
    for path in paths:
        if path.is_file():
            path.open("rb").close()


@contextmanager
def report_temporary_errors() -> Iterator[None]:
    """Raise an `OSError` in this block as a failure to write in the temporary directory."""
    try:
        yield
    except OSError as error:
        if error.errno in (None, errno.EINVAL, errno.EIO):  # more likely from the file being read
            raise
        directory = tempfile.tempdir or os.environ.get("TMPDIR", "")
        raise YoloError(
            f"Cannot write in the temporary directory {directory}: {error.strerror}. "
            "Free disk space in it, or set TMPDIR to another directory."
        ) from error


@contextmanager
def create_temporary_directory() -> Iterator[Path]:
    """Yield a private directory, and delete it after the block."""
    with report_temporary_errors():
        directory = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
    with directory as name:
        yield Path(name)
