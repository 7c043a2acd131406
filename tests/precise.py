"""Lemma 1 in 57-digit decimal arithmetic, and systems in other units. It shares no code with the product."""

from decimal import Decimal, localcontext

import numpy as np

from tests.paper import System

_exact = np.frompyfunc(Decimal, 1, 1)


def _solve(M, X):
    rows, size = np.hstack([M, X]), len(M)
    for i in range(size):
        pivot = i + np.argmax(abs(rows[i:, i]))
        rows[[i, pivot]] = rows[[pivot, i]]
        rows[i, i + 1 :] /= rows[i, i]
        others = [row for row in np.flatnonzero(rows[:, i]) if row != i]
        rows[others, i + 1 :] -= np.outer(rows[others, i], rows[i, i + 1 :])
    return rows[:, size:]


def regulator(A, B, Q, R):
    """P and K, rounded to floats. Each pass doubles the horizon of the cost-to-go P."""
    A, B, Q, R = (np.array(M, float, ndmin=2) for M in (A, B, Q, R))
    A, B, P, R = map(_exact, (A, B, (Q + Q.T) / 2, (R + R.T) / 2))
    with localcontext(prec=57):
        power, G, identity = A, B @ _solve(R, B.T), _exact(np.eye(len(A)))
        for _ in range(60):
            left, right = np.hsplit(_solve(identity + G @ P, np.hstack([power, G])), 2)
            P, G, power = P + power.T @ P @ left, G + power @ right @ power.T, power @ left
            if abs(power).max() < 1e-30:
                return P.astype(float), -_solve(R + B.T @ P @ B, B.T @ P @ A).astype(float)
    raise ArithmeticError("there is no stabilizing solution")


def optimum(system):
    """What `coseed.solve` should say."""
    A, B, Q, R, W, xs, us = vars(system).values()
    P, K = regulator(A, B, Q, R)
    auxiliary = np.sum((P * W)[xs[0], xs[0]])
    known = [
        np.sum(regulator(A[x, x], B[x, u], Q[x, x], R[u, u])[0] * W[x, x])
        for x, u in zip(xs, us, strict=True)
        if x.start
    ]
    return {
        "K": K,
        "auxiliary_cost": auxiliary,
        "optimal_cost": auxiliary + sum(known),
        "centralized_cost": np.sum(P * W),
    }


def in_units(system, x, u):
    """The system whose states are `x` times the given ones, and whose inputs `u` times."""
    A, B, Q, R, W, xs, us = vars(system).values()
    return System(
        A * x[:, None] / x, B * x[:, None] / u, Q / np.outer(x, x), R / np.outer(u, u), W * np.outer(x, x), xs, us
    )


def error(found, exact):
    return np.linalg.norm(np.subtract(found, exact)) / np.linalg.norm(exact)
