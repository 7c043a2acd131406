"""The coordinates in which agents plan: all estimates, or the few combinations of them that matter.

Beside their own regulators, the known systems' states z enter the cost only through s = Vz, where V spans
P~G, C'P~G, C'C'P~G, ... That span does not depend on the unknown parameter, and its dominant part hardly
grows with N. docs/method.md has the derivation.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from coseed.plant.lq.doubling import radius_below
from coseed.plant.lq.linalg import invert, plain, product, solve
from coseed.plant.lq.local import Remainder, remainder
from coseed.plant.lq.model import Model, Sparse, gather, scatter
from coseed.plant.lq.planning import Planner, PlanningModel
from coseed.plant.lq.riccati import workspace
from coseed.plant.lq.subspace import dominant_span, orthonormal
from coseed.runtime.arrays import Floats, Ints

GAIN_TOLERANCE = 1e-8
MAX_RANK = 600
_SAFETY = 10  # the error is measured at the true parameter, and samples differ from it


@dataclass(frozen=True)
class Coordinates:
    """s = Vz, and the known inputs are K~z + cL. Both V and L have orthonormal rows.

    `dynamics` maps (x1, s, u1, c), as a row, to the next s: equation (20). The cost-to-go of the whole
    system is `P0` plus that of the planning model.
    """

    V: Floats
    L: Floats
    dynamics: Floats
    planning: PlanningModel
    P0: Sparse
    reduced: bool


def beside(size: int, M: Floats) -> Floats:
    """diag(I, M)"""
    out = np.zeros((size + M.shape[0], size + M.shape[1]))
    out[:size, :size], out[size:, size:] = np.eye(size), M
    return out


def _project(left: Floats, M: Sparse, right: Floats) -> Floats:
    return product(left, M @ right.T)


def _planning(A: Floats, B: Floats, Q: Floats, R: Floats, offset: Floats, left_out: Floats) -> PlanningModel:
    none = np.empty((0, 0))
    return PlanningModel(*map(plain, (A, B, (Q + Q.T) / 2, (R + R.T) / 2, offset, none, none, left_out)))


def dense_coordinates(model: Model, rest: Remainder) -> Coordinates:
    planning = _planning(
        *(M.toarray() for M in (model.A, model.B, model.Q, model.R, -rest.K)), np.zeros(model.states[-1])
    )
    dynamics = plain(sparse.hstack([rest.A, model.B]).toarray()[model.d :].T)
    V, L = np.eye(len(planning.A) - model.d), np.eye(len(planning.R) - model.m)
    return Coordinates(V, L, dynamics, planning, sparse.csr_array(model.Q.shape), reduced=False)


def _seeds(model: Model, rest: Remainder) -> Floats:
    """The directions of z that meet x1 or u1 in the cost."""
    d, m = model.d, model.m
    return plain(sparse.vstack([rest.Q[:d, d:], rest.N[d:, :m].T]).toarray())


def _corrections(model: Model, rest: Remainder, V: Floats) -> tuple[Floats, Ints]:
    """A basis of the corrections that are worth their cost, and how many of them each leading part of V needs."""
    d, m = model.d, model.m
    inverses = [(invert(gather(rest.R, u, u)), u - m, u - m) for _, _, u in model.by_size(first=1)]
    size = model.B.shape[1] - m
    pulls = np.hstack([rest.N[:d, m:].T.toarray(), rest.R[m:, :m].toarray(), model.B[d:, m:].T @ V.T])
    L, ranks = orthonormal((scatter((size, size), inverses) @ pulls).T)
    return L, ranks[d + m :]


def _truncations(model: Model, rest: Remainder, V: Floats) -> Callable[[int], Coordinates]:
    """A function from a number of V's leading rows to the coordinates that keep only those."""
    L, needed = _corrections(model, rest, V)
    T, U = beside(model.d, V), beside(model.m, L)
    A, B, N = _project(T, rest.A, T), _project(T, model.B, U), _project(T, rest.N, U)
    Q, R = _project(T, rest.Q, T), _project(U, rest.R, U)
    left_out = np.sum(T * (rest.P @ T.T).T, axis=1)

    def truncation(rank: int) -> Coordinates:
        x, u = slice(model.d + rank), slice(model.m + needed[rank])
        offset = -solve(R[u, u], N[x, u].T)
        shifted, cost = A[x, x] + product(B[x, u], offset), Q[x, x] + product(N[x, u], offset)
        planning = _planning(shifted, B[x, u], cost, R[u, u], offset, left_out[x])
        dynamics = plain(np.hstack([A[x, x], B[x, u]])[model.d :].T)
        return Coordinates(V[:rank], L[: needed[rank]], dynamics, planning, rest.P, reduced=True)

    return truncation


def _gain(planning: PlanningModel, theta: Floats) -> Floats | None:
    planner = Planner(planning, theta.shape, 1)
    return None if len(planner.adopt(np.zeros(1, np.int64), plain(theta[None]))) else planner.gains[0]


def reduced_coordinates(model: Model, rest: Remainder, theta: Floats, most: int) -> Coordinates | None:
    """The shortest of a few truncations whose gain at `theta` is stable and equals the whole span's.

    None if the span has more than `most` dimensions.
    """
    d, m = model.d, model.m
    V = dominant_span(sparse.csr_array(rest.A[d:, d:].T), _seeds(model, rest), most)
    if V is None:
        return None
    truncation = _truncations(model, rest, V)
    whole = truncation(len(V))
    exact = _gain(whole.planning, theta)
    for rank in sorted({round(share * len(V)) for share in (0.66, 0.72, 0.78, 0.84, 0.92)} - {len(V)}):
        if exact is None:
            break
        cut = truncation(rank)
        if (gain := _gain(cut.planning, theta)) is not None:
            error = exact.copy()  # both bases of the truncation are the first rows of the whole one's
            error[: d + rank, : m + len(cut.L)] -= gain
            if np.sum(error * error) <= (GAIN_TOLERANCE / _SAFETY) ** 2 * min(1, np.sum(exact * exact)):
                return cut
    return whole


def _radius_below(M: Floats, bound: float) -> bool:
    return radius_below(plain(M), bound, workspace(len(M), 1))


def with_movable_modes(model: Model, rest: Remainder, coordinates: Coordinates, delta: float) -> Coordinates:
    """Exempt from the test against `delta` those modes of the known systems that no sample moves.

    These are the modes that the cost does not tie to system 1, and those that nothing drives.
    """
    d, V = model.d, coordinates.V
    if delta >= 1:
        return coordinates
    if model.known_costs_are_coupled():  # then they are regulated as one system
        merged = replace(model, states=model.states[[0, 1, -1]], inputs=model.inputs[[0, 1, -1]])
        rest = remainder(merged, lambda _: "known")
    C = _project(V, rest.A[d:, d:], V)
    if _radius_below(C, delta):
        return coordinates
    seen = np.eye(len(V)) if coordinates.reduced else dominant_span(sparse.csr_array(C.T), _seeds(model, rest), len(V))
    assert seen is not None
    drives = np.delete(coordinates.dynamics, slice(d, d + len(V)), axis=0)
    driven = dominant_span(sparse.csr_array(product(seen, C, seen.T)), product(drives, seen.T), len(V))
    assert driven is not None
    movable = beside(d, product(driven, seen))
    planning = coordinates.planning._replace(movable=movable, movable_transposed=plain(movable.T))
    return replace(coordinates, planning=planning)
