"""The recommended learner: a cautious gain for the posterior's mean, and probing that pays for itself.

docs/learners.md has the derivation. Sigma is the posterior's column covariance, W is system 1's noise
covariance and w the mean of its diagonal, and S = R + B'PB is the cost of straying from the optimal input.
"""

import math
from typing import NamedTuple

import numpy as np

from coseed.agents.lq.config import AgentConfig, Prior
from coseed.agents.lq.learners.base import COST_TO_GO, Learner, check_number
from coseed.agents.lq.learners.closed_loop import regressors
from coseed.agents.lq.learners.natural_units import natural_variances, resting_cost_to_go
from coseed.agents.lq.learners.soft_start import largest_inputs, restrain_probes, restraint
from coseed.agents.lq.learners.widening import FLAT, TIE, Priors, doubting_guesses, widen
from coseed.agents.lq.posterior import Posterior
from coseed.numerics.arrays import Floats, Ints
from coseed.numerics.jit import allocating_kernel, bind, pinned
from coseed.numerics.linalg import add_into, as_float_array, assign, dot, invert, solve_inplace, transpose_into, vecmat
from coseed.numerics.matrices import add_scaled, corner, identity, inner, state_covariance, times, transposed
from coseed.numerics.riccati.solve import solve_into
from coseed.plant.lq.optimal.planning import Planner, PlanningModel, Scratch, fill_in
from coseed.runtime.sampler import Sampler

_EPISODE_SHARE = 8  # an episode lasts at most this fraction of the time so far
_GROWTH = 2.0  # an episode's probing adds at most this multiple of the information at hand
_HOPE = 1.5  # the imagined inputs' strength, as a multiple of what is unknown about B
_SURGE = 10.0  # the cost-to-go of x1, over that of all noise so far, at which that strength begins to fade


class _Design(NamedTuple):
    """What a gain is designed from. `hopeful` is the planning model with an imagined input for each state of x1."""

    born: Ints  # the step from which each replica counts its age, or 0 before its first episode
    values: Floats
    probes: Floats
    W: Floats
    row_factor: Floats
    priors: Priors
    hopeful: PlanningModel
    scratch: Scratch


@allocating_kernel
def _widen_each(factors: Floats, weights: Floats, replicas: Ints, step: int, design: _Design) -> None:
    for r in replicas:
        born = design.born[r] or step
        design.born[r] = step if widen(factors, weights, design.priors, r, step + 1 - born) else born


@allocating_kernel
def _discount(models: Floats, spreads: Floats, replicas: Ints, step: int, design: _Design) -> None:
    """Shrinking a model discounts the future. One that is young and unsure is not trusted with many steps."""
    d = models.shape[1]
    for index in range(len(replicas)):
        columns, variance = transposed(spreads[index]), 0.0
        for j in range(d):
            variance += dot(columns[j], columns[j]) / (d * design.priors.natural[j])
        doubt = min(1 / (step + 3 - design.born[replicas[index]]), math.sqrt(variance))
        add_scaled(models[index], -doubt, models[index])


@allocating_kernel
def _optimal_play(P: Floats, A: Floats, B: Floats, R: Floats, m: int) -> tuple[Floats, Floats]:
    """The gain, and the first m rows of S^-1: moves of u1, each with the known agents' best answer to it."""
    BtP = times(transposed(B), P)
    S, K, moves = times(BtP, B), np.zeros(BtP.shape), identity(len(R), m)
    add_into(S, R)
    add_scaled(K, -1.0, times(BtP, A))
    solve_inplace(S, K, moves)
    return K, transposed(moves)


@allocating_kernel
def _caution(moves: Floats, cov_u: Floats, cov_uz: Floats, price: float) -> Floats:
    """Minus the change of gain that is best if z = (x1, u1) also costs `price` z' Sigma z."""
    m = len(moves)
    system, pull = identity(m, m), np.zeros(cov_uz.shape)
    add_scaled(system, price, times(cov_u, moves))
    add_scaled(pull, price, cov_uz)
    solve_inplace(system, pull, np.empty((m, 0)))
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
            if doubt[i, i] * moves[i, i] > TIE * doubt[worst, worst] * moves[worst, worst]:
                worst = i
        vecmat(probe, doubt[worst], moves)
        vecmat(reach[0], probe, doubt)
        cost, variance = dot(doubt[worst], probe), dot(reach[0], probe)
        if not (cost > 0 and variance * target > cost):
            probes[row:] = 0.0
            return
        known = cost / variance
        assign(probe, math.sqrt(min(target - known, _GROWTH * known) / (steps * cost)), probe)
        add_scaled(doubt, -1 / variance, times(transposed(reach), reach))


@allocating_kernel
def _hope(P: Floats, state: Floats, W: Floats, age: int) -> float:
    """It fades as x1 outgrows all the noise so far: the imagined inputs have then failed to hold it."""
    d, surge = len(W), 0.0
    for i in range(d):
        surge += state[i] * dot(P[i][:d], state)
    return _HOPE / math.sqrt(1 + surge / (_SURGE * age * inner(W, P))) if surge > 0 else _HOPE


@allocating_kernel
def _hopeful_cost_to_go(P: Floats, strength: float, design: _Design) -> Floats:
    """The cost-to-go if x1 also had imagined inputs of this strength. The model must have been filled in."""
    A, B, hoped, K, closed, work = design.scratch
    d = len(design.W)
    for i in range(d):
        assign(B[i][len(K) - d : len(K)], strength, design.row_factor[i])
    solved = solve_into(hoped, K, closed, A, B, design.hopeful.Q, design.hopeful.R, work)
    return corner(hoped, len(P), len(P)) if solved else P


@allocating_kernel
def _revise(
    gains: Floats,
    replicas: Ints,
    step: int,
    models: Floats,
    spreads: Floats,
    states: Floats,
    design: _Design,
    w: float,
    caution: float,
    curiosity: float,
) -> None:
    (n, inputs), W, d, m = gains.shape[1:], design.W, len(design.W), design.probes.shape[1]
    R, offset = corner(design.hopeful.R, inputs, inputs), design.hopeful.offset
    for index in range(len(replicas)):
        r, spread = replicas[index], spreads[index]
        age, spread_u = step + 1 - design.born[r], transposed(spread)[d:]
        cov_u = times(spread_u, transposed(spread_u))
        fill_in(models[r], design.hopeful, design.scratch)
        C, B = corner(design.scratch.A, n, n), corner(design.scratch.B, n, inputs)

        # What is unknown about B will be learned and then used, so no mode is taken to be barely reachable.
        _, moves = _optimal_play(design.values[r], C, B, R, m)
        hope = _hope(design.values[r], states[r], W, age)
        P = _hopeful_cost_to_go(design.values[r], math.sqrt(hope * inner(cov_u, moves)), design)
        K, moves = _optimal_play(P, C, B, R, m)
        add_into(C, times(B, K))
        add_into(K, offset)

        # An uncertain model adds z' Sigma z W / w to the covariance of the next x1, and P prices that.
        cov_uz = times(times(spread_u, spread), regressors(K, d, m))
        change = _caution(moves, cov_u, cov_uz, caution * inner(W, P) / w)
        add_scaled(K, -1.0, change)
        add_scaled(C, -1.0, times(B, change))

        # With information E about a direction of u1, the gain's error costs `stake` / E at every step.
        X, P1 = state_covariance(C, W, age), corner(P, d, d)
        pull, blur = times(P[:d], C), times(spread, regressors(K, d, m))
        stake = inner(times(pull, X), times(W, pull))
        stake += inner(times(blur, X), blur) * inner(times(P1, W), times(W, P1)) / w
        doubt, target = np.zeros((m, m)), curiosity * math.sqrt(2 * stake * age)
        add_scaled(doubt, 1 / w, cov_u)
        _design_probes(design.probes[r], moves, doubt, target, 1 + age // _EPISODE_SHARE)

        largest = largest_inputs(design.priors, r, w)
        restrain_probes(design.probes[r], largest)
        add_scaled(K, -1.0, restraint(K, moves, states[r], largest))
        if math.isfinite(inner(K, K) + inner(design.probes[r], design.probes[r])):
            transpose_into(gains[index], K)
        else:  # round-off has swamped the posterior, so the model's own gain stands
            design.probes[r] = 0.0


def _with_imagined_inputs(planning: PlanningModel, count: int) -> PlanningModel:
    inputs, more = len(planning.R), (0, count)
    R = np.eye(inputs + count)
    R[:inputs, :inputs] = planning.R
    return planning._replace(B=np.pad(planning.B, ((0, 0), more)), R=R, offset=np.pad(planning.offset, (more, (0, 0))))


class Recommended(Learner):
    """`caution` is the share of the model's uncertainty that the gain is charged for. `curiosity` scales the
    information that probing aims for. Neither the horizon nor any scale of the plant is assumed."""

    def __init__(self, knowledge: AgentConfig, caution: float = 0.1, curiosity: float = 1.0) -> None:
        super().__init__(knowledge)
        prior, planning = knowledge.prior, knowledge.planning
        d, p = shape = prior.mean.shape
        natural = natural_variances(planning, prior.noise, p - d)
        flat = Posterior(Prior(prior.mean, np.diag(FLAT * natural), prior.noise), 1)
        self.data_alone = self.keep("data factors", flat.factors[0]), self.keep("data weights", flat.weights[0])
        self.probes = self.keep("probes", np.zeros((p - d, len(planning.R))))
        whiten = as_float_array(invert(flat.row_factor).T)
        stated = (
            self.keep("prior mean", as_float_array(prior.mean)),
            self.keep("prior cov", doubting_guesses(prior, whiten)),
        )
        widened = self.keep("refuted", 0), self.keep("added", np.zeros(p))
        priors = Priors(*stated, *widened, *self.data_alone, natural, whiten)
        values = self.keep(COST_TO_GO, resting_cost_to_go(planning, shape))  # until a model is accepted, it is zero
        hopeful, born = _with_imagined_inputs(planning, d), self.keep("born", 0)
        fixed = (as_float_array(prior.noise), flat.row_factor, priors, hopeful, Scratch.of(hopeful))
        self._design = pinned(_Design(born, values, self.probes, *fixed))
        self._settings = (
            self._design,
            flat.noise_level,
            check_number("caution", caution),
            check_number("curiosity", curiosity),
        )
        cube, table = values, flat.weights
        self._widen = bind(_widen_each, cube, table, born, 0, self._design)
        self._discount = bind(_discount, cube, cube, born, 0, self._design)
        self._revise = bind(_revise, cube, born, 0, cube, cube, table, *self._settings)

    def probing(self, step: int) -> float:
        return 1.0

    def longest_episode(self, step: int) -> int:
        return 1 + step // _EPISODE_SHARE

    def model_batch(self, posterior: Posterior, sampler: Sampler, replicas: Ints, step: int, attempt: int) -> Floats:
        if not attempt:
            self._widen(posterior.factors, posterior.weights, replicas, step, self._design)
        models, spreads = posterior.describe(replicas)
        if attempt:
            models = posterior.sample(replicas, sampler, step, attempt)
        self._discount(models, spreads, replicas, step, self._design)
        return models

    def gain_batch(self, posterior: Posterior, sampler: Sampler, replicas: Ints, step: int, planner: Planner) -> Floats:
        gains, spreads = planner.gains[replicas], posterior.describe(replicas)[1]
        self._revise(gains, replicas, step, planner.samples, spreads, self.common_state, *self._settings)
        return gains
