"""Newton's method for the Riccati equation (Hewer, 1971), with P and its residual in twice the precision.

It converges from any P whose gain is stabilizing. No step of it depends on units, since none has a pivot to choose.
"""

import math

import numpy as np

from coseed.numerics.arrays import Floats
from coseed.numerics.jit import kernel, short_loops
from coseed.numerics.linalg import copy_into, dot, transpose_into
from coseed.numerics.riccati import accuracy
from coseed.numerics.riccati.accuracy import BOUND, NATURAL, PER_SIZE, RESIDUAL, SIZE, scale
from coseed.numerics.riccati.doubling import VANISHED, by_doubling
from coseed.numerics.riccati.twofold import add_product, add_times, subtract_solution, widen

SLOTS = 23
REFINED_P, REFINED_K = 6, 18  # the slots in which `refine` leaves its limit
_CONVERGED = 1e-11
_STEPS = 100
_PATIENCE = 12  # steps without a smaller change than all before


@kernel
def balanced_start(P: Floats, A: Floats, B: Floats, Q: Floats, R: Floats, least_price: float, work: Floats) -> bool:
    """Write the P of an easier problem: in natural sizes, and with no input that is next to free."""
    short_loops()
    n, m, natural = len(A), len(R), work[-1, NATURAL]
    A1, B1, Q1, R1, K, closed = work[9][:n], work[10][:n], work[11][:n], work[12][:m], work[13][:m], work[14][:n]
    size, per_size, per_input = work[-1, SIZE], work[-1, PER_SIZE], work[15, 0]
    for i in range(n):
        size[i] = math.sqrt(natural[i])
        per_size[i] = 1 / size[i] if size[i] else 0.0
    for i in range(m):
        per_input[i] = 1 / math.sqrt(R[i, i] + least_price * accuracy.moved(B, i, natural))
    scale(A1, A, size, per_size, n)
    scale(B1, B, size, per_input, m)
    scale(Q1, Q, per_size, per_size, n)
    scale(R1, R, per_input, per_input, m)
    for i in range(m):
        R1[i, i] = 1.0
    found = by_doubling(P, K, closed, A1, B1, Q1, R1, natural, work)
    scale(P, P, size, size, n)
    return found


@kernel
def _subtract(out: Floats, M: Floats, other: Floats, width: int) -> None:
    short_loops()
    for i in range(len(out)):
        for j in range(width):
            out[i, j] = M[i, j] - other[i, j]


@kernel
def _is_within_bound(P: Floats, K: Floats, work: Floats) -> bool:
    """Whether P and K are as near to the limit as the bound asks: entry by entry, and K also in Frobenius norm."""
    short_loops()
    n, m, bound = len(P), len(K), work[-1, BOUND, 0]
    in_P, in_K, gain = work[0][:n], work[1][:m], work[REFINED_K]
    _subtract(in_P, work[REFINED_P], P, n)
    _subtract(in_K, gain, K, n)
    excess = 0.0
    for i in range(m):
        excess += dot(in_K[i][:n], in_K[i]) - bound * bound * dot(gain[i][:n], gain[i])
    return bool(excess <= 0 and accuracy.relative_change(in_P, in_K, work) <= bound)


@kernel
def refine(
    P: Floats,
    K: Floats,
    closed: Floats,
    A: Floats,
    B: Floats,
    Q: Floats,
    R: Floats,
    start: Floats,
    found: bool,
    work: Floats,
) -> bool:
    """Iterate from the cost-to-go `start`, and write the limit, unless the P and K that were `found` are accurate."""
    short_loops()
    n, m, sizes = len(A), len(R), work[-1]
    size, per_size, E, before = sizes[SIZE], sizes[PER_SIZE], work[RESIDUAL][:n], work[5][:m]
    value, loop, inputs, PA, PB = work[REFINED_P:8], work[8:10], work[10:12], work[12:14], work[14:16]
    S, gain, residual = work[16:18], work[REFINED_K:20], work[20:22]
    term, none, least, waited = work[0][:n], A[:0], np.inf, 0
    widen(value, start, n)
    for step in range(_STEPS):
        widen(loop, A, n)
        widen(inputs, B, m)
        widen(S, R, m)
        for zero in (PA, PB, gain, residual):
            widen(zero, none, n)
        add_product(PA, value, loop, n, n, n)
        add_product(PB, value, inputs, n, n, m)
        add_product(S, inputs, PB, m, n, m)
        add_product(residual, inputs, PA, m, n, n)  # B'PA for now
        if not subtract_solution(gain, S, residual, m, n, work[0, 0]):
            return False
        transpose_into(inputs[0][:m], B)
        add_product(loop, inputs, gain, n, m, n)
        widen(residual, Q, n)
        add_product(residual, PA, loop, n, n, n)

        accuracy.measure(value[0], gain[0], A, B, R, work)
        for i in range(n):
            for j in range(n):
                entry = add_times(residual[0, i, j], residual[1, i, j], -1.0, 0.0, value[0, i, j], value[1, i, j])[0]
                E[i, j] = per_size[i] * entry * per_size[j]
        if not accuracy.carry(loop[0][:n], True, VANISHED, work) < np.inf:
            return False
        for i in range(n):
            for j in range(n):
                term[i, j] = entry = (E[i, j] + E[j, i]) / 2 * (size[i] * size[j])
                value[0, i, j], value[1, i, j] = add_times(value[0, i, j], value[1, i, j], 1.0, 0.0, entry, 0.0)

        _subtract(before, gain[0], before, n)
        change = accuracy.relative_change(term, before, work) if step else np.inf
        if change <= _CONVERGED:
            if not (found and _is_within_bound(P, K, work)):
                for out, M in ((P, value), (K, gain), (closed, loop)):
                    copy_into(out, M[0])
            return True
        least, waited = (change, 0) if change < least else (least, waited + 1)
        if waited > _PATIENCE:
            break
        copy_into(before, gain[0])
    return False
