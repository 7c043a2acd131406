"""System 1's natural units, which follow from public knowledge and change along with the user's own units."""

import numpy as np

from coseed.agents.lq.config import Prior
from coseed.numerics.arrays import Floats, Ints
from coseed.numerics.linalg import as_float_array, cholesky, invert, product
from coseed.plant.lq.optimal.planning import PlanningModel, regulator

_QUIET = 1e-10  # the variance that stands in for none, in natural units
_NO_UNIT = 1e80  # the natural variance of a column whose state has no unit: flat in any that a user would choose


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


def natural_units(planning: PlanningModel, noise: Floats, mean: Floats, std: Floats | None) -> Floats:
    """The unit of each state and input. That of a state without noise is how far, by the prior, the others move it.

    It is 0 if the prior does not say.
    """
    d, p = mean.shape
    sizes = (np.trace(noise) / d or 1.0) / natural_variances(planning, noise, p - d)
    sizes[:d], effects = np.diag(noise), mean**2 if std is None else mean**2 + std**2
    for _ in range(d):
        sizes[:d] = np.where(sizes[:d] > 0, sizes[:d], product(effects, sizes[:, None])[:, 0])
    return np.sqrt(sizes)


def _reciprocal(units: Floats) -> Floats:
    return 1 / np.where(units > 0, units, np.inf)


def column_covariance(units: Floats, noise: Floats, std: Floats | None) -> Floats:
    """That of the default prior, or the average over the rows of these standard deviations."""
    d = len(noise)
    relative = _reciprocal(units)[None] if std is None else std * _reciprocal(units[:d])[:, None]
    return np.diag((np.trace(noise) / d or 1.0) * np.mean(relative**2, axis=0))


def variances_of(prior: Prior) -> Floats:
    """`natural_variances` for a prior that has `units`."""
    assert prior.units is not None
    return np.where(prior.units > 0, np.diag(column_covariance(prior.units, prior.noise, None)), _NO_UNIT)


def correlated_rows(noise: Floats) -> list[Ints]:
    """The states, in groups whose noises are independent of each other."""
    labels = np.arange(len(noise))
    for row in noise != 0:
        labels[np.isin(labels, labels[row])] = labels[row].min(initial=len(noise))
    return [np.flatnonzero(labels == label) for label in np.unique(labels)]


def decorrelator(noise: Floats) -> Floats:
    """The lower triangular matrix that makes the noise white, once it is in natural units."""
    scale = _reciprocal(np.sqrt(np.diag(noise)))
    return np.tril(invert(cholesky(noise * scale * scale[:, None] + _QUIET * np.eye(len(noise)))))


def whitener(prior: Prior) -> Floats:
    """The matrix that makes a row of noise, times it, have the covariance wI, where w is the mean of its diagonal.

    A state without noise is counted in its unit, if it has one. Other directions without noise are left out.
    """
    d, w = len(prior.noise), float(np.trace(prior.noise)) / len(prior.noise)
    if prior.units is None:
        return as_float_array(invert(cholesky(prior.noise / w)).T)
    white = decorrelator(prior.noise + np.diag((np.diag(prior.noise) == 0) * prior.units[:d] ** 2))
    white[np.diag(white) ** 2 > 0.01 / _QUIET] = 0.0
    return as_float_array((white * np.sqrt(w) * _reciprocal(prior.units[:d])).T)
