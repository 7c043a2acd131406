"""Finding the line of a user's code that is running, or that changes something."""

import linecache
import sys
from collections.abc import Callable, Iterable
from types import FrameType
from typing import Any, NamedTuple, TypeVar

from coseed.runtime.user_code.sources import is_users_own, top_of
from coseed.runtime.wire import host

T = TypeVar("T")


class Line(NamedTuple):
    file: str
    number: int

    @property
    def code(self) -> str:
        linecache.checkcache(self.file)
        return linecache.getline(self.file, self.number).strip()


class UsersLines:
    """The lines of the user's own files, of the running script, and of the packages that these `classes` are from."""

    def __init__(self, classes: Iterable[type]) -> None:
        self._packages = {"__main__", *(top_of(base.__module__) for kind in classes for base in kind.__mro__)}
        self._packages.discard("coseed")

    def _line(self, frame: FrameType) -> Line | None:
        module, file = frame.f_globals.get("__name__", ""), frame.f_code.co_filename
        return Line(file, frame.f_lineno) if top_of(module) in self._packages or is_users_own(module, file) else None

    def running(self) -> Line | None:
        """The innermost one within the agent that is being built or called."""
        frame: FrameType | None = sys._getframe()
        while frame and frame.f_globals is not vars(host):
            if line := self._line(frame):
                return line
            frame = frame.f_back
        return None

    def changes(self, call: Callable[[], object], look: Callable[[FrameType | None], T]) -> list[tuple[Line | None, T]]:
        """What `look` sees before the `call`, and then whenever that has changed, with the line that ran last."""
        seen: list[tuple[Line | None, T]] = [(None, look(None))]
        last: Line | None = None

        def note(frame: FrameType | None) -> None:
            if (now := look(frame)) != seen[-1][1]:
                seen.append((last, now))

        def trace(frame: FrameType, event: str, _: object) -> Callable[..., Any] | None:
            nonlocal last
            if not (line := self._line(frame)):
                return None
            note(frame)
            if event == "line":
                last = line
            elif event == "return":  # the caller's line goes on, and may store the value
                last = (frame.f_back and self._line(frame.f_back)) or line
            return trace

        other = sys.gettrace()
        sys.settrace(trace)
        try:
            call()
        finally:
            sys.settrace(other)
        note(None)
        return seen
