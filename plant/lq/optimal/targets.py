"""System 1's part of the best steady state, for one model of it. Agents solve this in every episode."""

import math

import numpy as np

from coseed.numerics.arrays import Floats
from coseed.numerics.jit import allocating_kernel
from coseed.numerics.linalg import solve_inplace, transpose_into
from coseed.numerics.matrices import inner

_IMMOVABLE = 1e-20  # the share of a force that moves a steady input, below which the dynamics alone fix that input


@allocating_kernel
def _settle(out: Floats, right: Floats, theta: Floats, cost: Floats) -> bool:
    """Solve Lagrange's conditions for each column of `right`. Each row of `out` gets an (x1, u1), if all are finite."""
    p, d = out.shape[1], len(theta)
    M = np.zeros((p + d, p + d))
    for j in range(p):
        for i in range(p):
            M[i, j] = cost[i, j]
        for i in range(d):
            M[p + i, j] = M[j, p + i] = theta[i, j] - (i == j)
    solve_inplace(M, right, np.empty((p + d, 0)))
    is_found = math.isfinite(inner(right, right))
    if is_found:
        transpose_into(out, right[:p])
    return is_found


@allocating_kernel
def solve_target(target: Floats, theta: Floats, cost: Floats) -> bool:
    """Make the row v times `target` the steady (x1, u1) of least `cost`, which is a form in (x1, u1, v).

    `theta` is [A B], followed by the gains on the first signals. Without a steady state, it only returns False.
    """
    (q, p), d = target.shape, len(theta)
    right = np.zeros((p + d, q))
    for i in range(p):
        for j in range(q):
            right[i, j] = -cost[i, p + j]
    for i in range(d):
        for j in range(theta.shape[1] - p):
            right[p + i, j] = -theta[i, p + j]
    return _settle(target, right, theta, cost)


@allocating_kernel
def solve_moves(moves: Floats, theta: Floats, cost: Floats) -> None:
    """How that steady (x1, u1) follows the multiplier of each input's limits, for `confine`, or 0 if it cannot."""
    m, p = moves.shape
    right = np.zeros((2 * p - m, m))
    for i in range(m):
        right[p - m + i, i] = 1.0
    is_found = _settle(moves, right, theta, cost)
    for i in range(m):
        if not (is_found and moves[i, p - m + i] * cost[p - m + i, p - m + i] > _IMMOVABLE):
            for j in range(p):
                moves[i, j] = 0.0
