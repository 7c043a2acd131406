"""An LQ study's plant as a PettingZoo environment, in which all agents act at once."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike
from pettingzoo import ParallelEnv

from coseed.config.context import Context
from coseed.lq.build_plant.priors import true_optima
from coseed.lq.build_plant.scenario import Scenario
from coseed.lq.build_plant.star_scenario import StarScenario
from coseed.lq.build_plant.systems import build_system
from coseed.lq.spec import LinearSpec
from coseed.numerics.arrays import Floats
from coseed.numerics.keys import derive_keys
from coseed.plant.lq.dynamics import LinearDynamics, TrueSystem
from coseed.plant.lq.scoring import Scorer, ScoringModel

Observations = dict[str, Floats]
Flags = dict[str, bool]
Infos = dict[str, dict[str, float]]
_PARTS = ("_dynamics", "_scorer")


def _vectors(size: int) -> spaces.Box:
    return spaces.Box(-np.inf, np.inf, (size,), np.float64)


class LinearEnv(ParallelEnv):  # type: ignore[misc]
    """The plant of an LQ study as a PettingZoo `ParallelEnv`, with the methods of that class.

    `agent_n` runs system n. It observes x1, then agent 1's previous input, then any signals that change, then its
    own state if n > 1. The input is left out under `learner.input = "inferred"`.

    On a network, it observes the states of the systems that its links show it, in order and each with its delay. Then
    come the inputs that `Briefing.input` would give for them, unless inputs are inferred, and then the signals.

    Every agent is rewarded with minus the team's cost in the step. The horizon truncates an episode and divergence
    terminates it; the last infos hold its `regret` and `excess`, or its `cost` if there is no exact optimum. On a
    network they have no `excess`.

    The reward depends on all states, so a policy that reads it knows more than coseed's agents do. Faults and the
    study's learner play no part. `copy.deepcopy(env)` plays on from the same state, with the same noise.
    """

    metadata: ClassVar[dict[str, str | list[str] | bool]] = {
        "name": "coseed_lq_v0",
        "render_modes": [],
        "is_parallelizable": True,
    }
    render_mode = None

    def __init__(self, spec: LinearSpec, context: Context) -> None:
        self._spec, self._sends_input = spec, spec.learner.input == "observed"
        self._scenario, seen = self._set_up(context)
        self._model = model = self._scenario.system.model
        self.possible_agents, self.agents = [f"agent_{n + 1}" for n in range(model.systems)], list[str]()
        self.observation_spaces = dict(zip(self.possible_agents, map(_vectors, seen), strict=True))
        self.action_spaces = dict(zip(self.possible_agents, map(_vectors, np.diff(model.inputs).tolist()), strict=True))
        self.state_space = _vectors(int(model.states[-1]))
        self._seed, self._episode = spec.seed, -1

    def _set_up(self, context: Context) -> tuple[Scenario, list[int]]:
        """The plant, and the size of each agent's observation."""
        self._star = star = StarScenario(self._spec, build_system(self._spec, context), context)
        model = star.system.model
        common = model.d + model.m * self._sends_input + (len(star.signals.names) - 1 if star.signals else 0)
        return star, [common, *(common + np.diff(model.states)[1:]).tolist()]

    def _truth(self, replica: range) -> tuple[TrueSystem, ScoringModel]:
        optima = true_optima(self._spec, self._star.system, self._seed, replica)
        return self._star.true_system(optima), self._star.scoring_model(optima, centralized=False)

    def _totals(self) -> dict[str, float]:
        names = ("regret", "excess") if self._scenario.is_exact else ("cost",)
        return dict(zip(names, self._scorer.totals[:, 0].tolist(), strict=False))

    def observation_space(self, agent: str) -> spaces.Box:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Box:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: Mapping[str, object] | None = None) -> tuple[Observations, Infos]:
        """The episodes after a `seed` have the noise of a study's replicas 0, 1, ... with it. `options` is unused."""
        self._seed, self._episode = (self._seed, self._episode + 1) if seed is None else (seed, 0)
        self._build()
        self._steps = 0
        self.agents = list(self.possible_agents)
        return self._observe(), {agent: {} for agent in self.agents}

    def _build(self) -> None:
        replica = range(self._episode, self._episode + 1)
        (system, scoring), keys = self._truth(replica), derive_keys(self._seed, replica, "noise")
        self._dynamics = LinearDynamics(system, self._scenario.conditions, self._model.m, keys)
        self._scorer = Scorer(scoring, self._dynamics, centralized=False)

    def __getstate__(self) -> dict[str, object]:
        """Kernels are tied to their own memory, so a copy builds its parts anew and gives them these ones' states."""
        return {name: value.state() if name in _PARTS else value for name, value in vars(self).items()}

    def __setstate__(self, state: dict[str, object]) -> None:
        self.__dict__.update(state)
        if "_dynamics" in state:
            self._build()
            for name in _PARTS:
                getattr(self, name).restore(state[name])

    def _observe(self) -> Observations:
        model, x, u = self._model, self._dynamics.x[0], self._dynamics.u[0]
        common = np.concatenate([x[: model.d], u[: model.m * self._sends_input], self._dynamics.v[0, 1:]])
        own = np.split(x[model.d :], model.states[1:-1] - model.d)
        return {agent: np.concatenate([common, part]) for agent, part in zip(self.possible_agents, own, strict=True)}

    def _input(self, agent: str, actions: Mapping[str, ArrayLike]) -> Floats:
        action, shape = np.atleast_1d(np.asarray(actions.get(agent), float)), self.action_spaces[agent].shape
        if action.shape != shape or not np.isfinite(action).all():
            raise ValueError(
                f"{agent} cannot take the action {actions.get(agent)!r}. Give finite numbers of shape {shape}."
            )
        return action

    def step(self, actions: Mapping[str, ArrayLike]) -> tuple[Observations, dict[str, float], Flags, Flags, Infos]:
        if not (agents := self.agents):
            raise RuntimeError("no episode is running. Call reset first.")
        x, u = self.state(), np.concatenate([self._input(agent, actions) for agent in agents])
        signals, u = self._scenario.signals, np.clip(u, *self._scenario.limits)
        x -= signals.setpoint @ self._dynamics.v[0] if signals else 0
        reward = -float(x @ (self._model.Q @ x) + u @ (self._model.R @ u))
        self._steps += 1
        self._dynamics.u[0] = u
        diverged, truncated = self._dynamics.advance(self._steps, 0), self._steps == self._spec.horizon
        self._scorer.score(1)
        observations, info = self._observe(), {}
        if diverged or truncated:
            self.agents, info = [], self._totals()
        ends = dict.fromkeys(agents, diverged), dict.fromkeys(agents, truncated)
        return observations, dict.fromkeys(agents, reward), *ends, {agent: dict(info) for agent in agents}

    def state(self) -> Floats:
        """The states of all systems, which no agent sees."""
        return np.array(self._dynamics.x[0])

    def render(self) -> None:
        """There is no render mode."""
