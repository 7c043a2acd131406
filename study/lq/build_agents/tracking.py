"""What an arm's agents are told of its signals: their meaning, and nothing of their future."""

import numpy as np

from coseed.agents.lq.config import Tracking
from coseed.lq.build_plant.scenario import Scenario
from coseed.numerics.linalg import as_float_array, long_product
from coseed.plant.lq.model import Model
from coseed.plant.lq.optimal.reduction import Coordinates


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
