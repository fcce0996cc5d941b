"""Prefetching on threads, which run in parallel because Pillow and OpenCV release the GIL."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context

from .errors import YoloError
from .hardware import count_usable_cores

WORKER_COUNT = min(count_usable_cores(), 16)


def prefetch_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], worker_count: int = WORKER_COUNT
) -> Generator[Result]:
    """Like `map`, but compute up to `worker_count` results ahead on threads.

    Results keep the order of `items`, and memory does not grow with their number.
    """
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(worker_count) as pool:
        for item in items:
            pending.append(pool.submit(copy_context().run, function, item))
            if len(pending) > worker_count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def capture_errors[Item, Result](
    function: Callable[[Item], Result],
) -> Callable[[Item], Result | YoloError]:
    """Wrap `function` to return its `YoloError`, so that one invalid item does not stop a map."""

    def call_function(item: Item) -> Result | YoloError:
        try:
            return function(item)
        except YoloError as error:
            return error

    return call_function


class WeightedSemaphore:
    """A reentrant semaphore of `capacity` units, such as bytes of memory."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._free_units = capacity
        self._condition = threading.Condition()
        self._thread_state = threading.local()

    @contextmanager
    def acquire(self, units: int) -> Iterator[None]:
        """Hold `units` in this block. A nested block on the same thread acquires none.

        A request for more than `capacity` blocks until every unit is free.
        """
        is_nested = getattr(self._thread_state, "is_holding", False)
        units = 0 if is_nested else min(units, self._capacity)
        with self._condition:
            self._condition.wait_for(lambda: self._free_units >= units)
            self._free_units -= units
        self._thread_state.is_holding = True
        try:
            yield
        finally:
            self._thread_state.is_holding = is_nested
            with self._condition:
                self._free_units += units
                self._condition.notify_all()
