"""The course of a few states and inputs in one replica, thinned to the same size for any horizon."""

from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np

from coseed.numerics.arrays import Floats, Ints
from coseed.numerics.jit import bind, kernel, pinned, short_loops
from coseed.runtime.state import Saved, among

OPENING = 100  # steps that are kept one by one
_SPANS = 300  # into which the other steps are cut
_EMPTY = (np.inf, 0.0, -np.inf)


def span_ends(horizon: int, earlier: Sequence[int] = ()) -> Ints:
    """The last step of each span, in a run that goes on from those with the `earlier` horizons."""
    opening = min(OPENING, horizon)
    spans = min(_SPANS, horizon - opening)
    later = opening - (-np.arange(1, spans + 1) * (horizon - opening) // max(1, spans))
    ends = np.concatenate([np.arange(1, opening + 1), later])
    return among(span_ends(earlier[-1], earlier[:-1]), ends) if earlier else ends


class _Spans(NamedTuple):
    history: Floats
    diverged_at: Ints
    columns: Ints
    ends: Ints
    counts: Ints
    values: Floats  # for each span and column: the least, the sum and the most


@kernel
def _note(spans: _Spans, last: int, steps: int) -> None:
    short_loops()
    first, span, stop = last + 1 - steps, 0, len(spans.ends) - 1
    while span < stop:
        middle = (span + stop) // 2
        span, stop = (middle + 1, stop) if spans.ends[middle] < first else (span, middle)
    for slot in range(min(last, spans.diverged_at[0] or last) + 1 - first):
        span += spans.ends[span] < first + slot
        spans.counts[span] += 1
        for i in range(len(spans.columns)):
            value, kept = spans.history[slot, spans.columns[i]], spans.values[span, i]
            kept[0], kept[1], kept[2] = min(kept[0], value), kept[1] + value, max(kept[2], value)


class Course(Saved):
    """Follows these `columns` of the first replica in a `history`, which may be none.

    Call `note(last, steps)` when the history's first slots hold so many steps, up to the step `last`.
    """

    saved: ClassVar = {"counts": "_counts", "values": "_values", "ends": "_ends"}

    def __init__(self, history: Floats, diverged_at: Ints, columns: Sequence[int], ends: Ints) -> None:
        self._ends = ends
        self._counts = np.zeros(len(ends), np.int64)
        self._values = np.tile(_EMPTY, (len(ends), len(columns), 1))
        spans = pinned(_Spans(history[0], diverged_at, np.array(columns, np.int64), ends, self._counts, self._values))
        self.note = partial(bind(_note, spans, 0, 0), spans)

    def restore(self, state: dict[str, Any]) -> None:
        """The spans of a shorter run are merged into this one's."""
        spans = np.searchsorted(self._ends, state.get("ends", self._ends))
        self._counts[...], self._values[...] = 0, _EMPTY
        np.add.at(self._counts, spans, state["counts"])
        for part, merge in enumerate((np.minimum, np.add, np.maximum)):
            merge.at(self._values[:, :, part], spans, state["values"][:, :, part])

    def result(self) -> dict[str, Floats]:
        least, total, most = np.where(self._counts > 0, self._values.T, np.nan)
        arrays = {"course_min": least, "course_mean": total / np.maximum(1, self._counts), "course_max": most}
        return arrays if len(least) else {}
