"""The kernels of one agent's step, and the arrays that they work on. Every array has a row for each replica."""

import math
from typing import NamedTuple

import numpy as np

from coseed.agents.lq.posterior import absorb
from coseed.numerics.arrays import Floats, Ints, Mask, Words
from coseed.numerics.draws import mix, to_normals
from coseed.numerics.jit import kernel, short_loops
from coseed.numerics.linalg import add_multiple, copy_into, vecmat
from coseed.numerics.sparse import Rows, row_times
from coseed.plant.lq.messages import EPISODE_START, EPISODES, GAIN_HASH
from coseed.runtime.sampler import draw_uniforms

PROBING = -1  # the attempt at which probing noise is drawn, which no rejection loop reaches
UNSTARTED = -1  # the previous length before the first episode


class Belief(NamedTuple):
    """All that agents hold in common under a common seed (Lemma 3). A beacon carries it, a restart loses it."""

    factors: Floats  # the posterior
    weights: Floats
    shrinkage: Floats  # det(covariance) over its value at the episode's start
    ledger: Ints
    previous_length: Ints  # of an episode
    samples: Floats
    gains: Floats
    state: Floats  # the newest x1 that has arrived, then the estimate s
    seen_at: Ints  # the step of that x1, or 0
    inputs: Floats  # the last few u1, as this agent works them out


class RegressionRows(NamedTuple):
    """Room for the replicas that learn in a step, and for each one's row (next x1, x1, u1) and its weight."""

    replicas: Ints
    rows: Floats
    weights: Floats
    copied_rows: Floats
    data_factors: Floats  # see `Learner.data_alone`
    data_weights: Floats


@kernel
def update_posterior(
    step: int, x1: Floats, u1: Floats, arrived: Mask, belief: Belief, weight: float, regression: RegressionRows
) -> None:
    """Learn from the move to `x1`, where the state before it was seen too. An empty `u1` is inferred."""
    short_loops()
    d, memory = x1.shape[1], belief.inputs.shape[1]
    slot, count = (step - 1) % memory, 0
    for r in range(len(x1)):
        if not arrived[r]:
            continue
        state = belief.state[r]
        if step > 1 and belief.seen_at[r] == step - 1:
            row, applied = regression.rows[count], u1[r] if len(u1) else belief.inputs[r, slot]
            for i in range(d):
                row[i], row[d:][i] = x1[r, i], state[i]
            for i in range(len(applied)):
                row[2 * d :][i] = applied[i]
            regression.replicas[count], regression.weights[count] = r, weight
            count += 1
        for i in range(d):
            state[i] = x1[r, i]
        belief.seen_at[r] = step
    learning = regression.replicas[:count]
    if len(regression.data_weights):
        copy_into(regression.copied_rows[:count], regression.rows)
    absorb(belief.factors, belief.weights, learning, regression.rows, regression.weights)
    if len(regression.data_weights):
        for index in range(count):
            regression.weights[index] = weight
        absorb(regression.data_factors, regression.data_weights, learning, regression.copied_rows, regression.weights)
    for index in range(count):
        belief.shrinkage[regression.replicas[index]] *= regression.weights[index] / weight


@kernel
def start_episodes(step: int, starting: Ints, running: Mask, belief: Belief, shortest: int) -> int:
    """The two stopping rules (19). Lists the replicas whose episode ends here, and returns their number."""
    count = 0
    for r in range(len(running)):
        length = step - belief.ledger[r, EPISODE_START]
        ended = length > belief.previous_length[r] or belief.shrinkage[r] < 0.5
        if running[r] and ended and (length >= shortest or belief.previous_length[r] == UNSTARTED):
            belief.ledger[r, EPISODE_START] = step
            belief.ledger[r, EPISODES] += 1
            belief.previous_length[r], belief.shrinkage[r] = length, 1.0
            starting[count] = r
            count += 1
    return count


@kernel
def hash_gains(step: int, ledger: Ints, gains: Floats) -> None:
    """Bring the ledger up to date for the replicas whose episode starts at this step."""
    for r in range(len(ledger)):
        if ledger[r, EPISODE_START] == step:
            running = np.uint64(0)
            for i in range(gains.shape[1]):
                for value in gains[r, i]:
                    running = mix(running, np.float64(value).view(np.uint64))
            ledger[r, GAIN_HASH] = np.int64(running)


class ControlLaw(NamedTuple):
    """The fixed part of an agent's control law, and room for each replica's (u1, c) and its probing noise."""

    estimator: Floats
    local_gain: Rows
    corrections: Floats
    probes: Floats  # see `Learner`
    cursors: Words  # the sampler's
    plans: Floats
    noise: Floats
    row: Floats  # room for one (x1, s, u1, c)


@kernel
def _probe(step: int, size: float, m: int, law: ControlLaw) -> None:
    short_loops()
    for r in range(len(law.plans)):
        draw_uniforms(law.noise[r * m :][:m], law.cursors[r], step, PROBING)
    if not len(law.probes):
        to_normals(law.noise)
    for r in range(len(law.plans)):
        planned, noise = law.plans[r], law.noise[r * m :]
        for i in range(m):
            if len(law.probes):
                add_multiple(planned, math.copysign(size, noise[i] - 0.5), law.probes[r, i])
            else:
                planned[i] += size * noise[i]


@kernel
def apply_gain(step: int, actions: Floats, own: Floats, belief: Belief, law: ControlLaw, probing: float) -> None:
    """The action (12) and the next estimate (20), both with this agent's own gain.

    `actions` has columns for u1 first, if the seat includes agent 1.
    """
    short_loops()
    states, m = belief.state.shape[1], belief.inputs.shape[2]
    d, known = states - law.estimator.shape[1], law.corrections.shape[1]
    leading, row = actions.shape[1] - known, law.row
    slot = step % belief.inputs.shape[1]
    for r in range(len(actions)):
        vecmat(law.plans[r], belief.state[r], belief.gains[r])
    if probing:
        _probe(step, probing, m, law)
    for r in range(len(actions)):
        state, action, planned = belief.state[r], actions[r], law.plans[r]
        for i in range(m):
            belief.inputs[r, slot, i] = planned[i]
        for i in range(leading):
            action[i] = planned[i]
        vecmat(action[leading:], planned[m:], law.corrections)
        for i in range(states):
            row[i] = state[i]
        for i in range(len(row) - states):
            row[states:][i] = planned[i]
        vecmat(state[d:], row, law.estimator)
    for r in range(len(actions)):
        for i in range(known):
            actions[r][leading:][i] += row_times(law.local_gain, i, own[r])
