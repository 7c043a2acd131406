"""Live runs on a clock that the tests control. tests/runtime/test_live.py has real processes."""

import sys
from typing import ClassVar

import numpy as np
import pytest

import coseed
from coseed.config.overrides import merged
from coseed.errors import AgentError, InputError, StuckError
from coseed.lq.live.report import live_tables
from tests.lq_studies import papers_study, run_one
from tests.study.lq.test_programs import PUPPET
from tests.virtual_time import DIE, HANG, PROMPT, in_place_of_ray

pytestmark = pytest.mark.usefixtures("blank_report")
LIVE = {"live.period": 1.0, "runtime.engine": "ray", "record.trace": [0]}
THIS = sys.modules[__name__]


def live_study(changes=None):
    return merged(papers_study(LIVE, horizon=40, replicas=1), changes or {})


def late_steps(arm, agent):
    return (np.flatnonzero(arm["late"][0, :, agent - 1]) + 1).tolist()


class Tank:
    """Its log outlives it, as a machine's history would. The noise is one that no seed governs."""

    log: ClassVar = []
    clock = None

    def __init__(self, fails_at=None, grows=0.5, takes=None):
        self._fails_at, self._grows, self._takes, self._x, self._steps = fails_at, grows, takes or {}, 1.0, 0
        self._note("built")

    def _note(self, what, u=None):
        THIS.Tank.log.append((what, THIS.Tank.clock.time, None if u is None else u.tolist()))
        if self._fails_at in (what, self._steps):
            self._fails_at = None
            raise OSError("the cable is loose")

    def reset(self, rng):
        self._note("reset")
        return [self._x, 0.0]

    def apply(self, u):
        self._note("apply", u)

    def step(self, u):
        self._steps += 1
        self._note("step", u)
        THIS.Tank.clock.time += self._takes.get(str(self._steps), 0)
        self._x = self._grows * self._x + u[0] + np.random.default_rng().normal()
        return [self._x, u[1]]

    def stop(self):
        self._note("stop")


class Counter(coseed.PlainAgent):
    """Answers with the number of its calls."""

    told: ClassVar = {}

    def __init__(self, briefing):
        self.briefing, self.calls = briefing, 0

    def act(self, step, x1, x):
        self.calls += 1
        if self.briefing.agent == 2:
            THIS.Counter.told[step] = None if self.briefing.applied is None else self.briefing.applied[0]
        return [self.calls]


class Unsaved(Counter):
    def state(self):
        return None

    def restore(self, state):
        raise NotImplementedError


class Failing(Counter):
    def act(self, step, x1, x):
        return [1 / float(x1[0]) / (5 - step)]  # which also fails on a plant at rest


def rig_study(changes=None):
    tables = {"kind": "lq", "horizon": 12, "replicas": 1, "unknown": {"A": 0.5, "B": 1}, "known": [{"A": 0, "B": 1}]}
    return merged(merged(tables | {"simulator": {"python": Tank}}, LIVE), changes or {})


@pytest.fixture
def virtual(monkeypatch):
    return in_place_of_ray(monkeypatch)


@pytest.fixture
def log(virtual):
    Tank.clock, Tank.log = virtual, []
    return Tank.log


def calls(log):
    return [what for what, *_ in log if what != "apply"]


def assert_replayed(results, **options):
    found = coseed.replay(results.path, **options)
    assert (found.matches, found.hash) == (True, found.stored_hash)


@pytest.mark.parametrize("changes", [{}, {"unknown.input_limits": [-2, 2]}], ids=["exact", "with a yardstick"])
def test_without_a_late_answer_a_live_run_is_the_lock_step_run(virtual, changes):
    study = live_study(changes | {"replicas": 2})
    live, plain = (
        run_one(study),
        run_one({key: study[key] for key in study.keys() - {"live"}}, {"runtime.engine": "local"}),
    )
    assert (live.summary.late, plain.summary.late) == (0, None)
    for name in plain.arrays.keys() - {"seconds", "processes"}:
        np.testing.assert_array_equal(live[name], plain[name], name)
    np.testing.assert_array_equal(live["latency"], np.full((2, 40, 3), PROMPT))


def test_the_plant_keeps_to_the_clock_whatever_its_steps_and_its_agents_take(virtual, log):
    virtual.script = {(2, 2): 2.5, (1, 9): DIE}
    arm = run_one(rig_study({"simulator.options.takes": {"1": 0.25, "5": 2.5}, "live.answer_within": 0.5}))
    times = {what: np.array([time for kind, time, _ in log if kind == what]) for what in ("reset", "apply", "step")}
    lags = np.zeros(12)
    lags[5:7] = 1.5, 0.5
    np.testing.assert_allclose(times["step"] - times["reset"], np.arange(1, 13) + lags, atol=1e-9)
    np.testing.assert_allclose(arm["lag"][0], lags, atol=1e-9)
    # An input is applied once all have answered, or at the cutoff. Nobody waits for an agent that is known to be lost.
    applied = (times["apply"] - times["reset"] - np.arange(12))[[0, 1, 2, 10]]
    np.testing.assert_allclose(applied, [PROMPT, 0.5, 0.5, PROMPT], atol=1e-9)
    assert [u for what, _, u in log if what == "apply"] == [u for what, _, u in log if what == "step"]


@pytest.mark.parametrize(
    ("keys", "inputs"),
    [
        ({}, [1, 2, 2, 2, 2, 4, 5]),
        ({"live.safe_input": [0, -1]}, [1, 2, -1, -1, -1, 4, 5]),
        ({"live.safe_input": -1, "live.hold": 2}, [1, 2, 2, 2, -1, 4, 5]),
        ({"known.0.input_limits": [0, 1.5]}, [1, 1.5, 1.5, 1.5, 1.5, 1.5, 1.5]),
    ],
)
def test_a_late_input_is_held_or_made_safe_and_its_agent_is_told_and_goes_on_from_the_newest(
    virtual, log, keys, inputs
):
    virtual.script = {(2, 3): 3.5}
    arm = run_one(rig_study(keys | {"learner.name": Counter, "horizon": 7}))
    assert [u for what, _, u in log if what == "apply"] == arm["trace_u"][0].tolist()
    assert arm["trace_u"][0, :, 1].tolist() == inputs
    assert [step for agent, step in virtual.sent if agent == 2] == [1, 2, 3, 6, 7]
    assert [Counter.told[step] for step in (1, 6, 7)] == [None, inputs[4], inputs[5]]
    assert (late_steps(arm, 1), late_steps(arm, 2), arm.summary.late) == ([], [3, 4, 5], 3)
    np.testing.assert_array_equal(arm["latency"][0, 1:6, 1], [PROMPT, 3.5, np.nan, np.nan, 0.5 + PROMPT])


@pytest.mark.parametrize("agent", [1, 2])
@pytest.mark.parametrize("fate", [DIE, HANG])
def test_a_lost_agent_comes_back_with_its_belief_and_the_team_never_disagrees(virtual, tmp_path, agent, fate):
    virtual.script = {(agent, 9): fate, (agent, 38): 2.5, (3 - agent, 1): 1.5}
    study = live_study({"runtime.deadline": 3, "runtime.checkpoint_every": 5})
    (arm,) = results = coseed.run(study, out=tmp_path / "run")
    away = list(range(9, 15 if fate == DIE else 19))
    assert (late_steps(arm, agent), late_steps(arm, 3 - agent)) == ([*away, 38, 39], [1])
    assert (arm.summary.restarts, arm.summary.disagreed, arm["forgot"].any()) == (1, 0, False)
    assert not arm["posterior_distance"].any()
    assert np.isfinite(arm["model"]).all()
    assert_replayed(results, agent=agent)


@pytest.mark.parametrize(("kind", "answer"), [(Counter, 5), (Unsaved, 2)])
def test_a_lost_agent_of_a_users_goes_on_from_what_could_be_saved_and_a_replay_leaves_the_rig_alone(
    virtual, log, tmp_path, kind, answer
):
    virtual.script = {(2, 4): DIE, (1, 12): 7.0}
    (arm,) = results = coseed.run(rig_study({"learner.name": kind}), out=tmp_path / "run")
    assert arm["trace_u"][0, :, 1].tolist() == [1, 2, 3, 3, 3, 3, 3, 3, 3, answer, answer + 1, answer + 2]
    assert log[-1][1] - log[1][1] == pytest.approx(12)  # it is stopped before the last answer is waited for
    assert_replayed(results, agent=2)
    assert calls(log) == ["built", "reset", *["step"] * 12, "stop"]


@pytest.mark.parametrize(
    "study",
    [
        live_study({"learner.heal": "input", "horizon": 120}),
        live_study({"learner.heal": "message", "faults": [{"kind": "delay", "agent": 2, "rate": 0.2}]}),
        live_study({"known.0.count": 2, "runtime.agents_per_actor": 2, "agents": [{"agent": 4, "name": Unsaved}]}),
        rig_study(
            {"simulator": None, "horizon": 40, "known.0": {"A": 0.5, "B": 1, "A1": 1, "count": 2, "parent": "previous"}}
        ),
    ],
    ids=["healing by input", "faults", "mixed process", "network"],
)
def test_a_replay_has_the_bits_of_a_run_with_answers_late_at_random(virtual, tmp_path, study):
    rng = np.random.default_rng(0)
    virtual.script = {(rng.integers(1, 3), rng.integers(1, 41)): rng.uniform(0.5, 4) for _ in range(8)} | {(2, 20): DIE}
    (arm,) = results = coseed.run(study, out=tmp_path / "run")
    assert arm.summary.late > 10
    assert not arm.summary.diverged
    assert_replayed(results)


def test_a_program_is_told_what_was_applied_and_is_started_again_if_it_crashes(virtual, log, tmp_path):
    deed = f"""
if request["step"] == 5 and not os.path.exists(flag := {str(tmp_path / "flag")!r}):
    open(flag, "w"), sys.exit(3)
if "applied" in request:
    answer["u"] = [[memoryview(request["applied"].data[-8:]).cast("d")[0] + 1]]
"""
    program = {"agent": 2, "command": PUPPET, "options": {"step": deed}}
    (arm,) = results = coseed.run(rig_study({"agents": [program]}), out=tmp_path / "run")
    assert arm["trace_u"][0, :, 1].tolist() == [0, 1, 2, 3, 3, 3, 3, 3, 3, 3, 4, 5]
    assert "exited with status 3" in virtual.losses[0]
    assert_replayed(results)


def test_a_rig_takes_each_step_once_and_is_never_tried_out_rehearsed_copied_or_resumed(virtual, log, tmp_path):
    arms = {"built in": {}, "own": {"learner.name": Counter}}
    results = coseed.run(rig_study({"replicas": 2, "arms": arms}), out=tmp_path / "run")
    assert calls(log) == ["built", "reset", *["step"] * 12, "stop"] * 4
    assert [arm.summary.yardstick for arm in results] == [None, None]
    log.clear()
    (tmp_path / "run/results.json").unlink()
    assert coseed.resume(tmp_path / "run").summary == results.summary
    (tmp_path / "run/arms/001.npz").write_bytes(b"damaged")
    with pytest.raises(InputError, match="arm 'own' is live, and its plant has moved on"):
        coseed.resume(tmp_path / "run")
    with pytest.raises(InputError, match="an audit runs without a clock"):
        coseed.audit(rig_study())
    assert not log


@pytest.mark.parametrize(
    ("changes", "steps", "message"),
    [
        ({"simulator.options.fails_at": "reset"}, 0, "while being built and reset"),
        ({"simulator.options.fails_at": "apply"}, 0, r"in apply\(\) at step 1"),
        ({"simulator.options.fails_at": 3}, 3, "at step 3"),
        ({"learner.name": Failing}, 4, "agent 1 failed at step 5"),
    ],
)
def test_a_rig_is_stopped_once_after_a_failure_and_the_run_cannot_be_resumed(log, tmp_path, changes, steps, message):
    with pytest.raises(AgentError, match=message):
        coseed.run(rig_study(changes), out=tmp_path / "run")
    with pytest.raises(InputError, match="is live"):
        coseed.resume(tmp_path / "run")
    with pytest.raises(InputError, match="never finished"):
        coseed.replay(tmp_path / "run")
    assert calls(log) == ["built", "reset", *["step"] * steps, "stop"]


@pytest.mark.filterwarnings("ignore:.*has not finished")
@pytest.mark.parametrize("replicas", [1, 2])
def test_a_rig_that_cannot_be_stopped_ends_the_run_but_its_record_is_kept(log, tmp_path, replicas):
    with pytest.raises(AgentError, match=r"(?s)may still be running.*the cable is loose"):
        coseed.run(rig_study({"simulator.options.fails_at": "stop", "replicas": replicas}), out=tmp_path)
    (arm,) = results = coseed.open_results(tmp_path)
    assert arm["trace_u"][0].tolist() == [u for what, _, u in log if what == "step"]
    assert np.array_equal(arm["applied_u"], arm["trace_u"])
    assert_replayed(results)
    assert calls(log) == ["built", "reset", *["step"] * 12, "stop"]


@pytest.mark.parametrize("fails", ["model", "rig"])
def test_resume_is_advised_only_where_it_can_go_on(virtual, tmp_path, fails):
    arms = {"rig": {"live.period": 1.0}, "model": {"runtime.engine": "local"}}
    arms[fails]["learner.name"] = Failing
    study = rig_study({"simulator": None, "live": None, "unknown.x0": 1, "arms": arms})
    with pytest.raises(AgentError):
        coseed.run(study, out=tmp_path)
    with pytest.warns(UserWarning, match="has not finished") as warned:
        coseed.open_results(tmp_path)
    with pytest.raises(InputError, match="already holds a run") as refused:
        coseed.run(study, out=tmp_path)
    for text in (warned[0].message, refused.value):
        assert ("coseed resume" in str(text)) == (fails == "model")


def test_extend_never_touches_a_rig(log, tmp_path):
    study = rig_study()
    rig = {key: study.pop(key) for key in ("live", "simulator", "runtime")}
    study |= {"runtime": {"engine": "local"}}
    _, live = coseed.run(study | {"arms": {"model": {}, "rig": rig}}, out=tmp_path)
    log.clear()
    for changes in ({"horizon": 20}, {"replicas": 2}, {"arms.second": rig}):
        with pytest.raises(InputError, match="is live, and a live plant cannot be taken back"):
            coseed.extend(tmp_path, set=changes)
    with pytest.raises(InputError, match="one arm runs a simulator live"):
        coseed.extend(tmp_path, study | {"arms": {"unclocked": {"simulator": rig["simulator"]}}})
    results = coseed.extend(tmp_path, arms=["model"], set={"horizon": 20})
    assert [(arm.name, arm.summary.steps) for arm in results] == [("model", 20), ("rig", 12)]
    assert results["rig"].summary.digest == live.summary.digest and not log


def test_a_live_run_shows_its_cost_as_it_goes_and_keeps_it_if_it_fails(virtual, tmp_path):
    study, shown = rig_study({"simulator": None, "unknown.x0": 1, "learner.name": Failing}), []
    with pytest.raises(AgentError):
        coseed.run(study, out=tmp_path / "run", watch=shown.append)
    with pytest.warns(UserWarning, match="not finished"):
        (kept,) = coseed.open_results(tmp_path / "run").missing
    (short,) = coseed.run(study, set={"horizon": 3})
    assert kept == shown[-1]
    assert (kept.step, kept.median) == (3, short[kept.measure][0, -1])


def test_a_rig_that_diverges_is_stopped_at_once_and_the_run_ends_early(virtual, log, tmp_path):
    study = rig_study({"simulator.options.grows": 1e3, "diverge_at": 1e5, "horizon": 60, "learner.name": Counter})
    (arm,) = results = coseed.run(study, out=tmp_path / "run")
    assert calls(log) == ["built", "reset", "step", "step", "stop"]
    assert (arm.summary.diverged, arm.summary.late) == (1, 0)
    assert arm.summary.seconds < 3
    assert_replayed(results)


def test_an_agent_that_is_never_in_time_ends_the_run(virtual, log):
    virtual.usual = 1.25
    with pytest.raises(StuckError, match=r"agent 1 has been too late for every step in 10 s.*raise live\.period"):
        run_one(rig_study({"runtime.deadline": 4, "horizon": 100}))
    assert calls(log) == ["built", "reset", *["step"] * 11, "stop"]


def test_the_report_has_each_agents_latency_and_misses(virtual):
    virtual.script = {(2, 5): 1.5}
    results = coseed.run(live_study({"known.0.count": 2, "runtime.agents_per_actor": 2}))
    (_, _, agents), (_, _, (plant,)) = live_tables(results)
    rows = [[" ".join(filter(None, row[key][:2])) for key in ("agent", "late", "median", "largest")] for row in agents]
    assert rows == [["1 to 2", "0 0%", "0.977", "0.977"], ["3 to 4", "1 2.5%", "0.977", "1,500"]]
    assert (plant["period"][0], results.arms[0].summary.late) == ("1,000", 2)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"runtime.engine": "local"}, "a slow agent would hold up a live plant"),
        ({"runtime.batch": 2}, "runtime.batch: a live plant runs one replica at a time"),
        ({"runtime.teams": 2}, "runtime.teams: a live plant runs one replica at a time"),
        ({"learner.input": "inferred"}, "nobody can infer"),
        ({"live.answer_within": 2}, "longer than the period"),
        ({"live.hold": 2}, "without safe_input"),
        ({"live.safe_input": [1, 2, 3]}, "it has 3 numbers, but the whole plant has 2 inputs"),
        ({"live.safe_input": 2, "known.0.input_limits": [0, 1]}, "input 2 would be 2, but its limits are 0 to 1"),
        ({"horizon": 10**9}, "live: the record of every step"),
        ({"arms": {"live": {}, "offline": {"live": None}}}, "another would run it without a clock"),
    ],
)
def test_what_has_no_meaning_is_refused_before_the_rig_is_touched(log, changes, message):
    with pytest.raises(InputError, match=message):
        coseed.run(rig_study(changes | {"record.trace": []}))
    assert not log


def test_a_switching_study_cannot_be_live():
    with pytest.raises(InputError, match="nothing runs in real time"):
        coseed.load("switching", {"live.period": 1})
