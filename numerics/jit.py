"""Compiling kernels: no fastmath, so that every CPU gives the same bits, and cached on disk.

`bind` and `pinned` make it cheap to call one with the same arrays at every step.
"""

from array import array
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from itertools import count
from types import FunctionType
from typing import NamedTuple, NoReturn, TypeVar, cast

import numba
import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, CompileResult
from numba.core.dispatcher import Dispatcher
from numba.core.pythonapi import _UnboxContext
from numba.core.registry import CPUDispatcher
from numba.core.typing import Context, Signature
from numba.extending import NativeValue, intrinsic, models, register_model, typeof_impl, unbox
from numba.np.arrayobj import populate_array

from coseed.errors import InputError
from coseed.numerics.kernel_cache import CalleeCache, DiskCache, cached

F = TypeVar("F", bound=Callable[..., object])
Intrinsic = tuple[Signature, Callable[..., object]]  # an operation's types, and the function that emits its code
T = TypeVar("T", bound=tuple[object, ...])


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
        self._callee = cached(callee, CalleeCache)  # a type holds only a weak reference
        return types.Dispatcher(callee)


def _compile(function: F, **options: bool) -> F:
    if numba.config.DISABLE_JIT:
        raise InputError("NUMBA_DISABLE_JIT: coseed's kernels cannot run as plain Python. Unset it.")
    common = {"nopython": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    return cast(F, cached(_Kernel(function, targetoptions=common | options), DiskCache))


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


class Order(NamedTuple):
    """A kernel that is still to be compiled for a signature. Calling it does so first."""

    kernel: Dispatcher
    signature: tuple[types.Type, ...]

    @property
    def name(self) -> str:
        return f"{self.kernel.__module__}:{self.kernel.__qualname__}"

    @property
    def is_uncached(self) -> bool:
        """Whether the cache on disk could hold it, and does not."""
        disk, is_loaded = self.kernel._cache, self.signature in self.kernel.overloads
        is_wanted = not is_loaded and isinstance(disk, DiskCache)
        return is_wanted and not disk.holds(self.signature, self.kernel.targetctx.codegen())

    def fill(self) -> Callable[..., object]:
        return cast(Callable[..., object], self.kernel.compile(self.signature))

    def __call__(self, *arguments: object) -> object:
        return self.fill()(*arguments)


_orders: ContextVar[list[Order] | None] = ContextVar("orders", default=None)


@contextmanager
def deferring() -> Iterator[list[Order]]:
    """In this block, `bind` lists the kernels that no cache holds, and leaves them until they are called."""
    token = _orders.set(orders := list[Order]())
    try:
        yield orders
    finally:
        _orders.reset(token)
        DiskCache.has_saved = False


def has_compiled() -> bool:
    """Whether this process has missed a kernel in the cache since it was last `deferring`."""
    return DiskCache.has_saved


def bind(function: F, *example: object) -> F:
    """Compile or load a kernel now, for arguments like `example`, and return a call that skips dispatch.

    The call checks no types, so later arguments must match the example's dtypes, ranks and contiguity.
    """
    order, orders = Order(function, tuple(map(_type_of, example))), _orders.get()
    if orders is None or not order.is_uncached:
        return cast(F, order.fill())
    if order not in orders:
        orders.append(order)
    return cast(F, order)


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
