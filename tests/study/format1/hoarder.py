"""An agent with every kind of attribute that a checkpoint holds. The stored runs have this file's checksum."""

from collections import deque

import numpy as np

import coseed


class Hoarder(coseed.PlainAgent):
    def __init__(self, briefing):
        self.briefing, self.rng, self.system = briefing, briefing.rng, briefing.own
        self.own_rng = np.random.default_rng(self.rng.integers(2**63))
        self.table = np.zeros((2, 2), order="F")
        self.row, self.recent = self.table[1], deque(maxlen=3)
        self.odd = {"é": [2**70, 1j, np.float32(0.5), range(3)]}

    def act(self, step, x1, x):
        self.row += 0.01 * self.own_rng.normal()
        self.recent.append(x[0])
        large, unit, half, three = self.odd["é"]
        weight = large % 3 * unit.imag * float(half) * len(three) * self.system.Q[0, 0]
        return -0.5 * x + 0.01 * (weight * sum(self.recent) + self.rng.normal()) + self.table[1, 1]
