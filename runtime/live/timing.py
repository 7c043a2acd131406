"""What is recorded of a live run, so that it can be replayed."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from coseed.numerics.arrays import Mask


class Timing(NamedTuple):
    """What real time decided, with a row for each step. All but `lag` have a column for each process of agents."""

    late: Mask  # its answer was not used
    skipped: Mask  # those of its agents that do not catch up were never sent the round
    forgot: Mask  # its agents began again from nothing before this step
    latency: NDArray[np.float32]  # the seconds from the round to its answer, or NaN
    lag: NDArray[np.float32]  # the seconds by which the plant's step began after its time

    @staticmethod
    def empty(steps: int, actors: int) -> "Timing":
        late, skipped, forgot = np.zeros((3, steps, actors), bool)
        unknown = np.full((steps, actors + 1), np.nan, np.float32)
        return Timing(late, skipped, forgot, unknown[:, 1:], unknown[:, 0])
