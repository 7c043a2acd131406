"""Planning for chains and trees of many systems, from the leaves up.

Time and memory grow with the number of distinct subtrees. A plan is taken only if a second one, which is cut finer
and rounds otherwise, has the same costs and gives every agent the same inputs.
"""

from collections.abc import Hashable, Sequence
from itertools import chain, groupby, pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from coseed.errors import InputError
from coseed.numerics.arrays import Floats, Ints
from coseed.plant.lq.model import Model, Sparse
from coseed.plant.lq.network.forest_team import ForestPlan, Root, Stage, own_fault
from coseed.plant.lq.network.graph import Graph
from coseed.plant.lq.network.model import Network
from coseed.plant.lq.network.subtree import Follower, Subtree, System, as_follower, reduced
from coseed.plant.lq.optimal.assumptions import UnsolvableError
from coseed.plant.lq.optimal.planning import regulator
from coseed.plant.lq.optimal.units import inverse, quasi_random

_ATTEMPTS = ((1e-11, 1.0), (1e-12, 1.1), (1e-13, 1.3), (1e-14, 1.7))  # a cut, and a factor for the cost
_TOLERANCE = 2e-9  # a fifth of what is promised, since it is read at the nominal parameters and a few states only
_STEPS, _PROBES = 6, 4  # of the comparison
_FAINT = 1e-6  # no input or cost is judged against less than this share of the largest
_MOST_ENTRIES = 2**26  # of a plan's matrices, which is 512 MiB
_DEEPEST = 5_000  # systems in a row; an agent works out the inputs of all before it
_NONE = np.empty((0, 0))


def forest_plan(network: Network, nominal_parameters: Floats) -> ForestPlan | None:
    """The plan, if the network is a forest and its reduction is accurate at these parameters.

    That needs links without delay, dynamics and costs that tie only a parent to its child, and no unknown system but
    roots. Raises UnsolvableError if a known system plainly has no stabilizing law.
    """
    model, (parents, depths) = network.model, _ancestry(network.graph)
    if depths.min() < 0 or any(depths[hidden.system] for hidden in network.unknown):
        return None
    if depths.max() >= _DEEPEST:
        raise InputError(
            f"system.links: {depths.max() + 1:,} systems are in a row, and the limit is {_DEEPEST:,}. Use fewer."
        )
    if not (systems := _systems(model, parents)):
        return None
    coarse = None
    for cut, factor in _ATTEMPTS:
        plan = _plan(network, parents, depths, systems, cut, factor)
        if plan is None or (response := _response(plan, model, nominal_parameters)) is None:
            break
        values, sizes = response
        if coarse and (abs(values - coarse[1]) <= _TOLERANCE * sizes).all():
            return coarse[0]
        coarse = plan, values
    return None


def _ancestry(graph: Graph) -> tuple[Ints, Ints]:
    """Each system's parent and depth. Some depths are -1 unless the links are a forest and have no delay."""
    sources, targets, delays = graph.links.T
    parents, depths = np.full((2, graph.systems), -1)
    parents[targets] = sources
    if not delays.any() and len(np.unique(targets)) == len(targets):
        children, level, depth = _children(parents), np.flatnonzero(parents < 0).tolist(), 0
        while level:
            depths[level] = depth
            level, depth = [child for system in level for child in children[system]], depth + 1
    return parents, depths


def _children(parents: Ints) -> list[list[int]]:
    children: list[list[int]] = [[] for _ in parents]
    for child in np.flatnonzero(parents >= 0).tolist():
        children[parents[child]].append(child)
    return children


def _systems(model: Model, parents: Ints) -> list[System] | None:
    """Each system's dense blocks. None if the dynamics or the cost tie any others than a parent and its child."""
    d, m = np.diff(model.states), np.diff(model.inputs)
    of_x, of_u = (np.repeat(np.arange(model.systems), sizes) for sizes in (d, m))
    owners = np.concatenate([of_x, of_u])
    places = np.concatenate(
        [np.arange(len(of_x)) - model.states[of_x], np.arange(len(of_u)) - model.inputs[of_u] + d[of_u]]
    )
    widths = d + m + np.where(parents < 0, 0, (d + m)[parents])

    def blocks(M: Sparse, heights: Ints, widths: Ints, symmetric: bool) -> list[Floats] | None:
        row, column, value = sparse.find(M)
        system, other = owners[row], owners[column]
        kept = (other == system) | (other == parents[system])
        if not (kept | symmetric & (system == parents[other])).all():
            return None
        starts = np.cumsum([0, *(heights * widths)])
        at = starts[system] + places[row] * widths[system] + places[column] + (other != system) * (d + m)[system]
        flat = np.zeros(starts[-1])
        flat[at[kept]] = value[kept]
        return [
            flat[start:stop].reshape(-1, width) for (start, stop), width in zip(pairwise(starts), widths, strict=True)
        ]

    dynamics = blocks(sparse.hstack([model.A, model.B]), d, widths, symmetric=False)
    cost = blocks(sparse.block_diag([model.Q, model.R]), d + m, widths, symmetric=True)
    noise = blocks(model.noise, d, d, symmetric=False)
    return list(map(System, dynamics, cost, noise)) if dynamics and cost and noise else None


def _plan(
    network: Network, parents: Ints, depths: Ints, systems: Sequence[System], cut: float, factor: float
) -> ForestPlan | None:
    """None if it grows too large, or a subtree has no solution. The `factor` changes nothing but the rounding."""
    children, count = _children(parents), len(systems)
    unknown = {hidden.system: index for index, hidden in enumerate(network.unknown)}
    scaled = [System(dynamics, cost * factor, noise / factor) for dynamics, cost, noise in systems]
    waiting: dict[int, Follower] = {}
    stages: dict[int, Stage] = {}
    roots, costs, centralized, entries = {}, np.zeros(count), 0.0, 0
    for _, level in groupby(np.argsort(-depths, kind="stable").tolist(), depths.__getitem__):
        distinct: dict[Hashable, _Solution] = {}
        below, waiting = waiting, {}  # which keeps them alive, and so their ids distinct
        for j in level:
            followers = [(scaled[child], below[child]) for child in children[j]]
            ties = ((M.tobytes() for M in child[:2]) for child, _ in followers)
            own = (M[:, : len(systems[j].cost)].tobytes() for M in systems[j])
            key = unknown.get(j), *own, *chain(*ties), *(id(follower) for _, follower in followers)
            if key not in distinct:
                new = _solve(j, scaled[j], followers, cut, j in unknown)
                if not new or entries > _MOST_ENTRIES:
                    return None
                distinct[key] = new
                entries += sum(M.size for M in (new.gain, new.subtree.dynamics, *new.subtree.shares))
            solution = distinct[key]
            subtree, costs[j], centralized = solution.subtree, solution.cost, centralized + solution.centralized
            stages[j] = Stage(solution.gain, subtree.dynamics, _NONE, _NONE)
            for child, share, drive in zip(children[j], subtree.shares, subtree.drives, strict=True):
                stages[child] = stages[child]._replace(share=share, drive=drive)
            if solution.follower:
                waiting[j] = solution.follower
            else:
                index = unknown[j]
                roots[index] = Root(j, slice(*network.bounds[index : index + 2]), subtree.planning, subtree.noise)
    sizes = np.column_stack([np.diff(network.model.states), np.diff(network.model.inputs)])
    ordered = [stages[j] for j in range(count)], [roots[index] for index in range(len(roots))]
    return ForestPlan(parents, depths, sizes, *ordered, costs, centralized)


class _Solution(NamedTuple):
    """A subtree's gain, its own noise's cost, and what it adds to the centralized cost. Zeros if it is unknown."""

    subtree: Subtree
    gain: Floats
    cost: float
    centralized: float
    follower: Follower | None


def _solve(
    j: int, system: System, children: Sequence[tuple[System, Follower]], cut: float, unknown: bool
) -> _Solution | None:
    if not (subtree := reduced(system, children, cut)):
        return None
    if unknown:
        return _Solution(subtree, np.zeros(subtree.planning.B.shape), 0.0, 0.0, None)
    theta = system.dynamics[:, : len(system.cost)]
    if not (found := regulator(subtree.planning, theta)).solved:
        if error := own_fault(f"system {j + 1}", theta, subtree.planning):
            raise error
        return None
    terms, d = found.refined_P * subtree.noise, len(theta)
    follower = as_follower(system, subtree, found)
    return _Solution(subtree, found.refined_K.T.copy(), terms[:d, :d].sum(), terms.sum(), follower)


def _response(plan: ForestPlan, model: Model, parameters: Floats) -> tuple[Floats, Floats] | None:
    """The costs, and the inputs for states of the noise's size and of the cost's, each with a size to judge it by."""
    try:
        optimum = plan.optimum(parameters)
    except UnsolvableError:
        return None
    sizes = np.sqrt([model.noise.diagonal(), inverse(model.Q.diagonal())])
    states = quasi_random(_STEPS * _PROBES * sizes.size).reshape(_STEPS, _PROBES, *sizes.shape) * sizes
    inputs, replicas = np.empty((*states.shape[:-1], model.inputs[-1])), _PROBES * len(sizes)
    law = plan.law(range(model.systems), replicas)
    law.adopt(1, np.tile(parameters, (replicas, 1)), np.ones((replicas, len(plan.roots)), bool))
    for step in range(_STEPS):
        law.apply(step + 1, states[step].reshape(replicas, -1), inputs[step].reshape(replicas, -1))
    inputs *= np.sqrt(model.R.diagonal())
    largest = np.maximum.accumulate(abs(inputs).max(axis=1, keepdims=True))  # so far, since a law may be unstable
    largest += _FAINT * largest.max(axis=-1, keepdims=True)
    costs = np.append(optimum.system_costs, optimum.centralized_cost)
    return np.append(inputs, costs), np.append(np.broadcast_to(largest, inputs.shape), costs + _FAINT * costs.max())
