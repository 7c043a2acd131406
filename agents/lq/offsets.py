"""Learning system 1's offset and its gains on the measured disturbances, so that no learner has to.

These are the last columns of one joint posterior, and the last rows of its triangular factor. What those rows leave
of a row of data is a row for [A B] alone, with the noise's own variance: a recursive residual.
"""

import math
from typing import NamedTuple

import numpy as np

from coseed.agents.lq.config import Tracking
from coseed.agents.lq.inbox import Regression
from coseed.agents.lq.rotations import absorb
from coseed.numerics.arrays import Floats, Ints
from coseed.numerics.jit import bind, kernel, pinned, short_loops
from coseed.numerics.linalg import assign, dot

_OFFSET = 1e12  # the prior's standard deviation, in those of the noise: where zero lies on a scale says nothing
_DISTURBANCE = 1e3  # the same, for the effect of a disturbance's usual swing


class Filter(NamedTuple):
    factors: Floats
    weights: Floats
    shrinkage: Floats
    remaining: Floats
    regression: Regression


@kernel
def _regress_out(count: int, arrays: Filter) -> None:
    short_loops()
    replicas, rows = arrays.regression.replicas[:count], arrays.regression.rows
    for index in range(count):
        arrays.remaining[index] = 1.0
    absorb(arrays.factors, arrays.weights, replicas, rows, arrays.remaining)
    for index in range(count):
        assign(rows[index], math.sqrt(arrays.remaining[index]), rows[index])
        arrays.shrinkage[replicas[index]] *= arrays.remaining[index]


@kernel
def complete(thetas: Floats, replicas: Ints, left_out: int, arrays: Filter) -> None:
    short_loops()
    d, learned = thetas.shape[1], arrays.weights.shape[1]
    p = thetas.shape[2] - learned
    for index in range(len(replicas)):
        for i in range(d):
            row = thetas[index, i]
            for j in range(learned):
                line = arrays.factors[replicas[index], j]
                mean = line[i] - dot(row[:p], line[d:])
                for earlier in range(j):
                    mean -= line[d + p + earlier] * row[len(row) - 1 - earlier]
                row[len(row) - 1 - j] = 0.0 if j < left_out else mean


class OffsetFilter:
    """Regresses the learned signals out of each step's data.

    The regression's rows end in those signals, from the last to the constant 1, so that the mean is taken out first.
    What is learned counts towards the posterior's `shrinkage`, which ends an episode.
    """

    def __init__(self, tracking: Tracking, d: int, m: int, regression: Regression, shrinkage: Floats) -> None:
        count, learned, parents = len(shrinkage), len(tracking.swings), len(tracking.parent_weights)
        offset = 1 / _OFFSET**2 if tracking.has_offset else _OFFSET**2
        self._prior = np.append((tracking.swings[:0:-1] / _DISTURBANCE) ** 2, offset)
        self._prior[:parents] = tracking.parent_weights[::-1]
        self.factors, self.weights = np.zeros((count, learned, 2 * d + m + learned)), np.tile(self._prior, (count, 1))
        self.factors[:, :parents, :d] = tracking.parent_means.T[::-1].reshape(parents, d)
        self.arrays = Filter(self.factors, self.weights, shrinkage, np.empty(count), regression)
        self._arrays = pinned(self.arrays)
        self._regress_out = bind(_regress_out, 0, self._arrays)
        self._complete = bind(complete, self.factors, regression.replicas, 0, self._arrays)

    def regress_out(self, rows: int) -> None:
        """Learn from the regression's first `rows` rows, and leave in their place what the signals do not explain."""
        self._regress_out(rows, self._arrays)

    def complete(self, thetas: Floats, replicas: Ints, left_out: int = 0) -> None:
        """After each of these replicas' [A B] in `thetas`, write the gains on the signals that go with it.

        The last `left_out` signals get none, so that the others take over their mean effect.
        """
        self._complete(thetas, replicas, left_out, self._arrays)

    def completed(self, models: Floats, replicas: Ints) -> Floats:
        """These replicas' [A B], followed by those gains."""
        thetas = np.zeros((*models.shape[:2], models.shape[2] + self.weights.shape[1]))
        thetas[:, :, : models.shape[2]] = models
        self.complete(thetas, replicas)
        return thetas

    def forget(self, replicas: Ints) -> None:
        """What was learned stands until the next row of data, which outweighs it."""
        self.weights[replicas] = self._prior
