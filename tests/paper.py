"""TS-MARL as a plain dense NumPy script, one replica at a time. It shares no code with the product.

The tests compare the product with it step by step, and the benchmarks time the product against it.
"""

from dataclasses import dataclass
from hashlib import blake2b

import numpy as np
from scipy.linalg import LinAlgError, block_diag, solve_discrete_are
from scipy.special import ndtri


@dataclass
class System:
    """Equations (3) to (7). `xs[n]` and `us[n]` are the slices of system n + 1."""

    A: np.ndarray
    B: np.ndarray
    Q: np.ndarray
    R: np.ndarray
    W: np.ndarray
    xs: list
    us: list


def papers_system():
    A, B = 1.01 * np.eye(5), np.eye(5)
    A[0, 1] = A[1, 0] = A[1, 2] = A[2, 1] = 0.01
    A[3, :3] = B[3, :3] = [1, 0, 1]
    A[4, :3] = B[4, :3] = [0, 1, 1]
    blocks = [slice(0, 3), slice(3, 4), slice(4, 5)]
    return System(A, B, 1e-3 * np.eye(5), np.eye(5), np.eye(5), blocks, blocks)


def regulator(A, B, Q, R):
    P = solve_discrete_are(A, B, Q, R)
    return P, -np.linalg.solve(R + B.T @ P @ B, B.T @ P @ A)


def lemma_1(system):
    """P, K, the block-diagonal K~ with zeros for system 1, and J."""
    A, B, Q, R, W, xs, us = vars(system).values()
    P, K = regulator(A, B, Q, R)
    J = np.trace(P[xs[0], xs[0]] @ W[xs[0], xs[0]])
    local = [np.zeros_like(K[us[0], xs[0]])]
    for x, u in zip(xs[1:], us[1:], strict=True):
        Pn, Kn = regulator(A[x, x], B[x, u], Q[x, x], R[u, u])
        local.append(Kn)
        J += np.trace(Pn @ W[x, x])
    return P, K, block_diag(*local), J


class Agent:
    """The algorithm box. `normals(t, attempt, shape)` is its source of randomness."""

    def __init__(self, system, n, local, normals, mean, cov, delta, oracle, attempts):
        self.system, self.n, self.local, self.normals = system, n, local, normals
        self.delta, self.oracle, self.attempts = delta, oracle, attempts
        W1 = system.W[system.xs[0], system.xs[0]]
        self.w = np.trace(W1) / len(W1)
        self.row_factor = np.linalg.cholesky(W1 / self.w)
        self.mean, self.cov = mean.copy(), cov.copy()
        self.estimate, self.K = np.zeros(len(system.A)), local
        self.start, self.previous_length, self.start_det = 0, 0, 0.0

    def sample_gain(self, t):
        s = self.system
        x1, u1 = s.xs[0], s.us[0]
        factor = np.linalg.cholesky(self.cov)
        for attempt in range(self.attempts):
            theta = self.mean + self.row_factor @ self.normals(t, attempt, self.mean.shape) @ factor.T
            A, B = s.A.copy(), s.B.copy()
            A[x1, x1], B[x1, u1] = theta[:, : x1.stop], theta[:, x1.stop :]
            try:
                K = regulator(A, B, s.Q, s.R)[1]
            except (LinAlgError, ValueError):
                continue
            closed = s.A + s.B @ K if self.oracle else A + B @ K
            if abs(np.linalg.eigvals(closed)).max() < self.delta:
                return K
        return self.K

    def act(self, t, x1, own):
        s = self.system
        det = np.linalg.det(self.cov)
        if t > self.start + self.previous_length or det < 0.5 * self.start_det:
            self.previous_length, self.start, self.start_det = t - self.start, t, det
            self.K = self.sample_gain(t)
        self.estimate[s.xs[0]] = x1
        self.planned = self.K @ self.estimate
        x, u = s.xs[self.n], s.us[self.n]
        return self.planned[u] + self.local[u, x] @ (own - self.estimate[x])

    def learn(self, next_x1, u1):
        s = self.system
        z = np.concatenate([self.estimate[s.xs[0]], self.planned[s.us[0]] if u1 is None else u1])
        direction = self.cov @ z
        scale = self.w + z @ direction
        self.mean += np.outer(next_x1 - self.mean @ z, direction) / scale
        self.cov -= np.outer(direction, direction) / scale
        self.estimate = s.A @ self.estimate + s.B @ self.planned  # system 1's part is overwritten unread


def simulate(system, horizon, noise, samplers, mean, cov, delta, inferred=False, oracle=False, attempts=100):
    """The states, the inputs and the regret at each step. `noise(t)` gives standard normals."""
    _, _, local, J = lemma_1(system)
    agents = [Agent(system, n, local, draw, mean, cov, delta, oracle, attempts) for n, draw in enumerate(samplers)]
    factor, x1, u1 = np.linalg.cholesky(system.W), system.xs[0], system.us[0]
    x = np.zeros(len(system.A))
    states, inputs, costs = [], [], []
    for t in range(1, horizon + 1):
        u = np.concatenate([agent.act(t, x[x1], x[own]) for agent, own in zip(agents, system.xs, strict=True)])
        states.append(x)
        inputs.append(u)
        costs.append(x @ system.Q @ x + u @ system.R @ u - J)
        x = system.A @ x + system.B @ u + factor @ noise(t)
        for agent in agents:
            agent.learn(x[x1], None if inferred else u[u1])
    return np.array(states), np.array(inputs), np.cumsum(costs)


def addressed_normals(seed, replica, purpose, owner):
    """The draws that docs/architecture.md describes, from hashlib, NumPy's Philox and SciPy's quantiles."""
    key = int.from_bytes(blake2b(f"{seed}/{replica}/{purpose}/{owner}".encode(), digest_size=16).digest(), "little")

    def normals(step, attempt, shape):
        counter = ((step << 64) + (attempt << 128) - 1) % 2**256  # NumPy counts up before it draws
        words = np.random.Philox(key=key, counter=counter).random_raw(shape)
        return ndtri(((words >> np.uint64(12)) + 0.5) / 2**52)

    return normals
