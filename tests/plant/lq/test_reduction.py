"""The reduced path against SciPy's dense solve, and against the product's own dense path."""

import tracemalloc
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import coseed
from coseed.plant.lq.optimal import solution
from tests import paper
from tests.lq_studies import papers_study, random_system, run_one, study_of

sizes = st.tuples(st.integers(1, 3), st.integers(1, 3))


def on_path(path, action):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(solution, "Problem", partial(solution.Problem, path=path))
        return action()


def fleet_study(count, changes=None, **random):
    known = [{"random": random, "count": count, "Q": 1e-3}]
    return papers_study({"known": known, "runtime.agents_per_actor": count + 1} | (changes or {}), 100, 2)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(0, 999), st.lists(sizes, min_size=2, max_size=30), st.sampled_from(["none", "first"]))
def test_gain_and_costs_equal_scipys(seed, sizes, cross):
    system = random_system(seed, sizes, cross)
    P, K, _, J = paper.lemma_1(system)
    found = on_path("reduced", lambda: coseed.solve(study_of(system)))
    assert found["path"] == "reduced"
    np.testing.assert_allclose(found["K"], K, atol=1e-8)
    assert found["optimal_cost"] == pytest.approx(J, rel=1e-9)
    assert found["centralized_cost"] == pytest.approx(np.trace(P @ system.W), rel=1e-9)


@pytest.mark.parametrize(("count", "states"), [(300, 1), (100, 4)])
def test_a_truncated_basis_keeps_the_gain_within_1e_8(count, states):
    study = fleet_study(count, states=states, inputs=states)
    reduced, dense = coseed.solve(study), on_path("dense", lambda: coseed.solve(study))
    assert reduced["planning_states"] < 0.6 * dense["planning_states"]
    assert np.linalg.norm(np.subtract(reduced["K"], dense["K"])) < 1e-8
    assert reduced["closed_loop_radius"] < 1


@pytest.mark.parametrize(
    "changes",
    [
        {"A1": 0, "B1": 0},
        {"A": 0},
        {"A": 0.9, "B": 0},
        {"A": 0.9, "Q": 0},
        {"A": 0.99999, "B": 0},
        {"A": np.eye(3, k=1), "B": [0, 0, 1]},
        {"A": [[0, 0.999], [-0.999, 0]], "B": [0, 1]},
        {"B": [[1, 2, 3]]},
    ],
    ids=["uncoupled", "memoryless", "no input", "no cost", "slow", "nilpotent", "oscillating", "more inputs"],
)
def test_degenerate_fleets_have_the_dense_paths_solution(changes):
    states, rng = len(np.atleast_2d(changes.get("A", 0))), np.random.default_rng(0)
    couplings = {name: 0.1 * rng.normal(size=(12, states, 3)) for name in ("A1", "B1")}
    study = papers_study({"known": [{"A": 1.01, "B": 1, "count": 12, "Q": 1e-3} | couplings | changes]})
    reduced, dense = (on_path(path, lambda: coseed.solve(study)) for path in ("reduced", "dense"))
    assert reduced["planning_states"] < dense["planning_states"]
    np.testing.assert_allclose(reduced["K"], dense["K"], atol=1e-8)
    assert reduced["optimal_cost"] == pytest.approx(dense["optimal_cost"], rel=1e-9)


def test_copies_of_the_papers_systems_need_two_combinations():
    found = coseed.solve(papers_study({"known.0.count": 100, "known.1.count": 100}))
    assert (found["path"], found["planning_states"]) == ("reduced", 5)


def test_cross_terms_between_known_systems_keep_the_dense_path():
    study = study_of(random_system(0, [(1, 1)] * 40, "all"))
    assert on_path("reduced", lambda: coseed.solve(study))["path"] == "dense"


@pytest.mark.parametrize(
    "changes",
    [{}, {"seeds.mode": "independent"}, {"learner.support": "oracle"}, {"learner.name": "centralized"}],
    ids=str,
)
def test_both_paths_run_the_same_study(changes):
    system = random_system(5, [(2, 1)] + [(1, 1), (2, 1), (3, 2)] * 4, "first")
    study = study_of(system, horizon=80) | {"record": {"trace": [0, 1]}}
    study["learner"] |= {"prior_mean": np.hstack([system.A[:2, :2], system.B[:2, :1]]), "prior_cov": 0.05}
    reduced, dense = (on_path(path, lambda: run_one(study, changes)) for path in ("reduced", "dense"))
    for name in ("trace_x", "trace_u", "regret", "excess"):
        np.testing.assert_allclose(reduced[name], dense[name], rtol=1e-6, atol=1e-6)


SLOW = {"A": 0.999, "B": 0.01, "Q": 1e-3}  # alone, its closed loop stays above delta = 0.99
COUPLED = {"A": 0.5, "B": 1, "A1": [1, 0, 0]}


@pytest.mark.parametrize("path", ["dense", "reduced"])
@pytest.mark.parametrize(
    "known",
    [[COUPLED, SLOW], [{"A": [[0.5, 1], [0, 0.995]], "B": [1, 0], "A1": [[1, 0, 0], [0, 0, 0]]}]],
    ids=["not tied to system 1", "not driven"],
)
def test_delta_leaves_out_modes_that_no_sample_moves(known, path):
    arm = on_path(path, lambda: run_one(papers_study({"known": known}, horizon=50)))
    assert arm.summary["warnings"] == []
    assert not arm["exhausted_total"].any()


@pytest.mark.parametrize("path", ["dense", "reduced"])
@pytest.mark.parametrize("unit", [1, 1e-6, 1e6])
def test_delta_holds_for_a_slow_mode_that_samples_do_move(path, unit):
    slow = SLOW | {"A1": [1e-3 * unit, 0, 0], "B": 0.01 * unit, "Q": 1e-3 / unit**2, "noise": unit**2}
    fast = {"A": 0.5, "B": 1 / unit, "A1": [1 / unit, 0, 0], "Q": unit**2, "noise": unit**-2}
    study = papers_study({"known": [slow, fast], "learner.attempts": 3}, horizon=5)
    with pytest.warns(UserWarning, match="outside the prior's support"):
        assert on_path(path, lambda: run_one(study))["exhausted_total"].all()


def test_memory_is_linear_in_the_number_of_systems():
    count = 20_000
    study = papers_study({"known.0.count": count, "runtime.agents_per_actor": count + 2}, horizon=5, replicas=1)
    run_one(papers_study(horizon=1))  # so that loading the kernels is not counted
    tracemalloc.start()
    coseed.solve(study)
    run_one(study)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < count**2 / 8, "less than one bit for each entry of an N x N matrix"


def test_a_larger_random_fleet_begins_with_the_smaller():
    small, large = (coseed.solve(fleet_study(count, states=2))["known_costs"] for count in (5, 9))
    assert large[:5] == small
    assert len(set(large)) == 9


def test_a_fleet_from_an_npz_file_equals_its_systems_written_out(tmp_path):
    rng = np.random.default_rng(0)
    A, A1 = 0.5 * rng.normal(size=(6, 2, 2)), rng.normal(size=(6, 2, 3))
    np.savez(tmp_path / "fleet.npz", A=A, A1=A1)
    fleet = [{"A": f"{tmp_path}/fleet.npz:A", "A1": f"{tmp_path}/fleet.npz:A1", "B": [1, 1]}]
    listed = [{"A": a, "A1": a1, "B": [1, 1]} for a, a1 in zip(A, A1, strict=True)]
    assert coseed.solve(papers_study({"known": fleet})) == coseed.solve(papers_study({"known": listed}))
