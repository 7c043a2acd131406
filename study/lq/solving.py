"""What `coseed solve` says about an LQ study."""

import numpy as np

from coseed.lq.build_plant.star_scenario import StarScenario
from coseed.plant.lq.optimal.reduction import with_identity

_LARGEST_SHOWN = 500  # states of a system whose whole gain is written out


def describe(scenario: StarScenario) -> dict[str, object]:
    """Gains are for u = Kx. `K` is (13) and `K_local` is (14), block by block; `K11` is K's corner for system 1."""
    problem, optimum = scenario.system.problem, scenario.system.optimum
    model, coordinates = problem.model, problem.coordinates
    d, m, steady_cost, steady = model.d, model.m, 0.0, np.zeros(model.d + model.m)
    if scenario.signals and scenario.steady_states:
        first = scenario.theta.values[0], scenario.signals.schedule.values[0], scenario.limits
        steady_cost, steady = scenario.steady_states.least_cost(*first)[1], scenario.steady_states.best(*first)
    solution: dict[str, object] = {
        "optimal_cost": optimum.cost + steady_cost if scenario.is_exact else None,
        "auxiliary_cost": optimum.auxiliary_cost,
        "known_costs": problem.known_costs,
        "steady_cost": steady_cost,
        "centralized_cost": optimum.centralized_cost + steady_cost if scenario.is_exact else None,
        "steady_x1": steady[:d],
        "steady_u1": steady[d : d + m],
        "closed_loop_radius": problem.radius(optimum),
        "path": "reduced" if coordinates.reduced else "dense",
        "planning_states": len(optimum.gain),
        "K11": optimum.gain[:d, :m].T,
        "K": None,
        "K_local": None,
    }
    if model.states[-1] <= _LARGEST_SHOWN:
        local = problem.local.K.toarray()
        solution["K"] = local + with_identity(m, coordinates.L).T @ optimum.gain.T @ with_identity(d, coordinates.V)
        solution["K_local"] = local[m:, d:]
    return solution
