"""UCRL2-MC and UCRL2 with the practical radii, which start narrow and widen as a state's visits grow.

Radii that hold from the start spend a short run on a large task in exploring. Radii that stay narrow write off a
good agent after a few unlucky tries.

A bound at the level x is wrong about exp(-x) of the time. After k episodes, a state that has had the share f of the
team's steps, among S states seen, has the level

    x = max(k f / 400, k / (c S)),  held between b L and L = ln(2 + k horizon).

The second term rises without visits, and so reaches a state that the policy has come to avoid. `_WIDENING` holds
b and c for each layer. `multiplier` scales the levels, and all are zero in a run's last plan. The constants are
empirical, and were chosen on the lane task and on small tasks with traps.
"""

from typing import ClassVar, NamedTuple

import numpy as np

from coseed.agents.switching.bernstein import AgentBounds, EnvironmentBounds, plan_by_bounds
from coseed.agents.switching.switcher import Layer, LearningSwitcher, Schedule, SwitcherConfig
from coseed.numerics.arrays import Floats
from coseed.numerics.draws import log
from coseed.numerics.jit import bind
from coseed.plant.switching.messages import SharedCounts, Steps
from coseed.plant.switching.model import Choices


class _Widening(NamedTuple):
    least: float  # b: the first level, as a share of the full one
    episodes: int  # c: so many for each state seen raise every state's level by 1
    allowance: float = 0.0  # the part of a level that is not spent on successors never seen


_WIDENING = {"environment": _Widening(0.01, 100, 2.0), "agents": _Widening(0.1, 25), "one-layer": _Widening(0.03, 150)}
_OWN_EPISODES = 400  # so many spent in a state raise its own level by 1


class PracticalSwitcher(LearningSwitcher):
    """The default switcher. After a plan, `values[replica, previous, s]` is the optimistic cost of an episode."""

    saved: ClassVar = {**LearningSwitcher.saved, "state_visits": "state_visits"}

    def __init__(
        self,
        config: SwitcherConfig,
        replicas: int,
        schedule: Schedule,
        episodes: int,
        multiplier: float = 1.0,
        layers: int = 2,
    ) -> None:
        super().__init__(config, replicas, schedule, layers)
        self._episodes, self._multiplier = episodes, multiplier
        _, _, agents, states = self.policy_shape
        self.values, self.state_visits = np.zeros((replicas, agents, states)), np.zeros((replicas, states), np.int64)
        policies = np.empty(self.policy_shape, np.uint8)
        self._plan = bind(plan_by_bounds, policies, self.values, config.costs, *self.bounds(0))

    def plan(self, episode: int) -> Choices:
        policies = np.empty(self.policy_shape, np.uint8)
        self._plan(policies, self.values, self.config.costs, *self.bounds(episode))
        return policies

    def bounds(self, episode: int) -> tuple[EnvironmentBounds, AgentBounds]:
        """The counts and their levels after this many episodes."""
        # Nothing that the last plan finds out can be used, so it does not explore.
        scale = self._multiplier if self.schedule.after(episode) < self._episodes else 0.0
        levels, allowance = scale * self._levels(self.layer, episode), scale * _WIDENING[self.layer].allowance
        counts = self.transitions
        environment = EnvironmentBounds(self.law_of, counts.columns, counts.visits, levels, allowance)
        if self.step_costs:
            lowest = self.step_costs.lowest(scale * self._levels("agents", episode)[..., None])
            environment = environment._replace(costs=lowest)

        seen, centres = self.estimated_policies()
        weights = scale / np.maximum(1, seen)
        for known, _ in self.known_views():
            weights[:, known] = 0
        radii = np.take(weights, self.view_of, axis=1) * self._levels("agents", episode)[:, None]
        return environment, AgentBounds(self.view_of, centres, radii)

    def _levels(self, layer: Layer, episode: int) -> Floats:
        """The level of each (replica, state)."""
        visits, widening = self.state_visits, _WIDENING[layer]
        own = visits * (episode / _OWN_EPISODES / np.maximum(1, visits.sum(axis=1, keepdims=True)))
        common = episode / widening.episodes / np.maximum(1, np.count_nonzero(visits, axis=1, keepdims=True))
        full = log(2.0 + episode * self.config.horizon)
        return np.asarray(np.clip(np.maximum(own, common), widening.least * full, full))

    def count(self, own: Steps, shared: SharedCounts) -> None:
        super().count(own, shared)
        np.add.at(self.state_visits.reshape(-1), own.replica * np.int64(self.policy_shape[-1]) + own.state, 1)
