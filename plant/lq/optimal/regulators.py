"""The known systems' own regulators, equations (11) and (14), and the problem that remains beside them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from coseed.numerics.arrays import Floats
from coseed.numerics.linalg import long_product
from coseed.numerics.riccati.solve import TOLERANCE, Regulators, solve_riccati
from coseed.plant.lq.model import Model, Sparse, gather, scatter
from coseed.plant.lq.optimal.assumptions import violation


@dataclass(frozen=True)
class LocalRegulators:
    """The whole system in terms of v = u - Kx, where K = diag(0, K~) is the known systems' own law.

    P = diag(0, P~) is their own cost-to-go, and A holds their closed loops C. Completing the square leaves
    the cost x'Qx + 2x'Nv + v'Rv, in which a known state appears only in products with x1 and u1.
    `state_units`, `input_sizes` and the largest `error` are those of their `Regulators`, with ones for system 1.
    """

    P: Sparse
    K: Sparse
    A: Sparse
    Q: Sparse
    N: Sparse
    R: Sparse
    state_units: Floats
    input_sizes: Floats
    error: float


def _accurate_for(noise: Floats, found: Regulators) -> Floats:
    """Each P of a stack, but the refined one where its cost tr(P noise) would be off by more than the tolerance."""
    errors, costs = (np.sum(P * noise, axis=(1, 2), keepdims=True) for P in (found.refined_P - found.P, found.P))
    return np.where(abs(errors) <= TOLERANCE * costs, found.P, found.refined_P)


def local_regulators(model: Model, key_of: Callable[[int], str], refined: bool = False) -> LocalRegulators:
    """Solve each known system alone. `key_of` names a system, by its index, in an error.

    With `refined`, a solution that has been refined is used even if the first one was within the tolerance.
    """
    values, gains, error = [], [], 0.0
    state_units, input_sizes = np.ones(model.states[-1]), np.ones(model.inputs[-1])
    for members, x, u in model.by_size(first=1):
        A, B, Q = gather(model.A, x, x), gather(model.B, x, u), gather(model.Q, x, x)
        found = solve_riccati(A, B, Q, gather(model.R, u, u))
        if not found.solved.all():
            i = found.solved.argmin()
            raise violation(key_of(int(members[i])), A[i], B[i], Q[i])
        P, K = (found.refined_P, found.refined_K) if refined else (found.P, found.K)
        if not np.array_equal(P, found.refined_P):
            P = _accurate_for(gather(model.noise, x, x), found)
        values.append((P, x, x))
        gains.append((K, u, x))
        state_units[x], input_sizes[u], error = found.state_units, found.input_sizes, max(error, found.error.max())
    P, K = scatter(model.Q.shape, values), scatter(model.B.shape[::-1], gains)
    A, B, R = model.A + model.B @ K, model.B, model.R
    KR, AP = K.T @ R, A.T @ P
    Q, N = model.Q + KR @ K + AP @ A - P, KR + AP @ B
    A, Q, N, R = map(sparse.csr_array, (A, Q, N, R + B.T @ P @ B))
    return LocalRegulators(P, K, A, Q, N, R, state_units, input_sizes, error)


def resummed(model: Model, local: LocalRegulators) -> LocalRegulators:
    """The same, with less rounding in system 1's corners, which are sums over all known systems.

    The known systems' own blocks of Q and N hold only rounding errors, and are dropped. A basis would spread them
    to the gains between two systems, which are faint until units magnify them.
    """
    d, m = model.d, model.m
    G = sparse.hstack([model.A[:, :d], model.B[:, :m]]).toarray()
    H = long_product(G.T, local.P @ G)

    def cornered(M: Sparse, corner: Floats, opposite: Sparse | None = None) -> Sparse:
        i, j = corner.shape
        return sparse.block_array([[sparse.csr_array(corner), M[:i, j:]], [M[i:, :j], opposite]], format="csr")

    Q = cornered(local.Q, model.Q[:d, :d] + H[:d, :d])
    R = cornered(local.R, model.R[:m, :m] + H[d:, d:], local.R[m:, m:])
    return replace(local, Q=Q, N=cornered(local.N, H[:d, d:]), R=R)
