"""The posterior on [A B] where it has no product form: under a prior for each entry, or with singular noise.

The data are kept alone, and meet the prior whenever a mean or a sample is asked for. Row i of [A B] is its prior mean
plus a factor of its prior covariance times standard normals, and the regression is solved for those normals. An exact
entry has a zero row in that factor, so nothing can move it. Only rows with correlated noise are solved together.

A direction without noise gets the variance 1e-10 in natural units. The unit of a state without noise is how far the
prior lets the others move it. If the prior does not say, it is the state's size in the data, relative to that of the
others.
"""

import math
from typing import NamedTuple

import numpy as np

from coseed.agents.lq.config import Prior
from coseed.agents.lq.natural_units import correlated_rows, decorrelator
from coseed.agents.lq.rotations import rotate
from coseed.numerics.arrays import Floats, Ints, Words
from coseed.numerics.jit import allocating_kernel, bind, inline_kernel, kernel, pinned, short_loops
from coseed.numerics.linalg import add_multiple, as_float_array, assign, dot, factor_each, transpose_into, vecmat
from coseed.numerics.matrices import add_scaled, times, transposed
from coseed.runtime.sampler import Sampler, draw_normals


class Entries(NamedTuple):
    """The prior, the noise, and each replica's data."""

    mean: Floats
    variances: Floats  # of each entry, or empty if `cov` is the prior
    cov: Floats  # of the columns of a row whose unit is the root of w
    sizes: Floats  # the squared natural unit of each state and input, or 0 where the data must give it
    w: Floats  # one number
    order: Ints  # the rows, block by block
    starts: Ints  # of the blocks in that order
    decorrelate: Floats
    factors: Floats
    weights: Floats
    added: Floats  # to each entry's variance, by a learner that widens its prior


@allocating_kernel
def sizes_of(entries: Entries, r: int) -> Floats:
    """`sizes`, completed. A state without a unit is counted so that it has been as large as the others were."""
    short_loops()
    d, p = entries.mean.shape
    sizes, others = np.empty(p), 1 / entries.w[0]
    for j in range(p):
        sizes[j] = entries.sizes[j]
        for k in range(j, p if sizes[j] else 0):
            others += entries.weights[r, k] * entries.factors[r, k, d + j] ** 2 / sizes[j]
    for i in range(d):
        for k in range(0 if sizes[i] else p):
            sizes[i] += entries.weights[r, k] * entries.factors[r, k, i] ** 2 / others
    return sizes


@inline_kernel
def is_exact_row(entries: Entries, i: int) -> bool:
    is_exact = len(entries.variances) > 0
    for j in range(entries.variances.shape[1]):
        is_exact = is_exact and entries.variances[i, j] == 0
    return is_exact


@allocating_kernel
def row_covariance(entries: Entries, r: int, i: int, sizes: Floats) -> Floats:
    """The prior covariance of row i, as widened."""
    short_loops()
    cov = np.zeros(entries.cov.shape)
    if not len(entries.variances):
        add_scaled(cov, sizes[i] / entries.w[0], entries.cov)
    for j in range(len(cov)):
        if len(entries.variances):
            cov[j, j] = entries.variances[i, j]
        elif sizes[j] and not entries.cov[j, j]:
            cov[j, j] = sizes[i] / sizes[j]
        cov[j, j] += entries.added[r, i, j]
    return cov


@allocating_kernel
def row_data(entries: Entries, r: int, i: int, sizes: Floats) -> tuple[Floats, Floats]:
    """The data as p rows of regressors, and the column that the prior mean leaves of state i, in its natural unit."""
    short_loops()
    d, p = entries.mean.shape
    F, errors = np.empty((p, p)), np.empty((p, 1))
    for k in range(p):
        scale = math.sqrt(entries.weights[r, k] * entries.w[0] / sizes[i]) if sizes[i] else 0.0
        assign(F[k], scale, entries.factors[r, k][d:])
        errors[k, 0] = scale * entries.factors[r, k, i] - dot(F[k], entries.mean[i])
    return F, errors


@allocating_kernel
def _regress(data: Floats) -> Floats:
    """For standard normals that have given these data: each one's mean, then its row of their covariance's factor.

    A row of the data is a target and its regressors, which form a lower triangle.
    """
    short_loops()
    n = len(data)
    factors, weights, remaining, normals = np.zeros(data.shape), np.ones(n), np.ones(n), np.zeros(data.shape)
    for k in range(n - 1, -1, -1):
        for row in range(k, n):
            entry = data[row, 1 + k]
            if entry != 0:
                weights[k], remaining[row] = rotate(factors[k][: 1 + k], weights[k], data[row], remaining[row], entry)
    for k in range(n):
        vecmat(normals[k][: 1 + k], factors[k][1:], normals[:k])
        assign(normals[k], -1.0, normals[k])
        normals[k, 0], normals[k, 1 + k] = normals[k, 0] + factors[k, 0], 1 / math.sqrt(weights[k])
    return normals


@allocating_kernel
def _solve_block(out: Floats, rows: Ints, entries: Entries, r: int, sizes: Floats) -> None:
    short_loops()
    count, p = len(rows), len(sizes)
    n = count * p
    roots, data = np.zeros((count, p, p)), np.zeros((n, 1 + n))
    for a in range(count):
        factor_each(roots[a : a + 1], row_covariance(entries, r, rows[a], sizes).reshape(1, p, p))
        F, errors = row_data(entries, r, rows[a], sizes)
        F = times(F, roots[a])
        for b in range(a, count):
            for k in range(p):
                data[b * p + k, 0] += entries.decorrelate[rows[b], rows[a]] * errors[k, 0]
                assign(data[b * p + k][1 + a * p :][:p], entries.decorrelate[rows[b], rows[a]], F[k])
    normals = _regress(data)
    for a in range(count):
        for j in range(p):
            for k in range(j + 1):
                if roots[a, j, k]:
                    add_multiple(out[rows[a], j], roots[a, j, k], normals[a * p + k])


@allocating_kernel
def _combined(entries: Entries, r: int, sizes: Floats) -> Floats:
    """For each entry its posterior mean, followed by its weights on the standard normals of its block."""
    (d, p), starts, widest = entries.mean.shape, entries.starts, 0
    for block in range(len(starts) - 1):
        widest = max(widest, starts[block + 1] - starts[block])
    out = np.zeros((d, p, 1 + widest * p))
    for i in range(d):
        for j in range(p):
            out[i, j, 0] = entries.mean[i, j]
    for block in range(len(starts) - 1):
        rows = entries.order[starts[block] : starts[block + 1]]
        if len(rows) > 1 or not is_exact_row(entries, rows[0]):
            _solve_block(out, rows, entries, r, sizes)
    return out


@kernel
def _move(model: Floats, combined: Floats, normals: Floats, entries: Entries) -> None:
    """The model that these standard normals give. They run block by block."""
    short_loops()
    p, starts = model.shape[1], entries.starts
    for block in range(len(starts) - 1):
        own = normals[starts[block] * p : starts[block + 1] * p]
        for i in entries.order[starts[block] : starts[block + 1]]:
            for j in range(p):
                model[i, j] = combined[i, j, 0] + dot(own, combined[i, j][1:])


@allocating_kernel
def _sample(out: Floats, replicas: Ints, cursors: Words, step: int, attempt: int, entries: Entries) -> None:
    normals = np.empty(entries.mean.size)
    for index in range(len(replicas)):
        r = replicas[index]
        draw_normals(normals, cursors[r], step, attempt)
        _move(out[index], _combined(entries, r, sizes_of(entries, r)), normals, entries)


@allocating_kernel
def _describe(means: Floats, spreads: Floats, deviations: Floats, replicas: Ints, entries: Entries) -> None:
    short_loops()
    d, p = entries.mean.shape
    for index in range(len(replicas)):
        sizes = sizes_of(entries, replicas[index])
        combined, cov, root = _combined(entries, replicas[index], sizes), np.zeros((1, p, p)), np.zeros((1, p, p))
        for i in range(d):
            for j in range(p):
                means[index, i, j], combined[i, j, 0] = combined[i, j, 0], 0.0
                deviations[index, i, j] = math.sqrt(dot(combined[i, j], combined[i, j]))
            if sizes[i] and not is_exact_row(entries, i):
                add_scaled(cov[0], entries.w[0] / (d * sizes[i]), times(combined[i], transposed(combined[i])))
        factor_each(root, cov)
        transpose_into(spreads[index], root[0])


@allocating_kernel
def descend(models: Floats, slopes: Floats, radius: float, replicas: Ints, entries: Entries) -> None:
    """Replace each model by the point, within `radius` standard deviations, that lies lowest along its slope."""
    short_loops()
    p, starts = models.shape[2], entries.starts
    for index in range(len(replicas)):
        r, normals = replicas[index], np.zeros(entries.mean.size)
        combined = _combined(entries, r, sizes_of(entries, r))
        for block in range(len(starts) - 1):
            for i in entries.order[starts[block] : starts[block + 1]]:
                for j in range(p):
                    own = normals[starts[block] * p : starts[block + 1] * p]
                    add_multiple(own, slopes[index, i, j], combined[i, j][1:])
        length = math.sqrt(dot(normals, normals))
        if 0 < length < math.inf:
            assign(normals, -radius / length, normals)
            _move(models[index], combined, normals, entries)


class EntryPosterior:
    """Answers for a `Posterior` whose `factors` and `weights` hold the data alone."""

    def __init__(self, prior: Prior, factors: Floats, weights: Floats) -> None:
        assert prior.units is not None
        blocks, (d, p) = correlated_rows(prior.noise), prior.mean.shape
        self.added = np.zeros((len(weights), d, p))
        variances, w = np.empty((0, 0)) if prior.std is None else prior.std**2, np.array([np.trace(prior.noise) / d])
        stated = as_float_array(prior.mean), as_float_array(variances), as_float_array(prior.cov), prior.units**2, w
        noise = np.concatenate(blocks), np.cumsum([0, *map(len, blocks)]), decorrelator(prior.noise)
        self.arrays = pinned(Entries(*stated, *noise, factors, weights, self.added))
        self._sample = bind(_sample, factors, blocks[0], np.zeros((0, 0), np.uint64), 0, 0, self.arrays)
        self._describe = bind(_describe, factors, factors, factors, blocks[0], self.arrays)

    def sample(self, replicas: Ints, sampler: Sampler, step: int, attempt: int) -> Floats:
        out = np.empty((len(replicas), *self.added.shape[1:]))
        self._sample(out, replicas, sampler.cursors, step, attempt, self.arrays)
        return out

    def describe(self, replicas: Ints) -> tuple[Floats, Floats, Floats]:
        """The means, the factors of the rows' average covariance, and each entry's standard deviation."""
        count, (_, d, p) = len(replicas), self.added.shape
        found = np.empty((count, d, p)), np.empty((count, p, p)), np.empty((count, d, p))
        self._describe(*found, replicas, self.arrays)
        return found
