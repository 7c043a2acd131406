"""Matrices in twice the precision of a double (Dekker, 1971): M[0] + M[1], where M[1] is what M[0] rounds away.

Only sums and products of doubles are used, so the bits are the same on every CPU. A matrix may have spare rows
and columns, and so the kernels are told its size.
"""

from coseed.numerics.arrays import Floats
from coseed.numerics.jit import inline_kernel, kernel, short_loops

_SPLITTER = 2.0**27 + 1
_SMALLEST_PIVOT = 1e-22  # of its diagonal entry; this leaves ten digits


@inline_kernel
def add_times(high: float, low: float, a: float, a_low: float, b: float, b_low: float) -> tuple[float, float]:
    """(high + low) + (a + a_low) (b + b_low)"""
    a1, b1 = _SPLITTER * a - (_SPLITTER * a - a), _SPLITTER * b - (_SPLITTER * b - b)
    a2, b2, product = a - a1, b - b1, a * b
    rest = a1 * b1 - product + a1 * b2 + a2 * b1 + a2 * b2 + (a * b_low + a_low * b)
    total = high + product
    taken = total - high
    rest += (high - (total - taken)) + (product - taken) + low
    high = total + rest
    return high, rest - (high - total)


@kernel
def _add_row(out: Floats, row: int, factor: float, factor_low: float, M: Floats, other: int, columns: int) -> None:
    high, low, b, b_low = out[0, row], out[1, row], M[0, other], M[1, other]
    for j in range(columns):
        high[j], low[j] = add_times(high[j], low[j], factor, factor_low, b[j], b_low[j])


@kernel
def widen(out: Floats, M: Floats, columns: int) -> None:
    """out = M, a matrix of doubles, and zero beyond it."""
    short_loops()
    for i in range(out.shape[1]):
        for j in range(out.shape[2]):
            out[0, i, j], out[1, i, j] = M[i, j] if i < len(M) and j < columns else 0.0, 0.0


@kernel
def add_product(out: Floats, X: Floats, Y: Floats, rows: int, depth: int, columns: int) -> None:
    """out += X'Y"""
    short_loops()
    for i in range(rows):
        for k in range(depth):
            if X[0, k, i]:
                _add_row(out, i, X[0, k, i], X[1, k, i], Y, k, columns)


@kernel
def subtract_solution(out: Floats, S: Floats, X: Floats, size: int, columns: int, diagonal: Floats) -> bool:
    """out -= S^-1 X. Destroys S and X. False unless S is safely positive definite, and so needs no pivoting."""
    short_loops()
    for k in range(size):
        diagonal[k] = abs(S[0, k, k])
    for k in range(size):
        if not S[0, k, k] > _SMALLEST_PIVOT * diagonal[k]:
            return False
        inverse = -1 / S[0, k, k]
        low = inverse * add_times(1.0, 0.0, inverse, 0.0, S[0, k, k], S[1, k, k])[0]
        for i in range(size):
            if i != k and S[0, i, k]:
                factor, factor_low = add_times(0.0, 0.0, inverse, low, S[0, i, k], S[1, i, k])
                _add_row(S, i, factor, factor_low, S, k, size)
                _add_row(X, i, factor, factor_low, X, k, columns)
                S[0, i, k] = S[1, i, k] = 0.0
        S[0, k, k], S[1, k, k] = inverse, low  # later rows are zero in this column, and leave it alone
    for k in range(size):
        _add_row(out, k, S[0, k, k], S[1, k, k], X, k, columns)
    return True
