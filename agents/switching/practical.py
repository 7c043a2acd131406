"""UCRL2-MC and UCRL2 with the practical radii, which are wide for an agent that a state has come to neglect.

Radii that hold from the start spend a short run on a large task in exploring. Radii that stay narrow write off a
good agent after a few unlucky tries.

A bound at the level x is wrong about exp(-x) of the time. An agent that has driven in n of a state's t visits has

    x = min(1.7, 0.55 + (k f / 2200)²) ln((t + 1) / (n + 1)),

after k episodes, where f is the state's share of the steps. So the usual driver is taken as it is, and its rivals are
tried a little more as the visits grow. Among S states seen, t counts as k / S at least and f as 1 / S, which reaches a
state that the policy has come to avoid. `multiplier` scales the levels, and all are zero in a run's last plan. The
constants are empirical. They were chosen on the lane task, on random lakes and tables, and on small tasks with traps.
"""

from typing import Any, ClassVar

import numpy as np

from coseed.agents.switching.agent_prior import fit_priors
from coseed.agents.switching.bernstein import AgentBounds, EnvironmentBounds, plan_by_bounds
from coseed.agents.switching.change_detection import ChangeDetector
from coseed.agents.switching.step_costs import TOLD
from coseed.agents.switching.switcher import LearningSwitcher, Schedule, SwitcherConfig
from coseed.numerics.arrays import Floats, Ints
from coseed.numerics.draws import log
from coseed.numerics.jit import bind, kernel
from coseed.plant.switching.messages import SharedCounts, Steps
from coseed.plant.switching.model import Choices

_FIRST_FACTOR, _LAST_FACTOR = 0.55, 1.7
_OWN_EPISODES = 2200  # so many spent in a state raise its factor by 1
_ALLOWANCE = 2.0  # the part of a level that is not spent on successors never seen
_PATIENCE = 1000  # over so many episodes spent in a state, an untried action comes to seem the best possible


@kernel
def _take_logarithms(values: Floats) -> None:
    for index in range(len(values)):
        values[index] = log(values[index])


class PracticalSwitcher(LearningSwitcher):
    """The default switcher. After a plan, `values[replica, previous, s]` is the optimistic cost of an episode."""

    saved: ClassVar = {
        **LearningSwitcher.saved,
        "state_visits": "state_visits",
        "action_values": "action_values",
        "detector": "detector",
    }
    state_version = 3

    def __init__(
        self,
        config: SwitcherConfig,
        replicas: int,
        schedule: Schedule,
        episodes: int,
        multiplier: float = 1.0,
        layers: int = 2,
        detect_changes: bool = True,
    ) -> None:
        super().__init__(config, replicas, schedule, layers)
        self._episodes, self._multiplier = episodes, multiplier
        _, _, agents, states = self.policy_shape
        self.values, self.state_visits = np.zeros((replicas, agents, states)), np.zeros((replicas, states), np.int64)
        self.action_values = np.zeros(self.choices.shape)  # of the last plan, by which the prior ranks the actions
        self._ends = np.append(0, self.view_of.max(axis=1) + 1).astype(np.int64)
        self.detector = ChangeDetector(self.choices, self._ends) if detect_changes else None
        policies = np.empty(self.policy_shape, np.uint8)
        self._plan = bind(plan_by_bounds, policies, self.values, self.action_values, config.costs, *self.bounds(0))

    def upgrade(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        """Version 2 has all the counts. What it lacks starts blank."""
        return (self.state() or {}) | super().upgrade(state, version)

    def plan(self, episode: int) -> Choices:
        if self.detector:
            self.detector.review(self.choices, episode)
        policies = np.empty(self.policy_shape, np.uint8)
        self._plan(policies, self.values, self.action_values, self.config.costs, *self.bounds(episode))
        return policies

    def bounds(self, episode: int) -> tuple[EnvironmentBounds, AgentBounds]:
        """The counts and their levels after this many episodes."""
        # Nothing that the last plan finds out can be used, so it does not explore.
        scale = self._multiplier if self.schedule.after(episode) < self._episodes else 0.0
        tries = np.einsum("rva->rv", self.choices)
        centres, weights = self._policies(tries)
        spent, levels = self._levels(np.take(tries, self.view_of, axis=1), episode)
        levels, typical, counts = scale * levels, np.maximum(0, 1 - scale * spent / _PATIENCE), self.transitions
        costs = self.step_costs.lowest(levels.max(axis=1)[..., None]) if self.step_costs else TOLD
        environment = EnvironmentBounds(self.law_of, counts.columns, counts.visits, typical, scale * _ALLOWANCE, costs)
        return environment, AgentBounds(self.view_of, centres, weights, levels)

    def _policies(self, tries: Ints) -> tuple[Floats, Floats]:
        """The posterior mean of each (replica, view), and its variance as a share of that of one draw."""
        means, prior, room = np.empty(self.choices.shape), np.empty(tries.shape), np.empty(self.choices.shape[2])
        fit_priors(means, prior, self.choices, tries, np.argsort(self.action_values, kind="stable"), self._ends, room)
        centres = (self.choices + prior[..., None] * means) / (tries + prior)[..., None]
        weights = 1 / (tries + prior + 1)
        for known, policy in self.known_views():
            centres[:, known], weights[:, known] = policy, 0
        return centres, weights

    def _levels(self, tries: Ints, episode: int) -> tuple[Floats, Floats]:
        """k f of each (replica, state), and x of each (replica, agent, state), whose n are the `tries`."""
        own = self.state_visits
        common = episode / np.maximum(1, np.count_nonzero(own, axis=1, keepdims=True))
        spent = np.maximum(common, own * (episode / np.maximum(1, own.sum(axis=1, keepdims=True))))
        visits = np.maximum(np.maximum(own, common), tries.sum(axis=1))  # pooled tries may outnumber the own visits
        # An agent who has changed is explored as in a run that began then.
        age = 1 - self.detector.changed_at[..., None] / max(1, episode) if self.detector else 1.0
        factors = np.minimum(_LAST_FACTOR, _FIRST_FACTOR + np.square(age * spent[:, None] / _OWN_EPISODES))
        ratios = np.ascontiguousarray(np.maximum(1, (age * visits[:, None] + 1) / (tries + 1)))
        _take_logarithms(ratios.reshape(-1))
        return spent, factors * ratios

    def count(self, own: Steps, shared: SharedCounts) -> None:
        super().count(own, shared)
        np.add.at(self.state_visits.reshape(-1), own.replica * np.int64(self.policy_shape[-1]) + own.state, 1)
