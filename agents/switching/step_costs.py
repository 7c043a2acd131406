"""What the steps of an environment have cost, for a switcher that is not told c'(s, a)."""

from typing import ClassVar

import numpy as np

from coseed.numerics.arrays import Floats
from coseed.plant.switching.model import Costs, Indices
from coseed.runtime.state import Saved

TOLD = np.zeros((0, 0, 0))  # in place of learned costs, which are over (replica, state, action)


class StepCosts(Saved):
    """The number of steps of each (replica, state, action), and the sums of their costs and squared costs."""

    saved: ClassVar = {"sums": "sums"}

    def __init__(self, replicas: int, costs: Costs, horizon: int) -> None:
        self.sums, self._horizon = np.zeros((replicas, *costs.environment.shape, 3)), horizon
        self._fee = float(np.ptp(costs.control) + abs(costs.switch).min(where=costs.switch != 0, initial=np.inf))

    def add(self, replica: Indices, state: Indices, action: Indices, times: Indices, sums: Floats) -> None:
        np.add.at(self.sums, (replica, state, action), np.column_stack([times, sums]))

    def estimates(self) -> tuple[Floats, Floats, Floats]:
        """Each pair's mean cost, the variance of that mean, and the gain that its next step may yet reveal.

        A pair never tried costs as much as the average step. Over a whole episode, the gains add up to the range of
        the costs seen, or to more than the fees, so that these never keep the switcher from looking.
        """
        times, total, squares = np.moveaxis(self.sums, -1, 0)
        tried, weights, pairs = times > 0, 1 / np.maximum(1, times), (1, 2)
        average = total.sum(pairs, keepdims=True) / np.maximum(1, times.sum(pairs, keepdims=True))
        means = np.where(tried, total * weights, average)
        scatter = np.maximum(0, squares - total * means)
        # One step shows no spread, so each pair starts with that of all.
        common = scatter.sum(pairs, keepdims=True) / np.maximum(1, (times - tried).sum(pairs, keepdims=True))
        variances = (scatter + common) * weights * tried
        spread = np.ptp(means, pairs, keepdims=True) + 2 * np.sqrt(variances.max(pairs, keepdims=True))
        gain = np.maximum(spread / self._horizon, 2 * self._fee if np.isfinite(self._fee) else 0.0)
        return means, variances * weights, np.where(gain > 0, gain, 1.0) / (1 + times)

    def lowest(self, levels: Floats | float) -> Floats:
        """Lower bounds on the costs, each of which is wrong about exp(-level) of the time."""
        means, variances, gains = self.estimates()
        untried = self.sums[..., 0] == 0
        return np.asarray(means - np.sqrt(2 * levels * variances) - np.where(untried, np.sign(levels), levels) * gains)
