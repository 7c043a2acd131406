"""Which data files the user's code opens. They shape its results as much as its modules do."""

import os
import sys
import threading
from functools import cache
from types import FrameType

from coseed.runtime.user_code.sources import is_users_own, top_of

Opened = set[tuple[str, bool]]  # a file, and whether it was for writing
_NOT_DATA = ("/proc/", "/sys/", "/dev/")
_thread = threading.local()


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


def _note(event: str, arguments: tuple[str | bytes | int, str | None, int]) -> None:
    if event == "open" and (opened := getattr(_thread, "opened", None)) is not None:
        name, _, flags = arguments
        if not isinstance(name, int) and _is_for_user(sys._getframe().f_back):
            file = os.fsdecode(name)
            if not (file.startswith(_NOT_DATA) or file.endswith(".py") or "__pycache__" in file):
                opened.add((os.path.abspath(file), flags & os.O_ACCMODE != os.O_RDONLY))


@cache
def _listen() -> None:
    sys.addaudithook(_note)  # Python has no way to remove one


class FilesOpened(Opened):
    """Within its `with` blocks, collects the files that the user's code opens in this thread."""

    def __enter__(self) -> Opened:
        _listen()
        _thread.opened = self
        return self

    def __exit__(self, *_: object) -> None:
        _thread.opened = None
