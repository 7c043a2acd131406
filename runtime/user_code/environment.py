"""Undoing what users' code does to `os.environ`, which even a new process would inherit."""

import os
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from coseed.runtime.system.surroundings import set_variables
from coseed.runtime.user_code.sources import top_of

_thread = threading.local()


def _note(event: str, arguments: tuple[bytes, ...]) -> None:
    """What a module sets as it is imported stays, since it will not be imported again."""
    if event in ("os.putenv", "os.unsetenv") and (before := getattr(_thread, "environ", None)) is not None:
        callers = (top_of(frame.f_globals.get("__name__", "")) for frame, _ in traceback.walk_stack(sys._getframe(1)))
        if next((name for name in callers if name in ("coseed", "importlib")), None) == "coseed":
            before.setdefault(name := os.fsdecode(arguments[0]), os.environ.get(name))


@cache
def _listen() -> None:
    sys.addaudithook(_note)


@contextmanager
def environment_restored() -> Iterator[None]:
    """Ends by undoing the changes that this thread has made."""
    _listen()
    _thread.environ = {}
    try:
        yield
    finally:
        set_variables(vars(_thread).pop("environ", {}))
