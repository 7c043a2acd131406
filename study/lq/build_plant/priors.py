"""The prior of a study, and true plants drawn from it."""

import numpy as np

from coseed.agents.lq.config import Prior
from coseed.agents.lq.inbox import Regression
from coseed.agents.lq.learners.natural_units import natural_variances
from coseed.agents.lq.posterior import Posterior
from coseed.errors import InputError
from coseed.lq.build_plant.shapes import Weight, shaped
from coseed.lq.build_plant.systems import PlantSpec, System
from coseed.lq.spec import LinearSpec
from coseed.numerics.arrays import Floats, Words
from coseed.numerics.keys import derive_keys
from coseed.plant.lq.optimal.planning import Planner, PlanningModel
from coseed.plant.lq.optimal.solution import Optimum
from coseed.runtime.sampler import Sampler

_DRAWS = 10_000


def prior_mean(key: str, mean: Floats, d: int, p: int) -> Floats:
    full = np.full((d, p), mean) if mean.ndim == 0 else mean
    return shaped(f"{key}.prior_mean", full, d, p, "like [A B]")


def prior_cov(key: str, cov: Floats | None, p: int) -> Floats | None:
    if cov is None:
        return None
    return Weight(f"{key}.prior_cov", cov, p, "for the columns of [A B]", definite=True).matrix()


def prior_of(mean: Floats, cov: Floats | None, planning: PlanningModel, noise: Floats) -> Prior:
    """Without `cov`, each entry of [A B] has variance 1 in natural units."""
    d, p = mean.shape
    return Prior(mean, np.diag(natural_variances(planning, noise, p - d)) if cov is None else cov, noise)


def learning_noise(spec: LinearSpec, plant_spec: PlantSpec) -> Floats:
    """System 1's noise covariance, which a posterior needs to be positive definite."""
    d = plant_spec.sizes.d
    try:
        return Weight(f"{spec.plant_key}.noise", plant_spec.noise.corner(d), d, "like A", definite=True).matrix()
    except InputError as error:
        raise InputError(f'{error} Only learning needs this: learner.name = "optimal" does without.') from None


def true_optima(spec: LinearSpec, system: System, seed: int, replicas: range) -> list[Optimum]:
    """The one given plant's optimum, or that of a plant drawn for each replica."""
    if not spec.draws_plants:
        return [system.optimum]
    learner, (d, p) = spec.learner, system.optimum.theta.shape
    mean, cov = prior_mean("learner", learner.prior_mean, d, p), prior_cov("learner", learner.prior_cov, p)
    planning = system.problem.coordinates_for(learner.delta).planning
    prior = prior_of(mean, cov, planning, learning_noise(spec, system.plant_spec))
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
