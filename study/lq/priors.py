"""The prior of a study, and true plants drawn from it."""

import numpy as np

from coseed.agents.lq.knowledge import Prior
from coseed.agents.lq.posterior import Posterior
from coseed.lq.shapes import shaped, symmetric
from coseed.plant.lq.planning import Planner, PlanningModel
from coseed.runtime.arrays import Floats, Words
from coseed.runtime.errors import InputError
from coseed.runtime.sampler import Sampler

_DRAWS = 10_000


def prior_mean(key: str, mean: Floats, d: int, p: int) -> Floats:
    full = np.full((d, p), mean) if mean.ndim == 0 else mean
    return shaped(f"{key}.prior_mean", full, d, p, "like [A B]")


def prior_cov(key: str, cov: Floats, p: int) -> Floats:
    return symmetric(f"{key}.prior_cov", cov, p, "for the columns of [A B]", definite=True)


def draw_truths(prior: Prior, planning: PlanningModel, delta: float, keys: Words) -> Floats:
    """One parameter for each key, from the prior cut down to those whose own closed loop is within `delta`."""
    posterior, sampler = Posterior(prior, len(keys)), Sampler(keys)
    planner = Planner(planning, posterior.shape, len(keys), delta)
    replicas = np.arange(len(keys))
    for attempt in range(_DRAWS):
        replicas = planner.adopt(replicas, posterior.sample(replicas, sampler, 0, attempt))
        if not len(replicas):
            return planner.samples
    raise InputError(
        f"unknown.draw: none of {_DRAWS:,} draws from the prior has a closed loop within learner.delta = {delta}. "
        "Raise delta, or move the prior."
    )
