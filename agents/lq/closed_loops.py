"""How a given gain would do on a given [A B] of system 1."""

import math

import numpy as np

from coseed.agents.lq.control_law import regressors
from coseed.numerics.arrays import Floats
from coseed.numerics.draws import log
from coseed.numerics.jit import allocating_kernel, short_loops
from coseed.numerics.linalg import add_into, copy_into, multiply, transpose_into
from coseed.numerics.matrices import add_scaled, corner, inner, times, transposed
from coseed.numerics.simd import WIDTH
from coseed.plant.lq.optimal.planning import PlanningModel, Scratch, fill_in

_SETTLED = 1e-4  # the share that a doubling of the time adds to the cost
_EXPLODING = 12.0  # the factor by which it multiplies the cost; that of a double integrator is 8
_SQUARINGS = 16


@allocating_kernel
def cost_after(steps: int, K: Floats, theta: Floats, W: Floats, planning: PlanningModel, scratch: Scratch) -> float:
    """The team's cost per step that system 1's noise causes after at least `steps` steps. Infinite if it explodes."""
    short_loops()
    inputs, n = K.shape
    room = np.empty((5, max(n, inputs), -(-n // WIDTH) * WIDTH))
    moves, P, power, turned, spare = room[0][:inputs], room[1][:n], room[2][:n], room[3][:n], room[4]
    copy_into(moves, K)
    add_scaled(moves, -1.0, planning.offset)
    fill_in(theta, planning, scratch)
    multiply(power, scratch.B, moves)
    add_into(power, scratch.A)
    multiply(spare[:inputs], planning.R, moves)
    multiply(P, transposed(moves), spare[:inputs])
    add_into(P, planning.Q)
    before, cost, covered, spare, later = 0.0, inner(W, P), 1, spare[:n], room[0][:n]
    while covered < steps and not (covered > n and abs(cost - before) <= _SETTLED * cost):
        transpose_into(turned, power)
        multiply(spare, P, power)
        multiply(later, turned, spare)
        add_into(P, later)
        multiply(spare, power, power)
        before, cost, covered, power, spare = cost, inner(W, P), 2 * covered, spare, power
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
