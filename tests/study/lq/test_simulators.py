"""Users' simulators in Python: classes, systems of python-control, and Gymnasium environments."""

import math
import re
import sys
from pathlib import Path

import control
import gymnasium
import numpy as np
import pytest
from scipy.linalg import solve_discrete_are
from typer.testing import CliRunner

import coseed
from coseed import AgentError, InputError, RunError
from coseed.cli import app
from tests.simulated import STEPS, A, B, generator, run, steps_after_resume, study
from tests.study.test_resume import interrupt

pytestmark = pytest.mark.usefixtures("blank_report")


class Cart:
    def __init__(self, push=0.0):
        self.push = push

    def reset(self, rng):
        self.rng, self.x, self.steps = rng, rng.normal(size=2), 0
        return self.x

    def step(self, u):
        self.x[:] = A @ self.x + B @ (u + self.push) + 0.1 * self.rng.normal(size=2)
        self.steps += 1
        u[:] = np.nan  # which must not reach the plant's own copy
        return self.x


class SavedCart(Cart):
    def state(self):
        return {"x": self.x}

    def restore(self, state):
        self.x = state["x"]


def best_gain():
    P = solve_discrete_are(A, B, np.eye(2), np.eye(1))
    return -np.linalg.solve(1 + B.T @ P @ B, B.T @ P @ A)


def odd_cart(answer, at=5):
    class Odd(Cart):
        def step(self, u):
            x = super().step(u)
            return answer(x) if self.steps == at else x

    return {"python": Odd}


def test_a_linear_simulator_and_its_yardstick_give_what_a_plain_loop_gives():
    arm = run({"python": Cart}, {"unknown.input_limits": [-0.4, 0.3]}, model=True)
    K = best_gain()

    def loop(replica, law):
        rng, cost = generator(replica), 0
        x = rng.normal(size=2)
        for step in range(STEPS):
            u = law(step, x)
            cost, x = cost + x @ x + u @ u, A @ x + B @ u + 0.1 * rng.normal(size=2)
        return cost

    own = [loop(r, lambda step, x, r=r: arm["trace_u"][r, step]) for r in range(3)]
    told = [loop(r, lambda step, x: np.clip(K @ x, -0.4, 0.3)) for r in range(3)]
    assert (arm["trace_u"].min(), arm["trace_u"].max()) == (-0.4, 0.3)
    np.testing.assert_allclose(arm["cost"][:, -1], own, rtol=1e-12)
    np.testing.assert_allclose(arm["yardstick_cost"][:, -1], told, rtol=1e-9)
    np.testing.assert_allclose(arm["regret"][:, -1], np.subtract(own, told), atol=1e-7)
    assert arm.summary["excess"] is None


def test_the_team_that_is_told_the_model_keeps_that_model():
    told = {"learner.name": "optimal", "unknown.offset": [0, 0.5]}
    arm = run({"python": Cart}, told, model=True)
    assert (arm["model"] == np.c_[A, B]).all() and (arm["offset"] == [0, 0.5]).all()
    assert not arm["model_std"].any() and not arm["model_cov"].any()


def test_without_a_model_there_is_no_regret_and_the_run_is_the_same_in_any_batch():
    bare, told = run({"python": Cart}), run({"python": Cart}, {"runtime.batch": 2}, model=True)
    assert bare.summary["digest"] == told.summary["digest"] != run({"python": Cart}, {"seed": 1}).summary["digest"]
    assert bare.summary["regret"] is None
    assert not {"regret", "yardstick_cost", "theta"} & set(bare.arrays)


def test_agents_learn_an_offset_that_the_study_does_not_mention():
    arm = run({"python": Cart, "options": {"push": 5}}, {"horizon": 400, "unknown.R": 0.01})
    assert abs(arm["trace_x"][:, 300:, 0].mean()) < 0.2  # the best gain alone leaves 0.6
    assert arm["trace_u"][:, 300:].mean() == pytest.approx(-5, abs=0.3)


def test_a_simulator_runs_the_known_systems_too_with_faults_and_packing():
    class Pair:
        def reset(self, rng):
            self.rng, self.x = rng, np.array([1.0, 2.0])
            return self.x

        def step(self, u):
            self.x = 0.5 * np.tanh(self.x) + u + self.rng.normal(size=2)
            return self.x

    keys = {"unknown.states": 1, "known": [{"A": 0.5, "B": 1}], "faults": [{"agent": 2, "kind": "drop", "at": 9}]}
    arm = run({"python": Pair}, keys)
    assert arm["trace_x"][0, 0].tolist() == [1, 2]
    assert arm["trace_u"][0, 0, 1] == pytest.approx(-2 * (math.sqrt(65) - 7) / 4)  # its own regulator
    assert run({"python": Pair}, keys | {"runtime.agents_per_actor": 2}).summary["digest"] == arm.summary["digest"]


@pytest.mark.parametrize(("kind", "steps"), [(SavedCart, STEPS // 2 + 1), (Cart, STEPS)])
def test_a_batch_recovers_from_its_checkpoint_or_else_from_its_first_step(kind, steps, tmp_path):
    assert steps_after_resume(study({"python": kind}, model=True), tmp_path / "out") == steps


@pytest.mark.parametrize("answer", [lambda x: 1e30 * x, lambda x: np.nan * x, lambda x: [math.exp(1e4), 0]])
def test_a_state_that_runs_away_has_diverged(answer):
    arm = run(odd_cart(answer))
    assert arm["diverged_at"].tolist() == [5] * 3
    assert np.isinf(arm["cost"][:, -1]).all()


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda x: x[:1], r"replica \d failed at step \d: step returned an array of shape \(1,\), but .* \(2,\)"),
        (lambda x: x[0], "step returned a single number"),
        (lambda x: None, "step returned None"),
        (lambda x: (x, {}), "step returned a tuple that is no list of real numbers"),
        (lambda x: 1j * x, "no list of real numbers"),
        (lambda x: {}["valve"], r"(?s)simulator of replica \d failed at step \d:.*in step.*KeyError: 'valve'$"),
        (lambda x: sys.exit(), r"(?s)simulator of replica \d failed at step \d:.*in step.*SystemExit$"),
    ],
)
def test_a_bad_step_gets_one_message_and_before_the_run_if_it_is_the_first(answer, message, tmp_path):
    with pytest.raises(InputError, match=message):
        coseed.run(study(odd_cart(answer, at=1)), out=tmp_path / "out")
    assert not (tmp_path / "out" / "study.json").exists()
    with pytest.raises(RunError, match=message) as caught:
        run(odd_cart(answer))
    assert "external/" not in str(caught.value)


QUITS = """
import sys, coseed

class Rig:
    def reset(self, rng):
        self.steps = 0
        return [0, 0]

    def step(self, u):
        self.steps += 1
        return [0, 0] if self.steps < 3 else {}

class Agent(coseed.PlainAgent):
    def act(self, step, x1, x):
        sys.exit()
"""


@pytest.mark.parametrize(
    ("failure", "learner", "message"),
    [
        ("sys.exit()", "recommended", "failed at step 3"),
        ("[0, 0]", "rig:Agent", "agent 1 failed at step 1"),
        ("bytes(2**62)", "recommended", "To go on: coseed resume"),
    ],
)
def test_the_command_fails_and_advises_resume_only_where_it_can_help(failure, learner, message, tmp_path):
    (tmp_path / "rig.py").write_text(QUITS.format(failure))
    keys = f"simulator.python = 'rig:Rig'\nlearner.name = '{learner}'\nunknown = {{ states = 2, inputs = 1 }}"
    (tmp_path / "rig.toml").write_text(f"kind = 'lq'\nhorizon = 5\nreplicas = 1\n{keys}")
    ended = CliRunner().invoke(app, ["run", str(tmp_path / "rig.toml"), "--engine=local", f"--out={tmp_path}/out"])
    assert ended.exit_code == 1 and message in ended.stderr
    assert ("coseed resume" in ended.stderr) == ("out of memory" in ended.stderr)


WIND = np.column_stack([np.sin(np.arange(STEPS)), np.full(STEPS, 3.0)])


class Echo:
    def reset(self, rng):
        return [0, 0, 0]

    def step(self, u, disturbance):
        return disturbance

    def state(self):
        return {}

    def restore(self, state):
        pass


def test_a_class_is_given_each_steps_disturbances_of_all_tables_also_after_a_resume(tmp_path):
    np.savetxt(tmp_path / "wind.csv", np.c_[np.arange(STEPS), WIND], delimiter=",", header="time,a,b", comments="")
    sun = {"gain": 1, "signal": [{"at": 1, "value": 5}, {"at": 12, "value": 7}]}
    keys = {"unknown.disturbance.signal": str(tmp_path / "wind.csv"), "known": [{"A": 0.5, "B": 1, "disturbance": sun}]}
    assert steps_after_resume(study({"python": Echo}, keys), tmp_path / "out") == STEPS // 2 + 1
    (arm,) = coseed.open_results(tmp_path / "out")
    np.testing.assert_array_equal(arm["trace_x"][2, 1:], np.c_[WIND, [5] * 11 + [7] * 5][:-1])
    np.savetxt(tmp_path / "wind.csv", np.c_[np.arange(STEPS), WIND[:, 0]])
    with pytest.raises(InputError, match="only a header can tell the signals from a time"):
        run({"python": Echo}, keys)


@pytest.mark.parametrize("signal", [WIND, [{"at": 1 + step, "value": row} for step, row in enumerate(WIND)]])
def test_a_systems_last_inputs_are_the_disturbances_whose_gain_is_learned_from_a_log_too(signal):
    G, rng = np.array([[1, 0], [-2, 0.5]]), np.random.default_rng(0)
    system, given = control.ss(A, np.c_[B, G], np.eye(2), 0, True), rng.normal(size=(3, 200))
    log = np.c_[control.forced_response(system, inputs=given).states.T, given.T]
    arm = run({"control": {"system": system}}, {"unknown.disturbance.signal": signal, "learner.data": log})
    x, u = arm["trace_x"][1], arm["trace_u"][1]
    np.testing.assert_allclose(x[1:], (x @ A.T + u @ B.T + WIND @ G.T)[:-1], atol=1e-12)
    np.testing.assert_allclose(arm["disturbance_gain"][1], G[:, :1], atol=0.01)


class Global(Cart):
    def step(self, u):
        return super().step(u + np.random.normal())  # noqa: NPY002


class Unseeded(Cart):
    def reset(self, rng):
        return super().reset(np.random.default_rng())


class Shared(Cart):
    wear = np.zeros(1)

    def step(self, u):
        self.wear += 1e-3
        return super().step(u + self.wear)


class Forgetful(SavedCart):
    def step(self, u):
        return super().step(u + self.steps)


class SharedLate(Shared):
    def step(self, u):
        return (Shared if self.steps > 120 else Cart).step(self, u)


@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        (Global, "its use of np.random"),
        (Unseeded, "its use of a generator with no seed"),
        (Shared, "that it changes a variable of its class or module"),
        (SharedLate, "that it changes a variable of its class or module"),
        (Forgetful, "state that a checkpoint does not hold"),
    ],
)
def test_a_simulator_that_cannot_be_repeated_is_stopped_with_the_cause(kind, cause):
    with pytest.raises(AgentError, match=f"^the simulator was stopped.*{kind.__name__}.*likely cause is {cause}"):
        run({"python": kind}, {"horizon": 130})


def test_instances_do_not_share_the_arrays_among_their_options():
    class Started(Cart):
        def __init__(self, x):
            self.push, self.x = 0, x

        def reset(self, rng):
            self.rng, self.steps = rng, 0
            return self.x

    assert run({"python": Started, "options": {"x": np.ones(2)}})["trace_x"][:, 0].tolist() == [[1, 1]] * 3


def test_each_instance_is_closed_once(tmp_path):
    class Logged(Cart):
        def __init__(self, file):
            self.push, self.file = 0, open(file, "a", buffering=1)  # noqa: SIM115
            self.file.write("built\n")

        def close(self):
            with self.file:
                self.file.write("closed\n")

    run({"python": Logged, "options": {"file": str(tmp_path / "log")}}, model=True)
    lines = (tmp_path / "log").read_text().split()
    assert lines.count("built") == lines.count("closed") >= 6


RIG = """
from pathlib import Path
LEAK = float(Path(__file__).with_name("leak.txt").read_text())

class Tank:
    def reset(self, rng):
        self.x = rng.normal(size=2)
        return self.x

    def step(self, u):
        self.x = LEAK * self.x + u
        return self.x
"""


def test_resume_refuses_changed_code_or_data_and_the_report_needs_neither(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("rig.py").write_text(RIG)
    Path("leak.txt").write_text("0.5")
    out = interrupt(study({"python": "rig:Tank"}, {"runtime.checkpoint_every": 1e-9}), tmp_path / "out", 0.5)
    for file in Path("rig.py"), Path("leak.txt"):
        file.write_text((text := file.read_text()) + "\n")
        with pytest.raises(InputError, match=f"{file}: it was changed"):
            coseed.resume(out)
        file.write_text(text)
    (arm,) = coseed.resume(out)
    Path("rig.py").write_text("raise SystemExit('imported')")
    assert coseed.open_results(out).arms[0].summary == arm.summary
    monkeypatch.undo()  # of the blank report
    assert not re.search(
        r"\b(nan|optimal)\b", re.sub(r"(?s)<(svg|style|pre).*?</\1>", "", coseed.report(out).read_text())
    )
    assert "rig" not in sys.modules
    assert "true [A B]" not in (out / "report.html").read_text()  # the caption of a panel that would be empty


def draining(time, x, u, params):
    return [-params["rate"] * x[0] ** 2, u[0] + time]


CONTINUOUS = control.nlsys(draining, None, states=2, inputs=1, params={"rate": 1.0})
DISCRETE = control.nlsys(lambda t, x, u, _: [np.sin(x[1]) + t, 0.5 * x[0] + u[0]], None, states=2, inputs=1, dt=0.25)


def test_a_continuous_system_follows_its_closed_form_with_the_input_held():
    arm = run({"control": {"system": CONTINUOUS, "step": 0.5}, "options": {"rate": 3}}, {"unknown.x0": [2, 0]})
    time, x, u = 0.5 * np.arange(STEPS), arm["trace_x"][1], arm["trace_u"][1, :, 0]
    np.testing.assert_allclose(x[:, 0], 2 / (1 + 6 * time), rtol=1e-6)
    np.testing.assert_allclose(np.diff(x[:, 1]), (0.5 * u + 0.5 * time + 0.125)[:-1], atol=1e-6)
    assert arm["step_seconds"] == 0.5


@pytest.mark.filterwarnings("ignore:overflow")
def test_an_escape_in_finite_time_has_diverged():
    arm = run({"control": {"system": CONTINUOUS, "step": 0.3}}, {"unknown.x0": [-1, 0]})
    assert arm["diverged_at"].tolist() == [4] * 3


def test_a_discrete_system_gives_python_controls_own_response_and_is_resumed_by_its_name(tmp_path):
    tables = study({"control": {"system": DISCRETE}}, {"unknown.x0": [1, 2]})
    assert steps_after_resume(tables, tmp_path / "out") == STEPS // 2 + 1
    (arm,) = coseed.open_results(tmp_path / "out")
    response = control.input_output_response(DISCRETE, 0.25 * np.arange(STEPS), arm["trace_u"][2].T, [1, 2])
    np.testing.assert_allclose(arm["trace_x"][2], response.states.T, rtol=1e-9)


def angles(observation):
    return [math.atan2(observation[1], observation[0]), observation[2]]


def test_the_pendulum_runs_past_its_time_limit_and_agents_keep_to_its_bounds():
    keys = {"gymnasium": "Pendulum-v1", "to_state": angles, "options": {"g": 5.0}}
    arm = run(keys, {"horizon": 210, "unknown.input_limits": [-1, 50], "unknown.R": 1e-3})
    assert (arm["trace_u"].min(), arm["trace_u"].max()) == (-1, 2)
    env = gymnasium.make("Pendulum-v1", g=5.0).unwrapped
    seen = [env.reset(seed=int(generator(1).integers(2**63)))[0]]
    seen += [env.step(u.astype(np.float32))[0] for u in arm["trace_u"][1, :-1]]
    np.testing.assert_array_equal(arm["trace_x"][1], list(map(angles, seen)))
    stated = run(keys, {"horizon": 210, "unknown.input_limits": [-1, 2], "unknown.R": 1e-3})
    assert stated.summary["digest"] == arm.summary["digest"]


class Ledge(gymnasium.Env):
    action_space, observation_space = gymnasium.spaces.Box(-1, 1), gymnasium.spaces.Box(-9, 9, (2,))

    def __init__(self, falls_at=0, ends_at=0):
        self.falls_at, self.ends_at = falls_at, ends_at

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return np.zeros(2), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.steps += 1
        return self.np_random.normal(size=2), 0, self.steps == self.falls_at, self.steps == self.ends_at, {}


def test_termination_is_divergence_and_truncation_must_not_come_before_the_horizon():
    assert run({"gymnasium": Ledge, "options": {"falls_at": 7}})["diverged_at"].tolist() == [7] * 3
    assert run({"gymnasium": Ledge, "options": {"ends_at": STEPS}}).summary["diverged"] == 0
    with pytest.raises(RunError, match="at step 8: the environment has truncated its episode"):
        run({"gymnasium": Ledge, "options": {"ends_at": 7}})


class Unsavable(SavedCart):
    def state(self):
        return {"x": object()}


@pytest.mark.parametrize(
    ("simulator", "changes", "message"),
    [
        ({}, {}, "simulator: give exactly one of"),
        (None, {}, r"unknown.A: .*\[simulator\]"),
        ({"python": Cart}, {"unknown.inputs": None}, "unknown.inputs: "),
        ({"python": Cart}, {"unknown.A": A, "unknown.B": B}, "unknown.states: "),
        ({"python": "Cart"}, {}, "simulator.python: 'Cart' names no module"),
        ({"python": "nowhere:Cart"}, {}, "simulator.python: cannot import nowhere"),
        ({"python": dict}, {}, r"dict lacks reset\(self, rng\)"),
        ({"python": Ledge}, {}, "Give it as gymnasium"),
        ({"python": Unsavable}, {}, r"state\(\) holds a object"),
        ({"python": Cart, "options": {"psuh": 1}}, {}, "simulator.options.psuh: .* Did you mean 'push'"),
        ({"python": Cart, "to_state": angles}, {}, "simulator.to_state: "),
        ({"python": Cart}, {"unknown.states": 3}, r"reset returned an array of shape \(2,\)"),
        ({"python": Cart}, {"unknown.x0": [1, 1]}, "gives the first state itself"),
        ({"python": Cart}, {"unknown.disturbance.signal": WIND}, r"Write step\(self, u, disturbance\)"),
        ({"python": Echo}, {"unknown.disturbance": {"signal": 1, "gain": [1, 1]}}, "gain: it is part of a model"),
        ({"python": Echo}, {"known": [{"A": 1, "B": 1, "disturbance": {"signal": 1}}]}, "gain: this key is required"),
        ({"control": {"system": DISCRETE}}, {"unknown.disturbance.signal": WIND}, "has 1, and then 2 disturbances"),
        ({"gymnasium": Ledge}, {"unknown.disturbance.signal": WIND}, "cannot be given the study's disturbance"),
        ({"python": Cart}, {"unknown.draw": "prior"}, "unknown.draw: .*simulator"),
        ({"python": Cart}, {"changes": [{"at": 5, "B": 2 * B}]}, "changes: .*simulator"),
        ({"python": Cart}, {"learner.name": "optimal"}, "learner.name: .*A and B"),
        ({"python": Cart}, {"learner.support": "oracle"}, "learner.support: .*A and B"),
        ({"control": {"system": CONTINUOUS}}, {}, "simulator.control.step: the system is continuous"),
        ({"control": {"system": DISCRETE, "step": 1}}, {}, "it is 1, but the system's dt is 0.25"),
        ({"control": {"system": DISCRETE}}, {"unknown.inputs": 2}, "it has 1 inputs, but the study has 2"),
        ({"control": {"system": CONTINUOUS, "step": 1}, "options": {"rat": 1}}, {}, "Did you mean 'rate'"),
        ({"control": {"system": control.tf(1, [1, 1])}}, {}, "simulator.control.system: it is not a"),
        ({"gymnasium": "Pendulm-v1"}, {}, "simulator.gymnasium: .*Did you mean: `Pendulum`"),
        ({"gymnasium": "CartPole-v1"}, {}, r"the actions of CartPole-v1 are Discrete\(2\)"),
        ({"gymnasium": "Pendulum-v1"}, {}, "Give a function from observation to state as to_state"),
        ({"gymnasium": Ledge}, {"unknown.input_limits": [2, 3]}, "runs from -1 to 1, and input_limits allow 2 to 3"),
    ],
)
def test_refusals(simulator, changes, message):
    with pytest.raises(InputError, match=message):
        run(simulator, changes)


def test_solve_solves_only_the_model_and_there_is_no_pettingzoo_env():
    with pytest.warns(UserWarning, match="not of the simulator"):
        solution = coseed.solve(study({"python": Cart}, model=True))
    assert solution.optimal_cost is None
    np.testing.assert_allclose(solution.K, best_gain())
    with pytest.raises(InputError, match="no model to solve"):
        coseed.solve(study({"python": Cart}))
    with pytest.raises(InputError, match=r"^simulator: "):
        coseed.pettingzoo_env(study({"python": Cart}, model=True))
