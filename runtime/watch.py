"""Noticing that a user's code changes something that replicas share. Whether that matters is for a repeat to show."""

import pickle
import random
import re
import sys
import zlib
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from coseed.runtime.errors import InputError
from coseed.runtime.protocols import Observation, Round
from coseed.runtime.shipping import by_value
from coseed.runtime.sources import current_sources
from coseed.runtime.state import state_of

CHANGED = "changed"
GENERATORS = ("np.random", "random")
VARIABLES, ATTRIBUTES = "a variable of its class or module", "an attribute of an object that serves all replicas"
_CHANCE = re.compile(rb"default_rng|Random|SeedSequence|PCG64|Philox|qmc|urandom|secrets|uuid|datetime|\btime\b")
Shared = Callable[[Any], Any]  # from an agent of the runtime to what it holds of the user's for all replicas


def _checksum(value: Any) -> int | None:
    try:
        return zlib.crc32(by_value(value)) if value is not None else None
    except InputError:
        return None


def may_stray_unseen(kind: type) -> bool:
    """Whether its code names a source of chance, or has a module that is yet to be imported. No `Watch` sees those."""
    if (sources := current_sources()) and not sources.modules.keys() <= sys.modules.keys():
        return True
    try:
        return _CHANCE.search(by_value(kind)) is not None
    except InputError:
        return True


class Watch:
    """Of a class, with all the variables that its code uses, and of the global generators."""

    def __init__(self, kind: type) -> None:
        self._kind = kind
        self._look()  # pickle leaves a note in a class, the first time
        self._first = self._look()

    def _look(self) -> dict[str, Any]:
        generators = pickle.dumps(np.random.get_state()), random.getstate()  # noqa: NPY002
        return dict(zip(GENERATORS, generators, strict=True)) | {VARIABLES: _checksum(self._kind)}

    def changed(self) -> list[str]:
        return [name for name, value in self._look().items() if value != self._first[name]]


class WatchedAgent:
    """Answers a round that has nothing shared with the names of what has changed."""

    def __init__(self, factory: Callable[[], Any], kind: type, shared: Shared) -> None:
        self._watch = Watch(kind)
        self._agent, self._shared = factory(), shared
        self._built = _checksum(shared(self._agent))

    def act(self, observation: Observation) -> Any:
        if observation.shared is not None:
            return self._agent.act(observation)
        shared = self._shared(self._agent)
        is_same = shared is None or (self._built is not None and _checksum(shared) == self._built)
        return self._watch.changed() + [ATTRIBUTES] * (not is_same)  # what cannot be pickled may have changed

    def state(self) -> Any:
        """What lives outside the agent cannot be saved."""
        return None if self._watch.changed() else state_of(self._agent)

    def restore(self, state: Any) -> None:
        self._agent.restore(state)


class WatchedPlant:
    """Ends with a round for the `watched` agents. Its result has their answers under `CHANGED`."""

    def __init__(self, factory: Callable[[], Any], watched: Collection[int]) -> None:
        self._plant, self._watched = factory(), watched
        self.zero_copy = getattr(self._plant, "zero_copy", False)
        self._step, self._is_over = 0, False
        self._changed: Mapping[int, Any] = {}

    def observe(self) -> Round | None:
        if self._is_over:
            return None
        round: Round | None = self._plant.observe()
        if round is None:
            self._is_over = True
            return Round(self._step, None, dict.fromkeys(self._watched))
        self._step = round.step
        return round

    def step(self, answers: Mapping[int, Any]) -> None:
        if self._is_over:
            self._changed = answers
        else:
            self._plant.step(answers)

    def result(self) -> Any:
        return self._plant.result() | {CHANGED: self._changed}

    def state(self) -> Any:
        return state_of(self._plant)

    def restore(self, state: Any) -> None:
        self._plant.restore(state)
