"""Trials, in which copies of a user's agent must answer alike. They run in the agent's own process.

`TrialPlant` runs two overlapping batches side by side. It is for plants whose agents all answer each round with
their actions, a row a replica, and a report. Both batches get the actions of the wide one, so that round-off is
not fed back and cannot grow.
"""

import math
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from time import monotonic
from typing import Any

import numpy as np

from coseed.runtime.protocols import Observation, Round
from coseed.runtime.state import state_of
from coseed.runtime.user_code.opened_files import files_opened
from coseed.runtime.user_code.watch import Watch
from coseed.runtime.wire.codec import decode, encode

# The narrow batch differs in size, in its first and last replica, and in each replica's row.
WIDE, NARROW = range(4), range(1, 3)
FAILED, DOUBTFUL, OPENED = "failed", "doubtful", "opened"
UNREPEATABLE, UNSAVED, BATCHED, INCONSISTENT = "unrepeatable", "unsaved", "batched", "inconsistent"
_DOUBLE, _SINGLE = 1e-12, 1e-5  # relative gaps that round-off may explain
_JUMP = 100  # round-off may grow over a long trial, but not by this factor in a step
_LARGE = 1 << 22  # bytes of state that take longer to copy than a trial does
_SETTLING_STEPS = 5  # until the size of an agent's actions is known
SHORTEST, LONGEST = 10, 100  # in steps
_PATIENCE = 5.0  # seconds that slow code gets for the steps beyond the shortest trial
Factory = Callable[[], Any]


class _Gap:
    """The largest difference between two sequences of actions, beside the largest action."""

    def __init__(self, tolerance: float) -> None:
        self._tolerance, self._gap, self._size, self._before = tolerance, 0.0, 0.0, 0.0

    def add(self, one: Any, other: Any, mask: Any) -> None:
        if mask is not None:
            one, other = one[mask], other[mask]
        self._before, self._gap = self._gap, max(self._gap, np.abs(one - other).max(initial=0))
        self._size = max(self._size, np.abs(one).max(initial=0))

    @property
    def is_open(self) -> bool:
        return self._gap > self._tolerance * self._size

    @property
    def has_jumped(self) -> bool:
        return self.is_open and self._gap > _JUMP * self._before


def _rows(wide: range, narrow: range) -> list[int]:
    return [wide.index(replica) for replica in narrow]


def _array_bytes(state: Any) -> int:
    if isinstance(state, dict | list | tuple):
        return sum(map(_array_bytes, state.values() if isinstance(state, dict) else state))
    return state.nbytes if isinstance(state, np.ndarray) else 0


def _failure(error: Exception) -> tuple[str, str]:
    """The run itself reports the error, unless only the trial causes it."""
    return FAILED, f"{type(error).__name__}: {error}"


class Pair:
    """One agent in both batches. It answers with their answers, any finding, and the files that were opened."""

    def __init__(self, wide: Factory, narrow: Factory) -> None:
        self._factories, self._agents = [wide, narrow], list[Any]()

    def act(self, observation: Observation) -> Any:
        (shared, is_last), own = observation.shared, observation.own
        wide, narrow = (Observation(observation.step, one, *other) for one, other in zip(shared, own, strict=True))
        with files_opened() as opened:
            try:
                self._agents = self._agents or self._build()
                other = self._agents[1].act(narrow)
                answers = self._agents[0].act(wide), other  # last, so that a file which both write is the wide one's
                return answers, self._judge(answers, narrow, is_last), list(opened)
            except Exception as error:
                return None, _failure(error), list(opened)

    def _build(self) -> list[Any]:
        return [factory() for factory in self._factories]

    def _judge(self, answers: Any, narrow: Observation, is_last: bool) -> Any:
        return None


class TriedPair(Pair):
    """The narrow batch also has a twin, which shares its class and is rebuilt from a checkpoint at `rebuilt_at`.

    `rounds` says that the code computes for many replicas at once, so that its last bits may vary with their number.
    A large state is copied only if the code `saves_itself`, and so may leave something out.
    """

    def __init__(
        self, wide: Factory, narrow: Factory, kind: type | None, rounds: bool, saves_itself: bool, rebuilt_at: int
    ) -> None:
        super().__init__(wide, narrow)
        self._factories.append(narrow)
        self._watch, self._rebuilt_at = kind and Watch(kind), rebuilt_at
        self._saves_itself, self._rows = saves_itself, _rows(WIDE, NARROW)
        self._twins, self._batches = _Gap(_DOUBLE), _Gap(_SINGLE if rounds else _DOUBLE)

    def _judge(self, answers: Any, narrow: Observation, is_last: bool) -> Any:
        ((wide_actions, *_), (actions, *_)), step = answers, narrow.step
        self._twins.add(actions, self._agents[2].act(narrow)[0], narrow.mask)
        self._batches.add(actions, wide_actions[self._rows], narrow.mask)
        if (step >= _SETTLING_STEPS or is_last) and (self._twins.is_open or self._batches.is_open):
            later = UNSAVED if step > self._rebuilt_at else UNREPEATABLE
            return later if self._twins.is_open else BATCHED, self._watch.changed() if self._watch else ()
        if is_last and self._saved(1) != self._saved(2):
            return DOUBTFUL, ()  # such as a generator with no seed, which is yet to be used; or a timer
        if step == self._rebuilt_at and (saved := decode(self._saved(2))) is not None:
            self._agents[2] = self._factories[2]()
            self._agents[2].restore(saved)
        return None

    def _saved(self, place: int) -> bytes:
        state = state_of(self._agents[place])
        return encode(state if self._saves_itself or _array_bytes(state) < _LARGE else None)


class LongPair(Pair):
    """For code whose last bits vary with the batch, over a whole run."""

    def __init__(self, wide: Factory, narrow: Factory, batches: tuple[range, range]) -> None:
        super().__init__(wide, narrow)
        self._rows, self._gap = _rows(*batches), _Gap(_SINGLE)

    def _judge(self, answers: Any, narrow: Observation, is_last: bool) -> Any:
        self._gap.add(answers[1][0], answers[0][0][self._rows], narrow.mask)
        return (BATCHED, ()) if narrow.step > _SETTLING_STEPS and self._gap.has_jumped else None


class TrialPlant:
    """Its result has each finding, with the agent, the step and the details. Most end the trial."""

    zero_copy = True

    def __init__(
        self, wide: Factory, narrow: Factory, steps: int, batches: tuple[range, range] = (WIDE, NARROW)
    ) -> None:
        self._plants, self._left, self._rows = (wide(), narrow()), steps, _rows(*batches)
        self._patience = _PATIENCE if steps <= LONGEST else math.inf
        self._step, self._findings, self._stop = 0, list[Any](), 0.0

    def observe(self) -> Round | None:
        rounds: list[Any] = [plant.observe() for plant in self._plants] if self._left else [None]
        if None in rounds:
            return None
        self._step, self._left = rounds[0].step, self._left - 1
        if self._step <= SHORTEST:
            self._stop = monotonic() + self._patience
        elif monotonic() > self._stop:
            self._left = 0
        own = {i: [(one.own[i], one.masks and one.masks.get(i)) for one in rounds] for i in rounds[0].own}
        return Round(self._step, ([one.shared for one in rounds], not self._left), own)

    def step(self, answers: Mapping[int, Any]) -> None:
        found = [(finding[0], index, self._step, finding[1]) for index, (_, finding, _) in answers.items() if finding]
        self._findings += found + [(OPENED, i, self._step, files) for i, (*_, files) in answers.items() if files]
        if any(finding != DOUBTFUL for finding, *_ in found):
            self._left = 0
            return
        wide, narrow = self._plants
        wide.step({index: one for index, ((one, _), *_) in answers.items()})
        narrow.step({index: (one[0][self._rows], *other[1:]) for index, ((one, other), *_) in answers.items()})

    def result(self) -> Any:
        return sorted(self._findings, key=lambda finding: finding[1])


class Attempt:
    """An agent whose failure only ends its job: it answers None."""

    def __init__(self, factory: Factory) -> None:
        self._agent: Any = None
        with suppress(Exception):
            self._agent = factory()

    def act(self, observation: Observation) -> Any:
        try:
            return self._agent.act(observation)
        except Exception:
            return None


class AttemptPlant:
    """Its result is each replica's hash, or None if an `Attempt` has failed."""

    zero_copy = True

    def __init__(self, factory: Factory) -> None:
        self._plant, self._has_failed = factory(), False

    def observe(self) -> Any:
        return None if self._has_failed else self._plant.observe()

    def step(self, answers: Mapping[int, Any]) -> None:
        self._has_failed = None in answers.values()
        if not self._has_failed:
            self._plant.step(answers)

    def result(self) -> Any:
        return None if self._has_failed else self._plant.result()["hash"]


class Solo:
    """Two copies of an agent that is tried without its plant."""

    def __init__(self, trial: Callable[[Any, Any], str | None], first: Factory, second: Factory) -> None:
        self._trial, self._factories = trial, (first, second)

    def act(self, observation: Observation) -> Any:
        try:
            reason = self._trial(*(factory() for factory in self._factories))
        except Exception as error:
            return _failure(error)
        return reason and (INCONSISTENT, reason)


class SoloPlant:
    """Asks each of these agents once. Its result is like a `TrialPlant`'s."""

    def __init__(self, agents: Collection[int]) -> None:
        self._agents = agents
        self._findings: list[Any] | None = None

    def observe(self) -> Round | None:
        return Round(1, None, dict.fromkeys(self._agents)) if self._findings is None else None

    def step(self, answers: Mapping[int, Any]) -> None:
        self._findings = [(found[0], index, 1, found[1]) for index, found in sorted(answers.items()) if found]

    def result(self) -> Any:
        return self._findings
