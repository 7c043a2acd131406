"""The default learner notices that the plant has changed, and only that."""

import numpy as np
import pytest

import coseed
from coseed.plant.lq.messages import Common
from coseed.runtime import Observation
from tests.lq_studies import apart, digest, job_of, run_one
from tests.study.test_resume import interrupt

A, B = np.array([[1, 0.5], [0, 1]]), np.array([[0.125], [0.5]])
OFF = {"learner.options": {"detect_changes": False}}


def study(*changes, horizon=4000, replicas=8, **plant):
    tables = {"kind": "lq", "horizon": horizon, "replicas": replicas, "unknown": {"A": A, "B": B} | plant}
    return tables | {"changes": list(changes), "runtime": apart()}


def regret_from(step, arm):
    return np.median(arm["regret"][:, -1] - arm["regret"][:, np.searchsorted(arm["steps"], step) - 1])


@pytest.mark.parametrize(
    ("change", "plant", "gain"),
    [
        ({"B": 2 * B}, {}, 5),
        ({"B": 2 * B}, {"noise": [[0, 0], [0, 1]]}, 5),
        ({"B": -B}, {}, 5),
        ({"B": B / 2}, {}, 1.5),
        ({"A": [[1, 0.5], [0, 1.3]]}, {}, 1.5),
        ({"offset": [0, 2]}, {"offset": [0, 1]}, 5),
    ],
    ids=["double", "no noise", "reverse", "half", "A", "offset"],
)
def test_a_jump_is_noticed_soon_and_costs_less(change, plant, gain):
    jump = study({"at": 2000} | change, **plant)
    on, off = run_one(jump), run_one(jump, OFF)
    assert (on["alarms"] >= 1).all() and 2000 < np.median(on["last_alarm_at"]) < 2500
    assert regret_from(2000, off) > gain * regret_from(2000, on)
    assert "alarms" not in off


def test_alarms_outlast_a_restart_and_a_checkpoint(tmp_path, blank_report):
    jump = study({"at": 60, "B": -3 * B}, horizon=100, replicas=2)
    late = jump | {"faults": [{"agent": 1, "kind": "restart", "at": 98}]}
    late["runtime"] = {"engine": "local", "checkpoint_every": 1e-9}
    calm, (restarted,) = run_one(jump), coseed.resume(interrupt(late, tmp_path / "out", 0.9))
    assert calm["alarms"].all() and (calm["last_alarm_at"] > 60).all() and (calm["last_alarm_at"] < 90).all()
    assert (restarted["alarms"] == calm["alarms"]).all() and (restarted["last_alarm_at"] == calm["last_alarm_at"]).all()


def test_a_change_of_B_alone_leaves_what_is_known_of_A():
    jump = study({"at": 3000, "B": -B}, horizon=3040)
    before, after = run_one(jump, {"horizon": 2999, "changes": []}), run_one(jump)
    assert after["alarms"].all()
    assert np.median(after["model_std"][:, :, :2] / before["model_std"][:, :, :2]) < 1.1


def test_an_alarm_does_no_harm_where_the_stale_gain_is_nearly_right():
    jump = study({"at": 2000, "B": 1.3 * B}, replicas=16)
    on, off = run_one(jump), run_one(jump, OFF)
    assert on["alarms"].mean() > 0.5 and regret_from(2000, on) < regret_from(2000, off)


def test_relearning_does_not_depend_on_units():
    x, u = np.array([1024, 1 / 64]), 4096
    scaled = {"A": A * x[:, None] / x, "B": B * x[:, None] / u, "Q": np.diag(x**-2), "R": u**-2, "noise": np.diag(x**2)}
    plain, other = (
        run_one(study({"at": 500, "B": 3 * plant["B"]}, horizon=800, **plant)) for plant in ({"B": B}, scaled)
    )
    assert plain["alarms"].all()
    np.testing.assert_allclose(other["regret"][:, -1], plain["regret"][:, -1], rtol=1e-6)


def test_a_ramp_is_followed():
    ramp = study({"at": 500, "until": 3500, "B": 3 * B})
    on, off = run_one(ramp), run_one(ramp, OFF)
    assert on["alarms"].all() and regret_from(500, off) > 1.5 * regret_from(500, on)


def test_exact_entries_outlast_an_alarm():
    idle = np.hstack([B, 0 * B])
    known = {"learner.prior_mean": np.hstack([A, idle]), "learner.prior_std": [[0, 0, 0.1, 0], [0, 0, 0.1, 0]]}
    arm = run_one(study({"at": 1000, "B": 2 * idle}, horizon=2000, B=idle), known)
    assert arm["alarms"].all() and (arm["model"][:, :, :2] == A).all() and not arm["model"][:, :, 3].any()
    np.testing.assert_allclose(arm["model"][:, 1, 2], 1, atol=0.1)


def test_a_log_of_a_plant_that_has_changed_since_is_dropped():
    rng, x = np.random.default_rng(0), [np.zeros(2)]
    u = rng.normal(size=(3000, 1))
    for row in u:
        row -= 0.5 * x[-1][0] + x[-1][1]
        x.append(A @ x[-1] + B / 2 @ row + rng.normal(size=2))
    arm = run_one(study(horizon=500), {"learner.data": {"x": np.array(x[:-1]), "u": u}})
    assert (arm["alarms"] == 1).all() and abs(np.median(arm["model"][:, 1, 2]) - 0.5) < 0.05


def test_without_a_change_the_bits_are_those_without_the_detector():
    assert digest(study(replicas=20)) == digest(study(replicas=20), OFF)


def test_agents_raise_their_alarms_together_in_any_batch():
    team = study({"at": 300, "B": 2.5 * B}, horizon=600, replicas=3)
    team |= {"known": [{"A": 0.9, "B": 1, "A1": [1, 1], "count": 2}]}
    arm = run_one(team)
    assert arm["alarms"].all() and not arm["disagreed_at"].any() and not arm["episodes_split_at"].any()
    assert digest(team, {"runtime.batch": 1}) == arm.summary["digest"]


@pytest.mark.parametrize(
    ("disturb", "most"),
    [
        (lambda x, w: 10 * w, 0),
        (lambda x, w: w / 10, 0),
        (lambda x, w: w**3, 1),
        (lambda x, w: w + 2 * np.sin(x), 1),
    ],
    ids=["loud", "quiet", "heavy tails", "nonlinear"],
)
def test_wrong_noise_and_a_nonlinear_plant_raise_few_alarms(disturb, most):
    agent = job_of(study()).agents[0]()
    x, u = np.zeros((8, 2)), None
    for step, w in enumerate(np.random.default_rng(0).normal(size=(3999, 8, 2)), 1):
        u = agent.act(Observation(step, Common(x, u, None), None)).action
        x = x @ A.T + u @ B.T + disturb(x, w)
    assert agent.learner.notes["drift alarms"][:, 0].mean() <= most


def test_the_option_is_checked():
    with pytest.raises(coseed.InputError, match="detect_changes is 'no'"):
        run_one(study(), {"learner.options": {"detect_changes": "no"}})
