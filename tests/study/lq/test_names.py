"""The names of states and inputs, and the seconds of a step."""

import control
import numpy as np
import pytest

import coseed
from coseed.lq.names import names_of
from tests.lq_studies import digest, papers_study, run_one

A, B = [[0.9, 0.1], [0, 0.8]], [[0], [1]]


def study(**tables):
    return {"kind": "lq", "horizon": 3, "replicas": 1, "runtime": {"engine": "local"}} | tables


def test_each_system_has_its_names_or_numbered_ones():
    fleet = {"A": 0.5, "B": 1}
    known = [
        fleet | {"count": 0, "state_names": ["nobody"]},
        fleet | {"count": 2, "state_names": ["gap"]},
        fleet | {"state_names": ["wall"], "input_names": ["heat"]},
    ]
    arm = run_one(study(unknown={"A": A, "B": B, "input_names": ["heat"]}, known=known))
    assert [tuple(names_of(arm, system)) for system in (1, 2, 3, 4)] == [
        (["x1[0]", "x1[1]"], ["heat"]),
        (["gap (system 2)"], ["u2"]),
        (["gap (system 3)"], ["u3"]),
        (["wall"], ["heat (system 4)"]),
    ]
    assert np.isnan(arm.step_seconds)


def test_a_whole_system_s_names_are_shared_out():
    whole = {"A": -np.eye(3), "B": np.eye(3, 2), "states": [1, 2], "inputs": [1, 1], "state_names": ["a", "b", "c"]}
    arm = run_one(study(system=whole | {"sample_time": 0.25}))
    assert (names_of(arm).states, names_of(arm, 2).states, arm.step_seconds) == (["a"], ["b", "c"], 0.25)


def test_a_model_gives_its_names_and_its_sample_time_until_it_is_replaced():
    named = control.ss(A, B, np.eye(2), 0, dt=0.1, states=["level", "flow"], inputs=["valve"])
    loaded = coseed.load(study(unknown={"model": named}))
    arm = run_one(loaded)
    assert (*names_of(arm), arm.step_seconds) == (["level", "flow"], ["valve"], 0.1)
    spec = loaded.changed({"unknown.model": control.ss(A, B, np.eye(2), 0, dt=2)}).arms[0].spec
    assert (spec.unknown.state_names, spec.unknown.input_names, spec.period) == (None, None, 2)
    spec = loaded.changed({"unknown.input_names": ["pump"], "step_seconds": 6}).arms[0].spec
    assert (spec.unknown.input_names, spec.period) == (["pump"], 6)


def test_labelled_tables_give_their_names_and_may_not_be_contradicted(tmp_path):
    (tmp_path / "A.csv").write_text("level,flow\n0.9,0.1\n0,0.8\n")
    (tmp_path / "B.csv").write_text("valve\n0\n1\n")
    tables = study(unknown={"A": str(tmp_path / "A.csv"), "B": str(tmp_path / "B.csv")})
    unknown = coseed.load(tables).arms[0].spec.unknown
    assert (unknown.state_names, unknown.input_names) == (["level", "flow"], ["valve"])
    with pytest.raises(coseed.InputError, match=r"unknown\.state_names: .* another order"):
        coseed.load(tables, {"unknown.state_names": ["flow, l/s", "level, m"]})


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("unknown.state_names", ["a"], r"1 name, but \[unknown\] has 3 states"),
        ("known.1.input_names", ["a", "b"], "2 names, but each system of this table has 1 input"),
        ("unknown.input_names", ["a", "b", "a"], "'a' comes twice"),
        ("unknown.input_names", ["a", " ", "b"], "is empty"),
        ("unknown.state_names", "room", "valid list"),
        ("step_seconds", 0, "greater than 0"),
    ],
)
def test_bad_names_are_refused(key, value, message):
    with pytest.raises(coseed.InputError, match=f"^{key}: .*{message}"):
        coseed.solve(papers_study({key: value}))


def test_names_and_seconds_change_no_result():
    changes = {"step_seconds": 60, "unknown.state_names": ["a", "b", "c"]}
    assert digest(papers_study(changes, horizon=20)) == digest(papers_study(horizon=20))
