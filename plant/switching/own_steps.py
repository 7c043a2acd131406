"""A Gymnasium environment that is run through its own `reset` and `step`, one episode after another."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from coseed.errors import FAILURES, AgentError, users_failure
from coseed.numerics.arrays import Floats, Words
from coseed.numerics.draws import uniform
from coseed.plant.switching.messages import NOBODY
from coseed.plant.switching.model import Indices, Spaces
from coseed.plant.switching.tables import MAX_COST


class OwnSteps:
    """One environment for each replica, which lasts for the whole run. A subclass says how to `make` one.

    An episode that terminates, or is truncated before the horizon, goes to the state after the last of the space.
    `paid[replica, step]` is minus the reward.
    """

    make: ClassVar[Callable[[], Any]]

    def __init__(self, spaces: Spaces, horizon: int, keys: Words) -> None:
        self._spaces, self._keys, self._horizon = spaces, keys, horizon
        self._environments: list[Any] = []
        self.paid: Floats = np.zeros((len(keys), horizon))

    def move(self, states: Indices, actions: Indices, episode: int, step: int) -> None:
        """Fill `states[replica, step]`, after the `actions[replica]` of the step before."""
        try:
            states[:, step] = self._step(actions, step) if step else self._reset(episode)
        except FAILURES as error:
            raise AgentError(
                f"environment.gymnasium: {type(self).__name__} failed in step {max(0, step - 1)} of episode {episode}: "
                f"{type(error).__name__}: {users_failure()}"
            ) from error

    def close(self) -> None:
        while self._environments:
            self._environments.pop().close()

    def _reset(self, episode: int) -> list[int]:
        seeds = [int(uniform(key, episode, 0) * 2**52) for key in self._keys]
        for seed in seeds[len(self._environments) :]:
            self._environments.append(made := type(self).make())
            made.action_space.seed(seed + 1)  # wrappers draw from it, and `reset` does not seed it
        self.paid.fill(0.0)
        pairs = zip(self._environments, seeds, strict=True)
        return [self._spaces.states.number(made.reset(seed=seed)[0]) for made, seed in pairs]

    def _step(self, actions: Indices, step: int) -> list[int]:
        (states, moves), successors = self._spaces, []
        for replica, action in enumerate(actions.tolist()):
            if action == NOBODY:
                successors.append(states.size)
                continue
            observation, reward, terminated, truncated, _ = self._environments[replica].step(moves.value(action))
            if not abs(reward := float(reward)) <= MAX_COST:
                raise ValueError(f"the reward {reward} is not finite, or beyond {MAX_COST:g}")
            self.paid[replica, step - 1] = -reward
            is_over = terminated or (truncated and step < self._horizon)
            successors.append(states.size if is_over else states.number(observation))
        return successors
