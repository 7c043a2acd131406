"""One digest, however a study is run."""

import json
import os
import pickle
import platform
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import coseed
from tests.lq_studies import digest, job_of, papers_study, run_one

EVERY_FAULT = [
    {"kind": "skip", "agent": 2, "rate": 0.02},
    {"kind": "reseed", "agent": 3, "at": 90},
    {"kind": "restart", "share": 0.25, "rate": 0.01},
    {"kind": "roundoff", "agent": 1, "at": 20},
    {"kind": "drop", "agent": [2, 3], "rate": 0.05},
    {"kind": "delay", "agent": 3, "rate": 0.1, "steps": 3},
]
FLEET = {"known": [{"random": {"states": 2}, "count": 20, "Q": 1e-3}, {"A": 0.9, "B": [1, 1], "A1": [1, 1, 0]}]}
TROUBLE = {"faults": EVERY_FAULT, "seeds.sampler": "stream", "learner.beacon": 3, "learner.input": "inferred"}
STUDIES = {
    "common": {},
    "independent": {"seeds.mode": "independent"},
    "faults": TROUBLE,
    "diverging": TROUBLE | {"diverge_at": 40, "unknown.draw": "prior"},
}
TIMINGS = ("seconds", "processes")


def assert_same_results(arm, other):
    assert arm.summary["digest"] == other.summary["digest"]
    assert arm.arrays.keys() == other.arrays.keys()
    for name in arm.arrays.keys() - TIMINGS:
        np.testing.assert_array_equal(arm[name], other[name], name)


@pytest.mark.parametrize("changes", STUDIES.values(), ids=STUDIES)
def test_engines_transports_and_batches(reused_actors, changes):
    study = papers_study(changes | {"record.trace": [1, 4]}, horizon=120, replicas=5)
    local = run_one(study)
    for runtime in [{"batch": 1}, {"engine": "ray", "batch": 2}, {"engine": "ray", "transport": "ray"}]:
        arm = run_one(study, {"runtime": runtime})
        assert_same_results(arm, local)
    assert (local.summary["processes"], arm.summary["processes"]) == (1, 4)


@pytest.mark.parametrize(
    "fleet",
    [
        FLEET,
        pytest.param({"known.0.count": 2, "known.1.count": 3}, marks=pytest.mark.slow),
        pytest.param({"known.0.count": 9}, marks=pytest.mark.slow),
    ],
    ids=str,
)
@pytest.mark.parametrize(
    "changes", [*STUDIES.values(), {"seeds.groups": [[1, 2, 5], [3, 4]]}], ids=[*STUDIES, "groups"]
)
def test_packing(changes, fleet):
    study = papers_study(changes | fleet, horizon=100, replicas=3)
    separate = run_one(study)
    for size in (4, 100):
        assert_same_results(run_one(study, {"runtime.agents_per_actor": size}), separate)


def test_packed_actors(reused_actors):
    study = papers_study(TROUBLE | FLEET, horizon=100, replicas=2)
    packed = run_one(study, {"runtime": {"engine": "ray", "agents_per_actor": 11}})
    assert_same_results(packed, run_one(study))
    assert packed.summary["processes"] == 3


def test_the_digest_follows_the_trajectory_and_nothing_else():
    study = papers_study()
    same = [{"learner.input": "inferred"}, {"record.disagreement": False}, {"learner.beacon": 1}, {}]
    other = [{}, {"seed": 1}, {"horizon": 301}, {"replicas": 5}, {"known.1.noise": 1 + 1e-15}]
    assert len({digest(study, changes) for changes in same}) == 1
    assert len({digest(study, changes) for changes in other}) == len(other)


class AgentElsewhere:
    """An agent in a child process that has its own environment."""

    LOOP = """
import pickle, sys
agent = pickle.load(sys.stdin.buffer)()
while sys.stdin.buffer.peek():
    pickle.dump(agent.act(pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
    sys.stdout.flush()
"""

    def __init__(self, factory, environment):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.child = subprocess.Popen([sys.executable, "-P", "-c", self.LOOP], env=environment, **pipes)
        pickle.dump(factory, self.child.stdin)

    def act(self, observation):
        pickle.dump(observation, self.child.stdin)
        self.child.stdin.flush()
        return pickle.load(self.child.stdout)


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 processors")
def test_another_cpu_gives_the_same_bits(tmp_path):
    """An old CPU's code for the whole run, set-up included, and then for one agent of a team.

    It is optimised less than this CPU's, which compiles sooner and makes the two differ in one more way.
    """
    old_cpu = {"NUMBA_OPT": "1", "NUMBA_CPU_NAME": "nehalem", "NUMBA_CPU_FEATURES": "", "OPENBLAS_CORETYPE": "Nehalem"}
    study = papers_study(TROUBLE | FLEET | {"unknown.noise": [[2, 1, 0], [1, 2, 0], [0, 0, 1]]}, 200, 3)
    script = "import coseed, json, sys; print(coseed.run(json.loads(sys.argv[1])).arms[0].summary['digest'])"
    command = [sys.executable, "-c", script, json.dumps(study)]
    environment = os.environ | old_cpu | {"NPY_DISABLE_CPU_FEATURES": "X86_V3 X86_V4 AVX512_ICL AVX512_SPR"}
    elsewhere = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert elsewhere.stdout.strip() == digest(study)

    job = job_of(study)
    odd = AgentElsewhere(job.agents[1], environment)
    agents = [job.agents[0], lambda: odd, *job.agents[2:]]
    mixed = coseed.runtime.run(replace(job, agents=agents), coseed.runtime.Settings(engine="local"))
    odd.child.communicate()
    assert np.array_equal(mixed.result["hash"], run_one(study)["hash"])


def test_the_local_engine_packs_by_default_and_ray_does_not():
    study = papers_study() | {"runtime": {}}
    assert len(job_of(study).agents) == 3
    study["runtime"]["engine"] = "local"
    assert len(job_of(study).agents) == 1
    assert_same_results(run_one(study), run_one(papers_study()))


class Idle(coseed.Learner):
    def gain(self, episode):
        return np.zeros((5, 5))


def test_only_a_large_local_study_without_users_code_takes_the_free_cores(monkeypatch):
    def processes(changes=None):
        arm = run_one(papers_study(horizon=30), changes)
        return len(arm["processes"]), arm.summary.digest

    monkeypatch.setattr("coseed.execution.prepare.free_cores", lambda: 2)
    count, alone = processes()
    assert count == 1
    monkeypatch.setattr("coseed.execution.prepare._TEAM_SECONDS", 1e-9)
    assert processes() == (2, alone) and processes({"runtime.teams": 1}) == (1, alone)
    assert processes({"learner.name": Idle})[0] == 1
