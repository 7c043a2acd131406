"""Handing a kernel the same arrays at every step, without the cost of inspecting each of them every time."""

from array import array
from collections.abc import Iterable, Iterator
from itertools import count
from typing import NoReturn, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.pythonapi import _UnboxContext
from numba.extending import NativeValue, models, register_model, typeof_impl, unbox
from numba.np.arrayobj import populate_array

T = TypeVar("T", bound=tuple[object, ...])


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
    table.source, table.kind = arrays, _PinnedType(tuple(map(numba.typeof, arrays)), type(arrays))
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
