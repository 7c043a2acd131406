"""An extended run against one that was so large from the start."""

import shutil

import numpy as np
import pytest

import coseed
from coseed import InputError
from coseed.runtime.loop import Lockstep
from coseed.storage.manifest import Manifest
from tests.lq_studies import papers_study
from tests.networks import network_study, platoon
from tests.study.test_format1 import FIXTURES
from tests.study.test_resume import digests, interrupt

NETWORK_NOTE = "ignore:learner.messages"
pytestmark = [pytest.mark.usefixtures("blank_report"), pytest.mark.filterwarnings("error:arm .* again", NETWORK_NOTE)]
TWO_ARMS = {"arms": {"common": {}, "independent": {"seeds": {"mode": "independent"}}}}
STAR = papers_study({"runtime.batch": 2, "record.trace": [1]}, horizon=20, replicas=3)
SWITCHING = {"episodes": 20, "replicas": 3, "environment.horizon": 4, "runtime.engine": "local", "runtime.batch": 2}
LIMITED = {
    "learner.name": "recommended",
    "unknown.input_limits": [-2, 2],
    "faults": [{"kind": "delay", "agent": 2, "rate": 0.3, "steps": 3}],
}
STUDIES = {
    "star": lambda: coseed.load(STAR),
    "limited": lambda: coseed.load(STAR, LIMITED),
    "network": lambda: coseed.load(network_study(platoon(delay=1), {"runtime.batch": 2}, horizon=20, replicas=3)),
    "switching": lambda: coseed.load("switching", SWITCHING).select(["psrl-mc"]),
}


@pytest.fixture
def taken(monkeypatch):
    """The steps that each batch has taken, as a range."""
    spans, advance = {}, Lockstep.advance

    def counting(loop, seconds):
        first = spans[loop].start if loop in spans else loop._step
        step, is_over = advance(loop, seconds)
        spans[loop] = range(first, step)
        return step, is_over

    monkeypatch.setattr(Lockstep, "advance", counting)
    return spans


def assert_same(results, expected):
    assert [arm.name for arm in results] == [arm.name for arm in expected]
    assert digests(results) == digests(expected)
    assert results.summary.comparisons == expected.summary.comparisons
    for ours, theirs in zip(results, expected, strict=True):
        assert set(ours.arrays) == set(theirs.arrays)
        for name in set(ours.arrays) - {"seconds", "processes", "kept_episodes", "kept_states", "kept_controllers"}:
            np.testing.assert_array_equal(ours[name], theirs[name], name)


@pytest.mark.parametrize("name", STUDIES)
def test_more_replicas_and_then_more_steps_repeat_no_work(name, tmp_path, taken):
    study = STUDIES[name]()
    length, end = study.family.length_key, 20 - (name == "switching")  # episodes count from 0
    coseed.run(study, out=tmp_path)
    taken.clear()
    wider = coseed.extend(tmp_path, set={"replicas": 5})
    assert list(taken.values()) == [range(end)]
    assert_same(wider, coseed.run(study, set={"replicas": 5}))
    taken.clear()
    coseed.extend(tmp_path, set={length: 33, "replicas": 6})
    assert list(taken.values()) == [range(end, end + 13)] * 3 + [range(end + 13)]
    assert_same(coseed.open_results(tmp_path), coseed.run(study, set={length: 33, "replicas": 6}))
    assert coseed.replay(tmp_path, replica=4).matches


def test_curves_that_were_recorded_at_other_steps_are_right(tmp_path):
    coseed.run(STAR, out=tmp_path, set={"horizon": 700})
    (longer,), (whole,) = coseed.extend(tmp_path, set={"horizon": 1500}), coseed.run(STAR, set={"horizon": 1500})
    assert longer.summary.digest == whole.summary.digest
    np.testing.assert_array_equal(longer["trace_cost"], whole["trace_cost"])
    np.testing.assert_allclose(longer["cost"][1], whole["trace_cost"][0, longer.steps - 1], rtol=1e-12)


def test_the_default_switcher_takes_again_only_the_episodes_of_its_last_plan(tmp_path, taken):
    study = coseed.load("switching", SWITCHING | {"episodes": 60, "replicas": 2}).select(["ucrl2-mc"])
    coseed.run(study, out=tmp_path)
    taken.clear()
    longer = coseed.extend(tmp_path, set={"episodes": 90})
    (span,) = taken.values()
    assert span.start >= 50
    assert digests(longer) == digests(coseed.run(study, set={"episodes": 90}))


@pytest.mark.parametrize(
    ("first", "more"),
    [
        ({}, {"set": {"arms.independent.seeds.mode": "independent"}}),
        (TWO_ARMS, {"arms": ["independent"]}),
        ({}, {"study": STAR | TWO_ARMS}),
    ],
    ids=["set", "left out", "study"],
)
def test_a_new_arm_is_run_alone_and_compared_with_the_old(first, more, tmp_path, taken):
    coseed.run(STAR | {"arms": {"common": {}}} | first, out=tmp_path, arms=["common"])
    taken.clear()
    results = coseed.extend(tmp_path, **more)
    assert len(taken) == 2  # its two batches
    assert_same(results, coseed.run(STAR | TWO_ARMS))


def test_a_sweep_gains_a_value(tmp_path):
    study = STAR | TWO_ARMS | {"sweep": {"seed": [0]}}
    coseed.run(study, out=tmp_path)
    results, whole = (
        call(at, set={"sweep.seed": [0, 5]}) for call, at in [(coseed.extend, tmp_path), (coseed.run, study)]
    )
    assert {arm.name: arm.summary.digest for arm in results} == {arm.name: arm.summary.digest for arm in whole}
    assert sorted(results.summary.comparisons, key=str) == sorted(whole.summary.comparisons, key=str)


class Hasty(coseed.PlainAgent):
    def __init__(self, briefing):
        self.briefing = briefing

    def act(self, step, x1, x):
        return np.full(self.briefing.m, step / self.briefing.horizon)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"learner.name": Hasty}, "has read the horizon"),
        ({"unknown.disturbance": {"gain": 1, "signal": np.arange(40.0)}}, "wider range"),
    ],
)
def test_an_arm_whose_past_depends_on_its_horizon_is_run_again(changes, cause, tmp_path):
    study = coseed.load({"kind": "lq", "horizon": 12, "replicas": 2, "unknown": {"A": 0.5, "B": 1}}, changes)
    coseed.run(study, out=tmp_path, engine="local")
    with pytest.warns(UserWarning, match=f"is run again from its start.*{cause}"):
        longer = coseed.extend(tmp_path, set={"horizon": 30})
    assert digests(longer) == digests(coseed.run(study, set={"horizon": 30}, engine="local"))


def test_lost_and_damaged_states_are_worked_out_again(tmp_path, caplog):
    coseed.run(STAR, out=tmp_path)
    (tmp_path / "states/000-0.checkpoint").unlink()
    (tmp_path / "states/000-2.checkpoint").write_bytes(b"damaged")
    with pytest.warns(UserWarning, match="has batches that are run again"):
        assert_same(coseed.extend(tmp_path, set={"horizon": 30}), coseed.run(STAR, set={"horizon": 30}))
    assert "damaged" in caplog.text


@pytest.mark.filterwarnings("ignore:.*has not finished")
@pytest.mark.parametrize("larger", [{"replicas": 7}, {"horizon": 30, "replicas": 4}], ids=["replicas", "steps"])
def test_an_extension_that_stops_after_any_change_to_the_folder_loses_nothing(larger, tmp_path, monkeypatch, taken):
    folder, moments = tmp_path / "run", []
    before, whole = coseed.run(STAR, out=folder).arms[0]["cost"], coseed.run(STAR, set=larger)

    def copying(method):
        def then_copy(*arguments):
            method(*arguments)
            moments.append((shutil.copytree(folder, tmp_path / str(len(moments))), len(taken)))

        return then_copy

    taken.clear()
    with monkeypatch.context() as patch:
        patch.setattr(Manifest, "_add", copying(Manifest._add))  # just before a file appears
        patch.setattr(Manifest, "remove", copying(Manifest.remove))
        coseed.extend(folder, set=larger)
    batches = len(taken)
    assert len(moments) > 8
    for copy, begun in moments:
        (arm,) = coseed.open_results(copy)
        np.testing.assert_array_equal(arm["cost"][:3, :20], before)
        taken.clear()
        assert digests(coseed.extend(copy, set=larger)) == digests(whole)
        assert len(taken) <= batches - begun + 1


@pytest.mark.filterwarnings("ignore:since the run began")
def test_a_folder_of_format_1_gains_replicas_arms_and_steps(tmp_path, taken):
    folder, size = shutil.copytree(FIXTURES / "lq-finished", tmp_path / "run"), {"replicas": 3, "horizon": 40}
    old = (folder / "arms/001.npz").read_bytes()
    with pytest.raises(InputError, match="Give the study"):
        coseed.extend(folder, arms=["independent-observed"])
    coseed.extend(folder, "ts-marl", arms=["independent-observed"], set=size)
    assert (folder / "arms/001.npz").read_bytes() == old
    with pytest.warns(UserWarning, match="an earlier version of coseed ran it"):
        wider = coseed.extend(folder, set=size)
    assert digests(wider) == digests(coseed.run("ts-marl", engine="local", set=size))
    taken.clear()
    longer = coseed.extend(folder, set={"horizon": 50})
    assert set(taken.values()) == {range(40, 50)}
    assert digests(longer) == digests(coseed.run("ts-marl", engine="local", set=size | {"horizon": 50}))


@pytest.mark.filterwarnings("ignore:since the run began")
def test_an_arm_of_a_learner_that_has_been_mended_does_not_grow(tmp_path):
    folder = shutil.copytree(FIXTURES / "switching-finished", tmp_path / "run")
    with pytest.raises(InputError, match="its learner has been mended"):
        coseed.extend(folder, set={"replicas": 3})


def test_any_other_change_is_refused_and_leaves_the_folder_as_it_was(tmp_path):
    def contents():
        return {file: file.read_bytes() for file in (tmp_path / "run").rglob("*") if file.is_file()}

    coseed.run(STAR | TWO_ARMS, out=tmp_path / "run")
    before = contents()
    for options, message in [
        ({}, "nothing is asked for"),
        ({"set": {"replicas": 2}}, "replicas: arm 'common' has 3 already"),
        ({"set": {"replicas": 9, "seed": 7}}, "seed: arm 'common' was run with another value"),
        ({"set": {"replicas": 9, "runtime.batch": 3}}, "runtime.batch: arm"),
        ({"set": {"known.0.R": 7}}, r"known\.0\.R: arm"),
        ({"set": {"sweep.seed": [0, 1]}}, "sweep: the new arms"),
        ({"set": {"arms.common.learner.name": "optimal"}}, "learner.name: arm 'common'"),
        ({"set": {"replicas": 9}, "address": "no port"}, "runtime.address"),
        ({"arms": ["comon"]}, "comon"),
        ({"study": "switching"}, "kind: the run is of the kind 'lq'"),
    ]:
        with pytest.raises(InputError, match=message):
            coseed.extend(tmp_path / "run", **options)
    assert contents() == before
    with pytest.raises(InputError, match="coseed resume` first"):
        coseed.extend(interrupt(STAR, tmp_path / "half", 0.5), set={"replicas": 9})
