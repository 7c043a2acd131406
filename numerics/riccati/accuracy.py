"""How accurate a solution of the Riccati equation is, both in terms that do not depend on units and in the given ones.

A state's size is the root of its cost-to-go, and an entry of P is judged against the sizes of its two states.
An entry of K is taken per reach of its state, which adds the sizes of what that drives, and judged against its row.
It is also judged as given, against the largest entry, since units can make a faint entry the largest.
The last matrix of `work` holds these sizes, a row for each kind. Its last rows hold the estimate of the error, the
bound on a measured error, and the first-order bound that needs no second opinion.
"""

import math

import numpy as np

from coseed.numerics.arrays import Floats
from coseed.numerics.jit import kernel, short_loops
from coseed.numerics.linalg import add_into, assign, copy_into, multiply, transpose_into
from coseed.numerics.riccati.doubling import DOUBLINGS, S_INVERSE
from coseed.numerics.simd import WIDTH, add_up, load, multiply_add, store, zeros

VECTORS = 15
LEFT_OUT, NATURAL, _COST, SIZE, PER_SIZE, PER_REACH, PER_ROW, INPUT_SIZE, _SPREAD, _PER_GAIN = range(10)
_HELD, ONES, ERROR, BOUND, SURE = range(10, VECTORS)
RESIDUAL = 4  # the slot of `work` that `carry` sums; it uses those before it too
ROUNDING = 2.0**-53
_NEGLIGIBLE = 1e-18  # a cost-to-go against the terms that cancel in it, or a gain against one that cancels its state
_FAINT = 3e-2  # no row of K is judged against less than this share of the strongest
_FADED = 0.5  # the squared norm of a power of the closed loop, after which later ones change no estimate much
_AS_GIVEN = 3e-9  # the most that units may magnify a first-order bound to
_MARGIN = 4  # for Newton's step, whose own rounding errors can cancel some of the error


@kernel
def natural_sizes(A: Floats, Q: Floats, work: Floats) -> None:
    """Each state's squared size before P is known: its weight, or else that of what it drives.

    It stays zero for a state that the cost never sees. P and K are zero there.
    """
    short_loops()
    n, natural = len(A), work[-1, NATURAL]
    for i in range(n):
        natural[i] = abs(Q[i, i]) + work[-1, LEFT_OUT, i]
    spreading = True
    while spreading:
        spreading = False
        for i in range(n):
            if natural[i] == 0:
                natural[i] = moved(A, i, natural)
                spreading |= natural[i] > 0


@kernel
def moved(M: Floats, column: int, costs: Floats) -> float:
    """The cost of the states that a column of A or B moves, without their cross terms."""
    short_loops()
    total = 0.0
    for i in range(len(M)):
        total += M[i, column] * M[i, column] * costs[i]
    return total


@kernel
def measure(P: Floats, K: Floats, A: Floats, B: Floats, R: Floats, work: Floats) -> tuple[float, float]:
    """Note the sizes that P and K give.

    Returns the size of A and of BK together, per reach, and the most by which the given units magnify K's error.
    """
    short_loops()
    sizes = work[-1]
    drift = strongest = farthest = widest = gain = 0.0
    costs, natural = sizes[_COST], sizes[NATURAL]
    for i in range(len(A)):
        costs[i] = abs(P[i, i]) + sizes[LEFT_OUT, i] if natural[i] else 0.0
    for i in range(len(A)):
        driven = moved(A, i, costs)
        reach = driven + costs[i] + natural[i]
        sizes[SIZE, i] = size = math.sqrt(costs[i] + _NEGLIGIBLE * reach)
        sizes[PER_SIZE, i], sizes[PER_REACH, i] = (1 / size, 1 / math.sqrt(reach)) if size else (0.0, 0.0)
        drift = max(drift, driven / reach if size else 0.0)
        farthest = max(farthest, reach)
    farthest = math.sqrt(farthest)
    for i in range(len(R)):
        row = 0.0
        for j in range(len(A)):
            row, gain = max(row, abs(K[i, j]) * sizes[PER_REACH, j]), max(gain, abs(K[i, j]))
        sizes[PER_ROW, i], sizes[INPUT_SIZE, i] = row, math.sqrt(moved(B, i, costs) + R[i, i])
        strongest = max(strongest, row * sizes[INPUT_SIZE, i])
    for i in range(len(R)):
        row = sizes[PER_ROW, i] + (_FAINT * strongest + _NEGLIGIBLE) / sizes[INPUT_SIZE, i]
        sizes[PER_ROW, i], widest = 1 / row, max(widest, row)
        gain = max(gain, _NEGLIGIBLE * farthest / sizes[INPUT_SIZE, i])
    assign(sizes[_PER_GAIN], 1 / gain if gain else 0.0, sizes[ONES])
    return math.sqrt(drift) + strongest, widest * farthest * sizes[_PER_GAIN, 0]


@kernel
def _largest(M: Floats, rows: Floats, columns: Floats, width: int) -> float:
    """The largest size of an entry, times a factor for its row and one for its column. NaN counts as infinite."""
    short_loops()
    most = total = 0.0
    for i in range(len(M)):
        for j in range(width):
            size = abs(M[i, j]) * rows[i] * columns[j]
            most, total = max(most, size), total + size
    return most if total < np.inf else np.inf


@kernel
def relative_change(of_P: Floats, of_K: Floats, work: Floats) -> float:
    """The size of a change, against the P and K that were measured last."""
    short_loops()
    n, sizes = len(of_P), work[-1]
    in_P = _largest(of_P, sizes[PER_SIZE], sizes[PER_SIZE], n)
    in_K = _largest(of_K, sizes[PER_ROW], sizes[PER_REACH], n)
    return max(in_P, in_K, _largest(of_K, sizes[_PER_GAIN], sizes[ONES], n))


@kernel
def carry(closed: Floats, summing: bool, until: float, work: Floats) -> float:
    """How much a residual adds up to in P: about the largest sum over t of |C^t e|², for a state e of size one.

    It is infinite if C is not stable. With `summing`, the residual E becomes the sum of C'^t E C^t, and the answer
    is for its rounding errors, which are only as large as the part of the cost-to-go that P holds.
    Both sums end with a power of C whose squared norm is below `until`.
    """
    short_loops()
    n, size, per_size = len(closed), work[-1, SIZE], work[-1, PER_SIZE]
    power, square, left, term, E = work[0][:n], work[1][:n], work[2][:n], work[3][:n], work[RESIDUAL][:n]
    for i in range(n):
        for j in range(n):
            power[i, j] = size[i] * closed[i, j] * per_size[j]
    spread, weights, steps = work[-1, _SPREAD], work[-1, _HELD if summing else ONES], 1.0
    assign(spread, 1.0, spread[:0])
    for _ in range(DOUBLINGS + 2):
        norm = 0.0
        for column in range(0, n, WIDTH):
            squares = weighted = zeros()
            for i in range(n):
                entries = load(power[i][:n], column)
                square_of = multiply_add(zeros(), entries, entries)
                squares, weighted = multiply_add(squares, 1.0, square_of), multiply_add(weighted, weights[i], square_of)
            store(spread, column, multiply_add(load(spread, column), steps, weighted))
            norm += add_up(squares)
        if not norm < np.inf:
            break
        if norm < until:
            most = 0.0
            for i in range(n):
                most = max(most, spread[i])
            return 1 + most
        if summing:
            transpose_into(square, power)
            multiply(left, square, E)
            multiply(term, left, power)
            add_into(E, term)
        multiply(square, power, power)
        power, square, steps = square, power, 2 * steps
    return np.inf


@kernel
def scale(out: Floats, M: Floats, rows: Floats, columns: Floats, width: int) -> None:
    short_loops()
    for i in range(len(out)):
        for j in range(width):
            out[i, j] = M[i, j] * (rows[i] * columns[j])  # in this order a symmetric matrix stays so


@kernel
def _sum_of_sizes(x: Floats, y: Floats) -> float:
    short_loops()
    total = 0.0
    for i in range(len(x)):
        total += abs(x[i] * y[i])
    return total


@kernel
def _effect_on_gain(B: Floats, R: Floats, terms: float, work: Floats) -> float:
    """A bound on K's relative error for each unit of P's, given the size of the `terms` of the closed loop."""
    short_loops()
    sizes, effects, most = work[-1], work[0, 0][: len(R)], 1.0
    for i in range(len(R)):
        effects[i] = math.sqrt(moved(B, i, sizes[_COST])) * terms + R[i, i] / sizes[PER_ROW, i]
    for i in range(len(R)):
        most = max(most, _sum_of_sizes(effects, work[S_INVERSE, i]) * sizes[PER_ROW, i])
    return most


@kernel
def _terms_of_gain(
    P: Floats, K: Floats, A: Floats, B: Floats, R: Floats, rows: Floats, columns: Floats, work: Floats
) -> float:
    """The largest row sum of |S^-1| (|B'| |P| (|A| + |B| |K|) + |R| |K|), the terms that may cancel in K.

    Each entry counts with a factor for its row and one for its column.
    """
    short_loops()
    n, m, most = len(A), len(R), 0.0
    of_K, of_loop, of_slope = work[0, 0][:m], work[0, 1][:n], work[0, 2][:m]
    for i in range(m):
        of_K[i] = _sum_of_sizes(K[i][:n], columns)
    for i in range(n):
        of_loop[i] = _sum_of_sizes(A[i][:n], columns) + _sum_of_sizes(of_K, B[i])
    for i in range(m):
        of_slope[i] = _sum_of_sizes(of_K, R[i])
    for i in range(n):
        row = _sum_of_sizes(of_loop, P[i])
        for j in range(m):
            of_slope[j] += abs(B[i, j]) * row
    for i in range(m):
        most = max(most, _sum_of_sizes(of_slope, work[S_INVERSE, i]) * rows[i])
    return most


@kernel
def _newton_step(P: Floats, K: Floats, closed: Floats, A: Floats, B: Floats, R: Floats, work: Floats) -> float:
    """How far a step of Newton's method would move P and K, with what rounding may hide from it."""
    short_loops()
    n, m, sizes = len(B), len(R), work[-1]
    E, following, Bt, slope, inverse = work[RESIDUAL][:n], work[1][:n], work[5][:m], work[6][:m], work[7][:m]
    term, half, Kt = work[0], work[2][:m], work[2][:n]
    in_K = _terms_of_gain(P, K, A, B, R, sizes[PER_ROW], sizes[PER_REACH], work)
    in_K = max(in_K, _terms_of_gain(P, K, A, B, R, sizes[_PER_GAIN], sizes[ONES], work))
    for i in range(n):
        sizes[_HELD, i] = min(1.0, _largest(P[i : i + 1], sizes[PER_SIZE, i:], sizes[PER_SIZE], n))
    copy_into(inverse, work[S_INVERSE])
    transpose_into(Bt, B)
    multiply(slope, Bt, following)
    multiply(term[:m], R, K)
    add_into(slope, term)  # RK + B'PC, which is zero for the best gain
    for i in range(n):
        for j in range(m):
            Kt[i, j] = K[j, i]
    multiply(term[:n], Kt, slope)
    add_into(E, term)
    scale(E, E, sizes[PER_SIZE], sizes[PER_SIZE], n)
    carried = carry(closed, True, _FADED, work)
    scale(E, E, sizes[SIZE], sizes[SIZE], n)
    multiply(half, Bt, E)
    multiply(term[:m], half, closed)
    add_into(slope, term)
    multiply(half, inverse, slope)
    return relative_change(E, half, work) + ROUNDING * (carried + in_K)


@kernel
def error_of(P: Floats, K: Floats, closed: Floats, A: Floats, B: Floats, Q: Floats, R: Floats, work: Floats) -> float:
    """An estimate of the relative errors of the P and K that doubling has just left, which errs on the large side.

    A first-order bound is quick, but a thousand times too large for big systems, so Newton's step is asked next.
    """
    short_loops()
    n, sizes = len(A), work[-1]
    terms, magnified = measure(P, K, A, B, R, work)
    in_K, sure = _effect_on_gain(B, R, terms, work), min(sizes[SURE, 0], _AS_GIVEN / max(1.0, magnified))
    At, following, E = work[0][:n], work[1][:n], work[RESIDUAL][:n]
    transpose_into(At, A)
    multiply(following, P, closed)
    multiply(E, At, following)
    for i in range(n):
        for j in range(n):
            E[i, j] += Q[i, j] - P[i, j]
    bound = (_largest(E, sizes[PER_SIZE], sizes[PER_SIZE], n) + ROUNDING) * in_K
    if bound * n <= sure:  # or else the carry is all but sure to spoil it
        bound *= carry(closed, False, _FADED, work)
        if bound <= sure:
            return bound
        multiply(following, P, closed)
    return _MARGIN * _newton_step(P, K, closed, A, B, R, work)
