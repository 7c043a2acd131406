"""The paper's study against the same in JAX. Usage: python -m benchmarks.jax_study [SECTION...]

JAX is optional: pip install jax. Its study is one jitted scan over all replicas and agents, and its compilation is not
counted. Each of its agents has a belief of its own, as coseed's have on `ray`, and on `local` under independent seeds.
"""

from benchmarks.measuring import compare, in_turns, main, timed  # isort: skip

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax, random

import coseed
from tests import paper

jax.config.update("jax_enable_x64", True)
HORIZON, AGENTS, D, DELTA, ATTEMPTS = 10_000, 3, 3, 0.99, 100
SYSTEM, SOLUTION = paper.papers_system(), coseed.solve("ts-marl")
A, B, Q, R = map(jnp.array, (SYSTEM.A, SYSTEM.B, SYSTEM.Q, SYSTEM.R))
OWN_GAIN = SOLUTION.K_local[0][0]


class Beliefs(NamedTuple):
    """Each has the axes (replica, agent) first."""

    mean: jax.Array
    cov: jax.Array
    gain: jax.Array
    estimate: jax.Array
    started: jax.Array
    last_length: jax.Array
    shrinkage: jax.Array


def plan(theta):
    """The model's gain, by structured doubling, and whether its closed loop is within DELTA, by squaring."""
    a, b = A.at[:D, :D].set(theta[:, :D]), B.at[:D, :D].set(theta[:, D:])

    def double(parts):
        power, reach, cost, turn = parts
        moved, reached = jnp.split(jnp.linalg.solve(jnp.eye(len(a)) + reach @ cost, jnp.hstack([power, reach])), 2, 1)
        return power @ moved, reach + power @ reached @ power.T, cost + power.T @ cost @ moved, turn + 1

    def is_open(parts):
        return (abs(parts[0]).sum() > 1e-6) & (parts[3] < 11)

    P = lax.while_loop(is_open, double, (a, b @ b.T, Q, 0))[2]
    gain = -jnp.linalg.solve(R + b.T @ P @ b, b.T @ P @ a)
    power = (a + b @ gain) / DELTA
    for _ in range(12):
        power = power @ power
    return gain, abs(power).sum() < 1


def resample(held, due, key, is_common):
    """One agent after another, since a step starts few episodes and a batched solve would do them all."""

    def attempt(loop):
        due, gains, tries = loop
        replica, agent = jnp.divmod(jnp.argmax(due), AGENTS)
        address = (replica * AGENTS + (0 if is_common else agent)) * ATTEMPTS + tries
        spread = jnp.linalg.cholesky(held.cov[replica, agent])
        draw = random.normal(random.fold_in(key, address), (D, 2 * D))
        gain, is_stable = plan(held.mean[replica, agent] + draw @ spread.T)
        is_done = is_stable | (tries == ATTEMPTS - 1)
        gains = gains.at[replica, agent].set(jnp.where(is_stable, gain, gains[replica, agent]))
        return due.at[replica, agent].set(~is_done), gains, jnp.where(is_done, 0, tries + 1)

    return lax.while_loop(lambda loop: loop[0].any(), attempt, (due, held.gain, 0))[1]


def times(matrices, vectors):
    return (matrices * vectors[..., None, :]).sum(-1)


def step(is_common, carried, inputs):
    (x, held, cost), (t, key, noise) = carried, inputs
    due = (t - held.started > held.last_length) | (held.shrinkage < 0.5)
    gain = resample(held, due, key, is_common)
    state = held.estimate.at[..., :D].set(x[:, None, :D])
    planned = times(gain, state)
    known = [planned[:, n, 2 + n] + OWN_GAIN * (x[:, 2 + n] - state[:, n, 2 + n]) for n in (1, 2)]
    u = jnp.column_stack([planned[:, 0, :D], *known])
    cost += (times(Q, x) * x + times(R, u) * u).sum(-1)
    x = times(A, x) + times(B, u) + noise
    z = jnp.concatenate([state[..., :D], planned[..., :D]], -1)  # each agent infers agent 1's input
    direction = times(held.cov, z)
    share = 1 / (1 + (z * direction).sum(-1))
    weighted = (share[..., None] * direction)[..., None, :]
    held = Beliefs(
        held.mean + (x[:, None, :D] - times(held.mean, z))[..., None] * weighted,
        held.cov - direction[..., None] * weighted,
        gain,
        times(A, state) + times(B, planned),
        jnp.where(due, t, held.started),
        jnp.where(due, t - held.started, held.last_length),
        jnp.where(due, 1, held.shrinkage) * share,
    )
    return (x, held, cost), None


def regrets(replicas, is_common):
    def each(value):
        return jnp.broadcast_to(value, (replicas, AGENTS, *jnp.shape(value)))

    n, (sampling, noise) = len(A), random.split(random.key(0))
    first = Beliefs(*map(each, (jnp.ones((D, 2 * D)), jnp.eye(2 * D), jnp.zeros((n, n)), jnp.zeros(n), 0, 0, 1.0)))
    inputs = jnp.arange(1, HORIZON + 1), random.split(sampling, HORIZON), random.normal(noise, (HORIZON, replicas, n))
    carried = lax.scan(partial(step, is_common), (jnp.zeros((replicas, n)), first, jnp.zeros(replicas)), inputs)[0]
    return carried[2] - HORIZON * SOLUTION.optimal_cost


def against_jax(replicas, arm):
    """`local` is the whole call with default settings. `ray` is the stepping, without the actors' start."""
    compiled = jax.jit(partial(regrets, replicas, arm == "common")).lower().compile()
    run = partial(coseed.run, "ts-marl", arms=[arm], set={"replicas": replicas})
    medians = np.median(compiled()), run(engine="local")[arm].summary.regret.median
    with coseed.ray_session(keep_actors=True):
        theirs, local, on_ray = in_turns(
            lambda: timed(lambda: np.asarray(compiled())),
            lambda: timed(lambda: run(engine="local")),
            lambda: run()[arm].summary.seconds,
        )
    print(f"{arm}, {replicas} replicas; the median regrets of JAX and coseed are {medians[0]:.0f} and {medians[1]:.0f}")
    compare("local", local, theirs, "JAX")
    compare("ray", on_ray, theirs, "JAX")


def common():
    against_jax(50, "common")


def independent():
    against_jax(50, "independent")


def one_replica():
    against_jax(1, "common")


if __name__ == "__main__":
    main(common, independent, one_replica)
