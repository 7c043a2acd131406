"""The paper's algorithm box, for agent 1 and for agent n alike, with the sampling left to a `Learner`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from coseed.agents.lq.config import AgentConfig
from coseed.agents.lq.kernels import (
    ControlLaw,
    RegressionRows,
    apply_gain,
    hash_gains,
    start_episodes,
    update_posterior,
)
from coseed.agents.lq.learners.base import Learner
from coseed.agents.lq.state import AgentState
from coseed.errors import AgentError
from coseed.numerics.arrays import Floats, Ints, Mask
from coseed.numerics.jit import bind, pinned
from coseed.numerics.linalg import product
from coseed.numerics.simd import whole_lanes
from coseed.plant.lq.messages import EXHAUSTED
from coseed.runtime.protocols import Observation


def _rows(observed: Any, shape: tuple[int, ...]) -> Floats:
    """An observation as kernels take it. They would read any other array's bytes as floats."""
    rows = np.ascontiguousarray(observed, float)
    if rows.shape != shape:
        raise AgentError(f"it was sent an observation of shape {rows.shape}. It needs {shape}, a row for each replica.")
    return rows


class LearningAgent(AgentState):
    def __init__(self, knowledge: AgentConfig, learner: Callable[[AgentConfig], Learner]) -> None:
        super().__init__(knowledge, learner)
        count, seat, (d, p) = self.replicas, knowledge.seat, knowledge.prior.mean.shape
        self._everyone, self._starting = np.ones(count, bool), np.empty(count, np.int64)
        self._not_sent = matrix = np.empty((0, 0))
        self._action_shape = (count, (p - d) * (0 in seat.systems) + seat.corrections.shape[1])
        self._x1_shape, self._u1_shape = (count, d), (count, p - d)
        self._pinned = belief = pinned(self.belief)
        self._weight = 1 / self.posterior.noise_level
        rows, copied = whole_lanes(2, count, d + p)
        regression = RegressionRows(np.empty(count, np.int64), rows, np.empty(count), copied, *self.learner.data_alone)
        self._regression = pinned(regression)
        fixed = knowledge.estimator, seat.local_gain, seat.corrections, self.learner.probes, self.sampler.cursors
        plans = whole_lanes(count, len(knowledge.planning.R))
        self._law = pinned(ControlLaw(*fixed, plans, np.empty(count * (p - d)), np.empty(len(knowledge.estimator))))
        self._update_posterior = bind(
            update_posterior, 0, matrix, matrix, self._everyone, belief, 0.0, self._regression
        )
        self._start_episodes = bind(start_episodes, 0, self._starting, self._everyone, belief, 0)
        self._hash_gains = bind(hash_gains, 0, self.belief.ledger, self.belief.gains)
        self._apply_gain = bind(apply_gain, 0, matrix, matrix, belief, self._law, 0.0)

    def act(self, observation: Observation) -> Any:
        self.receive(observation, observation.step)
        return self.decide(observation.step, observation.mask)

    def receive(self, observation: Observation, now: int) -> None:
        """Observe the new states, and update the posterior by (17) and (18)."""
        x1, u1, beacon = observation.shared
        arrived = self._everyone if observation.mask is None else observation.mask
        if beacon is not None and observation.step == now:
            self.follow(beacon, observation.mask)
        x1, u1 = _rows(x1, self._x1_shape), self._not_sent if u1 is None else _rows(u1, self._u1_shape)
        self._update_posterior(observation.step, x1, u1, arrived, self._pinned, self._weight, self._regression)
        if observation.own is not None:
            own = _rows(observation.own, self.own.shape)
            self.own = own if observation.mask is None else np.where(arrived[:, None], own, self.own)

    def decide(self, step: int, mask: Mask | None) -> Any:
        """Start an episode where (19) says so, apply (12), and move the estimates on by (20)."""
        running = self._everyone if mask is None else mask
        starting = self._start_episodes(step, self._starting, running, self._pinned, self.hooks.min_episode)
        if starting:
            self._choose_gains(self._starting[:starting], step)
        if self.knowledge.summary is not None:  # a centralized learner sees what the others estimate
            self.belief.state[:, self.posterior.shape[0] :] = product(self.own, self.knowledge.summary)
        actions = np.empty(self._action_shape)
        self._apply_gain(step, actions, self.own, self._pinned, self._law, self.hooks.probing(step))
        return actions, self.report(step) if self.report_due or step in self.knowledge.snapshot_steps else None

    def _choose_gains(self, replicas: Ints, step: int) -> None:
        """Sample the truncated posterior by rejection, and compute the gain (13)."""
        hooks, waiting = self.hooks, replicas.copy()
        for attempt in range(self.knowledge.attempts):
            waiting = self.planner.adopt(waiting, hooks.models(waiting, step, attempt))
            if not len(waiting):
                break
        else:
            self.belief.ledger[waiting, EXHAUSTED] += 1  # these keep their previous gain
        # TS-MARL needs neither of the next two: other learners may have a gain and a schedule of their own.
        if hooks.gains:
            self.belief.gains[replicas] = hooks.gains(replicas, step)
        if longest := hooks.longest_episode(step):
            self.belief.previous_length[replicas] = longest - 1
        self._hash_gains(step, self.belief.ledger, self.belief.gains)
        self.report_due = True
