"""What the parents that see a system of a network can do for it, as further inputs of its model.

A learner that took itself to be alone would see a boundless gain in a weak input, and would drive it ever harder.
"""

import numpy as np

from coseed.agents.lq.config import Tracking
from coseed.agents.lq.offsets import OffsetFilter
from coseed.numerics.arrays import Floats, Ints

_DOUBT = 30  # the age at which help counts by half; early couplings are noise, and a parent may be as helpless


class ParentsHelp:
    """This only sizes the learner's gain and probes. What the parents really do is up to the team's law."""

    offsets: OffsetFilter  # which learns their effects; a network's member supplies it

    def __init__(self, tracking: Tracking | None, born: Ints) -> None:
        self._reach, self._born = tracking.parent_reach if tracking else np.empty(0), born
        self.count = int(np.count_nonzero(self._reach))

    def added_to(self, models: Floats, replicas: Ints, step: int) -> Floats:
        """These replicas' [A B], with `count` more inputs of weight 1."""
        if not self.count:
            return models
        thetas, ages = self.offsets.completed(models, replicas), step - self._born[replicas, None, None]
        effects = thetas[:, :, -len(self._reach) :] * self._reach * (ages / (ages + _DOUBT))
        return np.ascontiguousarray(np.concatenate([models, effects[:, :, self._reach > 0]], axis=2))
