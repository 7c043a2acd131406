"""Each study here has one planted mistake, which the audit must name with its step and its line."""

import json
import random
import re
import time
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from typer.testing import CliRunner

import coseed
from coseed.cli import app
from coseed.cli.debugging import audit_text
from tests.lq_studies import network_study, papers_study, run_one

AT = 7
STREAM = {"seeds.sampler": "stream"}


class Filter:
    def __init__(self):
        self.level = np.zeros(2)


class Plain(coseed.PlainAgent):
    """It has private attributes that differ before any mistake does, and a gain that is renewed in every fifth step."""

    def __init__(self, briefing, mistake=None, weight=1.0):
        self.rng, self.mistake, self.is_odd, self.weight = briefing.rng, mistake, briefing.agent == 2, weight
        self.history, self.total, self.filter, self.gain = [], 0.0, Filter(), np.zeros(1)
        if mistake == "built":
            self.filter.level[0] = briefing.agent % 2  # built
        self.briefing, self.private = briefing, np.random.default_rng(briefing.agent)  # private

    def learn(self, step, x1, u1, next_x1):
        self.filter.level += self.weight * x1[:2]

    def act(self, step, x1, x):
        self.history.append(x)
        self.total += x.sum()
        mistake = self.mistake if step == AT and self.is_odd else None
        if mistake == "stray":
            self.rng.standard_normal()  # stray
        elif mistake == "library":
            stats.uniform.rvs(random_state=self.rng)  # library
        elif mistake == "leak":
            self.filter.level[1] += x[0]  # leak
        elif mistake == "unseeded":
            self.filter.level[1] += random.random()  # unseeded
        elif mistake == "clock":
            self.filter.level[1] += time.perf_counter() % 1  # clock
        elif self.mistake == "private" and step == AT:
            self.filter.level[1] += self.private.random()  # private draw
        if step % 5 == 0:
            self.gain = np.array([self.filter.level.sum()])  # gain
        noise = 0 if mistake == "missing" else self.rng.standard_normal(1 + (mistake == "size"))[0]  # shared
        return -0.3 * x + 0.1 * noise - 1e-3 * self.total


class Batched(coseed.BatchedAgent):
    def __init__(self, briefing, mistake=None):
        self.briefing, self.mistake, self.gain = briefing, mistake, np.zeros(briefing.replicas)

    def act(self, step, x1, x):
        if step == AT and self.briefing.agent == 3:
            if self.mistake == "stray":
                self.briefing.normals(2)  # batched stray
            elif self.mistake == "mixed":
                self.gain += x1[:, 0] - x1[:, 0].mean()
        return -0.3 * x + 0.1 * self.briefing.normals(1)


class Hooked(coseed.Learner):
    def __init__(self, knowledge, mistake=None):
        super().__init__(knowledge)
        self.keep("scale", 1.0)
        self.mistake = mistake if 1 in knowledge.group.systems else None

    def model(self, episode):
        mistake = self.mistake if episode.step >= AT else None
        if mistake == "stray":
            episode.sample()  # hook stray
        elif mistake == "note":
            episode.notes["scale"] *= 0.99  # note
        model = episode.sample() * episode.notes["scale"] + 1e-3 * episode.rng.random()
        if self.mistake:
            episode.rng.random()  # it is never used
        return model

    def gain(self, episode):
        return episode.gain * (1.01 if self.mistake == "gain" and episode.step >= AT else 1)  # gain hook


class Gainless(coseed.PlainAgent):
    def act(self, step, x1, x):
        return -0.3 * x


def study(kind, mistake=None, changes=None):
    options = {"mistake": mistake} if mistake else {}
    return papers_study({"learner.name": kind, "learner.options": options} | (changes or {}), 20, 3)


def audit(*args):
    (arm,) = coseed.audit(study(*args)).arms
    return arm


def fault(kind, agent=2, at=AT):
    return {"kind": kind, "agent": agent, "at": at}


def remark(line):
    """That at the end of the line of this file which the audit points at."""
    assert Path(line.file) == Path(__file__)
    assert Path(__file__).read_text().splitlines()[line.number - 1].strip() == line.code
    return line.code.rpartition("# ")[2]


@pytest.mark.parametrize("kind", [Plain, Batched, Hooked, "recommended"])
def test_without_a_mistake_nobody_parts(kind):
    arm = audit(kind, None, {"faults": [fault("skip")]})
    assert (arm.replicas, arm.parted, arm.parting) == (3, 0, None)
    assert arm.compared == (["gain"] if kind is Hooked else ["gain", "draws"])


@pytest.mark.parametrize("changes", [{}, STREAM], ids=["keyed", "stream"])
@pytest.mark.parametrize(("mistake", "call"), [("stray", "rng.standard_normal"), ("library", "rng.uniform")])
def test_a_stray_draw_is_found_with_its_line_and_the_counts(mistake, call, changes):
    arm = audit(Plain, mistake, changes)
    found, draw = arm.parting, arm.parting.draw
    assert (arm.parted, found.step, found.agent, found.other, found.cause) == (3, AT, "agent 2", "agent 1", "draw")
    assert (draw.step, draw.number, draw.agent.call) == (AT, 1, call)
    assert (remark(draw.agent.line), remark(draw.other.line)) == (mistake, "shared")
    assert found.draw_counts == {"agent 1": AT, "agent 2": AT + 1, "agent 3": AT}


def test_a_missing_draw_is_found_at_its_own_step_in_a_stream():
    found = audit(Plain, "missing", STREAM).parting
    assert (found.step, found.cause, found.draw.step, found.draw.agent) == (AT + 1, "draw", AT, None)
    assert remark(found.draw.other.line) == "shared"


def test_a_draw_of_another_size_is_found():
    found = audit(Plain, "size").parting
    assert (found.step, remark(found.draw.agent.line)) == (AT, "shared")
    assert "unequal amounts" in found.explanation


def test_a_batched_agents_stray_draw_is_found():
    found = audit(Batched, "stray").parting
    assert (found.step, found.agent, found.cause, remark(found.draw.agent.line)) == (
        AT,
        "agent 3",
        "draw",
        "batched stray",
    )


@pytest.mark.parametrize(("mistake", "step", "parts_at", "entry"), [("leak", AT, 10, 1), ("built", 0, 5, 0)])
def test_the_number_that_leads_to_the_gain_is_told_from_private_ones(mistake, step, parts_at, entry):
    found = audit(Plain, mistake, {"faults": [fault("skip", at=3)]}).parting
    assert (found.step, found.cause, found.draw, found.observation) == (parts_at, "number", None, None)
    assert [(each.name, each.step, remark(each.line)) for each in found.numbers[:2]] == [
        (f"self.filter.level[{entry}]", step, mistake),
        ("self.gain[0]", parts_at, "gain"),
    ]
    assert not any("history" in each.name or "total" in each.name for each in found.numbers)
    assert [(each.kind, each.matters) for each in found.strikes] == [("skip", False)]


@pytest.mark.parametrize("changes", [{}, STREAM], ids=["keyed", "stream"])
def test_a_learners_stray_draw_note_and_gain_are_found(changes):
    arm = run_one(study(Hooked, "stray", changes))
    stray, note, gain = (audit(Hooked, mistake, changes).parting for mistake in ("stray", "note", "gain"))
    assert {(each.step, each.replica) for each in (stray, note, gain)} == {
        (arm.disagreed_at.min(), arm.disagreed_at.argmin())
    }
    assert (stray.cause, remark(stray.draw.agent.line)) == ("draw", "hook stray")
    assert (note.cause, note.numbers[0].name, remark(note.numbers[0].line)) == (
        "number",
        "episode.notes['scale']",
        "note",
    )
    assert (note.numbers[0].agent, note.numbers[0].other) == ("0.99", "1.0")
    assert (gain.cause, [remark(each.line) for each in gain.numbers]) == ("number", ["gain hook"])


@pytest.mark.parametrize("kind", [Plain, "ts-marl"])
@pytest.mark.parametrize("guilty", ["reseed", "restart", "roundoff", "drop"])
def test_the_fault_that_matters_is_named_and_the_recorder_agrees(kind, guilty):
    changes = {"faults": [fault("skip", 3, 2), fault(guilty, 3) | ({"ulps": 2**20} if guilty == "roundoff" else {})]}
    arm, run = audit(kind, None, changes), run_one(study(kind, None, changes))
    found = arm.parting
    assert (arm.parted, found.step, found.agent) == (run.summary.disagreed, run.disagreed_at.min(), "agent 3")
    assert (found.cause, [(each.fault, each.first) for each in found.strikes if each.matters]) == ("fault", [(1, AT)])
    if guilty == "drop":
        assert (found.observation.step, found.observation.agent, found.observation.other) == (AT, "6", "7")


@pytest.mark.parametrize(
    ("kind", "changes", "cause"),
    [
        (Plain, {"seeds.groups": [[3]]}, "seeds"),
        (Hooked, {"seeds.groups": [[3]]}, "seeds"),
        (Plain, {"agents": [{"agent": 3, "options": {"weight": 2.0}}]}, "settings"),
        ("ts-marl", {"agents": [{"agent": 3, "prior_mean": 0.9}]}, "settings"),
        (Hooked, {"seeds.mode": "state", "learner.heal": "input", "faults": [fault("restart", 3)]}, "fault"),
        (Gainless, {"faults": [fault("delay", 3)]}, "fault"),
    ],
)
def test_a_cause_in_the_study_file_is_named(kind, changes, cause):
    found = audit(kind, None, changes).parting
    assert (found.agent, found.cause) == ("agent 3", cause)


def test_code_that_cannot_be_repeated_is_explained():
    found = audit(Plain, "unseeded").parting
    number = next(n for n, line in enumerate(Path(__file__).read_text().splitlines(), 1) if line.endswith("# unseeded"))
    assert found.cause == "unseeded"
    assert f"agent 2 used random at {__file__}:{number} at step {AT}" in found.explanation
    assert audit(Batched, "mixed").parting.cause == "unrepeatable"


@pytest.mark.parametrize(("mistake", "cause"), [("clock", "unrepeatable"), ("unseeded", "unseeded")])
def test_private_numbers_are_not_blamed_for_code_that_cannot_be_repeated(mistake, cause):
    found = audit(Plain, mistake).parting
    assert (found.cause, [remark(each.line) for each in found.numbers]) == (cause, [mistake, "gain"])


def test_a_private_generator_that_reaches_the_gain_is_found():
    found = audit(Plain, "private").parting
    assert [remark(each.line) for each in found.numbers] == ["private draw", "gain", "private"]


def test_a_long_list_of_numbers_is_cut_before_the_gain():
    found = coseed.audit(study("recommended", None, {"faults": [fault("restart")]}))
    *_, cut, last = audit_text(found).splitlines()
    assert f"and {len(found.arms[0].parting.numbers) - 5} more" in cut and f"step {AT}: gain[0, 0]" in last


def test_packed_agents_count_for_all_that_they_stand_for():
    changes = {"known.0.count": 4, "runtime.agents_per_actor": 9, "faults": [fault("reseed", 1)]}
    found = audit("ts-marl", None, changes).parting
    assert (found.agent, found.other, found.cause) == ("agent 1", "agents 2-6", "fault")


@pytest.mark.filterwarnings("ignore:learner.messages")
@pytest.mark.parametrize("delay", [0, 1])
def test_a_network_is_audited_by_each_learners_own_steps(delay):
    chain = network_study(delay) | {"learner": {"name": Hooked}}
    assert coseed.audit(chain).arms[0].parted == 0
    found = coseed.audit(chain, set={"faults": [fault("restart", 3)]}).arms[0].parting
    assert (found.agent, found.cause) == ("agent 3", "fault")
    (arm,) = coseed.audit(chain, set={"agents": [{"agent": 3, "name": Hooked, "prior_mean": 0.3}]}).arms
    assert (arm.parting.agent, arm.parting.cause) == ("agent 3", "settings")


def test_the_command_prints_the_findings(monkeypatch):
    def command(*words):
        return CliRunner().invoke(app, ["audit", *words])

    small = ["ts-marl", "--set", "horizon=20", "--replica", "4"]
    ended = command(*small)
    assert ended.exit_code == 0
    assert "Arm 'common': nobody parted in 1 replica." in ended.stdout
    assert "In replica 4 at step 1, agent 2 held another gain than agent 1.\nCause: [seeds]" in ended.stdout
    printed = json.loads(command(*small, "--arm", "independent", "--json").stdout)
    assert printed == coseed.audit("ts-marl", arms=["independent"], replica=4, set={"horizon": 20})
    monkeypatch.chdir(Path(__file__).parent)
    text = audit_text(coseed.audit(study(Plain, "stray")))
    assert re.search(r"\n  agent 2: rng.standard_normal\n    test_audit.py:\d+: self.rng.standard_normal\(\)", text)
    assert "\n  7 by agent 1, agent 3\n  8 by agent 2" in text
    for words, message in ((["switching"], "nothing to audit"), (["ts-marl", "--replica", "50"], "no replica 50")):
        assert (ended := command(*words)).exit_code == 2
        assert message in ended.stderr
