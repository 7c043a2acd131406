"""The discrete-time algebraic Riccati equation, solved by doubling, checked, and refined where that is needed.

    P = Q + A'PA - A'PB (R + B'PB)^-1 B'PA,    K = -(R + B'PB)^-1 B'PA,    u = Kx.

R must be positive definite. A solution is returned only if it is accurate and A + BK is stable:

1. Doubling gives P and K. They are taken if an estimate of their error is at most `TRUSTED`.
2. Otherwise Newton's method, in twice the precision, runs from them, or from the solution of an easier problem.
3. If doubling proves to have been within `TOLERANCE` of Newton's limit, its answer stays, so that the bits of an
   accurate answer do not depend on the estimate. If not, the limit replaces it. Without a limit there is no answer.
"""

from typing import NamedTuple

import numpy as np

from coseed.numerics.arrays import Floats, Mask
from coseed.numerics.jit import inline_kernel, kernel, short_loops
from coseed.numerics.linalg import as_float_array, assign, copy_into
from coseed.numerics.riccati import accuracy
from coseed.numerics.riccati.accuracy import BOUND, ERROR, INPUT_SIZE, LEFT_OUT, NATURAL, PER_REACH, SURE, VECTORS
from coseed.numerics.riccati.doubling import by_doubling, radius_below
from coseed.numerics.riccati.refinement import REFINED_K, REFINED_P, SLOTS, balanced_start, refine
from coseed.numerics.simd import whole_lanes

TOLERANCE = 9.5e-9  # of a measured relative error. The promise is 1e-8, and Newton's limit is good to 1e-11.
TRUSTED = 1e-9  # an estimate of the relative error
_SHARP = 1e-10  # where the estimate is reported, a first-order bound above this is replaced by a sharper one
_LEAST_PRICES = (1e-6, 1e2)  # of an input, against the cost of the states that it moves; tried in turn


def workspace(
    states: int, inputs: int, left_out: Floats | float = 0.0, tolerance: Floats | float = TOLERANCE
) -> Floats:
    """Room for `solve_into`. Errors are judged against P plus `left_out`, each state's cost-to-go that P lacks."""
    size = max(states, inputs)
    work = whole_lanes(SLOTS + 1, max(size, VECTORS), size)
    work[-1, LEFT_OUT, :states], work[-1, BOUND], work[-1, SURE] = left_out, tolerance, TRUSTED
    work[-1, accuracy.ONES] = 1
    return work


@inline_kernel
def _trusted(work: Floats) -> float:
    """A caller that asks for less than `TOLERANCE` is spared the refinement sooner."""
    return float(max(TRUSTED, work[-1, BOUND, 0] / 10))


@kernel
def solve_into(P: Floats, K: Floats, closed: Floats, A: Floats, B: Floats, Q: Floats, R: Floats, work: Floats) -> bool:
    """Write P, K and closed = A + BK. False if there is no stabilizing solution that can be found accurately."""
    short_loops()
    accuracy.natural_sizes(A, Q, work)
    found = by_doubling(P, K, closed, A, B, Q, R, work[-1, NATURAL], work)
    work[-1, ERROR, 0] = error = accuracy.error_of(P, K, closed, A, B, Q, R, work) if found else np.inf
    if error <= _trusted(work):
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
    """The solutions of a stack of problems, or of one.

    Attributes
    ----------
    solved
        Whether there is an accurate stabilizing solution. If not, the other fields mean nothing.
    P, K
        The cost-to-go and the gain.
    refined_P, refined_K
        Newton's limit where that was computed, and otherwise P and K again.
    error
        The estimate of the relative error before any refinement. It shows how much rounding in the data can matter.
    state_units
        The amount of each state that moves a cost of about one. It is zero for a state that the cost never sees.
    input_sizes
        The root of the cost that one unit of each input moves.
    """

    solved: Mask
    P: Floats
    K: Floats
    refined_P: Floats
    refined_K: Floats
    error: Floats
    state_units: Floats
    input_sizes: Floats


@kernel
def _solve_each(out: Regulators, closed: Floats, A: Floats, B: Floats, Q: Floats, R: Floats, work: Floats) -> None:
    short_loops()
    for i in range(len(A)):
        out.solved[i] = solve_into(out.P[i], out.K[i], closed, A[i], B[i], Q[i], R[i], work)
        out.error[i] = work[-1, ERROR, 0]
        is_refined = not out.error[i] <= _trusted(work)
        copy_into(out.refined_P[i], work[REFINED_P] if is_refined else out.P[i])
        copy_into(out.refined_K[i], work[REFINED_K] if is_refined else out.K[i])
        assign(out.state_units[i], 1.0, work[-1, PER_REACH])
        assign(out.input_sizes[i], 1.0, work[-1, INPUT_SIZE])


def solve_riccati(A: Floats, B: Floats, Q: Floats, R: Floats, work: Floats | None = None) -> Regulators:
    """Solve a stack of problems. A is (count, n, n), B (count, n, m), Q (count, n, n) and R (count, m, m)."""
    count, n, m = B.shape
    if (A.shape, Q.shape, R.shape) != ((count, n, n), (count, n, n), (count, m, m)):
        raise ValueError(f"the shapes {A.shape}, {B.shape}, {Q.shape} and {R.shape} do not fit together")
    shapes = (n, n), (m, n), (n, n), (m, n), (), (n,), (m,)
    out = Regulators(np.empty(count, bool), *(np.zeros((count, *shape)) for shape in shapes))
    work = workspace(n, m) if work is None else work
    work[-1, SURE] = _SHARP
    _solve_each(out, np.empty((n, n)), as_float_array(A), as_float_array(B), as_float_array(Q), as_float_array(R), work)
    return out
