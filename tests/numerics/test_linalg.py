import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from coseed.numerics.linalg import cholesky, gauss_jordan, product, solve, vecmat

seeded = settings(derandomize=True, deadline=None, max_examples=60)


@seeded
@given(st.integers(0, 13), st.integers(0, 40), st.integers(0, 27), st.integers(0, 99))
def test_products_have_the_bits_of_the_plain_loop(rows, depth, columns, seed):
    rng = np.random.default_rng(seed)
    A, B = rng.normal(size=(rows, depth)), rng.normal(size=(depth, columns))
    expected = np.zeros((rows, columns))
    for k in range(depth):
        expected += A[:, k, None] * B[k]
    assert np.array_equal(product(A, B), expected)
    for x, row in zip(A, expected, strict=True):
        guarded = np.full(columns + 8, 7.0)
        vecmat(guarded[:columns], x, B)
        assert np.array_equal(guarded, [*row, *[7] * 8])


@seeded
@given(st.integers(1, 35), st.integers(1, 19), st.integers(0, 99))
def test_solve_pivots_and_agrees_with_lapack(size, columns, seed):
    rng = np.random.default_rng(seed)
    M, X = rng.normal(size=(size, size)), rng.normal(size=(size, columns))
    M[0, 0] *= size == 1
    np.testing.assert_allclose(solve(M, X), np.linalg.solve(M, X), rtol=1e-7, atol=1e-9)


@seeded
@given(st.integers(1, 9), st.integers(0, 9), st.integers(0, 99))
def test_cholesky_factors_singular_matrices_too(size, rank, seed):
    root = np.random.default_rng(seed).normal(size=(size, rank))
    L = cholesky(root @ root.T)
    assert np.array_equal(L, np.tril(L))
    np.testing.assert_allclose(L @ L.T, root @ root.T, atol=1e-7)


@seeded
@given(st.integers(2, 12), st.integers(0, 999), st.booleans())
def test_solve_does_not_depend_on_units(size, seed, symmetric):
    rng = np.random.default_rng(seed)
    M = np.eye(size) + rng.normal(size=(size, size)) * 10.0 ** rng.integers(-12, 0, (size, size))
    X, (rows, columns) = rng.normal(size=(size, 2)), 10.0 ** rng.uniform(-12, 12, (2, size, 1))
    if symmetric:
        M, columns = M @ M.T, rows
    np.testing.assert_allclose(solve(rows * M * columns.T, rows * (M @ X)) * columns, X, atol=1e-10)


@seeded
@given(st.integers(3, 12), st.integers(0, 999))
def test_an_accurate_symmetric_solve_with_inexact_zeros_is_not_made_again(size, seed):
    rng = np.random.default_rng(seed)
    M = 4 * np.eye(size) + np.diag(rng.uniform(0.5, 1, size - 1), 1)
    M = (M + M.T) * np.outer(*[10 ** rng.uniform(-1, 1, size)] * 2)
    unchecked = M.copy()
    gauss_jordan(M.copy(), unchecked, np.empty((size, 0)))
    assert np.array_equal(solve(M, M), unchecked)
