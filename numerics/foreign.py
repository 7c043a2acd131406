"""Handing a kernel whatever has arrived from outside, without the cost of checking it in Python."""

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core.pythonapi import _UnboxContext
from numba.extending import NativeValue, models, register_model, unbox
from numba.np.arrayobj import populate_array

_C_CONTIGUOUS = 1

binding.add_symbol("coseed_ndarray", id(np.ndarray))
binding.add_symbol("coseed_float64", id(np.dtype(float)))


class _MatrixType(types.Array):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(types.float64, 2, "C", name="foreign matrix")


class _Example:
    _numba_type_ = _MatrixType()


ANY_OBJECT = _Example()
"""As an example for `bind`, it lets that argument be any object. The kernel sees a C-contiguous matrix of floats as it
is, None as a matrix of the shape (0, 0), and all else as one of the shape (0, 1)."""

register_model(_MatrixType)(models.ArrayModel)


@unbox(_MatrixType)  # type: ignore[untyped-decorator]
def _unbox(kind: _MatrixType, value: ir.Value, call: _UnboxContext) -> NativeValue:
    """Emit the code that reads NumPy's PyArrayObject, whose layout is part of its stable binary interface."""
    builder, python, word, integer = call.builder, call.pyapi, ir.IntType(64), ir.IntType(32)
    header, words = ir.ArrayType(ir.IntType(8), object.__basicsize__), word.as_pointer()
    layout = [header, ir.DoubleType().as_pointer(), integer, words, words, python.pyobj, python.pyobj, integer]
    fields = builder.bitcast(value, ir.LiteralStructType(layout).as_pointer())
    view = call.context.make_array(kind)(call.context, builder)

    def fill(data: ir.Value, rows: ir.Value, columns: ir.Value) -> None:
        populate_array(view, data, [rows, columns], [builder.mul(columns, word(8)), word(8)], 8, meminfo=None)

    def is_object(pointer: ir.Value, symbol: str) -> ir.Value:
        return builder.icmp_unsigned("==", pointer, python.get_c_object(symbol))

    fill(layout[1](None), word(0), builder.select(is_object(value, "_Py_NoneStruct"), word(0), word(1)))
    with builder.if_then(is_object(python.get_type(value), "coseed_ndarray")):
        data, rank, shape, _, _, dtype, flags = (
            builder.load(builder.gep(fields, [integer(0), integer(index)])) for index in range(1, len(layout))
        )
        is_matrix = builder.and_(builder.icmp_signed("==", rank, integer(2)), is_object(dtype, "coseed_float64"))
        is_contiguous = builder.icmp_signed("!=", builder.and_(flags, integer(_C_CONTIGUOUS)), integer(0))
        with builder.if_then(builder.and_(is_matrix, is_contiguous)):
            fill(data, builder.load(shape), builder.load(builder.gep(shape, [word(1)])))
    return NativeValue(view._getvalue())
