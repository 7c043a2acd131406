"""Replicas of stored runs, run again."""

import json
import shutil
import sys
from bdb import BdbQuit
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import coseed
from coseed.cli import app
from tests.lq_studies import network_study, papers_study

pytestmark = pytest.mark.usefixtures("blank_report")
FIXTURES = Path(__file__).parent / "format1"
FAULTS = [{"kind": "delay", "agent": 2, "rate": 0.2, "steps": 2}, {"kind": "restart", "agent": 3, "at": 9}]
CODE = """
import numpy as np
import coseed

STRENGTH = 0.5

class Mine(coseed.PlainAgent):
    def __init__(self, briefing, fails_at=0):
        self.rng, self.steps, self.fails_at = briefing.rng, [], fails_at

    def act(self, step, x1, x):
        assert step != self.fails_at
        self.steps.append(step)
        return -(STRENGTH if step > 10 else 0.5) * x + self.rng.normal(size=len(x))

class Rounding(coseed.BatchedAgent):
    def act(self, step, x1, x):
        return -x * (0.5 + 2.0**-50 * len(x))

class Hooked(coseed.Learner):
    def model(self, episode):
        return episode.sample()

class Driver:
    def act(self, state, rng):
        return int(rng.integers(3))

    def probabilities(self, state):
        return [1 / 3] * 3

class Rig:
    def reset(self, rng):
        self.rng, self.x = rng, np.zeros(1)
        return self.x

    def step(self, u):
        self.x = 0.9 * self.x + u + self.rng.normal(size=1)
        return self.x
"""


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """Runs a study, beside the module `replayed`, into the folder `out`."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "replayed.py").write_text(CODE)
    return lambda study: coseed.run(study, out="out").arms[0]


@pytest.fixture
def stops(monkeypatch):
    """The local variables at each `breakpoint()`, with a copy of the steps that a `Mine` has taken."""
    found = []

    def hook():
        names = dict(sys._getframe(1).f_locals)
        found.append(names | {"steps": list(getattr(names["self"], "steps", ()))})

    monkeypatch.setattr(sys, "breakpointhook", hook)
    return found


def small(changes):
    return papers_study({"runtime.batch": 2} | changes, 20, 4)


def command(*words):
    return CliRunner().invoke(app, ["replay", *map(str, words)])


def files():
    return {file: file.read_bytes() for file in Path("out").rglob("*") if file.is_file()}


@pytest.mark.filterwarnings("ignore:learner.messages")
@pytest.mark.parametrize(
    ("study", "agent", "name"),
    [
        (small({"faults": FAULTS, "learner.beacon": 2}), 2, "agent 2"),
        (small({"faults": FAULTS, "learner.heal": "input", "seeds.mode": "state"}), 2, "agent 2"),
        (small({"known.0.count": 6, "runtime.agents_per_actor": 4}), 6, "agents 5-8"),
        (small({"faults": FAULTS, "learner.name": "replayed:Mine"}), 3, "agent 3"),
        (network_study(1) | {"replicas": 4, "faults": FAULTS}, 2, "agent 2"),
        (
            small({}) | {"unknown": {"A": 0.9, "B": 1}, "known": [], "simulator": {"python": "replayed:Rig"}},
            1,
            "agent 1",
        ),
    ],
    ids=["faults", "healing", "packed", "plain", "network", "simulator"],
)
def test_a_replica_and_an_agent_alone_give_the_stored_bits(stored, study, agent, name):
    arm, before = stored(study), files()
    found = coseed.replay("out", replica=3, agent=agent)
    assert (found.matches, found.batch, found.agent, found.calls, found.strayed_at) == (True, 1, name, 20, None)
    assert int(found.hash, 16) == arm.hash[3] != arm.hash[0]
    assert files() == before


@pytest.mark.parametrize(("kind", "arm"), [("lq", "independent"), ("own", "common"), ("published", None)])
def test_the_released_versions_folders_are_replayed(kind, arm, monkeypatch):
    monkeypatch.chdir(FIXTURES)
    assert coseed.replay(f"{kind}-finished", arm=arm, replica=1, agent=2).matches
    arm = arm and "independent"
    assert [coseed.replay(f"{kind}-interrupted", arm=arm, replica=r).matches for r in (0, 1)] == [True, None]


def test_a_mended_learner_is_named(tmp_path):
    """This run is too short for the mended radii to matter, so its hashes are made to differ."""
    file = shutil.copytree(FIXTURES / "switching-finished", tmp_path / "run") / "arms/000.npz"
    with np.load(file) as arrays:
        changed = dict(arrays) | {"hash": arrays["hash"] + np.uint64(1)}
    np.savez(file, **changed)
    ended = command(tmp_path / "run")
    assert ended.exit_code == 1
    assert "differs from the stored run" in ended.stdout
    assert "its learner has been mended" in ended.stdout


def test_edited_code_is_named_only_if_it_matters(stored):
    steps = stored(small({"learner.name": "replayed:Mine"})).steps
    Path("replayed.py").write_text(CODE + "# a remark\n")
    assert (ended := command("out", "--replica", 2)).exit_code == 0
    assert "matches the stored run" in ended.stdout
    Path("replayed.py").write_text(CODE.replace("STRENGTH = 0.5", "STRENGTH = 0.4"))
    found = json.loads((ended := command("out", "--json")).stdout)
    assert (ended.exit_code, found["matches"], found["differs_by"]) == (1, False, steps[steps > 10][0])
    assert found["causes"] == [f"{Path('replayed.py').absolute()} has been edited since the run"]

    Path("replayed.py").write_text(CODE.replace("self.rng.normal", "np.random.normal"))
    found = coseed.replay("out", agent=2)
    assert found.strayed_at == 1
    assert "np.random" in found.causes[1]


def test_only_replay_imports_the_code(stored):
    stored(small({"learner.name": "replayed:Mine"}))
    Path("replayed.py").write_text(CODE + "open('imported', 'w').close()")
    assert coseed.open_results("out").arms[0].hash.all()
    assert not Path("imported").exists()
    assert coseed.replay("out").matches
    assert Path("imported").exists()


def test_code_that_rounds_by_the_batch_is_replayed_in_its_batch(stored):
    stored(small({"learner.name": "replayed:Rounding"}))
    found = coseed.replay("out", replica=3, agent=1)
    assert (found.matches, found.batch) == (True, 2)


def test_the_debugger_opens_once_at_the_users_method(stored, stops):
    stored(small({"learner.name": "replayed:Mine", "record.trace": [1]}))
    assert coseed.replay("out", replica=1, agent=1, stop_at=7).matches
    (stop,) = stops
    assert (stop["method"].__name__, stop["steps"], stop["args"][0]) == ("act", [1, 2, 3, 4, 5, 6], 7)
    np.testing.assert_array_equal(stop["args"][1], coseed.open_results("out").arms[0].trace_x[0, 6, :3])


def test_the_debugger_opens_in_a_step_that_calls_no_hook_and_in_a_built_in_agent(stored, stops):
    arm = stored(small({"agents": [{"agent": 1, "name": "replayed:Hooked"}], "record.trace": [0]}))
    starts = arm.trace_episode_start[0, :, 0]
    quiet = int(np.flatnonzero(starts != np.arange(1, 21))[0]) + 1
    for agent, step in ((1, int(starts[-1])), (1, quiet), (2, 5)):
        assert coseed.replay("out", agent=agent, stop_at=step).matches
    assert [stops[0]["args"][0].step, *(stop["observation"].step for stop in stops[1:])] == [starts[-1], quiet, 5]


def test_a_switching_studys_driver_is_run_alone_and_stopped(stored, stops):
    agents = [{"name": "machine", "policy": "machine"}, {"name": "mine", "policy": "replayed:Driver"}]
    study = {"kind": "switching", "episodes": 6, "replicas": 2, "teams": [{"agents": agents}]}
    study |= {"environment": {"name": "lane", "horizon": 4}, "learner": {"name": "alone", "agent": "mine"}}
    stored(study | {"runtime": {"engine": "local"}})
    found = coseed.replay("out", replica=1, agent=3, stop_at=0)
    assert (found.matches, found.agent) == (True, "driver 'mine' of team 0")
    assert [type(stop["self"]).__name__ for stop in stops] == ["Driver"]
    with pytest.raises(coseed.InputError, match="is not called"):
        coseed.replay("out", agent=2, stop_at=0)


def test_a_run_that_failed_can_be_debugged(stored, stops, monkeypatch):
    with pytest.raises(coseed.AgentError):
        stored(small({"agents": [{"agent": 2, "name": "replayed:Mine", "options": {"fails_at": 12}}]}))
    ended = command("out", "--agent", 2, "--stop-at", 12)
    assert (ended.exit_code, [len(stop["steps"]) for stop in stops]) == (1, [11])
    assert "agent 2 failed at step 12" in ended.stderr

    def leave():
        raise BdbQuit

    monkeypatch.setattr(sys, "breakpointhook", leave)
    assert "the debugger was quit" in command("out", "--agent", 2, "--stop-at", 3).stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "2 arms to choose from"),
        ("--arm comon", "Did you mean 'common'"),
        ("--arm common --replica 2", "no replica 2"),
        ("--arm common --replica -1", "no replica -1"),
        ("--arm common --agent 4", "from 1 to 3"),
        ("--arm common --agent 0", "no agent 0"),
        ("--arm common --stop-at 3", "--agent"),
        ("--arm common --agent 1 --stop-at 41", "no step 41"),
    ],
)
def test_bad_input_is_refused(words, message):
    ended = command(FIXTURES / "lq-finished", *words.split())
    assert (ended.exit_code, ended.stdout) == (2, "")
    assert message in ended.stderr


def test_an_edited_study_is_refused(tmp_path):
    study = shutil.copytree(FIXTURES / "lq-finished", tmp_path / "run") / "study.json"
    study.write_text(study.read_text().replace('"horizon": 40', '"horizon": 30'))
    with pytest.raises(coseed.InputError, match="was changed after the run began"):
        coseed.replay(study.parent, arm="common")
