"""Sparse counts of transitions, for a batch of replicas."""

from typing import Any, NamedTuple

import numpy as np

from coseed.numerics.arrays import Ints
from coseed.numerics.jit import bind, kernel
from coseed.plant.switching.model import Indices
from coseed.runtime.state import Saved
from coseed.runtime.wire.codec import Message


class Columns(NamedTuple):
    """Counts by successor. Column c = replica * states + successor is entries starts[c] to starts[c + 1]."""

    starts: Ints
    laws: Indices
    counts: Indices


@kernel
def _add_to_seen(columns: Columns, laws: int, keys: Ints, times: Ints) -> int:
    """Count the keys that have an entry. Move the others to the front, and return their number."""
    unseen = 0
    for index in range(len(keys)):
        column, law = divmod(keys[index], laws)
        low, end = columns.starts[column], columns.starts[column + 1]
        high = end
        while low < high:
            middle = (low + high) >> 1
            low, high = (middle + 1, high) if columns.laws[middle] < law else (low, middle)
        if low < end and columns.laws[low] == law:
            columns.counts[low] += times[index]
        elif unseen and keys[unseen - 1] == keys[index]:
            times[unseen - 1] += times[index]
        else:
            keys[unseen], times[unseen] = keys[index], times[index]
            unseen += 1
    return unseen


@kernel
def _insert(columns: Columns, laws: int, keys: Ints, times: Ints) -> None:
    """Merge in sorted new keys from the back, so that each entry moves once."""
    waiting, column = len(keys), len(columns.starts) - 1
    while waiting:
        column -= 1
        first, entry = columns.starts[column], columns.starts[column + 1] - 1
        columns.starts[column + 1] += waiting
        while waiting:
            law = keys[waiting - 1] - column * laws  # negative if the key is of an earlier column
            while entry >= first and columns.laws[entry] > law:
                columns.laws[entry + waiting] = columns.laws[entry]
                columns.counts[entry + waiting] = columns.counts[entry]
                entry -= 1
            if law < 0:
                break
            columns.laws[entry + waiting], columns.counts[entry + waiting] = law, times[waiting - 1]
            waiting -= 1


class TransitionCounts(Saved):
    """N(law, successor) in `columns`, and N(law) in `visits[replica, law]`. Holds only what was seen."""

    def __init__(self, replicas: int, states: int, laws: int) -> None:
        self._states, self._laws = states, laws
        self.visits = np.zeros((replicas, laws), np.int64)
        self.columns = Columns(np.zeros(replicas * states + 1, np.int64), np.zeros(0, np.int32), np.zeros(0, np.int32))
        example = (self.columns, laws, self.columns.starts, self.columns.starts)
        self._add_to_seen, self._insert = bind(_add_to_seen, *example), bind(_insert, *example)

    def add(self, replica: Indices, law: Indices, successor: Indices, times: Indices) -> None:
        keys: Ints = np.asarray((replica * np.int64(self._states) + successor) * self._laws + law, np.int64)
        order = np.argsort(keys)
        keys, sorted_times = keys[order], times[order].astype(np.int64)
        np.add.at(self.visits.reshape(-1), (replica * np.int64(self._laws) + law)[order], sorted_times)
        unseen = self._add_to_seen(self.columns, self._laws, keys, sorted_times)
        starts, laws, counts = self.columns
        if (needed := int(starts[-1]) + unseen) > len(laws):
            room = needed + needed // 2
            self.columns = Columns(starts, np.resize(laws, room), np.resize(counts, room))
        self._insert(self.columns, self._laws, keys[:unseen], sorted_times[:unseen])

    def state(self) -> dict[str, Message]:
        starts, laws, counts = self.columns
        return {"visits": self.visits, "columns": (starts, laws[: starts[-1]], counts[: starts[-1]])}

    def restore(self, state: dict[str, Any]) -> None:
        self.visits = np.array(state["visits"])
        self.columns = Columns(*map(np.array, state["columns"]))
