"""Noticing that a user's code changes something that replicas share. Whether that matters is for a repeat to show."""

import math
import pickle
import random
import re
import zlib
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from coseed.errors import InputError
from coseed.runtime.protocols import Observation, Round
from coseed.runtime.state import state_of
from coseed.runtime.user_code.entropy import unseeded_generators
from coseed.runtime.user_code.opened_files import files_written
from coseed.runtime.user_code.shipping import by_value, dump
from coseed.runtime.user_code.sources import yet_to_import

CHANGED = "changed"
GENERATORS = ("np.random", "random")
VARIABLES, ATTRIBUTES = "a variable of its class or module", "an attribute of an object that serves all replicas"
UNSEEDED, FILES = "a generator with no seed, such as np.random.default_rng()", "a file"
_CHANCE = re.compile(rb"default_rng|Random|SeedSequence|PCG64|Philox|qmc|urandom|secrets|uuid|datetime|\btime\b")
Shared = Callable[[Any], Any]  # from an agent of the runtime to what it holds of the user's for all replicas


class _Checksum:
    """Of a value's pickle. It gives up beyond `limit` bytes, so that a long log costs nothing."""

    def __init__(self, value: Any, limit: float = math.inf) -> None:
        self.size, self._limit = 0, limit
        self.value: int | None = 0
        try:
            dump(value, self)
        except InputError:
            self.value = None

    def write(self, data: Any) -> None:
        data = pickle.PickleBuffer(data).raw()
        self.size += len(data)
        if self.size > self._limit:
            raise OverflowError
        self.value = zlib.crc32(data, self.value or 0)

    def fits(self, value: Any) -> bool:
        return _Checksum(value, self.size).value == self.value


def may_stray_unseen(kind: type) -> bool:
    """Whether its code names a source of chance, or has a module that is yet to be imported. No `Watch` sees those."""
    try:
        return bool(yet_to_import() or _CHANCE.search(by_value(kind)))
    except InputError:
        return True


class Variables:
    """Those that a class's code uses. Once they have changed, they count as changed for good."""

    def __init__(self, kind: type) -> None:
        _Checksum(kind)  # pickle leaves a note in a class, the first time
        self._kind, self._first, self._have_changed = kind, _Checksum(kind), False

    def have_changed(self) -> bool:
        self._have_changed = self._have_changed or not self._first.fits(self._kind)
        return self._have_changed


class Watch:
    """Of a class's variables, which may be under watch already, of the process's generators, and of its files."""

    def __init__(self, watched: type | Variables) -> None:
        self._variables = Variables(watched) if isinstance(watched, type) else watched
        self._first = self._look()

    def _look(self) -> dict[str, Any]:
        generators = pickle.dumps(np.random.get_state()), random.getstate()  # noqa: NPY002
        return dict(zip(GENERATORS, generators, strict=True)) | {
            UNSEEDED: unseeded_generators(),
            FILES: files_written(),
        }

    def changed(self) -> list[str]:
        names = [name for name, value in self._look().items() if value != self._first[name]]
        return [VARIABLES] * self._variables.have_changed() + names


class WatchedAgent:
    """Answers a round that has nothing shared with the names of what has changed."""

    def __init__(self, factory: Callable[[], Any], watched: type | Variables, shared: Shared) -> None:
        self._watch = Watch(watched)
        self._agent, self._shared = factory(), shared
        self._built = _Checksum(shared(self._agent))

    def act(self, observation: Observation) -> Any:
        if observation.shared is not None:
            return self._agent.act(observation)
        # What cannot be pickled may have changed.
        is_same = self._built.value is not None and self._built.fits(self._shared(self._agent))
        return self._watch.changed() + [ATTRIBUTES] * (not is_same)

    def state(self) -> Any:
        """What lives outside the agent cannot be saved, though a file stays."""
        return None if set(self._watch.changed()) - {FILES} else state_of(self._agent)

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
