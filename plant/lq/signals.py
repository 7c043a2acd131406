"""The signals v of a plant: one short public vector, of which all offsets, disturbances and set-points are multiples.

It begins with the constant 1 and system 1's disturbances, whose effect on system 1 is learned. A plain plant has none.
"""

from dataclasses import dataclass
from typing import NamedTuple

from coseed.numerics.schedule import Schedule
from coseed.plant.lq.model import Sparse


class Disturbances(NamedTuple):
    """Those of all the study's tables, in order, each as the index of a signal and a factor of that signal."""

    signals: list[int]
    factors: list[float]


@dataclass(frozen=True)
class Signals:
    """x' = Ax + Bu + `drive` v + w, at the cost of x - `setpoint` v. System 1's rows of `drive` are left at zero.

    `names` has each signal's key in the study, and the first `learned` signals may drive system 1.
    """

    schedule: Schedule
    names: list[str]
    learned: int
    drive: Sparse
    setpoint: Sparse
    disturbances: Disturbances
