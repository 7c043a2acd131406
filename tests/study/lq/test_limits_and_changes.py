"""Actuator limits, a plant that changes, and the yardstick that they need."""

import re

import numpy as np
import pytest
from scipy.linalg import solve_discrete_are

import coseed
from coseed.config.overrides import merged
from tests.lq_studies import digest, run_one, stable_study
from tests.study.lq.test_set_points import OUTDOORS, ROOM

LIMITED = merged(ROOM, {"unknown.input_limits": [0, 22e3]})
EVERYTHING = merged(
    LIMITED,
    {
        "horizon": 120,
        "unknown.setpoint": [{"at": 1, "value": 21}, {"at": 60, "value": 19}],
        "unknown.disturbance": {"gain": 0.002, "signal": OUTDOORS},
        "known": [{"A": 0.9, "B": 1, "A1": 0.01, "count": 3, "setpoint": [1, 2, 3], "input_limits": [-1, np.inf]}],
        "changes": [{"at": 40, "B": 2e-5}, {"at": 70, "until": 100, "offset": 0.02}],
        "faults": [{"kind": "delay", "agent": 3, "rate": 0.1}, {"kind": "restart", "agent": 4, "at": 30}],
        "learner.beacon": 3,
    },
)


def late_ratio(arm):
    half = np.searchsorted(arm.steps, arm.steps[-1] // 2)
    return (arm.cost[:, -1] - arm.cost[:, half]) / (arm.yardstick_cost[:, -1] - arm.yardstick_cost[:, half])


def from_step_200(value, first=21):
    return [{"at": 1, "value": first}, {"at": 200, "value": value}]


class Greedy(coseed.PlainAgent):
    def act(self, step, x1, x):
        return 1e6 * (21 - x)


def test_the_plant_clips_and_counts():
    arm = run_one(LIMITED, {"learner.name": Greedy, "record.trace": [0, 1, 2, 3]})
    x, u = arm.trace_x[:, :, 0], arm.trace_u[:, :, 0]
    np.testing.assert_array_equal(u, np.clip(1e6 * (21 - x), 0, 22e3))
    assert np.std(x[:, 1:] - 0.99 * x[:, :-1] - 1.2e-5 * u[:, :-1] - 0.04) == pytest.approx(0.05, rel=0.1)
    assert (arm.summary.peak_input, arm.summary.peak_state) == (22e3, x.max())
    np.testing.assert_array_equal(arm.saturated, np.isin(u, [0, 22e3]).sum(axis=1))


def test_the_yardstick_is_the_clipped_regulator_of_the_moment_on_the_same_noise():
    changes = [{"at": 100, "B": 2e-5}, {"at": 200, "until": 300, "A": 0.995}]
    arm = run_one(LIMITED, {"changes": changes, "record.trace": [0], "unknown.offset": 0.08})
    steps, (seen, applied) = np.arange(1, 401), (trace[0, :, 0] for trace in (arm.trace_x, arm.trace_u))
    A, B = np.interp(steps, [200, 300], [0.99, 0.995]), np.where(steps < 100, 1.2e-5, 2e-5)
    noise = np.append(seen[1:], 0) - A * seen - B * applied - 0.08
    assert np.std(noise[:-1]) == pytest.approx(0.05, rel=0.1)
    x, cost = 18, 0
    for a, b, w in zip(A, B, noise, strict=True):
        P, gain = solve_discrete_are(a, b * 1e5, 1, 1).item(), b / (1 - a)
        steady_u = gain * (21 - 0.08 / (1 - a)) / (1e-10 + gain**2)
        u = np.clip(steady_u - a * b * P / (1e-10 + b * b * P) * (x - gain * steady_u - 0.08 / (1 - a)), 0, 22e3)
        x, cost = a * x + b * u + 0.08 + w, cost + (x - 21) ** 2 + 1e-10 * u * u
    assert arm.yardstick_cost[0, -1] == pytest.approx(cost, rel=1e-8)
    assert arm.regret[0, -1] == pytest.approx(arm.cost[0, -1] - cost, rel=1e-6)


@pytest.mark.parametrize("input", ["observed", "inferred"])
def test_agents_learn_from_the_applied_input_and_do_not_wind_up(input):
    changes = {"unknown.x0": -20, "learner.input": input, "horizon": 3000, "replicas": 10}
    arm = run_one(LIMITED, changes | {"known": [{"A": 0.5, "B": 1, "B1": 1e-5, "noise": 1e-4}]})
    assert arm.saturated.min() > 100 and arm.summary.disagreed == 0
    np.testing.assert_allclose(arm.model[:, 0], [[0.99, 1.2e-5]] * 10, rtol=0.1)
    assert late_ratio(arm).max() < 1.01 and arm.peak_x1.max() < 21.3


def test_a_wrong_sign_does_not_leave_the_heater_off():
    arm = run_one(LIMITED, {"unknown.x0": 21, "replicas": 100})
    assert arm.regret[:, -1].max() < 1000  # a room that is left to cool costs 50,000


def test_inputs_that_start_at_their_limits_do_not_stay_there():
    A, B, offset = np.array([[-0.2, -1.4], [2, -0.2]]), np.array([[-0.8, -1], [0.1, -0.65]]), [7, -8]
    goal = -np.linalg.solve(A, B @ [17, 38] + offset)
    unknown = {"A": A, "B": B, "offset": offset, "sample_time": 0.1, "R": 1e-4, "noise": 0.01}
    unknown |= {"x0": goal, "setpoint": goal, "input_limits": [0, 100]}
    assert late_ratio(run_one(ROOM | {"unknown": unknown, "horizon": 2000, "replicas": 50})).max() < 1.05


def test_a_heater_makes_up_for_a_cooler_that_cannot_heat():
    unknown = {"B": [[1.2e-5, -3e-5]], "R": 1e-12, "input_limits": [0, [22e3, 1e4]], "x0": 21}
    arm = run_one(ROOM, {"unknown": unknown, "learner.name": "optimal", "record.trace": [0]})
    assert arm.trace_x.mean() == pytest.approx(21, abs=0.02) and np.median(arm.trace_u[0, :, 1]) == 0


def test_every_way_of_running_gives_the_same_bits(ray, tmp_path, blank_report):
    whole = run_one(EVERYTHING)
    assert digest(EVERYTHING, {"runtime": {"engine": "ray", "agents_per_actor": 2, "batch": 3}}) == whole.summary.digest

    def stop(done):
        if done > 0.6:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        coseed.run(EVERYTHING, out=tmp_path, progress=stop, set={"runtime.checkpoint_every": 1e-9})
    assert list(tmp_path.glob("partial/*checkpoint*"))
    (resumed,) = coseed.resume(tmp_path)
    for name in ("hash", "cost", "regret", "peak_x1", "saturated"):
        np.testing.assert_array_equal(resumed[name], whole[name])


def test_a_sweep_may_move_a_set_point_and_a_limit():
    sweep = {"unknown.setpoint": [20, 21], "unknown.input_limits": [[0, 18e3], [0, 22e3]]}
    arms = coseed.run(LIMITED | {"sweep": sweep, "learner": {"name": "optimal"}}).arms
    assert [(round(arm.peak_x1.max()), arm.peak_u1.max()) for arm in arms] == [
        (20, 18e3),
        (20, 22e3),
        (21, 18e3),
        (21, 22e3),
    ]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"unknown.setpoint": 35}, r"setpoint: to hold it from step 1, input 1 of system 1 must be 2.5\d+e\+04"),
        ({"unknown.setpoint": 1}, "must be -2500, but input_limits allow 0 to 22000. Move"),
        ({"unknown.setpoint": from_step_200(35)}, "from step 200, .* allow 0 to 22000"),
        ({"unknown.setpoint": from_step_200(35), "changes": [{"at": 50, "B": 1.1e-5}]}, "from step 200"),
        ({"unknown.setpoint": from_step_200(-40), "unknown.B": [[1.2e-5, -1e-5]]}, r"input 2 of system 1 must be 4.4e"),
        ({"known": [{"A": 0.5, "B": 1, "setpoint": [1, 9], "count": 2, "input_limits": [0, 1]}]}, "of system 3"),
        ({"unknown.input_limits": [5, 1]}, "would run from 5 to 1"),
        ({"unknown.input_limits": 5}, r"it must be \[low, high\]"),
        ({"unknown.input_limits": [0, [1, 2]]}, "the high limit must be a number, or a list for 1 input"),
        ({"unknown.input_limits": [0, np.nan]}, "nan is not a limit"),
        ({"changes": [{"at": 5}]}, "nothing changes"),
        ({"changes": [{"at": 5, "B": [1, 2]}]}, "changes.0.B: it is a list of 2"),
        ({"changes": [{"at": 5, "until": 50, "B": 1}, {"at": 20, "B": 2}]}, "changes.1.B: it is still changing"),
        ({"changes": [{"at": 5, "B": 1}], "learner.support": "oracle"}, "stays as it is"),
    ],
)
def test_what_cannot_be_is_refused_before_the_run(changes, message):
    with pytest.raises(coseed.InputError, match=message):
        coseed.solve(merged(LIMITED, changes))


def test_a_set_back_below_the_unheated_room_runs_with_the_heater_off():
    changes = {"unknown.setpoint": from_step_200(1), "horizon": 1000, "record.trace": [0], "learner.name": "optimal"}
    with pytest.warns(UserWarning, match="from step 200, .* will stay off"):
        arm = run_one(LIMITED, changes)
    assert arm.trace_x[0, -300:].min() < 4  # where the room rests, which is no reason to heat it
    assert not arm.trace_u[0, 200:].any()
    np.testing.assert_allclose([arm.steady_x1[0], arm.steady_u1[0]], [[4], [0]], atol=1e-9)


FLEET = {"A": 0.5, "B": 1, "count": 2, "input_limits": [0, 1]}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"changes": [{"at": 9, "B": 1e-5}, {"at": 99, "B": 5e-6}]}, r"changes.1: .* step 99, .* must be 3.39\de\+04"),
        ({"changes": [{"at": 9, "until": 400, "B": 7e-6}]}, "changes.0: .* out of reach. To hold that at step 399"),
        ({"changes": [{"at": 399, "offset": 1}]}, "changes.0: after it, unknown.setpoint is out of reach"),
        ({"changes": [{"at": 401, "B": 1e-9}]}, "changes.0.at: step 401 is past the horizon"),
        ({"changes": [{"at": 9, "until": 9000, "B": 1e-9}]}, "changes.0.until: step 9000 is past the horizon"),
        ({"unknown.setpoint": from_step_200(99), "horizon": 199}, "unknown.setpoint.1.at: step 200 is past"),
        ({"known": [FLEET | {"offset": from_step_200(1)}], "horizon": 99}, "known.0.offset.1.at: step 200 is past"),
        ({"unknown.disturbance": {"gain": 0, "signal": from_step_200(1)}, "horizon": 9}, "disturbance.signal.1.at"),
        ({"known": [FLEET | {"setpoint": from_step_200([1, -1], 1)}]}, "of system 3 .* will stay off"),
        ({"known": [FLEET | {"B": [[1, -1]], "setpoint": 1}]}, "system 2 will settle short"),
        ({"unknown.setpoint": from_step_200(35), "changes": [{"at": 50, "B": 2e-5}], "horizon": 200}, None),
        ({"unknown.setpoint": from_step_200(35), "changes": [{"at": 50, "B": 2e-5}]}, None),
    ],
)
def test_what_may_surprise_gets_one_warning_before_the_run(changes, message, recwarn):
    coseed.solve(merged(LIMITED, changes))
    assert [bool(re.search(message or "", str(each.message))) for each in recwarn] == [True] * bool(message)


def test_probes_leave_a_slow_plant_with_cheap_inputs_its_range():
    study = stable_study(110) | {"replicas": 8}
    assert np.median(late_ratio(run_one(study))) < 1.05  # probes that fill the range cost 20% and more


@pytest.mark.filterwarnings("ignore:learner")
@pytest.mark.parametrize(
    "learner",
    [
        {"initial_gain": -2000},
        {"name": "ts-marl", "delta": 0.1, "attempts": 1, "input": "inferred", "support": "oracle"},
        {"prior_mean": [0.5, 1], "prior_std": [0, 1], "data": [[20, 0], [21, 1], [19, 5]]},
        {"name": Greedy},
    ],
    ids=lambda learner: next(iter(learner)),
)
def test_nothing_that_a_learner_is_given_changes_the_yardstick(learner):
    told = run_one(LIMITED, {"learner.name": "optimal"})
    np.testing.assert_array_equal(run_one(LIMITED, {"learner": learner}).yardstick_cost, told.cost)
