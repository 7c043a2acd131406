"""Eight numbers of a matrix row at once, for kernels on small matrices.

A compiler vectorises a loop only when it is long. These operations work element by element, without fused
multiplication, so they give the bits of the plain loop on any CPU, whatever the width of its registers.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import reduce
from math import prod

import numpy as np
from llvmlite import ir
from llvmlite.ir import IRBuilder, Value
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.datamodel import DataModelManager
from numba.core.typing import Context, Signature
from numba.extending import intrinsic, models, register_model

from coseed.numerics.arrays import Floats
from coseed.numerics.jit import Intrinsic

WIDTH = 8
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_INDEX, _ALIGNMENT = ir.IntType(64), ir.IntType(32)(8)


class Lanes(types.Type):  # type: ignore[misc]
    """The type of eight numbers in one value, which exists only inside kernels."""

    def __init__(self) -> None:
        super().__init__("Lanes")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: DataModelManager, numba_type: Lanes) -> None:
        super().__init__(manager, numba_type, _VECTOR)


_LANES = Lanes()


def whole_lanes(*shape: int) -> Floats:
    """Zeros with spare columns, so that no lane is cut short or straddles two cache lines."""
    shape = (*shape[:-1], -(-shape[-1] // WIDTH) * WIDTH)
    block = np.zeros(prod(shape) + WIDTH)
    start = -block.ctypes.data // block.itemsize % WIDTH
    return block[start : start + prod(shape)].reshape(shape)


def _broadcast(builder: IRBuilder, value: Value) -> Value:
    empty = ir.VectorType(value.type, WIDTH)(None)
    first = builder.insert_element(empty, value, _INDEX(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(ir.IntType(32), WIDTH)(None))


def _before(builder: IRBuilder, index: Value) -> Value:
    """The mask of the lanes before `index`."""
    return builder.icmp_signed("<", ir.VectorType(_INDEX, WIDTH)(list(range(WIDTH))), _broadcast(builder, index))


def _locate(context: BaseContext, builder: IRBuilder, kind: types.Array, row: Value, start: Value) -> tuple[Value, ...]:
    """The lanes' address, whether all of them lie inside the row, and how much of the row is left."""
    array = context.make_array(kind)(context, builder, row)
    left = builder.sub(builder.extract_value(array.shape, 0), start)
    address = builder.bitcast(builder.gep(array.data, [start]), _VECTOR.as_pointer())
    return address, builder.icmp_signed(">=", left, _INDEX(WIDTH)), left


def _call(builder: IRBuilder, name: str, returns: ir.Type, *arguments: Value) -> Value:
    kind = ir.FunctionType(returns, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _is_row(row: types.Array) -> bool:
    return bool(row.ndim == 1 and row.layout == "C" and row.dtype == types.float64)


@intrinsic  # type: ignore[untyped-decorator]
def load(typing: Context, row: types.Array, start: types.Integer) -> Intrinsic | None:
    """row[start : start + 8], with zeros past the row's end."""

    def generate(context: BaseContext, builder: IRBuilder, signature: Signature, arguments: Sequence[Value]) -> Value:
        address, whole, left = _locate(context, builder, row, *arguments)
        lanes = cgutils.alloca_once(builder, _VECTOR)
        with builder.if_else(whole) as (plain, masked):
            with plain:
                builder.store(builder.load(address, align=8), lanes)
            with masked:
                name, inside = "llvm.masked.load.v8f64.p0", _before(builder, left)
                builder.store(_call(builder, name, _VECTOR, address, _ALIGNMENT, inside, _VECTOR(None)), lanes)
        return builder.load(lanes)

    return (_LANES(row, types.intp), generate) if _is_row(row) else None


@intrinsic  # type: ignore[untyped-decorator]
def store(typing: Context, row: types.Array, start: types.Integer, lanes: Lanes) -> Intrinsic | None:
    """row[start : start + 8] = lanes, up to the row's end."""

    def generate(context: BaseContext, builder: IRBuilder, signature: Signature, arguments: Sequence[Value]) -> None:
        address, whole, left = _locate(context, builder, row, *arguments[:2])
        with builder.if_else(whole) as (plain, singly):
            with plain:
                builder.store(arguments[2], address, align=8)
            with singly, ExitStack() as nested:  # a masked store is slower, and stalls the load that follows it
                first = builder.bitcast(address, _VECTOR.element.as_pointer())
                for lane in map(_INDEX, range(WIDTH - 1)):
                    nested.enter_context(builder.if_then(builder.icmp_signed("<", lane, left)))
                    builder.store(builder.extract_element(arguments[2], lane), builder.gep(first, [lane]))

    return (types.void(row, types.intp, _LANES), generate) if _is_row(row) else None


@intrinsic  # type: ignore[untyped-decorator]
def zeros(typing: Context) -> Intrinsic:
    return _LANES(), lambda *_: _VECTOR(None)


@intrinsic  # type: ignore[untyped-decorator]
def multiply_add(typing: Context, total: Lanes, factor: types.Float | Lanes, lanes: Lanes) -> Intrinsic:
    """total + factor * lanes, where `factor` is one number or eight."""
    each = factor == _LANES

    def generate(context: BaseContext, builder: IRBuilder, signature: Signature, arguments: Sequence[Value]) -> Value:
        factors = arguments[1] if each else _broadcast(builder, arguments[1])
        return builder.fadd(arguments[0], builder.fmul(factors, arguments[2]))

    return _LANES(_LANES, _LANES if each else types.float64, _LANES), generate


@intrinsic  # type: ignore[untyped-decorator]
def splice(typing: Context, low: Lanes, index: types.Integer, value: types.Float, high: Lanes) -> Intrinsic:
    """The lanes of `low` before `index`, then `value`, then those of `high`."""

    def generate(context: BaseContext, builder: IRBuilder, signature: Signature, arguments: Sequence[Value]) -> Value:
        low, index, value, high = arguments
        front = builder.select(_before(builder, index), low, _broadcast(builder, value))
        return builder.select(_before(builder, builder.add(index, _INDEX(1))), front, high)

    return _LANES(_LANES, types.intp, types.float64, _LANES), generate


@intrinsic  # type: ignore[untyped-decorator]
def add_up(typing: Context, lanes: Lanes) -> Intrinsic:
    """The sum of the lanes, from the first to the last."""

    def generate(context: BaseContext, builder: IRBuilder, signature: Signature, arguments: Sequence[Value]) -> Value:
        return reduce(builder.fadd, (builder.extract_element(arguments[0], _INDEX(i)) for i in range(WIDTH)))

    return types.float64(_LANES), generate
