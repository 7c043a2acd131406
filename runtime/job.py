"""What to run, and where."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from coseed.runtime.protocols import Agent, Plant

Placement = Literal["together", "spread"] | Sequence[str]


@dataclass(frozen=True)
class Job:
    """One plant and its agents. Each is built in the process that holds it, by calling its factory.

    An agent's process is sent its own factory and nothing else, so `functools.partial(MyAgent, ...)` lists
    all that the agent knows at the start. The plant addresses agents by their index in `agents`.
    `actors` lists the agents that share each process (default: one each); `names` are for error messages.
    """

    plant: Callable[[], Plant]
    agents: Sequence[Callable[[], Agent]]
    actors: Sequence[Sequence[int]] = ()
    names: Sequence[str] = ()

    @property
    def seating(self) -> list[dict[int, str]]:
        """For each actor, the index and the name of its agents."""
        actors = self.actors or [[index] for index in range(len(self.agents))]
        names = self.names or [f"agent {index + 1}" for index in range(len(self.agents))]
        return [{index: names[index] for index in actor} for actor in actors]


@dataclass(frozen=True)
class Settings:
    """How jobs are run. None of this changes a result. docs/study-file.md explains each field."""

    engine: Literal["ray", "local"] = "ray"
    transport: Literal["socket", "ray"] = "socket"
    address: str | None = None
    teams: int | None = None
    placement: Placement = "together"
    deadline: float = 60.0
    checkpoint_every: float = 30.0
    max_restarts: int = 3
