"""Naming the option whose value caused an error."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..utils.errors import YoloError


@contextmanager
def prefix_errors(flag: str) -> Iterator[None]:
    """Prefix the message of a `YoloError` with `flag`, unless it contains `flag` or that is ""."""
    try:
        yield
    except YoloError as error:
        if flag not in str(error):
            error.args = (f"{flag}: {error}",)
        raise
