"""Who sees whom, and how late. Systems and their agents are counted from 0."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from coseed.numerics.arrays import Floats, Ints


class View(NamedTuple):
    """Some systems, in order, each with a delay in steps."""

    systems: Ints
    delays: Ints


class Graph:
    """A link (source, target, delay) lets the target see all that the source sees, that many steps later."""

    def __init__(self, systems: int, links: Ints) -> None:
        ordered = np.unique(links.reshape(-1, 3), axis=0)
        self.systems, self.links = systems, ordered[np.unique(ordered[:, :2], axis=0, return_index=True)[1]]
        sources, targets, delays = self.links.T.astype(np.int32)
        self._forward = sparse.csr_array((delays.astype(float), (sources, targets)), (systems, systems))
        self._backward = sparse.csr_array((delays.astype(float), (targets, sources)), (systems, systems))

    def seen_by(self, agents: Sequence[int]) -> View:
        """The systems that any of these agents sees, with the least delays. An agent sees its own at once."""
        return _nearest(self._backward, agents)

    def seeing(self, systems: Sequence[int]) -> View:
        """The agents that see any of these systems, with the least delays."""
        return _nearest(self._forward, systems)

    def least_delays(self) -> Floats:
        """From each system, by row, to each agent. It is infinite where there is no path."""
        return np.asarray(dijkstra(self._forward))


def _nearest(delays: sparse.csr_array, origins: Sequence[int]) -> View:
    least = dijkstra(delays, indices=list(origins), min_only=True)
    reached = np.flatnonzero(np.isfinite(least))
    return View(reached, least[reached].astype(np.int64))
