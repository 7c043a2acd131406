"""A soft start: an input whose effect the prior leaves open begins small, and outgrows its past by degrees."""

import math

import numpy as np

from coseed.agents.lq.learners.widening import Priors, is_open
from coseed.numerics.arrays import Floats
from coseed.numerics.jit import allocating_kernel
from coseed.numerics.linalg import assign, dot, solve_inplace
from coseed.numerics.matrices import corner, times, transposed

_FIRST_PROBE, _USUAL_PROBE = 1e-4, 0.5  # in natural units
_RAMP = 8.0  # the most by which a probe may exceed the root of the summed squares of all earlier inputs
_LEAP = 70.0  # the same up to the usual probe, while no input has been felt; an unstable plant does not wait
_FEEDBACK = 2.0  # the gain's limit over the probes'; at equal limits, the two could cancel and teach nothing


@allocating_kernel
def largest_inputs(priors: Priors, r: int, w: float) -> Floats:
    """How large a probe of each input may be now."""
    d, p = priors.means[r].shape
    largest, leap = np.full(p - d, np.inf), _LEAP
    for j in range(d, p):
        if priors.added[r, j] > priors.natural[j]:
            leap = 0.0
    for j in range(d, p):
        if is_open(priors, r, j):
            past = 0.0
            for i in range(j, p):
                past += priors.data_weights[r, i] * priors.data_factors[r, i, d + j] ** 2
            past, unit = math.sqrt(w * past), math.sqrt(w / priors.natural[j])
            largest[j - d] = max(_FIRST_PROBE * unit, min(leap * past, _USUAL_PROBE * unit), _RAMP * past)
    return largest


@allocating_kernel
def restrain_probes(probes: Floats, largest: Floats, limits: Floats, room: float) -> None:
    """Nor does a probe take more than the share `room` of the range between `limits`, if these have rows."""
    share, inputs = 1.0, transposed(probes)
    for j in range(len(largest)):
        most = min(largest[j], room * (limits[1, j] - limits[0, j])) if len(limits) else largest[j]
        share = min(share, most / math.sqrt(dot(inputs[j], inputs[j])))
    for row in range(len(probes)):
        assign(probes[row], share, probes[row])


@allocating_kernel
def restraint(K: Floats, moves: Floats, state: Floats, largest: Floats) -> Floats:
    """Minus the cheapest change of gain that keeps u1 within its limit at this state."""
    m = len(moves)
    excess = np.zeros((m, K.shape[1]))
    for j in range(m):
        size, limit = abs(dot(K[j], state)), _FEEDBACK * largest[j]
        if size > limit:
            assign(excess[j], 1 - limit / size, K[j])
    solve_inplace(corner(moves, m, m), excess, np.empty((m, 0)))
    return times(transposed(moves), excess)
