"""How a command ends on Ctrl-C, SIGTERM or SIGHUP. Stored work is safe at any moment, so it may be abrupt."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

_GRACE_SECONDS = 20
_RETRY_SECONDS = 0.05


class Interrupted(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        super().__init__()
        self.status = 128 + number


def _later(seconds: float, function: Callable[..., None], *arguments: int) -> threading.Timer:
    timer = threading.Timer(seconds, function, arguments)
    timer.daemon = True
    timer.start()
    return timer


@contextmanager
def interruptible() -> Iterator[None]:
    """Raise Interrupted after one of these signals, whatever a library makes of it on the way up."""
    received: list[int] = []
    timers: list[threading.Timer] = []

    def on_signal(number: int, _: FrameType | None) -> None:
        received.append(number)
        timers.append(_later(_GRACE_SECONDS, os._exit, 128 + received[0]))
        raise Interrupted(received[0])

    def on_swallowed(report: "sys.UnraisableHookArgs") -> None:  # in a finalizer, or a callback from Numba's C
        if isinstance(report.exc_value, Interrupted):
            timers.append(_later(_RETRY_SECONDS, os.kill, os.getpid(), received[0]))
        elif not received:  # after an interrupt, half-built objects complain as they go
            hook(report)

    hook, sys.unraisablehook = sys.unraisablehook, on_swallowed
    numbers = [n for n in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if signal.getsignal(n) != signal.SIG_IGN]
    handlers = {number: signal.signal(number, on_signal) for number in numbers}
    try:
        yield
    except Exception:
        if received:
            raise Interrupted(received[0]) from None
        raise
    finally:
        for timer in timers:
            timer.cancel()
        if not received:
            sys.unraisablehook = hook
        for number, handler in handlers.items():
            signal.signal(number, handler)
