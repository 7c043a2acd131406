"""UCRL2-MC, and with one layer the UCRL2 baseline: plan for the best MDP within the paper's L1 confidence sets.

For a row seen n times after t steps, one of W distributions over m outcomes, the `theory` radius is

    sqrt(2 (7 ln t + ln(W / delta) + (m + 1) ln 2) / n).

Only that carries the paper's regret bound. The `published` radii are those of the authors' code. In episode k of K
they are `theory` times max(0.1, 1 - 0.1 floor(3000 k / K)) for agents, and times max(0.01, 0.1 - 0.01 floor(10 k / K))
for transitions.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from coseed.agents.switching.optimism import AgentSets, EnvironmentSets, plan_optimistically
from coseed.agents.switching.switcher import Layer, LearningSwitcher, Schedule, SwitcherConfig
from coseed.numerics.arrays import Floats, Ints
from coseed.numerics.draws import log
from coseed.numerics.jit import bind
from coseed.plant.switching.model import Choices


@dataclass(frozen=True)
class Radii:
    """A rule for the radii. `episodes` is the length of the run, over which the `published` ones shrink."""

    rule: Literal["published", "theory"]
    episodes: int
    delta: float = 0.1
    multiplier: float = 1.0

    def of(self, layer: Layer, visits: Ints, outcomes: int, episode: int, steps: int) -> Floats:
        """The radius of each (replica, row) before an episode (from 1), after `steps` steps.

        That of a row never seen is infinite.
        """
        with np.errstate(divide="ignore"):
            inverse = 1 / visits
        rows, t = visits.shape[1], max(1.0, float(steps))
        scale = math.sqrt(2 * (7 * log(t) + log(rows / self.delta) + (outcomes + 1) * log(2.0)))
        if self.rule == "published" and layer == "agents":
            scale *= max(0.1, 1 - 0.1 * (3000 * episode // self.episodes))
        elif self.rule == "published":
            scale *= max(0.01, 0.1 - 0.01 * (10 * episode // self.episodes))
        return np.asarray(self.multiplier * scale * np.sqrt(inverse))


class OptimisticSwitcher(LearningSwitcher):
    """UCRL2-MC or UCRL2. After a plan, `values[replica, previous, s]` is the optimistic cost of an episode."""

    def __init__(
        self, config: SwitcherConfig, replicas: int, schedule: Schedule, radii: Radii, layers: int = 2
    ) -> None:
        super().__init__(config, replicas, schedule, layers)
        self._radii = radii
        self.values = np.zeros((replicas, *self.policy_shape[2:]))
        self._orders = np.tile(np.arange(self.policy_shape[3], dtype=np.int32), (*self.policy_shape[:3], 1))
        policies = np.empty(self.policy_shape, np.uint8)
        example = (policies, self.values, self._orders, config.costs, *self.confidence_sets(0))
        self._plan = bind(plan_optimistically, *example)

    def plan(self, episode: int) -> Choices:
        policies = np.empty(self.policy_shape, np.uint8)
        self._plan(policies, self.values, self._orders, self.config.costs, *self.confidence_sets(episode))
        return policies

    def confidence_sets(self, episode: int) -> tuple[EnvironmentSets, AgentSets]:
        """The balls around the counts after this many episodes."""
        steps, visits = episode * self.config.horizon, self.transitions.visits
        states, actions = self.config.costs.environment.shape

        radii = self._radii.of(self.layer, visits, states, episode + 1, steps * self.config.teams)
        environment = EnvironmentSets(self.law_of, self.transitions.columns, visits, radii)
        if self.step_costs:
            one_draw = self._radii.of(self.layer, np.ones_like(visits), 2, episode + 1, steps * self.config.teams)
            environment = environment._replace(costs=self.step_costs.lowest(one_draw[0, 0] ** 2 / 2))

        seen, centres = self.estimated_policies()
        radii = self._radii.of("agents", seen, actions, episode + 1, steps)
        for known, _ in self.known_views():
            radii[:, known] = 0
        return environment, AgentSets(self.view_of, centres, radii)
