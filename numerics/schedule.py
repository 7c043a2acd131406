"""An array that changes with the step."""

from typing import NamedTuple

import numpy as np

from coseed.numerics.arrays import Floats, Ints
from coseed.numerics.jit import kernel
from coseed.numerics.linalg import as_float_array

NEVER = 2**62


@kernel
def interpolate(out: Floats, steps: Ints, values: Floats, step: int) -> None:
    """`Schedule.at`, with each value flattened."""
    first, stop = 0, len(steps)
    while stop - first > 1:
        middle = (first + stop) // 2
        first, stop = (middle, stop) if steps[middle] <= step else (first, middle)
    last = min(stop, len(steps) - 1)
    share = (step - steps[first]) / max(1, steps[last] - steps[first])
    for i in range(len(out)):
        out[i] = values[first, i] + share * (values[last, i] - values[first, i])


class Schedule(NamedTuple):
    """It is `values[i]` at `steps[i]`, on a straight line between, and constant after the last. `steps[0]` is 1."""

    steps: Ints
    values: Floats

    @staticmethod
    def constant(value: Floats) -> "Schedule":
        return Schedule(np.ones(1, np.int64), as_float_array(value[None]))

    @staticmethod
    def jumping(steps: Ints, values: Floats) -> "Schedule":
        """The schedule that holds each value from its step until the next."""
        knots = np.union1d(steps, steps[1:] - 1)
        return Schedule(knots, values[np.searchsorted(steps, knots, "right") - 1])

    @property
    def varies(self) -> bool:
        return len(self.steps) > 1 and bool((self.values != self.values[0]).any())

    def flattened(self) -> "Schedule":
        return Schedule(self.steps, as_float_array(self.values).reshape(len(self.steps), -1))

    def at(self, step: int) -> Floats:
        out: Floats = self.values[0].copy()
        if len(self.steps) > 1:
            interpolate(out.reshape(-1), *self.flattened(), step)
        return out

    def on(self, steps: Ints) -> Floats:
        """The value at each of these steps."""
        values = self.values[np.searchsorted(self.steps, steps, "right") - 1]
        if self.varies:
            for index in np.flatnonzero(~np.isin(steps, self.steps) & (steps < self.steps[-1])):
                values[index] = self.at(int(steps[index]))
        return values

    def until(self, last: int) -> "Schedule":
        """The same up to this step, and constant after it."""
        steps = np.unique(np.minimum(self.steps, last))
        return Schedule(steps, self.on(steps))

    def next_change(self, step: int) -> int:
        """The first later step at which the value may differ."""
        index = int(self.steps.searchsorted(step, "right"))
        if index == len(self.steps):
            return NEVER
        return int(self.steps[index]) if (self.values[index - 1] == self.values[index]).all() else step + 1
