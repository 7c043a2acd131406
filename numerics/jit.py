"""Compiling kernels: no fastmath, so that every CPU gives the same bits, and cached on disk."""

import ast
import fcntl
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache, partial
from hashlib import blake2b
from importlib.util import resolve_name
from pathlib import Path
from pickle import UnpicklingError
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.extending import intrinsic

from coseed.errors import InputError
from coseed.numerics.pinning import pinned as pinned  # by way of this module, it is in every kernel's fingerprint

F = TypeVar("F", bound=Callable[..., Any])
_UNUSABLE = (OSError, EOFError, UnpicklingError)  # a cache that is full, forbidden or damaged


def _imports(statements: Iterable[ast.AST], package: str | None) -> Iterator[str]:
    """The dotted names that a module's top level imports. A kernel can reach no others."""
    for node in statements:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            origin = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{origin}.{alias.name}" for alias in node.names)
        elif not isinstance(node, ast.FunctionDef | ast.expr):
            yield from _imports(ast.iter_child_nodes(node), package)


@cache
def _source(module_name: str) -> tuple[bytes, set[str]]:
    """A module's text, and the modules that it has imported from coseed or from its own package."""
    module = sys.modules[module_name]
    text = Path(module.__file__).read_bytes() if module.__file__ else b""
    names = _imports(ast.parse(text).body, module.__package__)
    ours = [name for name in names if name.partition(".")[0] in ("coseed", module_name.partition(".")[0])]
    return text, {name if name in sys.modules else name.rpartition(".")[0] for name in ours}


@cache
def _fingerprint(module_name: str) -> str:
    """A hash of a module's source and of all that it imports, directly or not.

    Numba's own cache watches one file only, and would serve a kernel built from an outdated callee.
    """
    reached = [module_name]
    for name in reached:
        reached += sorted(other for other in _source(name)[1] if other in sys.modules and other not in reached)
    return blake2b(b"".join(_source(name)[0] for name in reached), digest_size=8).hexdigest()


def _cache_on_disk(dispatcher: Any) -> None:
    """Under the fingerprint, in the user's cache or else beside the source. Failing both, each process compiles."""
    function, chosen = dispatcher.py_func, numba.config.CACHE_DIR
    users = chosen or os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    for root in (users, Path(function.__code__.co_filename).with_name("__pycache__")):
        numba.config.CACHE_DIR = folder = os.path.join(root, "coseed", _fingerprint(function.__module__))
        try:
            disk = FunctionCache(function)
        except RuntimeError:
            continue
        finally:
            numba.config.CACHE_DIR = chosen
        if disk.cache_path.startswith(folder):  # Numba's own second choices know nothing of the fingerprint
            disk.save_overload = partial(_save_alone, disk.save_overload, disk.cache_path)
            disk.load_overload = partial(_load_or_forget, disk.load_overload, disk.flush)
            dispatcher._cache = disk
            return


def _compile(function: F, **options: bool) -> F:
    if numba.config.DISABLE_JIT:
        raise InputError("NUMBA_DISABLE_JIT: coseed's kernels cannot run as plain Python. Unset it.")
    dispatcher = numba.njit(error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    _cache_on_disk(dispatcher)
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
