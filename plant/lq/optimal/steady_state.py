"""The steady state of least cost for given signals v, around which the optimal team regulates.

The known systems' part is linear in xi = (x1, u1, v) and is solved once. What remains has the size of system 1.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from coseed.numerics.arrays import Floats, Ints
from coseed.numerics.box import box_work, confine
from coseed.numerics.linalg import as_float_array, long_product, product, solve
from coseed.plant.lq.model import Model, gather
from coseed.plant.lq.optimal.targets import solve_moves, solve_target
from coseed.plant.lq.signals import Signals


def _known_response(model: Model, signals: Signals) -> Floats:
    """From xi to the whole steady (x, u), by each known system's Lagrange conditions."""
    (n, k), d, m, q = model.B.shape, model.d, model.m, len(signals.names)
    response = np.zeros((n + k, d + m + q))
    response[:d, :d], response[n : n + m, d : d + m] = np.eye(d), np.eye(m)
    x1, u1, v = response[:n], response[n:], np.eye(q, d + m + q, d + m)
    pulls = model.Q @ (signals.setpoint @ v - x1), -(model.R @ u1), -(model.A @ x1 + model.B @ u1 + signals.drive @ v)
    if model.known_costs_are_coupled():  # then they settle as one system
        model = replace(model, states=model.states[[0, 1, -1]], inputs=model.inputs[[0, 1, -1]])
    for members, x, u in model.by_size(first=1):
        states, width = x.shape[1], x.shape[1] + u.shape[1]
        M = np.zeros((len(members), width + states, width + states))
        M[:, :states, :states], M[:, states:width, states:width] = gather(model.Q, x, x), gather(model.R, u, u)
        M[:, width:, :states], M[:, width:, states:width] = (
            gather(model.A, x, x) - np.eye(states),
            gather(model.B, x, u),
        )
        M[:, :width, width:] = M[:, width:, :width].mT
        found = solve(M, np.concatenate([pulls[0][x], pulls[1][u], pulls[2][x]], axis=1))
        response[x], response[n + u] = found[:, :states], found[:, states:width]
    return response


def within(xi: Floats, theta: Floats, cost: Floats, bounds: Floats) -> tuple[Floats, Ints, Floats]:
    """From the best xi to the best whose u1 is within `bounds`, if any is. The inputs held, and their moves, follow."""
    d, m, moved = len(theta), bounds.shape[1], xi.copy()
    moves = np.zeros((m, d + m))
    work = box_work(moves)
    if (xi[d : d + m] != np.clip(xi[d : d + m], *bounds)).any():
        solve_moves(moves, as_float_array(theta), as_float_array(cost))
        if not confine(moved[: d + m], d, moves, as_float_array(bounds), work):
            moved, work[m] = xi, 0
    held = np.flatnonzero(work[m])
    return moved, held, moves[held]


class SteadyStates:
    """All that public knowledge says of the steady state.

    `response` takes xi to the whole steady (x, u), and `miss` to that less the set-point. xi' `cost` xi is its cost.
    """

    def __init__(self, model: Model, signals: Signals) -> None:
        self._weight, self._signals = sparse.block_diag([model.Q, model.R], format="csr"), len(signals.names)
        self.response = _known_response(model, signals)
        self.miss = self.response.copy()
        self.miss[: model.states[-1], model.d + model.m :] -= signals.setpoint.toarray()
        self.cost = as_float_array(long_product(self.miss.T, self._weight @ self.miss))

    def target(self, theta: Floats) -> Floats:
        """The matrix from v to xi, if system 1's [A B] and its gains on the learned signals are `theta`."""
        target = np.zeros((self._signals, len(self.cost) - self._signals))
        solve_target(target, as_float_array(theta), self.cost)
        return np.vstack([target.T, np.eye(self._signals)])

    def best(self, theta: Floats, v: Floats, limits: Floats | None = None) -> Floats:
        """The best xi under these signals. Its u1 is within the leading columns of `limits`, if any steady one is."""
        xi, d = product(self.target(theta), v[:, None])[:, 0], len(theta)
        if limits is None:
            return xi
        return within(xi, theta, self.cost, limits[:, : len(xi) - len(v) - d])[0]

    def least_cost(self, theta: Floats, v: Floats, limits: Floats | None = None) -> tuple[Floats, float]:
        """That steady state's `miss`, and its cost."""
        miss = product(self.miss, self.best(theta, v, limits)[:, None])[:, 0]
        return miss, float(np.sum(miss * (self._weight @ miss)))
