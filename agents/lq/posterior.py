"""Lemma 2: the Gaussian posterior on [A B], for a batch of replicas.

Update (18) loses definiteness after large regressors, so the precision is kept as L'DL, with L unit lower
triangular, and updated by Gentleman's rotations. Then L^-1 D^-1/2 is the covariance's Cholesky factor.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from coseed.agents.lq.config import Prior
from coseed.agents.lq.entries import EntryPosterior
from coseed.agents.lq.inbox import Regression
from coseed.agents.lq.natural_units import variances_of
from coseed.agents.lq.rotations import absorb
from coseed.numerics.arrays import Floats, Ints, Words
from coseed.numerics.jit import bind, kernel, pinned, short_loops
from coseed.numerics.linalg import (
    add_multiple,
    as_float_array,
    assign,
    cholesky,
    invert,
    multiply,
    product,
    transpose_into,
    vecmat,
)
from coseed.numerics.simd import WIDTH, whole_lanes
from coseed.runtime.sampler import Sampler, draw_normals, tell_draw

FLAT = 1e20  # times the natural variances: a prior that leaves the data alone


class _Workspace(NamedTuple):
    """The posterior, and room to work on one replica's matrices. `columns` holds a result's transpose."""

    factors: Floats
    weights: Floats
    row_factor: Floats
    normals: Floats
    flat_normals: Floats
    noise: Floats
    columns: Floats
    square: Floats
    total: Floats


class Factored(NamedTuple):
    """The arrays of a `Posterior`, and room for a weight for each row of data."""

    factors: Floats
    weights: Floats
    shrinkage: Floats
    row_weights: Floats


@kernel
def learn(weight: float, regression: Regression, posterior: Factored, count: int) -> None:
    """Absorb the regression's first `count` rows, each with this weight."""
    short_loops()
    for index in range(count):
        posterior.row_weights[index] = weight
    absorb(posterior.factors, posterior.weights, regression.replicas[:count], regression.rows, posterior.row_weights)
    for index in range(count):
        posterior.shrinkage[regression.replicas[index]] *= posterior.row_weights[index] / weight


@kernel
def _substitute(out: Floats, columns: Floats, factor: Floats, total: Floats) -> None:
    """out = (L^-1 columns)'. Destroys `columns`."""
    short_loops()
    d = factor.shape[1] - len(factor)
    for i in range(1, len(factor)):
        row = columns[i]
        if len(out) == len(factor):  # the covariance's factor, which is triangular; a mean has fewer rows
            row = row[: -(-i // WIDTH) * WIDTH]
        vecmat(total[: len(row)], factor[i][d:], columns[:i])
        add_multiple(row, -1.0, total)
    transpose_into(out, columns)


@kernel
def _sample(out: Floats, replicas: Ints, cursors: Words, step: int, attempt: int, workspace: _Workspace) -> None:
    short_loops()
    d, p = out.shape[1:]
    for index in range(len(replicas)):
        r = replicas[index]
        draw_normals(workspace.flat_normals, cursors[r], step, attempt)
        multiply(workspace.noise, workspace.row_factor, workspace.normals)
        for i in range(p):
            spread = 1 / math.sqrt(workspace.weights[r, i])
            for j in range(d):
                workspace.columns[i, j] = workspace.factors[r, i, j] + spread * workspace.noise[j, i]
        _substitute(out[index], workspace.columns, workspace.factors[r], workspace.total)


@kernel
def _describe(means: Floats, spreads: Floats, replicas: Ints, workspace: _Workspace) -> None:
    short_loops()
    d, p = means.shape[1:]
    for index in range(len(replicas)):
        r = replicas[index]
        for i in range(p):
            assign(workspace.columns[i], 1.0, workspace.factors[r, i][:d])
            assign(workspace.square[i], 1.0, workspace.total[:0])
            workspace.square[i, i] = 1 / math.sqrt(workspace.weights[r, i])
        _substitute(means[index], workspace.columns, workspace.factors[r], workspace.total)
        _substitute(spreads[index], workspace.square, workspace.factors[r], workspace.total)


def factored(mean: Floats, cov: Floats) -> tuple[Floats, Floats]:
    """One replica's `factors` and `weights` for this Gaussian."""
    root = cholesky(cov)
    L = np.tril(np.diag(root)[:, None] * invert(root), -1) + np.eye(len(cov))
    return np.hstack([product(L, mean.T), L]), 1 / np.diag(root) ** 2


def no_data(prior: Prior) -> tuple[Floats, Floats]:
    """`factored` before any data, for a prior that has `units` and is therefore kept apart."""
    return factored(np.zeros(prior.mean.shape), np.diag(FLAT * variances_of(prior)))


class Posterior:
    """The Gaussian posterior on system 1's [A B], for each replica of a batch.

    This is the agent's estimator. A learner that estimates in another way returns a subclass from `make_posterior`.

    Parameters
    ----------
    prior
        The prior of every replica.
    regression
        Where `update` finds each step's data. Its length is the number of replicas.

    Attributes
    ----------
    factors, weights
        The precision L'DL. Row i of ``factors[r]`` holds row i of L times the transposed mean, then row i of L.
        `weights` is the diagonal of D.
    shrinkage
        The determinant of each replica's covariance, over its value when the episode began.
    row_factor
        The Cholesky factor of the covariance between the rows of [A B].
    on_change
        Functions that an estimator calls with the replicas in which it has found that the plant has changed.
    entries
        None, unless the prior has `units`. The arrays above then hold the data alone, and this adds the prior to them.
    """

    def __init__(self, prior: Prior, regression: Regression) -> None:
        self.shape = d, p = prior.mean.shape
        self.noise_level, count = float(np.trace(prior.noise)) / d, len(regression.replicas)
        self.row_factor = cholesky(prior.noise / self.noise_level)
        first = factored(prior.mean, prior.cov) if prior.units is None else no_data(prior)
        self.factors, self.weights = (np.repeat(part[None], count, axis=0) for part in first)
        self.shrinkage, normals = np.ones(count), np.empty((d, p))
        held = self.factors, self.weights, self.row_factor
        spare = (whole_lanes(*shape) for shape in ((d, p), (p, d), (p, p), (p,)))
        self._workspace = pinned(_Workspace(*held, normals, normals.ravel(), *spare))
        arrays = Factored(self.factors, self.weights, self.shrinkage, np.empty(count))
        self._weight, self._regression, self._arrays = 1 / self.noise_level, pinned(regression), pinned(arrays)
        cube, everyone = self.factors, regression.replicas
        self._learn = bind(learn, self._weight, self._regression, self._arrays, 0)
        self._sample = bind(_sample, cube, everyone, np.zeros((0, 0), np.uint64), 0, 0, self._workspace)
        self._describe = bind(_describe, cube, cube, everyone, self._workspace)
        self.on_change: list[Callable[[Ints], None]] = []
        self.entries = None
        if prior.units is not None:
            self.entries = EntryPosterior(prior, self.factors, self.weights)

    def update(self, rows: int) -> None:
        """Learn from the regression's first `rows` rows, which are destroyed."""
        self._learn(self._weight, self._regression, self._arrays, rows)

    def sample(self, replicas: Ints, sampler: Sampler, step: int, attempt: int) -> Floats:
        """One draw of [A B] for each of `replicas`, from the numbers of `sampler` at this `step` and `attempt`."""
        tell_draw(sampler, "sample", step, attempt, 0)
        if self.entries:
            return self.entries.sample(replicas, sampler, step, attempt)
        out = np.empty((len(replicas), *self.shape))
        self._sample(out, replicas, sampler.cursors, step, attempt, self._workspace)
        return out

    def describe(self, replicas: Ints) -> tuple[Floats, Floats]:
        """For each of `replicas`, the mean, and the upper triangular factor F of the column covariance F'F.

        With `entries`, each row has a covariance of its own, and this is their average.
        """
        if self.entries:
            return self.entries.describe(replicas)[:2]
        d, p = self.shape
        means, spreads = np.empty((len(replicas), d, p)), np.empty((len(replicas), p, p))
        self._describe(means, spreads, replicas, self._workspace)
        return means, spreads

    def deviations(self, replicas: Ints) -> Floats:
        """For each of `replicas`, the standard deviation of each entry of [A B]."""
        if self.entries:
            return self.entries.describe(replicas)[2]
        rows, columns = np.sum(self.row_factor**2, axis=1), np.sum(self.describe(replicas)[1] ** 2, axis=1)
        return as_float_array(np.sqrt(rows[:, None] * columns[:, None]))
