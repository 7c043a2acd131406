"""Drivers who change: by the keys of a study, or by a memory of their own."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from coseed.agents.switching.drivers import AddressedDriver, UserDriver
from coseed.numerics.arrays import Words
from coseed.plant.switching.messages import NOBODY
from coseed.plant.switching.model import Indices
from coseed.runtime.protocols import Agent, Observation
from coseed.runtime.state import Saved


class Memory(NamedTuple):
    """Which of `episode` and `step` a user's `act` and `reset` ask for. `reset` is None if there is no such method."""

    act: tuple[str, ...]
    reset: tuple[str, ...] | None


class RememberingDriver:
    """Hosts an object of a user's class for each replica. Its memory cannot be saved, and a block is one episode."""

    def __init__(self, make: Callable[[], UserDriver], memory: Memory, actions: int, keys: Words) -> None:
        self._drivers, self._memory, self._keys = [AddressedDriver(make(), actions) for _ in keys], memory, keys
        self._episodes = [0] * len(keys)  # that each has begun

    def act(self, observation: Observation) -> Indices:
        (episode, step), states = observation.shared, observation.own
        actions, now = np.full(states.shape, NOBODY, np.int32), {"episode": episode, "step": step}
        times = {name: now[name] for name in self._memory.act}
        for replica, (state,) in enumerate(states.tolist()):
            if state != NOBODY:
                self._catch_up(replica, episode)
                actions[replica] = self._drivers[replica].action(state, self._keys[replica], episode, step, times)
        return actions

    def _catch_up(self, replica: int, episode: int) -> None:
        """A driver is reset for each episode, also for those in which it had no turn."""
        if self._memory.reset is not None:
            driver: Any = self._drivers[replica].driver
            for begun in range(self._episodes[replica], episode + 1):
                driver.reset(**{name: begun if name == "episode" else 0 for name in self._memory.reset})
        self._episodes[replica] = episode + 1


class Stage(NamedTuple):
    """The driver that an agent is from this `episode` on, `after` so many steps in a row."""

    episode: int
    after: int
    make: Callable[[], Agent]


class ChangingDriver(Saved):
    """In each step, the last of the `stages` that applies acts. The first always applies."""

    def __init__(self, stages: Sequence[Stage], states: int) -> None:
        self._stages, self._states = [(stage, stage.make()) for stage in stages], states

    def act(self, observation: Observation) -> Indices:
        waiting, (driven, states) = observation.own != NOBODY, np.divmod(observation.own, self._states)
        actions = np.full(states.shape, NOBODY, np.int32)
        for stage, driver in reversed(self._stages):
            # A block ends where an agent changes, so its first episode speaks for all.
            if stage.episode <= observation.shared[0] and (turn := waiting & (driven >= stage.after)).any():
                actions[turn] = driver.act(replace(observation, own=np.where(turn, states, NOBODY)))[turn]
                waiting &= ~turn
        return actions

    def state(self) -> dict[str, Any] | None:
        return super().state() if all(isinstance(driver, Saved) for _, driver in self._stages) else None
