"""How a given gain would do on a given [A B] of system 1."""

import math

import numpy as np

from coseed.agents.lq.control_law import regressors
from coseed.numerics.arrays import Floats
from coseed.numerics.draws import log
from coseed.numerics.jit import allocating_kernel
from coseed.numerics.linalg import add_into
from coseed.numerics.matrices import add_scaled, corner, inner, times, transposed
from coseed.plant.lq.optimal.planning import PlanningModel, Scratch, fill_in

_SETTLED = 1e-6  # the share that a doubling of the time adds to the cost
_EXPLODING = 12.0  # the factor by which it multiplies the cost; that of a double integrator is 8
_SQUARINGS = 16


@allocating_kernel
def cost_after(steps: int, K: Floats, theta: Floats, W: Floats, planning: PlanningModel, scratch: Scratch) -> float:
    """The team's cost per step that system 1's noise causes after at least `steps` steps. Infinite if it explodes."""
    (inputs, n), moves = K.shape, corner(K, len(K), K.shape[1])
    add_scaled(moves, -1.0, planning.offset)
    fill_in(theta, planning, scratch)
    power, P = times(corner(scratch.B, n, inputs), moves), times(transposed(moves), times(planning.R, moves))
    add_into(power, scratch.A)
    add_into(P, planning.Q)
    before, cost, covered = 0.0, inner(W, P), 1
    while covered < steps and not (covered > n and abs(cost - before) <= _SETTLED * cost):
        add_into(P, times(transposed(power), times(P, power)))
        before, cost, covered, power = cost, inner(W, P), 2 * covered, times(power, power)
    return cost if 0 <= cost <= _EXPLODING * before else math.inf


@allocating_kernel
def own_loop(K: Floats, theta: Floats) -> Floats:
    """A + BK for system 1, under the part of the team's gain that takes x1 to u1."""
    d, p = theta.shape
    return times(theta, regressors(corner(K, p - d, d), d, p - d))


@allocating_kernel
def growth_rate(closed: Floats) -> float:
    """The logarithm of the spectral radius, from the size of a high power."""
    power, rate, share = corner(closed, len(closed), len(closed)), 0.0, 1.0
    for _ in range(_SQUARINGS):
        size, scaled = math.sqrt(inner(power, power)), np.zeros(power.shape)
        if not 0 < size < math.inf:
            return -math.inf
        add_scaled(scaled, 1 / size, power)
        power, rate, share = times(scaled, scaled), rate + share * log(size), share / 2
    return rate
