"""What has reached an agent, and the moves of system 1 that it has therefore seen whole."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from coseed.errors import AgentError
from coseed.numerics.arrays import Floats, Ints, Mask
from coseed.numerics.foreign import ANY_OBJECT
from coseed.numerics.jit import bind, inline_kernel, kernel, pinned, short_loops
from coseed.numerics.simd import whole_lanes

_MISFIT = -1


class Regression(NamedTuple):
    """One step's data: the replicas that have any, and for each the row (next x1, x1, u1).

    The signals that drive system 1 follow, in reverse order. `OffsetFilter` uses them up before a posterior reads on.
    """

    replicas: Ints
    rows: Floats

    @staticmethod
    def empty(replicas: int, d: int, m: int, learned: int = 0) -> "Regression":
        return Regression(np.empty(replicas, np.int64), whole_lanes(replicas, 2 * d + m + learned))


class _Seen(NamedTuple):
    state: Floats
    own: Floats
    seen_at: Ints
    detected_at: Ints
    inputs: Floats
    signals: Floats
    learned: Ints  # the places of those that drive system 1, as in a row of the regression
    regression: Regression


@inline_kernel
def _is_absent_or(part: Floats, rows: int, columns: int) -> bool:
    return part.shape == (0, 0) or part.shape == (rows, columns)


@kernel
def _take(step: int, x1: Floats, u1: Floats, own: Floats, arrived: Mask, now: int, d: int, seen: _Seen) -> int:
    short_loops()
    (replicas, memory, m), count = seen.inputs.shape, 0
    fits = _is_absent_or(u1, replicas, m) and _is_absent_or(own, replicas, seen.own.shape[1])
    if not (fits and x1.shape == (replicas, d + seen.signals.shape[1])):
        return _MISFIT
    slot = (step - 1) % memory
    for r in range(len(x1)):
        if not arrived[r]:
            continue
        state = seen.state[r]
        for i in range(u1.shape[1] if step == now else 0):
            if u1[r, i] != seen.inputs[r, slot, i] and seen.seen_at[r] and not seen.detected_at[r]:
                seen.detected_at[r] = now
        if step > 1 and seen.seen_at[r] == step - 1:
            row, applied = seen.regression.rows[count], u1[r] if len(u1) else seen.inputs[r, slot]
            for i in range(d):
                row[i], row[d:][i] = x1[r, i], state[i]
            for i in range(len(applied)):
                row[2 * d :][i] = applied[i]
            for i in range(len(seen.learned)):
                row[2 * d + len(applied) + i] = seen.signals[r, seen.learned[i]]
            seen.regression.replicas[count] = r
            count += 1
        for i in range(d):
            state[i] = x1[r, i]
        for i in range(seen.signals.shape[1]):
            seen.signals[r, i] = x1[r, d + i]
        for i in range(own.shape[1]):
            seen.own[r, i] = own[r, i]
        seen.seen_at[r] = step
    return count


class Inbox:
    """The newest states that have arrived, with a row for each replica. System 1 has d states and m inputs.

    `state` is x1, followed by room for the agent's `estimates`, and `seen_at` is the step of that x1, or 0.
    `inputs` has room for the last few u1 as the agent works them out; they stand in for a u1 that is not sent.
    `detected_at` is the first step at which a u1 came on time and was not that one, or 0.
    `signals` came with x1, and the first `learned` of them drive system 1.
    """

    def __init__(
        self,
        replicas: int,
        d: int,
        m: int,
        own: int,
        estimates: int = 0,
        input_memory: int = 1,
        signals: int = 0,
        learned: int = 0,
    ) -> None:
        self.state, self.own = np.zeros((replicas, d + estimates)), np.zeros((replicas, own))
        self.seen_at, self.inputs = np.zeros(replicas, np.int64), np.zeros((replicas, input_memory, m))
        self.signals, self.regression = np.zeros((replicas, signals)), Regression.empty(replicas, d, m, learned)
        self.detected_at = np.zeros(replicas, np.int64)
        self.shapes = (replicas, d + signals), (replicas, m), (replicas, own)
        self._d, self._everyone, places = d, np.ones(replicas, bool), np.arange(learned)[::-1].copy()
        seen = _Seen(
            self.state, self.own, self.seen_at, self.detected_at, self.inputs, self.signals, places, self.regression
        )
        self._seen = pinned(seen)
        self._take: Callable[..., int] = bind(_take, 0, *[ANY_OBJECT] * 3, self._everyone, 0, d, self._seen)

    def take(
        self, step: int, x1: ArrayLike, u1: ArrayLike | None, own: ArrayLike | None, arrived: Mask | None, now: int = 0
    ) -> int:
        """Take in that step's observation. Returns the number of rows that `regression` now holds."""
        rows = self._take(step, x1, u1, own, self._everyone if arrived is None else arrived, now, self._d, self._seen)
        return self.take(step, *self.converted(x1, u1, own), arrived, now) if rows == _MISFIT else rows

    def converted(self, x1: ArrayLike, u1: ArrayLike | None, own: ArrayLike | None) -> tuple[Floats, Floats, Floats]:
        """As plain matrices of floats. One that was not sent has the shape (0, 0)."""
        sent = [np.empty((0, 0)) if part is None else np.asarray(part, float) for part in (x1, u1, own)]
        found, needed = [part.shape for part in sent], self.shapes
        if found[0] != needed[0] or found[1] not in (needed[1], (0, 0)) or found[2] not in (needed[2], (0, 0)):
            raise AgentError(
                f"it was sent x1, u1 and its own states in the shapes {found[0]}, {found[1]} and {found[2]}. "
                f"It needs {needed[0]}, {needed[1]} and {needed[2]}, a row for each replica."
            )
        plain = np.empty(found[0]), np.empty(found[1]), np.empty(found[2])
        plain[0][...], plain[1][...], plain[2][...] = sent
        return plain

    def clear(self, mask: Mask) -> None:
        self.state[mask] = self.own[mask] = self.seen_at[mask] = self.inputs[mask] = self.signals[mask] = 0
