"""Trying gains against the initial one, on fixed points of a posterior with this `mean` and `spread`.

The 32 points are spread 1.5 times as widely as samples. It passes if it costs at most 1.1 times as much as the initial
gain on 28 of them, and at most 4 times on the rest. If it fails, the agents try to move a half or a quarter of the way
to it, and otherwise stay where they are. Under the initial gain itself, the known systems follow their own regulators.
The trials end after ten proposals in a row have passed on all points, or once all points agree that the initial gain is
unstable. An alarm starts them again. The posterior is that of the run's data alone, unless the prior or a log already
says what every input does, which may be nothing.
"""

import math
from typing import NamedTuple

import numpy as np

from coseed.agents.lq.closed_loops import cost_after, growth_rate, own_loop
from coseed.numerics.arrays import Floats
from coseed.numerics.draws import fill_normals
from coseed.numerics.jit import allocating_kernel, kernel
from coseed.numerics.linalg import assign, cholesky, copy_into, product
from coseed.numerics.matrices import add_scaled, corner, times
from coseed.plant.lq.optimal.planning import PlanningModel, Scratch

MODELS, _WIDTH = 32, 1.5  # the points, which come in opposite pairs, and their spread over the posterior's
_MARGIN = 1.1  # a gain that costs this much more is still cheaper than the initial one with its probes
DOUBTS, _WORST = 4, 4.0  # the number of models on which it may cost more still, and by what factor
_FORESIGHT = 64  # steps over which a gain is tried, beside an eighth of the steps seen
_ALIKE = 0.2  # the most by which two rates of growth may differ
_STRICTER = 4.0  # times as far from the mean, the models must still be unstable, since the user said otherwise
_RUNAWAY, _LONG = 6.0, 25  # growth is believed once its logarithm is this large, or after these steps for each state


class Trials(NamedTuple):
    """The initial gain as the team's, the stated noise, and room to work."""

    K: Floats
    W: Floats
    correlations: Floats  # of the noise
    normals: Floats  # for each pair of models; a row still lacks its noise's standard deviation
    planning: PlanningModel
    scratch: Scratch


def make_trials(K: Floats, W: Floats, m: int, planning: PlanningModel) -> Trials:
    d, stated = len(W), np.diag(W)
    normals, scales = np.empty((MODELS // 2, d, d + m)), 1 / np.sqrt(np.where(stated > 0, stated, 1.0))
    fill_normals(normals.ravel(), np.zeros(2, np.uint64), 0, 0, 0)
    correlations = np.where(np.eye(d), 1.0, W * scales * scales[:, None])
    root = cholesky(correlations) * _WIDTH / math.sqrt(np.trace(W) / d)
    return Trials(K, W, correlations, np.array([product(root, one) for one in normals]), planning, Scratch.of(planning))


@kernel
def foresight(seen: float) -> int:
    return _FORESIGHT + int(seen) // 8


@kernel
def doubt(cost: float, rival: float) -> int:
    """What one model counts against a candidate, which passes with at most `DOUBTS` in all."""
    return MODELS if cost > _WORST * rival else int(not cost < _MARGIN * rival)


@allocating_kernel
def model_at(number: int, width: float, mean: Floats, spread: Floats, variances: Floats, trials: Trials) -> Floats:
    """Where the observed `variances` of the noise exceed the stated ones, the models lie that much further out."""
    model, width = times(trials.normals[number // 2], spread), -width if number % 2 else width
    for i in range(len(model)):
        assign(model[i], width * math.sqrt(max(trials.W[i, i], variances[i])), model[i])
    add_scaled(model, 1.0, mean)
    return model


@allocating_kernel
def advance(
    played: Floats, proposed: Floats, seen: float, mean: Floats, spread: Floats, variances: Floats, trials: Trials
) -> tuple[float, int]:
    """Move the gain that is `played` towards the `proposed` one, as far as it passes, or else back to the initial one.

    Returns the share of the way, and the number of models on which it is not the better gain. A gain that moves
    halfway brings data that bear on the other half.
    """
    way, steps = corner(proposed, len(proposed), proposed.shape[1]), foresight(seen)
    add_scaled(way, -1.0, played)
    initial = np.zeros(MODELS)  # that gain's costs, each found when it is first needed
    for share in (1.0, 0.5, 0.25, 0.0):
        K, doubts = corner(played if share < 1 else proposed, len(way), way.shape[1]), 0
        add_scaled(K, share if share < 1 else 0.0, way)
        for number in range(MODELS):
            model = model_at(number, 1.0, mean, spread, variances, trials)
            cost = cost_after(steps, K, model, trials.W, trials.planning, trials.scratch)
            if not initial[number]:
                initial[number] = cost_after(steps, trials.K, model, trials.W, trials.planning, trials.scratch)
            doubts += doubt(cost, initial[number])
            if doubts > DOUBTS:
                break
        if doubts <= DOUBTS:
            copy_into(played, K)
            return share, doubts
    copy_into(played, trials.K)
    return 0.0, 0


@allocating_kernel
def is_refuted(seen: float, mean: Floats, spread: Floats, variances: Floats, trials: Trials) -> bool:
    """Whether the initial gain lets x1 grow in all models, and in most at one rate. Vague ones explode, but unalike."""
    rate, alike, d = growth_rate(own_loop(trials.K, mean)), 0, len(mean)
    early = _RUNAWAY * (1 + 2 * (d + 1) / seen)  # the first steps of a stable loop can look like growth
    if not (rate * seen > early or (rate > 0 and seen > _LONG * (d + 1))):
        return False
    for number in range(MODELS):
        if not growth_rate(own_loop(trials.K, model_at(number, _STRICTER, mean, spread, variances, trials))) > 0:
            return False
        other = growth_rate(own_loop(trials.K, model_at(number, 1.0, mean, spread, variances, trials)))
        alike += abs(other - rate) < min(rate / 2, _ALIKE)
    return 2 * alike > MODELS
