"""The discrete-time algebraic Riccati equation, by structure-preserving doubling (Chu, Fan and Lin, 2004).

    P = Q + A'PA - A'PB (R + B'PB)^-1 B'PA,    K = -(R + B'PB)^-1 B'PA,    u = Kx.

R must be positive definite. A solution is returned only if A + BK is stable.
"""

from dataclasses import dataclass

import numpy as np

from coseed.plant.lq.lanes import whole_lanes
from coseed.plant.lq.linalg import (
    add_into,
    assign,
    copy_into,
    dot,
    eliminate,
    multiply,
    plain,
    transpose_into,
)
from coseed.runtime.arrays import Floats, Mask
from coseed.runtime.jit import inline_kernel, kernel, short_loops

# Each doubling squares the closed loop, so this tells a radius of 1 - 1e-12 from 1, and no rounding error
# makes a mode on the unit circle die away.
_DOUBLINGS = 46
_SLOTS = 9


def workspace(states: int, inputs: int) -> Floats:
    size = max(states, inputs)
    return whole_lanes(_SLOTS, size, size)


@inline_kernel
def _squared_norm(M: Floats) -> float:
    total = 0.0
    for i in range(len(M)):
        total += dot(M[i][: len(M)], M[i])
    return total


@kernel
def radius_below(M: Floats, bound: float, work: Floats) -> bool:
    """Whether M's spectral radius is below `bound`: a power's norm proves that it is, its trace that it is not."""
    short_loops()
    size = len(M)
    power, square = work[0][:size], work[1][:size]
    for i in range(size):
        assign(power[i], 1 / bound, M[i])
    for _ in range(_DOUBLINGS):
        if _squared_norm(power) < 0.99:
            return True
        trace = 0.0
        for i in range(size):
            trace += power[i, i]
        if not abs(trace) <= size:
            return False
        multiply(square, power, power)
        power, square = square, power
    return False


@kernel
def _double(A: Floats, G: Floats, H: Floats, work: Floats) -> bool:
    """Double the horizon of H's cost-to-go until A, the closed loop over that horizon, has vanished."""
    short_loops()
    n = len(A)
    W, WA, WG, At, left, term = work[0][:n], work[1][:n], work[2][:n], work[3][:n], work[4][:n], work[5][:n]
    for _ in range(_DOUBLINGS):
        multiply(W, G, H)
        for i in range(n):
            W[i, i] += 1.0
        copy_into(WA, A)
        copy_into(WG, G)
        transpose_into(At, A)
        eliminate(W, WA, WG)
        multiply(left, At, H)
        multiply(term, left, WA)
        add_into(H, term)
        multiply(left, A, WG)
        multiply(term, A, WA)
        copy_into(A, term)
        remainder = _squared_norm(A)
        if not 1e-17 < remainder < np.inf:
            return remainder <= 1e-17
        multiply(term, left, At)
        add_into(G, term)
    return False


@kernel
def solve_into(P: Floats, K: Floats, closed: Floats, A: Floats, B: Floats, Q: Floats, R: Floats, work: Floats) -> bool:
    """Write P, K and closed = A + BK. False if doubling fails; otherwise the caller must check `closed`."""
    short_loops()
    n, m = len(A), len(R)
    power, G, H = work[6][:n], work[7][:n], work[8][:n]
    S, Bt, gain, spare = work[0][:m], work[1][:m], work[2][:m], work[3][:m]
    copy_into(S, R)
    transpose_into(Bt, B)
    eliminate(S, Bt, spare)
    multiply(G, B, Bt)
    copy_into(power, A)
    copy_into(H, Q)
    if not _double(power, G, H, work):
        return False
    for i in range(n):
        for j in range(n):
            P[i, j] = (H[i, j] + H[j, i]) / 2
    transpose_into(Bt, B)
    multiply(spare, Bt, P)
    multiply(S, spare, B)
    add_into(S, R)
    multiply(gain, spare, A)
    eliminate(S, gain, spare)
    for i in range(m):
        assign(K[i], -1.0, gain[i])
    multiply(closed, B, K)
    add_into(closed, A)
    return True


@kernel
def _solve_each(
    solved: Mask,
    P: Floats,
    K: Floats,
    closed: Floats,
    A: Floats,
    B: Floats,
    Q: Floats,
    R: Floats,
    work: Floats,
) -> None:
    for i in range(len(solved)):
        converged = solve_into(P[i], K[i], closed[i], A[i], B[i], Q[i], R[i], work)
        solved[i] = converged and radius_below(closed[i], 1.0, work)


@dataclass(slots=True)
class Regulators:
    """For each problem of a stack: whether it has a stabilizing solution and, if so, P, K and A + BK."""

    solved: Mask
    P: Floats
    K: Floats
    closed_loop: Floats


def solve_riccati(A: Floats, B: Floats, Q: Floats, R: Floats) -> Regulators:
    """Solve a stack of problems. A is (count, n, n), B (count, n, m), Q (count, n, n) and R (count, m, m)."""
    count, n, m = B.shape
    if (A.shape, Q.shape, R.shape) != ((count, n, n), (count, n, n), (count, m, m)):
        raise ValueError(f"the shapes {A.shape}, {B.shape}, {Q.shape} and {R.shape} do not fit together")
    out = Regulators(np.empty(count, bool), np.empty(A.shape), np.empty((count, m, n)), np.empty(A.shape))
    _solve_each(out.solved, out.P, out.K, out.closed_loop, plain(A), plain(B), plain(Q), plain(R), workspace(n, m))
    return out
