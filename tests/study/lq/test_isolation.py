"""Everything that an agent's process is built from and sent is captured, and searched for secrets."""

import os
import pickle
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import coseed
from coseed.numerics.keys import derive_keys
from coseed.runtime.user_code.shipping import ship
from coseed.runtime.wire.codec import decode, encode
from tests.lq_studies import job_of, random_system, run_one, study_of
from tests.networks import case, network_study

SEED = 0x5EED_1234_5678
SYSTEM = random_system(0, [(2, 2), (2, 1), (1, 1)], "all")
TRUTH = np.hstack([SYSTEM.A[:2, :2], SYSTEM.B[:2, :2]])
STUDY = study_of(SYSTEM, horizon=40, replicas=2) | {"seed": SEED, "record": {"trace": [0, 1]}}


class Tapped:
    """Writes down all that reaches an agent, in the agent's own process."""

    def __init__(self, factory, path):
        self.agent, self.path = factory(), Path(path)
        self.path.with_suffix(".pid").write_text(str(os.getpid()))
        self.heard = []

    def act(self, observation):
        self.heard.append((observation.step, observation.shared, observation.own, observation.mask))
        self.path.write_bytes(encode(self.heard))
        return self.agent.act(observation)


def found_in(data, values):
    return [value for value in np.ravel(values) if value and value.tobytes() in data]


def with_changes(changes):
    return coseed.load(STUDY, changes)


@pytest.mark.parametrize("mode", ["observed", "inferred"])
def test_agents_hear_their_information_set_and_nothing_else(reused_actors, tmp_path, mode):
    job = job_of(with_changes({"learner.input": mode, "seeds.mode": "independent"}))
    taps = [partial(Tapped, factory, tmp_path / str(n)) for n, factory in enumerate(job.agents)]
    outcome = coseed.runtime.run(replace(job, agents=taps))
    x, u = outcome.result["trace_x"], outcome.result["trace_u"]

    pids = {(tmp_path / f"{n}.pid").read_text() for n in range(3)}
    everybody = {process.rpartition(":")[2] for process in outcome.processes}
    assert (len(pids), len(everybody)) == (3, 4)
    assert pids < everybody
    assert str(os.getpid()) not in everybody
    for n in range(3):
        expected = [
            (
                t + 1,
                (x[:, t, :2], u[:, t - 1, :2] if t and mode == "observed" else None, None),
                x[:, t, SYSTEM.xs[n]] if n else None,
                None,
            )
            for t in range(40)
        ]
        np.testing.assert_equal(decode((tmp_path / str(n)).read_bytes()), expected)


def test_agents_are_built_without_secrets():
    faults = [{"kind": "drop", "agent": 2, "rate": 0.1}]
    job = job_of(with_changes({"seeds.mode": "independent", "faults": faults, "known.1.x0": 0.123}))
    keys = [derive_keys(SEED, range(2), "sampler", n) for n in (1, 2, 3)]
    noise_keys = derive_keys(SEED, range(2), "noise")
    plant = ship(job.plant)
    assert found_in(plant, TRUTH) and found_in(plant, noise_keys), "the search finds what is there"
    for n, factory in enumerate(job.agents):
        data = ship(factory)
        assert len(found_in(data, keys[n])) == 4
        for secret in (TRUTH, noise_keys, keys[:n], keys[n + 1 :], 0.123):
            assert found_in(data, secret) == []
        assert SEED.to_bytes(6, "little") not in data and str(SEED).encode() not in data


@pytest.mark.parametrize("fleet", [{}, {"known.0.count": 30, "cost": {"Q": 1, "R": 1}}], ids=["dense", "reduced"])
def test_what_agents_are_built_from_does_not_depend_on_the_truth(fleet):
    jobs = [job_of(with_changes(fleet | {"unknown.A": scale * TRUTH[:, :2]})) for scale in (1, 0.5)]
    assert pickle.dumps(jobs[0].agents) == pickle.dumps(jobs[1].agents)


@pytest.mark.parametrize("changes", [{"learner.support": "oracle"}, {"learner.name": "optimal"}], ids=str)
def test_the_exceptions_are_told_the_truth_and_marked(changes):
    assert len(found_in(ship(job_of(with_changes(changes)).agents[1]), TRUTH)) == TRUTH.size
    assert "true plant" in run_one(STUDY, changes).summary["marks"][0]
    assert run_one(STUDY).summary["marks"] == []


def test_system_3s_noise_does_not_reach_agent_2():
    before, after = run_one(STUDY)["trace_u"], run_one(STUDY, {"known.1.noise": 9})["trace_u"]
    assert np.array_equal(before[:, :, :3], after[:, :, :3])
    assert (before[:, 1:, 3] != after[:, 1:, 3]).all()


def test_on_the_local_engine_no_message_is_a_view_of_the_plants_state():
    plant = job_of(STUDY).plant()
    round = plant.observe()
    assert [array.base for array in (round.shared[0], round.own[1], round.own[2])] == [None] * 3


NETWORK = network_study(case("diamond"), {"seed": SEED, "record.trace": [0, 1]}, horizon=20)
DELAYS = [{0: 0}, {0: 0, 1: 0}, {0: 1, 2: 0}, {0: 1, 1: 1, 2: 0, 3: 0}]  # by which each agent sees the systems


@pytest.mark.filterwarnings("ignore:learner.messages")
def test_on_a_network_agents_hear_what_their_links_allow_when_they_allow_it(reused_actors, tmp_path):
    job = job_of(NETWORK)
    taps = [partial(Tapped, factory, tmp_path / str(n)) for n, factory in enumerate(job.agents)]
    result = coseed.runtime.run(replace(job, agents=taps)).result
    padded = (np.pad(result[name], ((0, 0), (1, 0), (0, 0))) for name in ("trace_x", "trace_u"))  # from step 0
    x, u = (
        np.split(M, np.cumsum(NETWORK["system"][key]), axis=2)
        for M, key in zip(padded, ("states", "inputs"), strict=True)
    )
    for n, delays in enumerate(DELAYS):
        senders = set()
        for step, shared, (row, messages), _ in decode((tmp_path / str(n)).read_bytes()):
            states = [x[j][:, step - delay] for j, delay in delays.items()]
            np.testing.assert_equal((shared, row), (None, np.hstack(states + [u[j][:, step - 1] for j in delays])))
            senders |= {message[0] for message in messages}
        assert senders == {0, 1, 2, 3} - delays.keys()


@pytest.mark.filterwarnings("ignore:learner.messages")
def test_a_networks_agents_are_built_without_its_hidden_rows():
    A, B = (np.array(NETWORK["system"][key]) for key in "AB")
    changed = {"system.A": np.vstack([A[:3], 0.9 * A[3:]]), "system.B": np.vstack([2 * B[:3], B[3:]])}
    jobs = [
        job_of(coseed.load(NETWORK, {"system.offset": [size] * 6} | change)) for size, change in ((1, {}), (2, changed))
    ]
    assert pickle.dumps(jobs[0].agents) == pickle.dumps(jobs[1].agents)
