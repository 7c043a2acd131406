"""What a plant and an agent must offer. Both are plain objects without I/O.

A message is anything msgpack holds (None, numbers, text, bytes, tuples, dicts) or a numeric NumPy array.
Lists arrive as tuples, and arrays arrive read-only.

For checkpoints, each also offers `state()`, which returns a message, and `restore(state)`. A job with a member that
does not, or whose `state()` returns None, has no checkpoints and recovers from its first step.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, ClassVar, Literal, Protocol

import numpy as np

from coseed.errors import InputError
from coseed.numerics.arrays import Mask

FaultKind = Literal["skip", "reseed", "restart", "roundoff", "drop", "delay"]
TOO_NEW = "a checkpoint was written by a newer coseed. Upgrade coseed to resume this run."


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


def state_of(member: object) -> Any:
    save = getattr(member, "state", None)
    return save() if callable(save) else None


def restore_to(member: object, state: object) -> None:
    """Undo `state_of`. A member that gave a state offers `restore`, though it need not derive from `Saved`."""
    attrgetter("restore")(member)(state)


class Saved:
    """A base class that offers `state` and `restore`.

    `saved` maps each stored name to the attribute, or dotted path, that holds it. Stored names outlive the
    attributes' names. A class that changes them raises `state_version` and extends `upgrade`.
    """

    saved: ClassVar[Mapping[str, str]] = {}
    state_version: ClassVar[int] = 2

    def state(self) -> dict[str, Any] | None:
        values = {name: attrgetter(path)(self) for name, path in self.saved.items()}
        parts = {name: value.state() for name, value in values.items() if isinstance(value, Saved)}
        if any(part is None for part in parts.values()):
            return None
        return values | parts | {"version": self.state_version}

    def upgrade(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        """A state of that version, with today's names. Version 1 was keyed by attribute, private ones included."""
        return {name.lstrip("_"): value for name, value in state.items()} if version == 1 else state

    def restore(self, state: dict[str, Any]) -> None:
        version = state.get("version", 1)
        if version > self.state_version:
            raise InputError(TOO_NEW)
        state = self.upgrade(state, version)
        for name, path in self.saved.items():
            current = attrgetter(path)(self)
            if isinstance(current, Saved):
                current.restore(state[name])
            elif isinstance(current, np.ndarray):
                current[...] = state[name]  # in place, because kernels hold on to the array
            else:
                setattr(self, path, state[name])
