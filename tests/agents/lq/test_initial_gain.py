"""A safe initial gain is played, is left, and keeps every learner from throwing the state."""

import tomllib

import numpy as np
import pytest
from scipy.linalg import solve_discrete_are, solve_discrete_lyapunov

import coseed
from coseed.agents.lq import closed_loops
from coseed.agents.lq.learners import catalog
from coseed.plant.lq.messages import Common
from coseed.plant.lq.optimal.planning import Scratch
from coseed.presets import preset_text
from coseed.runtime import Observation
from coseed.runtime.wire.codec import decode, encode
from tests.agents.lq.test_units import in_other_units
from tests.lq_studies import apart, digest, job_of, papers_study, random_system, run_one, study_of

LEARNERS = [name for name in catalog.LEARNERS if name != "optimal"]
# Unstable, with an input that is a hundred times as strong as the default prior expects.
A, B = np.array([[1.05, 0.1], [0, 0.9]]), np.array([[0], [1e-3]])
PLANT = {"A": A, "B": B, "Q": 1, "R": 1e-10, "noise": 1}
SLUGGISH = np.array([[-100.0, -50.0]])


class Fixed(coseed.Learner):
    min_episode = 2**62

    def gain(self, episode):
        return SLUGGISH


class Loud(coseed.Learner):
    def probing(self, step):
        return 1e7 / step


def study(plant=PLANT, horizon=600, replicas=8, **learner):
    tables = {"kind": "lq", "horizon": horizon, "replicas": replicas, "unknown": plant, "learner": learner}
    return tables | {"record": {"trace": list(range(replicas))}, "runtime": apart()}


def peaks(arm):
    return abs(arm["trace_x"]).max(axis=(1, 2))


def late_cost(arm):
    return np.median(np.sum(arm["trace_x"][:, -200:] ** 2, axis=(1, 2)))


@pytest.fixture(scope="module")
def alone():
    return run_one(study(name=Fixed))


@pytest.mark.parametrize("name", [*LEARNERS, Loud])
def test_every_learner_plays_the_gain_and_leaves_it_without_throwing_the_state(alone, name):
    arm = run_one(study(name=name, initial_gain=SLUGGISH))
    np.testing.assert_allclose(arm["trace_u"][:, :5], alone["trace_u"][:, :5], atol=50)
    assert (peaks(arm) < 3 * peaks(alone)).all()
    assert (np.abs(arm["gain"] - SLUGGISH).max(axis=(1, 2)) > 100).all()
    assert name is Loud or late_cost(arm) < 0.6 * late_cost(alone)


def test_without_the_gain_thompson_sampling_throws_that_plant(alone):
    assert np.median(peaks(run_one(study(name="ts-marl", horizon=50)))) > 30 * peaks(alone).max()


def test_a_gain_that_does_not_stabilize_is_warned_of_and_left():
    with pytest.warns(UserWarning, match="does not stabilize.*Negate it"):
        arm = run_one(study(initial_gain=-SLUGGISH))
    assert np.isfinite(arm["cost"]).all() and late_cost(arm) < 5e3


def test_a_slow_stable_loop_is_not_taken_for_an_unstable_one():
    pitch = tomllib.loads(preset_text("aircraft_pitch"))["unknown"]
    A, B, R = np.array(pitch["A"]), np.array(pitch["B"]), 30 * pitch["R"]
    P = solve_discrete_are(A, B, pitch["Q"], [[R]])
    gain = -B.T @ P @ A / (R + B.T @ P @ B)
    arm = run_one(study(pitch, 150, 300, name="ts-marl", initial_gain=gain) | {"record": {}})
    assert arm["peak_x1"][:, 1].max() < 3 * np.median(arm["peak_x1"][:, 1])


def test_a_gain_of_zero_is_probed_around_and_left():
    arm = run_one(study({"A": 0.99, "B": 1e-5, "R": 1e-9, "noise": 0.01}, name="ts-marl", initial_gain=0))
    P = solve_discrete_are([[0.99]], [[1e-5]], [[1]], [[1e-9]]).item()
    assert abs(np.median(arm["gain"]) / (-0.99e-5 * P / (1e-9 + 1e-10 * P)) - 1) < 0.3


def test_a_learner_that_knows_the_plant_leaves_at_once():
    known = {"prior_mean": np.hstack([A, B]), "prior_std": [[1e-3, 1e-3, 0], [1e-3, 1e-3, 1e-6]]}
    arm = run_one(study(horizon=2, initial_gain=SLUGGISH, **known))
    assert (np.abs(arm["gain"] - SLUGGISH).max(axis=(1, 2)) > 100).all()


def test_an_input_that_is_known_to_do_nothing_does_not_delay_that():
    plant, gain = PLANT | {"B": np.hstack([B, 0 * B])}, np.vstack([SLUGGISH, 0 * SLUGGISH])
    theta, rng = np.hstack([A, plant["B"]]), np.random.default_rng(0)
    x, u = np.zeros((301, 2)), 1e5 * rng.normal(size=(300, 2))
    for t in range(300):
        x[t + 1] = theta @ np.append(x[t], u[t]) + rng.normal(size=2)
    for known in ({"prior_mean": theta, "prior_std": 1e-3 * abs(theta)}, {"data": {"x": x, "u": u}}):
        arm = run_one(study(plant, horizon=2, replicas=2, initial_gain=gain, **known))
        assert (np.abs(arm["gain"] - gain).max(axis=(1, 2)) > 100).all()
    cold = run_one(study(plant, horizon=200, replicas=2, initial_gain=gain))
    assert (np.abs(cold["gain"] - gain).max(axis=(1, 2)) > 100).all()


# 8 kW hold it at 21. Under a gain of -1000 alone it settles at 15.7.
ROOM = {"A": 0.99, "B": 2e-5, "R": 1e-10, "noise": 0.0025, "offset": [0.05], "setpoint": [21], "x0": [21]}
ROOM["input_limits"] = [0, 22e3]


@pytest.mark.parametrize("name", ["recommended", "ts-marl"])
def test_it_acts_on_the_distance_from_the_set_point_until_the_steady_input_is_learned(name):
    arm = run_one(study(ROOM | {"x0": [15]}, horizon=300, name=name, initial_gain=-1000))
    x, u = arm["trace_x"][..., 0], arm["trace_u"][..., 0]
    np.testing.assert_allclose(u[:, 0], 6000, rtol=0.01)
    assert x.max() < 23 and abs(x[:, -200:].mean() - 21) < 0.2


class Wrong(coseed.Learner):
    def gain(self, episode):
        return [[5000.0]]


def test_the_holding_input_is_learned_while_the_gain_is_kept():
    arm = run_one(study(ROOM, horizon=400, name=Wrong, initial_gain=-1000))
    x = arm["trace_x"][..., 0]
    assert (arm["gain"] == -1000).all()
    assert x.min() > 17 and x.max() < 23 and abs(x[:, -100:].mean() - 21) < 0.3


def test_an_initial_input_holds_the_set_point_from_the_start():
    known = {"initial_gain": -1000, "initial_input": 8000}
    alone, arm = (run_one(study(ROOM, horizon=200, name=name, **known)) for name in (Held, "recommended"))
    np.testing.assert_allclose(alone["trace_u"], 8000 - 1000 * (alone["trace_x"] - 21))
    np.testing.assert_allclose(arm["trace_u"][:, :3], alone["trace_u"][:, :3], atol=10)
    assert (abs(arm["trace_x"] - 21).max(axis=1) < 3 * abs(alone["trace_x"] - 21).max(axis=1)).all()


class Held(coseed.PlainAgent):
    def act(self, step, x1, x):
        return self.briefing.initial_input + self.briefing.initial_gain @ (x1 - self.briefing.setpoint())


@pytest.mark.parametrize(
    ("plant", "learner", "message"),
    [
        (ROOM, {"initial_input": 8000}, "initial_gain, which is missing"),
        (ROOM, {"initial_gain": 0, "initial_input": [1, 2]}, "a number for each input"),
        (ROOM, {"initial_gain": 0, "initial_input": 3e4}, "outside input_limits"),
        (PLANT, {"initial_gain": SLUGGISH, "initial_input": 1}, "no set-point or offset"),
    ],
)
def test_an_initial_input_that_cannot_be_played_is_refused(plant, learner, message):
    with pytest.raises(coseed.InputError, match=f"learner.initial_input.*{message}"):
        run_one(study(plant, **learner))


@pytest.mark.filterwarnings("ignore:learner.initial_gain")
@pytest.mark.parametrize("sign", [1, -1])
def test_an_alarm_brings_the_gain_back_unless_it_has_failed(sign):
    changed = study(horizon=650, replicas=1, initial_gain=sign * SLUGGISH) | {"changes": [{"at": 600, "B": 2 * B}]}
    alarm = int(run_one(changed)["last_alarm_at"][0])
    assert alarm > 600
    assert (run_one(changed | {"horizon": alarm})["gain"] == sign * SLUGGISH).all() == (sign == 1)


def test_an_alarm_keeps_the_holding_input():
    arm = run_one(study(ROOM, 500, initial_gain=-1000) | {"changes": [{"at": 400, "B": 2.6e-5}]})
    after = [u[int(at) - 1 :][:4] for u, at in zip(arm["trace_u"], arm["last_alarm_at"], strict=True) if at > 400]
    assert np.concatenate(after).mean() > 4400, "probes alone reach a fifth of the range"


def test_the_units_do_not_matter():
    system, costs = random_system(1, [(2, 2), (1, 1)]), []
    for one in (system, in_other_units(system, np.random.default_rng(0))):
        gain = -0.5 * np.linalg.solve(one.B[:2, :2], one.A[:2, :2])
        costs.append(run_one(study_of(one, horizon=300), {"learner.initial_gain": gain})["excess"])
    np.testing.assert_allclose(*costs, rtol=1e-4)


def papers(changes):
    plant = papers_study()["unknown"]
    gain = -0.5 * np.linalg.solve(plant["B"], plant["A"])
    return papers_study({"learner.initial_gain": gain, "learner.name": "recommended"} | changes, horizon=500)


def test_agents_stay_in_step_whatever_the_batch_and_the_packing():
    study = papers({"seeds.sampler": "stream"})
    arm = run_one(study)
    assert not arm["disagreed_at"].any()
    assert digest(study, {"runtime.batch": 1, "runtime.agents_per_actor": 3}) == arm.summary["digest"]


def test_a_restart_goes_back_to_the_gain_and_a_beacon_carries_the_decision():
    study = papers({"faults": [{"kind": "restart", "agent": 1, "at": 450}], "record.trace": [0]})
    arm = run_one(study)
    x1, u1 = arm["trace_x"][0, 448:450, :3], arm["trace_u"][0, 448:450, :3]
    before, after = abs(u1 - x1 @ study["learner"]["initial_gain"].T).max(axis=1)
    assert before > 0.1 and after < 1e-3
    mended = run_one(papers({"faults": [{"kind": "restart", "agent": 2, "at": 400}], "learner.beacon": 1}))
    assert mended["disagreed_at"].all() and (mended["last_disagreed_at"] < 470).all()


def test_an_agent_that_is_restored_at_any_step_acts_alike():
    """The run includes the probes' growth, leaving the gain, and an alarm."""
    factory = job_of(study(replicas=2, initial_gain=SLUGGISH)).agents[0]
    steady, restored, x, u = factory(), factory(), np.zeros((2, 2)), None
    for step, w in enumerate(np.random.default_rng(0).normal(size=(450, 2, 2)), 1):
        if step % 30 == 0:
            state, restored = decode(encode(restored.state())), factory()
            restored.restore(state)
        observation = Observation(step, Common(x, u, None), None)
        u = steady.act(observation).action
        np.testing.assert_array_equal(restored.act(observation).action, u)
        x = x @ A.T + u @ B.T * (1 if step < 350 else 2) + w
    assert steady.belief.tallies["last_alarm_at"].all()


@pytest.mark.slow
def test_ray_gives_the_same_bits_with_faults_and_beacons(reused_actors):
    faults = [{"kind": "restart", "agent": 2, "rate": 0.01}, {"kind": "drop", "agent": 3, "rate": 0.05}]
    study = papers({"faults": faults, "learner.beacon": 3, "changes": [{"at": 300, "B": -np.eye(3)}]})
    local = run_one(study)
    assert np.nansum(local["alarms"]) and digest(study, {"runtime.engine": "ray"}) == local.summary["digest"]


def test_optimal_ignores_it_and_a_whole_agent_is_told_it():
    assert digest(study(name="optimal", initial_gain=SLUGGISH, horizon=9)) == digest(study(name="optimal", horizon=9))
    told = run_one(study(name=Told, initial_gain=SLUGGISH, horizon=9, replicas=1))
    np.testing.assert_allclose(told["trace_u"], told["trace_x"] @ SLUGGISH.T)


class Told(coseed.PlainAgent):
    def act(self, step, x1, x):
        return self.briefing.initial_gain @ x1


def test_a_gain_of_the_wrong_shape_is_refused():
    with pytest.raises(coseed.InputError, match=r"learner.initial_gain.*Transpose"):
        run_one(study(initial_gain=SLUGGISH.T))


def test_a_closed_loops_cost_and_growth_are_scipys():
    planning = job_of(study()).agents[0].args[0].planning
    theta, closed, W = np.hstack([A, B]), A + B @ SLUGGISH, np.eye(2)
    cost = np.trace(solve_discrete_lyapunov(closed, W) @ (np.eye(2) + 1e-10 * SLUGGISH.T @ SLUGGISH))
    found = [closed_loops.cost_after(1000, K, theta, W, planning, Scratch.of(planning)) for K in (SLUGGISH, -SLUGGISH)]
    assert found == [pytest.approx(cost, rel=1e-6), np.inf]
    assert closed_loops.growth_rate(closed) == pytest.approx(np.log(abs(np.linalg.eigvals(closed)).max()), abs=1e-3)
