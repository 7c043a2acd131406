"""Learning again after an alarm, from the old posterior, widened only as far as the data since the change ask.

At each episode the learner takes the likeliest of four hypotheses: neither A nor B has changed, each column of B has
changed by about half of its size, A has also changed a little, or both have changed much. Any column that the new data
still contradict is widened further. The offset is learned afresh. On a plant without signals, the new data begin up to
32 steps before the alarm, at the likeliest time of the change.
"""

import math
from functools import partial

import numpy as np

from coseed.agents.lq.learners.drift import Watch, observed_whitener
from coseed.agents.lq.learners.widening import (
    DOUBTFUL,
    TIE,
    Priors,
    WideningPosterior,
    data_rows,
    rebuild,
    surprises,
    widen_columns,
    widened_covariance,
)
from coseed.agents.lq.posterior import Factored
from coseed.agents.lq.rotations import absorb
from coseed.numerics.arrays import Floats, Ints
from coseed.numerics.draws import log
from coseed.numerics.jit import allocating_kernel, bind, pinned
from coseed.numerics.linalg import add_into, assign, copy_into, dot, factor_each, solve_inplace
from coseed.numerics.matrices import corner, identity, inner, times, transposed
from coseed.numerics.simd import WIDTH

# The variance of the change in A and in B, in units of their `scales`, and the hypothesis's odds.
_HYPOTHESES = (
    (0.0, 0.0, 0.1),  # neither: the offset has changed, or nothing has
    (0.0, 0.25, 1.0),  # an input may have lost or gained half of its effect
    (0.007, 0.25, 0.3),
    (0.3, 4.0, 0.03),
)
_TRACE = 1e-12  # of a variance, which keeps a covariance with exact columns definite


@allocating_kernel
def _evidence(F: Floats, errors: Floats, cov: Floats) -> float:
    """The log likelihood, up to a constant, of the whitened `errors` of a prior with this covariance."""
    p, d = errors.shape
    spread, root, left = times(times(F, cov), transposed(F)), np.zeros((1, p, p)), corner(errors, p, d)
    add_into(spread, identity(p, p))
    factor_each(root, spread.reshape(1, p, p))
    total = 0.0
    for i in range(p):
        total -= d * log(root[0, i, i])
    solve_inplace(root[0], left, np.empty((p, 0)))
    return total - inner(left, left) / 2


@allocating_kernel
def _suppose(priors: Priors, r: int, scales: Floats, hypothesis: int) -> Floats:
    """Set `added` by that hypothesis, and return the prior's covariance."""
    for j in range(len(scales)):
        priors.added[r, j] = _HYPOTHESES[hypothesis][int(j >= priors.means.shape[1])] * scales[j]
    return widened_covariance(priors, r)


@allocating_kernel
def _likeliest(priors: Priors, r: int, scales: Floats, whiten: Floats) -> tuple[int, float]:
    """The likeliest hypothesis, and the logarithm of its odds against the first."""
    F, errors = data_rows(priors, r, whiten)
    best, scores = 0, np.empty(len(_HYPOTHESES))
    for each in range(len(scores)):
        scores[each] = log(_HYPOTHESES[each][2]) + _evidence(F, errors, _suppose(priors, r, scales, each))
        if scores[each] > scores[best]:
            best = each
    return best, scores[best] - scores[0]


@allocating_kernel
def _reweigh(posterior: Factored, priors: Priors, watch: Watch, replicas: Ints) -> None:
    d, p = priors.means.shape[1:]
    for r in replicas:
        if watch.alarms[r, 0]:
            scales, whiten = watch.scales[r], observed_whitener(watch, r, priors.whiten)
            cov = _suppose(priors, r, scales, _likeliest(priors, r, scales, whiten)[0])
            F, errors = data_rows(priors, r, whiten)
            slopes, cov = surprises(F, errors, cov)
            widen_columns(priors.added[r], slopes, cov, np.full(p, DOUBTFUL), d)
            rebuild(posterior.factors, posterior.weights, priors, r)
            assign(priors.added[r], 0.0, priors.natural)  # an input whose effect was known needs no new soft start


@allocating_kernel
def _keep_as_prior(priors: Priors, watch: Watch, r: int, mean: Floats, spread: Floats) -> None:
    """A column's scale is, for a state, a change that moves x1 as much as the noise, and for an input, its effect."""
    (d, p), scales = mean.shape, watch.scales[r]
    steps = max(watch.alarms[r, 2] - priors.born[r], watch.counts[r, 0])
    effects = times(transposed(mean), observed_whitener(watch, r, priors.whiten))
    copy_into(priors.means[r], mean)
    copy_into(priors.covs[r], times(transposed(spread), spread))
    for j in range(p):
        squares = 1 / priors.natural[j]
        for i in range(j, p):
            squares += priors.data_weights[r, i] * priors.data_factors[r, i, d + j] ** 2
        scales[j] = steps / squares if j < d else dot(effects[j], effects[j]) / d
        priors.covs[r, j, j] += _TRACE * (priors.covs[r, j, j] + 1 / squares)


@allocating_kernel
def _recall(priors: Priors, watch: Watch, r: int, blank: Factored, weight: float) -> None:
    """Replace the data by the newest rows, as many as speak most clearly for a change."""
    whiten, recent = observed_whitener(watch, r, priors.whiten), watch.recent[r]
    factors, weights, (p, width) = priors.data_factors[r], priors.data_weights[r], blank.factors.shape[1:]
    kept_factors, kept_weights, row = corner(blank.factors[0], p, width), np.empty(p), np.zeros((1, width + WIDTH))
    copy_into(factors, kept_factors)
    assign(weights, 1.0, blank.weights[0])
    assign(kept_weights, 1.0, weights)
    most = -math.inf
    for back in range(min(len(recent), watch.alarms[r, 2])):
        assign(row[0], 1.0, recent[(watch.alarms[r, 2] - 1 - back) % len(recent)])
        absorb(priors.data_factors, priors.data_weights, np.full(1, r), row, np.full(1, weight))
        odds = _likeliest(priors, r, watch.scales[r], whiten)[1]
        if odds > TIE * most:
            most = odds
            copy_into(kept_factors, factors)
            assign(kept_weights, 1.0, weights)
    copy_into(factors, kept_factors)
    assign(weights, 1.0, kept_weights)


class Relearning:
    """Turns the posterior of each replica that raises an alarm into its prior, and keeps that up to date."""

    def __init__(self, posterior: WideningPosterior, priors: Priors, watch: Watch) -> None:
        self._posterior, self._priors, self._watch = posterior, priors, watch
        unused, table = posterior.shrinkage, priors.whiten
        both = pinned(Factored(posterior.factors, posterior.weights, unused, unused))
        self._blank = pinned(Factored(priors.data_factors[:1].copy(), priors.data_weights[:1].copy(), unused, unused))
        fixed = pinned(priors), pinned(watch)
        self._keep_as_prior = partial(bind(_keep_as_prior, *fixed, 0, table, table), *fixed)
        self._recall = partial(bind(_recall, *fixed, 0, self._blank, 0.0), *fixed)
        self.reweigh = partial(bind(_reweigh, both, *fixed, priors.born), both, *fixed)
        posterior.on_change.append(self._start_anew)

    def _start_anew(self, replicas: Ints) -> None:
        posterior, priors, watch = self._posterior, self._priors, self._watch
        for r, mean, spread in zip(replicas.tolist(), *posterior.describe(replicas), strict=True):
            self._keep_as_prior(r, mean, spread)
            self._recall(r, self._blank, 1 / posterior.noise_level)
        priors.born[replicas] = posterior.shrinkage[replicas] = 0  # which ends the episode
        priors.refuted[replicas] = 1  # the stated prior is part of the new one, and does not count twice
        watch.block[replicas] = watch.spans[replicas] = watch.counts[replicas] = 0
        self.reweigh(replicas)
