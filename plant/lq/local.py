"""The known systems' own regulators, equations (11) and (14), and the problem that remains beside them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from coseed.plant.lq.assumptions import violation
from coseed.plant.lq.model import Model, Sparse, gather, scatter
from coseed.plant.lq.riccati import solve_riccati


@dataclass(frozen=True)
class Remainder:
    """The whole system in terms of v = u - Kx, where K = diag(0, K~) is the known systems' own law.

    P = diag(0, P~) is their own cost-to-go, and A holds their closed loops C. Completing the square leaves
    the cost x'Qx + 2x'Nv + v'Rv, in which a known state appears only in products with x1 and u1.
    """

    P: Sparse
    K: Sparse
    A: Sparse
    Q: Sparse
    N: Sparse
    R: Sparse


def remainder(model: Model, key_of: Callable[[int], str]) -> Remainder:
    """Solve each known system alone. `key_of` names a system, by its index, in an error."""
    values, gains = [], []
    for members, x, u in model.by_size(first=1):
        A, B, Q = gather(model.A, x, x), gather(model.B, x, u), gather(model.Q, x, x)
        regulators = solve_riccati(A, B, Q, gather(model.R, u, u))
        for i in np.flatnonzero(~regulators.solved)[:1]:
            raise violation(key_of(int(members[i])), A[i], B[i], Q[i])
        values.append((regulators.P, x, x))
        gains.append((regulators.K, u, x))
    P, K = scatter(model.Q.shape, values), scatter(model.B.shape[::-1], gains)
    A, B, R = model.A + model.B @ K, model.B, model.R
    Q, N = model.Q + K.T @ R @ K + A.T @ P @ A - P, K.T @ R + A.T @ P @ B
    return Remainder(P, K, *map(sparse.csr_array, (A, Q, N, R + B.T @ P @ B)))
