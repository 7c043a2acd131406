"""What has reached an agent, and the moves of system 1 that it has therefore seen whole."""

from typing import NamedTuple

import numpy as np
from numpy import ascontiguousarray
from numpy.typing import ArrayLike

from coseed.errors import AgentError
from coseed.numerics.arrays import Floats, Ints, Mask
from coseed.numerics.jit import bind, kernel, pinned, short_loops
from coseed.numerics.simd import whole_lanes

_FLOAT = np.dtype(float)
_NOT_SENT = np.empty((0, 0))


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
    seen_at: Ints
    inputs: Floats
    signals: Floats
    learned: Ints  # the places of those that drive system 1, as in a row of the regression
    regression: Regression


@kernel
def _take(step: int, x1: Floats, u1: Floats, arrived: Mask, seen: _Seen) -> int:
    short_loops()
    d, slot, count = x1.shape[1] - seen.signals.shape[1], (step - 1) % seen.inputs.shape[1], 0
    for r in range(len(x1)):
        if not arrived[r]:
            continue
        state = seen.state[r]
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
        seen.seen_at[r] = step
    return count


class Inbox:
    """The newest states that have arrived, with a row for each replica. System 1 has d states and m inputs.

    `state` is x1, followed by room for the agent's `estimates`, and `seen_at` is the step of that x1, or 0.
    `inputs` has room for the last few u1 as the agent works them out; they stand in for a u1 that is not sent.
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
        self._x1_shape, self._own_shape = (replicas, d + signals), (replicas, own)
        self._u1_shapes, places = [(replicas, m), (0, 0)], np.arange(learned)[::-1].copy()
        self._everyone = np.ones(replicas, bool)
        self._seen = pinned(_Seen(self.state, self.seen_at, self.inputs, self.signals, places, self.regression))
        self._take = bind(_take, 0, _NOT_SENT, _NOT_SENT, self._everyone, self._seen)

    def take(self, step: int, x1: ArrayLike, u1: ArrayLike | None, own: ArrayLike | None, arrived: Mask | None) -> int:
        """Take in that step's observation. Returns the number of rows that `regression` now holds."""
        # Kernels check nothing, and would read any other array's bytes as floats.
        x1, u1 = ascontiguousarray(x1, _FLOAT), _NOT_SENT if u1 is None else ascontiguousarray(u1, _FLOAT)
        own = self.own if own is None else ascontiguousarray(own, _FLOAT)
        if x1.shape != self._x1_shape or own.shape != self._own_shape or u1.shape not in self._u1_shapes:
            raise AgentError(
                f"it was sent x1, u1 and its own states in the shapes {x1.shape}, {u1.shape} and {own.shape}. "
                f"It needs {self._x1_shape}, {self._u1_shapes[0]} and {self._own_shape}, a row for each replica."
            )
        if arrived is None:
            self.own, arrived = own, self._everyone
        else:
            self.own = np.where(arrived[:, None], own, self.own)
        return self._take(step, x1, u1, arrived, self._seen)

    def clear(self, mask: Mask) -> None:
        self.state[mask] = self.seen_at[mask] = self.inputs[mask] = self.signals[mask] = 0
        self.own = np.where(mask[:, None], 0.0, self.own)
