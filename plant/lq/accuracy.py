"""How accurate a solution of the Riccati equation is, in terms that do not depend on units.

A state's size is the root of its cost-to-go, and an entry of P is judged against the sizes of its two states.
An entry of K is taken per reach of its state, which adds the sizes of what that drives, and judged against its row.
The last matrix of `work` holds these sizes, a row for each kind.
"""

import math

import numpy as np

from coseed.plant.lq.doubling import DOUBLINGS, S_INVERSE, VANISHED
from coseed.plant.lq.linalg import add_into, multiply, squared_norm, transpose_into
from coseed.runtime.arrays import Floats
from coseed.runtime.jit import kernel, short_loops

VECTORS = 8
LEFT_OUT, NATURAL, _COST, SIZE, PER_SIZE, PER_REACH, PER_ROW, _PUSH = range(VECTORS)
RESIDUAL = 4  # the slot of `work` that `carry` sums; it uses those before it too
ROUNDING = 2.0**-53
_NEGLIGIBLE = 1e-18  # a cost-to-go against the terms that cancel in it, or a gain against one that cancels its state
_FAINT = 1e-3  # no row of K is judged against less than this share of the strongest


@kernel
def natural_sizes(A: Floats, Q: Floats, work: Floats) -> None:
    """Each state's squared size before P is known: its weight, or else that of what it drives.

    It stays zero for a state that the cost never sees. P and K are zero there, and rounding in them is not judged.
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
def measure(P: Floats, K: Floats, A: Floats, B: Floats, R: Floats, work: Floats) -> float:
    """Note the sizes that P and K give. Returns the size of A and of BK together, per reach."""
    short_loops()
    sizes, drift, strongest = work[-1], 0.0, 0.0
    costs, natural = sizes[_COST], sizes[NATURAL]
    for i in range(len(A)):
        costs[i] = abs(P[i, i]) + sizes[LEFT_OUT, i] if natural[i] else 0.0
    for i in range(len(A)):
        driven = moved(A, i, costs)
        reach = driven + costs[i] + natural[i]
        sizes[SIZE, i] = size = math.sqrt(costs[i] + _NEGLIGIBLE * reach)
        sizes[PER_SIZE, i], sizes[PER_REACH, i] = (1 / size, 1 / math.sqrt(reach)) if size else (0.0, 0.0)
        drift = max(drift, driven / reach if size else 0.0)
    for i in range(len(R)):
        row = 0.0
        for j in range(len(A)):
            row = max(row, abs(K[i, j]) * sizes[PER_REACH, j])
        sizes[PER_ROW, i], sizes[_PUSH, i] = row, math.sqrt(moved(B, i, costs) + R[i, i])
        strongest = max(strongest, row * sizes[_PUSH, i])
    for i in range(len(R)):
        sizes[PER_ROW, i] = 1 / (sizes[PER_ROW, i] + (_FAINT * strongest + _NEGLIGIBLE) / sizes[_PUSH, i])
    return math.sqrt(drift) + strongest


@kernel
def largest(M: Floats, rows: Floats, columns: Floats, width: int) -> float:
    """The largest size of an entry, times a factor for its row and one for its column. NaN counts as infinite."""
    short_loops()
    most = total = 0.0
    for i in range(len(M)):
        for j in range(width):
            size = abs(M[i, j]) * rows[i] * columns[j]
            most, total = max(most, size), total + size
    return most if total < np.inf else np.inf


@kernel
def carry(closed: Floats, summing: bool, work: Floats) -> float:
    """About the sum of |C^t|² over all t, for C in the states' sizes: how much a residual adds up to in P.

    It is infinite if C is not stable. With `summing`, the residual E becomes the sum of C'^t E C^t.
    """
    short_loops()
    n, size, per_size = len(closed), work[-1, SIZE], work[-1, PER_SIZE]
    power, square, left, term, E = work[0][:n], work[1][:n], work[2][:n], work[3][:n], work[RESIDUAL][:n]
    for i in range(n):
        for j in range(n):
            power[i, j] = size[i] * closed[i, j] * per_size[j]
    total = steps = 1.0
    for _ in range(DOUBLINGS + 2):
        norm = squared_norm(power)
        total += steps * norm
        if not (VANISHED if summing else 0.5) < norm < np.inf:
            return total
        if summing:
            transpose_into(square, power)
            multiply(left, square, E)
            multiply(term, left, power)
            add_into(E, term)
        multiply(square, power, power)
        power, square, steps = square, power, 2 * steps
    return np.inf


@kernel
def error_bound(
    P: Floats, K: Floats, closed: Floats, A: Floats, B: Floats, Q: Floats, R: Floats, work: Floats
) -> float:
    """A first-order bound, up to a small factor, on the relative errors of the P and K that doubling has just left."""
    short_loops()
    n, sizes = len(A), work[-1]
    terms, in_K = measure(P, K, A, B, R, work), 0.0
    effects = work[0, 0]
    for i in range(len(R)):
        effects[i] = math.sqrt(moved(B, i, sizes[_COST])) * terms + R[i, i] / sizes[PER_ROW, i]
    for i in range(len(R)):
        row = 0.0
        for j in range(len(R)):
            row += abs(work[S_INVERSE, i, j]) * effects[j]
        in_K = max(in_K, row * sizes[PER_ROW, i])
    At, following, E = work[0][:n], work[1][:n], work[2][:n]
    transpose_into(At, A)
    multiply(following, P, closed)
    multiply(E, At, following)
    for i in range(n):
        for j in range(n):
            E[i, j] += Q[i, j] - P[i, j]
    in_P = (largest(E, sizes[PER_SIZE], sizes[PER_SIZE], n) + ROUNDING) * carry(closed, False, work)
    return in_P * max(1.0, in_K)
