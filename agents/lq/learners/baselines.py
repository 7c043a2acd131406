"""The usual alternatives to Thompson sampling. Their defaults were tuned on the same plants as `recommended`."""

import math

import numpy as np

from coseed.agents.lq.config import AgentConfig
from coseed.agents.lq.control_law import regressors
from coseed.agents.lq.entries import descend
from coseed.agents.lq.learners.base import Learner, check_number
from coseed.agents.lq.natural_units import natural_variances, whitener
from coseed.agents.lq.posterior import Posterior
from coseed.numerics.arrays import Floats, Ints
from coseed.numerics.jit import allocating_kernel, bind
from coseed.numerics.linalg import add_into, as_float_array, copy_into, product, solve
from coseed.numerics.matrices import add_scaled, corner, inner, state_covariance, times, transposed
from coseed.numerics.riccati.solve import solve_into
from coseed.plant.lq.optimal.planning import PlanningModel, Scratch, fill_in
from coseed.runtime.sampler import Sampler

_LARGEST_UNIT = 4.0  # of probing, in natural units
_SURE = 5.0  # probes shrink once an input's mean effect is over two standard deviations from zero
_LONG_RUN = 1000  # steps over which a closed loop's average cost is taken


class CertaintyEquivalence(Learner):
    """Plays the gain of the posterior's mean, and adds noise whose variance falls as 1 / sqrt(t).

    The noise starts at `probing`, and is `opening` in the first steps, one for each input. Both are counted in
    inputs that, by the prior, move x1 as much as its noise does, but in no more than a few natural units. They
    shrink as the prior grows sure of an input's effect.
    """

    is_built_in = True

    def __init__(self, knowledge: AgentConfig, probing: float = 0.125, opening: float = 2.0) -> None:
        super().__init__(knowledge)
        prior, planning, (d, p) = knowledge.prior, knowledge.planning, knowledge.prior.mean.shape
        w, B, variances = np.trace(prior.noise) / d, prior.mean[:, d:], np.diag(prior.cov)[d:]
        natural = natural_variances(planning, prior.noise, p - d)[d:]
        if prior.units is None:
            effects = variances + w * np.diag(product(B.T, solve(prior.noise, B))) / d
        else:
            effects = variances + np.mean(product(B.T, whitener(prior)) ** 2, axis=1)
            effects = np.where(effects > 0, effects, natural)  # an input that is known to do nothing
        units = np.minimum(np.sqrt(w / effects), _LARGEST_UNIT * np.sqrt(w / natural))
        doubts = np.minimum(1, np.sqrt(_SURE * variances / effects))
        self.probes = self.keep("probes", (units * doubts)[:, None] * np.eye(p - d, len(planning.R)))
        self._probing, self._opening = check_number("probing", probing), check_number("opening", opening)
        self._inputs = p - d

    def probing(self, step: int) -> float:
        step += self.knowledge.log.steps
        return self._opening if step <= self._inputs else self._probing / math.sqrt(math.sqrt(step))


@allocating_kernel
def _slope(model: Floats, W: Floats, planning: PlanningModel, scratch: Scratch) -> tuple[Floats, Floats]:
    """PCX and Z, where the optimal cost's slope at this model is 2 PCX Z'. They are zero if it has no optimal cost."""
    (n, inputs), (d, p) = planning.B.shape, model.shape
    A, B, P, K, closed, work = scratch
    fill_in(model, planning, scratch)
    if not solve_into(P, K, closed, A, B, planning.Q, planning.R, work):
        return np.zeros((d, n)), np.zeros((p, n))
    add_into(K, planning.offset)
    C, Z = corner(closed, n, n), regressors(corner(K, inputs, n), d, p - d)
    return times(times(corner(P, d, n), C), state_covariance(C, W, _LONG_RUN)), Z


@allocating_kernel
def _slopes(slopes: Floats, models: Floats, W: Floats, planning: PlanningModel, scratch: Scratch) -> None:
    for index in range(len(models)):
        PCX, Z = _slope(models[index], W, planning, scratch)
        copy_into(slopes[index], times(PCX, transposed(Z)))


@allocating_kernel
def _descend(
    models: Floats, means: Floats, spreads: Floats, W: Floats, radius: float, planning: PlanningModel, scratch: Scratch
) -> None:
    """Replace each model by the cheapest point of the confidence ellipsoid, by the cost's slope at that model."""
    for index in range(len(models)):
        model, spread = models[index], spreads[index]
        PCX, Z = _slope(model, W, planning, scratch)
        slope = times(PCX, transposed(times(spread, Z)))  # along the columns of the posterior's factor
        direction = times(W, slope)
        length = math.sqrt(inner(slope, direction))
        if 0 < length < math.inf:
            copy_into(model, means[index])
            add_scaled(model, -radius / length, times(direction, spread))


class Optimism(Learner):
    """Plans for the model of least optimal cost within `radius` standard deviations of the posterior's mean.

    That problem is not convex. It is solved to first order around a sample, as the mean can be a flat point.
    """

    is_built_in = True

    def __init__(self, knowledge: AgentConfig, radius: float = 1.0) -> None:
        super().__init__(knowledge)
        noise, planning, cube = knowledge.prior.noise, knowledge.planning, np.empty((0, 0, 0))
        row_cov = as_float_array(noise * (len(noise) / np.trace(noise)))
        self._fixed = (row_cov, check_number("radius", radius), planning, Scratch.of(planning))
        self._descend = bind(_descend, cube, cube, cube, *self._fixed)

    def model_batch(self, posterior: Posterior, sampler: Sampler, replicas: Ints, step: int, attempt: int) -> Floats:
        models = posterior.sample(replicas, sampler, step, attempt)
        if attempt:  # the optimist's next try would be rejected like the first
            return models
        if posterior.entries:
            (row_cov, radius, planning, scratch), slopes = self._fixed, np.empty(models.shape)
            _slopes(slopes, models, row_cov, planning, scratch)
            descend(models, slopes, radius, replicas, posterior.entries.arrays)
        else:
            means, spreads = posterior.describe(replicas)
            self._descend(models, means, spreads, *self._fixed)
        return models
