"""Which data files the user's code opens. They shape its results as much as its modules do."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from types import FrameType
from typing import Any

from coseed.runtime.user_code.sources import is_users_own, top_of

Opened = set[tuple[str, bool]]  # a file, and whether it was for writing
_NOT_DATA = ("/proc/", "/sys/", "/dev/")
_thread = threading.local()
_writes = 0


def _is_for_user(frame: FrameType | None) -> bool:
    """A library may open it on the user's behalf, but what it opens as it is imported is its own."""
    while frame:
        module, file = frame.f_globals.get("__name__", ""), frame.f_code.co_filename
        if top_of(module) == "coseed" or file.startswith("<frozen importlib"):
            return False
        if module == "__main__" or is_users_own(module, file):
            return True
        frame = frame.f_back
    return False


def _note(event: str, arguments: Any) -> None:
    global _writes
    if event != "open":
        return
    (name, _, flags), opened = arguments, getattr(_thread, "opened", None)
    is_written = flags & os.O_ACCMODE != os.O_RDONLY
    if (is_written or opened is not None) and not isinstance(name, int) and _is_for_user(sys._getframe().f_back):
        file = os.fsdecode(name)
        if not (file.startswith(_NOT_DATA) or file.endswith(".py") or "__pycache__" in file):
            _writes += is_written
            if opened is not None:
                opened.add((os.path.abspath(file), is_written))


@cache
def _listen() -> None:
    sys.addaudithook(_note)  # Python has no way to remove one


def files_written() -> int:
    """How often the user's code has opened a file for writing in this process, since this was first asked."""
    _listen()
    return _writes


@contextmanager
def files_opened() -> Iterator[Opened]:
    """Collects them, in this thread."""
    _listen()
    _thread.opened = opened = set[tuple[str, bool]]()
    try:
        yield opened
    finally:
        _thread.opened = None
