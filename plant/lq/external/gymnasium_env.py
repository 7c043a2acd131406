"""A Gymnasium environment as a simulator. Its rewards are not used, since the study has a cost of its own."""

from collections.abc import Callable
from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from numpy.typing import ArrayLike

from coseed.numerics.arrays import Floats
from coseed.plant.lq.external.instances import SimulatorError

_NO_TIME_LIMIT = -1


class GymnasiumSimulator:
    """A subclass names the environment by its `spec`, and may have a function `to_state` of an observation.

    The whole horizon is one episode. A reset in between would be a jump that no input has caused, and the agents would
    learn from it. So the registered time limit is left out, and a replica whose episode terminates has diverged.
    """

    spec: ClassVar[EnvSpec]
    to_state: ClassVar[Callable[[Any], ArrayLike] | None] = None

    def __init__(self, /, **options: Any) -> None:
        self.env = gymnasium.make(self.spec, max_episode_steps=_NO_TIME_LIMIT, disable_env_checker=True, **options)
        self._to_state = type(self).to_state or np.ravel
        self._shape, self._dtype = self.env.action_space.shape or (), self.env.action_space.dtype
        self._is_truncated = False

    def reset(self, rng: np.random.Generator) -> ArrayLike:
        first = self._to_state(self.env.reset(seed=int(rng.integers(2**63)))[0])
        self._lost = np.full(np.shape(first), np.nan)
        return first

    def step(self, u: Floats) -> ArrayLike:
        if self._is_truncated:
            raise SimulatorError("the environment has truncated its episode. Lift its limit, or shorten the horizon.")
        observation, _, terminated, self._is_truncated, _ = self.env.step(u.astype(self._dtype).reshape(self._shape))
        return self._lost if terminated else self._to_state(observation)

    def close(self) -> None:
        self.env.close()
