"""The recommended learner: a cautious gain for the posterior's mean, and probing that pays for itself.

docs/method.md has the derivation. Sigma is the posterior's column covariance, W is system 1's noise
covariance and w the mean of its diagonal, and S = R + B'PB is the cost of straying from the optimal input.
"""

import math
from typing import NamedTuple

import numpy as np

from coseed.agents.lq.config import AgentConfig
from coseed.agents.lq.control_law import regressors
from coseed.agents.lq.inbox import Regression
from coseed.agents.lq.learners.base import Learner, check_number
from coseed.agents.lq.learners.drift import make_watch
from coseed.agents.lq.learners.entry_widening import WideningEntries
from coseed.agents.lq.learners.parents_help import ParentsHelp
from coseed.agents.lq.learners.relearning import Relearning
from coseed.agents.lq.learners.soft_start import largest_inputs, restrain_probes, restraint
from coseed.agents.lq.learners.widening import TIE, Priors, WideningPosterior, doubting_guesses, is_open
from coseed.agents.lq.natural_units import natural_variances, resting_cost_to_go, variances_of, whitener
from coseed.agents.lq.posterior import FLAT, Posterior, factored, no_data
from coseed.numerics import linalg
from coseed.numerics.arrays import Floats, Ints
from coseed.numerics.jit import allocating_kernel, bind, pinned
from coseed.numerics.linalg import add_into, as_float_array, assign, dot, solve_inplace, transpose_into, vecmat
from coseed.numerics.matrices import add_scaled, corner, identity, inner, state_covariance, times, transposed
from coseed.numerics.riccati.solve import solve_into
from coseed.plant.lq.optimal.planning import Planner, PlanningModel, Scratch, fill_in
from coseed.runtime.sampler import Sampler

_EPISODE_SHARE = 8  # an episode lasts at most this fraction of the time so far
_GROWTH = 2.0  # an episode's probing adds at most this multiple of the information at hand
_HOPE = 1.5  # the imagined inputs' strength, as a multiple of what is unknown about B
_YOUTH = 30  # steps after which the imagined inputs have half of the strength that they get from an unknown A
_REBORN = 50  # the age after an alarm; a greater one would probe for a plant that has lasted as long
_CLEAR = 4.0  # standard deviations from zero, at which the sign of an input's effect is clear
_ROOM = 0.08  # of an input's range, for probes after that; what the limits cut off costs more than S says
_SURGE = 10.0  # the cost-to-go of x1, over that of all noise so far, at which that strength begins to fade


class _Design(NamedTuple):
    """What a gain is designed from. `hopeful` is the planning model with an imagined input for each state of x1.

    On a network, the parents' help comes before those, and counts like the known agents' inputs on a star.
    """

    values: Floats  # the P of each replica's accepted model
    probes: Floats
    W: Floats
    row_factor: Floats
    limits: Floats  # a row of lows and one of highs for u1, or no row
    priors: Priors
    hopeful: PlanningModel
    scratch: Scratch


@allocating_kernel
def _variance_of_A(spread: Floats, natural: Floats, d: int) -> float:
    """The mean variance of an entry, in natural units."""
    columns, variance = transposed(spread), 0.0
    for j in range(d):
        variance += dot(columns[j], columns[j]) / (d * natural[j])
    return variance


@allocating_kernel
def _discount(models: Floats, spreads: Floats, replicas: Ints, step: int, design: _Design) -> None:
    """Shrinking a model discounts the future. One that is young and unsure is not trusted with many steps."""
    for index in range(len(replicas)):
        deviation = math.sqrt(_variance_of_A(spreads[index], design.priors.natural, models.shape[1]))
        discount = min(1 / (step + 3 - design.priors.born[replicas[index]]), deviation)
        add_scaled(models[index], -discount, models[index])


@allocating_kernel
def _unknown_reach(cov_u: Floats, moves: Floats, spread: Floats, priors: Priors, r: int, age: int) -> float:
    """How far the inputs may reach beyond what the model says.

    Which modes an input reaches depends on A too, so at first a known column of B counts as being as uncertain as A.
    """
    m, d = len(cov_u), len(spread) - len(cov_u)
    reach, variance = inner(cov_u, moves), _variance_of_A(spread, priors.natural, d) / (1 + age / _YOUTH)
    for j in range(m):
        if not is_open(priors, r, d + j):
            reach += variance * priors.natural[d + j] * moves[j, j]
    return reach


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
    system, change = identity(m, m), np.zeros(cov_uz.shape)
    add_scaled(system, price, times(cov_u, moves))
    add_scaled(change, price, cov_uz)
    solve_inplace(system, change, np.empty((m, 0)))
    return times(transposed(moves), change)


@allocating_kernel
def _design_probes(probes: Floats, moves: Floats, Sigma_uu: Floats, target: float, steps: int) -> None:
    """Fill the rows of `probes`, least known direction first. `Sigma_uu` comes divided by w, and is destroyed.

    Information about a direction of u1 is counted in the cost of the probing that would give it. Each row
    makes up, over `steps` steps, for what its direction lacks of `target`.
    """
    m = len(probes)
    Sigma_e = np.empty((1, m))
    for row in range(m):
        probe, worst = probes[row], 0
        for i in range(m):
            if Sigma_uu[i, i] * moves[i, i] > TIE * Sigma_uu[worst, worst] * moves[worst, worst]:
                worst = i
        vecmat(probe, Sigma_uu[worst], moves)
        vecmat(Sigma_e[0], probe, Sigma_uu)
        cost, variance = dot(Sigma_uu[worst], probe), dot(Sigma_e[0], probe)
        if not (cost > 0 and variance * target > cost):
            probes[row:] = 0.0
            return
        known = cost / variance
        assign(probe, math.sqrt(min(target - known, _GROWTH * known) / (steps * cost)), probe)
        add_scaled(Sigma_uu, -1 / variance, times(transposed(Sigma_e), Sigma_e))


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
def _doubts(B: Floats, cov_u: Floats, whiten: Floats) -> Floats:
    """For each input, from 1 if it is wholly open which way it pushes, to 0 once that is clear."""
    d = len(whiten)
    effects, doubts = times(transposed(B[:d]), whiten), np.zeros(len(cov_u))
    for j in range(len(cov_u)):
        if cov_u[j, j] > 0:
            doubts[j] = max(0.0, 1 - dot(effects[j], effects[j]) / ((d - 1 + _CLEAR**2) * cov_u[j, j]))
    return doubts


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
    n, W, d, m = gains.shape[1], design.W, len(design.W), design.probes.shape[1]
    inputs = len(design.hopeful.R) - d
    R, offset = corner(design.hopeful.R, inputs, inputs), design.hopeful.offset
    for index in range(len(replicas)):
        r, spread = replicas[index], spreads[index]
        age, spread_u = step + 1 - design.priors.born[r], transposed(spread)[d:]
        cov_u = times(spread_u, transposed(spread_u))
        fill_in(models[index], design.hopeful, design.scratch)
        C, B = corner(design.scratch.A, n, n), corner(design.scratch.B, n, inputs)

        # What is unknown about B will be learned and then used, so no mode is taken to be barely reachable.
        _, moves = _optimal_play(design.values[r], C, B, R, m)
        hope = _hope(design.values[r], states[r], W, age)
        strength = math.sqrt(hope * _unknown_reach(cov_u, moves, spread, design.priors, r, age))
        P = _hopeful_cost_to_go(design.values[r], strength, design)
        K, moves = _optimal_play(P, C, B, R, m)
        add_into(C, times(B, K))
        add_into(K, offset)

        # An uncertain model adds z' Sigma z W / w to the covariance of the next x1, and P prices that.
        cov_uz = times(times(spread_u, spread), regressors(K, d, m))
        change = _caution(moves, cov_u, cov_uz, caution * inner(W, P) / w)
        add_scaled(K, -1.0, change)
        add_scaled(C, -1.0, times(B, change))

        # With information E about a direction of u1, the gain's error costs `beta` / E at every step.
        X, P1 = state_covariance(C, W, age), corner(P, d, d)
        P1C, FZ = times(P[:d], C), times(spread, regressors(K, d, m))
        beta = inner(times(P1C, X), times(W, P1C))
        beta += inner(times(FZ, X), FZ) * inner(times(P1, W), times(W, P1)) / w
        # An input that pushes the wrong way sits at a limit, where the error lasts and feedback teaches nothing.
        doubts, doubt = _doubts(B, cov_u, design.priors.whiten) if len(design.limits) else np.empty(0), 0.0
        for each in doubts:
            doubt = max(doubt, each)
        if doubt:
            costate = times(states[r : r + 1], transposed(P1C))
            beta += doubt * inner(times(costate, W), costate)
        Sigma_uu, target = np.zeros((m, m)), curiosity * math.sqrt(2 * beta * age)
        add_scaled(Sigma_uu, 1 / w, cov_u)
        _design_probes(design.probes[r], moves, Sigma_uu, target, 1 + age // _EPISODE_SHARE)

        largest = largest_inputs(design.priors, r, w)
        restrain_probes(design.probes[r], largest, design.limits, max(_ROOM, doubt / 2))
        for j in range(len(doubts)):  # an input that rests at a limit would never outgrow its past
            largest[j] = largest[j] if doubts[j] else math.inf
        add_scaled(K, -1.0, restraint(K, moves, states[r], largest))
        if math.isfinite(inner(K, K) + inner(design.probes[r], design.probes[r])):
            transpose_into(gains[index], K[: gains.shape[2]])
        else:  # round-off has swamped the posterior, so the model's own gain stands
            design.probes[r] = 0.0


def with_imagined_inputs(planning: PlanningModel, count: int) -> PlanningModel:
    """Each of them has a weight of 1."""
    inputs, more = len(planning.R), (0, count)
    R = np.eye(inputs + count)
    R[:inputs, :inputs] = planning.R
    return planning._replace(B=np.pad(planning.B, ((0, 0), more)), R=R, offset=np.pad(planning.offset, (more, (0, 0))))


class Recommended(Learner):
    """`caution` is the share of the model's uncertainty that the gain is charged for. `curiosity` scales the
    information that probing aims for. Neither the horizon nor any scale of the plant is assumed.
    With `detect_changes`, it learns anew whenever the data show that the plant has changed."""

    is_built_in = True

    def __init__(
        self, knowledge: AgentConfig, caution: float = 0.1, curiosity: float = 1.0, detect_changes: bool = True
    ) -> None:
        super().__init__(knowledge)
        if not isinstance(detect_changes, bool | np.bool_):
            raise ValueError(f"detect_changes is {detect_changes!r}. Make it true or false.")
        prior, planning = knowledge.prior, knowledge.planning
        (d, p), W = prior.mean.shape, as_float_array(prior.noise)
        resting, w = resting_cost_to_go(planning, (d, p)), float(np.trace(W)) / d
        row_factor, whiten = linalg.cholesky(W / w), whitener(prior)
        if prior.units is None:
            natural, cov = natural_variances(planning, W, p - d, resting), doubting_guesses(prior, whiten)
            flat = factored(prior.mean, np.diag(FLAT * natural))
        else:
            natural, cov, flat = variances_of(prior), prior.cov, no_data(prior)
        data_alone = self.keep("data factors", flat[0]), self.keep("data weights", flat[1])
        self.probes = self.keep("probes", np.zeros((p - d, len(planning.R))))
        stated = self.keep("prior mean", prior.mean), self.keep("prior cov", cov)
        widened = self.keep("refuted", 0), self.keep("added", np.zeros(p))
        values = self.keep("cost-to-go", resting)
        self._priors = Priors(self.keep("born", 0), *stated, *widened, *data_alone, natural, whiten)
        self.help = ParentsHelp(knowledge.tracking, self._priors.born)
        hopeful = with_imagined_inputs(planning, self.help.count + d)
        limits = np.empty((0, 0)) if knowledge.input_limits is None else knowledge.input_limits
        known = W, row_factor, limits, self._priors, hopeful, Scratch.of(hopeful)
        self._design = pinned(_Design(values, self.probes, *known))
        signals = len(knowledge.tracking.swings) if knowledge.tracking else 0
        self._watch = make_watch(self.keep if detect_changes else None, W, p, signals, knowledge.log.errors)
        self._settings = self._design, w, check_number("caution", caution), check_number("curiosity", curiosity)
        self._exact = None if prior.std is None else prior.std == 0
        self._described: dict[tuple[int, bytes], tuple[Floats, Floats]] = {}
        cube, table, replicas = values, W, self._priors.born
        self._discount = bind(_discount, cube, cube, replicas, 0, self._design)
        self._revise = bind(_revise, cube, replicas, 0, cube, cube, table, *self._settings)

    def make_posterior(self, regression: Regression) -> Posterior:
        kind = WideningPosterior if self.knowledge.prior.units is None else WideningEntries
        self._posterior = kind(self.knowledge.prior, regression, self._priors, self._watch)
        self._relearning = Relearning(self._posterior, self._priors, self._watch)
        if self._posterior.entries:
            self.notes["added to entries"] = self._posterior.entries.added
        return self._posterior

    def attach(self, planner: Planner, states: Floats) -> None:
        planner.values, self._states = self.notes["cost-to-go"], states

    def probing(self, step: int) -> float:
        return 1.0

    def longest_episode(self, step: int) -> int:
        return 1 + (step + self.knowledge.log.steps) // _EPISODE_SHARE

    def _widen(self, replicas: Ints, step: int) -> None:
        """A log counts towards the first age, even if it refutes the prior. An alarm starts a new age, without it."""
        born, logged = self._priors.born, self.knowledge.log.steps
        new = replicas[born[replicas] == 0]
        self._posterior.widen(replicas, step)
        if len(self._watch.alarms):
            self._relearning.reweigh(replicas)
        if not len(new):
            return
        if len(self._watch.alarms):
            alarmed = self._watch.alarms[new, 0] > 0
            born[new[alarmed]], new = step - _REBORN or -1, new[~alarmed]
        if logged:
            born[new] = step - logged or -1

    def _describe(self, posterior: Posterior, replicas: Ints, step: int) -> tuple[Floats, Floats]:
        """The hooks of one episode share one description, which is costly under a prior for each entry."""
        return self._described.get((step, replicas.tobytes())) or posterior.describe(replicas)

    def model_batch(self, posterior: Posterior, sampler: Sampler, replicas: Ints, step: int, attempt: int) -> Floats:
        if not attempt:
            self._described.clear()
            self._widen(replicas, step)
            self._described[step, replicas.tobytes()] = posterior.describe(replicas)
        means, spreads = self._describe(posterior, replicas, step)
        models = posterior.sample(replicas, sampler, step, attempt) if attempt else means.copy()
        self._discount(models, spreads, replicas, step, self._design)
        if self._exact is not None:
            np.copyto(models, self.knowledge.prior.mean, where=self._exact)
        return models

    def steady_batch(self, posterior: Posterior, replicas: Ints, step: int, planner: Planner) -> Floats:
        return self._describe(posterior, replicas, step)[0].copy()

    def gain_batch(self, posterior: Posterior, sampler: Sampler, replicas: Ints, step: int, planner: Planner) -> Floats:
        gains, spreads = planner.gains[replicas], self._describe(posterior, replicas, step)[1]
        models = self.help.added_to(planner.samples[replicas], replicas, step)
        self._revise(gains, replicas, step, models, spreads, self._states, *self._settings)
        return gains
