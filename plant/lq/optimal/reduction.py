"""The coordinates in which agents plan: all estimates, or the few combinations of them that matter.

Beside their own regulators, the known systems' states z enter the cost only through s = Vz, where V spans
P~G, C'P~G, C'C'P~G, ... That span does not depend on the unknown parameter, and its dominant part hardly
grows with N. docs/method.md has the derivation.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from coseed.numerics.arrays import Floats, Ints
from coseed.numerics.linalg import as_float_array, gauss_jordan, invert, long_product, product, solve
from coseed.numerics.riccati.doubling import radius_below
from coseed.numerics.riccati.solve import TOLERANCE, workspace
from coseed.plant.lq.model import Model, Sparse, gather, scatter
from coseed.plant.lq.optimal.planning import PlanningModel
from coseed.plant.lq.optimal.regulators import LocalRegulators, local_regulators
from coseed.plant.lq.optimal.subspace import dominant_span, orthonormal
from coseed.plant.lq.optimal.units import inverse

# Of an unrefined solution. The reduction takes the other half of the error, and balanced units can magnify both.
BALANCED_TOLERANCE = 3e-10
_TOLERANCES = {False: TOLERANCE / 2, True: BALANCED_TOLERANCE}


@dataclass(frozen=True)
class Coordinates:
    """s = Vz, and the known inputs are K~z + cL. V and L have orthonormal rows, in the units they were built in.

    `dynamics` maps (x1, s, u1, c), as a row, to the next s: equation (20). The cost-to-go of the whole
    system is `P0` plus that of the planning model. K~ is the gain of `local`.
    """

    V: Floats
    L: Floats
    dynamics: Floats
    planning: PlanningModel
    P0: Sparse
    local: LocalRegulators
    reduced: bool


Truncations = Callable[[int, bool], Coordinates]


def with_identity(size: int, M: Floats) -> Floats:
    """diag(I, M)"""
    out = np.zeros((size + M.shape[0], size + M.shape[1]))
    out[:size, :size], out[size:, size:] = np.eye(size), M
    return out


def planning_model(
    A: Floats, B: Floats, Q: Floats, R: Floats, offset: Floats, left_out: Floats, tolerance: float
) -> PlanningModel:
    none = np.empty((0, 0))
    fields = (A, B, (Q + Q.T) / 2, (R + R.T) / 2, offset, none, none, left_out, [tolerance])
    return PlanningModel(*map(as_float_array, fields))


def dense_coordinates(model: Model, local: LocalRegulators) -> Coordinates:
    """The whole state and input."""
    A, B, Q, R, offset = (M.toarray() for M in (model.A, model.B, model.Q, model.R, -local.K))
    planning = planning_model(A, B, Q, R, offset, np.zeros(len(A)), TOLERANCE)
    dynamics = as_float_array(sparse.hstack([local.A, model.B]).toarray()[model.d :].T)
    V, L = np.eye(len(planning.A) - model.d), np.eye(len(planning.R) - model.m)
    return Coordinates(V, L, dynamics, planning, sparse.csr_array(model.Q.shape), local, reduced=False)


def _seeds(model: Model, local: LocalRegulators) -> Floats:
    """The directions of z that meet x1 or u1 in the cost."""
    d, m = model.d, model.m
    return as_float_array(np.vstack([local.Q[:d].toarray()[:, d:], local.N[:, :m].toarray()[d:].T]))


def _corrections(model: Model, local: LocalRegulators, V: Floats) -> tuple[Floats, Ints]:
    """A basis of the corrections that are worth their cost, and how many of them each leading part of V needs."""
    d, m = model.d, model.m
    inverses = [(invert(gather(local.R, u, u)), u - m, u - m) for _, _, u in model.by_size(first=1)]
    size = model.B.shape[1] - m
    pulls = np.hstack([local.N[:d, m:].T.toarray(), local.R[m:, :m].toarray(), model.B[d:, m:].T @ V.T])
    L, ranks = orthonormal((scatter((size, size), inverses) @ pulls).T)
    return L, ranks[d + m :]


def _solve_unchecked(M: Floats, X: Floats) -> Floats:
    X = X.copy()
    gauss_jordan(M.copy(), X, np.empty((len(M), 0)))
    return X


def _truncations(model: Model, local: LocalRegulators, V: Floats, balanced: bool) -> Truncations:
    """A function from a number of V's leading rows to the coordinates that keep only those.

    In `balanced` units, which are taken for their accuracy, long sums are made by halves.
    The function's second argument says whether its linear solve is checked, and made again if units misled it.
    """

    def project(left: Floats, M: Sparse, right: Floats) -> Floats:
        half, first = M @ right.T, max(model.d, model.m)
        if not balanced:
            return product(left, half)
        half[:first] = long_product(M[:first].toarray(), right.T)  # system 1's rows are full
        return long_product(left, half)

    L, needed = _corrections(model, local, V)
    T, U = with_identity(model.d, V), with_identity(model.m, L)
    A, B, N = project(T, local.A, T), project(T, model.B, U), project(T, local.N, U)
    Q, R = project(T, local.Q, T), project(U, local.R, U)
    left_out = product(T * T, local.P.diagonal()[:, None])[:, 0]

    def truncation(rank: int, checked: bool) -> Coordinates:
        x, u = slice(model.d + rank), slice(model.m + needed[rank])
        offset = -(solve if checked else _solve_unchecked)(R[u, u], N[x, u].T)
        shifted, cost = A[x, x] + product(B[x, u], offset), Q[x, x] + product(N[x, u], offset)
        planning = planning_model(shifted, B[x, u], cost, R[u, u], offset, left_out[x], _TOLERANCES[balanced])
        dynamics = as_float_array(np.hstack([A[x, x], B[x, u]])[model.d :].T)
        return Coordinates(V[:rank], L[: needed[rank]], dynamics, planning, local.P, local, reduced=True)

    return truncation


def truncations(
    model: Model, local: LocalRegulators, most: int, balanced: bool, cut: float
) -> tuple[int, Truncations] | None:
    """The size of the dominant span, and a function to its truncations. None if it has more than `most` dimensions."""
    V = dominant_span(sparse.csr_array(local.A[model.d :, model.d :].T), _seeds(model, local), most, cut=cut)
    return None if V is None else (len(V), _truncations(model, local, V, balanced))


def with_movable_modes(model: Model, coordinates: Coordinates, delta: float) -> Coordinates:
    """Exempt from the test against `delta` those modes of the known systems that no sample moves.

    These are the modes that the cost does not tie to system 1, and those that nothing drives.
    """
    d, size, local = model.d, len(coordinates.V), coordinates.local
    if delta >= 1:
        return coordinates
    if model.known_costs_are_coupled():  # then they are regulated as one system
        model = replace(model, states=model.states[[0, 1, -1]], inputs=model.inputs[[0, 1, -1]])
        local = local_regulators(model, lambda _: "known")
    C = coordinates.dynamics[d : d + size].T if coordinates.reduced else local.A[d:, d:].toarray()
    if radius_below(as_float_array(C), delta, workspace(len(C), 1)):
        return coordinates
    sizes = np.sqrt(coordinates.planning.left_out[d:]) if coordinates.reduced else inverse(local.state_units[d:])
    per_size = inverse(sizes)
    C = sizes[:, None] * C * per_size
    seen: Floats | None = np.eye(size)
    if not coordinates.reduced:  # a reduction has left out the modes that are not tied
        seen = dominant_span(sparse.csr_array(C.T), _seeds(model, local) * per_size, size)
    assert seen is not None
    drives = np.delete(coordinates.dynamics, slice(d, d + size), axis=0) * sizes
    driven = dominant_span(product(seen, C, seen.T), product(drives, seen.T), size, product)
    assert driven is not None
    modes = product(driven, seen)
    movable, back = with_identity(d, modes * sizes), as_float_array(with_identity(d, modes * per_size).T)
    planning = coordinates.planning._replace(movable=movable, movable_transposed=back)
    return replace(coordinates, planning=planning)
