"""Widening a prior that the data contradict, one column of [A B] at a time.

The data alone are kept as a posterior whose prior is all but flat, with precision F'F and mean T. Under a prior
with mean M and covariance C, the columns of F(T - M)' have the covariance I + FCF', in units of the noise.

A column of the prior is vague if the root mean square of its mean is within about 1.2 standard deviations of zero. The
learner allows all vague columns to be wrong by one common factor. Without this, a guess that overstates both A and B
could survive, because the two errors cancel in the closed loop. If all of B is vague, its variance is also raised
gradually to the natural one, since a B that is believed to be tiny would never be probed.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from coseed.agents.lq.config import Prior
from coseed.agents.lq.inbox import Regression
from coseed.agents.lq.learners.drift import Watch, remember, watch_errors
from coseed.agents.lq.posterior import Factored, Posterior, learn
from coseed.agents.lq.rotations import absorb
from coseed.numerics import linalg
from coseed.numerics.arrays import Floats, Ints
from coseed.numerics.draws import log
from coseed.numerics.jit import allocating_kernel, bind, kernel, pinned
from coseed.numerics.linalg import add_into, as_float_array, assign, copy_into, dot, product
from coseed.numerics.matrices import add_scaled, corner, identity, times, transposed
from coseed.numerics.simd import WIDTH, whole_lanes

TIE = 1 + 1e-6  # candidates within this factor are equal, so that rounding does not choose between them
DOUBTFUL, REFUTED = 5.0, 18.0  # a right prior fails a test with a chance below exp(-5), or exp(-18)
_HINT = 0.25  # the same, for each factor e by which an open column's variance would have to grow
_OPEN = 1.5  # a prior leaves a column open if its entries' mean square is within this many variances
PATIENCE = 200  # steps over which such a prior is widened to the natural variance
_BLAME_INPUTS = 3.0  # where either explains a surprise; a gain for too large a B is the harmless mistake


class Priors(NamedTuple):
    """For each replica: the prior that was stated, the data alone, and the posterior that they lead to."""

    born: Ints  # the step from which it counts its age, or 0 before its first episode
    means: Floats
    covs: Floats
    refuted: Ints  # 1 once the data have contradicted the prior as a whole
    added: Floats  # to each column's variance
    data_factors: Floats
    data_weights: Floats
    natural: Floats  # for all replicas: the variances of `natural_variances`
    whiten: Floats  # and the matrix that makes a row of noise, times it, have the covariance wI


@kernel
def _leaves_open(effect: Floats, variance: float) -> bool:
    """`effect` is a column's mean, whitened."""
    return bool(dot(effect, effect) < _OPEN * len(effect) * variance)


def doubting_guesses(prior: Prior, whiten: Floats) -> Floats:
    """The prior's covariance, if the columns that it leaves open may be any multiple of their mean, within about 1.

    A mean that overstates A and B together fits the data of its own gain, and makes probing look too dear.
    """
    effects = product(prior.mean.T, whiten)
    for effect, variance in zip(effects, np.diag(prior.cov), strict=True):
        effect *= _leaves_open(effect, variance)
    return as_float_array(prior.cov + product(effects, effects.T))


@allocating_kernel
def is_open(priors: Priors, r: int, column: int) -> bool:
    """Whether the prior, as widened, leaves it open what this column is."""
    effect = times(transposed(priors.means[r])[column : column + 1], priors.whiten)[0]
    return _leaves_open(effect, priors.covs[r, column, column] + priors.added[r, column])


@allocating_kernel
def widened_covariance(priors: Priors, r: int) -> Floats:
    cov = corner(priors.covs[r], len(priors.natural), len(priors.natural))
    for j in range(len(cov)):
        cov[j, j] += priors.added[r, j]
    return cov


@allocating_kernel
def surprises(F: Floats, errors: Floats, cov: Floats) -> tuple[Floats, Floats]:
    """The slope of the data's log likelihood along each column of the prior's mean, a row each, and its covariance.

    `errors` are what that mean leaves of the targets of the regressors F, whitened. Both are destroyed.
    """
    Ft = transposed(F)
    spread = times(times(F, cov), Ft)
    add_into(spread, identity(len(F), len(F)))
    linalg.gauss_jordan(spread, F, errors)
    return times(Ft, errors), times(Ft, F)


@allocating_kernel
def data_rows(priors: Priors, r: int, whiten: Floats) -> tuple[Floats, Floats]:
    """The data as p rows of regressors, and the whitened errors that the prior's mean leaves of their targets."""
    d, p = priors.means[r].shape
    F, errors = np.empty((p, p)), np.empty((p, d))
    for i in range(p):
        root = math.sqrt(priors.data_weights[r, i])
        assign(F[i], root, priors.data_factors[r, i][d:])
        assign(errors[i], root, priors.data_factors[r, i][:d])
    add_scaled(errors, -1.0, times(F, transposed(priors.means[r])))
    return F, times(errors, whiten)


@allocating_kernel
def _surprises(priors: Priors, r: int) -> tuple[Floats, Floats]:
    F, errors = data_rows(priors, r, priors.whiten)
    return surprises(F, errors, widened_covariance(priors, r))


@kernel
def hint(information: float) -> float:
    """The rarity that is enough to widen an open column, given the data's information on it in natural units."""
    return _HINT * min(max(log(1 / information), 2.0), 12.0)


@allocating_kernel
def most_surprising(slopes: Floats, cov: Floats, rarities: Floats, states: int) -> int:
    """The column that explains most, among those beyond Laurent and Massart's bound on a chi-square; or -1."""
    p, d = slopes.shape
    worst, most = -1, 0.0
    for j in range(p):
        if cov[j, j] > 0:
            chi = dot(slopes[j], slopes[j]) / cov[j, j]
            score, rarity = chi * _BLAME_INPUTS if j >= states else chi, rarities[j]
            if chi > d + 2 * math.sqrt(d * rarity) + 2 * rarity and score > TIE * most:
                worst, most = j, score
    return worst


@allocating_kernel
def rebuild(factors: Floats, weights: Floats, priors: Priors, r: int) -> None:
    """Make the posterior that of the widened prior, which counts as one row of data for each column."""
    d, p = priors.means[r].shape
    root, rows = np.zeros((1, p, p)), identity(p, p)
    linalg.factor_each(root, widened_covariance(priors, r).reshape(1, p, p))
    linalg.solve_inplace(root[0], rows, np.empty((p, 0)))
    targets, row = times(rows, transposed(priors.means[r])), np.zeros((1, d + p + WIDTH))
    copy_into(factors[r], priors.data_factors[r])
    assign(weights[r], 1.0, priors.data_weights[r])
    for i in range(p):
        assign(row[0][:d], 1.0, targets[i])
        assign(row[0][d:], 1.0, rows[i])
        absorb(factors, weights, np.full(1, r), row, np.ones(1))


@allocating_kernel
def widen_columns(added: Floats, slopes: Floats, cov: Floats, rarities: Floats, states: int) -> None:
    """Give each column that is too surprising the variance that makes the data most likely."""
    p, d = slopes.shape
    for _ in range(p):
        j = most_surprising(slopes, cov, rarities, states)
        if j < 0:
            break
        kept = d * cov[j, j] / dot(slopes[j], slopes[j])  # it leaves this column a chi-square of d
        added[j] += (1 / kept - 1) / cov[j, j]
        along, shrink = transposed(cov[j : j + 1]), (kept - 1) / cov[j, j]
        add_scaled(slopes, shrink, times(along, slopes[j : j + 1]))
        add_scaled(cov, shrink, times(along, transposed(along)))


@allocating_kernel
def _test_prior(priors: Priors, r: int, step: int) -> None:
    """Work out anew what must be added to the prior's variances. A replica whose prior fails starts its age again."""
    d, p = priors.means[r].shape
    added, uninformed, age = priors.added[r], True, step + 1 - priors.born[r]
    assign(added, float(priors.refuted[r]), priors.natural)
    for j in range(d, p):
        uninformed &= is_open(priors, r, j)
    if uninformed and not priors.refuted[r]:  # too small a B would never be probed, and so never be contradicted
        for j in range(d, p):
            added[j] = max(0.0, min(1.0, age / PATIENCE) * priors.natural[j] - priors.covs[r, j, j])
    slopes, cov = _surprises(priors, r)
    if not priors.refuted[r] and most_surprising(slopes, cov, np.full(p, DOUBTFUL if uninformed else REFUTED), d) >= 0:
        priors.refuted[r], priors.born[r] = 1, step
        assign(added, 1.0, priors.natural)
        slopes, cov = _surprises(priors, r)
    rarities = np.full(p, DOUBTFUL if priors.refuted[r] else math.inf)
    for j in range(d, p):
        if uninformed and cov[j, j] > 0:  # the size of such a B is anyone's guess, so a hint is enough to raise it
            rarities[j] = hint(cov[j, j] * priors.natural[j])
    widen_columns(added, slopes, cov, rarities, d)


@allocating_kernel
def _widen(posterior: Factored, priors: Priors, replicas: Ints, step: int) -> None:
    for r in replicas:
        priors.born[r] = priors.born[r] or step
        is_stale = priors.born[r] == step or dot(priors.added[r], priors.added[r]) > 0
        _test_prior(priors, r, step)
        if is_stale or dot(priors.added[r], priors.added[r]) > 0:
            rebuild(posterior.factors, posterior.weights, priors, r)


@kernel
def _learn_both(
    weight: float, data: Regression, copy: Regression, both: Factored, alone: Factored, watch: Watch, count: int
) -> int:
    copy_into(copy.rows[:count], data.rows)
    remember(count, data, watch)
    learn(weight, data, both, count)
    learn(weight, copy, alone, count)
    return watch_errors(count, copy, alone.row_weights, weight, watch)


class WideningPosterior(Posterior):
    """Also keeps the data alone. Their information, not the posterior's, ends an episode, however sure the prior is."""

    def __init__(self, prior: Prior, regression: Regression, priors: Priors, watch: Watch) -> None:
        super().__init__(prior, regression)
        ignored, row_weights = np.ones((2, len(self.shrinkage)))
        both = pinned(Factored(self.factors, self.weights, ignored, row_weights))
        alone = pinned(Factored(priors.data_factors, priors.data_weights, self.shrinkage, row_weights))
        copy = regression._replace(rows=whole_lanes(*regression.rows.shape))
        learning = 1 / self.noise_level, pinned(regression), pinned(copy), both, alone, pinned(watch)
        self._watch = watch
        self._learn_both = partial(bind(_learn_both, *learning, 0), *learning)
        self._widen = self._widener(both, pinned(priors), regression.replicas)

    def _widener(self, both: Factored, priors: Priors, example: Ints) -> Callable[[Ints, int], None]:
        return partial(bind(_widen, both, priors, example, 0), both, priors)

    def update(self, rows: int) -> None:
        if alarms := self._learn_both(rows):
            changed = self._watch.alarmed[:alarms].copy()
            for listener in self.on_change:
                listener(changed)

    def widen(self, replicas: Ints, step: int) -> None:
        """Bring these replicas' posteriors up to date with what their data say of the prior."""
        self._widen(replicas, step)
