"""The true system of equations (1) and (2), for a batch of replicas. It knows nothing of agents or of costs."""

from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np

from coseed.numerics.arrays import Floats, Ints, Words
from coseed.numerics.draws import fill_uniforms, mix, to_normals
from coseed.numerics.jit import bind, kernel, pinned, short_loops
from coseed.numerics.linalg import assign, dot
from coseed.numerics.simd import WIDTH
from coseed.numerics.sparse import Rows, row_times
from coseed.runtime.state import Saved


class TrueSystem(NamedTuple):
    """x' = Ax + Bu + w, from `x0`."""

    theta: Floats  # system 1's [A B]: one for all replicas, or one for each
    known: Rows  # the whole system's [A B], with system 1's rows left at zero
    noise_factor: Rows  # the Cholesky factor of w's covariance
    x0: Floats
    limits: Floats  # of each state and input, beyond which a replica has diverged


class History(NamedTuple):
    """Each replica's last few steps, in the slots that `advance` was given."""

    xu: Floats
    noise: Floats  # of the known systems


class _Replicas(NamedTuple):
    xu: Floats
    hashes: Words
    diverged_at: Ints
    noise_keys: Words
    normals: Floats  # one step's, of all replicas in a row
    next_x: Floats  # of one replica


@kernel
def _advance(replicas: _Replicas, system: TrueSystem, history: History, step: int, slot: int) -> bool:
    short_loops()
    next_x = replicas.next_x
    n, d = len(next_x), system.theta.shape[1]
    for r in range(len(replicas.xu)):
        fill_uniforms(replicas.normals[r * n :][:n], replicas.noise_keys[r], step, 0, 0)
        assign(history.xu[r, slot], 1.0, replicas.xu[r])
    to_normals(replicas.normals)
    diverged = False
    for r in range(len(replicas.xu)):
        if replicas.diverged_at[r]:
            continue
        xu, theta = replicas.xu[r], system.theta[min(r, len(system.theta) - 1)]
        normals, noise = replicas.normals[r * n :], history.noise[r, slot]
        for i in range(d):
            drift = dot(theta[i][:d], xu) + dot(theta[i][d:], xu[n:])
            next_x[i] = drift + row_times(system.noise_factor, i, normals)
        for i in range(n - d):
            noise[i] = w = row_times(system.noise_factor, d + i, normals)
            next_x[d:][i] = row_times(system.known, d + i, xu) + w
        bounded = True
        for i in range(n):
            xu[i] = next_x[i]
        for i in range(len(xu)):
            bounded &= abs(xu[i]) <= system.limits[i]
        if bounded:
            running = replicas.hashes[r]
            for i in range(len(xu)):
                running = mix(running, np.float64(xu[i]).view(np.uint64))
            replicas.hashes[r] = running
        else:
            for i in range(n):
                xu[i] = 0.0
            replicas.diverged_at[r] = step
            diverged = True
    return diverged


class LinearDynamics(Saved):
    """Write the input into `u`, and call `advance(step, slot)`. It returns whether a replica has just diverged.

    `hashes` depend on every state and input so far. `diverged_at` is 0 for a replica that still runs.
    """

    saved: ClassVar = {"xu": "xu", "hashes": "hashes", "diverged_at": "diverged_at"}

    def __init__(self, system: TrueSystem, noise_keys: Words) -> None:
        count, n, d = len(noise_keys), len(system.x0), system.theta.shape[1]
        self.xu = xu = np.zeros((count, len(system.limits)))
        self.x, self.u = xu[:, :n], xu[:, n:]
        self.x[...] = system.x0
        self.hashes, self.diverged_at = np.zeros(count, np.uint64), np.zeros(count, np.int64)
        self.history = History(np.zeros((count, WIDTH, xu.shape[1])), np.zeros((count, WIDTH, n - d)))
        replicas = _Replicas(xu, self.hashes, self.diverged_at, noise_keys, np.empty(count * n), np.empty(n))
        fixed = pinned(replicas), pinned(system), pinned(self.history)
        self.advance = partial(bind(_advance, *fixed, 0, 0), *fixed)
