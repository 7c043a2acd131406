import json
import os
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy.linalg import solve_discrete_are

from coseed.numerics.riccati.doubling import radius_below
from coseed.numerics.riccati.solve import solve_riccati, workspace
from tests.lq_studies import definite
from tests.paper import regulator

seeded = settings(derandomize=True, deadline=None, max_examples=80)


def solve_one(*matrices):
    A, B, Q, R = (np.array(M, float, ndmin=3) for M in matrices)
    found = solve_riccati(A, B, Q, R)
    return (found.P[0], found.K[0], (A + B @ found.K)[0]) if found.solved[0] else None


def darex_cases():
    folder = os.environ.get("COSEED_REFERENCE_DATA")
    if not folder:
        return [pytest.param(None, marks=pytest.mark.skip(reason="COSEED_REFERENCE_DATA is not set"))]
    cases = json.loads(Path(folder, "darex.json").read_text())["cases"]
    return [pytest.param(case, id=case["name"]) for case in cases]


@pytest.mark.parametrize("case", darex_cases())
def test_darex_within_100_times_scipys_error(case):
    matrices = [np.array(case[name], float) for name in "ABQR"]
    exact = np.array(case.get("X_exact") or case["X_ref"])

    def error(P):
        return np.linalg.norm(P - exact) / np.linalg.norm(exact)

    assert error(solve_one(*matrices)[0]) <= max(100 * error(solve_discrete_are(*matrices)), 1e-12)


def scalar_solution(a, b, q, r):
    """The positive root of b²p² + (r - a²r - b²q) p - qr, in the form that does not cancel."""
    linear = r * (1 - a) * (1 + a) - b * b * q
    root = np.hypot(linear, 2 * b * np.sqrt(q * r))
    return 2 * q * r / (root + linear) if linear > 0 else (root - linear) / (2 * b * b)


@pytest.mark.parametrize("a", [0, 0.5, 1, -1.01, 100])
def test_scalar_plants_have_the_root_of_a_quadratic(a):
    for b, r in product([1e-6, 1, 1e6], [1e-14, 1, 1e6]):
        P, K, _ = solve_one(a, b, 1, r)
        p = scalar_solution(a, b, 1, r)
        assert (P.item(), K.item()) == pytest.approx((p, -a * b * p / (r + b * b * p)), rel=1e-8, abs=0)


@pytest.mark.parametrize("r", [1e-12, 1, 1e6])
def test_a_delay_line_is_left_alone(r):
    """State i is paid for i times on its way out, and an input can only add to that."""
    P, K, _ = solve_one(np.eye(20, k=1), np.eye(20)[:, -1:], np.eye(20), r)
    np.testing.assert_allclose(P, np.diag(np.arange(1, 21)), atol=1e-12)
    np.testing.assert_allclose(K, 0, atol=1e-12)


@pytest.mark.parametrize("r", [1e-12, 1, 1e6])
def test_a_cost_on_one_mode_gives_that_modes_scalar_solution(r):
    """y = 3 x1 + 2 x2 follows y' = y + u. The other mode is stable and unseen."""
    c = np.array([[3, 2]])
    P, K, _ = solve_one([[4, 3], [-4.5, -3.5]], [[1], [-1]], c.T @ c, r)
    p = scalar_solution(1, 1, 1, r)
    np.testing.assert_allclose(P, p * c.T @ c, rtol=1e-8)
    np.testing.assert_allclose(K, -p / (r + p) * c, rtol=1e-8)


@pytest.mark.parametrize("r", [1e-12, 1, 1e6])
def test_rotated_scalar_plants_have_the_rotated_solutions(r):
    V, poles = np.eye(4) - 0.5, [0, 0.5, 1, 3]  # a reflection that is exact in binary
    P, _, _ = solve_one(V @ np.diag(poles) @ V, V, np.eye(4), r * np.eye(4))
    exact = V @ np.diag([scalar_solution(a, 1, 1, r) for a in poles]) @ V
    assert np.linalg.norm(P - exact) < 1e-8 * np.linalg.norm(exact)


@seeded
@given(st.integers(1, 12), st.integers(1, 12), st.integers(0, 999))
def test_agrees_with_scipy(n, m, seed):
    rng = np.random.default_rng(seed)
    A, B, Q, R = rng.normal(size=(n, n)) / n**0.5, rng.normal(size=(n, m)), definite(rng, n), definite(rng, m)
    P, K, closed = solve_one(A, B, Q, R)
    for found, expected in zip((P, K, closed), (*regulator(A, B, Q, R), A + B @ K), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-8 * (1 + abs(expected).max()))


@seeded
@given(st.integers(1, 12), st.integers(0, 999), st.sampled_from([1e-6, 1e-2, 0.5]), st.booleans())
def test_the_radius_test_agrees_with_eigenvalues(n, seed, gap, triangular):
    M = np.random.default_rng(seed).normal(size=(n, n))
    M = np.triu(M) if triangular else M
    radius = abs(np.linalg.eigvals(M)).max()
    assume(radius > 1e-3)
    assert radius_below(M, radius * (1 + gap), workspace(n, 1))
    assert not radius_below(M, radius * (1 - gap), workspace(n, 1))


@pytest.mark.parametrize("M", [[[1.0]], [[0.6, -0.8], [0.8, 0.6]], [[1, 1], [0, 1]], [[np.nan]], [[np.inf]]], ids=str)
def test_the_unit_circle_is_not_stable(M):
    assert not radius_below(np.array(M, float), 1.0, workspace(2, 1))


def test_trap_unstabilizable_system_has_no_solution():
    assert solve_one(1.01 * np.eye(2), [[1], [1]], np.eye(2), 1) is None


def test_trap_a_root_that_does_not_stabilize_is_not_returned():
    assert solve_one(2, 1, 0, 1) is None


def test_trap_sign_of_the_gain():
    np.testing.assert_allclose(np.ravel(solve_one(2, 1, 1, 1)), [2 + 5**0.5, -(1 + 5**0.5) / 2, (3 - 5**0.5) / 2])


def test_trap_cost_to_go_is_not_transposed():
    P, _, _ = solve_one([[0.5, 1], [0, 0.5]], [[0], [0]], [[1, 0], [0, 0]], 1)
    np.testing.assert_allclose(P, [[4 / 3, 8 / 9], [8 / 9, 80 / 27]])


def test_a_failure_does_not_spoil_the_next_problem_of_a_stack():
    ones = np.ones((3, 1, 1))
    found = solve_riccati(2 * ones, np.reshape([0, np.nan, 1], (3, 1, 1)), ones, ones)
    assert found.solved.tolist() == [False, False, True]
    assert found.P[2].item() == pytest.approx(2 + 5**0.5)
