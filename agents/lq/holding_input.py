"""The steady state at which the initial gain aims: at first the user's, then by degrees the one that the data show.

With signals, the steady state moves first, from the set-point and `initial_input` towards the best one of the
posterior's mean. Each move is tried on the same points, by its cost from the present state against that of staying. The
gain changes only once the whole move has passed.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from coseed.agents.lq.config import AgentConfig
from coseed.agents.lq.gain_trials import DOUBTS, MODELS, Trials, doubt, foresight, model_at
from coseed.agents.lq.offsets import Filter, complete
from coseed.agents.lq.targets import Targets
from coseed.numerics.arrays import Floats, Ints, Mask
from coseed.numerics.jit import allocating_kernel, bind, pinned
from coseed.numerics.linalg import as_float_array, copy_into, dot, product
from coseed.numerics.matrices import add_scaled, corner, identity, inner, state_covariance, times, transposed
from coseed.plant.lq.optimal.targets import solve_target


class _Holding(NamedTuple):
    targets: Floats  # as played; this and the next two are as in `Aim`
    signals: Floats
    state: Floats
    cost: Floats  # of a steady state
    offsets: Filter


@allocating_kernel
def _with_offset(model: Floats, r: int, holding: _Holding) -> Floats:
    theta = np.zeros((len(model), model.shape[1] + holding.offsets.weights.shape[1]))
    add_scaled(theta, 1.0, model)
    complete(theta.reshape(1, len(theta), -1), np.full(1, r), 0, holding.offsets)
    return theta


@allocating_kernel
def _cost_from_here(steps: int, K: Floats, target: Floats, theta: Floats, r: int, holding: _Holding) -> float:
    """The summed cost of the next `steps` or so, without noise and under the newest signals."""
    (q, p), d, v = target.shape, len(theta), holding.signals[r]
    steady, start = times(holding.signals[r : r + 1], target)[0], np.ones((1, d + 1))
    Z, closed = np.zeros((p + q, d + 1)), identity(d + 1, d + 1)  # from (x1, 1) to (x1, u1, v), and to the next
    for i in range(d):
        Z[i, i], start[0, i] = 1.0, holding.state[r, i]
    add_scaled(Z[d:p], 1.0, corner(K, p - d, d))
    for j in range(d, p + q):
        Z[j, d] = steady[j] - dot(steady[:d], K[j - d]) if j < p else v[j - p]
    copy_into(closed[:d], times(theta, Z[: theta.shape[1]]))
    moments = state_covariance(closed, times(transposed(start), start), steps)
    return inner(times(Z, moments), times(holding.cost, Z))


@allocating_kernel
def _approach(
    holding: _Holding,
    trials: Trials,
    replicas: Ints,
    is_ready: Mask,
    gains: Floats,
    seen: Floats,
    means: Floats,
    spreads: Floats,
    variances: Floats,
) -> None:
    """Move each target towards the mean's best, as far as it passes. A replica stays ready only if it arrives."""
    for index in range(len(replicas)):
        r, mean, played = replicas[index], means[index], holding.targets[replicas[index]]
        way, steps, noise = np.zeros(played.shape), foresight(seen[r]), 0.0
        if not (is_ready[index] and solve_target(way, _with_offset(mean, r, holding), holding.cost)):
            continue
        add_scaled(way, -1.0, played)
        for i in range(len(mean)):
            noise += steps * holding.cost[i, i] * variances[index, i]
        staying = np.zeros(MODELS)
        for share in (1.0, 0.5, 0.25, 0.125):
            target, doubts = corner(played, len(way), way.shape[1]), 0
            add_scaled(target, share, way)
            for number in range(MODELS):
                theta = _with_offset(model_at(number, 1.0, mean, spreads[index], variances[index], trials), r, holding)
                if not staying[number]:
                    staying[number] = noise + _cost_from_here(steps, gains[r], played, theta, r, holding)
                doubts += doubt(noise + _cost_from_here(steps, gains[r], target, theta, r, holding), staying[number])
                if doubts > DOUBTS:
                    break
            if doubts <= DOUBTS:
                copy_into(played, target)
                break
            is_ready[index] = False


class HoldingInput:
    """`played` has each replica's matrix from the signals to the steady (x1, u1), and is part of the belief."""

    def __init__(self, config: AgentConfig, targets: Targets, trials: Trials) -> None:
        assert config.tracking is not None
        self._targets, self._setpoint, aim = targets, as_float_array(config.tracking.setpoint), targets.aim
        self.played, d = np.zeros(aim.targets.shape), self._setpoint.shape[1]
        self.played[:, :, :d] = self._setpoint
        if config.initial_input is not None:
            self.played[:, 0, d:] = config.initial_input
        holding = _Holding(self.played, aim.signals, aim.state, config.tracking.cost, targets.offsets.arrays)
        fixed, cube = (pinned(holding), pinned(trials)), self.played
        examples = np.empty(0, np.int64), np.empty(0, bool), cube, np.empty(0), cube, cube, aim.state
        self.approach = partial(bind(_approach, *fixed, *examples), *fixed)

    def setpoints(self, replicas: Ints) -> Floats:
        return product(self._targets.aim.signals[replicas], self._setpoint)

    def play(self, replicas: Ints) -> None:
        """Aim at these steady states in place of the learner's."""
        self._targets.aim.targets[replicas], self._targets.models[replicas] = self.played[replicas], np.nan

    def take_over(self, replicas: Ints) -> None:
        """Go on from wherever these replicas aim now."""
        self.played[replicas] = self._targets.aim.targets[replicas]
