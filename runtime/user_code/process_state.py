"""State that users' code can leave in its process, and that no copy of the code is rid of.

A trial in the run's own process would hand it to the run, and the two would then agree however wrong they are.
"""

import os
import sys
import threading
import traceback
from collections.abc import Collection
from functools import cache
from types import ModuleType

from coseed.runtime.user_code.shipping import CACHED_FUNCTION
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


class ProcessState:
    """Ends its `with` blocks by undoing their changes to `os.environ`, and to these libraries' caches of `functools`.

    A cache cannot be copied, so one that is not empty to begin with is left alone.
    """

    def __init__(self, libraries: Collection[str]) -> None:
        modules = [module for name, module in sys.modules.copy().items() if top_of(name) in libraries]
        members = (each for module in modules if type(module) is ModuleType for each in list(vars(module).values()))
        self._caches = [each for each in members if type(each) is CACHED_FUNCTION and not each.cache_info().currsize]

    def __enter__(self) -> None:
        _listen()
        _thread.environ = {}

    def __exit__(self, *_: object) -> None:
        for name, value in vars(_thread).pop("environ", {}).items():
            os.environ.pop(name, None) if value is None else os.environ.update({name: value})
        for function in self._caches:
            function.cache_clear()
