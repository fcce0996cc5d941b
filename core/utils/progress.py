"""Support for long loops, such as one over 100,000 images."""

import gc
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

PROGRESS_DELAY_SECONDS = 0.5


def show_progress[Item](
    items: Iterable[Item], title: str, total: int | None = None
) -> Iterable[Item]:
    """Yield `items`. In a terminal, show a progress bar after PROGRESS_DELAY_SECONDS."""
    return tqdm(items, title, total, leave=False, disable=None, delay=PROGRESS_DELAY_SECONDS)


@contextmanager
def disable_gc() -> Iterator[None]:
    """Pause the garbage collector, which would rescan a growing heap that has no cycles to free."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
