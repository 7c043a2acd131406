"""The model and the controller that an arm leaves, held against loops that are closed outside coseed."""

import sys

import control
import numpy as np
import pytest
from scipy.io import loadmat
from scipy.linalg import block_diag, solve_discrete_lyapunov
from typer.testing import CliRunner

import coseed
from coseed.cli import app
from coseed.config.overrides import merged
from tests.lq_studies import papers_study, random_system, run_one, study_of
from tests.study.lq.test_steady_limits import best_within
from tests.study.test_format1 import FIXTURES

KEPT = ("model", "model_std", "model_cov", "gain", "correction_gain", "course_min", "course_mean", "course_max")
VARYING = ("unknown.disturbance", "known.0.setpoint")
PLANTS = {
    "alone": random_system(1, [(2, 1)]),
    "dense": random_system(2, [(2, 2), (1, 1), (3, 2)], "all"),
    "reduced": random_system(3, [(1, 1)] + [(1, 1), (2, 1)] * 20, "first"),
}


class Settled(coseed.Learner):
    """Plans once, for a wrong model."""

    min_episode = 10**6

    def __init__(self, knowledge, model):
        super().__init__(knowledge)
        self._model = model

    def model(self, episode):
        return self._model


def closed_loop(system, controllers):
    """The whole plant with its agents, wired by python-control from the names alone. Its input is the noise."""
    n, k = system.B.shape
    x = list(dict.fromkeys(name for each in controllers for name in each.input_labels))
    u, w = [name for each in controllers for name in each.output_labels], [f"w{i}" for i in range(n)]
    plant = control.ss(system.A, np.hstack([system.B, np.eye(n)]), np.eye(n), 0, True, inputs=u + w, outputs=x)
    assert (len(x), len(u)) == (n, k)
    return control.interconnect([plant, *controllers], inplist=w, outlist=x + u)


def named(study):
    for number, table in enumerate([study["unknown"], *study["known"]]):
        for key, count in zip(("state_names", "input_names"), table["B"].shape, strict=True):
            table[key] = [f"{key[0]}{number}n{index}" for index in range(count)]
    return study


@pytest.mark.parametrize("path", PLANTS)
def test_the_exported_team_repeats_the_run_of_a_team_with_that_gain(path):
    system, (d, m) = PLANTS[path], (PLANTS[path].xs[0].stop, PLANTS[path].us[0].stop)
    learner = {"name": Settled, "options": {"model": 0.9 * np.hstack([system.A[:d, :d], system.B[:d, :m]])}}
    study = merged(named(study_of(system, horizon=40)), {"learner": learner, "record.trace": [1]})
    study["runtime"]["agents_per_actor"] = 100
    assert (coseed.solve(study).path == "reduced") == (path == "reduced")
    arm = run_one(study)
    loop = closed_loop(system, [arm.controller(agent + 1, replica=1) for agent in range(len(system.xs))])
    x, u = arm.trace_x[0], arm.trace_u[0]
    noise = x[1:] - x[:-1] @ system.A.T - u[:-1] @ system.B.T
    repeated = control.forced_response(loop, U=noise.T).outputs.T
    np.testing.assert_allclose(repeated, np.hstack([x, u])[:-1], atol=1e-9)


def operated(system, horizon, limits):
    """The plant with a set-point that moves, one that does not, an offset, a disturbance, and perhaps limits."""
    study, weather = named(study_of(system, horizon)), np.sin(np.arange(horizon) / 3)[:, None]
    first, second = study["unknown"], study["known"][0]
    d = len(first["A"])
    first |= {"setpoint": [2.0] * d, "offset": [0.5] * d, "disturbance": {"gain": np.ones((d, 1)), "signal": weather}}
    second |= {"setpoint": [{"at": 1, "value": 3}, {"at": 20, "value": -1}], "offset": -0.3}
    if limits:
        first["input_limits"], second["input_limits"] = [-1.2, 1.2], [-3, 3]
    study["runtime"]["agents_per_actor"] = 100
    return study | {"record": {"trace": [1]}}, weather[:, 0]


@pytest.mark.parametrize(("path", "limits"), [("dense", False), ("dense", True), ("reduced", True)])
def test_exported_agents_play_as_their_team_did_with_signals_and_limits(path, limits, tmp_path):
    system, (d, m) = PLANTS[path], (PLANTS[path].xs[0].stop, PLANTS[path].us[0].stop)
    study, weather = operated(system, 60, limits)
    arm = run_one(study, {"learner.name": "optimal"})
    x, u = arm.trace_x[0], arm.trace_u[0]
    assert not limits or 0 < (abs(u[:, :m]) == 1.2).any(axis=1).mean() < 1
    signals = {"1": 1, "unknown_disturbance": weather, "known_0_setpoint": np.where(np.arange(1, 61) < 20, 3, -1)}
    for agent in (1, 2, len(system.xs)):
        controller = arm.controller(agent, 1, limited=limits)
        seen = x[:, :d] if agent == 1 else np.hstack([x[:, :d], x[:, system.xs[agent - 1]]])
        v = [signals.get(name, 2) + np.zeros(60) for name in controller.input_labels[seen.shape[1] :]]
        assert len(v) == 3 + d
        y, file = np.vstack([seen.T, v]), np.load(arm.save_controller(tmp_path / f"{agent}.npz", agent, 1))
        played = control.input_output_response(controller, np.arange(60), y, file["s0"], squeeze=False).outputs
        np.testing.assert_allclose(played.T, u[:, system.us[agent - 1]], atol=1e-8)
        np.testing.assert_array_equal(file["v0"], y[seen.shape[1] :, 0])
        s = file["s0"]
        for now, applied in zip(y.T, u, strict=True) if limits else ():  # the file's recipe against wind-up
            weather_now, goal_now = (now[list(file["InputName"]).index(name)] for name in VARYING)
            offset, goal = np.zeros((2, len(system.A)))
            offset[:d], offset[system.xs[1]], goal[:d], goal[system.xs[1]] = 0.5 + weather_now, -0.3, 2, goal_now
            best_x, best_u, _ = best_within(system, offset, goal, file["u1_limits"])
            h = np.append(best_x[:d], best_u[:m]) - file["Dss"] @ now
            e = applied[:m] - file["Cu1"] @ s - file["Du1"] @ now - file["Dh1"] @ h
            own = np.clip(file["C"] @ s + file["D"] @ now + file["De"] @ e + file["Dh"] @ h, *file["limits"])
            np.testing.assert_allclose(own, applied[system.us[agent - 1]], atol=1e-8)
            s = file["A"] @ s + file["B"] @ now + file["Be"] @ e + file["Bh"] @ h


def test_a_constant_set_point_can_be_moved_outside():
    """The loop's rest under another set-point is the steady state of least cost, by Lagrange's conditions."""
    system, goal, offset = PLANTS["dense"], np.array([5, -4, 1, 0, 0, 0]), np.array([0.5, 0.2, 0, 0, 0, 0])
    changes = {"unknown.setpoint": [2, 1], "unknown.offset": offset[:2], "known.0.setpoint": 1}
    arm = run_one(named(study_of(system, 5)), changes | {"learner.name": "optimal"})
    (n, k), agents = system.B.shape, [arm.controller(agent) for agent in (1, 2, 3)]
    x, u = np.zeros(n), np.zeros(k)
    estimates = [arm.first_estimate] * 3
    for _ in range(500):
        for index, agent in enumerate(agents):
            y = np.concatenate([x[:2], x[system.xs[index]] if index else [], [1], goal[:2]])
            u[system.us[index]], estimates[index] = (
                agent.output(0, estimates[index], y),
                agent.dynamics(0, estimates[index], y),
            )
        x = system.A @ x + system.B @ u + offset
    rest = np.hstack([system.A - np.eye(n), system.B])
    conditions = np.block([[block_diag(system.Q, system.R), rest.T], [rest, np.zeros((n, n))]])
    best = np.linalg.solve(conditions, np.concatenate([system.Q @ goal, np.zeros(k), -offset]))
    np.testing.assert_allclose(np.append(x, u), best[: n + k], atol=1e-8)


def test_an_initial_gain_that_is_still_played_is_what_is_exported():
    tables = {"unknown": {"A": 0.9, "B": 1, "setpoint": 3}, "known": [], "learner": {"initial_gain": -0.4}}
    controller = run_one(papers_study(horizon=3) | tables).controller()
    assert controller.input_labels == ["x1", "1", "unknown_setpoint"]
    np.testing.assert_allclose(controller.D, [[-0.4, 0, 0.4]], atol=1e-12)


def test_the_learned_offset_is_that_of_a_regression_and_the_aim_is_near_the_best():
    weather = np.sin(np.arange(3000) / 3)
    unknown = {
        "A": 0.8,
        "B": 1,
        "setpoint": 10,
        "offset": 1.5,
        "disturbance": {"gain": 2, "signal": weather - weather[-1]},
    }
    arm = run_one(papers_study({"record.trace": [0]}, 3000, 1) | {"unknown": unknown, "known": [], "learner": {}})
    x, u = arm.trace_x[0, :, 0], arm.trace_u[0, :, 0]
    unexplained = x[1:] - np.column_stack([x, u])[:-1] @ arm.model[0, 0]
    gain, offset = np.polyfit(weather[:-1] - weather[-1], unexplained, 1)
    assert (arm.offset.item(), arm.disturbance_gain.item()) == pytest.approx((offset, gain), rel=1e-6)
    best = (10 + 0.2 * 1.5) / (1 + 0.2**2)  # of (x - 10)^2 + u^2, with u = 0.2 x - 1.5
    assert (arm.steady_x1.item(), arm.steady_u1.item()) == pytest.approx((best, 0.2 * best - 1.5), abs=0.15)


@pytest.mark.parametrize("learner", ["optimal", "recommended", "centralized"])
def test_an_exported_team_costs_what_it_should(learner):
    system = PLANTS["dense"]
    study = merged(named(study_of(system, horizon=4000, replicas=1)), {"learner.name": learner})
    arm = run_one(study, {"record.disagreement": False})
    loop = closed_loop(system, [arm.controller(agent) for agent in ((1,) if learner == "centralized" else (1, 2, 3))])
    covariance = loop.C @ solve_discrete_lyapunov(loop.A, loop.B @ system.W @ loop.B.T) @ loop.C.T
    n = len(system.A)
    cost = np.sum(covariance[:n, :n] * system.Q) + np.sum(covariance[n:, n:] * system.R)
    assert -1e-9 < cost / arm.optimal_cost[0] - 1 < (1e-9 if learner == "optimal" else 0.01)


def test_the_model_and_its_uncertainty_are_those_of_a_regression():
    noise = np.diag([1.0, 4.0, 0.25])
    arm = run_one(papers_study({"record.trace": [2], "unknown.noise": noise, "record.disagreement": False}, 60))
    x, u, level = arm.trace_x[0, :, :3], arm.trace_u[0, :, :3], np.trace(noise) / 3
    Z = np.hstack([x, u])[:-1]
    cov = np.linalg.inv(np.eye(6) + Z.T @ Z / level)
    np.testing.assert_allclose(arm.model[2], (np.ones((3, 6)) + x[1:].T @ Z / level) @ cov, atol=1e-8)
    np.testing.assert_allclose(arm.model_cov[2], cov, atol=1e-10)
    np.testing.assert_allclose(arm.model_std[2] ** 2, np.outer(np.diag(noise) / level, np.diag(cov)), rtol=1e-7)


def test_a_diverged_replica_leaves_nothing():
    arm = run_one(papers_study({"diverge_at": 40}, horizon=60, replicas=12))
    diverged = arm.diverged_at > 0
    assert 0 < diverged.sum() < 12
    for name in KEPT[:5]:
        assert np.isnan(arm[name][diverged]).all()
        assert np.isfinite(arm[name][~diverged]).all()
    with pytest.raises(coseed.InputError, match=rf"diverged at step \d+.* such as {diverged.argmin()}\."):
        arm.controller(replica=diverged.argmax())


@pytest.mark.parametrize("share", [0.1, 0.5])
def test_batches_and_a_resume_change_nothing_that_is_kept(share, tmp_path, blank_report):
    """The second share is reached at the first batch's last step, after agent 1 has made its last report."""
    study = papers_study({"runtime.batch": 2, "runtime.checkpoint_every": 1e-9}, horizon=30)
    shares = []

    def stop(done):
        if shares and shares[-1] >= share:
            raise KeyboardInterrupt
        shares.append(done)

    with pytest.raises(KeyboardInterrupt):
        coseed.run(study, out=tmp_path, progress=stop)
    (resumed,), whole = coseed.resume(tmp_path), run_one(papers_study(horizon=30))
    for name in KEPT:
        np.testing.assert_array_equal(resumed[name], whole[name])


class Offering(coseed.PlainAgent):
    def __init__(self, briefing, ragged=False):
        self.gain, self.model, self.ragged = None, [[1, 2, 3]], ragged

    def act(self, step, x1, x):
        self.gain = np.full((1, 1 + (self.ragged and x[0] > 0)), -0.5)
        if not self.ragged:
            self.model = [[0.5, x[0]]]
        return -0.5 * x


@pytest.mark.parametrize("batch", [1, 6])
def test_a_user_s_agent_leaves_what_it_offers(batch):
    study = {"kind": "lq", "horizon": 5, "replicas": 6, "unknown": {"A": 1, "B": 1}, "learner": {"name": Offering}}
    study |= {"runtime": {"engine": "local", "batch": batch}, "record": {"disagreement": False, "trace": [1]}}
    arm = run_one(study)
    assert (arm.gain.tolist(), arm.model[1].tolist()) == ([[[-0.5]]] * 6, [[0.5, arm.trace_x[0, -1, 0]]])
    with pytest.raises(coseed.InputError, match="agent 1 is your own"):
        arm.controller()
    assert not {"gain", "model"} & {*run_one(study, {"learner.options.ragged": True}).arrays}


def test_a_gain_that_is_not_stable_comes_with_a_warning():
    unknown, learner = {"A": 1.1, "B": 1}, {"name": Settled, "options": {"model": [[0.1, 1]]}}
    arm = run_one(papers_study(horizon=60) | {"unknown": unknown, "known": [], "learner": learner})
    with pytest.warns(UserWarning, match="does not stabilize"):
        arm.controller()


def test_the_command_saves_a_controller_without_the_user_s_code(tmp_path, blank_report, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own_learner.py").write_text("import coseed\nclass Mine(coseed.Learner): pass\n")
    names = {"unknown.state_names": ["T, °C", "v1.5", "v1_5"], "known.0.input_names": ["heat"], "step_seconds": 60}
    arms = {"arms": {"mine": {"learner.name": "own_learner:Mine"}, "other": {}}}
    system = coseed.run(papers_study(names) | arms, out="run")["mine"].controller(2, 3)
    assert (system.dt, system.input_labels, system.output_labels) == (60, ["T, °C", "v1_5", "v1_5_", "x2"], ["heat"])
    (tmp_path / "own_learner.py").unlink()
    sys.modules.pop("own_learner", None)

    def export(*words, folder="run"):
        return CliRunner().invoke(app, ["export", str(folder), *words])

    for file, load in (("k.npz", np.load), ("k.mat", loadmat)):
        assert export(file, "--arm", "mine", "--agent", "2", "--replica", "3").exit_code == 0
        saved = load(file)
        for name in "ABCD":
            np.testing.assert_array_equal(saved[name], getattr(system, name))
        np.testing.assert_array_equal(saved["model_std"], coseed.open_results("run")["mine"].model_std[3])
        assert [name.item() for name in saved["InputName"].flat] == ["T, °C", "v1.5", "v1_5", "x2"]
        assert saved["Ts"].item() == 60
    assert export("k.mat", "--arm", "other", "--overwrite").exit_code == 0
    refusals = {
        "there are 2 arms": export("new.mat"),
        "no such arm": export("new.mat", "--arm", "nine"),
        "the file exists": export("k.mat", "--arm", "mine"),
        "must end in .mat": export("k.csv", "--arm", "mine"),
        "that you can write": export("no/such/k.mat", "--arm", "mine"),
        "no agent 4": export("new.mat", "--arm", "mine", "--agent", "4"),
        "no replica -1": export("new.mat", "--arm", "mine", "--replica", "-1"),
        "an earlier coseed": export("new.mat", "--arm", "common", folder=FIXTURES / "lq-finished"),
        "only an lq study": export("new.mat", folder=FIXTURES / "switching-finished"),
    }
    for message, result in refusals.items():
        assert result.exit_code == 2
        assert message in result.output
