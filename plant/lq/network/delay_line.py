"""The last few steps' rows of a batch of replicas, from which any column can be read at any age."""

from collections.abc import Callable

import numpy as np

from coseed.numerics.arrays import Floats, Ints


class DelayLine:
    """`rows` has the axes (replicas, slots, columns). Before the first step, every slot holds `first`."""

    def __init__(self, replicas: int, first: Floats, oldest: int) -> None:
        self.rows = np.tile(first, (replicas, oldest + 1, 1))
        self._slots: list[Floats] = list(self.rows.swapaxes(0, 1))

    def at(self, step: int) -> Floats:
        """That step's slot, to write into."""
        return self._slots[step % len(self._slots)]

    def tap(self, columns: Ints, ages: Ints) -> Callable[[int], Floats]:
        """A function from a step to a copy of these columns, each as it was so many steps earlier."""
        replicas, slots, width = self.rows.shape
        flat = self.rows.reshape(replicas, -1)
        places: list[Ints] = [(phase - ages) % slots * width + columns for phase in range(slots)]
        return lambda step: flat.take(places[step % slots], 1)
