"""System 1's natural units, which follow from public knowledge and change along with the user's own units."""

import numpy as np

from coseed.numerics.arrays import Floats
from coseed.numerics.linalg import product
from coseed.plant.lq.optimal.planning import PlanningModel, regulator


def resting_cost_to_go(planning: PlanningModel, shape: tuple[int, int]) -> Floats:
    """The team's P if system 1's [A B] were zero."""
    return regulator(planning, np.zeros(shape)).P


def natural_variances(planning: PlanningModel, noise: Floats, m: int, resting: Floats | None = None) -> Floats:
    """The diagonal of the column covariance under which each entry of [A B] has variance 1 in natural units.

    A state's unit is its noise's standard deviation, and an input's costs as much as the noise on one state.
    Both costs include the effect on the known systems. What has no noise or no cost keeps the user's unit.
    """
    d, levels = len(noise), np.diag(noise)
    P, moved = resting_cost_to_go(planning, (d, d + m)) if resting is None else resting, planning.B[d:, :m]
    input_costs = np.diag(planning.R)[:m] + np.diag(product(moved.T, P[d:, d:], moved))
    noise_cost, w = np.sum(P[:d, :d] * noise) / d, levels.mean() or 1.0
    variances: Floats = w / np.concatenate([np.where(levels > 0, levels, w), (noise_cost or 1.0) / input_costs])
    return variances
