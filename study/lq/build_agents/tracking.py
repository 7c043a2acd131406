"""What an arm's agents are told of its signals: their meaning, and nothing of their future."""

import numpy as np

from coseed.agents.lq.config import Tracking
from coseed.errors import InputError
from coseed.lq.build_plant.scenario import Scenario
from coseed.lq.build_plant.shapes import shaped
from coseed.lq.build_plant.star_scenario import StarScenario
from coseed.lq.spec import LinearSpec
from coseed.numerics.arrays import Floats, Ints
from coseed.numerics.linalg import as_float_array, long_product
from coseed.plant.lq.model import Model
from coseed.plant.lq.optimal.reduction import Coordinates


def initial_input(spec: LinearSpec, scenario: Scenario, inputs: Ints) -> Floats | None:
    """That of the unknown system which has these of the whole plant's `inputs`."""
    key, given, limits = "learner.initial_input", spec.learner.initial_input, scenario.limits[:, inputs]
    if given is None:
        return None
    is_whole = given.size == scenario.limits.shape[1] and not scenario.system.plant_spec.is_star
    u = shaped(key, given.ravel()[inputs] if is_whole else given, len(inputs), 1, "with a number for each input")[:, 0]
    if spec.learner.initial_gain is None:
        raise InputError(f"{key}: it is added to learner.initial_gain, which is missing. Give that too, if only as 0.")
    if scenario.signals is None and u.any():
        raise InputError(
            f"{key}: the plant has no set-point or offset, so it rests at 0. Give one, or remove this key."
        )
    if (u < limits[0]).any() or (u > limits[1]).any():
        raise InputError(f"{key}: {u.tolist()} lies outside input_limits. Give an input that the plant can apply.")
    return u


def tracking_of(scenario: StarScenario, model: Model, coordinates: Coordinates) -> Tracking | None:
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
