"""What an arm's agents are told of its signals: their meaning, and nothing of their future."""

import numpy as np

from coseed.agents.lq.config import Tracking
from coseed.errors import InputError
from coseed.lq.build_plant.scenario import Scenario
from coseed.lq.build_plant.shapes import shaped
from coseed.lq.spec import LinearSpec
from coseed.numerics.arrays import Floats
from coseed.numerics.linalg import as_float_array, long_product
from coseed.plant.lq.model import Model
from coseed.plant.lq.optimal.reduction import Coordinates


def initial_input(spec: LinearSpec, scenario: Scenario) -> Floats | None:
    key, m = "learner.initial_input", scenario.system.problem.model.m
    if spec.learner.initial_input is None:
        return None
    u = shaped(key, spec.learner.initial_input, m, 1, "with a number for each input")[:, 0]
    if spec.learner.initial_gain is None:
        raise InputError(f"{key}: it is added to learner.initial_gain, which is missing. Give that too, if only as 0.")
    if scenario.signals is None and u.any():
        raise InputError(
            f"{key}: the plant has no set-point or offset, so it rests at 0. Give one, or remove this key."
        )
    if (u < scenario.limits[0, :m]).any() or (u > scenario.limits[1, :m]).any():
        raise InputError(f"{key}: {u.tolist()} lies outside input_limits. Give an input that the plant can apply.")
    return u


def tracking_of(scenario: Scenario, model: Model, coordinates: Coordinates) -> Tracking | None:
    """That of a group which holds all agents."""
    if scenario.signals is None or scenario.steady_states is None:
        return None
    d, m, V, signals = model.d, model.m, coordinates.V, scenario.signals
    x, u = np.split(scenario.steady_states.response, [model.states[-1]])
    plan = [x[:d], long_product(V, x[d:]), u[:m], np.zeros((len(coordinates.L), x.shape[1]))]
    return Tracking(
        signals=len(signals.names),
        swings=np.ptp(signals.schedule.values[:, : signals.learned], axis=0),
        cost=scenario.steady_states.cost,
        to_plan=as_float_array(np.vstack(plan).T),
        to_known=as_float_array((u - coordinates.local.K @ x)[m:].T),
        setpoint=signals.setpoint[:d].toarray().T,
        first_estimate=long_product(V, scenario.public_x0[d:, None])[:, 0],
    )
