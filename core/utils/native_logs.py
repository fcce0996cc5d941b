"""Suppressing the logs of native libraries, unless TF_CPP_MIN_LOG_LEVEL requests them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from .runtime import is_native_logging_enabled
from .streams import STDERR_DESCRIPTOR


@contextmanager
def suppress_native_stderr() -> Iterator[None]:
    """Discard standard error in this block. Some native code writes to it at every log level."""
    if is_native_logging_enabled():
        yield
        return
    saved_descriptor = os.dup(STDERR_DESCRIPTOR)
    try:
        with open(os.devnull, "wb") as null_device:
            os.dup2(null_device.fileno(), STDERR_DESCRIPTOR)
        yield
    finally:
        os.dup2(saved_descriptor, STDERR_DESCRIPTOR)
        os.close(saved_descriptor)
