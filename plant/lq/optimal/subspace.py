"""The dominant part of the span of Z, CZ, CCZ, ..., with the same bits on every CPU.

Sets of vectors are held as the rows of a matrix.
"""

import math
from collections.abc import Callable
from operator import matmul

import numpy as np

from coseed.numerics.arrays import Floats, Ints
from coseed.numerics.jit import inline_kernel, kernel
from coseed.numerics.linalg import add_multiple, as_float_array, assign, dot
from coseed.numerics.simd import WIDTH, load, multiply_add, store, whole_lanes, zeros
from coseed.plant.lq.model import Sparse

EXACT = 1e-14  # a cut below which only rounding errors remain
_DEPENDENT = 1e-12
_STRIP = 2 * WIDTH


@inline_kernel
def _project_out(shares: Floats, norms: Floats, strip: Floats, direction: Floats) -> None:
    """Take `direction` out of each column of a strip. Write how much that was, and the squared norm that is left."""
    if strip.shape[1] != _STRIP:  # never, but the compiler then drops the tests for the end of a row
        return
    a = b = left_a = left_b = zeros()
    for i in range(len(strip)):
        row = strip[i]
        a, b = multiply_add(a, direction[i], load(row, 0)), multiply_add(b, direction[i], load(row, WIDTH))
    for i in range(len(strip)):
        row = strip[i]
        x, y = multiply_add(load(row, 0), -direction[i], a), multiply_add(load(row, WIDTH), -direction[i], b)
        store(row, 0, x)
        store(row, WIDTH, y)
        left_a, left_b = multiply_add(left_a, x, x), multiply_add(left_b, y, y)
    for out, first, second in ((shares, a, b), (norms, left_a, left_b)):
        store(out, 0, first)
        store(out, WIDTH, second)


@kernel
def _pivoted_factor(factor: Floats, Z: Floats, cut: float, strips: Floats, norms: Floats, direction: Floats) -> int:
    """Rows F with F'F = Z'Z up to the cut, by Gram-Schmidt on Z's columns, largest first.

    It works on narrow strips of columns, which stay in the cache for a whole step. `norms` starts at zero.
    """
    for i in range(len(Z)):
        for s in range(len(strips)):
            assign(strips[s, i], 1.0, Z[i][s * _STRIP :])
        for j in range(len(norms)):
            norms[j] += Z[i, j] * Z[i, j]
    first = 0.0
    for rank in range(len(factor)):
        pivot, most = 0, norms[0]
        for j in range(len(norms)):
            if norms[j] > most:
                pivot, most = j, norms[j]
        size = math.sqrt(most)
        first = max(first, size)
        if size <= cut * first:
            return rank
        for i in range(len(Z)):
            direction[i] = strips[pivot // _STRIP, i, pivot % _STRIP] / size
        for turn in range(len(strips)):
            s = turn if rank % 2 else len(strips) - 1 - turn  # to and fro, since the last are still in the cache
            _project_out(factor[rank][s * _STRIP :], norms[s * _STRIP :], strips[s], direction)
    return len(factor)


def _compress(Z: Floats, cut: float) -> Floats:
    """Fewer rows with the same Gramian, from the largest to the smallest."""
    if not Z.size:
        return Z[:0]
    rows, columns = Z.shape
    factor, strips = np.empty((min(rows, columns), columns)), whole_lanes(-(-columns // _STRIP), rows, _STRIP)
    return factor[: _pivoted_factor(factor, as_float_array(Z), cut, strips, np.zeros(columns), np.empty(rows))]


@kernel
def _long_dot(x: Floats, y: Floats) -> float:
    """Four running sums, since each addition of a single one waits for the last."""
    a = b = c = d = 0.0
    whole = len(x) - len(x) % 4
    for i in range(0, whole, 4):
        p, q = x[i:], y[i:]
        a, b, c, d = a + p[0] * q[0], b + p[1] * q[1], c + p[2] * q[2], d + p[3] * q[3]
    return a + b + c + d + dot(x[whole:], y[whole:])


@kernel
def _gram_schmidt(rows: Floats, ranks: Ints) -> None:
    for i in range(len(rows)):
        row, rank = rows[i], ranks[i]
        size = math.sqrt(_long_dot(row, row))
        for _ in range(2):  # once is not enough for a row that is nearly dependent
            for k in range(rank):
                add_multiple(row, -_long_dot(row, rows[k]), rows[k])
        left = math.sqrt(_long_dot(row, row))
        if left > _DEPENDENT * size:
            assign(rows[rank], 1 / left, row)
            rank += 1
        ranks[i + 1] = rank


def orthonormal(rows: Floats) -> tuple[Floats, Ints]:
    """An orthonormal basis and `ranks`, such that its first ranks[k] rows span the first k `rows`."""
    basis, ranks = as_float_array(rows).copy(), np.zeros(len(rows) + 1, np.int64)
    _gram_schmidt(basis, ranks)
    return basis[: ranks[-1]].copy(), ranks


def dominant_span(
    C: Sparse, seeds: Floats, most: int, times: Callable[[Sparse, Sparse], Sparse] = matmul, cut: float = EXACT
) -> Floats | None:
    """An orthonormal basis of the span, most important rows first; None if it needs more than `most` rows.

    Squared Smith iteration on the Gramian of (C, seeds), for a stable C. A dense C needs `product` as `times`.
    """
    sizes = np.sqrt(np.sum(seeds * seeds, axis=1, keepdims=True))
    Z = _compress(seeds / np.where(sizes > 0, sizes, 1), cut)
    while Z.size:
        later = times(C, Z.T).T
        if not abs(later).max() > cut * abs(Z[0]).max():
            break
        Z, C = _compress(np.vstack([Z, later]), cut), times(C, C)
        if len(Z) > most:
            return None
    return orthonormal(Z)[0]
