"""An agent's belief: all that agents hold in common under a common seed (Lemma 3)."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from coseed.agents.lq.inbox import Inbox
from coseed.agents.lq.learners.base import Learner
from coseed.agents.lq.posterior import Posterior
from coseed.agents.lq.stopping_rules import Episodes
from coseed.numerics.arrays import Ints
from coseed.plant.lq.messages import EPISODES
from coseed.plant.lq.optimal.planning import Planner
from coseed.runtime.sampler import Sampler
from coseed.runtime.state import Saved

# Checkpoints hold these names. They hold the order too, in a beacon that is under way.
_ARRAYS = {
    "factors": "posterior.factors",
    "weights": "posterior.weights",
    "shrinkage": "posterior.shrinkage",
    "ledger": "episodes.ledger",
    "previous_length": "episodes.previous_length",
    "samples": "planner.samples",
    "gains": "planner.gains",
    "state": "inbox.state",
    "seen_at": "inbox.seen_at",
    "inputs": "inbox.inputs",
}


@dataclass
class Belief(Saved):
    """The parts of an agent as `arrays`, which are also `named`, each with a row for each replica.

    A checkpoint saves them, a keyframe carries them, and a restart takes them back to the `initial` row.
    `kept` has the arrays of those parts that only some agents have. `tallies` count what has happened to this
    agent, so they are only saved.
    """

    saved: ClassVar = _ARRAYS | {"own": "inbox.own", "sampler": "sampler", "notes": "learner"}

    posterior: Posterior
    episodes: Episodes
    planner: Planner
    inbox: Inbox
    learner: Learner
    sampler: Sampler
    kept: dict[str, NDArray[Any]] = field(default_factory=dict)
    tallies: dict[str, NDArray[Any]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        notes = {f"note {name}": note for name, note in self.learner.notes.items()}
        own = {name: attrgetter(path)(self) for name, path in _ARRAYS.items()}
        self.named: dict[str, NDArray[Any]] = own | notes | {"positions": self.sampler.positions} | self.kept
        self.arrays = tuple(self.named.values())
        self.initial = [array[0].copy() for array in self.arrays]

    def rows(self, replicas: Ints) -> tuple[NDArray[np.generic], ...]:
        return tuple([array.take(replicas, 0) for array in self.arrays])

    def adopt(self, replicas: Ints, rows: Sequence[NDArray[np.generic]]) -> None:
        """Take over another belief's `rows`, or the `initial` ones."""
        ledger = self.episodes.ledger
        tallies = ledger[replicas, EPISODES:]  # these count what this agent did, so they stay
        for array, new in zip(self.arrays, rows, strict=True):
            array[replicas] = new
        ledger[replicas, EPISODES:] = tallies
        self.episodes.is_unreported = True

    def upgrade(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        """Version 1 held the first ten arrays as a tuple."""
        if version == 1:
            return state | dict(zip(list(_ARRAYS)[:10], state["belief"], strict=True)) | {"notes": state["learner"]}
        return state

    def state(self) -> dict[str, Any] | None:
        state = super().state()
        return state and state | self.kept | self.tallies | {"detected_at": self.inbox.detected_at}

    def restore(self, state: dict[str, Any]) -> None:
        for name, array in (self.kept | self.tallies).items():
            array[...] = state[name]
        self.inbox.detected_at[...] = state.get("detected_at", 0)
        super().restore(state)
