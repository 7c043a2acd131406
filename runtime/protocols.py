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
    """What the plant says in one round. Only the agents in `own` are addressed."""

    step: int
    shared: Any
    own: dict[int, Any]
    masks: dict[int, Mask] | None = None


@dataclass(slots=True)
class Observation:
    """One agent's part of a round. `mask` marks the replicas that concern it; None means all."""

    step: int
    shared: Any
    own: Any
    mask: Mask | None = None


class Agent(Protocol):
    def act(self, observation: Observation) -> Any:
        """Answer the plant. The answer goes to nobody else."""


class Plant(Protocol):
    """A plant may set `zero_copy = True` to skip the encoding of messages on the `local` engine.

    It then promises that it and its agents never change an array once it is sent or received, and that no
    array sent is a view of one that the receiver may not see.
    """

    def observe(self) -> Round | None:
        """The next round, or None when the run is over."""

    def step(self, answers: Mapping[int, Any]) -> None:
        """Take the answer of each agent that the round addressed."""

    def result(self) -> Any:
        """What the run measured, as a message."""
