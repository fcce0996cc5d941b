"""Outputs that must be written into and never replaced: FIFOs, devices, /dev/stdout, /dev/fd/N."""

import os
import sys
from pathlib import Path
from typing import BinaryIO

MAX_SYMLINK_DEPTH = 40  # as on Linux
STDOUT_DESCRIPTOR = 1
STDERR_DESCRIPTOR = 2


def is_stream(path: Path) -> bool:
    is_special = path.exists() and not (path.is_file() or path.is_dir())
    return is_special or find_descriptor(path) is not None


def find_descriptor(path: Path) -> int | None:
    """Return the file descriptor of this process that `path` refers to, as 1 for /dev/stdout.

    If the shell redirected it to a regular file, `stat` alone cannot distinguish the two.
    """
    for _ in range(MAX_SYMLINK_DEPTH):
        if path.name.isdecimal() and os.path.realpath(path.parent) == os.path.realpath("/dev/fd"):
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


def open_output(path: Path) -> BinaryIO:
    """Open `path` for writing in place. A file descriptor keeps its offset and append mode."""
    descriptor = find_descriptor(path)
    if descriptor is None:
        path.resolve().parent.mkdir(parents=True, exist_ok=True)
        return path.open("wb")
    sys.stdout.flush()
    return open(os.dup(descriptor), "wb")
