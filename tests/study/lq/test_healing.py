"""A seed from the state, agents that notice when they part, and healing."""

import numpy as np
import pytest

import coseed
from coseed.agents.lq.learners.catalog import LEARNERS
from coseed.config.overrides import merged
from coseed.formatting import UNKNOWN, Cell
from coseed.runtime.checkpoint import unseal
from coseed.runtime.engines.local import LocalGroup
from coseed.runtime.loop import Lockstep
from coseed.runtime.wire.codec import decode
from tests import simulated
from tests.lq_studies import apart, digest, job_of, papers_study, run_one
from tests.networks import network_study, platoon
from tests.study.lq.test_same_bits import EVERY_FAULT, assert_same_results

pytestmark = pytest.mark.filterwarnings("ignore:learner.messages", "ignore:unknown.setpoint", "ignore:faults")
STATE, INPUT, MESSAGE = {"seeds.mode": "state"}, {"learner.heal": "input"}, {"learner.heal": "message"}
CARRIERS = pytest.mark.parametrize("carrier", [INPUT, MESSAGE], ids=["input", "message"])
STUDY = papers_study(STATE, horizon=200, replicas=3)
# Set-points that the limits often block, a log and a safe gain.
RIG = {
    "kind": "lq",
    "horizon": 900,
    "replicas": 2,
    "runtime": apart(),
    "unknown": {
        "A": 0.9,
        "B": [[0.5, 0.2, 0.1]],
        "offset": 100,
        "x0": 1000,
        "noise": 0.01,
        "setpoint": [{"at": 1, "value": 1002}, {"at": 60, "value": 999}, {"at": 120, "value": 1002}],
        "input_limits": [0, 0.4],
    },
    "known": [{"A": 0.9, "B": 1, "A1": 0.01, "B1": [[1, 0, 0]], "count": 2, "setpoint": 3, "input_limits": [-12, 0]}],
    "learner": {
        "initial_gain": [[-0.1], [0], [0]],
        "data": {"x": [[1000], [1000.2], [1000.1]], "u": [[0.3, 0, 0], [0, 0, 0], [0, 0, 0]]},
    },
    "seeds": {"mode": "state"},
}


def fault(kind, agent=2, **keys):
    return {"faults": [{"kind": kind, "agent": agent} | (keys or {"at": 30})]}


def frame_of(arm):
    return int(arm["frame_steps"][0]) if "frame_steps" in arm else 8


def assert_healed(arm, by):
    assert arm.summary.diverged == 0 and 0 < arm["last_disagreed_at"].min() <= arm["last_disagreed_at"].max() <= by
    assert by < arm.steps[-1] - 20
    for name in ("sample", "gain", "posterior", "estimate"):
        assert not arm[f"{name}_distance"][:, :, -1].any()


def run_past_two_frames(study, at):
    """The arm, and the step by which a restart at that step must have healed. Frames grow with what a learner keeps."""
    by = at + 2 * frame_of(run_one(study, {"horizon": 2}))
    return run_one(study, fault("restart", at=at) | {"horizon": by + 30, "replicas": 2}), by


def keys_after(study, steps):
    job = job_of(study)
    plant, agents = job.plant(), [factory() for factory in job.agents]
    for _ in range(steps):
        round = plant.observe()
        sent = [coseed.runtime.Observation(round.step, round.shared, round.own[n]) for n in range(len(agents))]
        plant.step({n: agent.act(sent[n]) for n, agent in enumerate(agents)})
    return [getattr(agent, "agent", agent).belief.sampler.cursors[:, :2].tolist() for agent in agents]


def test_the_seed_comes_from_the_second_state_alone_whatever_its_units():
    scalar = {"unknown": {"A": 0.5, "B": 1}, "known": [{"A": 0.5, "B": 1, "A1": 1}], "replicas": 200}
    study = {key: STUDY[key] for key in ("kind", "horizon", "runtime", "seeds")} | scalar
    study["learner"] = {"name": "ts-marl"}
    assert not np.any(keys_after(study, 1))
    first, second = keys_after(study, 2)
    assert first == second and len({*map(tuple, first)}) == 200
    assert keys_after(study, 5)[0] == first == keys_after(merged(study, {"unknown.noise": 1e-6}), 2)[0]


@pytest.mark.parametrize("at", [1, 30])
def test_a_reseed_corrupts_the_seed_from_the_state(at):
    assert (run_one(STUDY, fault("reseed", at=at))["last_disagreed_at"] == 200).all()


class Clockwork:
    def __init__(self, noise=0.0):
        self.noise = noise

    def reset(self, rng):
        self.x, self.rng = np.ones(2), rng
        return self.x

    def step(self, u):
        self.x = simulated.A @ self.x + simulated.B @ u + self.noise * self.rng.normal(size=2)
        return self.x


def test_a_state_without_randomness_is_refused():
    with pytest.raises(coseed.InputError, match=r"seeds\.mode: the simulator's second state took 1 value"):
        simulated.run({"python": Clockwork}, STATE)
    assert simulated.run({"python": Clockwork, "options": {"noise": 0.1}}, STATE).summary.diverged == 0


@pytest.mark.parametrize("carrier", [{}, INPUT], ids=str)
def test_an_agent_notices_the_first_input_that_it_did_not_foresee(carrier):
    arm = run_one(STUDY, carrier | fault("reseed"))
    assert (arm["disagreed_at"] > 0).all() and np.array_equal(arm["detected_at"], arm["disagreed_at"] + 1)
    assert (arm.summary.detected, arm.summary.disagreement.steps_to_detect.max) == (3, 1)
    assert run_one(STUDY, fault("reseed") | {"learner.input": "inferred"}).summary.detected is None


@pytest.mark.parametrize("carrier", [{}, INPUT, MESSAGE], ids=str)
def test_limits_raise_no_false_alarm_and_are_kept_and_counted(carrier):
    arm = run_one(RIG, carrier | {"horizon": 200, "record.trace": [0, 1]})
    u1 = arm["trace_u"][:, :, :3]
    assert (arm.summary.disagreed, arm.summary.detected) == (0, 0)
    at_limit = (u1 < 1e-30) | (u1 > 0.4 - 1e-5)
    assert 0 <= u1.min() < u1.max() <= 0.4 and at_limit.sum() > 200
    np.testing.assert_array_equal(arm["saturated_u1"], at_limit.sum(axis=1))


@CARRIERS
@pytest.mark.parametrize("name", sorted(LEARNERS.keys() - {"centralized"}))
def test_every_learner_heals_from_a_restart(name, carrier):
    arm, by = run_past_two_frames(merged(STUDY, carrier | {"learner.name": name}), 30)
    if name == "optimal":  # whose gain is right at once, unlike its estimates
        assert arm.summary.detected == 2 and not arm["estimate_distance"][:, :, -1].any()
    else:
        assert_healed(arm, by)


CAUSES = {
    "leader": fault("restart", 1),
    "stream": fault("skip", at=1) | {"seeds.sampler": "stream"},
    "independent": {"seeds.mode": "independent"},
    "prior": {"agents": [{"agent": 2, "prior_cov": 2}]},
    "no seed": fault("drop", at=2),
    "blackout": fault("drop", at=5, until=30),
    "blind leader": fault("drop", 1),
}


@CARRIERS
@pytest.mark.parametrize("cause", CAUSES)
def test_each_cause_heals(cause, carrier):
    arm = run_one(STUDY, carrier | CAUSES[cause])
    assert_healed(arm, 30 + 2 * frame_of(arm))


def test_a_follower_that_notices_a_fault_goes_back_to_the_keyframe_from_before_it():
    arm = run_one(STUDY, INPUT | fault("reseed", at=10) | {"horizon": 80})
    assert_healed(arm, frame_of(arm))


@CARRIERS
def test_set_points_limits_logs_and_initial_gains_heal_too(carrier):
    assert_healed(*run_past_two_frames(merged(RIG, carrier), 460))


@CARRIERS
@pytest.mark.parametrize("agent", [1, 2])
def test_a_late_observation_is_replayed_to_the_same_bits(carrier, agent):
    """No keyframe falls between the delay and the last step."""
    study = merged(STUDY, fault("delay", agent, at=26, steps=3) | {"horizon": 30})
    assert run_one(study)["estimate_distance"][:, 1, -1].all()
    arm = run_one(study, carrier)
    assert not arm["estimate_distance"][:, :, -1].any() and not arm["posterior_distance"][:, :, -1].any()


@pytest.mark.parametrize(("until", "horizon"), [(5, 28), (7, 52)])
def test_parity_rebuilds_lost_observations_before_any_keyframe_has_come(until, horizon):
    study = merged(STUDY, fault("drop", at=5, until=until) | {"horizon": horizon})
    assert run_one(study)["posterior_distance"][:, 1, -1].all()
    arm = run_one(study, INPUT)
    assert frame_of(arm) >= horizon and not arm["posterior_distance"][:, :, -1].any()


def test_without_noise_a_prediction_is_as_good_as_an_observation():
    quiet = {
        "unknown.noise": 0,
        "known.0.noise": 0,
        "known.0.x0": 0,
        "unknown.x0": [5, -3, 1],
        "unknown.offset": [0.3, 0, 1],
    }
    study = papers_study(quiet | {"learner.name": "optimal", "record.trace": [0]}, horizon=20, replicas=1)
    blind = fault("drop", [1, 2], at=2, until=20)
    seeing = run_one(study)["trace_u"]
    assert abs(run_one(study, blind)["trace_u"] - seeing).max() > 0.1
    np.testing.assert_allclose(run_one(study, blind | MESSAGE)["trace_u"], seeing, atol=1e-9)


def test_without_faults_messages_change_nothing_and_inputs_a_millionth():
    study = merged(STUDY, {"record.trace": [0], "horizon": 60})
    off, hidden, sent = (run_one(study, carrier) for carrier in ({}, INPUT, MESSAGE))
    assert sent.summary.digest == off.summary.digest != hidden.summary.digest
    np.testing.assert_allclose(hidden["excess"][:, -1], off["excess"][:, -1], rtol=1e-3)
    assert [arm.summary.marks[0].split(":")[0] for arm in (hidden, sent)] == ["healing by input", "healing by message"]
    assert (hidden.summary.traffic.hidden_bytes, hidden.summary.traffic.beacon_bytes) == (60 * 3 * 4, 0)
    assert (sent.summary.traffic.hidden_bytes, sent.summary.traffic.beacons) == (0, 8)
    assert sent.summary.traffic.beacon_bytes > 8 * 8 * (18 + 21 + 25), "a mean, a covariance and a gain"


def test_a_beacon_sets_when_keyframes_are_sent_and_only_healing_adds_the_seed():
    study = merged(STUDY, {"seeds.mode": "independent", "learner.beacon": 2})
    assert (run_one(study)["last_disagreed_at"] > 150).all()
    arm = run_one(study, MESSAGE)
    assert_healed(arm, 10)
    assert np.array_equal(arm["beacons"], arm["episodes"][:, 0, -1] // 2)


def test_a_keyframe_with_one_wrong_bit_is_not_taken_over():
    job = job_of(merged(STUDY, INPUT | {"seeds.mode": "independent", "horizon": 70}))
    plant, agents = job.plant(), [factory() for factory in job.agents]
    while (round := plant.observe()) is not None:
        if round.step == 9:
            round.shared[1].view(np.uint64)[0, 1] ^= np.uint64(2**20)
        sent = [coseed.runtime.Observation(round.step, round.shared, round.own[n]) for n in range(3)]
        plant.step({n: agent.act(sent[n]) for n, agent in enumerate(agents)})
    leaders, followers = (agent.belief.sampler.cursors[:, 0] for agent in agents[:2])
    assert (leaders == followers).tolist() == [False, True, True]


@CARRIERS
def test_a_networks_owners_lead_their_descendants(carrier):
    study = network_study(platoon(delay=1), STATE | carrier | {"learner.name": "ts-marl"}, horizon=100)
    clean = run_one(study)
    assert (clean.summary.disagreed, clean.summary.detected) == (0, 0)
    horizon = 700 if carrier is INPUT else 100
    arm = run_one(study, fault("restart", 3) | {"horizon": horizon, "replicas": 1})
    assert arm.summary.detected == 1 and 30 <= arm["last_disagreed_at"].item() < horizon - 55
    if carrier is INPUT:
        assert arm["frame_steps"].shape == (1, len(arm["unknown_systems"])) and arm["frame_steps"].all()
        assert arm["last_disagreed_at"].item() < 30 + 3 * arm["frame_steps"].max()


def test_the_tables_tell_a_team_that_healed_from_one_whose_keyframes_outlast_the_run():
    changes = fault("restart") | {"horizon": 60, "sweep": {"learner.heal": ["input", "message"]}}
    results = coseed.run(merged(STUDY, changes))
    slow, quick = (results.family.cost_columns(arm.summary)["disagreed"] for arm in results)
    assert (slow, quick) == (Cell("3", "of 3"), Cell("3", "0 at end"))
    *_, (_, _, rows) = results.family.page_additions(results).tables
    assert [row["steps of a keyframe"] for row in rows] == [Cell(str(frame_of(results.arms[0]))), Cell(UNKNOWN)]


def test_the_presets_unequal_seeds_are_paired_with_its_team_without_a_fault():
    """Messages make agent 1's seed the team's before the state leaves zero, so nothing but luck could differ."""
    small = {"horizon": 30, "replicas": 3, "learner.heal": "message"}
    clean, unequal = coseed.run("desync", arms=["none", "independent"], engine="local", set=small)
    assert unequal.summary.disagreed == 3 and unequal.summary.digest == clean.summary.digest


def test_a_networks_beacon_leaves_a_team_in_step_alone_and_unheard_models_raise_no_alarm():
    study = network_study(platoon(delay=1), horizon=40)
    arm = run_one(study, {"learner.beacon": 1})
    assert arm.summary.digest == digest(study) and arm["beacons"].all()
    assert run_one(study, {"learner.messages": False}).summary.detected is None


TROUBLE = STATE | {"faults": EVERY_FAULT, "seeds.sampler": "stream", "diverge_at": 300}
TROUBLED = {
    "input": papers_study(TROUBLE | INPUT, horizon=120, replicas=3),
    "rig": merged(RIG, MESSAGE | {"faults": EVERY_FAULT, "horizon": 60}),
    "network": network_study(platoon(delay=1), STATE | MESSAGE | {"faults": EVERY_FAULT}, horizon=40),
}


@pytest.mark.parametrize("name", TROUBLED)
def test_engines_batches_packing_and_checkpoints_leave_the_bits(reused_actors, name):
    study = TROUBLED[name]
    arm = run_one(study)
    assert_same_results(run_one(study, {"runtime": {"engine": "ray", "batch": 1, "agents_per_actor": 2}}), arm)
    job, group, saved = job_of(study), LocalGroup(), None
    for _ in range(study["horizon"] // 10):
        group.start(job, saved)
        for _ in range(10):
            group.call(Lockstep.advance, 0)
        saved = unseal(group.call(Lockstep.save))
    result = decode(group.call(Lockstep.finish))[0]
    for key in ("hash", "detected_at", "disagreeing_steps", "beacon_bytes"):
        np.testing.assert_array_equal(result[key], arm[key])


class Idle(coseed.PlainAgent):
    def act(self, step, x1, x):
        return 0


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        (INPUT | {"learner.input": "inferred"}, "an inferred input carries nothing"),
        (INPUT | {"learner.beacon": 2}, "a beacon is a message"),
        (MESSAGE | {"agents": [{"agent": 2, "name": Idle}]}, "learner.heal: .* Idle is a whole agent"),
        ({"agents": [{"agent": 2, "name": Idle}]}, "seeds.mode: .* Idle is a whole agent"),
        (INPUT | {"agents": [{"agent": 2, "name": "recommended"}]}, "learner.heal: .*Recommended cannot take over"),
        (MESSAGE | {"agents": [{"agent": 2, "prior_std": 1}]}, "learner.heal: .*prior_std"),
    ],
)
def test_what_cannot_heal_is_refused(changes, reason):
    with pytest.raises(coseed.InputError, match=reason):
        run_one(STUDY, changes)
