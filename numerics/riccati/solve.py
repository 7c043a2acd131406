"""The discrete-time algebraic Riccati equation, solved by doubling, checked, and refined where that is needed.

    P = Q + A'PA - A'PB (R + B'PB)^-1 B'PA,    K = -(R + B'PB)^-1 B'PA,    u = Kx.

R must be positive definite. A solution is returned only if it is accurate and A + BK is stable.
"""

from typing import NamedTuple

import numpy as np

from coseed.numerics.arrays import Floats, Mask
from coseed.numerics.jit import kernel, short_loops
from coseed.numerics.linalg import as_float_array, assign
from coseed.numerics.riccati.accuracy import ERROR, LEFT_OUT, NATURAL, PER_REACH, PUSH, VECTORS, error_of, natural_sizes
from coseed.numerics.riccati.doubling import by_doubling, radius_below
from coseed.numerics.riccati.refinement import SLOTS, balanced_start, refine
from coseed.numerics.simd import whole_lanes

_TRUSTED = 1e-9  # an estimate of the relative error
_LEAST_PRICES = (1e-6, 1e2)  # of an input, against the cost of the states that it moves; tried in turn


def workspace(states: int, inputs: int, left_out: Floats | float = 0.0) -> Floats:
    """`left_out` is the part of each state's cost-to-go that P does not hold. Errors are judged against both."""
    size = max(states, inputs)
    work = whole_lanes(SLOTS + 1, max(size, VECTORS), size)
    work[-1, LEFT_OUT, :states] = left_out
    return work


@kernel
def solve_into(P: Floats, K: Floats, closed: Floats, A: Floats, B: Floats, Q: Floats, R: Floats, work: Floats) -> bool:
    """Write P, K and closed = A + BK. False if there is no stabilizing solution that can be found accurately."""
    short_loops()
    natural_sizes(A, Q, work)
    found = by_doubling(P, K, closed, A, B, Q, R, work[-1, NATURAL], work)
    work[-1, ERROR, 0] = error = error_of(P, K, closed, A, B, Q, R, work) if found else np.inf
    if error <= _TRUSTED:
        return True
    for attempt in range(-1 if found else 0, len(_LEAST_PRICES)):
        start = P
        if attempt >= 0:
            start = work[SLOTS - 1][: len(A)]
            if not balanced_start(start, A, B, Q, R, _LEAST_PRICES[attempt], work):
                continue
        if refine(P, K, closed, A, B, Q, R, start, found, work):
            return radius_below(closed, 1.0, work)
    return False


class Regulators(NamedTuple):
    """For each problem of a stack: whether it has a stabilizing solution and, if so, P, K and A + BK.

    `doubt` estimates the relative error before any refinement, and so shows how much rounding in the data can matter.
    `per_state` is the amount of each state, and `1 / push` that of each input, that moves a cost of about one.
    It is zero for a state that the cost never sees.
    """

    solved: Mask
    P: Floats
    K: Floats
    closed_loop: Floats
    doubt: Floats
    per_state: Floats
    push: Floats


@kernel
def _solve_each(out: Regulators, A: Floats, B: Floats, Q: Floats, R: Floats, work: Floats) -> None:
    short_loops()
    for i in range(len(A)):
        out.solved[i] = solve_into(out.P[i], out.K[i], out.closed_loop[i], A[i], B[i], Q[i], R[i], work)
        out.doubt[i] = work[-1, ERROR, 0]
        assign(out.per_state[i], 1.0, work[-1, PER_REACH])
        assign(out.push[i], 1.0, work[-1, PUSH])


def solve_riccati(A: Floats, B: Floats, Q: Floats, R: Floats, left_out: Floats | float = 0.0) -> Regulators:
    """Solve a stack of problems. A is (count, n, n), B (count, n, m), Q (count, n, n) and R (count, m, m)."""
    count, n, m = B.shape
    if (A.shape, Q.shape, R.shape) != ((count, n, n), (count, n, n), (count, m, m)):
        raise ValueError(f"the shapes {A.shape}, {B.shape}, {Q.shape} and {R.shape} do not fit together")
    shapes = (n, n), (m, n), (n, n), (), (n,), (m,)
    out = Regulators(np.empty(count, bool), *(np.empty((count, *shape)) for shape in shapes))
    _solve_each(
        out, as_float_array(A), as_float_array(B), as_float_array(Q), as_float_array(R), workspace(n, m, left_out)
    )
    return out
