"""The dominant part of the span of Z, CZ, CCZ, ..., with the same bits on every CPU.

Sets of vectors are held as the rows of a matrix.
"""

import math
from collections.abc import Callable
from operator import matmul

import numpy as np

from coseed.numerics.arrays import Floats, Ints
from coseed.numerics.jit import kernel
from coseed.numerics.linalg import add_multiple, as_float_array, assign, dot, vecmat
from coseed.plant.lq.model import Sparse

EXACT = 1e-14  # a cut below which only rounding errors remain
_DEPENDENT = 1e-12


@kernel
def _pivoted_factor(factor: Floats, Z: Floats, cut: float, norms: Floats, direction: Floats) -> int:
    """Rows F with F'F = Z'Z up to the cut, by Gram-Schmidt on Z's columns, largest first. Destroys Z."""
    first = 0.0
    for rank in range(len(factor) + 1):
        for j in range(len(norms)):
            norms[j] = 0.0
        for i in range(len(Z)):
            row = Z[i]
            if rank:
                add_multiple(row, -direction[i], factor[rank - 1])
            for j in range(len(norms)):
                norms[j] += row[j] * row[j]
        pivot = 0
        for j in range(len(norms)):
            if norms[j] > norms[pivot]:
                pivot = j
        size = math.sqrt(norms[pivot])
        first = max(first, size)
        if rank == len(factor) or size <= cut * first:
            return rank
        for i in range(len(Z)):
            direction[i] = Z[i, pivot] / size
        vecmat(factor[rank], direction, Z)
    return 0


def _compress(Z: Floats, cut: float) -> Floats:
    """Fewer rows with the same Gramian, from the largest to the smallest."""
    if not Z.size:
        return Z[:0]
    factor = np.empty((min(Z.shape), Z.shape[1]))
    return factor[: _pivoted_factor(factor, as_float_array(Z).copy(), cut, np.empty(Z.shape[1]), np.empty(len(Z)))]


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
