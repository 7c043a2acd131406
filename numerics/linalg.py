"""Dense linear algebra with a fixed order of summation. BLAS and LAPACK give other bits on other CPUs.

The kernels take their sizes from `out` and from the number of rows, so a matrix may have spare columns.
"""

import math
from functools import reduce

import numpy as np

from coseed.numerics.arrays import Floats
from coseed.numerics.jit import allocating_kernel, inline_kernel, kernel, short_loops
from coseed.numerics.simd import WIDTH, Lanes, add_up, load, multiply_add, splice, store, zeros

_DEPTH = 16  # rows of the right factor that are read side by side, few enough for the prefetcher
_BACKWARD_ERROR = 1e-13
_SWEEPS = 1000
_SHORT_SUM = 48


@inline_kernel
def _combine(x: Floats, M: Floats, first: int, stop: int, column: int, total: Lanes) -> Lanes:
    """total + x[first:stop] M[first:stop], for the eight columns from `column`."""
    for k in range(np.uint64(first), np.uint64(stop)):
        total = multiply_add(total, x[k], load(M[k], column))
    return total


@inline_kernel
def vecmat(out: Floats, x: Floats, M: Floats) -> None:
    """out = x M"""
    for column in range(0, len(out), WIDTH):
        store(out, column, _combine(x, M, 0, min(_DEPTH, len(M)), column, zeros()))
    for first in range(_DEPTH, len(M), _DEPTH):
        for column in range(0, len(out), WIDTH):
            store(out, column, _combine(x, M, first, min(first + _DEPTH, len(M)), column, load(out, column)))


@kernel
def multiply(out: Floats, A: Floats, B: Floats) -> None:
    """out = A B"""
    short_loops()
    last = len(out) - 1
    for i in range(0, len(out), 5):
        # Five rows share each load. Where fewer are left, the last is repeated.
        i1, i2, i3, i4 = min(i + 1, last), min(i + 2, last), min(i + 3, last), min(i + 4, last)
        a0, a1, a2, a3, a4 = A[i], A[i1], A[i2], A[i3], A[i4]
        for column in range(0, out.shape[1], WIDTH):
            t0 = t1 = t2 = t3 = t4 = zeros()
            for k in range(len(B)):
                b = load(B[k], column)
                t0, t1, t2 = multiply_add(t0, a0[k], b), multiply_add(t1, a1[k], b), multiply_add(t2, a2[k], b)
                t3, t4 = multiply_add(t3, a3[k], b), multiply_add(t4, a4[k], b)
            store(out[i], column, t0)
            store(out[i1], column, t1)
            store(out[i2], column, t2)
            store(out[i3], column, t3)
            store(out[i4], column, t4)


@inline_kernel
def add_multiple(row: Floats, factor: float, other: Floats) -> None:
    """row += factor * other"""
    for column in range(0, len(row), WIDTH):
        store(row, column, multiply_add(load(row, column), factor, load(other, column)))


@inline_kernel
def assign(row: Floats, factor: float, other: Floats) -> None:
    """row = factor * other, cut or filled with zeros to the length of `row`."""
    for column in range(0, len(row), WIDTH):
        store(row, column, multiply_add(zeros(), factor, load(other, column)))


@inline_kernel
def copy_into(out: Floats, M: Floats) -> None:
    for i in range(len(out)):
        assign(out[i], 1.0, M[i])


@inline_kernel
def add_into(out: Floats, M: Floats) -> None:
    for i in range(len(out)):
        add_multiple(out[i], 1.0, M[i])


@inline_kernel
def transpose_into(out: Floats, M: Floats) -> None:
    for i in range(len(out)):
        for j in range(len(M)):
            out[i, j] = M[j, i]


@inline_kernel
def dot(x: Floats, y: Floats) -> float:
    total = 0.0
    for i in range(len(x)):
        total += x[i] * y[i]
    return total


@kernel
def equal(A: Floats, B: Floats) -> bool:
    short_loops()
    for i in range(len(A)):
        for j in range(A.shape[1]):
            if A[i, j] != B[i, j]:
                return False
    return True


@kernel
def squared_norm(M: Floats) -> float:
    """The squared Frobenius norm of a square matrix."""
    short_loops()
    total = zeros()
    for i in range(len(M)):
        row = M[i][: len(M)]
        for column in range(0, len(M), WIDTH):
            entries = load(row, column)
            total = multiply_add(total, entries, entries)
    return float(add_up(total))


@inline_kernel
def _add_pivots(total: Lanes, factors: Floats, pivots: tuple[Lanes, ...], after: int) -> Lanes:
    for k in range(WIDTH):
        if k > after:
            total = multiply_add(total, factors[k], pivots[k])
    return total


@kernel
def _replay(X: Floats, M: Floats, first: int, first_column: int) -> None:
    """Apply the row operations that M holds for the eight pivots from `first` to X, from a column on."""
    Z, F = X[first:], M[first:]
    for i in range(1, WIDTH):
        for c in range(first_column, X.shape[1], WIDTH):
            store(Z[i], c, _combine(F[i][first:], Z, 0, i, c, load(Z[i], c)))
    for c in range(first_column, X.shape[1], WIDTH):
        half = load(Z[0], c), load(Z[1], c), load(Z[2], c), load(Z[3], c)
        pivots = (*half, load(Z[4], c), load(Z[5], c), load(Z[6], c), load(Z[7], c))
        for i in range(WIDTH):
            factors = F[i][first:]
            store(Z[i], c, _add_pivots(multiply_add(zeros(), factors[i], pivots[i]), factors, pivots, i))
        for row in range(len(X)):
            if not first <= row < first + WIDTH:
                store(X[row], c, _add_pivots(load(X[row], c), M[row][first:], pivots, -1))


@kernel
def gauss_jordan(M: Floats, X: Floats, Y: Floats) -> None:
    """X, Y = M^-1 X, M^-1 Y, unchecked. Destroys M; a singular M leaves NaN. Rows in unequal units mislead the pivots.

    A cleared column keeps its multipliers and its pivot's inverse. Eight pivots are then applied together,
    which writes each row an eighth as often; the few at the end are applied at once.
    """
    short_loops()
    size = len(M)
    for i in range(size):
        pivot, largest = i, abs(M[i, i])
        for row in range(i + 1, size):
            if abs(M[row, i]) > largest:
                pivot, largest = row, abs(M[row, i])
        if pivot != i:
            _swap(M[i], M[pivot])
            _swap(X[i], X[pivot])
            _swap(Y[i], Y[pivot])
        lane = i % WIDTH
        first, inverse = i - lane, 1 / M[i, i]
        pivots, at_once = load(M[i], first), first + WIDTH > size
        for row in range(size):
            if row != i:
                factor, old = -M[row, i] * inverse, load(M[row], first)
                store(M[row], first, splice(old, lane, factor, multiply_add(old, factor, pivots)))
                if at_once:
                    add_multiple(X[row], factor, X[i])
                    add_multiple(Y[row], factor, Y[i])
        store(M[i], first, splice(pivots, lane, inverse, multiply_add(zeros(), inverse, pivots)))
        if at_once:
            assign(X[i], inverse, X[i])
            assign(Y[i], inverse, Y[i])
        elif lane == WIDTH - 1:
            for matrix, column in zip((M, X, Y), (i + 1, 0, 0)):  # noqa: B905
                _replay(matrix, M, first, column)


@inline_kernel
def _swap(row: Floats, other: Floats) -> None:
    for column in range(0, len(row), WIDTH):
        held = load(row, column)
        store(row, column, load(other, column))
        store(other, column, held)


@allocating_kernel
def _row_scales(M: Floats) -> Floats:
    """Factors for M's rows with which, given others for its columns, all rows and columns have equal sums.

    Sinkhorn's iteration. Its limit does not depend on the units in which M is given.
    """
    short_loops()
    size = len(M)
    rows, columns = np.empty(size), np.empty(size)
    for i in range(size):
        rows[i] = 1.0
    for _ in range(_SWEEPS):
        settled = True
        for j in range(size):
            total = 0.0
            for i in range(size):
                total += rows[i] * abs(M[i, j])
            columns[j] = 1 / total
        for i in range(size):
            total = 0.0
            for j in range(size):
                total += abs(M[i, j]) * columns[j]
            settled &= not abs(rows[i] * total - 1) > 0.1 / size
            rows[i] = 1 / total
        if settled:
            break
    return rows


@allocating_kernel
def _symmetric_scales(M: Floats) -> Floats:
    """The factors that give a symmetric M a unit diagonal, and so rid it of units. Empty for any other matrix."""
    short_loops()
    scales = np.empty(len(M))
    for i in range(len(M)):
        scales[i] = 1 / math.sqrt(abs(M[i, i]))
        for j in range(i + 1):
            both = scales[i] * scales[j]
            if not (abs(M[i, j] - M[j, i]) * both <= _BACKWARD_ERROR and abs(M[i, j]) * both <= 2):
                return scales[:0]
    return scales


@kernel
def _solves(M: Floats, X: Floats, right: Floats, scales: Floats) -> bool:
    """Whether each entry of MX - right is small against the terms that it sums (Oettli and Prager, 1964).

    Given `scales` for the rows, each is judged against the largest sum of its column, so that zeros may be inexact.
    """
    short_loops()
    for j in range(right.shape[1]):
        worst = most = 0.0
        for i in range(len(M)):
            residual, terms = -right[i, j], 0.0
            for k in range(len(M)):
                term = M[i, k] * X[k, j]
                residual, terms = residual + term, terms + abs(term)
            if len(scales):
                worst, most = worst + scales[i] * abs(residual), max(most, scales[i] * terms)
            elif not abs(residual) <= _BACKWARD_ERROR * terms:
                return False
        if not worst <= _BACKWARD_ERROR * most:
            return False
    return True


@allocating_kernel
def solve_inplace(M: Floats, X: Floats, Y: Floats) -> None:
    """X, Y = M^-1 X, M^-1 Y, in whatever units. Destroys M; a singular M leaves NaN."""
    short_loops()
    given, first, second = np.empty(M.shape), np.empty(X.shape), np.empty(Y.shape)
    for copy, matrix in ((given, M), (first, X), (second, Y)):
        copy_into(copy, matrix)
    gauss_jordan(M, X, Y)
    scales = _symmetric_scales(given)
    if _solves(given, X, first, scales) and _solves(given, Y, second, scales):
        return
    scales = _row_scales(given)
    for copy, matrix in ((given, M), (first, X), (second, Y)):
        for i in range(len(M)):
            assign(matrix[i], scales[i], copy[i])
    gauss_jordan(M, X, Y)


@kernel
def factor_each(factors: Floats, matrices: Floats) -> None:
    """Write the Cholesky factor of each matrix of a stack into zeros. A vanishing pivot leaves its column zero."""
    for index in range(len(matrices)):
        L, M = factors[index], matrices[index]
        for j in range(len(M)):
            pivot = M[j, j] - dot(L[j][:j], L[j])
            if pivot > 4e-16 * M[j, j]:
                L[j, j] = math.sqrt(pivot)
                for i in range(j + 1, len(M)):
                    L[i, j] = (M[i, j] - dot(L[i][:j], L[j])) / L[j, j]


@allocating_kernel
def _solve_each(matrices: Floats, solutions: Floats, nothing: Floats) -> None:
    for index in range(len(matrices)):
        solve_inplace(matrices[index], solutions[index], nothing)


def as_float_array(M: object) -> Floats:
    """M as the one kind of array that kernels are compiled for."""
    array = np.ascontiguousarray(M, np.float64)
    return array if array.flags.behaved else array.copy()


def product(*factors: Floats) -> Floats:
    """The product of the matrices, from left to right."""

    def times(A: Floats, B: Floats) -> Floats:
        out = np.empty((len(A), B.shape[1]))
        multiply(out, as_float_array(A), as_float_array(B))
        return out

    return reduce(times, factors)


def long_product(A: Floats, B: Floats) -> Floats:
    """A B, summed by halves. In one running sum of N like terms, rounding errors grow as N."""
    half = len(B) // 2
    if half < _SHORT_SUM:
        return product(A, B)
    return long_product(A[:, :half], B[:half]) + long_product(A[:, half:], B[half:])


def solve(M: Floats, X: Floats) -> Floats:
    """M^-1 X, for one pair of matrices or for two stacks."""
    matrices, solutions = (np.array(stack, float, order="C", ndmin=3) for stack in (M, X))
    _solve_each(matrices, solutions, np.empty((M.shape[-1], 0)))
    return solutions.reshape(X.shape)


def invert(M: Floats) -> Floats:
    """The inverse of a matrix, or of each in a stack."""
    return solve(M, np.broadcast_to(np.eye(M.shape[-1]), M.shape))


def cholesky(matrices: Floats) -> Floats:
    """The lower triangular factor of a positive semidefinite matrix, or of each in a stack."""
    stack = as_float_array(matrices).reshape(math.prod(matrices.shape[:-2]), *matrices.shape[-2:])
    factors = np.zeros_like(stack)
    factor_each(factors, stack)
    return factors.reshape(matrices.shape)
