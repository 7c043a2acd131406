"""One step of the true system for a batch of replicas, with its regret and its excess cost."""

from typing import NamedTuple

import numpy as np

from coseed.plant.lq.lanes import whole_lanes
from coseed.plant.lq.linalg import apply, dot
from coseed.plant.lq.sparse import Rows, quadratic_form, row_times
from coseed.runtime.arrays import Floats, Ints, Words
from coseed.runtime.draws import fill_uniforms, mix, to_normals
from coseed.runtime.jit import inline_kernel, kernel


class Physics(NamedTuple):
    """What all replicas share. `dynamics` and `cost` act on (x, u); the dense matrices act on rows.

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
    normals: Floats  # room for one step's, of all replicas in a row


def scratch_for(physics: Physics, optima: Optima) -> Floats:
    return whole_lanes(5, len(physics.cost.starts) + sum(optima.gain.shape[1:]))


@inline_kernel
def _excess_cost(physics: Physics, gain: Floats, weight: Floats, xu: Floats, private: Floats, scratch: Floats) -> float:
    """(u^ - Kx^)' S (u^ - Kx^), where x^ and u^ leave out the known systems' private part."""
    known, inputs = len(private), len(physics.moves)
    n = len(xu) - inputs
    d, m = n - known, inputs - physics.corrections.shape[1]
    common, state, best, error = (
        scratch[0][:known],
        scratch[1][: len(gain)],
        scratch[2][: gain.shape[1]],
        scratch[3][:inputs],
    )
    for i in range(known):
        common[i] = xu[d:][i] - private[i]
    for i in range(d):
        state[i] = xu[i]
    apply(state[d:], common, physics.summary)
    apply(best, state, gain)
    apply(error[m:], best[m:], physics.corrections)
    for i in range(m):
        error[i] = xu[n:][i] - best[i]
    for i in range(inputs - m):
        error[m:][i] = xu[n + m :][i] - row_times(physics.local_gain, i, xu[d:]) - error[m:][i]
    move, weighted = scratch[0][: len(weight)], scratch[1][: len(weight)]
    apply(move, error, physics.moves)
    apply(weighted, move, weight)
    return max(0.0, quadratic_form(physics.input_weight, error) + dot(move, weighted))


@kernel
def advance(
    step: int,
    replicas: Replicas,
    physics: Physics,
    optima: Optima,
    shared: bool,
    limit: float,
    scratch: Floats,
) -> bool:
    """Charge the inputs in `xu` and move to the next state. True if a replica diverged in this step.

    With `shared` the controller sees every state, so nothing is private.
    """
    n, d = len(physics.dynamics.starts) - 1, optima.theta.shape[1]
    following = scratch[4][:n]
    for r in range(len(replicas.xu)):
        fill_uniforms(replicas.normals[r * n :][:n], replicas.noise_keys[r], step, 0, 0)
    to_normals(replicas.normals)
    diverged = False
    for r in range(len(replicas.xu)):
        if replicas.diverged_at[r]:
            continue
        own = min(r, len(optima.cost) - 1)
        xu, private, theta = replicas.xu[r], replicas.private[r], optima.theta[own]
        replicas.regret[r] += quadratic_form(physics.cost, xu) - optima.cost[own]
        replicas.excess[r] += _excess_cost(physics, optima.gain[own], optima.move_weight[own], xu, private, scratch)
        normals = replicas.normals[r * n :]
        for i in range(d):
            drift = dot(theta[i][:d], xu) + dot(theta[i][d:], xu[n:])
            following[i] = drift + row_times(physics.noise_factor, i, normals)
        for i in range(n - d):
            noise = row_times(physics.noise_factor, d + i, normals)
            following[d:][i] = row_times(physics.dynamics, d + i, xu) + noise
            scratch[1, i] = 0.0 if shared else row_times(physics.local_loop, i, private) + noise
        for i in range(n - d):
            private[i] = scratch[1, i]
        bounded = True
        for i in range(n):
            bounded &= abs(following[i]) <= limit
            xu[i] = following[i]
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
