"""The user's initial gain, which stands in for the learner's in every episode in which that might be worse.

Nothing here is random, so agents decide alike whatever their seeds.

Until a proposal passes, the agents add probes of their own, which start at 1e-4 natural units. These grow with the
information about B, until by the estimated closed loop each adds as much to the states' variances as the observed noise
does, plus 3% of each state's squared distance from its set-point. They take at most a fifth of an input's range. The
learner's own probes stay under the same limits. Such small probes cannot outweigh a prior that understates B by far, so
the data replace a posterior that they contradict.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from coseed.agents.lq.closed_loops import growth_rate, own_loop
from coseed.agents.lq.config import AgentConfig, Prior
from coseed.agents.lq.gain_trials import Trials, advance, foresight, is_refuted, make_trials
from coseed.agents.lq.holding_input import HoldingInput
from coseed.agents.lq.inbox import Inbox, Regression
from coseed.agents.lq.natural_units import natural_variances
from coseed.agents.lq.posterior import Factored, Posterior, learn
from coseed.agents.lq.targets import Targets
from coseed.numerics import linalg
from coseed.numerics.arrays import Floats, Ints, Mask
from coseed.numerics.jit import allocating_kernel, bind, kernel, pinned, short_loops
from coseed.numerics.linalg import as_float_array, assign, copy_into, dot, equal, product, transpose_into
from coseed.numerics.matrices import add_scaled, corner, identity, inner, state_covariance, times, transposed

_FLAT, _VAGUE = 1e20, 1e8  # times the natural variances of A and B; the first probe is about 1e-4 natural units
_TRUSTED = 10  # episodes in a row without a doubt, after which the learner is left alone
_LOUDNESS = 1.0  # the variance that probes may add to the state, as a share of what the noise causes
_MISS = 0.03  # and as a share of its squared distance from the set-point
_RANGE = 0.2  # the share of an input's range that its probes may take
_GROWN = 10.0  # probes have their full size once the variance of an input's effect is this many times below the rest
_STATED = 0.1  # the number of steps that the stated noise counts for, beside the observed one
_CHANGED = 40.0  # times the variance that the learner gives B after a change
_LOGGED = 0.1  # a log that leaves this share of the prior's variance has said what an input does


class _Record(NamedTuple):
    """What is kept of each replica."""

    holding: Mask  # whether the initial gain is played
    guiding: Mask  # whether the learner's is not: it is the initial one, or one on the way
    informed: Mask  # whether gains are judged by the learner's posterior
    gains: Floats  # the last that was played
    passes: Ints  # episodes in a row in which the learner's gain was better on every model
    own_probes: Floats
    loudness: Floats  # G, such that a probe e adds at most e'Ge times the noise's share to the state's variance
    ceilings: Floats  # on the size of the learner's probing
    steps: Floats
    telling: Floats  # the same, less the share that went into fitting the model
    errors: Floats  # each state's summed squared errors of prediction
    swings: Floats  # the summed cost of x1 and of the initial gain's input, over that of one step's noise


class _Setting(NamedTuple):
    trials: Trials
    state_costs: Floats  # the matrix of that cost
    input_costs: Floats  # of each input, in natural units
    ranges: Floats  # between its limits


@kernel
def _observe(
    count: int, given: Regression, copy: Regression, data: Factored, ending: Floats, record: _Record, setting: _Setting
) -> None:
    short_loops()
    d, taken, w = len(setting.trials.W), 0, 0.0
    for i in range(d):
        w += setting.trials.W[i, i] / d
    for index in range(count):
        r = given.replicas[index]
        if record.passes[r] < _TRUSTED:
            assign(copy.rows[taken], 1.0, given.rows[index])
            copy.replicas[taken] = r
            taken += 1
            for i in range(d):
                record.swings[r] += given.rows[index, i] * dot(setting.state_costs[i], given.rows[index])
    learn(1 / w, copy, data, taken)
    for index in range(taken):
        r, share = copy.replicas[index], data.row_weights[index] * w
        record.steps[r] += 1
        record.telling[r] += share
        for i in range(d):
            record.errors[r, i] += share * copy.rows[index, i] ** 2
        if data.shrinkage[r] < 0.5:
            ending[r] = 0.0


@allocating_kernel
def _loudness(
    mean: Floats, spread: Floats, variances: Floats, miss: Floats, steps: int, swing: float, setting: _Setting
) -> tuple[Floats, bool]:
    """What a probe adds to each noisy state's variance within these steps, as a share of what it may add.

    Also says whether the probes have reached their full size.
    """
    d, p = mean.shape
    noise, shares, w, closed = np.empty((d, d)), np.zeros((d, d)), 0.0, own_loop(setting.trials.K, mean)
    for i in range(d):
        w += setting.trials.W[i, i] / d
        for j in range(d):
            noise[i, j] = setting.trials.correlations[i, j] * math.sqrt(variances[i] * variances[j])
    X, noisy, by_noise = state_covariance(closed, noise, steps), 0, 0.0
    for i in range(d):
        swing += _MISS * miss[i] * dot(setting.state_costs[i], miss)
        if setting.trials.W[i, i] > 0:
            shares[i, i] = 1 / (X[i, i] + _MISS * miss[i] ** 2)
            noisy, by_noise = noisy + 1, by_noise + X[i, i] * shares[i, i]
    w *= noisy / by_noise  # an unknown effect is as likely on any state
    effects, spread_u = transposed(mean)[d:], transposed(spread)[d:]
    G = times(times(effects, state_covariance(transposed(closed), shares, steps)), transposed(effects))
    cov_u, is_grown = times(spread_u, transposed(spread_u)), True
    for j in range(p - d):  # nor may an input with little effect on x1 cost much more than all else
        G[j, j] += setting.input_costs[j] / max(1.0, swing) + 1 / (_RANGE * setting.ranges[j]) ** 2
        is_grown &= _GROWN * cov_u[j, j] < w * G[j, j]
    add_scaled(G, 1 / w, cov_u)
    return G, is_grown


@allocating_kernel
def _listen(
    replicas: Ints, means: Floats, spreads: Floats, misses: Floats, record: _Record, setting: _Setting
) -> tuple[Floats, Mask]:
    """Find each replica's loudness. Returns the variances of its noise, and whether its probes have grown."""
    d, found, is_grown = len(setting.trials.W), np.empty(misses.shape), np.empty(len(replicas), np.bool_)
    for index in range(len(replicas)):
        r, variances, seen = replicas[index], found[index], _STATED + record.steps[replicas[index]]
        for i in range(d):
            variances[i] = (_STATED * setting.trials.W[i, i] + record.errors[r, i]) / (_STATED + record.telling[r])
        swing, steps = record.swings[r] / seen, d + int(seen) // 4
        G, is_grown[index] = _loudness(means[index], spreads[index], variances, misses[index], steps, swing, setting)
        copy_into(record.loudness[r], G)
    return found, is_grown


@allocating_kernel
def _judge(
    gains: Floats,
    replicas: Ints,
    is_ready: Mask,
    means: Floats,
    spreads: Floats,
    noises: Floats,
    record: _Record,
    setting: _Setting,
) -> None:
    m = len(setting.input_costs)
    for index in range(len(replicas)):
        r, mean, spread, variances = replicas[index], means[index], spreads[index], noises[index]
        seen = _STATED + record.steps[r]
        played, proposed, share, doubts = record.gains[r], transposed(gains[r]), 0.0, 0
        is_new = not (record.guiding[r] and equal(proposed, played))  # a learner that finds no model keeps the gain
        if is_ready[index] and is_new:
            share, doubts = advance(played, proposed, seen, mean, spread, variances, setting.trials)
        record.passes[r] = record.passes[r] + 1 if share == 1 and not doubts else 0
        record.guiding[r] = share < 1
        record.holding[r] = share < 1 and equal(played, setting.trials.K)
        if record.holding[r] and is_refuted(seen, mean, spread, variances, setting.trials):
            record.holding[r] = record.guiding[r] = False
            record.passes[r], record.loudness[r] = _TRUSTED, 0.0
        elif record.guiding[r]:
            transpose_into(gains[r], played)
            root, probes = np.zeros((1, m, m)), identity(m, m)
            linalg.factor_each(root, record.loudness[r : r + 1])
            linalg.solve_inplace(root[0], probes, np.empty((m, 0)))
            record.own_probes[r] = 0.0
            if math.isfinite(inner(probes, probes)):
                add_scaled(record.own_probes[r], math.sqrt(_LOUDNESS), probes)


@allocating_kernel
def _set_ceilings(replicas: Ints, theirs: Floats, record: _Record) -> None:
    m = record.loudness.shape[1]
    for r in replicas:
        probes = corner(theirs[r], m, m)
        loudness = inner(times(probes, record.loudness[r]), probes)
        record.ceilings[r] = math.sqrt(_LOUDNESS / loudness) if loudness > 0 else math.inf


@kernel
def _choose_probes(probes: Floats, theirs: Floats, size: float, record: _Record) -> None:
    for r in range(len(probes)):
        for i in range(probes.shape[1]):
            if record.guiding[r]:
                assign(probes[r, i], 1.0, record.own_probes[r, i])
            else:
                assign(probes[r, i], min(size, record.ceilings[r]), theirs[r, i])


@allocating_kernel
def _stand_out(effects: Floats, spreads: Floats, W: Floats) -> Mask:
    """For each replica, which inputs' columns of `effects` are over three standard deviations from zero."""
    short_loops()
    (count, d, p), w = effects.shape, 0.0
    found = np.zeros((count, p - d), np.bool_)
    for i in range(d):
        w += W[i, i] / d
    for index in range(count):
        for j in range(d, p):
            variance, beyond = 0.0, 0.0
            for k in range(p):
                variance += spreads[index, k, j] ** 2
            for i in range(d):
                beyond += w * effects[index, i, j] ** 2 / W[i, i] - 9 * variance if W[i, i] > 0 else 0.0
            found[index, j - d] = beyond > 0
    return found


class InitialGain:
    """Stands between the learner and the control law, which takes its `probes` and `probing` from here.

    Gains are judged by the run's data alone, since a vague prior can be off by any factor. Only a learner that
    starts with knowledge of B, from its prior or from a log, is judged by its own `posterior`, until the plant changes.
    `kept` is what this adds to the belief.
    """

    def __init__(
        self,
        config: AgentConfig,
        inbox: Inbox,
        posterior: Posterior,
        targets: Targets | None,
        gains: Floats,
        probes: Floats,
        probing: Callable[[int], float],
    ) -> None:
        assert config.initial_gain is not None
        planning, W, (m, d) = config.planning, as_float_array(config.prior.noise), config.initial_gain.shape
        (count, n, inputs), natural = gains.shape, natural_variances(planning, W, m)
        copy = Regression.empty(count, d, m)
        vague = np.diag(natural * np.repeat([_FLAT, _VAGUE], [d, m]))
        self._data = data = Posterior(Prior(np.zeros((d, d + m)), vague, W), copy)
        self._posterior, self._noise, self._x1 = posterior, W, inbox.state[:, :d]
        self._stand_out = bind(_stand_out, gains, gains, W)
        self._gains, self._probing, self.probes = gains, probing, np.zeros((count, m, inputs))
        self._theirs = probes if np.size(probes) else np.repeat(np.eye(m, inputs)[None], count, axis=0)

        K, passes = np.zeros((inputs, n)), np.zeros(count, np.int64)
        K[:m, :d], (holding, guiding) = config.initial_gain, np.ones((2, count), bool)
        informed = np.full(count, self._knows_inputs(config.prior))
        sums = (np.zeros((count, *shape)) for shape in ((m, m), (m, m), (), (), (), (d,), ()))
        self._record = _Record(holding, guiding, informed, np.repeat(K[None], count, axis=0), passes, *sums)
        arrays = self._record._asdict() | {name: getattr(data, name) for name in ("factors", "weights", "shrinkage")}
        self.kept = {f"initial gain's {name}": array for name, array in arrays.items()}
        posterior.on_change.append(self._forget)
        self._blank = [(array, array[0].copy()) for array in arrays.values()]

        weights = np.diag(planning.Q)[:d]
        input_costs, noise_cost = natural[d:] / data.noise_level, dot(weights.copy(), np.diag(W).copy()) or 1.0
        costs = np.diag(weights / noise_cost) + product(K[:m, :d].T * input_costs / d, K[:m, :d]), input_costs
        ranges = np.full(m, np.inf) if config.input_limits is None else np.ptp(config.input_limits, axis=0)
        self._trials = trials = make_trials(K, W, m, planning)
        setting = pinned(_Setting(trials, *costs, ranges))
        self._holding = HoldingInput(config, targets, trials) if targets else None
        if self._holding:
            self.kept["initial gain's targets"] = self._holding.played
        factored = pinned(Factored(data.factors, data.weights, data.shrinkage, np.empty(count)))
        self._pinned = pinned(self._record)
        self._judging = self._pinned, setting
        self._observing = pinned(inbox.regression), pinned(copy), factored, posterior.shrinkage, self._pinned, setting
        self._observe = bind(_observe, 0, *self._observing)
        self._listen = bind(_listen, passes, gains, gains, W, *self._judging)
        self._judge = bind(_judge, gains, passes, holding, gains, gains, W, *self._judging)
        self._set_ceilings = bind(_set_ceilings, passes, self._theirs, self._pinned)
        self._choose_probes = bind(_choose_probes, self.probes, self._theirs, 0.0, self._pinned)

    def _knows_inputs(self, prior: Prior) -> bool:
        """Whether the learner knows what each input does. That it does nothing takes a log or an exact prior."""
        means, spreads = self._posterior.describe(np.zeros(1, np.int64))
        is_settled = np.sum(spreads[0] ** 2, axis=0) <= _LOGGED * np.diag(prior.cov)
        acts = self._stand_out(means, spreads, self._noise)[0]
        return bool(acts.any() and (acts | is_settled[len(self._noise) :]).all())

    def observe(self, rows: int) -> None:
        """Read the regression's first `rows` rows. An episode ends when these data have doubled their information."""
        self._observe(rows, *self._observing)

    def review(self, replicas: Ints) -> Ints:
        """Hold back each gain just planned that is not surely better. Returns those that play the initial gain."""
        watched = replicas[self._record.passes[replicas] < _TRUSTED]
        if len(watched):
            self._try(watched)
        self._set_ceilings(replicas, self._theirs, self._pinned)
        return watched[self._record.holding[watched]]

    def _try(self, replicas: Ints) -> None:
        """The steady state moves first, since a stronger gain would magnify a wrong one."""
        record, holding, (means, spreads) = self._record, self._holding, self._evidence(replicas)
        self._data.shrinkage[replicas] = 1.0
        misses = self._x1[replicas] - (holding.setpoints(replicas) if holding else 0.0)
        variances, is_ready = self._listen(replicas, means, spreads, misses, *self._judging)
        if holding:
            holding.approach(replicas, is_ready, record.gains, record.steps, means, spreads, variances)
        self._judge(self._gains, replicas, is_ready, means, spreads, variances, *self._judging)
        if holding:
            holding.play(replicas[record.passes[replicas] < _TRUSTED])

    def _evidence(self, replicas: Ints) -> tuple[Floats, Floats]:
        """The means and spreads by which these replicas are judged.

        Safe probes are too small to outweigh a prior that understates B by far, so the data then take its place.
        """
        (means, spreads), theirs = self._data.describe(replicas), self._posterior.describe(replicas)
        informed = self._record.informed[replicas]
        for r in replicas[self._stand_out(theirs[0] - means, spreads, self._noise).any(axis=1) & ~informed]:
            self._posterior.factors[r], self._posterior.weights[r] = self._data.factors[r], self._data.weights[r]
        means[informed], spreads[informed] = theirs[0][informed], theirs[1][informed]
        return means, spreads

    def probing(self, step: int) -> float:
        """Fill in this step's `probes`, at full size."""
        self._choose_probes(self.probes, self._theirs, self._probing(step), self._pinned)
        return 1.0

    def _forget(self, replicas: Ints) -> None:
        """The plant has changed, so the trials start again, unless the last model says that the initial gain fails.

        The steady input stays, and the probes start nearer to their full size, since the scale of B is known.
        """
        record, d = self._record, len(self._noise)
        for r, mean, spread in zip(replicas, *self._posterior.describe(replicas), strict=True):
            if record.passes[r] >= _TRUSTED and growth_rate(own_loop(self._trials.K, mean)) * foresight(0.0) > 1:
                continue
            for array, blank in self._blank:
                array[r] = blank
            record.informed[r], weights = False, self._data.weights[r, d:]
            weights[:] = 1 / np.clip(_CHANGED * np.sum(spread**2, axis=0)[d:], 1e-16 / weights, 1 / weights)
        if self._holding:
            self._holding.take_over(replicas)
