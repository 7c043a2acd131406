"""Lemma 1's optimum, and how the plant scores a run."""

import numpy as np
import pytest

import coseed
from tests import paper
from tests.lq_studies import papers_study, random_system, run_one, study_of

SIZES = [(2, 2), (3, 1), (1, 2)]


def test_the_papers_optimal_cost():
    solution = coseed.solve("ts-marl")
    assert solution["optimal_cost"] == pytest.approx(0.669113877339063, abs=1e-14)
    assert solution["auxiliary_cost"] == pytest.approx(0.581341469252957, abs=1e-14)
    assert solution["known_costs"] == pytest.approx([0.043886204043053] * 2, abs=1e-14)
    assert solution["centralized_cost"] == pytest.approx(0.596292536867285, abs=1e-14)
    assert solution["closed_loop_radius"] == pytest.approx(0.96655, abs=1e-5)


@pytest.mark.parametrize("sizes", [SIZES, SIZES[:1]], ids=["known systems", "none"])
def test_solve_equals_lemma_1(sizes):
    system = random_system(0, sizes, "all")
    _, K, local, J = paper.lemma_1(system)
    solution = coseed.solve(study_of(system))
    assert solution["optimal_cost"] == pytest.approx(J, rel=1e-12)
    np.testing.assert_allclose(solution["K"], K, atol=1e-11)
    np.testing.assert_allclose(np.reshape(solution["K_local"], local[2:, 2:].shape), local[2:, 2:], atol=1e-11)


def test_the_optimal_team_has_no_excess_cost_and_averages_j():
    arm = run_one(study_of(random_system(0, SIZES, "all"), 4000, 50), {"learner.name": "optimal"})
    assert arm["excess"].max() < 1e-18
    per_step = arm["regret"][:, -1] / 4000
    assert abs(per_step.mean()) < 4 * per_step.std() / 50**0.5 < 0.02 * arm.summary["optimal_cost"]
    assert any("told the true plant" in mark for mark in arm.summary["marks"])


@pytest.mark.parametrize("name", ["ts-marl", "centralized"])
def test_excess_cost_equals_its_definition(name):
    system = random_system(1, SIZES, "all")
    arm = run_one(study_of(system, 60, 1), {"learner.name": name, "record.trace": [0], "seeds.mode": "independent"})
    P, K, local, J = paper.lemma_1(system)
    A, B, S = system.A, system.B, system.R + system.B.T @ P @ system.B
    x, u = arm["trace_x"][0], arm["trace_u"][0]
    e, total = np.zeros(len(A)), 0
    for t in range(59):
        error = u[t] - local @ e - K @ (x[t] - e)
        total += error @ S @ error
        assert arm["trace_excess"][0, t] == pytest.approx(total, rel=1e-8, abs=1e-12)
        if name == "ts-marl":
            e = (A + B @ local) @ e + x[t + 1] - A @ x[t] - B @ u[t]
            e[:2] = 0
    assert arm.summary["optimal_cost"] == pytest.approx(J if name == "ts-marl" else np.trace(P @ system.W))


def test_a_diverging_replica_is_counted_and_the_others_go_on():
    study = papers_study({"record.trace": list(range(20))}, replicas=20)
    free = run_one(study)
    peaks = abs(free["trace_x"]).max(axis=2)
    limit = float(np.median(peaks.max(axis=1)))
    arm, lost = run_one(study, {"diverge_at": limit}), peaks.max(axis=1) > limit
    assert arm.summary["diverged"] == lost.sum() == 10
    assert np.array_equal(arm["diverged_at"][lost], np.argmax(peaks[lost] > limit, axis=1))
    assert np.isposinf(arm["regret"][lost, -1]).all()
    assert np.array_equal(arm["hash"][~lost], free["hash"][~lost])
    assert arm.summary["regret"]["mean"] is None


def test_curves_do_not_grow_with_the_horizon():
    arm = run_one(papers_study({"runtime.agents_per_actor": 3}, horizon=100_003, replicas=1))
    assert arm["steps"][-1] == 100_003
    assert arm["course_mean"].shape == (8, 400)
    assert max(array.size for name, array in arm.arrays.items() if not name.startswith("course_")) < 3 * 200


def test_bayesian_regret_draws_each_plant_from_the_truncated_prior():
    changes = {"unknown.draw": "prior", "learner.delta": 0.97, "learner.prior_cov": 0.25}
    arm, system = run_one(papers_study(changes, horizon=50, replicas=12)), paper.papers_system()
    for replica, theta in enumerate(arm["theta"]):
        normals = paper.addressed_normals(0, replica, "plant", 0)
        for attempt in range(1000):
            drawn = 1 + 0.5 * normals(0, attempt, (3, 6))
            system.A[:3, :3], system.B[:3, :3] = drawn[:, :3], drawn[:, 3:]
            _, K, _, J = paper.lemma_1(system)
            if abs(np.linalg.eigvals(system.A + system.B @ K)).max() < 0.97:
                break
        np.testing.assert_allclose(theta, drawn, atol=1e-12)
        assert arm["optimal_cost"][replica] == pytest.approx(J, rel=1e-8)
    told = run_one(papers_study(changes | {"learner.name": "optimal"}, horizon=50, replicas=12))
    assert np.array_equal(told["theta"], arm["theta"])
    assert told["excess"].max() < 1e-15


@pytest.mark.parametrize("changes", [{}, {"unknown.draw": "prior"}, {"seeds.mode": "independent", "diverge_at": 40}])
def test_steps_that_are_scored_together_cost_what_they_do_one_by_one(changes):
    study = papers_study(changes, horizon=1100, replicas=5)  # 11 steps between two recorded ones
    together, one_by_one = run_one(study), run_one(study, {"record.trace": [0]})
    assert "diverge_at" not in changes or 0 < together.summary["diverged"] < 5
    for name in ("regret", "excess"):
        np.testing.assert_array_equal(together[name], one_by_one[name])
