"""What a plant and an agent must offer. Both are plain objects without I/O.

A message is anything msgpack holds (None, numbers, text, bytes, tuples, dicts) or a numeric NumPy array.
Lists arrive as tuples, and arrays arrive read-only.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from coseed.numerics.arrays import Mask

FaultKind = Literal["skip", "reseed", "restart", "roundoff", "drop", "delay"]


@dataclass(slots=True)
class Round:
    """What the plant says in one round.

    Messages are None, numbers, text, bytes, tuples, dicts or numeric arrays. Lists arrive as tuples, and arrays
    arrive read-only.

    Parameters
    ----------
    step
        The number of the step, counted from 1.
    shared
        The message that every agent who is addressed gets.
    own
        A private message for each agent that is addressed, by its index in the job. No other agent is called.
    masks
        For a plant that steps a batch: which replicas concern an agent, by its index. By default all do.
    """

    step: int
    shared: Any
    own: dict[int, Any]
    masks: dict[int, Mask] | None = None


@dataclass(slots=True)
class Observation:
    """One agent's part of a `Round`.

    Attributes
    ----------
    step
        The number of the step, counted from 1.
    shared
        The message that every agent who is addressed gets.
    own
        The message that only this agent gets.
    mask
        True for the replicas that concern this agent. None means all.
    """

    step: int
    shared: Any
    own: Any
    mask: Mask | None = None


class Agent(Protocol):
    """Any object with this method. With `state()` and `restore(state)` too, it can be saved in checkpoints."""

    def act(self, observation: Observation) -> Any:
        """Answer the plant's `observation` with a message. The answer goes to nobody else."""


class Plant(Protocol):
    """Any object with these methods. With `state()` and `restore(state)` too, it can be saved in checkpoints.

    A plant may set `zero_copy = True` to skip the encoding of messages on the `local` engine.

    It then promises that it and its agents never change an array once it is sent or received, and that no
    array sent is a view of one that the receiver may not see.
    """

    def observe(self) -> Round | None:
        """The next round, or None when the run is over."""

    def step(self, answers: Mapping[int, Any]) -> None:
        """Take the `answers` of the agents that the round addressed, by their indices, and move on."""

    def result(self) -> Any:
        """What the run measured, as a message."""


class LivePlant(Plant, Protocol):
    """Its `step` is given only the answers that came in time. Every round addresses all agents.

    Its `result` is a dict, to which the `Timing` is added.
    """

    def apply(self, answers: Mapping[int, Any]) -> None:
        """Act on those answers as soon as they are settled. `step` follows at the end of the period."""

    def review(self, step: int, answers: Mapping[int, Any]) -> None:
        """See all answers to a past step, the late ones too. The steps come in order."""


class Machinery(Protocol):
    """What a live plant sets in motion."""

    def stop(self) -> None:
        """Bring it to rest, if it has been started. May be called twice, and from any thread."""

    def recover(self) -> None:
        """Bring it to rest from a new process, because the plant's own is lost."""
