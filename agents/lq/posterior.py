"""Lemma 2: the Gaussian posterior on [A B], for a batch of replicas.

Update (18) loses definiteness after large regressors, so the precision is kept as L'DL, with L unit lower
triangular, and updated by Gentleman's rotations. Then L^-1 D^-1/2 is the covariance's Cholesky factor.
"""

import math

import numpy as np

from coseed.agents.lq.knowledge import Prior
from coseed.plant.lq.linalg import cholesky, dot, invert, product
from coseed.runtime.arrays import Floats, Ints, Words
from coseed.runtime.jit import bind, inline_kernel, kernel
from coseed.runtime.sampler import Sampler, draw_normals


@inline_kernel
def absorb(factor: Floats, weights: Floats, row: Floats, weight: float) -> float:
    """Equations (17) and (18) for row = (next x1, x1, u1). Returns the new determinant over the old one."""
    d, remaining = len(row) - len(weights), weight
    for back in range(len(weights)):
        i = np.uint64(len(weights) - 1 - back)
        entry, line = row[np.uint64(d + len(weights) - 1 - back)], factor[i]
        total = weights[i] + remaining * entry * entry
        kept, gained = weights[i] / total, remaining * entry / total
        weights[i], remaining = total, remaining * kept
        for k in range(d + len(weights) - 1 - back):
            value = row[k]
            row[k] = value - entry * line[k]
            line[k] = kept * line[k] + gained * value
    return remaining / weight


@inline_kernel
def _substitute(rows: Floats, factor: Floats) -> None:
    """Replace each row v by L^-1 v."""
    d = factor.shape[1] - len(factor)
    for i in range(len(factor)):
        for j in range(len(rows)):
            rows[j, i] -= dot(factor[i][d : d + i], rows[j])


@kernel
def _sample(
    out: Floats,
    replicas: Ints,
    factors: Floats,
    weights: Floats,
    row_factor: Floats,
    cursors: Words,
    step: int,
    attempt: int,
    normals: Floats,
) -> None:
    d, p = out.shape[1:]
    for index in range(len(replicas)):
        r, theta = replicas[index], out[index]
        draw_normals(normals, cursors[r], step, attempt)
        for i in range(p):
            spread = 1 / math.sqrt(weights[r, i])
            for j in range(d):
                noise = 0.0
                for k in range(j + 1):
                    noise += row_factor[j, k] * normals[k * p + i]
                theta[j, i] = factors[r, i, j] + spread * noise
        _substitute(theta, factors[r])


@kernel
def _describe(means: Floats, spreads: Floats, replicas: Ints, factors: Floats, weights: Floats) -> None:
    d, p = means.shape[1:]
    for index in range(len(replicas)):
        r = replicas[index]
        for i in range(p):
            for j in range(d):
                means[index, j, i] = factors[r, i, j]
            spreads[index, i, i] = 1 / math.sqrt(weights[r, i])
        _substitute(means[index], factors[r])
        _substitute(spreads[index], factors[r])


class Posterior:
    """Row i of `factors[r]` holds row i of L times the transposed mean, then row i of L. `weights` is D."""

    def __init__(self, prior: Prior, replicas: int) -> None:
        self.shape = d, p = prior.mean.shape
        self.noise_level = float(np.trace(prior.noise)) / d
        self.row_factor = cholesky(prior.noise / self.noise_level)
        root = cholesky(prior.cov)
        L = np.tril(np.diag(root)[:, None] * invert(root), -1) + np.eye(p)
        self.factors = np.tile(np.hstack([product(L, prior.mean.T), L]), (replicas, 1, 1))
        self.weights = np.tile(1 / np.diag(root) ** 2, (replicas, 1))
        self._normals = np.empty(d * p)
        cube, everyone = self.factors, np.arange(replicas)
        cursors = np.zeros((0, 0), np.uint64)
        self._sample = bind(_sample, cube, everyone, cube, self.weights, self.row_factor, cursors, 0, 0, self._normals)
        self._describe = bind(_describe, cube, cube, everyone, cube, self.weights)

    def sample(self, replicas: Ints, sampler: Sampler, step: int, attempt: int) -> Floats:
        """One draw of [A B] for each of `replicas`: the mean plus normals, row by row, through both factors."""
        out = np.empty((len(replicas), *self.shape))
        self._sample(
            out,
            replicas,
            self.factors,
            self.weights,
            self.row_factor,
            sampler.cursors,
            step,
            attempt,
            self._normals,
        )
        return out

    def describe(self, replicas: Ints) -> tuple[Floats, Floats]:
        """The means, and upper triangular factors F of the column covariances F'F."""
        d, p = self.shape
        means, spreads = np.empty((len(replicas), d, p)), np.zeros((len(replicas), p, p))
        self._describe(means, spreads, replicas, self.factors, self.weights)
        return means, spreads
