"""Keeping Ctrl-C and its kin away from the few stretches and processes that must not be left half done."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_REAPING_SECONDS = 1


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


class ShieldedProcess(subprocess.Popen[bytes]):
    """A child that is deaf to these signals from its first instruction on, as are its own children.

    A terminal signals a whole process group, and a batch system every process of a job. The driver needs its
    helpers until it has ended the run in order.
    """

    def __init__(self, command: Sequence[str], **options: Any) -> None:
        before = signal.pthread_sigmask(signal.SIG_BLOCK, ENDING)
        try:
            super().__init__(command, start_new_session=True, **options)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)

    def terminate(self) -> None:
        """Its children go first, so that it reaps them: a container's first process may reap no orphans."""
        import psutil

        children = psutil.Process(self.pid).children()
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.kill()
        psutil.wait_procs(children, _REAPING_SECONDS)
        self.kill()


def orphan(arguments: Sequence[str], **options: Any) -> ShieldedProcess:
    """Start Python with a script that forks at once and reads a pipe. The fork outlasts this process, even an actor.

    Ray ends an actor's children and its process group with it, and its janitor all that has its environment.
    """
    unmarked = {name: value for name, value in os.environ.items() if not name.startswith("COSEED_")}
    starter = ShieldedProcess([sys.executable, *arguments], stdin=subprocess.PIPE, env=unmarked, **options)
    starter.wait()
    return starter


def unshield() -> None:
    """Let this thread, and the processes that it starts, hear signals although a shielded process started it."""
    heard = {signal.SIGTERM, signal.SIGHUP}  # Ctrl-C remains the driver's
    for number in heard & signal.sigpending():  # the driver has had it too, and Ray would print a crash report
        signal.sigwait([number])
    signal.pthread_sigmask(signal.SIG_UNBLOCK, heard)
