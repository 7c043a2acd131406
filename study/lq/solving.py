"""What `coseed solve` says about an LQ study."""

from coseed.lq.build_plant.systems import System
from coseed.plant.lq.optimal.reduction import with_identity

_LARGEST_SHOWN = 500  # states of a system whose whole gain is written out


def describe(system: System) -> dict[str, object]:
    """Gains are for u = Kx. `K` is (13) and `K_local` is (14), block by block; `K11` is K's corner for system 1."""
    problem, optimum = system.problem, system.optimum
    model, coordinates = problem.model, problem.coordinates
    d, m = model.d, model.m
    solution: dict[str, object] = {
        "optimal_cost": optimum.cost,
        "auxiliary_cost": optimum.auxiliary_cost,
        "known_costs": problem.known_costs,
        "centralized_cost": optimum.centralized_cost,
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
