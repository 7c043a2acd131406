"""What the arms of a study share: a folder, and the work that one arm has done for all."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from hashlib import blake2b
from pathlib import Path
from typing import TypeVar, TypeVarTuple, cast

import numpy as np

from coseed.numerics.arrays import Floats

T = TypeVar("T")
Ts = TypeVarTuple("Ts")
_SMALL_ARRAY = 100  # entries, up to which an array is its own key


@dataclass(frozen=True, eq=False)
class Context:
    """The surroundings of a study, which all its arms share. Validators find it as `info.context`.

    Attributes
    ----------
    folder
        Where files and modules are looked up.
    stored
        The matrices that were stored with a run, by the references that stand for them in its study.
    """

    folder: Path
    stored: Mapping[str, Floats] = field(default_factory=dict)
    _results: dict[Hashable, object] = field(default_factory=dict, repr=False)
    _by_identity: dict[Hashable, tuple[object, object]] = field(default_factory=dict, repr=False)

    def once(self, make: Callable[[*Ts], T], *args: *Ts) -> T:
        """`make(*args)`, computed once for all arms that pass equal arguments. `make` is a module's function."""
        return self.once_by(args, make, *args)

    def once_by(self, key: object, make: Callable[[*Ts], T], *args: *Ts) -> T:
        """Like `once`, where `key` holds all that the result depends on."""
        entry = make, self.fingerprint(key)
        if entry not in self._results:
            self._results[entry] = make(*args)
        return cast(T, self._results[entry])

    def once_for_objects(self, make: Callable[[*Ts], T], *objects: *Ts) -> T:
        """`make(*objects)`, computed once for these very objects of the caller's, until `for_one_pass`."""
        entry = make, *map(id, objects)
        if entry not in self._by_identity:
            self._by_identity[entry] = make(*objects), objects  # kept, so that no others take their ids
        return cast(T, self._by_identity[entry][0])

    def for_one_pass(self) -> "Context":
        """A context that has seen none of the caller's lists and arrays, which may have changed since the last call."""
        return replace(self, _by_identity={})

    def forked(self) -> "Context":
        """A context that has this one's results, and keeps its new ones to itself."""
        return replace(self, _results=dict(self._results))

    def fingerprint(self, value: object) -> Hashable:
        """A key for the value. Tables, lists and arrays count by their contents, other objects as they do in a set."""
        if value is None or isinstance(value, str | int | float):
            return repr(value)  # which tells 1 from 1.0 and True
        if isinstance(value, Mapping):
            return tuple((key, self.fingerprint(part)) for key, part in value.items())
        if isinstance(value, list | tuple):
            return tuple(map(self.fingerprint, value))
        if not isinstance(value, np.ndarray):
            return None if isinstance(value, Context) else value
        if value.size <= _SMALL_ARRAY:
            return value.shape, value.tobytes()
        digest, _ = self.once_by(id(value), _digest, value)  # a matrix that many arms share is read only once
        return value.shape, digest


def _digest(array: Floats) -> tuple[bytes, Floats]:
    """The array is kept beside its digest, so that no other takes its id."""
    return blake2b(array.tobytes()).digest(), array
