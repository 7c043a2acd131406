"""Arms, sweeps and `--set`, and the refusal of bad studies."""

import tomllib
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import coseed
from coseed.config.overrides import parse_assignment
from coseed.presets import preset_text, presets
from tests.lq_studies import job_of, papers_study


@pytest.mark.parametrize("name", presets())
def test_every_preset_loads(name):
    assert coseed.load(name).name == name


def test_the_leaderboards_plants_are_those_of_the_presets():
    arms = tomllib.loads(preset_text("leaderboard"))["arms"]
    assert len(arms) == 11
    for name, plant in arms.items():
        assert plant == {key: tomllib.loads(preset_text(name))[key] for key in ("unknown", "known")}


def test_a_change_to_the_runtime_alone_is_validated_and_leaves_the_plant_as_it_is():
    study = coseed.load("ts-marl", {"runtime.batch": 7})
    for before, after in zip(study.arms, coseed.load(study, {"runtime.engine": "local"}).arms, strict=True):
        assert (before.spec.runtime.engine, after.spec.runtime.engine, after.spec.runtime.batch) == ("ray", "local", 7)
        assert after.spec.unknown is before.spec.unknown
    with pytest.raises(coseed.InputError, match=r"^runtime\.address: only the ray engine"):
        coseed.load(study, {"runtime.engine": "local", "runtime.address": "localhost:1"})


def test_arms_are_crossed_with_the_sweep():
    arms = {"a": {}, "b": {"seeds": {"mode": "independent"}, "horizon": 5}}
    sweep = {"horizon": [10, 20], "known": {"1": {"A": [0.5, [[0.6]]]}}}
    study = coseed.load(papers_study() | {"arms": arms, "sweep": sweep})
    assert [arm.name for arm in study.arms[:2]] == ["a horizon=10 known.1.A=0.5", "a horizon=10 known.1.A=#2"]
    found = [(arm.spec.seeds.mode, arm.spec.horizon, arm.spec.known[1].A.item()) for arm in study.arms]
    assert found == [(mode, T, A) for mode in (None, "independent") for T in (10, 20) for A in (0.5, 0.6)]
    assert {arm.spec.known[0].A.item() for arm in study.arms} == {1.01}
    assert len(study.select(["b"]).arms) == 4


def test_an_arm_adds_to_the_learners_options_or_clears_them():
    arms = {"more": {"learner.options.b": 2}, "none": {"learner.options": {}}}
    study = coseed.load(papers_study({"learner.options.a": 1}) | {"arms": arms})
    assert [arm.spec.learner.options for arm in study.arms] == [{"a": 1, "b": 2}, {}]


def test_set_changes_the_study_below_its_arms_and_pins_a_swept_key():
    changes = {"learner.input": "observed", "horizon": 7, "arms.common.seed": 3, "sweep.learner.delta": [0.98]}
    arms = coseed.load("ts-marl", changes).arms
    assert [(arm.spec.learner.input, arm.spec.seed) for arm in arms] == [
        ("observed", 3),
        ("inferred", 0),
        ("observed", 0),
    ]
    assert {(arm.spec.horizon, arm.spec.learner.delta) for arm in arms} == {(7, 0.98)}
    (arm,) = coseed.load(papers_study() | {"sweep": {"horizon": [1, 2]}}, {"horizon": 9}).arms
    assert (arm.name, arm.spec.horizon) == ("default", 9)


@pytest.mark.parametrize(
    ("text", "value"), [("k=1_000", 1000), ("k=1e-3", 1e-3), ("k=ray", "ray"), ('k="a=b"', "a=b"), ("k = [[1]]", [[1]])]
)
def test_a_value_is_toml_or_text(text, value):
    assert parse_assignment(text) == ("k", value)


UNSTABILIZABLE = {"known": [], "learner.prior_mean": 0, "unknown": {"A": 1.01 * np.eye(2), "B": [[1], [1]], "Q": 1}}
REFUSALS = [
    ({"horizn": 5}, r"^horizn: unknown key\. Did you mean 'horizon'"),
    ({"known.1.a1": 0}, r"^known\.1\.a1: unknown key\. Did you mean 'A1'"),
    ({"kind": "lqr"}, r"^kind: .*Did you mean 'lq'"),
    ({"horizon": 0}, r"^horizon: 0 is not allowed\. It should be greater than or equal to 1"),
    ({"horizon": 10**12}, r"^horizon: .* less than or equal to"),
    ({"replicas": True}, r"^replicas: "),
    ({"diverge_at": 1e300}, r"^diverge_at: .* less than or equal to 1e\+100\.$"),
    ({"seeds.mode": "same"}, r"^seeds\.mode: 'same' is not allowed\. It should be 'common'"),
    ({"seeds": 3}, r"^seeds: 3 is not allowed\. It should be a table"),
    ({"known.A": 1}, r"^known\.A: known has 2 entries"),
    ({"known": {"0": 5}}, r"^known\.0: 5 is not allowed"),
    ({"unknown.A": [[1, 2], [3]]}, r"^unknown\.A: its rows have different lengths"),
    ({"unknown.A": [[1, 2, 3]]}, r"^unknown\.A: it is 1 x 3, but must be"),
    ({"unknown.B": [[1, 0], [0, 1]]}, r"^unknown\.B: it is 2 x 2, but must be 3 x 2"),
    ({"known.0.A1": [[1], [0], [1]]}, r"^known\.0\.A1: it is 3 x 1, but must be 1 x 3.*Transpose"),
    ({"unknown.Q": np.diag([1, np.nan, 1])}, r"^unknown\.Q: .*\[2, 2\] is not finite"),
    ({"unknown.Q": [[1, 1.1, 0], [1.1, 1, 0], [0, 0, 1]]}, r"^unknown\.Q: .*not positive semidefinite.* -0\.1\."),
    ({"unknown.Q": [[1, 1, 0], [0, 1, 0], [0, 0, 1]]}, r"^unknown\.Q: it is not symmetric"),
    ({"known.1.R": 0}, r"^known\.1\.R: it is not positive definite"),
    ({"unknown.noise": np.diag([1, 1, -1])}, r"^unknown\.noise: it is not positive semidefinite"),
    ({"cost.R": np.eye(4)}, r"^cost\.R: it is 4 x 4, but must be 5 x 5"),
    (UNSTABILIZABLE, r"^unknown: .*not stabilizable.*eigenvalue 1\.01, which combines states 1 and 2 as 1 : -1\."),
    ({"unknown.B": np.zeros((3, 3))}, r"^unknown: .*not stabilizable"),
    ({"known.1.B": 0}, r"^known\.1 \(system 3\): .*not stabilizable"),
    ({"known": [], "unknown": {"A": 2, "B": 1, "Q": 0}}, r"^unknown: .*not detectable.*eigenvalue 2"),
    ({"learner.prior_mean": np.ones((3, 3))}, r"^learner\.prior_mean: it is 3 x 3, but must be 3 x 6"),
    ({"learner.name": "ts_marl"}, r"^learner\.name: .*Did you mean 'ts-marl'"),
    ({"faults": [{"kind": "skip", "agent": 4, "at": 1}]}, r"^faults\.0\.agent: there is no agent 4"),
    ({"faults": [{"kind": "skip", "agent": 2}]}, r"^faults\.0\.at: the fault has no time"),
    ({"seeds.groups": [[1, 2], [2]]}, r"^seeds\.groups: agent 2 comes twice"),
    ({"sweep": {"learner.cov": [1, 2]}}, r"^learner\.cov: unknown key"),
    ({"sweep": {"horizon": 5}}, r"^sweep\.horizon: it is not a list"),
    ({"sweep": {"horizon": range(1, 1000), "seed": range(1000)}}, r"^sweep: it makes 999,000 arms"),
    ({"arms": {"a": {}, "b": {"seed": "x"}}}, r"^seed: .*In arm 'b'"),
    ({"known.0.count": 10**7}, r"^known\.0\.count: "),
    ({"unknown": {"A": np.eye(300), "B": np.eye(300)}}, r"^unknown: it has 300 states"),
    ({"horizon": 10**9, "record.trace": [0]}, r"^record\.trace: the traces need about"),
]


@pytest.mark.parametrize(("changes", "message"), REFUSALS, ids=[message for _, message in REFUSALS])
def test_bad_input_names_the_key_and_the_cause(changes, message):
    with pytest.raises(coseed.InputError, match=message):
        job_of(coseed.load(papers_study(), changes))


def solve_alone(**unknown):
    return coseed.solve({"kind": "lq", "horizon": 1, "replicas": 1, "unknown": unknown})


def test_trap_a_flat_b_is_a_column():
    solution = solve_alone(A=[[1, 0.5], [0, 1]], B=[0, 1], Q=1, R=1)
    np.testing.assert_allclose(solution["K"], [[-0.5, -1]])
    assert solution["optimal_cost"] == pytest.approx(7)


def test_trap_q_may_be_asymmetric_by_rounding():
    solution = solve_alone(A=0.5 * np.eye(2), B=np.eye(2), Q=[[2000, 1000], [1000.0000000000001, 2000]])
    np.testing.assert_allclose(solution["K"][0], [-0.49966701341971176, -0.00016638932451898059], rtol=1e-10)
    assert solution["optimal_cost"] == pytest.approx(2 * 2000.2498335067098, rel=1e-13)


KEYS = """horizon replicas seed kind diverge_at unknown unknown.A unknown.B unknown.Q unknown.R unknown.noise unknown.x0
known known.0 known.0.A known.0.B known.1.A1 known.1.B1 known.0.Q known.0.x0 known.0.count known.0.random cost.Q cost.R
learner.name learner.prior_mean learner.prior_cov learner.delta learner.options seeds.groups seeds.mode faults agents
record.agents record.trace runtime.batch arms arms.a sweep sweep.seed"""
scalars = st.sampled_from([0, 1, 2, -1, 0.5, 1e300, 1e-300, 2**70, float("nan"), True, "", "x", "a:b", "x.csv"])
names = st.sampled_from(["A", "0", "agent", "kind", "at", "", "."])
values = st.recursive(scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner), max_leaves=5)


@settings(derandomize=True, deadline=None, max_examples=600)
@given(st.dictionaries(st.sampled_from(KEYS.split()), values, min_size=1, max_size=2))
def test_any_study_runs_or_is_refused_in_one_line(changes):
    try:
        with warnings.catch_warnings(action="ignore"):
            results = coseed.run(coseed.load(papers_study(horizon=2, replicas=1), changes))
    except coseed.InputError as error:
        assert ":" in str(error) and "\n" not in str(error)
    else:
        assert all(not np.isnan(arm["regret"]).any() for arm in results)
