"""Named pipes as output files."""

import os
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def capture_fifo(name, copy_name):
    """Create a FIFO, and save what it receives during the block as `copy_name`."""
    os.mkfifo(name)
    descriptor = os.open(name, os.O_RDONLY | os.O_NONBLOCK)  # the outputs fit in the pipe's buffer
    try:
        yield
        Path(copy_name).write_bytes(os.read(descriptor, 2**16))
    finally:
        os.close(descriptor)
    assert Path(name).is_fifo()
