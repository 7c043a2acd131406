"""The steps at which curves are recorded. There are fewer than 200, so that memory does not grow with T."""

from collections.abc import Sequence

import numpy as np

from coseed.numerics.arrays import Ints
from coseed.runtime.state import among

_PER_DECADE = (10, 12, 15, 20, 25, 30, 40, 50, 60, 80)


def recorded_steps(horizon: int, earlier: Sequence[int] = ()) -> Ints:
    """Every hundredth of the horizon, and ten points a decade in its first tenth.

    A run that goes on from those with the `earlier` horizons can have only such early steps as they recorded.
    """
    even = {horizon * share // 100 for share in range(1, 101)}
    early = {point * 10**power // 10 for power in range(len(str(horizon))) for point in _PER_DECADE}
    steps = np.array(sorted(even - {0} | {step for step in early if step * 10 <= horizon}))
    return among(recorded_steps(earlier[-1], earlier[:-1]), steps) if earlier else steps
