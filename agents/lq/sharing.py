"""State that a user's agents would share by accident, in their class, their module or a global generator.

Such state links replicas and agents that share a process, so results come to depend on the batch and the engine.
"""

import random
import warnings
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from coseed.agents.lq.attributes import NotPlainError, Packer
from coseed.runtime.codec import encode

_CONTAINERS = (list, dict, set, deque, np.ndarray, np.random.Generator)


def _members(kind: type) -> Iterator[tuple[type, str, Any]]:
    for base in reversed(kind.__mro__[:-1]):
        yield from ((base, name, value) for name, value in list(vars(base).items()))


def class_data(kind: type) -> dict[str, Any]:
    """The class's lists, dicts and arrays. Each object gets copies, so `self.history.append` stays its own."""
    members = {name: value for _, name, value in _members(kind) if not name.startswith("__")}
    return {name: value for name, value in members.items() if isinstance(value, _CONTAINERS)}


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _readers(kind: type) -> dict[str, Callable[[], Any]]:
    """For the class's attributes, and the variables that its code names, a function that reads each."""
    readers: dict[str, Callable[[], Any]] = {}
    functions = []
    for base, name, value in _members(kind):
        if isinstance(function := getattr(value, "__func__", value), FunctionType):
            functions.append(function)
        elif not name.startswith("__"):
            readers[f"{base.__name__}.{name}"] = partial(getattr, base, name, None)
    for function in functions:  # grows by the helpers that are found
        space = function.__globals__
        for name in space.keys() & set(_names(function.__code__)):
            if not isinstance(value := space[name], FunctionType):
                readers[name] = partial(space.get, name)
            elif value.__globals__ is space and value not in functions:
                functions.append(value)
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            readers[name] = partial(getattr, cell, "cell_contents")
    return readers


def _checksum(read: Callable[[], Any]) -> int | None:
    with suppress(NotPlainError, RecursionError, ValueError):
        return zlib.crc32(encode(Packer({}).pack(read())))
    return None


def _global_generators() -> dict[str, Any]:
    _, key, *position = np.random.get_state()  # noqa: NPY002
    return {"np.random": (zlib.crc32(key), position), "random": hash(random.getstate()[1])}  # type: ignore[arg-type]


class SharingWatch:
    """Notices a change to anything outside the agent's own attributes, since the watch was made."""

    def __init__(self, kind: type) -> None:
        self._kind, self._readers, self._warned = kind, _readers(kind), False
        self._first = self._look()

    def _look(self) -> dict[str, Any]:
        return {name: _checksum(read) for name, read in self._readers.items()} | _global_generators()

    def changed(self) -> list[str]:
        return sorted(name for name, value in self._look().items() if value != self._first[name])

    def warn(self) -> None:
        if not self._warned and (names := self.changed()):
            self._warned = True
            warnings.warn(
                f"{self._kind.__name__} changes {', '.join(names)}, which all replicas in a process share. Results "
                "may depend on the batch and the engine, and there are no checkpoints. Keep state on self, and "
                "draw from briefing.rng.",
                stacklevel=1,
            )
