"""Set-points, offsets and disturbances, against dense formulas."""

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import block_diag, expm, null_space

import coseed
from coseed.config.overrides import merged
from tests.lq_studies import apart, digest, random_system, run_one, study_of

ROOM = {
    "kind": "lq",
    "horizon": 400,
    "replicas": 4,
    "runtime": apart(),
    "unknown": {"A": 0.99, "B": 1.2e-5, "R": 1e-10, "noise": 0.0025, "x0": 18, "setpoint": 21, "offset": 0.04},
}
OUTDOORS = 5 + 3 * np.sin(np.arange(400) / 30)
TWO = merged(ROOM, {"unknown": {"A": [[0.9, 0.1], [0, 0.8]], "B": [0, 1], "R": 1, "x0": 0, "offset": 0}})


def with_set_points(seed, sizes, cross):
    system, rng = random_system(seed, sizes, cross), np.random.default_rng(seed)
    offset, setpoint = rng.normal(size=(2, len(system.A))) * [[3], [20]]
    study = study_of(system, horizon=60)
    for table, x in zip([study["unknown"], *study["known"]], vars(system)["xs"], strict=True):
        table |= {"offset": offset[x], "setpoint": setpoint[x]}
    return system, study, offset, setpoint


def best_steady_state(system, offset, setpoint):
    """By least squares over all steady states."""
    n, M = len(offset), block_diag(system.Q, system.R)
    C, goal = np.hstack([system.A - np.eye(n), system.B]), np.append(setpoint, np.zeros(len(system.R)))
    one, free = np.linalg.lstsq(C, -offset)[0], null_space(C)
    best = one + free @ np.linalg.solve(free.T @ M @ free, free.T @ M @ (goal - one))
    return best, (best - goal) @ M @ (best - goal)


@pytest.mark.parametrize(
    ("sizes", "cross"),
    [([(2, 1)], "none"), ([(2, 2), (1, 1), (3, 2)], "all"), ([(2, 1), *[(1, 1)] * 60], "none")],
    ids=["alone", "dense", "reduced"],
)
def test_constant_signals_keep_the_optimum_exact(sizes, cross):
    system, study, offset, setpoint = with_set_points(3, sizes, cross)
    (steady, cost), solution = best_steady_state(system, offset, setpoint), coseed.solve(study)
    assert solution.path == ("reduced" if len(sizes) > 9 else "dense")
    assert solution.optimal_cost == pytest.approx(coseed.solve(study_of(system)).optimal_cost + cost, rel=1e-10)
    np.testing.assert_allclose(solution.steady_x1, steady[:2], rtol=1e-9)
    arm = run_one(
        study, {"learner.name": "optimal", "record.trace": [0], "horizon": 2000, "runtime.agents_per_actor": 9}
    )
    x, u = arm.trace_x[0] - setpoint, arm.trace_u[0]
    paid = np.sum(x @ system.Q * x) + np.sum(u @ system.R * u)
    assert arm.cost[0, -1] == pytest.approx(paid, rel=1e-10)
    assert arm.regret[0, -1] == pytest.approx(paid - 2000 * solution.optimal_cost, abs=1e-9 * paid)
    assert arm.excess.max() < 1e-12 * paid
    np.testing.assert_allclose(np.hstack([arm.trace_x[0], u])[200:].mean(axis=0), steady, atol=0.5)


def test_the_excess_cost_has_the_expectation_of_the_regret():
    study = merged(with_set_points(5, [(1, 1), (2, 1)], "all")[1], {"replicas": 300, "horizon": 300})
    told, learning = run_one(study, {"learner.name": "optimal"}), run_one(study, {"learner.name": "recommended"})
    gap = learning.cost[:, -1] - told.cost[:, -1] - learning.excess[:, -1]
    assert abs(gap.mean()) < 4 * gap.std() / 300**0.5 < 0.1 * learning.excess[:, -1].mean()


def test_the_plant_moves_by_its_sampled_offsets_and_disturbances():
    A, A2, E = np.array([[-0.3, 1], [-0.5, -0.2]]), -0.4, np.array([[0.1, 0], [0.3, -0.2]])
    weather = np.column_stack([OUTDOORS, np.full(400, 2.0)])
    shared = {"sample_time": 0.5, "noise": 0}
    unknown = {"A": A, "B": [0, 1], "offset": [1, -2], "disturbance": {"gain": E, "signal": weather}} | shared
    steps = [{"at": 1, "value": [1, 2]}, {"at": 7, "value": [-1, 2]}]
    known = {"A": A2, "B": 1, "count": 2, "offset": steps, "disturbance": {"gain": 0.7, "signal": OUTDOORS}} | shared
    arm = run_one(ROOM | {"unknown": unknown, "known": [known]}, {"learner.name": "optimal", "record.trace": [0]})
    x, u = arm.trace_x[0], arm.trace_u[0]
    offsets = np.where(np.arange(1, 401)[:, None] < 7, [1, 2], [-1, 2])
    held = np.hstack([u[:, :1] * [0, 1] + [1, -2] + weather @ E.T, u[:, 1:] + offsets + 0.7 * weather[:, :1]])
    step = expm(0.5 * np.block([[block_diag(A, A2, A2), np.eye(4)], [np.zeros((4, 8))]]))[:4]
    np.testing.assert_allclose(x[1:], (np.hstack([x, held]) @ step.T)[:-1], atol=1e-10)
    assert (arm.summary.optimal_cost, arm.summary.excess, abs(arm.regret).max()) == (None, None, 0)


@pytest.mark.parametrize("name", ["recommended", "ts-marl", "certainty-equivalence", "optimistic", "centralized"])
def test_every_learner_learns_the_offset_and_the_disturbance_gain(name):
    weather = {"gain": 0.01, "signal": 5 + 3 * np.sin(np.arange(3000) / 30)}
    arm = run_one(ROOM, {"learner.name": name, "horizon": 3000, "unknown.disturbance": weather})
    half = np.searchsorted(arm.steps, 1500)
    late, told = (cost[:, -1] - cost[:, half] for cost in (arm.cost, arm.yardstick_cost))
    assert np.median(late / told) < 1.01


def test_neither_units_nor_the_zero_of_a_scale_change_the_excess():
    fahrenheit = {"B": 1.2e-2 * 1.8, "R": 1e-4, "Q": 1.8**-2, "noise": 0.0025 * 1.8**2, "x0": 18 * 1.8}
    fahrenheit |= {"setpoint": 21 * 1.8, "offset": 0.04 * 1.8}
    np.testing.assert_allclose(run_one(ROOM, {"unknown": fahrenheit}).excess, run_one(ROOM).excess, rtol=1e-5)
    kelvin = {"x0": 291.15, "setpoint": 294.15, "offset": 0.04 + 2.7315}
    assert np.median(run_one(ROOM, {"unknown": kelvin}).excess[:, -1] / run_one(ROOM).excess[:, -1]) == pytest.approx(
        1, abs=0.1
    )


@pytest.mark.parametrize("options", [{"index": False}, {}, {"index": False, "sep": ";", "decimal": ","}], ids=str)
def test_signals_are_read_as_pandas_saves_them(options, tmp_path):
    goals = np.column_stack([OUTDOORS, np.arange(400) // 100])
    pd.DataFrame({"time": 60.0 * np.arange(400), "wall": goals[:, 1], "air": goals[:, 0]}).to_csv(
        tmp_path / "goal.csv", **options
    )
    pd.DataFrame({"outdoors (°C)": OUTDOORS - 5}).to_csv(tmp_path / "out.csv", **options)
    study = merged(TWO, {"unknown.state_names": ["air", "wall"], "step_seconds": 60})
    files = {"setpoint": tmp_path / "goal.csv", "disturbance": {"gain": [1, 0], "signal": tmp_path / "out.csv"}}
    arrays = {"setpoint": goals, "disturbance": {"gain": [1, 0], "signal": OUTDOORS - 5}}
    assert digest(study, {"unknown": files}) == digest(study, {"unknown": arrays})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"disturbance": {"gain": [1, 0], "signal": OUTDOORS[:300]}},
            "signal: it has 300 rows, and the horizon is 400",
        ),
        ({"setpoint": np.ones((399, 2))}, "setpoint: it has 399 rows, and the horizon is 400"),
        ({"setpoint": np.ones((400, 3))}, "must have 2 columns"),
        ({"setpoint": [1, 2, 3]}, "it has 3 numbers, but must be a list of 2"),
        ({"setpoint": [{"at": 5, "value": [1, 2]}]}, "setpoint.0.at: it is 5"),
        ({"setpoint": [{"at": 1, "value": [1, 2]}, {"at": 1, "value": [1, 2]}]}, "setpoint.1.at: .* in order"),
        ({"setpoint": [{"at": 1, "vale": [1, 2]}]}, "setpoint.0.vale: unknown key"),
        ({"disturbance": {"gain": [1, 0, 0], "signal": OUTDOORS}}, "disturbance.gain: it is a list of 3"),
    ],
)
def test_a_wrong_signal_is_refused(changes, message):
    with pytest.raises(coseed.InputError, match=message):
        run_one(merged(TWO, {"unknown.setpoint": [1, 2]}), {"unknown": changes})


class Thermostat(coseed.PlainAgent):
    def act(self, step, x1, x):
        briefing = self.briefing
        return (
            briefing.input_limits[1] * (x < briefing.setpoint())
            - briefing.signals["unknown.disturbance"]
            - briefing.drive()
        )


def test_a_users_agent_is_told_the_newest_signals():
    goal = [{"at": 1, "value": 21}, {"at": 50, "value": 18}]
    unknown = {"setpoint": goal, "input_limits": [-100, 22e3], "disturbance": {"gain": 0.01, "signal": OUTDOORS}}
    known = [{"A": 0.5, "B": 1, "offset": 3, "input_limits": [-100, 1]}]
    arm = run_one(ROOM, {"unknown": unknown, "known": known, "learner.name": Thermostat, "record.trace": [1]})
    goals = np.column_stack([np.where(np.arange(1, 401) < 50, 21, 18), np.zeros(400)])
    expected = [22e3, 1] * (arm.trace_x[0] < goals) - OUTDOORS[:, None] - [0, 3]
    np.testing.assert_allclose(arm.trace_u[0], expected)
