"""The least of a quadratic within a box, against SciPy."""

import numpy as np
from scipy.linalg import null_space
from scipy.optimize import linprog, lsq_linear

from coseed.numerics.box import box_work, confine


def test_it_is_the_bounded_least_squares_solution_in_any_units():
    rng = np.random.default_rng(0)
    for _ in range(200):
        first, m = int(rng.integers(3)), int(rng.integers(1, 11))
        F, free = rng.normal(size=(first + m + 1, first + m)), 2 * rng.normal(size=first + m)
        bounds = np.where(rng.random((2, first + m)) < 0.2, np.inf, rng.random((2, first + m))) * [[-1], [1]]
        bounds[:, :first], units = [[-np.inf], [np.inf]], 10 ** rng.uniform(-6, 6, first + m)
        best = lsq_linear(F, F @ free, bounds, "bvls", tol=1e-14, max_iter=100)
        point, moves = free * units, (np.linalg.inv(F.T @ F) * np.outer(units, units))[first:]
        work = box_work(moves)
        assert confine(point, first, moves, (bounds * units)[:, first:].copy(), work)
        np.testing.assert_allclose(point / units, best.x, atol=1e-8)
        np.testing.assert_array_equal(-work[m, :m], best.active_mask[first:])


def test_with_equalities_it_finds_a_point_just_if_there_is_one():
    rng, outcomes = np.random.default_rng(1), set()
    for _ in range(400):
        E, free, bounds = rng.normal(size=(2, 4)), 1.5 * rng.normal(size=4), np.repeat([[-1.0], [1.0]], 4, axis=1)
        point, moves = free.copy(), null_space(E) @ null_space(E).T
        outcomes.add(is_found := confine(point, 0, moves, bounds, box_work(moves)))
        assert is_found == linprog(np.zeros(4), A_eq=E, b_eq=E @ free, bounds=(-1, 1)).success
        if is_found:
            F = np.vstack([np.eye(4), 1e5 * E])
            np.testing.assert_allclose(point, lsq_linear(F, F @ free, bounds, "bvls", tol=1e-15).x, atol=1e-6)
    assert outcomes == {False, True}
