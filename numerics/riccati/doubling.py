"""Structure-preserving doubling (Chu, Fan and Lin, 2004), unchecked, and the test of a spectral radius.

Both use the first matrices of `work`, up to `SLOTS`.
"""

import numpy as np

from coseed.numerics.arrays import Floats
from coseed.numerics.jit import kernel, short_loops
from coseed.numerics.linalg import add_into, assign, copy_into, gauss_jordan, multiply, squared_norm, transpose_into

# Each doubling squares the closed loop, so this tells a radius of 1 - 1e-12 from 1, and no rounding error
# makes a mode on the unit circle die away.
DOUBLINGS = 46
VANISHED = 1e-17  # the squared norm of a power of the closed loop
SLOTS = 9
S_INVERSE = 3  # the slot in which `by_doubling` leaves the inverse of S = R + B'PB


@kernel
def radius_below(M: Floats, bound: float, work: Floats) -> bool:
    """Whether M's spectral radius is below `bound`: a power's norm proves that it is, its trace that it is not."""
    short_loops()
    size = len(M)
    power, square = work[0][:size], work[1][:size]
    for i in range(size):
        assign(power[i], 1 / bound, M[i])
    for _ in range(DOUBLINGS):
        if squared_norm(power) < 0.99:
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
def by_doubling(
    P: Floats, K: Floats, closed: Floats, A: Floats, B: Floats, Q: Floats, R: Floats, seen: Floats, work: Floats
) -> bool:
    """Double the horizon of the cost-to-go H until `power`, the closed loop over that horizon, has vanished.

    `seen` is zero for the states that the cost never sees. Rounding errors in their P would draw cheap inputs.
    """
    short_loops()
    n, m = len(A), len(R)
    W, WA, WG, At, left, term = work[0][:n], work[1][:n], work[2][:n], work[3][:n], work[4][:n], work[5][:n]
    power, G, H = work[6][:n], work[7][:n], work[8][:n]
    S, Bt, gain, spare = work[0][:m], work[1][:m], work[2][:m], work[S_INVERSE][:m]
    copy_into(S, R)
    transpose_into(Bt, B)
    gauss_jordan(S, Bt, spare)
    multiply(G, B, Bt)
    copy_into(power, A)
    copy_into(H, Q)
    remainder = np.inf
    for _ in range(DOUBLINGS):
        multiply(W, G, H)
        for i in range(n):
            W[i, i] += 1.0
        copy_into(WA, power)
        copy_into(WG, G)
        transpose_into(At, power)
        gauss_jordan(W, WA, WG)
        multiply(left, At, H)
        multiply(term, left, WA)
        add_into(H, term)
        multiply(left, power, WG)
        multiply(term, power, WA)
        copy_into(power, term)
        remainder = squared_norm(power)
        if not VANISHED < remainder < np.inf:
            break
        multiply(term, left, At)
        add_into(G, term)
    if not remainder <= VANISHED:
        return False
    for i in range(n):
        for j in range(n):
            P[i, j] = (H[i, j] + H[j, i]) / 2 if seen[i] and seen[j] else 0.0
    transpose_into(Bt, B)
    multiply(spare, Bt, P)
    multiply(S, spare, B)
    add_into(S, R)
    multiply(gain, spare, A)
    for i in range(m):
        assign(spare[i], 1.0, spare[i][:0])
        spare[i, i] = 1.0
    gauss_jordan(S, gain, spare)
    for i in range(m):
        assign(K[i], -1.0, gain[i])
    multiply(closed, B, K)
    add_into(closed, A)
    return True
