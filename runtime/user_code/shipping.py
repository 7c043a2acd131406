"""Packing factories for other processes, together with the user's code that they refer to.

This is pickle, so it travels only over Ray's authenticated calls and a worker's private pipe.
"""

import atexit
import io
import marshal
import pickle
import re
import sys
import threading
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack
from functools import _lru_cache_wrapper, lru_cache
from types import CodeType, ModuleType
from typing import Any, TypeVar

import cloudpickle

from coseed.errors import InputError
from coseed.runtime.user_code.sources import current_sources, importing_from, is_users_own, top_of
from coseed.runtime.user_code.stand_ins import stand_in

CACHED_FUNCTION = _lru_cache_wrapper  # what `functools.cache` and `lru_cache` make
T = TypeVar("T")
_TRACKING = re.compile("[0-9a-f]{32}")
_registry_lock = threading.Lock()
_received = ExitStack()  # the modules of the run that this process last worked for
atexit.register(_received.close)  # later, Python has taken its import system apart


def module_of(code: object) -> str:
    """The name of a module, or of the one that defines a class or a function."""
    return str(code.__name__ if isinstance(code, ModuleType) else code.__module__)


def _goes_by_value(name: str, packages: Collection[str]) -> bool:
    file = vars(module).get("__file__") if type(module := sys.modules.get(name)) is ModuleType else None
    is_users = is_users_own(name, file) or bool(packages and top_of(name) in packages)
    return is_users and str(file).endswith(".py") and sys.modules[name].__name__ == name


@lru_cache(2)
def _all_by_value(names: tuple[str, ...], ids: tuple[int, ...], packages: frozenset[str]) -> list[str]:
    """The scan takes milliseconds, so it is repeated only when the modules' names or `ids` have changed."""
    return [name for name in names if _goes_by_value(name, packages)]


def is_users_module(name: str, packages: Collection[str] = ()) -> bool:
    """Whether its code is pickled by value. So is the running script's, and code that has arrived by value."""
    return name == "__main__" or name not in sys.modules or _goes_by_value(name, packages)


def _cached(function: Callable[..., object], maxsize: int | None, typed: bool) -> object:
    return lru_cache(maxsize, typed)(function)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Code that is not installed goes by value, since another node may not have its file. So do `packages`."""

    def __init__(self, packages: Collection[str] = ()) -> None:
        self._buffer, self._packages = io.BytesIO(), packages
        super().__init__(self._buffer)

    def reducer_override(self, value: object) -> object:
        if type(value) is CodeType:  # cloudpickle would drop the file's name, which a traceback needs
            return marshal.loads, (marshal.dumps(value),)
        if isinstance(value, CACHED_FUNCTION) and is_users_module(module_of(value), self._packages):
            return _cached, (value.__wrapped__, *value.cache_parameters().values())  # by name, it would stay filled
        if type(value) is threading.local:
            return threading.local, (), vars(value)
        recipe = super().reducer_override(value)
        if isinstance(value, type) and isinstance(recipe, tuple):
            # Under its tracking number, a class would be merged with an earlier copy, and keep that one's state.
            parts = [None if isinstance(part, str) and _TRACKING.fullmatch(part) else part for part in recipe[1]]
            return recipe[0], tuple(parts), *recipe[2:]
        return recipe

    def dumps(self, value: object) -> bytes:
        with _registry_lock, ExitStack() as registered:
            loaded, already = sys.modules.copy(), cloudpickle.list_registry_pickle_by_value()
            for name in _all_by_value(tuple(loaded), tuple(map(id, loaded.values())), frozenset(self._packages)):
                if name not in already:
                    cloudpickle.register_pickle_by_value(sys.modules[name])
                    registered.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
            self.dump(value)
        return self._buffer.getvalue()


class _LenientPickler(_Pickler):
    def reducer_override(self, value: object) -> object:
        return stand_in(value) or super().reducer_override(value)


def by_value(value: object, stand_ins: bool = False) -> bytes:
    """Pickle `value` together with the user's code that it refers to. `stand_ins` will do only for a rehearsal."""
    try:
        return (_LenientPickler if stand_ins else _Pickler)().dumps(value)
    except Exception as error:
        raise InputError(
            f"an agent or a plant cannot be sent to its process: {error}. "
            "Make open files, locks and the like in its __init__, not before."
        ) from error


def copied(value: T, substitutes: Mapping[int, object] | None = None, packages: Collection[str] = ()) -> T:
    """A copy with classes and variables of its own. `substitutes` take the place of the objects with those ids."""
    given = substitutes or {}

    class Pickler(_Pickler):
        def persistent_id(self, part: object) -> int | None:
            return id(part) if id(part) in given else None

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, key: int) -> object:
            return given[key]

    try:
        copy: T = Unpickler(io.BytesIO((Pickler if given else _Pickler)(packages).dumps(value))).load()
    except Exception:  # the `local` engine also runs code that cannot be pickled
        return value
    return copy


def ship(value: object, stand_ins: bool = False) -> bytes:
    """`value`, and the text of the run's modules, for what its code imports only when it runs."""
    return pickle.dumps((current_sources(), by_value(value, stand_ins)))


def unship(data: bytes) -> Any:
    """A process that is reused for another run forgets the last run's modules."""
    sources, value = pickle.loads(data)
    if sources != current_sources():
        _received.close()
        if sources:
            _received.enter_context(importing_from(sources, set(map(top_of, sources.modules))))
    return pickle.loads(value)
