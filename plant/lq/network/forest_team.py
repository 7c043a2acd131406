"""The optimal team on a forest, run in one pass from the roots down.

Each system has a summary s of what its agent expects of its descendants. Its planning input (u, c) is its subtree's
gain times (x, s), plus its share of its parent's correction c. The next s follows from (x, s, u, c), where x is the
observed state. A system's own model thus serves only for the gain, and for a state that has not arrived.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from coseed.numerics.arrays import Floats, Ints, Mask
from coseed.numerics.jit import bind, inline_kernel, kernel, pinned, short_loops
from coseed.numerics.linalg import assign
from coseed.numerics.riccati.solve import workspace
from coseed.numerics.simd import WIDTH, load, multiply_add, store
from coseed.plant.lq.network.team import NetworkOptimum
from coseed.plant.lq.optimal.assumptions import UnsolvableError, broken_assumption, unsolvable
from coseed.plant.lq.optimal.planning import Planner, PlanningModel, regulator


class Stage(NamedTuple):
    """A system's part of the law. Each matrix maps a row.

    `gain` maps (x, s) to (u, c), and `dynamics` all four to the next (x, s). `share` adds the parent's c to (u, c),
    and `drive` the parent's (x, u) to the next x. An unknown system has zeros for its gain and its [A B].
    """

    gain: Floats
    dynamics: Floats
    share: Floats
    drive: Floats


class Root(NamedTuple):
    """An unknown system, its place in the parameters, its subtree's problem, and the noise of its planning state."""

    system: int
    parameters: slice
    planning: PlanningModel
    noise: Floats


@dataclass(frozen=True)
class ForestPlan:
    """A `TeamPlan`. Equal subtrees share their matrices, and a root's parent is -1.

    `sizes` has each system's numbers of states and inputs. The two costs leave out the unknown systems' parts.
    """

    parents: Ints
    depths: Ints
    sizes: Ints
    stages: Sequence[Stage]
    roots: Sequence[Root]
    system_costs: Floats
    centralized_cost: float

    def optimum(self, parameters: Floats) -> NetworkOptimum:
        costs, centralized = self.system_costs.copy(), self.centralized_cost
        for system, place, planning, noise in self.roots:
            d, key = self.sizes[system, 0], f"system {system + 1}"
            theta = parameters[place].reshape(d, -1)
            found = regulator(planning, theta)
            if not found.solved:
                raise own_fault(key, theta, planning) or unsolvable(key)
            terms = found.refined_P * noise
            costs[system], centralized = terms[:d, :d].sum(), centralized + terms.sum()
        return NetworkOptimum(float(costs.sum()), costs, float(centralized), np.empty((0, 0)))

    def law(self, group: range, replicas: int) -> "ForestLaw":
        return ForestLaw(self, self._seen(group), replicas)

    def law_bytes(self, group: range) -> tuple[int, int]:
        seen = self._seen(group)
        matrices = {id(M): M.size for system in seen for M in self.stages[system]}
        once = sum(matrices.values()) + len(seen) * (len(_Table._fields) + len(Stage._fields))
        each = sum(sum(self.stages[system].dynamics.shape) for system in seen)
        for root in self.roots:
            if root.system in seen:
                gain, dynamics = self.stages[root.system][:2]
                once, each = once + workspace(*gain.shape).size, each + 2 * gain.size + dynamics.size
        return 8 * once, 8 * each

    def _seen(self, group: range) -> Ints:
        seen = np.zeros(len(self.parents), bool)
        for system in group:
            while system >= 0 and not seen[system]:
                seen[system], system = True, self.parents[system]
        return np.flatnonzero(seen)


def own_fault(key: str, theta: Floats, planning: PlanningModel) -> UnsolvableError | None:
    """The error if a system's own modes leave its subtree without a solution."""
    d = len(theta)
    return broken_assumption(key, theta[:, :d], theta[:, d:], planning.Q[:d, :d])


class _Table(NamedTuple):
    """The seen systems. `order` has parents first. `starts` says where each of a stage's matrices begins.

    That is in `matrices`, or for a system that is `learned`, in a replica's own row. The last four say where each
    system begins in a row of states, of inputs, of planning states, and of points (x, s, u, c).
    """

    matrices: Floats
    order: Ints
    parents: Ints
    learned: Mask
    starts: Ints
    states: Ints
    inputs: Ints
    estimates: Ints
    points: Ints


class _Kept(NamedTuple):
    """A row for each replica: the predicted planning states, the unknown systems' matrices, and room for a step."""

    estimates: Floats
    matrices: Floats
    points: Floats


@inline_kernel
def _add_product(out: Floats, x: Floats, flat: Floats) -> None:
    """out += x M, where `flat` begins with M's rows."""
    for column in range(0, len(out), WIDTH):
        total = load(out, column)
        for row in range(np.uint64(len(x))):
            total = multiply_add(total, x[row], load(flat, np.int64(row) * len(out) + column))
        store(out, column, total)


@inline_kernel
def _parts(table: _Table, points: Floats, j: int) -> tuple[Floats, Floats, Floats]:
    """A system's x, u and c."""
    x = table.points[j]
    u = x + table.estimates[j + 1] - table.estimates[j]
    c = u + table.inputs[j + 1] - table.inputs[j]
    return points[x : x + table.states[j + 1] - table.states[j]], points[u:c], points[c : table.points[j + 1]]


@kernel
def _apply(states: Floats, inputs: Floats, table: _Table, kept: _Kept) -> None:
    short_loops()
    for j in table.order:
        starts, parent = table.starts[j], table.parents[j]
        for replica in range(len(kept.points)):
            points, matrices = kept.points[replica], kept.matrices[replica] if table.learned[j] else table.matrices
            estimate = kept.estimates[replica][table.estimates[j] : table.estimates[j + 1]]
            point, n = points[table.points[j] : table.points[j + 1]], len(estimate)
            x, u, _ = _parts(table, points, j)
            assign(point, 1.0, estimate)
            assign(estimate, 1.0, estimate[:0])
            for i in range(len(x)):
                state = states[replica, table.states[j] + i]
                if not math.isnan(state):
                    x[i] = state
            _add_product(point[n:], point[:n], matrices[starts[0] :])
            if parent >= 0:
                its_x, its_u, its_c = _parts(table, points, parent)
                _add_product(point[n:], its_c, matrices[starts[2] :])
                _add_product(estimate[: len(x)], its_x, matrices[starts[3] :])
                _add_product(estimate[: len(x)], its_u, matrices[starts[3] + len(its_x) * len(x) :])
            _add_product(estimate, point, matrices[starts[1] :])
            for i in range(len(u)):
                inputs[replica, table.inputs[j] + i] = u[i]


def _packed(matrices: Sequence[Floats]) -> tuple[Floats, Ints]:
    """The entries of the distinct matrices, and where each matrix begins among them."""
    distinct = {id(M): M.ravel() for M in matrices}
    starts = dict(zip(distinct, np.cumsum([0, *map(len, distinct.values())]), strict=False))
    return np.concatenate([np.empty(0), *distinct.values()]), np.array([starts[id(M)] for M in matrices], np.int64)


class ForestLaw:
    """A `TeamLaw`. While an unknown system has no gain, its descendants run their own regulators."""

    def __init__(self, plan: ForestPlan, seen: Ints, replicas: int) -> None:
        stages = [plan.stages[system] for system in seen]
        learned, starts = np.isin(seen, [root.system for root in plan.roots]), np.empty((len(seen), 4), np.int64)
        packs = []
        for chosen in (~learned, learned):
            entries, firsts = _packed([M for j in np.flatnonzero(chosen) for M in stages[j]])
            starts[chosen] = firsts.reshape(-1, 4)
            packs.append(entries)
        sizes = np.column_stack([plan.sizes[seen], [stage.dynamics.shape[::-1] for stage in stages]])
        bounds = np.cumsum(np.pad(sizes, ((1, 0), (0, 0))), axis=0).T.copy()
        parents = np.where(plan.parents[seen] < 0, -1, np.searchsorted(seen, plan.parents[seen]))
        table = _Table(packs[0], np.argsort(plan.depths[seen], kind="stable"), parents, learned, starts, *bounds)
        estimates, points = (np.zeros((replicas, size)) for size in bounds[2:, -1])
        matrices = np.tile(packs[1], (replicas, 1))
        self.kept = {"estimates": estimates, "matrices": matrices}

        self._roots = []
        for column, root in enumerate(plan.roots):
            if root.system in seen:
                j, (d, m) = np.searchsorted(seen, root.system), plan.sizes[root.system]
                n, k = stages[j].gain.shape
                gain = starts[j, 0] + np.arange(n * k).reshape(n, k)
                theta = starts[j, 1] + np.arange(d)[:, None] + n * np.r_[:d, n : n + m]
                self._roots.append((column, root.parameters, Planner(root.planning, (d, d + m), replicas), gain, theta))
        self._fixed = pinned(table), pinned(_Kept(estimates, matrices, points))
        strided = np.empty((2, 4))[:, ::2]  # so that a caller may pass any view
        self._apply = bind(_apply, strided, strided, *self._fixed)

    def adopt(self, step: int, parameters: Floats, changed: Mask) -> None:
        for column, place, planner, gain, theta in self._roots:
            replicas = np.flatnonzero(changed[:, column] | (step == 1))
            if len(replicas):
                thetas = np.array(parameters[replicas, place], float, order="C").reshape(-1, *theta.shape)
                solved = np.setdiff1d(replicas, planner.adopt(replicas.copy(), thetas), assume_unique=True)
                self.kept["matrices"][solved[:, None, None], gain] = planner.gains[solved]
                self.kept["matrices"][solved[:, None, None], theta] = planner.samples[solved]

    def apply(self, step: int, states: Floats, inputs: Floats) -> None:
        self._apply(states, inputs, *self._fixed)
