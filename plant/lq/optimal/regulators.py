"""The known systems' own regulators, equations (11) and (14), and the problem that remains beside them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from coseed.numerics.arrays import Floats
from coseed.numerics.linalg import long_product
from coseed.numerics.riccati.solve import solve_riccati
from coseed.plant.lq.model import Model, Sparse, gather, scatter
from coseed.plant.lq.optimal.assumptions import violation


@dataclass(frozen=True)
class LocalRegulators:
    """The whole system in terms of v = u - Kx, where K = diag(0, K~) is the known systems' own law.

    P = diag(0, P~) is their own cost-to-go, and A holds their closed loops C. Completing the square leaves
    the cost x'Qx + 2x'Nv + v'Rv, in which a known state appears only in products with x1 and u1.
    `per_state`, `push` and the largest `doubt` are those of their `Regulators`, with ones for system 1.
    """

    P: Sparse
    K: Sparse
    A: Sparse
    Q: Sparse
    N: Sparse
    R: Sparse
    per_state: Floats
    push: Floats
    doubt: float


def local_regulators(model: Model, key_of: Callable[[int], str]) -> LocalRegulators:
    """Solve each known system alone. `key_of` names a system, by its index, in an error."""
    values, gains, doubt = [], [], 0.0
    per_state, push = np.ones(model.states[-1]), np.ones(model.inputs[-1])
    for members, x, u in model.by_size(first=1):
        A, B, Q = gather(model.A, x, x), gather(model.B, x, u), gather(model.Q, x, x)
        regulators = solve_riccati(A, B, Q, gather(model.R, u, u))
        for i in np.flatnonzero(~regulators.solved)[:1]:
            raise violation(key_of(int(members[i])), A[i], B[i], Q[i])
        values.append((regulators.P, x, x))
        gains.append((regulators.K, u, x))
        per_state[x], push[u], doubt = regulators.per_state, regulators.push, max(doubt, regulators.doubt.max())
    P, K = scatter(model.Q.shape, values), scatter(model.B.shape[::-1], gains)
    A, B, R = model.A + model.B @ K, model.B, model.R
    Q, N = model.Q + K.T @ R @ K + A.T @ P @ A - P, K.T @ R + A.T @ P @ B
    A, Q, N, R = map(sparse.csr_array, (A, Q, N, R + B.T @ P @ B))
    return LocalRegulators(P, K, A, Q, N, R, per_state, push, doubt)


def resummed(model: Model, local: LocalRegulators) -> LocalRegulators:
    """The remainder with less rounding in system 1's corners, which are sums over all known systems.

    The known systems' own blocks of Q and N hold only rounding errors, and are dropped. A basis would spread them
    to the gains between two systems, which are faint until units magnify them.
    """
    d, m = model.d, model.m
    G = sparse.hstack([model.A[:, :d], model.B[:, :m]]).toarray()
    H = long_product(G.T, local.P @ G)

    def cornered(M: Sparse, corner: Floats, opposite: Sparse | None = None) -> Sparse:
        i, j = corner.shape
        return sparse.block_array([[sparse.csr_array(corner), M[:i, j:]], [M[i:, :j], opposite]], format="csr")

    Q, R = (
        cornered(local.Q, model.Q[:d, :d] + H[:d, :d]),
        cornered(local.R, model.R[:m, :m] + H[d:, d:], local.R[m:, m:]),
    )
    return replace(local, Q=Q, N=cornered(local.N, H[:d, d:]), R=R)
