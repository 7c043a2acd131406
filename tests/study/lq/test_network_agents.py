"""Users' own agents and learners on a network: what they are told, and when."""

import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.linalg import solve_discrete_are

import coseed
from coseed.runtime import Settings, run
from coseed.runtime.checkpoint import unseal
from coseed.runtime.engines.local import LocalGroup
from coseed.runtime.loop import Lockstep
from coseed.runtime.wire.codec import decode
from tests.lq_studies import digest, job_of, papers_study, run_one
from tests.networks import network_study, platoon

pytestmark = pytest.mark.filterwarnings("ignore:learner.messages")
A = np.array([[0.91, 0, 0, 0], [0.52, 0.83, 0, 0], [0, 0.54, 0.75, 0.1], [0, 0, 0, 0.67]])
B = np.diag([1.01, 1.02, 1.03, 1.04])
SYSTEM = {"A": A, "B": B, "states": [1] * 4, "inputs": [1] * 4, "unknown": [1, 3], "x0": [1, 2, 3, 4]}
SYSTEM |= {"links": [[1, 2, 1], [2, 3, 1], [4, 3, 0]], "input_limits": [-0.6, 0.6]}
SEES = {1: {1: 0}, 2: {1: 1, 2: 0}, 3: {1: 2, 2: 1, 3: 0, 4: 0}, 4: {4: 0}}
KINDS = ("drop", "delay", "restart", "skip", "reseed", "roundoff")


class Diary(coseed.PlainAgent):
    def __init__(self, briefing):
        self.briefing, self.steps, self.moves = briefing, [], []

    def learn(self, *move):
        self.moves.append(move)

    def act(self, step, x1, x):
        b = self.briefing
        self.steps.append((step, x1, x, {n: (b.seen_at(n), b.state(n), b.input(n)) for n in b.sees}))
        return -0.5 * x[: len(b.own.R)] + 0.1 * np.cos(step + b.agent)


def played(study):
    """The plant's trace of replica 1, and that replica's objects."""
    job, built = job_of(study | {"record": {"trace": [1]}}), []
    plant, agents = job.plant(), [factory() for factory in job.agents]
    while round := plant.observe():
        seen = {i: coseed.runtime.protocols.Observation(round.step, round.shared, own) for i, own in round.own.items()}
        plant.step({i: agents[i].act(observation) for i, observation in seen.items()})
    built = [getattr(agent, "agent", agent).agents[1] for agent in agents]
    return plant.result(), built


LOSSY = {"faults": [{"kind": kind, "agent": [2, 3], "rate": 0.2} for kind in ("drop", "delay")]}


@pytest.mark.parametrize("changes", [{}, LOSSY, {"learner.input": "inferred"}], ids=["plain", "lossy", "inferred"])
@pytest.mark.parametrize("is_star", [False, True], ids=["network", "star"])
def test_an_agent_gets_what_its_links_allow_when_they_allow_it(changes, is_star):
    star = {"A": np.diag(A.diagonal()), "unknown": [1], "links": None}
    study = network_study(SYSTEM | (star if is_star else {}), {"learner.name": Diary} | changes, horizon=25)
    arrays, agents = played(study)
    x, u = (np.vstack([np.zeros(4), arrays[name][0]]) for name in ("trace_x", "trace_u"))  # by step, with zeros at 0
    is_observed = "learner.input" not in changes
    for number, agent in enumerate(agents, 1):
        sees, is_lossy = {1: 0, number: 0} if is_star else SEES[number], changes is LOSSY and number in (2, 3)
        assert agent.briefing.sees == sees
        for step, x1, own, seen in agent.steps:
            arrived = seen[number][0]
            assert arrived == step or (is_lossy and arrived < step)
            assert (x1, own) == (seen[1][1] if 1 in sees else 0, seen[number][1])
            assert seen[number][2] == u[step - 1, number - 1]
            for n, (at, state, applied) in seen.items():
                assert (at, state) == (max(0, arrived - sees[n]), x[at, n - 1])
                if n != number:
                    assert applied == (u[max(0, at - (not sees[n])), n - 1] if is_observed else None)
        for step, before, applied, after in agent.moves:
            assert (before, applied, after) == (x[step, 0], u[step, 0] if is_observed else None, x[step + 1, 0])
        steps, whole = [move[0] for move in agent.moves], list(range(1, 25 - sees.get(1, 25)))
        assert 3 < len(steps) < len(whole) if is_lossy else steps == whole


def briefing_of(study, agent):
    return job_of(study).agents[agent - 1]().agents[0].briefing


def test_the_briefing_has_the_graph_the_known_blocks_and_each_prior():
    mean, std = np.arange(32.0).reshape(4, 8) / 50, 1 + np.arange(32.0).reshape(4, 8)
    prior = {"learner.name": Diary, "learner.prior_mean": mean, "learner.prior_std": std}
    briefing = briefing_of(network_study(SYSTEM, prior), 2)
    assert (briefing.unknown, briefing.links.tolist()) == ([1, 3], SYSTEM["links"])
    third, own = briefing.system(3), briefing.own
    assert (third.A, third.A1, third.local_gain, third.columns.tolist()) == (None, None, 0, [2, 6, 1, 3])
    assert (third.prior_mean == mean[2, third.columns]).all() and (third.prior_std == std[2, third.columns]).all()
    np.testing.assert_allclose(third.prior_cov, np.diag(std[2, third.columns] ** 2))
    assert (briefing.prior_mean == mean[0, [0, 4]]).all() and own.prior_mean is None
    assert (own.A, own.B, own.A1, briefing.coupling(2, 1), briefing.coupling(2, 4)) == (
        0.83,
        1.02,
        0.52,
        (0.52, 0),
        (0, 0),
    )
    P = solve_discrete_are(0.83, 1.02, 1, 1)
    assert own.local_gain == pytest.approx(-0.83 * 1.02 * P / (1 + 1.02**2 * P))
    whole = briefing.whole_system({1: [[0.91, 1.01]], 3: [[0.75, 1.03, 0.54, 0.1]]})
    np.testing.assert_array_equal(whole, [A, B, np.eye(4), np.eye(4)])
    for ask in (briefing.state, briefing.input, briefing.seen_at):
        with pytest.raises(LookupError, match="agent 2 does not see system 3"):
            ask(3)
    with pytest.raises(LookupError, match="system 3 is unknown"):
        briefing.coupling(3, 2)
    with pytest.raises(ValueError, match=r"each unknown system: \[1, 3\]"):
        briefing.whole_system([[0.9, 1]])


def test_a_star_answers_to_the_same_names():
    briefing = briefing_of(papers_study({"learner.name": Diary}), 3)
    assert (briefing.unknown, briefing.sees, briefing.links.tolist()) == ([1], {1: 0, 3: 0}, [[1, 2, 0], [1, 3, 0]])
    assert (briefing.system(1).prior_mean == briefing.prior_mean).all()
    assert (briefing.coupling(2, 1)[0] == briefing.system(2).A1).all()
    assert (briefing.whole_system({1: briefing.prior_mean})[0] == briefing.whole_system(briefing.prior_mean)[0]).all()
    with pytest.raises(LookupError, match="agent 3 does not see system 2"):
        briefing.state(2)


def test_nothing_that_an_agent_is_built_from_depends_on_a_hidden_row():
    log = np.random.default_rng(0).normal(size=(30, 9))

    def built_from(scale):
        hidden = np.array([scale, 1, scale, 1])[:, None]
        system = SYSTEM | {"A": hidden * A, "B": hidden * B, "offset": 0.1 * hidden[:, 0]}
        system |= {"disturbance": {"gain": 0.2 * hidden, "signal": np.sin(np.arange(60.0))}}
        data = log * np.append(np.tile([1, 1, scale, scale], 2), 1)
        study = network_study(system, {"learner.name": Diary, "learner.data": data})
        return study, pickle.dumps(job_of(study).agents[1])

    (study, first), (_, second) = built_from(1.0), built_from(0.9)
    assert first == second
    np.testing.assert_array_equal(briefing_of(study, 2).data[0].x[:, :2], log[:, :2])


class Mixer(coseed.BatchedAgent):
    """Every number that it is given leaves a trace in its input."""

    def __init__(self, briefing):
        self.briefing, self.memory, self.gain = briefing, np.zeros((briefing.replicas, 1)), np.ones(briefing.replicas)
        if (mean := briefing.own.prior_mean) is not None:
            self.model = np.full((briefing.replicas, *mean.shape), float(briefing.agent))

    def learn(self, step, x1, u1, next_x1, mask):
        self.memory[mask] = 0.5 * self.memory[mask] + (x1 + u1 - next_x1)[mask]

    def act(self, step, x1, x):
        b = self.briefing
        seen = sum(b.state(n) + b.input(n) + b.seen_at(n)[:, None] / 100 for n in b.sees)
        return -0.5 * x + 0.02 * (seen + self.memory + b.normals(1))

    def restart(self, mask):
        self.memory[mask] = 0


def test_batches_and_checkpoints_leave_the_bits_under_every_fault():
    faults = [{"kind": kind, "agent": [2, 3], "rate": 0.15} for kind in KINDS]
    study = network_study(SYSTEM, {"learner.name": Mixer, "faults": faults}, horizon=24)
    arm = run_one(study, {"runtime.batch": 1})
    assert arm.summary.disagreed is None
    job, group, saved = job_of(study), LocalGroup(), None
    for _ in range(8):
        group.start(job, saved)
        for _ in range(3):
            group.call(Lockstep.advance, 0)
        saved = unseal(group.call(Lockstep.save))
    np.testing.assert_array_equal(decode(group.call(Lockstep.finish))[0]["hash"], arm["hash"])


@pytest.mark.parametrize("kind", ["drop", "delay", "restart", "reseed", "roundoff"])
def test_a_fault_strikes_an_agent_that_does_not_see_system_1(kind):
    system = SYSTEM | {"unknown": [1, 4], "input_limits": None}
    faults = [{"kind": kind, "agent": 4, "rate": 0.5}]
    studies = (network_study(system, {"learner.name": Mixer, "faults": each}, horizon=12) for each in ([], faults))
    sound, struck = (run(job_of(study), Settings(engine="local")).result["hash"] for study in studies)
    assert (sound != struck).all()


def test_code_that_cannot_be_repeated_is_stopped():
    class Leaky(Mixer):
        def act(self, step, x1, x):
            return -0.1 * (x + x.mean())

    with pytest.raises(coseed.AgentError, match="Leaky"):
        run_one(network_study(SYSTEM, {"learner.name": Leaky}))


def test_an_own_owner_among_built_in_agents_sends_nothing_and_leaves_its_model():
    with pytest.warns(UserWarning, match="system 3 is unknown, .* a whole agent of your own sends none"):
        arm = run_one(network_study(SYSTEM, {"agents": [{"agent": 3, "name": Mixer}]}, horizon=200))
    assert (arm["model_messages"] == 0).all() and arm.summary.marks == [] and arm.summary.detected is None
    assert (arm["unknown_model"][:, 2:] == 3).all()
    np.testing.assert_allclose(arm["unknown_model"][:, :2], [[0.91, 1.01]] * 2, atol=0.4)


def test_an_owner_without_a_model_leaves_nan_and_the_audit_compares_no_whole_agents():
    study = network_study(SYSTEM, {"learner.name": Diary}, horizon=10)
    with pytest.warns(UserWarning, match="regret grows linearly"):
        assert np.isnan(run_one(study)["unknown_model"]).all()
    (arm,) = coseed.audit(study).arms
    assert (arm.parted, arm.compared) == (0, [])


def test_a_program_is_told_the_same(tmp_path):
    puppet = [sys.executable, str(Path(__file__).with_name("puppet.py"))]
    options = {"log": str(tmp_path / "log"), "start": "answer['seen'] = True"}
    changes = {"learner.name": Diary, "agents": [{"agent": 3, "command": puppet, "options": options}]}
    study = network_study(SYSTEM, changes | {"record.trace": [0]}, horizon=4, replicas=1)
    arrays, data, requests = run(job_of(study), Settings(engine="local")).result, (tmp_path / "log").read_bytes(), []
    while data:
        end = 4 + int.from_bytes(data[:4], "little")
        requests, data = [*requests, decode(data[4:end])], data[end:]
    start, last = requests[0], requests[4]
    assert dict(start["sees"]) == SEES[3] and np.array_equal(start["links"], SYSTEM["links"])
    assert [(each["system"], list(each["columns"])) for each in start["unknown"]] == [(1, [0, 4]), (3, [2, 6, 1, 3])]
    assert sorted({*start["whole"]["A"][:, 0]}) == [1, 3]
    for seen, at in zip(last["seen"], [2, 3, 4, 4], strict=True):
        assert (list(seen["steps"]), seen["x"]) == ([at], arrays["trace_x"][0, at - 1, seen["system"] - 1])
    assert last["seen"][0]["u"] == arrays["trace_u"][0, 1, 0]
    assert [move["step"] for move in last["moves"]] == [1]


class Sampling(coseed.Learner):
    def model(self, episode):
        return episode.sample()


class Fixed(coseed.Learner):
    def gain(self, episode):
        return [[0.4, -0.9]]


def test_a_learner_that_chooses_models_learns_every_system():
    study = network_study(platoon(delay=1), {"learner.name": Sampling, "runtime.agents_per_actor": 3}, horizon=400)
    arm = run_one(study)
    assert arm.summary.disagreed == 0 and np.median(abs(arm["unknown_model"] - arm["unknown_truth"])) < 0.03
    assert digest(study, {"runtime.agents_per_actor": 1}) == arm.summary.digest


@pytest.mark.filterwarnings("ignore:learner.prior_std")
def test_a_learner_whose_gain_is_far_from_its_models_plays_it_alone():
    class Timid(Fixed):
        def gain(self, episode):
            return 0.05 * np.array(super().gain(episode))

    own = np.hstack([np.kron(np.eye(3), np.ones((2, width))) for width in (2, 1)])  # so no parent is fed forward
    arm = run_one(
        network_study(platoon(delay=1), {"learner.name": Timid, "learner.prior_std": own, "record.trace": [0]})
    )
    x, u = arm["trace_x"][0, 5:], arm["trace_u"][0, 5:]
    np.testing.assert_allclose(u, x.reshape(-1, 3, 2) @ [0.02, -0.045], atol=1e-12)
