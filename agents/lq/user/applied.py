"""Telling a user's agent in a live run which input the plant applied for it."""

from collections.abc import Callable
from typing import Any

from coseed.runtime.protocols import Agent, Observation
from coseed.runtime.state import restore_to, state_of


class ToldOfInputs:
    """Takes that input off the observation, and hands it to the adapter, which may be behind a faulty link."""

    def __init__(self, factory: Callable[[], Agent]) -> None:
        self.agent = factory()
        self._adapter: Any = getattr(self.agent, "agent", self.agent)

    def act(self, observation: Observation) -> Any:
        own, applied = observation.own
        self._adapter.note_applied(applied)
        return self.agent.act(Observation(observation.step, observation.shared, own, observation.mask))

    def state(self) -> Any:
        return state_of(self.agent)

    def restore(self, state: Any) -> None:
        restore_to(self.agent, state)
