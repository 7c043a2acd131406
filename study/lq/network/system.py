"""From a study's matrices to a solved network."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from coseed.config.context import Context
from coseed.lq.build_plant.systems import PlantSpec, System
from coseed.lq.network.links import graph_of
from coseed.lq.spec import LinearSpec
from coseed.numerics.arrays import Floats, Ints
from coseed.plant.lq.model import Model, Sparse, scatter
from coseed.plant.lq.network.forest import forest_plan
from coseed.plant.lq.network.graph import Graph
from coseed.plant.lq.network.information import spans
from coseed.plant.lq.network.model import Hidden, Network
from coseed.plant.lq.network.nodes import NodePlan
from coseed.plant.lq.network.team import NetworkOptimum, TeamPlan

_FEW = 12  # systems, up to which a tree is not worth reducing


@dataclass(frozen=True)
class NetworkSystem(System):
    """`network` and `plan` are public. `dynamics` is the true [A B]."""

    network: Network
    plan: TeamPlan
    dynamics: Sparse
    optimum: NetworkOptimum


def graph_for(spec: LinearSpec, plant_spec: PlantSpec, context: Context) -> Graph:
    """Arms with the same plant share one, unless only some are centralized."""
    return context.once_by((plant_spec, spec.is_centralized), graph_of, spec, plant_spec)


def unknown_systems(spec: LinearSpec) -> list[int]:
    return [0] if spec.system is None else sorted(number - 1 for number in spec.system.unknown)


def _hidden(system: int, model: Model, dynamics: Sparse) -> Hidden:
    """Which systems' states act on it, and which agents' inputs, is public."""
    n, own = model.states[-1], np.array([system])
    rows = spans(model.states, own)[0]
    used = np.unique(dynamics[rows].nonzero()[1])

    def parents(bounds: Ints, columns: Ints) -> Ints:
        return spans(bounds, np.setdiff1d(np.searchsorted(bounds, columns, "right") - 1, own))[0]

    x, u = parents(model.states, used[used < n]), parents(model.inputs, used[used >= n] - n)
    return Hidden(system, rows, np.concatenate([rows, n + spans(model.inputs, own)[0], x, n + u]))


def _solve(plant_spec: PlantSpec, graph: Graph, unknown: tuple[int, ...]) -> NetworkSystem:
    model, theta, x0 = plant_spec.assemble(())
    n, first = int(model.states[-1]), np.arange(model.d)[None]
    whole = sparse.hstack([model.A, model.B], format="csr")
    whole += scatter(whole.shape, [(theta[None], first, np.hstack([first, n + np.arange(model.m)[None]]))])
    hidden = [_hidden(system, model, whole) for system in unknown]
    is_known = ~np.isin(np.repeat(np.arange(model.systems), np.diff(model.states)), unknown)
    public = sparse.csr_array(sparse.diags_array(1.0 * is_known) @ whole)
    public.eliminate_zeros()
    network = Network(replace(model, A=public[:, :n], B=public[:, n:]), graph, hidden)
    parameters = entries(whole, network.places)
    plan = (model.systems > _FEW and forest_plan(network, parameters)) or NodePlan(network)
    return NetworkSystem(plant_spec, model, theta, x0, [], (), network, plan, whole, plan.optimum(parameters))


def entries(M: Sparse, places: Ints) -> Floats:
    return np.asarray(M[places[0], places[1]], float).ravel() if places.size else np.zeros(0)


def build_network(spec: LinearSpec, plant_spec: PlantSpec, context: Context) -> NetworkSystem:
    graph, unknown = graph_for(spec, plant_spec, context), tuple(unknown_systems(spec))
    return context.once(_solve, plant_spec, graph, unknown)
