"""The regulator of a system and all its descendants, from those of its children's subtrees.

This is the star's reduction, in which the system leads and each child's subtree follows. A follower is itself held
in its planning coordinates, so no problem is larger than a system and its children's planning states. Those are
balanced: a follower's cost-to-go and the price of its corrections are both I, whatever the study's units.
"""

from collections.abc import Sequence
from operator import matmul
from typing import NamedTuple

import numpy as np
from scipy import sparse

from coseed.numerics.arrays import Floats
from coseed.numerics.linalg import as_float_array, cholesky, invert, long_product, product, solve
from coseed.numerics.riccati.solve import Regulators
from coseed.plant.lq.model import Sparse
from coseed.plant.lq.optimal.planning import PlanningModel
from coseed.plant.lq.optimal.reduction import BALANCED_TOLERANCE, planning_model
from coseed.plant.lq.optimal.subspace import dominant_span, orthonormal
from coseed.plant.lq.optimal.truncation import MAX_RANK
from coseed.plant.lq.optimal.units import FLATTEST, inverse

_DENSE = 128  # states of all followers, up to which a sparse matrix is slower


class System(NamedTuple):
    """A system's rows of [A B] and of diag(Q, R), in the columns of its (x, u) and then its parent's, and its noise."""

    dynamics: Floats
    cost: Floats
    noise: Floats


class Follower(NamedTuple):
    """A subtree under its own regulator, as its parent needs it: y' = `moves` (y, v), and a correction costs v'v.

    `outputs` maps (y, v) to the slope of the next cost-to-go in its first system's state, and to that system's (x, u).
    `entry` maps that system's state to y, and `value` is its corner of the cost-to-go. `inputs` maps v to the
    subtree's planning input, and `noise` is the covariance that a step adds to y.
    """

    moves: Floats
    outputs: Floats
    entry: Floats
    value: Floats
    inputs: Floats
    noise: Floats


class Subtree(NamedTuple):
    """A planning problem on the state (x, s) and the input (u, c).

    `dynamics` maps (x, s, u, c), as a row, to the next (x, s), but for the parent's part. For each child, `shares`
    maps c to a correction of its planning input, and `drives` maps (x, u) to a part of its next state.
    """

    planning: PlanningModel
    dynamics: Floats
    shares: list[Floats]
    drives: list[Floats]
    noise: Floats


def _diagonal(blocks: Sequence[Floats], dense: bool) -> Sparse:
    if not dense:
        return sparse.block_diag(blocks, format="csr")
    whole, row, column = np.zeros((sum(map(len, blocks)), sum(block.shape[1] for block in blocks))), 0, 0
    for block in blocks:
        whole[row : row + len(block), column : column + block.shape[1]] = block
        row, column = row + len(block), column + block.shape[1]
    return whole


def reduced(system: System, children: Sequence[tuple[System, Follower]], cut: float) -> Subtree | None:
    """Keep the directions of the followers' states that the leader's cost sees by more than `cut`, if they are few."""
    d, own = len(system.dynamics), len(system.cost)
    corner, seeds, pulls, entries = system.cost[:, :own], [np.empty((own, 0))], [np.empty((own, 0))], []
    for child, follower in children:
        G = child.dynamics[:, -own:]
        ties = product(np.vstack([G, child.cost[:, -own:]]).T, follower.outputs)
        corner = corner + product(G.T, follower.value, G)
        seeds.append(ties[:, : len(follower.moves)])
        pulls.append(ties[:, len(follower.moves) :])
        entries.append(product(follower.entry, G))
    seed, pull, followers = np.hstack(seeds), np.hstack(pulls), [follower for _, follower in children]
    dense = seed.shape[1] <= _DENSE
    times = product if dense else matmul
    Ct = _diagonal([one.moves[:, : len(one.moves)].T for one in followers], dense)
    V = dominant_span(Ct, seed, MAX_RANK, times, cut)
    if V is None:
        return None
    VB = times(_diagonal([one.moves[:, len(one.moves) :].T for one in followers], dense), V.T).T
    L = orthonormal(np.vstack([pull, VB]))[0]

    n, k = d + len(V), own - d + len(L)
    leader, s, c = np.r_[:d, n : n + own - d], slice(d, n), slice(n + own - d, None)
    moves, cost = np.zeros((n, n + k)), np.zeros((n + k, n + k))
    moves[:d, leader] = system.dynamics[:, :own]
    moves[s, leader] = long_product(V, np.vstack([np.empty((0, own)), *entries]))
    moves[s, s], moves[s, c] = long_product(times(Ct, V.T).T, V.T), long_product(VB, L.T)
    cost[leader, s], cost[leader, c] = long_product(seed, V.T), long_product(pull, L.T)
    cost += cost.T
    cost[leader[:, None], leader], cost[c, c] = corner, np.eye(len(L))

    B, R = moves[:, n:], cost[n:, n:]
    offset = -solve(R, cost[n:, :n])
    A, Q = moves[:, :n] + product(B, offset), cost[:n, :n] + product(cost[:n, n:], offset)
    planning = planning_model(A, B, Q, R, offset, np.repeat([0.0, 1.0], [d, len(V)]), BALANCED_TOLERANCE)
    ends = np.cumsum([len(one.inputs) for one in followers])
    shares = [
        product(L[:, end - len(one.inputs) : end], one.inputs.T) for one, end in zip(followers, ends, strict=True)
    ]
    drives = [child.dynamics[:, -own:].T.copy() for child, _ in children]
    noise = product(V, times(_diagonal([one.noise for one in followers], dense), V.T))
    return Subtree(planning, as_float_array(moves.T), shares, drives, _diagonal([system.noise, noise], True))


def as_follower(system: System, subtree: Subtree, found: Regulators) -> Follower:
    """The solved subtree in balanced units. States that the cost never sees are dropped."""
    planning, P, K, units = subtree.planning, found.refined_P, found.refined_K, found.state_units
    (n, k), d, m = planning.B.shape, len(system.dynamics), len(system.cost) - len(system.dynamics)
    root = cholesky(units[:, None] * (P + np.diag(planning.left_out)) * units + FLATTEST * np.eye(n)).T
    forth, back = root * inverse(units), units[:, None] * invert(root)
    inputs = invert(cholesky(planning.R + product(planning.B.T, P, planning.B)).T)
    point = np.zeros((n + k, n + k))  # from (y, v) to (x, s, u, c)
    point[:n, :n], point[n:, :n], point[n:, n:] = back, product(K, back), inputs
    following = product(subtree.dynamics.T, point)
    outputs = np.vstack([product(P[:d], following), point[:d], point[n : n + m]])
    noise = product(forth, subtree.noise, forth.T)
    return Follower(product(forth, following), outputs, forth[:, :d], P[:d, :d], inputs, noise)
