"""Compiled kernels on disk, under a name that changes with any source that they may have been built from."""

import ast
import fcntl
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from hashlib import blake2b
from importlib.util import resolve_name
from pathlib import Path
from pickle import UnpicklingError
from types import FunctionType
from typing import Self

import llvmlite
import numba
import numpy as np
from numba import types
from numba.core.base import BaseContext
from numba.core.caching import CompileResultCacheImpl, FunctionCache, _CacheLocator
from numba.core.codegen import Codegen
from numba.core.compiler import CompileResult
from numba.core.dispatcher import Dispatcher
from numba.core.runtime import rtsys
from numba.core.typing import Signature

# A cache that is full, forbidden or damaged, or whose index names a class that this installation lacks.
_UNUSABLE = (OSError, EOFError, UnpicklingError, ImportError, AttributeError)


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
    """A hash of the compiler's version, of a module's source, and of all that it imports, directly or not.

    Numba's own cache watches one file only, and would serve a kernel built from an outdated callee.
    """
    reached = [module_name]
    for name in reached:
        reached += sorted(other for other in _source(name)[1] if other in sys.modules and other not in reached)
    compiler = f"{numba.__version__} {llvmlite.__version__} {np.__version__}".encode()
    return blake2b(b"\0".join([compiler, *(_source(name)[0] for name in reached)]), digest_size=8).hexdigest()


class _Locator(_CacheLocator):  # type: ignore[misc]
    """A folder named by a kernel's fingerprint and module, and so shared by all installations of the same source."""

    def __init__(self, function: FunctionType, file: str, root: str | Path) -> None:
        self._function, self._py_file, self._root = function, file, root

    def get_cache_path(self) -> str:
        return os.path.join(self._root, "coseed", self.get_source_stamp(), self._function.__module__)

    def get_source_stamp(self) -> str:
        return _fingerprint(self._function.__module__)

    def get_disambiguator(self) -> str:
        return str(self._function.__code__.co_firstlineno)

    @classmethod
    def from_function(cls, function: FunctionType, file: str) -> Self | None:
        """In the user's cache, or else beside the source."""
        users = numba.config.CACHE_DIR or os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        for root in (users, Path(file).with_name("__pycache__")):
            with suppress(OSError):
                locator = cls(function, file, root)
                locator.ensure_cache_path()
                return locator
        return None


class DiskCache(FunctionCache):  # type: ignore[misc]
    """Numba's cache, with a lock for writers, and with no failure that stops a run."""

    has_saved = False

    class _impl_class(CompileResultCacheImpl):  # type: ignore[misc]
        _locator_classes = (_Locator,)

    def load_overload(self, signature: Signature, context: BaseContext) -> CompileResult | None:
        """Numba does not sync its files, so a power cut can leave one cut short. The kernel is then compiled again."""
        rtsys.initialize(context)  # all that loading needs; Numba would spend 0.25 s on setting up its whole compiler
        try:
            return self._load_overload(signature, context)
        except _UNUSABLE:
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Signature, compiled: CompileResult) -> None:
        """Save if there is room. Without the lock, two processes that save one kernel for different types or CPUs
        can pick the same file name, and leave the index pointing at each other's code."""
        DiskCache.has_saved = True
        with suppress(*_UNUSABLE), open(os.path.join(self.cache_path, "lock"), "wb") as lock:
            with suppress(OSError):  # some network file systems have no locks
                fcntl.flock(lock, fcntl.LOCK_EX)
            super().save_overload(signature, compiled)

    def holds(self, signature: tuple[types.Type, ...], codegen: Codegen) -> bool:
        with suppress(*_UNUSABLE):
            return self._index_key(signature, codegen) in self._cache_file._load_index()
        return False


class CalleeCache(DiskCache):
    def _index_key(self, signature: Signature, codegen: Codegen) -> tuple[object, ...]:
        return *super()._index_key(signature, codegen), "callee"


def cached(dispatcher: Dispatcher, kind: type[DiskCache]) -> Dispatcher:
    with suppress(RuntimeError):  # no folder can be written, so each process compiles
        disk = kind(dispatcher.py_func)
        if isinstance(disk._impl.locator, _Locator):  # NUMBA_CACHE_LOCATOR_CLASSES can name one that would go stale
            dispatcher._cache = disk
    return dispatcher
