"""The true system that the plant runs, and when one of its replicas has run away."""

import numpy as np

from coseed.lq.build_plant.systems import System
from coseed.numerics.arrays import Floats
from coseed.numerics.linalg import as_float_array
from coseed.plant.lq.dynamics import TrueSystem
from coseed.plant.lq.optimal.solution import Optimum

_RUNAWAY = 1e12  # times the optimal cost
_LARGEST = 1e100  # so that no square overflows


def _limits(system: System, diverge_at: float | None) -> Floats:
    """The largest size of each state, then of each input. By default, that at which it alone costs `_RUNAWAY` times
    what the optimal team pays for a step's noise and for the first state."""
    problem, model, x0 = system.problem, system.problem.model, system.x0
    if diverge_at is not None:
        return np.repeat([diverge_at, np.inf], model.B.shape)
    planned = np.concatenate([x0[: model.d], (problem.coordinates.V * x0[model.d :]).sum(axis=1)])
    cost = system.optimum.cost + np.sum(x0 * (problem.coordinates.P0 @ x0))
    cost += np.sum(np.outer(planned, planned) * system.optimum.P)
    weights = np.concatenate([model.Q.diagonal(), model.R.diagonal()])
    limits = np.full(len(weights), _LARGEST)
    priced = (weights > 0) & (cost > 0)
    limits[priced] = np.minimum(_LARGEST, np.sqrt(_RUNAWAY * cost / weights[priced]))
    return limits


def true_system(system: System, optima: list[Optimum], diverge_at: float | None) -> TrueSystem:
    model, thetas = system.problem.model, as_float_array([optimum.theta for optimum in optima])
    limits = _limits(system, diverge_at)
    return TrueSystem(thetas, model.dynamics, model.noise_factor, as_float_array(system.x0), limits)
