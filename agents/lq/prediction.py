"""What an agent expects of the states that it has not been sent."""

from typing import NamedTuple

import numpy as np

from coseed.agents.lq.parts import Parts
from coseed.numerics.arrays import Floats, Ints
from coseed.numerics.jit import bind, kernel
from coseed.numerics.linalg import dot
from coseed.numerics.sparse import Rows, row_times


class OwnSystems(NamedTuple):
    """A group's known systems."""

    dynamics: Rows  # from (x1, u1, the signals, their states, their inputs) to their next states
    limits: Floats  # a row of lows and a row of highs for their inputs


@kernel
def _times_each(out: Floats, thetas: Floats, regressors: Floats) -> None:
    for index in range(len(out)):
        for i in range(out.shape[1]):
            out[index, i] = dot(thetas[index, i], regressors[index])


@kernel
def _times_all(out: Floats, dynamics: Rows, regressors: Floats) -> None:
    for index in range(len(out)):
        for i in range(out.shape[1]):
            out[index, i] = row_times(dynamics, i, regressors[index])


class Predictor:
    """Moves the states in the inbox on by a step, as the noise would leave them on average. Signals are held."""

    def __init__(self, agent: Parts, own: OwnSystems | None) -> None:
        self._agent, self._inbox, self._own, table = agent, agent.inbox, own, np.empty((0, 0))
        self._d, self._p = agent.posterior.shape
        self._times_each = bind(_times_each, table, agent.planner.samples, table)
        self._times_all = own and bind(_times_all, table, own.dynamics, table)

    def _regressors(self, replicas: Ints, *more: Floats) -> Floats:
        inbox = self._inbox
        return np.hstack([inbox.state[replicas, : self._d], inbox.inputs[replicas, 0], inbox.signals[replicas], *more])

    def move_x1(self, replicas: Ints, step: int) -> None:
        """To that step, by the posterior's mean or by the model that the agent is told."""
        agent, x1 = self._agent, np.empty((len(replicas), self._d))
        if truths := agent.config.privileges.truths:
            thetas = truths.at(step - 1).take(replicas, 0, mode="clip")
        else:
            thetas = agent.posterior.describe(replicas)[0]
            if agent.targets:
                thetas = agent.targets.offsets.completed(thetas, replicas)
        self._times_each(x1, thetas, self._regressors(replicas))
        self._inbox.state[replicas, : self._d] = x1

    def move_own(self, replicas: Ints, action: Floats) -> None:
        """By the last `action`. Call this while x1 is still that of the step before."""
        if self._own and self._times_all:
            states, (low, high) = self._inbox.own[replicas], self._own.limits
            inputs = action[replicas, action.shape[1] - len(low) :].clip(low, high)
            self._times_all(states, self._own.dynamics, self._regressors(replicas, states, inputs))
            self._inbox.own[replicas] = states
