"""One team of a switching problem as a PettingZoo environment, in which agents take turns."""

import secrets
from collections.abc import Mapping
from typing import ClassVar

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv

from coseed.numerics.arrays import Ints
from coseed.numerics.keys import derive_keys
from coseed.plant.switching.episodes import TransitionSampler, next_state
from coseed.plant.switching.model import Environment, Team

SWITCHER = "switcher_0"


class SwitchingEnv(AECEnv):  # type: ignore[misc]
    """One team of a switching study as a PettingZoo `AECEnv`, with the methods of that class.

    In each step `switcher_0` picks an index d, and then `driver_d` picks the action. The switcher observes
    [step, previous controller, state], and a driver observes the state. After the driver's turn, every agent is
    rewarded with minus the step's cost.

    Attributes
    ----------
    environment
        The task's transitions, costs and horizon.
    team
        The agents' names and costs. `team.policies[d, state]` holds the probabilities of the study's own drivers.
    """

    metadata: ClassVar[dict[str, str | list[str]]] = {"name": "coseed_switching_v0", "render_modes": []}
    render_mode = None

    def __init__(self, environment: Environment, team: Team) -> None:
        super().__init__()
        self.environment, self.team, self._dynamics = environment, team, TransitionSampler.of(environment)
        self._drivers = [f"driver_{index}" for index in range(len(team.names))]
        self.possible_agents = [SWITCHER, *self._drivers]
        seen = spaces.MultiDiscrete([environment.horizon + 1, len(team.names), environment.states])
        self.observation_spaces: dict[str, spaces.Discrete | spaces.MultiDiscrete] = {SWITCHER: seen}
        self.action_spaces = {SWITCHER: spaces.Discrete(len(team.names))}
        for driver in self._drivers:
            self.observation_spaces[driver] = spaces.Discrete(environment.states)
            self.action_spaces[driver] = spaces.Discrete(environment.actions)
        self._seed(secrets.randbits(128))

    def observation_space(self, agent: str) -> spaces.Discrete | spaces.MultiDiscrete:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Discrete:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: Mapping[str, object] | None = None) -> None:
        """With a study's `seed`, the episodes have the luck of its first team and replica. `options` is unused."""
        if seed is not None:
            self._seed(seed)
        self._episode += 1
        self._step, self._controller, self._fees = 0, 0, 0.0
        self._state = next_state(self._dynamics, self._key, self._episode, 0, 0, 0)
        self.agents, self.agent_selection = list(self.possible_agents), SWITCHER
        self.rewards = dict.fromkeys(self.agents, 0.0)
        self._cumulative_rewards = dict(self.rewards)
        self.infos: dict[str, dict[str, float]] = {agent: {} for agent in self.agents}
        self._mark_end()

    def observe(self, agent: str) -> Ints:
        return np.array([self._step, self._controller, self._state] if agent == SWITCHER else self._state)

    def step(self, action: int) -> None:
        agent = self.agent_selection
        if self.terminations[agent] or self.truncations[agent]:
            self._was_dead_step(action)
            return
        if not self.action_spaces[agent].contains(action):
            raise ValueError(f"{agent} cannot take the action {action!r}; it has {self.action_spaces[agent]}")
        self._cumulative_rewards[agent], action, reward = 0.0, int(action), 0.0
        if agent == SWITCHER:
            self._fees = self.team.control_costs[action] + self.team.switch_costs[self._controller, action]
            self._controller, self.agent_selection = action, self._drivers[action]
        else:
            reward = -float(self.environment.costs[self._state, action] + self._fees)
            self._step, self.agent_selection = self._step + 1, SWITCHER
            self._state = next_state(self._dynamics, self._key, self._episode, self._step, self._state, action)
            self._mark_end()
        self.rewards = dict.fromkeys(self.agents, reward)
        self._accumulate_rewards()

    def render(self) -> None:
        """There is no render mode."""

    def close(self) -> None:
        """There is nothing to release."""

    def _seed(self, seed: int) -> None:
        self._key, self._episode = derive_keys(seed, [0], "environment")[0], -1

    def _mark_end(self) -> None:
        # The horizon is part of the problem, so reaching it ends an episode and does not truncate it.
        over = bool(self.environment.terminal[self._state]) or self._step == self.environment.horizon
        self.terminations = dict.fromkeys(self.agents, over)
        self.truncations = dict.fromkeys(self.agents, False)
