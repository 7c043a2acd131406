"""A network's excess cost: what the distance from the optimal team's path costs, on the same noise.

With that distance's cost-to-go at the end, it is the sum of (du - K dx)' S (du - K dx) for the centralized K and S.
"""

from typing import ClassVar

import numpy as np

from coseed.numerics.arrays import Floats, Ints
from coseed.numerics.jit import bind, kernel, pinned, short_loops
from coseed.numerics.linalg import product
from coseed.numerics.sparse import Rows, row_times
from coseed.runtime.state import Saved


@kernel
def _add(shares: Floats, distance: Floats, xu: Floats, optimal: Floats, cost: Rows) -> None:
    short_loops()
    for r in range(len(shares)):
        for i in range(shares.shape[1]):
            distance[r, i] = xu[r, i] - optimal[r, i]
        for i in range(shares.shape[1]):
            shares[r, i] += distance[r, i] * row_times(cost, i, distance[r])


class Excess(Saved):
    """`xu` and `optimal` are the two plants' rows (x, u, v), and `cost` is on (x, u).

    `rest` is the centralized P less Q, or empty. `shares` has what each state and input has cost so far.
    """

    saved: ClassVar = {"shares": "shares", "curve": "curve", "traces": "traces"}
    curves: ClassVar = {"curve": 1}
    growing: ClassVar = {"traces": 1}

    def __init__(self, xu: Floats, optimal: Floats, cost: Rows, rest: Floats, steps: Ints, traced: list[int]) -> None:
        self._points, self._traced, self._rest = {step: i for i, step in enumerate(steps.tolist())}, traced, rest
        self.steps = steps
        self.shares, self._distance = np.zeros((2, len(xu), len(cost.starts) - 1))
        self.curve, self.traces = np.zeros((len(xu), len(steps))), np.zeros((len(traced), steps[-1]))
        self._fixed = self.shares, self._distance, xu, optimal, pinned(cost)
        self._add = bind(_add, *self._fixed)

    def note(self, step: int) -> None:
        """Call it when both plants have taken that step."""
        self._add(*self._fixed)
        if step in self._points:
            self.curve[:, self._points[step]] = self._totals(slice(None))
        if self._traced:
            self.traces[:, step - 1] = self._totals(self._traced)

    def _totals(self, replicas: slice | list[int]) -> Floats:
        totals, dx = self.shares[replicas].sum(axis=1), self._distance[replicas, : len(self._rest)]
        return np.asarray(np.maximum(0, totals + (product(dx, self._rest) * dx).sum(axis=1) if dx.size else totals))
