"""What `coseed solve` says about a network."""

import math

import numpy as np

from coseed.lq.network.scenario import NetworkScenario
from coseed.plant.lq.network.nodes import NodePlan

_ACCURACY = 1e-8  # of an optimal cost
_MOST_SHOWN = 40  # states of a network whose gains are written out


def describe(scenario: NetworkScenario) -> dict[str, object]:
    optimum, network, (steady, steady_cost) = scenario.system.optimum, scenario.network, scenario.first_steady
    n, gains = int(network.model.states[-1]), None
    if n <= _MOST_SHOWN:
        stages = enumerate(NodePlan(network).gains(scenario.true_models[: network.bounds[-1]]), 1)
        gains = [
            {"noise_of": system, "age": age, "systems": members + 1, "K": K}
            for system, ages in stages
            for age, (members, K) in enumerate(ages)
        ]
    gap = optimum.cost - optimum.centralized_cost
    has_centralized = scenario.is_exact and not math.isnan(gap)
    return {
        "optimal_cost": scenario.optimal_cost if scenario.is_exact else None,
        "centralized_cost": optimum.centralized_cost + steady_cost if has_centralized else None,
        "missing_links_cost": None if math.isnan(gap) else gap if gap > _ACCURACY * optimum.cost else 0.0,
        "system_costs": optimum.system_costs,
        "steady_cost": steady_cost,
        "steady_x": steady[:n] if scenario.signals else None,
        "steady_u": steady[n:] if scenario.signals else None,
        "links": network.graph.links + np.array([1, 1, 0]),
        "gains": gains,
    }
