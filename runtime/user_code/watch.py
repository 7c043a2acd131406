"""Noticing that users' code draws numbers that no seed governs, or changes a variable that replicas share.

A draw may touch a single replica, which no sample of replicas would show. A changed variable rules out checkpoints.
Both name the likely cause when a trial fails.
"""

import pickle
import random
import sys
from collections.abc import Callable, Collection, Mapping
from functools import cache, partial
from types import FrameType

import numpy as np

from coseed.runtime.protocols import Agent, Observation, Plant, Round
from coseed.runtime.state import measured_by, state_of
from coseed.runtime.user_code.variables import Variables

CHANGED = "changed"
PLANT = -1  # stands for the plant among the indices of agents
GENERATORS = ("np.random", "random")
UNSEEDED, VARIABLES = "a generator with no seed, such as np.random.default_rng()", "a variable of its class or module"
_HARMLESS = ("copy", "numpy.random._pickle", "tempfile")
_unseeded = 0


def _count(frame: FrameType | None) -> None:
    """Count a request for entropy. A copy, a seeded RandomState and an import ask too, and throw the answer away."""
    global _unseeded
    if frame and "RandomState" in frame.f_code.co_names:
        return
    is_ours = True
    while frame and not (module := frame.f_globals.get("__name__", "")).startswith("coseed."):
        if module in _HARMLESS or frame.f_code.co_filename.startswith("<frozen importlib"):
            return
        is_ours, frame = is_ours and module == "random", frame.f_back
    _unseeded += not is_ours


@cache
def _listen() -> None:
    """Wrap the places where generators ask for entropy. Neither NumPy nor Python raises an audit event there."""
    bits = vars(np.random.bit_generator)
    plain_bits, plain_seed = bits["randbits"], random.Random.seed

    def randbits(count: int) -> int:
        _count(sys._getframe().f_back)
        return int(plain_bits(count))

    def seed(self: random.Random, a: int | None = None, version: int = 2) -> None:
        if a is None:
            _count(sys._getframe().f_back)
        plain_seed(self, a, version)

    bits["randbits"], random.Random.seed = randbits, seed  # type: ignore[method-assign,assignment]


def global_randomness() -> dict[str, object]:
    """The states of the process's two generators, and the number of unseeded ones that it has made."""
    _listen()
    states = pickle.dumps(np.random.get_state()), random.getstate(), _unseeded  # noqa: NPY002
    return dict(zip((*GENERATORS, UNSEEDED), states, strict=True))


def used_since(before: Mapping[str, object]) -> list[str]:
    """The names of those parts of `global_randomness` that have moved on."""
    return [name for name, state in global_randomness().items() if state != before[name]]


def watching(code: type | Variables) -> Callable[[], list[str]]:
    """A function that names what has changed since now."""
    variables, randomness = Variables([code]) if isinstance(code, type) else code, global_randomness()
    return lambda: [VARIABLES] * variables.have_changed() + used_since(randomness)


class WatchedAgent:
    """Answers an empty observation with the names of what has changed.

    `code` is the class to watch, or its variables if they are under watch already.
    """

    def __init__(self, factory: Callable[[], Agent], code: type | Variables) -> None:
        self._changed = watching(code)
        self._agent = factory()
        self.restore = getattr(self._agent, "restore", None)

    def act(self, observation: Observation) -> object:
        is_empty = observation.shared is None and observation.own is None
        return self._changed() if is_empty else self._agent.act(observation)

    def state(self) -> object:
        return None if self._changed() else state_of(self._agent)


class WatchedPlant:
    """Ends with a round for the `watched` agents. Its result has their answers under `CHANGED`.

    If the plant runs users' `code` itself, what that has changed stands beside them under `PLANT`.
    """

    def __init__(
        self, factory: Callable[[], Plant], watched: Collection[int], code: type | Variables | None = None
    ) -> None:
        self._own_changes = code and watching(code)
        self._plant, self._watched = factory(), watched
        self.zero_copy, self.restore = getattr(self._plant, "zero_copy", False), getattr(self._plant, "restore", None)
        self.so_far = partial(measured_by, self._plant)
        self._step, self._is_over = 0, False
        self._changed: Mapping[int, object] = {}

    def observe(self) -> Round | None:
        if self._is_over:
            return None
        if (round := self._plant.observe()) is None:
            self._is_over = True
            return Round(self._step, None, dict.fromkeys(self._watched)) if self._watched else None
        self._step = round.step
        return round

    def step(self, answers: Mapping[int, object]) -> None:
        if self._is_over:
            self._changed = answers
        else:
            self._plant.step(answers)

    def result(self) -> dict[str, object]:
        own = {PLANT: self._own_changes()} if self._own_changes else {}
        return {**self._plant.result(), CHANGED: {**self._changed, **own}}

    def state(self) -> object:
        return None if self._own_changes and self._own_changes() else state_of(self._plant)
