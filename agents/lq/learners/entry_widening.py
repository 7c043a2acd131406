"""Widening a prior one entry at a time, by the tests of `widening` on each row of [A B]. Exact entries stay."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from coseed.agents.lq.entries import Entries, is_exact_row, row_covariance, row_data, sizes_of
from coseed.agents.lq.learners import widening
from coseed.agents.lq.learners.widening import DOUBTFUL, PATIENCE, REFUTED, Priors, WideningPosterior, is_open
from coseed.agents.lq.posterior import Factored
from coseed.numerics.arrays import Floats, Ints
from coseed.numerics.jit import allocating_kernel, bind, kernel, short_loops
from coseed.numerics.linalg import assign


@kernel
def _natural(entries: Entries, i: int, j: int, sizes: Floats) -> float:
    """The entry's natural variance, or 0 if it may not move."""
    is_exact = len(entries.variances) > 0 and entries.variances[i, j] == 0
    return 0.0 if is_exact or not sizes[j] else float(sizes[i] / sizes[j])


@allocating_kernel
def _surprises(entries: Entries, r: int, i: int, sizes: Floats) -> tuple[Floats, Floats]:
    F, errors = row_data(entries, r, i, sizes)
    slopes, cov = widening.surprises(F, errors, row_covariance(entries, r, i, sizes))
    for j in range(len(cov)):
        if not _natural(entries, i, j, sizes):
            cov[j, j] = 0.0  # which exempts it
    return slopes, cov


@allocating_kernel
def _is_refuted(priors: Priors, entries: Entries, r: int, sizes: Floats, age: int, uninformed: bool) -> bool:
    short_loops()
    d, p = entries.mean.shape
    for i in range(d):
        added = entries.added[r, i]
        assign(added, 0.0, priors.natural)
        if is_exact_row(entries, i):
            continue
        stated = row_covariance(entries, r, i, sizes)
        for j in range(d, p if uninformed else 0):
            added[j] = max(0.0, min(1.0, age / PATIENCE) * _natural(entries, i, j, sizes) - stated[j, j])
        slopes, cov = _surprises(entries, r, i, sizes)
        if widening.most_surprising(slopes, cov, np.full(p, DOUBTFUL if uninformed else REFUTED), d) >= 0:
            return True
    return False


@allocating_kernel
def _test_entries(priors: Priors, entries: Entries, r: int, step: int) -> None:
    """Work out the entries' `added` anew. That of `priors` becomes each column's average."""
    short_loops()
    (d, p), sizes, uninformed = entries.mean.shape, sizes_of(entries, r), True
    assign(priors.added[r], float(priors.refuted[r]), priors.natural)
    for j in range(d, p):
        uninformed &= is_open(priors, r, j)
    if not priors.refuted[r] and _is_refuted(priors, entries, r, sizes, step + 1 - priors.born[r], uninformed):
        priors.refuted[r], priors.born[r] = 1, step
    assign(priors.added[r], 0.0, priors.natural)
    for i in range(d):
        if is_exact_row(entries, i):
            continue
        added, rarities = entries.added[r, i], np.full(p, DOUBTFUL if priors.refuted[r] else math.inf)
        for j in range(p if priors.refuted[r] else 0):
            added[j] = _natural(entries, i, j, sizes)
        if uninformed or priors.refuted[r]:
            slopes, cov = _surprises(entries, r, i, sizes)
            for j in range(d, p):
                if uninformed and cov[j, j] > 0:
                    rarities[j] = widening.hint(cov[j, j] * _natural(entries, i, j, sizes))
            widening.widen_columns(added, slopes, cov, rarities, d)
        for j in range(p if sizes[i] else 0):
            priors.added[r, j] += added[j] * entries.w[0] / (d * sizes[i])


@allocating_kernel
def _widen(posterior: Factored, priors: Priors, entries: Entries, replicas: Ints, step: int) -> None:
    for r in replicas:
        priors.born[r] = priors.born[r] or step
        _test_entries(priors, entries, r, step)


class WideningEntries(WideningPosterior):
    """For a prior that has `units`."""

    def _widener(self, both: Factored, priors: Priors, example: Ints) -> Callable[[Ints, int], None]:
        assert self.entries is not None
        fixed = both, priors, self.entries.arrays
        return partial(bind(_widen, *fixed, example, 0), *fixed)
