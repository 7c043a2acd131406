"""The radii of the paper's L1 confidence sets. docs/switching.md states the rules, and where each comes from."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from coseed.numerics.arrays import Floats, Ints
from coseed.numerics.draws import log

Layer = Literal["environment", "agents", "one-layer"]


@dataclass(frozen=True)
class Radii:
    """`episodes` is the length of the run, over which the `published` multipliers shrink."""

    rule: Literal["published", "theory"]
    episodes: int
    delta: float = 0.1
    multiplier: float = 1.0

    def of(self, layer: Layer, visits: Ints, outcomes: int, episode: int, steps: int) -> Floats:
        """The radius of each (replica, row) before an episode (from 1), after `steps` steps.

        That of a row never seen is infinite.
        """
        with np.errstate(divide="ignore"):
            inverse = 1 / visits
        rows, t = visits.shape[1], max(1.0, float(steps))
        scale = math.sqrt(2 * (7 * log(t) + log(rows / self.delta) + (outcomes + 1) * log(2.0)))
        if self.rule == "published" and layer == "agents":
            scale *= max(0.1, 1 - 0.1 * (3000 * episode // self.episodes))
        elif self.rule == "published":
            scale *= max(0.01, 0.1 - 0.01 * (10 * episode // self.episodes))
        return np.asarray(self.multiplier * scale * np.sqrt(inverse))
