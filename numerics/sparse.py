"""Sparse matrices in the form that kernels take, so that an actor need not import SciPy."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from coseed.numerics.arrays import Floats
from coseed.numerics.jit import inline_kernel
from coseed.numerics.simd import Lanes, load, multiply_add, zeros

if TYPE_CHECKING:
    from scipy.sparse import sparray


class Rows(NamedTuple):
    """Compressed sparse rows. The indices are unsigned, which spares kernels the test for negative ones."""

    starts: NDArray[np.uint32]
    columns: NDArray[np.uint32]
    values: Floats


def rows_of(matrix: "sparray") -> Rows:
    """A copy of a SciPy matrix, without zeros or repeated entries."""
    csr = matrix.tocsr(copy=True)
    csr.sum_duplicates()
    csr.eliminate_zeros()
    return Rows(csr.indptr.astype(np.uint32), csr.indices.astype(np.uint32), csr.data.astype(float))


def diagonal_block(M: Rows, rows: slice, first_column: int) -> Rows:
    """Some rows of a block-diagonal matrix, whose block begins at `first_column`."""
    first, stop = M.starts[rows.start], M.starts[rows.stop]
    columns = M.columns[first:stop] - np.uint32(first_column)
    return Rows(M.starts[rows.start : rows.stop + 1] - first, columns, M.values[first:stop].copy())


@inline_kernel
def row_times(M: Rows, row: int, x: Floats) -> float:
    """M[row] x"""
    total = 0.0
    for entry in range(M.starts[np.uint64(row)], M.starts[np.uint64(row + 1)]):
        total += M.values[entry] * x[M.columns[entry]]
    return total


@inline_kernel
def row_times_lanes(M: Rows, row: int, X: Floats) -> Lanes:
    """`row_times` for the first eight columns of X at once."""
    total: Lanes = zeros()
    for entry in range(M.starts[np.uint64(row)], M.starts[np.uint64(row + 1)]):
        total = multiply_add(total, M.values[entry], load(X[M.columns[entry]], 0))
    return total
