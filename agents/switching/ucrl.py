"""UCRL2-MC, and with one layer the UCRL2 baseline: plan for the best MDP within the paper's radii."""

import numpy as np

from coseed.agents.switching.optimism import AgentSets, EnvironmentSets, plan_optimistically
from coseed.agents.switching.radii import Layer, Radii
from coseed.agents.switching.switcher import LearningSwitcher, Schedule, SwitcherConfig
from coseed.numerics.jit import bind
from coseed.plant.switching.model import Choices


class OptimisticSwitcher(LearningSwitcher):
    """After a plan, `values[replica, previous, s]` is the optimistic cost of an episode."""

    def __init__(
        self, briefing: SwitcherConfig, replicas: int, schedule: Schedule, radii: Radii, layers: int = 2
    ) -> None:
        super().__init__(briefing, replicas, schedule, layers)
        self._radii = radii
        _, _, agents, states = self.policy_shape
        self.values = np.zeros((replicas, agents, states))
        self._orders = np.tile(np.arange(states, dtype=np.int32), (*self.policy_shape[:3], 1))
        policies = np.empty(self.policy_shape, np.uint8)
        example = (policies, self.values, self._orders, briefing.costs, *self.confidence_sets(0))
        self._plan = bind(plan_optimistically, *example)

    def plan(self, episode: int) -> Choices:
        policies = np.empty(self.policy_shape, np.uint8)
        self._plan(policies, self.values, self._orders, self.briefing.costs, *self.confidence_sets(episode))
        return policies

    def confidence_sets(self, episode: int) -> tuple[EnvironmentSets, AgentSets]:
        steps, visits = episode * self.briefing.horizon, self.transitions.visits
        states, actions = self.briefing.costs.environment.shape

        layer: Layer = "environment" if self.layers == 2 else "one-layer"
        radii = self._radii.of(layer, visits, states, episode + 1, steps * self.briefing.teams)
        environment = EnvironmentSets(self.law_of, self.transitions.columns, visits, radii)

        seen, centres = self.estimated_policies()
        radii = self._radii.of("agents", seen, actions, episode + 1, steps)
        for known, _ in self.known_views():
            radii[:, known] = 0
        return environment, AgentSets(self.view_of, centres, radii)
