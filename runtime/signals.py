"""Keeping Ctrl-C and its kin away from the few stretches that must not be left half done."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@contextmanager
def signals_held() -> Iterator[None]:
    """Deliver a signal that asks this process to end only after the block, and to the handler that it had."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    held: list[int] = []
    handlers = {number: handler for number in ENDING if (handler := signal.getsignal(number)) is not None}
    try:
        for number, handler in handlers.items():
            if handler is not signal.SIG_IGN:  # children inherit that, as `nohup` intends
                signal.signal(number, lambda number, _: held.append(number))
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if held:
            signal.raise_signal(held[0])
