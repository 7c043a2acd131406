"""A trial runs one or more batches side by side, with a copy of each agent for each, in that agent's own process.

Batches can be compared if every agent's answer begins with its actions, a row a replica. A replica that is in the
first batch gets its actions from there in all of them, so that round-off is not fed back.
"""

import sys
from collections.abc import Callable, Mapping, Sequence
from time import monotonic
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from coseed.errors import FAILURES, StuckError, users_failure
from coseed.numerics.arrays import Floats, Mask
from coseed.runtime.protocols import Agent, Observation, Plant, Round
from coseed.runtime.state import state_of
from coseed.runtime.user_code.opened_files import FilesOpened, Opened
from coseed.runtime.wire.codec import decode, encode

TRIAL = "trial"
FAILED, UNREPEATABLE, BATCHED, REPEATED = "failed", "unrepeatable", "batched", "repeated"
SHORTEST = 10  # steps
_SETTLING_STEPS = 5  # until the size of an agent's actions is known
_PATIENCE = 5.0  # seconds that slow code gets in a short trial, beyond its first steps
_JUMP = 100  # round-off may grow, but not by this factor in a step


class Comparison(NamedTuple):
    """Two of a trial's batches, by their places, whose common replicas must get the same actions from an agent.

    A gap beyond `tolerance` times the largest action is the `finding`. If it `may_grow`, only a sudden gap is.
    """

    agent: int
    one: int
    other: int
    finding: str
    tolerance: float
    may_grow: bool = False


class Verdict(NamedTuple):
    """How a trial ended. `is_exact` says that no comparison saw the least gap."""

    finding: str | None = None
    agent: int = 0
    step: int = 0
    error: str = ""
    is_exact: bool = True
    opened: Sequence[tuple[str, bool]] = ()


class Copies:
    """One agent in each batch. It answers with their answers or their error, and the files that they opened.

    After the step `rebuilt_at`, the last copy is built anew from its checkpoint. While they run, an `import` of
    one of the loaded `modules` gives the copy that is listed there.
    """

    def __init__(
        self, factories: Sequence[Callable[[], Agent]], modules: Mapping[str, ModuleType], rebuilt_at: int | None
    ) -> None:
        self._factories, self._modules, self._rebuilt_at = factories, modules, rebuilt_at
        self._agents: list[Any] = []
        self._originals = {name: sys.modules[name] for name in modules}

    def act(self, observation: Observation) -> object:
        sys.modules.update(self._modules)
        with FilesOpened() as opened:
            try:
                return self._answers(observation), None, list(opened)
            except StuckError:  # a program, for which every later trial would wait as long
                raise
            except FAILURES as error:  # the run itself reports it, unless only the trial causes it
                return None, f"{type(error).__name__}: {users_failure()}", list(opened)
            finally:
                sys.modules.update(self._originals)

    def _answers(self, observation: Observation) -> list[object]:
        self._agents = self._agents or [factory() for factory in self._factories]
        answers = []
        for place in reversed(range(len(self._agents))):  # so that a file which all write is left as the first does
            own, mask = observation.own[place]
            answers.append(self._agents[place].act(Observation(observation.step, observation.shared[place], own, mask)))
        if observation.step == self._rebuilt_at and (saved := state_of(self._agents[-1])) is not None:
            saved, self._agents[-1] = decode(encode(saved)), self._factories[-1]()
            self._agents[-1].restore(saved)
        return answers[::-1]


def _common_rows(one: range, other: range) -> tuple[list[int], list[int]]:
    common = [replica for replica in other if replica in one]
    return [one.index(replica) for replica in common], [other.index(replica) for replica in common]


class _Gap:
    """The largest difference so far in one comparison."""

    def __init__(self, comparison: Comparison, batches: Sequence[range]) -> None:
        self.comparison, self.largest, self._size = comparison, 0.0, 0.0
        self._rows = _common_rows(batches[comparison.one], batches[comparison.other])

    def is_too_wide(self, one: Floats, other: Floats, mask: Mask | None) -> bool:
        """Take in a step's actions. `mask` is of the other batch."""
        running = slice(None) if mask is None else mask[self._rows[1]]
        one, other, before = one[self._rows[0]][running], other[self._rows[1]][running], self.largest
        self.largest = max(before, np.abs(one - other).max(initial=0))
        self._size = max(self._size, np.abs(one).max(initial=0))
        return self.largest > max(self.comparison.tolerance * self._size, _JUMP * before * self.comparison.may_grow)


class TrialPlant:
    """Runs for so many `steps`, or to the end. Its result has the `Verdict` under `TRIAL`.

    If it has come to the end, the result also has the first batch's `hash`, and its `regret` and `cost`.
    """

    def __init__(
        self,
        factories: Sequence[Callable[[], Plant]],
        batches: Sequence[range],
        comparisons: Sequence[Comparison],
        steps: int | None,
    ) -> None:
        self._plants, self._steps = [factory() for factory in factories], steps
        self.zero_copy = getattr(self._plants[0], "zero_copy", False)
        self._followed = [_common_rows(batches[0], batch) for batch in batches[1:]]
        self._gaps = [_Gap(comparison, batches) for comparison in comparisons]
        self._rounds: list[Round] = []
        self._verdict, self._opened, self._is_cut, self._stop = Verdict(), Opened(), False, 0.0

    def observe(self) -> Round | None:
        self._rounds = rounds = [] if self._is_cut else [one for plant in self._plants if (one := plant.observe())]
        if not rounds:
            return None
        own = {i: [(one.own[i], one.masks and one.masks.get(i)) for one in rounds] for i in rounds[0].own}
        return Round(rounds[0].step, [one.shared for one in rounds], own)

    def step(self, answers: Mapping[int, Any]) -> None:
        step = self._rounds[0].step
        for agent, (_, error, opened) in answers.items():
            self._opened.update(opened)
            if error and not self._verdict.finding:
                self._verdict = Verdict(FAILED, agent, step, error)
        if not self._verdict.finding:
            self._advance(step, {agent: each for agent, (each, *_) in answers.items()})
        if step <= SHORTEST:
            self._stop = monotonic() + _PATIENCE
        is_over = self._steps is not None and (step == self._steps or monotonic() > self._stop)
        self._is_cut = is_over or bool(self._verdict.finding)

    def _advance(self, step: int, answers: Mapping[int, Any]) -> None:
        for gap in self._gaps:
            agent, one, other, finding, *_ = gap.comparison
            mask = (self._rounds[other].masks or {}).get(agent)
            is_wide = gap.is_too_wide(answers[agent][one][0], answers[agent][other][0], mask)
            if is_wide and step >= min(_SETTLING_STEPS, self._steps or _SETTLING_STEPS):
                self._verdict = Verdict(finding, agent, step)
                return
        self._plants[0].step({agent: each[0] for agent, each in answers.items()})
        for place, (leading, following) in enumerate(self._followed, 1):
            followed = {}
            for agent, each in answers.items():
                actions = each[place][0].copy()
                actions[following] = each[0][0][leading]
                followed[agent] = actions, *each[place][1:]
            self._plants[place].step(followed)

    def result(self) -> dict[str, object]:
        whole = {} if self._is_cut else self._plants[0].result()
        verdict = self._verdict._replace(is_exact=not any(gap.largest for gap in self._gaps), opened=list(self._opened))
        return {TRIAL: tuple(verdict)} | {name: whole[name] for name in ("hash", "regret", "cost") if name in whole}
