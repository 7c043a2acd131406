"""The best steady state within agent 1's limits, against SciPy's bounded least squares on the whole plant."""

import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.optimize import lsq_linear

import coseed
from coseed.config.overrides import merged
from tests.lq_studies import random_system, run_one, study_of

BOTH_WAYS = {"A": 0.99, "B": [[1.2e-5, -1.2e-5]], "offset": 0.04, "noise": 4e-4, "x0": 21, "R": 1e-8, "setpoint": 21}
ROOM = {"kind": "lq", "horizon": 2000, "replicas": 10, "runtime": {"engine": "local"}}
ROOM["unknown"] = BOTH_WAYS | {"input_limits": [0, 22e3]}


def best_within(system, offset, goal, limits):
    """The steady x and u, and their cost."""
    n, k = system.B.shape
    response = np.linalg.solve(np.eye(n) - system.A, np.column_stack([system.B, offset]))
    root = np.linalg.cholesky(block_diag(system.Q, system.R)).T
    F, wanted = root @ np.vstack([response[:, :k], np.eye(k)]), root @ np.append(goal - response[:, k], np.zeros(k))
    bounds = np.repeat([[-np.inf], [np.inf]], k, axis=1)
    bounds[:, : len(limits[0])] = limits
    found = lsq_linear(F, wanted, bounds, "bvls", tol=1e-14, max_iter=100)
    return response @ np.append(found.x, 1), found.x, 2 * found.cost


def pushed(seed, sizes, coupling):
    """A nearly noiseless plant whose offsets push some of agent 1's steady inputs to a limit."""
    system, rng, (d, m) = random_system(seed, sizes, coupling), np.random.default_rng(seed), sizes[0]
    system.A[:d, :d] *= 0.8 / abs(np.linalg.eigvals(system.A[:d, :d])).max()
    study, offset = study_of(system, 300, 1), rng.normal(size=len(system.A))
    for table, x in zip([study["unknown"], *study["known"]], system.xs, strict=True):
        table |= {"offset": offset[x], "noise": 1e-24 * np.eye(len(table["A"]))}
    free = best_within(system, offset, 0, np.empty((2, 0)))[1][:m]
    limits = study["unknown"]["input_limits"] = free + np.sort(rng.normal(size=(2, m)) * abs(free), axis=0)
    study["runtime"]["agents_per_actor"] = 100
    return system, study, offset, best_within(system, offset, 0, limits), limits


@pytest.mark.parametrize(
    ("seed", "sizes", "coupling"),
    [(2, [(1, 3)], "all"), (2, [(2, 4), (1, 1), (3, 2)], "all"), (3, [(2, 3)] + [(1, 1), (2, 1)] * 20, "first")],
)
def test_the_solution_the_team_and_its_controllers_rest_at_the_best_steady_state(seed, sizes, coupling):
    (d, m), (system, study, _, (x, u, cost), limits) = sizes[0], pushed(seed, sizes, coupling)
    assert 0 < np.isclose(u[:m], limits).sum() < m
    solution, arm = coseed.solve(study), run_one(study, {"learner.name": "optimal", "record.trace": [0]})
    assert solution.steady_cost == pytest.approx(cost, rel=1e-9)
    for found in (solution.steady_x1 + solution.steady_u1, np.append(arm.steady_x1, arm.steady_u1)):
        np.testing.assert_allclose(found, np.append(x[:d], u[:m]), atol=1e-9)
    np.testing.assert_allclose(np.append(arm.trace_x[0, -1], arm.trace_u[0, -1]), np.append(x, u), atol=1e-7)
    for agent in {1, len(sizes)}:
        y = np.concatenate([x[:d], x[system.xs[agent - 1]] if agent > 1 else [], [1]])
        for controller in (arm.controller(agent), arm.controller(agent, limited=True)):
            s = arm.steady_plan[d : d + controller.nstates] @ np.concatenate([x[:d], u[:m], [1]])
            np.testing.assert_allclose(controller.output(0, s, y), u[system.us[agent - 1]], atol=1e-7)
            np.testing.assert_allclose(controller.dynamics(0, s, y), s, atol=1e-7)


def test_a_heater_alone_holds_a_room_that_also_has_a_cooler():
    gain = 1.2e-3
    heat = 17 * gain / (1e-8 + gain**2)
    cost, solution, arm = (17 - gain * heat) ** 2 + 1e-8 * heat**2, coseed.solve(ROOM), run_one(ROOM)
    assert [*solution.steady_u1, solution.steady_cost] == pytest.approx([heat, 0, cost], rel=1e-9)
    half = np.searchsorted(arm.steps, 1000)
    for total in (arm.yardstick_cost, arm.cost):
        assert (total[:, -1] - total[:, half]).mean() / (2000 - arm.steps[half]) == pytest.approx(cost, rel=0.01)


def test_the_cooler_takes_over_when_the_weather_turns():
    weather = {"gain": 0.01, "signal": [{"at": 1, "value": 0}, {"at": 300, "value": 27}]}
    study = merged(ROOM, {"unknown.disturbance": weather, "horizon": 600, "learner.name": "optimal"})
    arm = run_one(study, {"record.trace": [0]})
    u, cold = arm.trace_u[0], 10 * 1.2e-3 / (1e-8 + 1.2e-3**2)
    assert not u[100:299, 1].any() and not u[400:, 0].any()
    np.testing.assert_allclose(arm.steady_u1[0], [0, cold], rtol=1e-9)


def test_without_a_steady_state_within_the_limits_the_input_stays_at_one():
    tank = {"A": 1, "B": 1, "offset": -3, "input_limits": [0, 1]}
    arm = run_one(ROOM | {"unknown": tank, "horizon": 30}, {"learner.name": "optimal", "record.trace": [0]})
    assert (arm.trace_u[0, 5:] == 1).all()
