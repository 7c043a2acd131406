"""The exact planner for any directed graph with whole delays."""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from coseed.numerics.arrays import Floats, Ints
from coseed.plant.lq.model import gather
from coseed.plant.lq.network.model import Network
from coseed.plant.lq.network.node_gains import NodeSolver, Solutions, solutions_for
from coseed.plant.lq.network.node_law import NodeLaw, Workload
from coseed.plant.lq.network.node_layout import lay_out
from coseed.plant.lq.network.team import NetworkOptimum
from coseed.plant.lq.optimal.assumptions import UnsolvableError, unsolvable, violation

_MOST_NAMED = 8  # systems


class StageGain(NamedTuple):
    """u = Kz, where z and u are the `members`' states and inputs that are due to one system's noise of one age."""

    members: Ints
    K: Floats


class NodePlan:
    """A `TeamPlan`. It raises InputError at once if the graph's nodes are too many or too large."""

    def __init__(self, network: Network) -> None:
        self.network, self.layout = network, lay_out(network)

    def optimum(self, parameters: Floats) -> NetworkOptimum:
        """The centralized cost is NaN, and P empty, if that problem is too large or has no stabilizing solution."""
        model, layout = self.network.model, self.layout
        stacks = (zip(members.tolist(), gather(model.noise, x, x), strict=True) for members, x, _ in model.by_size())
        entering, noises = defaultdict(list), dict(chain(*stacks))
        for system, node in enumerate(layout.stages[layout.firsts[:-1]].tolist()):
            entering[node].append(system)

        def cost(P: Floats, first: int, system: int) -> float:
            own = slice(first, first + len(noises[system]))
            return math.fsum((P[own, own] * noises[system]).flat)

        costs, centralized, whole = np.zeros(model.systems), math.nan, np.empty((0, 0))
        found = solutions_for(layout.nodes, parameters, layout.stages[:0])
        for node, P in self._solve(found, sorted({*entering, layout.whole} - {-1})):
            for system in entering[node]:
                costs[system] = cost(P, layout.place(system), system)
            if node == layout.whole:
                centralized, whole = (
                    math.fsum(cost(P, int(model.states[system]), system) for system in noises),
                    P.copy(),
                )
        return NetworkOptimum(math.fsum(costs), costs, centralized, whole)

    def gains(self, parameters: Floats) -> list[list[StageGain]]:
        """For each system, the gain on its noise of each age from 0. The last also serves all greater ages."""
        layout, nodes = self.layout, self.layout.nodes
        found, gains = solutions_for(nodes, parameters, layout.stages), []
        list(self._solve(found, [int(layout.stages.max())]))
        for node in range(layout.stages.max() + 1):
            n, m = nodes.states[node], nodes.inputs[node]
            both = found.gains[0, slice(*found.gain_spans[node])].reshape(n, m + nodes.states[nodes.next[node]])
            gains.append(StageGain(np.unique(layout.owners[layout.variables(node)]), both[:, :m].T.copy()))
        return [[gains[node] for node in stages] for stages in np.split(layout.stages, layout.firsts[1:-1])]

    def law(self, group: range, replicas: int) -> NodeLaw:
        return NodeLaw(self._workload(group), replicas)

    def law_bytes(self, group: range) -> tuple[int, int]:
        return self._workload(group).bytes()

    def _workload(self, group: range) -> Workload:
        return Workload(self.network, self.layout, self.network.graph.seen_by(group))

    def _solve(self, found: Solutions, stops: list[int]) -> Iterator[tuple[int, Floats]]:
        """Solve the nodes in order, and pause at each of `stops` to show its P."""
        nodes, needed = self.layout.nodes, self.layout.stages.max() + 1
        order, solved = np.arange(len(nodes.next)), found.solved_for[0]
        solve, first = NodeSolver(nodes, order, found), 0
        for node in stops:
            solve(1, order[first : node + 1])
            if not solved[first : min(node + 1, needed)].all():
                raise self._unsolvable(np.flatnonzero(solved[:needed] == 0)[0], found.history[0, 0])
            if solved[node]:
                yield node, found.values[0, slice(*found.value_spans[node])].reshape(2 * [nodes.states[node]])
            first = node + 1

    def _unsolvable(self, node: int, parameters: Floats) -> UnsolvableError:
        model, layout = self.network.model, self.layout
        variables, (n, m) = layout.variables(node), model.B.shape
        members = np.unique(layout.owners[variables]) + 1
        key = f"system{'s' * (len(members) > 1)} {', '.join(map(str, members[:_MOST_NAMED]))}"
        key += f" and {len(members) - _MOST_NAMED} more" * (len(members) > _MOST_NAMED)
        if layout.nodes.next[node] != node:
            return unsolvable(key)
        x, u = variables[variables >= m] - m, variables[variables < m]
        rows = self.network.dynamics(parameters)[x]
        return violation(key, rows[:, x].toarray(), rows[:, n + u].toarray(), model.Q[x][:, x].toarray())
