"""What a rehearsal in another process gets in place of an object that cannot be pickled."""

import ctypes
import io
import os
import threading
from collections.abc import Callable, Mapping
from typing import Any

_LOCKS = {type(threading.Lock()): threading.Lock, type(threading.RLock()): threading.RLock}
_FUNCTION = ctypes._CFuncPtr  # type: ignore[attr-defined]


def _library(kind: type[ctypes.CDLL], name: str | None, functions: Mapping[str, object]) -> ctypes.CDLL:
    library = kind(name)
    vars(library).update(functions)
    return library


def _function(library: str | None, name: str, declared: Mapping[str, object]) -> object:
    function = ctypes.CDLL(library)[name]
    for key, value in declared.items():
        setattr(function, key, value)
    return function


def stand_in(value: Any) -> tuple[Callable[..., object], tuple[object, ...]] | None:
    """A recipe, as `__reduce__` gives one, for a new lock, a log that keeps nothing, or the same C library."""
    if type(value) in _LOCKS:
        return _LOCKS[type(value)], ()
    if isinstance(value, io.TextIOWrapper | io.BufferedWriter) and not value.closed and not value.readable():
        return open, (os.devnull, "w" if isinstance(value, io.TextIOWrapper) else "wb")
    if isinstance(value, ctypes.CDLL):
        functions = {name: each for name, each in vars(value).items() if isinstance(each, _FUNCTION)}
        return _library, (type(value), value._name, functions)
    if isinstance(value, _FUNCTION) and isinstance(library := (value._objects or {}).get("0"), ctypes.CDLL):
        declared = {key: getattr(value, key) for key in ("argtypes", "restype")}
        return _function, (library._name, value.__name__, declared)
    if isinstance(value, type) and issubclass(value, ctypes._Pointer):
        return ctypes.POINTER, (value._type_,)
    return None
