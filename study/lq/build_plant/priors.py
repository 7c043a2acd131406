"""The prior of a study, and true plants drawn from it."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from coseed.agents.lq.config import Prior
from coseed.agents.lq.inbox import Regression
from coseed.agents.lq.natural_units import column_covariance, correlated_rows, natural_units, natural_variances
from coseed.agents.lq.posterior import Posterior
from coseed.errors import InputError
from coseed.lq.agent_spec import LearnerSpec, Override
from coseed.lq.build_plant.shapes import Weight, shaped
from coseed.lq.build_plant.systems import PlantSpec, Star
from coseed.lq.spec import LinearSpec
from coseed.numerics.arrays import Floats, Ints, Words
from coseed.numerics.keys import derive_keys
from coseed.plant.lq.optimal.planning import Planner, PlanningModel
from coseed.plant.lq.optimal.solution import Optimum
from coseed.runtime.sampler import Sampler

_DRAWS = 10_000
_JOINT_ENTRIES = 600  # each episode costs their cube
_WIDEST = 1e50
_ROUNDED = 1e-3  # the relative error of an entry that was written with a few digits


class StatedPrior(NamedTuple):
    """What a study says of the prior. At most one of `cov` and `std` is given."""

    mean: Floats
    cov: Floats | None
    std: Floats | None


def _like_theta(key: str, M: Floats, d: int, p: int, whose: str) -> Floats:
    return shaped(key, np.full((d, p), M) if M.ndim == 0 else M, d, p, f"like [A B]{whose}")


def stated_prior(tables: Mapping[str, LearnerSpec | Override], d: int, p: int, whose: str = "") -> StatedPrior:
    """The prior of [learner], as the tables after it change it. In an error, `whose` follows the words [A B]."""
    mean, cov, std = np.zeros((d, p)), None, None
    for key, table in tables.items():
        if table.prior_mean is not None:
            mean = _like_theta(f"{key}.prior_mean", table.prior_mean, d, p, whose)
        if table.prior_cov is not None and table.prior_std is not None:
            raise InputError(f"{key}.prior_std: prior_cov says how sure the prior is already. Remove one of them.")
        if table.prior_cov is not None:
            weight = Weight(f"{key}.prior_cov", table.prior_cov, p, f"for the columns of [A B]{whose}", definite=True)
            cov, std = weight.matrix(), None
        if table.prior_std is not None:
            cov, std = None, _like_theta(f"{key}.prior_std", table.prior_std, d, p, whose)
            if len(wrong := np.argwhere((std != 0) & ((std < 1 / _WIDEST) | (std > _WIDEST)))):
                raise InputError(
                    f"{key}.prior_std: entry {(wrong[0] + 1).tolist()} is {std[*wrong[0]]:g}. Make it a standard "
                    f"deviation from {1 / _WIDEST:g} to {_WIDEST:g}, or 0 if the entry is known exactly."
                )
    return StatedPrior(mean, cov, std)


def _is_definite(noise: Floats) -> bool:
    try:
        Weight("noise", noise, len(noise), "like A", definite=True).matrix()
    except InputError:
        return False
    return True


def prior_of(stated: StatedPrior, planning: PlanningModel, noise: Floats, has_posterior: bool = True) -> Prior:
    """By default, each entry of [A B] has variance 1 in natural units."""
    (d, p), (mean, cov, std) = stated.mean.shape, stated
    if std is None and (not has_posterior or _is_definite(noise)):
        return Prior(mean, np.diag(natural_variances(planning, noise, p - d)) if cov is None else cov, noise)
    units = natural_units(planning, noise, mean, std)
    return Prior(mean, column_covariance(units, noise, std) if cov is None else cov, noise, std, units)


def learning_noise(spec: LinearSpec, plant_spec: PlantSpec, stated: StatedPrior) -> Floats:
    return checked_noise(f"{spec.plant_key}.noise", plant_spec.noise.corner(len(stated.mean)), stated, "system 1")


def checked_noise(key: str, noise: Floats, stated: StatedPrior, name: str) -> Floats:
    """An unknown system's noise covariance, checked for what a posterior needs of it."""
    d, p = stated.mean.shape
    noise = Weight(key, noise, d, "like A", definite=False).matrix()
    if not noise.any():
        raise InputError(
            f"{key}: no state of {name} has any, and a learner measures what it knows against the noise. Give some "
            'state a little. Only learning needs this: learner.name = "optimal" does without.'
        )
    rows = max(map(len, correlated_rows(noise)))
    if rows * p > _JOINT_ENTRIES and (stated.std is not None or not _is_definite(noise)):
        raise InputError(
            f"{key}: it ties {rows} states together. With prior_std or singular noise their {rows * p:,} entries of "
            f"[A B] are then learned jointly, and the limit is {_JOINT_ENTRIES}. Make the noise diagonal."
        )
    return noise


def wrong_entries(stated: StatedPrior, thetas: Floats, places: Ints | None = None) -> str:
    """What there is to say of entries that the prior fixes at another value than the plant has, at any time.

    If the matrices are a selection from [A B], `places` has each entry's row and column in it, along a last axis.
    """
    if stated.std is None:
        return ""
    thetas = thetas[:, :, : stated.mean.shape[1]]
    differs = (stated.std == 0) & ~np.isclose(stated.mean, thetas, rtol=_ROUNDED, atol=0)
    if not differs.any():
        return ""
    first = differs.any(axis=(1, 2)).argmax()
    theta, wrong = thetas[first], np.argwhere(differs[first])
    place, more = tuple(wrong[0]), f", and {len(wrong) - 1} more differ" * (len(wrong) > 1)
    entry = wrong[0] if places is None else places[place]
    return (
        f"learner.prior_std: it fixes entry {(entry + 1).tolist()} of [A B] at {stated.mean[place]:g}, but the "
        f"plant's is {theta[place]:g} in discrete time{more}. No data will mend that."
    )


def unsafe_gain(theta: Floats, K: Floats, system: int = 1) -> list[str]:
    """What there is to say of an initial gain under which the system with this [A B] grows."""
    A, B = np.hsplit(theta, [len(theta)])
    radius, negated = (abs(np.linalg.eigvals(A + sign * B @ K)).max() for sign in (1, -1))
    if radius <= 1 + 1e-4:  # rounding moves a repeated pole at 1 that far
        return []
    law = f"u{system} = K x{system}"
    remedy = f"Negate it, since the law is {law}." if negated < 1 else "The state will grow until the data show it."
    growing = f"it does not stabilize system {system}, as A + BK has the spectral radius {radius:.4g}."
    return [f"learner.initial_gain: {growing} {remedy}"]


def true_optima(spec: LinearSpec, system: Star, seed: int, replicas: range) -> list[Optimum]:
    """The one given plant's optimum, or that of a plant drawn for each replica."""
    if not spec.draws_plants:
        return [system.optimum]
    learner, (d, p) = spec.learner, system.optimum.theta.shape
    stated, planning = stated_prior({"learner": learner}, d, p), system.problem.coordinates_for(learner.delta).planning
    prior = prior_of(stated, planning, learning_noise(spec, system.plant_spec, stated))
    if prior.std is None and prior.units is not None and not prior.units.all():
        raise InputError(
            f"{spec.plant_key}.draw: state {prior.units.argmin() + 1} has no noise, so the prior does not say how "
            "large its entries are. Give learner.prior_std."
        )
    thetas = _draw_truths(spec.plant_key, prior, planning, learner.delta, derive_keys(seed, replicas, "plant"))
    return [system.problem.optimum(theta) for theta in thetas]


def _draw_truths(key: str, prior: Prior, planning: PlanningModel, delta: float, keys: Words) -> Floats:
    """One parameter for each key, from the prior cut down to those whose own closed loop is within `delta`."""
    d, p = prior.mean.shape
    posterior, sampler = Posterior(prior, Regression.empty(len(keys), d, p - d)), Sampler(keys)
    planner = Planner(planning, posterior.shape, len(keys), delta)
    replicas = np.arange(len(keys))
    for attempt in range(_DRAWS):
        replicas = planner.adopt(replicas, posterior.sample(replicas, sampler, 0, attempt))
        if not len(replicas):
            return planner.samples
    raise InputError(
        f"{key}.draw: none of {_DRAWS:,} draws from the prior has a closed loop within learner.delta = {delta}. "
        "Raise delta, or move the prior."
    )
