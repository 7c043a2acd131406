"""Compiling kernels: no fastmath, so that every CPU gives the same bits, and cached on disk.

`bind` and `pinned` make it cheap to call one with the same arrays at every step.
"""

import ast
import fcntl
import os
import sys
from array import array
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from hashlib import blake2b
from importlib.util import resolve_name
from itertools import count
from pathlib import Path
from pickle import UnpicklingError
from types import FunctionType
from typing import NoReturn, Self, TypeVar, cast

import llvmlite
import numba
import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core.base import BaseContext
from numba.core.caching import CompileResultCacheImpl, FunctionCache, _CacheLocator
from numba.core.codegen import Codegen, JITCodeLibrary
from numba.core.compiler import Compiler, CompileResult
from numba.core.dispatcher import Dispatcher
from numba.core.pythonapi import _UnboxContext
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys
from numba.core.typing import Context, Signature
from numba.extending import NativeValue, intrinsic, models, register_model, typeof_impl, unbox
from numba.np.arrayobj import populate_array

from coseed.errors import InputError

F = TypeVar("F", bound=Callable[..., object])
Intrinsic = tuple[Signature, Callable[..., object]]  # an operation's types, and the function that emits its code
# A cache that is full, forbidden or damaged, or whose index names a class that this installation lacks.
_UNUSABLE = (OSError, EOFError, UnpicklingError, ImportError, AttributeError)
T = TypeVar("T", bound=tuple[object, ...])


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


class _DiskCache(FunctionCache):  # type: ignore[misc]
    """Numba's cache, with a lock for writers, and with no failure that stops a run."""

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
        with suppress(*_UNUSABLE), open(os.path.join(self.cache_path, "lock"), "wb") as lock:
            with suppress(OSError):  # some network file systems have no locks
                fcntl.flock(lock, fcntl.LOCK_EX)
            super().save_overload(signature, compiled)


class _CalleeCache(_DiskCache):
    def _index_key(self, signature: Signature, codegen: Codegen) -> tuple[object, ...]:
        return *super()._index_key(signature, codegen), "callee"


class _CalleeLibrary(JITCodeLibrary):  # type: ignore[misc]
    """Code that is only linked into its callers, which are optimised and turned into machine code as a whole."""

    def _optimize_final_module(self) -> None:
        self._finalized = True
        module = self._get_module_for_linking()  # which keeps it for the callers
        # Of all that the module holds, Numba itself looks up only the slots for the functions' environments.
        slots = (f"{slot}\n" for slot in module.global_variables if slot.name.startswith("_ZN08NumbaEnv"))
        self._final_module = binding.parse_assembly("".join(slots))
        self.enable_object_caching()


class _CalleeCompiler(Compiler):  # type: ignore[misc]
    def compile_extra(self, function: FunctionType) -> CompileResult:
        self.state.library = _CalleeLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


class _Kernel(CPUDispatcher):  # type: ignore[misc]
    """A function with two forms: one that Python calls, and one that other kernels call.

    Numba would give each callee a wrapper for Python and machine code of its own, and take 60% longer to compile.
    """

    @cached_property
    def _numba_type_(self) -> types.Dispatcher:
        options = self.targetoptions | {"no_cpython_wrapper": True}
        callee = CPUDispatcher(self.py_func, targetoptions=options, pipeline_class=_CalleeCompiler)
        self._callee = _cached(callee, _CalleeCache)  # a type holds only a weak reference
        return types.Dispatcher(callee)


def _cached(dispatcher: Dispatcher, kind: type[_DiskCache]) -> Dispatcher:
    with suppress(RuntimeError):  # no folder can be written, so each process compiles
        disk = kind(dispatcher.py_func)
        if isinstance(disk._impl.locator, _Locator):  # NUMBA_CACHE_LOCATOR_CLASSES can name one that would go stale
            dispatcher._cache = disk
    return dispatcher


def _compile(function: F, **options: bool) -> F:
    if numba.config.DISABLE_JIT:
        raise InputError("NUMBA_DISABLE_JIT: coseed's kernels cannot run as plain Python. Unset it.")
    common = {"nopython": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    return cast(F, _cached(_Kernel(function, targetoptions=common | options), _DiskCache))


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
def short_loops(typing: Context) -> Intrinsic:
    """In a kernel, keeps LLVM from unrolling and vectorising, which slows loops of a few turns and the compiler."""
    return numba.types.void(), lambda context, builder, *_: builder.function.attributes.add("optsize")


_ARRAY_TYPES: dict[tuple[object, ...], types.Array] = {}


def _type_of(value: object) -> types.Type:
    """`numba.typeof`, which is slow enough on arrays to take most of the time of building an agent."""
    if isinstance(value, tuple):
        return types.BaseTuple.from_types([_type_of(member) for member in value], type(value))
    if type(value) is not np.ndarray:
        return numba.typeof(value)
    key = value.dtype, value.ndim, value.flags.num
    if key not in _ARRAY_TYPES:
        _ARRAY_TYPES[key] = numba.typeof(value)
    return _ARRAY_TYPES[key]


def bind(function: F, *example: object) -> F:
    """Compile or load a kernel now, for arguments like `example`, and return a call that skips dispatch.

    The call checks no types, so later arguments must match the example's dtypes, ranks and contiguity.
    """
    return cast(F, cast(Dispatcher, function).compile(tuple(map(_type_of, example))))


class _PinnedType(types.NamedTuple):  # type: ignore[misc]
    """To a kernel, the named tuple itself. Only its way in from Python differs."""

    def __init__(self, members: tuple[types.Type, ...], kind: type) -> None:
        super().__init__(members, kind)
        self.name = f"pinned {kind.__name__}{tuple(members)}"


class _Pinned(bytes):
    """The address, shape and strides of each array. `source` keeps the arrays alive."""

    source: tuple[object, ...]
    kind: _PinnedType

    def __reduce_ex__(self, protocol: object) -> NoReturn:
        raise TypeError("pinned arrays cannot be copied or pickled: the copy would work on the original's memory")


register_model(_PinnedType)(models.TupleModel)
typeof_impl.register(_Pinned)(lambda table, context: table.kind)


def _words(members: Iterable[object]) -> Iterator[int]:
    for member in members:
        if isinstance(member, np.ndarray):
            yield from (member.ctypes.data, *member.shape, *member.strides)
        else:
            yield from _words(cast(tuple[object, ...], member))


def pinned(arrays: T) -> T:
    """A named tuple of arrays, or of such tuples, as an argument for kernels only. They still work in place."""
    table = _Pinned(array("q", _words(arrays)))
    table.source, table.kind = arrays, _PinnedType(tuple(map(_type_of, arrays)), type(arrays))
    return cast(T, table)


@unbox(_PinnedType)  # type: ignore[untyped-decorator]
def _unbox(whole: _PinnedType, table: ir.Value, call: _UnboxContext) -> NativeValue:
    """Emit the code that makes the tuple of arrays from the table's words."""
    context, builder = call.context, call.builder
    word = context.get_value_type(types.intp)
    start = builder.bitcast(call.pyapi.bytes_as_string(table), word.as_pointer())
    words = (builder.load(builder.gep(start, [word(index)])) for index in count())

    def build(kind: types.Type) -> ir.Value:
        if isinstance(kind, types.BaseTuple):
            return context.make_tuple(builder, kind, [build(member) for member in kind])
        view, item = context.make_array(kind)(context, builder), context.get_data_type(kind.dtype)
        data = builder.inttoptr(next(words), item.as_pointer())
        shape, strides = ([next(words) for _ in range(kind.ndim)] for _ in range(2))
        populate_array(view, data, shape, strides, context.get_abi_sizeof(item), meminfo=None)
        return view._getvalue()

    return NativeValue(build(whole))
