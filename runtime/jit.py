"""Compiling kernels: no fastmath, so that every CPU gives the same bits, and cached on disk."""

import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import blake2b
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


@cache
def _fingerprint(module_name: str) -> str:
    """A hash of a module's source and of the modules whose functions or constants it has imported by name.

    Numba's own cache watches one file only, and would serve a kernel built from an outdated callee.
    """
    source = Path(str(sys.modules[module_name].__file__)).read_bytes()
    ours = [name.decode() for name in re.findall(rb"^from (coseed\.[\w.]+) import", source, re.MULTILINE)]
    return blake2b(source + "".join(map(_fingerprint, ours)).encode(), digest_size=8).hexdigest()


def _compile(function: F, **options: bool) -> F:
    dispatcher = numba.njit(error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    chosen = numba.config.CACHE_DIR
    root = chosen or os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    numba.config.CACHE_DIR = os.path.join(root, "coseed", _fingerprint(function.__module__))
    with suppress(RuntimeError):  # nowhere to write: each process compiles for itself
        dispatcher.enable_caching()
    numba.config.CACHE_DIR = chosen
    save = dispatcher._cache.save_overload

    def save_if_there_is_room(*arguments: Any) -> None:
        with suppress(OSError):
            save(*arguments)

    dispatcher._cache.save_overload = save_if_there_is_room
    return cast(F, dispatcher)


def kernel(function: F) -> F:
    """A kernel that neither allocates nor returns arrays. Its views cost no reference counting."""
    return _compile(function, _nrt=False)


def inline_kernel(function: F) -> F:
    """A small `kernel` that is merged into its callers."""
    return _compile(function, _nrt=False, forceinline=True)


def allocating_kernel(function: F) -> F:
    """A kernel that may make and return arrays."""
    return _compile(function, _nrt=True)


def bind(function: F, *example: Any) -> F:
    """Compile or load a kernel now, for arguments like `example`, and return a call that skips dispatch.

    The call checks no types, so later arguments must match the example's dtypes, ranks and contiguity.
    """
    return cast(F, cast(Any, function).compile(tuple(map(numba.typeof, example))))
