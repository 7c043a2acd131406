"""Measures how far the agents agree, from their reports. Nothing here is ever sent to an agent."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from coseed.numerics.arrays import Floats, Ints
from coseed.numerics.jit import bind, inline_kernel, kernel, short_loops
from coseed.numerics.linalg import as_float_array
from coseed.plant.lq import messages
from coseed.plant.lq.messages import DRAWS, EPISODE_START, EPISODES, EXHAUSTED, GAIN_HASH, Report, Snapshot
from coseed.runtime.state import Saved

EVENTS = (
    "disagreed_at",
    "at_fault",
    "agreed_again_at",
    "last_disagreed_at",
    "disagreeing_steps",
    "episodes_split_at",
)
_DISAGREED, _AT_FAULT, _AGREED_AGAIN, _LAST, _STEPS, _EPISODES_SPLIT = range(len(EVENTS))
DISTANCES = (
    "sample_distance",
    "gain_distance",
    "posterior_distance",
    "estimate_distance",
    "estimation_error",
)


@inline_kernel
def _majority(ledgers: Ints, r: int, column: int, sizes: Ints) -> int:
    """The entry of more than half of the voters (Boyer and Moore's vote), or else the first one's.

    All agents vote on the gain, and those that have drawn on the draws.
    """
    first, candidate, lead = 0, 0, 0
    for group in range(len(sizes) - 1, -1, -1):
        entry = ledgers[group, r, column]
        if entry != 0 or column == GAIN_HASH:
            first = entry
            lead += sizes[group] if entry == candidate else -sizes[group]
            if lead < 0:
                candidate, lead = entry, -lead
    lead = 0
    for group in range(len(sizes)):
        entry = ledgers[group, r, column]
        if entry != 0 or column == GAIN_HASH:
            lead += sizes[group] if entry == candidate else -sizes[group]
    return candidate if lead > 0 else first


@kernel
def _compare(
    step: int, ledgers: Ints, sizes: Ints, firsts: Ints, diverged_at: Ints, events: Ints, dissent: Ints
) -> bool:
    """Note who holds another gain than the majority at this step, or has drawn other numbers. True if anybody does."""
    split = False
    for r in range(len(events)):
        if diverged_at[r]:
            continue
        gain, draws, dissenter = _majority(ledgers, r, GAIN_HASH, sizes), _majority(ledgers, r, DRAWS, sizes), 0
        for group in range(len(sizes)):
            if ledgers[group, r, GAIN_HASH] != gain or ledgers[group, r, DRAWS] not in (0, draws):
                dissent[group, r] += 1
                dissenter = dissenter or firsts[group]
            if ledgers[group, r, EPISODE_START] != ledgers[0, r, EPISODE_START] and not events[r, _EPISODES_SPLIT]:
                events[r, _EPISODES_SPLIT] = step
        if dissenter:
            split = True
            if not events[r, _DISAGREED]:
                events[r, _DISAGREED], events[r, _AT_FAULT] = step, dissenter
            events[r, _LAST] = step
            events[r, _STEPS] += 1
        elif events[r, _DISAGREED] and not events[r, _AGREED_AGAIN]:
            events[r, _AGREED_AGAIN] = step
    return split


@inline_kernel
def _squared_distance(total: float, row: Floats, other: Floats) -> float:
    for i in range(len(row)):
        total += (row[i] - other[i]) ** 2
    return total


@kernel
def _measure(out: Floats, snapshot: tuple[Floats, ...], reference: tuple[Floats, ...], thetas: Floats) -> None:
    """The squares of the DISTANCES. The mean and the spread together make the posterior's."""
    short_loops()
    for r in range(out.shape[1]):
        for slot in range(len(out)):
            out[slot, r] = 0.0
        for part, slot in enumerate((0, 1, 2, 2, 3)):
            out[slot, r] = _squared_distance(out[slot, r], snapshot[part][r], reference[part][r])
        out[4, r] = _squared_distance(0.0, snapshot[2][r], thetas[min(r, len(thetas) - 1)])


class Recorder(Saved):
    """The record of who disagreed and when, and of how far apart the watched agents' beliefs were.

    `groups` lists the systems (from 0) that each agent object speaks for, and `watched` those with curves.
    Agreement is measured only if every group reports its gain. Distances are to the first group.
    """

    state_version = 3
    saved: ClassVar = {
        "ledgers": "_ledgers",
        "split": "is_split",
        "events": "_events",
        "dissent": "_dissent",
        "distances": "_distances",
        "counts": "_counts",
    }
    curves: ClassVar = {"distances": 0, "counts": 0}

    def __init__(
        self, groups: Sequence[range], watched: Sequence[int], steps: Ints, thetas: Floats, diverged_at: Ints
    ) -> None:
        self.steps, points, replicas = steps, len(steps), len(diverged_at)
        self._groups, self._diverged_at = groups, diverged_at
        self._thetas = thetas
        self._watched = [next(i for i, group in enumerate(groups) if system in group) for system in watched]
        self._ledgers: dict[int, bytes] = {}
        self.is_split = False
        self._events = np.zeros((replicas, len(EVENTS)), np.int64)
        self._dissent = np.zeros((len(groups), replicas), np.int64)
        self._distances = np.full((points, len(watched), len(DISTANCES), replicas), np.nan)
        self._counts = np.zeros((points, len(watched), 3, replicas), np.int64)
        self._table: tuple[Ints, Ints, Ints] | None = None
        nothing = np.zeros(0, np.int64)
        example = (np.zeros((0, 0, 0), np.int64), nothing, nothing)
        self._compare = bind(_compare, 0, *example, diverged_at, self._events, self._dissent)
        snapshot = (np.zeros((0, 0)),) * len(Snapshot._fields)
        self._measure = bind(_measure, snapshot[0], snapshot, snapshot, snapshot[0])
        self._voters: tuple[Ints, Ints] = (nothing, nothing)

    def upgrade(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        """Before version 3, no draws were reported."""
        state = super().upgrade(state, version)
        if version >= 3:
            return state
        old = {group: np.frombuffer(each, np.int64).reshape(-1, DRAWS) for group, each in state["ledgers"].items()}
        return state | {"ledgers": {group: np.pad(each, ((0, 0), (0, 1))).tobytes() for group, each in old.items()}}

    def note(self, step: int, reports: Mapping[int, Report]) -> None:
        """Take one step's reports. A step without any may be left out, unless the team `is_split`."""
        changed = False
        for group, (ledger, _, _) in reports.items():
            if ledger:
                self._ledgers[group], changed = ledger, True
        if changed:
            self._table = None
        if self.is_split or (changed and not self._unanimous()):
            self.is_split = self._compare(step, *self._tabulate(), self._diverged_at, self._events, self._dissent)

    def _unanimous(self) -> bool:
        ledgers = list(self._ledgers.values())
        return ledgers.count(ledgers[0]) == len(ledgers)

    def _tabulate(self) -> tuple[Ints, Ints, Ints]:
        """The reporting groups' ledgers, how many agents each speaks for, and the number of the first."""
        if self._table is None:
            if len(self._voters[0]) != len(self._ledgers):
                self._ledgers = dict(sorted(self._ledgers.items()))
                groups = [self._groups[group] for group in self._ledgers]
                self._voters = np.array([len(s) for s in groups]), np.array([s.start + 1 for s in groups])
            shape = (len(self._ledgers), len(self._events), messages.REPORTED_COLUMNS)
            self._table = np.ndarray(shape, np.int64, b"".join(self._ledgers.values())), *self._voters
        return self._table

    def episode_starts(self) -> Ints:
        """The step at which each watched agent's episode began, as (replicas, watched); 0 if it does not say."""
        ledgers, rows = self._tabulate()[0], self._rows()
        starts = np.zeros((len(self._events), len(self._watched)), np.int64)
        for column, row in rows.items():
            starts[:, column] = ledgers[row, :, EPISODE_START]
        return starts

    def _rows(self) -> dict[int, int]:
        """For each watched agent that reports, its row in the table."""
        order = list(self._ledgers)
        return {column: order.index(group) for column, group in enumerate(self._watched) if group in self._ledgers}

    def record(self, point: int, reports: Mapping[int, Report]) -> None:
        """Fill one point of the watched agents' curves."""
        ledgers, counts, distances = self._tabulate()[0], self._counts[point], self._distances[point]
        reference = last_row = None
        thetas = as_float_array(self._thetas).reshape(len(self._thetas), -1)
        for column, row in self._rows().items():
            counts[column, 0], counts[column, 1:] = self._dissent[row], ledgers[row, :, EPISODES:DRAWS].T
            _, snapshot, _ = reports.get(self._watched[column], (None, None, None))
            if row == last_row:  # neighbours in one group
                distances[column] = distances[column - 1]
            elif snapshot:
                reference = reference or snapshot
                self._measure(distances[column], snapshot, reference, thetas)
            last_row = row

    def result(self, steps: Ints) -> dict[str, NDArray[np.generic]]:
        """Events for each replica, and curves as (replicas, watched, points)."""
        if len(self._ledgers) < len(self._groups):
            return {}
        ledgers, sizes, _ = self._tabulate()
        distances = np.sqrt(self._distances.transpose(2, 3, 1, 0))
        over = (self._diverged_at[:, None] > 0) & (steps > self._diverged_at[:, None])
        dissent, episodes, exhausted = self._counts.transpose(2, 3, 1, 0)
        return {
            **dict(zip(EVENTS, self._events.T, strict=True)),
            **dict(zip(DISTANCES, as_float_array(np.where(over[:, None], np.nan, distances)), strict=True)),
            "dissenting_steps": dissent,
            "episodes": episodes,
            "exhausted": exhausted,
            "exhausted_total": sizes @ ledgers[:, :, EXHAUSTED],
        }
