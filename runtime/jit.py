"""Compiling kernels: no fastmath, so that every CPU gives the same bits, and cached on disk."""

import fcntl
import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from hashlib import blake2b
from pathlib import Path
from pickle import UnpicklingError
from typing import Any, TypeVar, cast

import numba
from numba.extending import intrinsic

from coseed.runtime.errors import InputError
from coseed.runtime.pinning import pinned as pinned  # by way of this module, it is in every kernel's fingerprint

F = TypeVar("F", bound=Callable[..., Any])
_UNUSABLE = (OSError, EOFError, UnpicklingError)  # a cache that is full, forbidden or damaged


@cache
def _fingerprint(module_name: str) -> str:
    """A hash of a module's source and of the modules whose functions or constants it has imported by name.

    Numba's own cache watches one file only, and would serve a kernel built from an outdated callee.
    """
    source = Path(str(sys.modules[module_name].__file__)).read_bytes()
    ours = [name.decode() for name in re.findall(rb"^from (coseed\.[\w.]+) import", source, re.MULTILINE)]
    return blake2b(source + "".join(map(_fingerprint, ours)).encode(), digest_size=8).hexdigest()


def _compile(function: F, **options: bool) -> F:
    if numba.config.DISABLE_JIT:
        raise InputError("NUMBA_DISABLE_JIT: coseed's kernels cannot run as plain Python. Unset it.")
    dispatcher = numba.njit(error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    chosen = numba.config.CACHE_DIR
    root = chosen or os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    numba.config.CACHE_DIR = os.path.join(root, "coseed", _fingerprint(function.__module__))
    with suppress(RuntimeError):  # nowhere to write: each process compiles for itself
        dispatcher.enable_caching()
    numba.config.CACHE_DIR = chosen
    disk = dispatcher._cache
    if disk.cache_path:
        disk.save_overload = partial(_save_alone, disk.save_overload, disk.cache_path)
        disk.load_overload = partial(_load_or_forget, disk.load_overload, disk.flush)
    return cast(F, dispatcher)


def _load_or_forget(load: Callable[..., Any], forget: Callable[[], None], *arguments: Any) -> Any:
    """Numba does not sync its files, so a power cut can leave one cut short. The kernel is then compiled again."""
    try:
        return load(*arguments)
    except _UNUSABLE:
        with suppress(OSError):
            forget()
        return None


def _save_alone(save: Callable[..., None], folder: str, *arguments: Any) -> None:
    """Save if there is room. Numba takes no lock, so two processes that save one kernel for different types or
    CPUs can pick the same file name, and leave the index pointing at each other's code."""
    with suppress(*_UNUSABLE), open(os.path.join(folder, "lock"), "wb") as lock:
        with suppress(OSError):  # some network file systems have no locks
            fcntl.flock(lock, fcntl.LOCK_EX)
        save(*arguments)


def kernel(function: F) -> F:
    """A kernel that neither allocates nor returns arrays. Its views cost no reference counting."""
    return _compile(function, _nrt=False)


def inline_kernel(function: F) -> F:
    """A small `kernel` that is merged into its callers."""
    return _compile(function, _nrt=False, forceinline=True)


def allocating_kernel(function: F) -> F:
    """A kernel that may make and return arrays."""
    return _compile(function, _nrt=True)


@intrinsic  # type: ignore[untyped-decorator]
def short_loops(context: Any) -> Any:
    """In a kernel, keeps LLVM from unrolling and vectorising, which slows loops of a few turns and the compiler."""
    return numba.types.void(), lambda context, builder, *_: builder.function.attributes.add("optsize")


def bind(function: F, *example: Any) -> F:
    """Compile or load a kernel now, for arguments like `example`, and return a call that skips dispatch.

    The call checks no types, so later arguments must match the example's dtypes, ranks and contiguity.
    """
    return cast(F, cast(Any, function).compile(tuple(map(numba.typeof, example))))
