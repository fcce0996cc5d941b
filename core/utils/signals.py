"""Graceful shutdown on SIGINT and SIGTERM."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def stop_on_signal() -> Iterator[threading.Event]:
    """Yield an event that SIGINT or SIGTERM sets. A further SIGINT raises `KeyboardInterrupt`."""
    stop_event = threading.Event()

    def request_stop(*_: object) -> None:
        stop_event.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    previous_handlers = {}
    if threading.current_thread() is threading.main_thread():  # no other thread receives signals
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            previous_handlers[signal_number] = signal.signal(signal_number, request_stop)
    try:
        yield stop_event
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)
