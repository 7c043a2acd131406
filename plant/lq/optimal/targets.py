"""System 1's part of the best steady state, for one model of it. Agents solve this in every episode."""

import math

import numpy as np

from coseed.numerics.arrays import Floats
from coseed.numerics.jit import allocating_kernel
from coseed.numerics.linalg import solve_inplace, transpose_into
from coseed.numerics.matrices import inner


@allocating_kernel
def solve_target(target: Floats, theta: Floats, cost: Floats) -> bool:
    """Make the row v times `target` the steady (x1, u1) of least `cost`, which is a form in (x1, u1, v).

    `theta` is [A B], followed by the gains on the first signals. Without a steady state, it only returns False.
    """
    (q, p), d = target.shape, len(theta)
    M, right = np.zeros((p + d, p + d)), np.zeros((p + d, q))
    for i in range(p):
        for j in range(p):
            M[i, j] = cost[i, j]
        for j in range(q):
            right[i, j] = -cost[i, p + j]
    for i in range(d):
        for j in range(p):
            M[p + i, j] = M[j, p + i] = theta[i, j] - (i == j)
        for j in range(theta.shape[1] - p):
            right[p + i, j] = -theta[i, p + j]
    solve_inplace(M, right, np.empty((p + d, 0)))
    is_found = math.isfinite(inner(right, right))
    if is_found:
        transpose_into(target, right[:p])
    return is_found
