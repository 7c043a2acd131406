"""The recommended learner: a cautious gain for the posterior's mean, and probing that pays for itself.

docs/learners.md has the derivation. Sigma is the posterior's column covariance, W is system 1's noise
covariance and w the mean of its diagonal, and S = R + B'PB is the cost of straying from the optimal input.
"""

import math

import numpy as np

from coseed.agents.lq.closed_loop import (
    add_scaled,
    corner,
    identity,
    inner,
    regressors,
    state_covariance,
    times,
    transposed,
)
from coseed.agents.lq.knowledge import Knowledge
from coseed.agents.lq.learners import COST_TO_GO, Learner, number
from coseed.agents.lq.posterior import Posterior
from coseed.plant.lq.linalg import add_into, apply, assign, dot, eliminate, plain, solve, transpose_into
from coseed.plant.lq.planning import Planner, PlanningModel, Scratch, fill_in
from coseed.runtime.arrays import Floats, Ints
from coseed.runtime.jit import allocating_kernel, bind
from coseed.runtime.sampler import Sampler

_EPISODE_SHARE = 8  # an episode lasts at most this fraction of the time so far
_GROWTH = 2.0  # an episode's probing adds at most this multiple of the information at hand


@allocating_kernel
def _rescale_prior(means: Floats, spreads: Floats, prior_mean: Floats, anchor: Floats, weighted: Floats) -> None:
    """Move each mean to where it would be if the prior's mean had an unknown factor, distributed as N(1, 1).

    `anchor` is the prior's mean times its column precision, and `weighted` is that after the row precision.
    """
    agreement = inner(weighted, prior_mean)
    for index in range(len(means)):
        mean, spread = means[index], spreads[index]
        share = times(times(anchor, transposed(spread)), spread)  # the prior's part of the mean
        score, information = inner(weighted, mean) - agreement, agreement - inner(weighted, share)
        add_scaled(mean, score / (1 + information), share)


@allocating_kernel
def _optimal_play(P: Floats, A: Floats, B: Floats, R: Floats, m: int) -> tuple[Floats, Floats]:
    """The gain, and the first m rows of S^-1: moves of u1, each with the known agents' best answer to it."""
    BtP = times(transposed(B), P)
    S, K, moves = times(BtP, B), np.zeros(BtP.shape), identity(len(R), m)
    add_into(S, R)
    add_scaled(K, -1.0, times(BtP, A))
    eliminate(S, K, moves)
    return K, transposed(moves)


@allocating_kernel
def _caution(moves: Floats, cov_u: Floats, cov_uz: Floats, price: float) -> Floats:
    """Minus the change of gain that is best if z = (x1, u1) also costs `price` z' Sigma z."""
    m = len(moves)
    system, pull = identity(m, m), np.zeros(cov_uz.shape)
    add_scaled(system, price, times(cov_u, moves))
    add_scaled(pull, price, cov_uz)
    eliminate(system, pull, np.empty((m, 0)))
    return times(transposed(moves), pull)


@allocating_kernel
def _design_probes(probes: Floats, moves: Floats, doubt: Floats, target: float, steps: int) -> None:
    """Fill the rows of `probes`, least known direction first. Destroys `doubt`, which is Sigma_uu / w.

    Information about a direction of u1 is counted in the cost of the probing that would give it. Each row
    makes up, over `steps` steps, for what its direction lacks of `target`.
    """
    m = len(probes)
    reach = np.empty((1, m))
    for row in range(m):
        probe, worst = probes[row], 0
        for i in range(m):
            if doubt[i, i] * moves[i, i] > doubt[worst, worst] * moves[worst, worst]:
                worst = i
        apply(probe, doubt[worst], moves)
        apply(reach[0], probe, doubt)
        cost, variance = dot(doubt[worst], probe), dot(reach[0], probe)
        if not (cost > 0 and variance * target > cost):
            probes[row:] = 0.0
            return
        known = cost / variance
        assign(probe, math.sqrt(min(target - known, _GROWTH * known) / (steps * cost)), probe)
        add_scaled(doubt, -1 / variance, times(transposed(reach), reach))


@allocating_kernel
def _revise(
    gains: Floats,
    probes: Floats,
    replicas: Ints,
    ages: Ints,
    models: Floats,
    spreads: Floats,
    values: Floats,
    W: Floats,
    w: float,
    caution: float,
    curiosity: float,
    planning: PlanningModel,
    scratch: Scratch,
) -> None:
    (n, inputs), d, m = planning.B.shape, len(W), probes.shape[1]
    for index in range(len(replicas)):
        r, age, spread = replicas[index], ages[index], spreads[index]
        fill_in(models[r], planning, scratch)
        P, C, B = values[r], corner(scratch.A, n, n), corner(scratch.B, n, inputs)
        K, moves = _optimal_play(P, C, B, planning.R, m)
        add_into(C, times(B, K))
        add_into(K, planning.offset)

        # An uncertain model adds z' Sigma z W / w to the covariance of the next x1, and P prices that.
        spread_u = transposed(spread)[d:]
        cov_u, cov_uz = times(spread_u, transposed(spread_u)), times(times(spread_u, spread), regressors(K, d, m))
        change = _caution(moves, cov_u, cov_uz, caution * inner(W, P) / w)
        add_scaled(K, -1.0, change)
        add_scaled(C, -1.0, times(B, change))
        transpose_into(gains[index], K)

        # With information E about a direction of u1, the gain's error costs `stake` / E at every step.
        X, P1 = state_covariance(C, W, age), corner(P, d, d)
        pull, blur = times(P[:d], C), times(spread, regressors(K, d, m))
        stake = inner(times(pull, X), times(W, pull))
        stake += inner(times(blur, X), blur) * inner(times(P1, W), times(W, P1)) / w
        doubt = np.zeros((m, m))
        add_scaled(doubt, 1 / w, cov_u)
        _design_probes(probes[r], moves, doubt, curiosity * math.sqrt(2 * stake * age), 1 + age // _EPISODE_SHARE)


class Recommended(Learner):
    """`caution` is the share of the model's uncertainty that the gain is charged for. `curiosity` scales the
    information that probing aims for. Neither the horizon nor any scale of the plant is assumed."""

    def __init__(self, knowledge: Knowledge, caution: float = 0.1, curiosity: float = 1.0) -> None:
        super().__init__(knowledge)
        prior, planning = knowledge.prior, knowledge.planning
        (d, p), W = prior.mean.shape, plain(prior.noise)
        w = float(np.trace(W)) / d
        self.probes = self.keep("probes", np.zeros((p - d, len(planning.R))))
        self._born = self.keep("born", 0)  # the step of the first episode, which a restart moves
        anchor = plain(solve(prior.cov, prior.mean.T).T)
        self._prior = (plain(prior.mean), anchor, w * solve(W, anchor))
        weights = number("caution", caution), number("curiosity", curiosity)
        planner = Planner(planning, (d, p), 1)  # until a model is accepted, the planner's is zero
        planner.adopt(np.zeros(1, np.int64), np.zeros((1, d, p)))
        values = self.keep(COST_TO_GO, planner.cost_to_go())
        self._fixed = (values, W, w, *weights, planning, Scratch.of(planning))
        cube, born = self.probes, self._born
        self._rescale_prior = bind(_rescale_prior, cube, cube, *self._prior)
        self._revise = bind(_revise, cube, cube, born, born, cube, cube, *self._fixed)

    def probing(self, step: int) -> float:
        return 1.0

    def longest_episode(self, step: int) -> int:
        return 1 + step // _EPISODE_SHARE

    def _ages(self, replicas: Ints, step: int) -> Ints:
        self._born[replicas] = born = np.where(self._born[replicas], self._born[replicas], step)
        return step + 1 - born

    def model_batch(self, posterior: Posterior, sampler: Sampler, replicas: Ints, step: int, attempt: int) -> Floats:
        if attempt:
            models = posterior.sample(replicas, sampler, step, attempt)
        else:
            models, spreads = posterior.describe(replicas)
            self._rescale_prior(models, spreads, *self._prior)
        # Shrinking the model discounts the future: a young one is not trusted with more steps than it has seen.
        models *= (1 - 1 / (self._ages(replicas, step) + 2))[:, None, None]
        return models

    def gain_batch(self, posterior: Posterior, sampler: Sampler, replicas: Ints, step: int, planner: Planner) -> Floats:
        gains, spreads = planner.gains[replicas], posterior.describe(replicas)[1]
        self._revise(gains, self.probes, replicas, self._ages(replicas, step), planner.samples, spreads, *self._fixed)
        return gains
