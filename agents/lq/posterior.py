"""Lemma 2: the Gaussian posterior on [A B], for a batch of replicas.

Update (18) loses definiteness after large regressors, so the precision is kept as L'DL, with L unit lower
triangular, and updated by Gentleman's rotations. Then L^-1 D^-1/2 is the covariance's Cholesky factor.
"""

import math
from typing import NamedTuple

import numpy as np

from coseed.agents.lq.config import Prior
from coseed.numerics.arrays import Floats, Ints, Words
from coseed.numerics.jit import bind, inline_kernel, kernel, pinned, short_loops
from coseed.numerics.linalg import add_multiple, assign, cholesky, invert, multiply, product, transpose_into, vecmat
from coseed.numerics.simd import WIDTH, load, multiply_add, store, whole_lanes, zeros
from coseed.runtime.sampler import Sampler, draw_normals


@inline_kernel
def absorb(factors: Floats, weights: Floats, replicas: Ints, rows: Floats, remaining: Floats) -> None:
    """Equations (17) and (18) for each of `replicas`, with its row (next x1, x1, u1) and that row's weight.

    Destroys the rows, and scales each weight by the new determinant over the old one. The replicas take turns,
    so that one's divisions do not hold up the next.
    """
    p = weights.shape[1]
    d = factors.shape[2] - p
    for back in range(p):
        i, length = np.uint64(p - 1 - back), np.uint64(d + p - 1 - back)
        for index in range(len(replicas)):
            r, row = np.uint64(replicas[index]), rows[index]
            entry, line = row[length], factors[r, i][:length]
            total = weights[r, i] + remaining[index] * entry * entry
            kept, gained = weights[r, i] / total, remaining[index] * entry / total
            weights[r, i] = total
            remaining[index] *= kept
            for column in range(0, len(line), WIDTH):
                values, old = load(row, column), load(line, column)
                store(row, column, multiply_add(values, -entry, old))
                store(line, column, multiply_add(multiply_add(zeros(), kept, old), gained, values))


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
def _sample(out: Floats, replicas: Ints, cursors: Words, step: int, attempt: int, room: _Workspace) -> None:
    short_loops()
    d, p = out.shape[1:]
    for index in range(len(replicas)):
        r = replicas[index]
        draw_normals(room.flat_normals, cursors[r], step, attempt)
        multiply(room.noise, room.row_factor, room.normals)
        for i in range(p):
            spread = 1 / math.sqrt(room.weights[r, i])
            for j in range(d):
                room.columns[i, j] = room.factors[r, i, j] + spread * room.noise[j, i]
        _substitute(out[index], room.columns, room.factors[r], room.total)


@kernel
def _describe(means: Floats, spreads: Floats, replicas: Ints, room: _Workspace) -> None:
    short_loops()
    d, p = means.shape[1:]
    for index in range(len(replicas)):
        r = replicas[index]
        for i in range(p):
            assign(room.columns[i], 1.0, room.factors[r, i][:d])
            assign(room.square[i], 1.0, room.total[:0])
            room.square[i, i] = 1 / math.sqrt(room.weights[r, i])
        _substitute(means[index], room.columns, room.factors[r], room.total)
        _substitute(spreads[index], room.square, room.factors[r], room.total)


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
        normals = np.empty((d, p))
        spare = (whole_lanes(*shape) for shape in ((d, p), (p, d), (p, p), (p,)))
        self._room = pinned(_Workspace(self.factors, self.weights, self.row_factor, normals, normals.ravel(), *spare))
        cube, everyone = self.factors, np.arange(replicas)
        self._sample = bind(_sample, cube, everyone, np.zeros((0, 0), np.uint64), 0, 0, self._room)
        self._describe = bind(_describe, cube, cube, everyone, self._room)

    def sample(self, replicas: Ints, sampler: Sampler, step: int, attempt: int) -> Floats:
        """One draw of [A B] for each of `replicas`: the mean plus normals, row by row, through both factors."""
        out = np.empty((len(replicas), *self.shape))
        self._sample(out, replicas, sampler.cursors, step, attempt, self._room)
        return out

    def describe(self, replicas: Ints) -> tuple[Floats, Floats]:
        """The means, and upper triangular factors F of the column covariances F'F."""
        d, p = self.shape
        means, spreads = np.empty((len(replicas), d, p)), np.empty((len(replicas), p, p))
        self._describe(means, spreads, replicas, self._room)
        return means, spreads
