"""Copies of the numbers within an agent's attributes, and where two such copies first differ."""

from collections import deque
from collections.abc import Collection, Iterator, Mapping
from itertools import islice
from numbers import Number
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from coseed.agents.lq.user.briefing import Briefing

_NEWEST = 32  # of a longer list. It is most often a history, and its older entries were compared when they were new.
_DEEPEST = 6


class Leaf(NamedTuple):
    """A number, a text or an array. Two are equal if their bits are."""

    dtype: str
    shape: tuple[int, ...]
    bits: bytes

    @staticmethod
    def of(value: object) -> "Leaf":
        array = np.asarray(repr(value) if isinstance(value, bytes) else value)  # NumPy misreads subclasses of bytes
        if array.dtype.kind in "fc":
            array = array + 0.0  # which turns -0.0 into 0.0
        elif array.dtype.kind not in "biuU":
            array = np.asarray(repr(value))
        return Leaf(array.dtype.str, array.shape, array.tobytes())

    def text(self, place: tuple[int, ...] | None = None) -> str:
        if place is None and self.shape:
            return f"an array of shape {self.shape}"
        return repr(np.frombuffer(self.bits, self.dtype).reshape(self.shape)[place or ()].item())


Leaves = dict[str, Leaf]  # by their paths


def _walk(path: str, value: object, seen: set[int], depth: int) -> Iterator[tuple[str, Leaf]]:
    if value is None or isinstance(value, Number | str | bytes | np.generic | np.ndarray):
        yield path, Leaf.of(value)
        return
    if id(value) in seen or depth > _DEEPEST or isinstance(value, type | ModuleType | Briefing):
        return
    parts: list[tuple[str, object]]
    if isinstance(value, np.random.Generator):
        parts = [(f"{path}.bit_generator.state", value.bit_generator.state)]
    elif isinstance(value, list | tuple | deque | dict):
        entries = value.items() if isinstance(value, dict) else None
        newest = reversed(entries) if entries else zip(range(len(value) - 1, -1, -1), reversed(value), strict=True)
        parts = [(f"len({path})", len(value))]
        parts += [(f"{path}[{key!r}]", part) for key, part in islice(newest, _NEWEST)][::-1]
    else:
        parts = [(f"{path}.{name}", part) for name, part in attributes(value).items()]
    for name, part in parts:
        yield from _walk(name, part, seen | {id(value)}, depth + 1)


def attributes(value: object) -> dict[str, object]:
    """With those in slots."""
    state: Any = object.__getstate__(value)
    plain, slotted = state if isinstance(state, tuple) else (state, None)
    return {**(plain or {}), **(slotted or {})}


def leaves(numbers: Mapping[str, object], hidden: Collection[int] = ()) -> dict[str, Leaves]:
    """Those of each of the `numbers`. The objects whose ids are `hidden` are left out."""
    return {name: dict(_walk(name, value, set(hidden), 0)) for name, value in numbers.items()}


class Gap(NamedTuple):
    """The first entry in which two values differ. `is_real` says that both are floats, and no names or counts."""

    name: str
    ours: str
    theirs: str
    is_real: bool


def gap(ours: Leaves, theirs: Leaves) -> Gap:
    path = next(path for path in ours | theirs if ours.get(path) != theirs.get(path))
    one, other = ours.get(path), theirs.get(path)
    if one is None or other is None or (one.dtype, one.shape) != (other.dtype, other.shape):
        return Gap(path, one.text() if one else "not set", other.text() if other else "not set", False)
    differs = np.frombuffer(one.bits, np.uint8) != np.frombuffer(other.bits, np.uint8)
    dtype = np.dtype(one.dtype)
    place = tuple(map(int, np.unravel_index(differs.argmax() // dtype.itemsize, one.shape)))
    return Gap(path + (str(list(place)) if place else ""), one.text(place), other.text(place), dtype.kind in "fc")
