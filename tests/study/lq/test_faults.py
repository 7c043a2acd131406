"""Each fault is first seen where theory says, and each remedy does what it should."""

import numpy as np
import pytest

from coseed.errors import InputError
from coseed.numerics.keys import derive_keys
from coseed.runtime.faults import Fault, FaultInjector
from coseed.runtime.protocols import Observation
from tests.lq_studies import digest, job_of, papers_study, run_one

AT, HORIZON, REPLICAS = 150, 600, 6
STUDY = papers_study({"record.trace": list(range(REPLICAS))}, HORIZON, REPLICAS)
STREAM = {"seeds.sampler": "stream"}


def fault(kind, agent=2, **more):
    return {"faults": [{"kind": kind, "agent": agent, "at": AT} | more]}


def first_episode_from(arm, step):
    starts = arm["trace_episode_start"][:, :, 0]
    return np.array([row[row >= step][0] for row in starts])


@pytest.mark.parametrize("changes", [{}, STREAM, {"learner.input": "inferred"}, {"learner.beacon": 2}], ids=str)
def test_no_fault_no_disagreement(changes):
    arm = run_one(STUDY, changes)
    assert arm.summary["disagreed"] == 0
    for name in ("sample_distance", "gain_distance", "posterior_distance", "estimate_distance", "episodes_split_at"):
        assert not arm[name].any()
    assert (arm["estimation_error"][:, :, -1] < arm["estimation_error"][:, :, 0] / 4).all()


@pytest.mark.parametrize("agent", [1, 2, 3])
@pytest.mark.parametrize(
    ("kind", "changes"), [("skip", STREAM), ("reseed", {}), ("reseed", STREAM), ("roundoff", {})], ids=str
)
def test_a_fault_in_sampling_shows_at_the_next_episode(kind, changes, agent):
    clean, arm = run_one(STUDY, changes), run_one(STUDY, changes | fault(kind, agent))
    expected = first_episode_from(clean, AT)
    assert np.array_equal(arm["disagreed_at"], expected)
    assert (arm["at_fault"] == agent).all()
    for replica, step in enumerate(expected):
        assert np.array_equal(arm["trace_u"][replica, : step - 1], clean["trace_u"][replica, : step - 1])


def test_a_restart_shows_at_once_and_begins_with_the_prior():
    arm = run_one(STUDY, fault("restart", 3))
    assert (arm["disagreed_at"] == AT).all() and (arm["at_fault"] == 3).all()
    prior_error = np.linalg.norm(arm["theta"][0] - 1)
    np.testing.assert_allclose(arm["estimation_error"][:, 2, arm["steps"].tolist().index(AT)], prior_error)
    assert (arm["trace_episode_start"][:, AT - 1, 2] == AT).all()


def test_a_dropped_observation_shows_by_the_next_episode():
    expected, arm = first_episode_from(run_one(STUDY), AT), run_one(STUDY, fault("drop"))
    assert np.array_equal(arm["disagreed_at"], expected)
    assert (arm["at_fault"] == 2).all()


def test_unequal_priors_and_seed_groups_disagree_from_the_first_step():
    for changes in ({"agents": [{"agent": 3, "prior_mean": 0.9}]}, {"seeds.groups": [[1, 2], [3]]}):
        arm = run_one(STUDY, changes)
        assert (arm["disagreed_at"] == 1).all() and (arm["at_fault"] == 3).all()
        assert not arm["gain_distance"][:, 1].any()


def test_stream_stays_broken_after_one_skip_and_keyed_does_not():
    broken = run_one(STUDY, STREAM | fault("skip"))
    assert not broken["agreed_again_at"].any()
    assert np.array_equal(broken["disagreeing_steps"], HORIZON + 1 - broken["disagreed_at"])
    assert np.array_equal(broken["dissenting_steps"][:, :, -1], np.outer(broken["disagreeing_steps"], [0, 1, 0]))
    keyed = run_one(STUDY, fault("skip"))
    assert (keyed.summary["disagreed"], keyed.summary["digest"]) == (0, digest(STUDY))


def test_observed_input_keeps_posteriors_and_episodes_together_whatever_the_seeds():
    observed = run_one(STUDY, {"seeds.mode": "independent"})
    inferred = run_one(STUDY, {"seeds.mode": "independent", "learner.input": "inferred"})
    assert not observed["posterior_distance"].any() and not observed["episodes_split_at"].any()
    assert inferred["posterior_distance"][:, 1:, -1].all() and inferred["episodes_split_at"].all()


@pytest.mark.parametrize("kind", ["skip", "restart", "roundoff", "drop"])
def test_a_beacon_restores_agreement_for_good(kind):
    arm = run_one(STUDY, STREAM | fault(kind) | {"learner.beacon": 1})
    sent = first_episode_from(arm, AT)
    struck = arm["disagreed_at"] > 0
    assert struck.sum() >= REPLICAS - 1
    assert (arm["agreed_again_at"][struck] > sent[struck]).all()
    assert (arm["last_disagreed_at"] <= first_episode_from(arm, AT + 1)).all()
    assert not arm["estimate_distance"][:, :, -1].any()
    assert "beacon" in arm.summary["marks"][0]


@pytest.mark.parametrize("agent", [1, 2])
def test_a_beacon_between_different_learners_is_refused(agent):
    with pytest.raises(InputError, match=r"learner\.beacon: .*Recommended"):
        run_one(STUDY, {"learner.beacon": 1, "agents": [{"agent": agent, "name": "recommended"}]})


def test_beacons_and_traffic_are_counted():
    arm = run_one(STUDY, {"learner.beacon": 4})
    assert np.array_equal(arm["beacons"], arm["episodes"][:, 0, -1] // 4)
    assert (arm["beacon_bytes"] >= arm["beacons"] * 8 * (18 + 21 + 25)).all(), "a mean, a covariance and a gain"
    assert arm["bytes_sent"].tolist() == [24 * HORIZON, 8 * HORIZON, 8 * HORIZON]
    assert arm["bytes_received"].tolist() == [48 * HORIZON - 24, 56 * HORIZON - 24, 56 * HORIZON - 24]


@pytest.mark.parametrize("learner", [{"name": "centralized"}, {"input": "inferred"}, {}])
def test_the_traffic_is_what_the_plant_sends_and_is_sent(learner):
    study = papers_study({"learner": learner}, horizon=5, replicas=1)
    job = job_of(study)
    plant, agents = job.plant(), [build() for build in job.agents]
    received, sent = np.zeros((2, len(agents)), int)
    while (round := plant.observe()) is not None:
        answers = {}
        for index, agent in enumerate(agents):
            answers[index] = agent.act(Observation(round.step, round.shared, round.own[index], None))
            received[index] += sum(part.nbytes for part in (*round.shared, round.own[index]) if part is not None)
            sent[index] += answers[index][0].nbytes
        plant.step(answers)
    arm = run_one(study)
    assert (arm["bytes_received"].tolist(), arm["bytes_sent"].tolist()) == (received.tolist(), sent.tolist())
    assert arm.summary["traffic"]["bytes_sent"] == sent.mean()


def test_a_replica_that_has_diverged_has_no_more_traffic():
    arm = run_one(STUDY, {"diverge_at": 5})
    assert arm["diverged_at"].all()
    assert arm.summary["traffic"]["messages"] == pytest.approx(2 * arm["diverged_at"].mean())


def test_a_built_in_agent_converts_an_observation_of_whole_numbers():
    job = job_of(papers_study(replicas=1))
    x1, own = np.array([[3, -1, 2]]), np.array([[4]])
    whole, real = (job.agents[1]().act(Observation(1, (x1 * one, None, None), own * one, None))[0] for one in (1, 1.0))
    assert whole == real != 0


@pytest.mark.parametrize(
    ("changes", "unseen"),
    [
        (fault("drop", at=10, until=12), [9, 10, 11, 12]),
        (fault("delay", at=10, until=12, steps=5), []),
        (fault("delay", at=38, steps=5), [37, 38, 39]),
        (fault("delay", agent=1, at=10, until=25, steps=4) | {"learner.input": "inferred"}, []),
    ],
    ids=["drop", "delay", "delay past the end", "agent 1 recalls its own inputs"],
)
def test_an_agent_learns_only_from_moves_whose_both_ends_arrived(changes, unseen):
    arm = run_one(papers_study(changes | {"record.trace": [0]}, horizon=40, replicas=1))
    x, u = arm["trace_x"][0], arm["trace_u"][0]
    seen = np.array([t for t in range(1, 40) if t not in unseen])
    Z, X = np.hstack([x[seen - 1, :3], u[seen - 1, :3]]), x[seen, :3]
    mean = (1 + X.T @ Z) @ np.linalg.inv(np.eye(6) + Z.T @ Z)
    error = arm["estimation_error"][0, changes["faults"][0]["agent"] - 1, -1]
    assert error == pytest.approx(np.linalg.norm(mean - arm["theta"][0]), rel=1e-8)


class Listener:
    def __init__(self):
        self.heard, self.suffered = [], []

    def receive(self, observation, now):
        self.heard.append((now, observation.step))

    def decide(self, step, mask):
        return None

    def apply_fault(self, fault, mask, step):
        self.suffered.append(mask.copy())


def listen(kind, first, last, rate, size, replicas, steps):
    faulty = FaultInjector(Listener, [Fault(kind, first, last, rate, size, derive_keys(0, range(replicas), "test"))])
    for step in range(1, steps + 1):
        faulty.act(Observation(step, None, None))
    return faulty.agent


def test_a_late_observation_holds_up_those_behind_it():
    assert listen("delay", 2, 2, 1.0, 2, 1, 5).heard == [(1, 1), (4, 2), (4, 3), (4, 4), (5, 5)]


def test_a_rate_is_a_probability_for_each_step_and_replica():
    hits = np.array(listen("skip", 11, 110, 0.2, 0, 200, 200).suffered)
    assert hits.shape == (100, 200)
    assert hits.mean() == pytest.approx(0.2, abs=0.01)
    assert hits.mean(axis=0).min() > 0 and hits.mean(axis=1).max() < 0.35


def test_a_share_strikes_that_many_agents():
    changes = {"known.0.count": 8, "faults": [{"kind": "restart", "share": 0.3, "at": 20}]}
    arm = run_one(papers_study(changes, horizon=20, replicas=1))
    assert arm["dissenting_steps"][0, :, -1].sum() == 3


def test_the_size_of_another_kind_of_fault_is_not_passed_over_in_silence():
    with pytest.warns(UserWarning, match=r"^faults\.0\.steps: only a delay"):
        assert run_one(STUDY, fault("drop", at=10, steps=5)).summary["warnings"]
    assert not run_one(STUDY, fault("delay", at=10, steps=5)).summary["warnings"]
