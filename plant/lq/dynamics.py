"""One step of the true system for a batch of replicas."""

from typing import NamedTuple

import numpy as np

from coseed.numerics.arrays import Floats, Ints, Words
from coseed.numerics.draws import fill_uniforms, mix, to_normals
from coseed.numerics.jit import kernel, short_loops
from coseed.numerics.linalg import assign, dot
from coseed.numerics.sparse import Rows, row_times


class Physics(NamedTuple):
    """What all replicas share. `dynamics` and `cost` act on (x, u).

    S = R + B'PB is never formed: it is `input_weight`, plus each optimum's `move_weight` on what `moves`
    makes of an input, namely u1 and the known inputs' effect on s.
    """

    dynamics: Rows
    cost: Rows
    noise_factor: Rows
    local_gain: Rows
    local_loop: Rows
    input_weight: Rows
    summary: Floats
    corrections: Floats
    moves: Floats


class Optima(NamedTuple):
    """The true parameter and its solution. The leading axis has one entry, or one for each replica."""

    theta: Floats
    gain: Floats
    move_weight: Floats
    cost: Floats


class Replicas(NamedTuple):
    """`xu` holds the state, then the input. `private` is the part of z that only its own agent can know."""

    xu: Floats
    private: Floats
    regret: Floats
    excess: Floats
    hashes: Words
    diverged_at: Ints
    noise_keys: Words
    limits: Floats  # of each state and input, beyond which a replica has diverged
    normals: Floats  # room for one step's, of all replicas in a row
    following: Floats  # room for one replica's next state
    waiting_xu: Floats  # the steps that are still to be scored
    waiting_private: Floats


@kernel
def advance(step: int, waiting: int, replicas: Replicas, physics: Physics, optima: Optima, shared: bool) -> bool:
    """Put this step behind the `waiting` ones, and move to the next state. True if a replica diverged in it.

    With `shared` the controller sees every state, so nothing is private.
    """
    short_loops()
    following = replicas.following
    n, d = len(following), optima.theta.shape[1]
    for r in range(len(replicas.xu)):
        fill_uniforms(replicas.normals[r * n :][:n], replicas.noise_keys[r], step, 0, 0)
        assign(replicas.waiting_xu[r, waiting], 1.0, replicas.xu[r])
        assign(replicas.waiting_private[r, waiting], 1.0, replicas.private[r])
    to_normals(replicas.normals)
    diverged = False
    for r in range(len(replicas.xu)):
        if replicas.diverged_at[r]:
            continue
        xu, private, theta = replicas.xu[r], replicas.private[r], optima.theta[min(r, len(optima.theta) - 1)]
        normals, before = replicas.normals[r * n :], replicas.waiting_private[r, waiting]
        for i in range(d):
            drift = dot(theta[i][:d], xu) + dot(theta[i][d:], xu[n:])
            following[i] = drift + row_times(physics.noise_factor, i, normals)
        for i in range(n - d):
            noise = row_times(physics.noise_factor, d + i, normals)
            following[d:][i] = row_times(physics.dynamics, d + i, xu) + noise
            private[i] = 0.0 if shared else row_times(physics.local_loop, i, before) + noise
        bounded = True
        for i in range(n):
            xu[i] = following[i]
        for i in range(len(xu)):
            bounded &= abs(xu[i]) <= replicas.limits[i]
        if bounded:
            running = replicas.hashes[r]
            for i in range(len(xu)):
                running = mix(running, np.float64(xu[i]).view(np.uint64))
            replicas.hashes[r] = running
        else:
            for i in range(n):
                xu[i] = 0.0
            replicas.regret[r] = replicas.excess[r] = np.inf
            replicas.diverged_at[r] = step
            diverged = True
    return diverged
