"""Whether a longer arm has the same first steps as a shorter one. Its scenario depends on its horizon."""

import numpy as np

from coseed.lq.build_plant.scenario import Scenario
from coseed.numerics.schedule import Schedule
from coseed.plant.lq.signals import Signals
from coseed.storage.files import Arrays


def _is_same(one: Schedule, other: Schedule) -> bool:
    return all(map(np.array_equal, one, other)) or not (one.varies or other.varies)


def _swings(signals: Signals) -> list[float]:
    return list(np.ptp(signals.schedule.values[:, : signals.learned], axis=0))


def obstacle(longer: Scenario, shorter: Scenario, arrays: Arrays) -> str | None:
    """Why the `longer` cannot go on from the end of the `shorter`, whose results are these `arrays`."""
    if not _is_same(longer.theta, shorter.theta):
        return "its plant changes in the added steps, and the team that is told the model plans for that"
    if (ours := longer.signals) and (theirs := shorter.signals):
        if ours.names != theirs.names or (ours.drive != theirs.drive).nnz or (ours.setpoint != theirs.setpoint).nnz:
            return "a signal takes a course of its own only in the added steps"
        if _swings(ours) != _swings(theirs):
            return "a disturbance has a wider range in the added steps, and that range sets the learner's prior"
    now, then = longer.conditions.runaway, shorter.conditions.runaway
    has_diverged = any(np.isinf(arrays[name]).any() for name in ("cost", "yardstick_cost") if name in arrays)
    if (now < then).any() or (has_diverged and (now > then).any()):
        return "the added steps' signals move the threshold for divergence"
    return None
