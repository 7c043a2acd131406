"""What users do with the objects that they are handed."""

import copy
import inspect
import json
import pickle
import re
from html.parser import HTMLParser
from pathlib import Path
from typing import get_type_hints

import numpy as np
import pandas as pd
import pytest
import yaml

import coseed
from coseed.attrdict import AttrDict
from tests.lq_studies import papers_study
from tests.switching_logs import COLUMNS
from tests.virtual_time import in_place_of_ray

MARKUP = "<script>alert('&')</script>"
ARMS = {"traced": {"record.trace": [0]}, MARKUP: {"seeds.mode": "independent"}, "one": {"learner.name": "centralized"}}


class Rig:
    def reset(self, rng):
        return np.ones(5)

    def step(self, u):
        return u / 10


@pytest.fixture(scope="module")
def results():
    return coseed.run(papers_study({"arms": ARMS}, horizon=30, replicas=6))


@pytest.fixture(scope="module")
def switched():
    return coseed.run("switching", engine="local", set={"episodes": 3, "replicas": 1}, arms=["human"])


@pytest.fixture(scope="module")
def solutions():
    return coseed.solve("ts-marl"), coseed.solve("switching")


@pytest.fixture(scope="module")
def handed_out(results, switched, solutions):
    return [*solutions, results.summary, switched.summary, results.compare(MARKUP, "traced"), results.study]


def parts(value):
    """Every AttrDict within a value."""
    if isinstance(value, AttrDict):
        yield value
    for part in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from parts(part)


def described(kind):
    """The names under Attributes, in the docstrings of a class and its bases."""
    sections = (inspect.cleandoc(each.__doc__).partition("Attributes\n---")[2] for each in kind.__mro__)
    lines = (line for section in sections for line in re.findall(r"^(\w.*)\n    \S", section, re.MULTILINE))
    return {name for line in lines for name in line.partition(" : ")[0].split(", ")}


class Shown(HTMLParser):
    def __init__(self, value):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(value._repr_html_())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts.append(data)


def test_keys_are_attributes_at_every_depth(results, handed_out):
    for part in parts(handed_out):
        assert all(getattr(part, key) is part[key] for key in part) and set(part) <= set(dir(part))
    arm = results[MARKUP]
    assert arm.summary.excess.median == pytest.approx(np.median(arm.excess[:, -1]))
    assert (arm.summary.disagreement.at_fault[0].agent, arm.spec.seeds.mode) == (2, "independent")
    with pytest.raises(AttributeError, match=r"no key 'medain'.* median,"):
        _ = arm.summary.excess.medain


@pytest.mark.filterwarnings("ignore:learner.messages")
def test_every_key_and_array_is_declared_and_described(results, switched, handed_out, monkeypatch):
    """The reference is generated from these."""
    open_ended = {"AttrDict", "StoredSpec", "Comparison"}  # these have the keys of their family
    occasional = {"StoredStudy": {"data", "mended", "outdated", "newer"}}
    occasional["StoredArm"] = {"firsts", "kept", "earlier", "format"}
    occasional["SwitchingSolution"] = {"log", "without_fees"}
    occasional["TeamSolution"] = {"changes", "interval", "alone_intervals", "drives_in", "more_data"}
    log = pd.DataFrame([(1, 0, "dock", "auto", "go", 1, "dock")], columns=COLUMNS)
    logged = coseed.solve({"kind": "switching", "environment": {"log": log}, "teams": [{"agents": [{"name": "auto"}]}]})
    assert "log" in logged
    for part in parts([*handed_out, coseed.solve("platoon"), logged]):
        declared = set(get_type_hints(kind := type(part)))
        assert declared == described(kind), kind
        assert set(part) <= declared or kind.__name__ in open_ended, kind
        assert declared - set(part) <= occasional.get(kind.__name__, set()), kind
    unknown = {"A": 0.5, "B": 1, "setpoint": 1, "input_limits": [-5, 5]}
    tables = {"unknown": unknown, "known": [], "changes": [{"at": 2, "B": 2}], "learner": {"name": "centralized"}}
    tables["arms"] = {"centralized": {}, "recommended": {"learner.name": "recommended"}}
    operated = coseed.run(papers_study({"record.trace": [0]}, horizon=3) | tables)
    healed = coseed.run(papers_study({"learner.heal": "input"}, horizon=3))
    network = coseed.run("platoon", engine="local", set={"horizon": 3, "replicas": 1})
    with monkeypatch.context() as patch:
        in_place_of_ray(patch)
        rig = {"live.period": 1, "runtime.engine": "ray", "simulator.python": Rig}
        live = coseed.run(papers_study(rig, horizon=3, replicas=1))
    for arms in ([results["traced"], *operated, *healed, *network, *live], *([arm] for arm in switched)):
        found = {name for arm in arms for name in arm.arrays}
        assert found == described(type(arms[0])) - {"name", "variant", "sweep", "spec", "summary", "warnings"}


def test_they_serve_wherever_a_dict_does(handed_out):
    for value in handed_out:
        plain = json.loads(json.dumps(value, allow_nan=False))
        assert value == plain == yaml.safe_load(yaml.safe_dump(value.to_dict())) and repr(value) == repr(plain)
        assert value | {"mine": 1} == {**plain, "mine": 1} and {"mine": 1} | value == {"mine": 1, **plain}
        pd.testing.assert_frame_equal(pd.json_normalize(value), pd.json_normalize(plain))
        for again in (pickle.loads(pickle.dumps(value)), copy.copy(value), copy.deepcopy(value)):
            assert again == plain and list(map(type, parts(again))) == list(map(type, parts(value)))


def test_summaries_make_frames_and_gains_make_arrays(results, solutions):
    assert list(pd.DataFrame(results.summary["arms"])["name"]) == list(ARMS)
    medians = pd.json_normalize(arm.summary for arm in results)["excess.median"]
    assert list(medians) == [arm.summary.excess.median for arm in results]
    assert np.array(solutions[0]["K"]).shape == np.array(solutions[0].K).shape == (5, 5)


def test_a_spec_can_be_changed_and_run_again(results):
    spec = copy.deepcopy(results["traced"].spec)
    spec.seeds.mode = "independent"
    assert spec["seeds"]["mode"] == "independent"
    assert coseed.run(spec).arms[0].summary.digest == results[MARKUP].summary.digest


def test_a_users_class_gets_plain_options_from_a_stored_spec():
    class Fussy(coseed.PlainAgent):
        def __init__(self, briefing, table):
            assert type(table) is dict and type(table["rows"][0]) is dict

        def act(self, step, x1, x):
            return np.zeros(1)

    learner = {"name": Fussy, "options": {"table": {"rows": [{"items": 1}]}}}
    study = {"kind": "lq", "horizon": 3, "replicas": 1, "unknown": {"A": 0.5, "B": 1}, "learner": learner}
    (arm,) = coseed.run(study, engine="local")
    assert coseed.run(arm.spec, set={"learner.name": Fussy}).arms[0].summary.digest == arm.summary.digest


def test_arrays_are_attributes(results):
    arm = results["traced"]
    assert arm.trace_x is arm["trace_x"] and {*arm.arrays, "summary"} <= set(dir(arm))
    assert not hasattr(results["one"], "trace_x") and "trace_x" not in dir(results["one"])


def test_results_survive_pickling_from_memory_and_from_a_folder(results):
    for original in (results, coseed.open_results(Path(__file__).parent / "format1" / "lq-finished")):
        for again in (pickle.loads(pickle.dumps(original)), copy.deepcopy(original)):
            assert again.summary == original.summary
            np.testing.assert_array_equal(again.arms[1].regret, original.arms[1].regret)


def test_the_repr_is_short(results):
    assert repr(results) == "<Results of 'study': 3 arms, 6 replicas of 30 steps>"
    assert repr(results.arms[0]) == "<ArmResult 'traced'>"


def test_a_notebook_shows_tables_in_which_names_stay_text(results):
    for value in (results, results[MARKUP], results.summary, results.compare(MARKUP, "traced"), results.study):
        shown = Shown(value)
        assert "table" in shown.tags and "script" not in shown.tags and MARKUP in shown.texts
    assert Shown(AttrDict({MARKUP: [MARKUP]})).texts == [MARKUP, f"[{MARKUP}]"]
    texts = Shown(results).texts
    assert {"median excess", results.summary.comparisons[0].verdict, "one (1)"} <= set(texts)
    assert f"(1) {results['one'].summary.marks[0]}" in texts


def test_a_notebook_shows_solutions_old_folders_and_only_the_start_of_long_lists(solutions):
    assert "0.669114" in Shown(solutions[0]).texts and "pre" in Shown(solutions[0]).tags
    assert "machine" in Shown(solutions[1]).texts
    assert "worst regret" in Shown(coseed.open_results(Path(__file__).parent / "format1" / "switching-finished")).texts
    assert len(AttrDict(costs=[0.5] * 10**5, arms=[{"name": "a"}] * 10**4)._repr_html_()) < 10_000
