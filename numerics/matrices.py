"""Small matrices as values, with which a kernel reads like its formula."""

import numpy as np

from coseed.numerics.arrays import Floats
from coseed.numerics.jit import allocating_kernel, kernel
from coseed.numerics.linalg import add_into, add_multiple, copy_into, dot, multiply, transpose_into
from coseed.numerics.simd import WIDTH

_SETTLED = 1e-6  # the share that a doubling adds to each variance
_EXPLODED = 100  # the mean of a power's diagonal for the noisy states, which does not depend on units


@allocating_kernel
def corner(M: Floats, rows: int, columns: int) -> Floats:
    """A copy of M's upper left corner."""
    out = np.empty((rows, columns))
    copy_into(out, M)
    return out


@allocating_kernel
def times(A: Floats, B: Floats) -> Floats:
    """A B"""
    out = np.empty((len(A), B.shape[1]))
    multiply(out, A, B)
    return out


@allocating_kernel
def transposed(M: Floats) -> Floats:
    out = np.empty((M.shape[1], len(M)))
    transpose_into(out, M)
    return out


@allocating_kernel
def identity(rows: int, columns: int) -> Floats:
    """Ones on the diagonal, in any shape."""
    out = np.zeros((rows, columns))
    for i in range(min(rows, columns)):
        out[i, i] = 1.0
    return out


@kernel
def inner(A: Floats, B: Floats) -> float:
    """tr(A'B), over the corner that A covers."""
    total = 0.0
    for i in range(len(A)):
        total += dot(A[i], B[i])
    return total


@kernel
def add_scaled(out: Floats, factor: float, M: Floats) -> None:
    """out += factor * M, over the corner that both cover."""
    for i in range(min(len(out), len(M))):
        add_multiple(out[i], factor, M[i])


@kernel
def _double(room: Floats, first: Floats, steps: int) -> None:
    """Apart from its caller, since allocating and counting references here would take longer than the products."""
    X, power, turned, later, spare = room[0], room[1], room[2], room[3], room[4]
    growing = True
    while steps > 0 and growing and abs(inner(first, power)) < _EXPLODED * len(first):
        transpose_into(turned, power)
        multiply(spare, power, X)
        multiply(later, spare, turned)
        growing = False
        for i in range(len(X)):
            growing |= later[i, i] > _SETTLED * X[i, i]
        add_into(X, later)
        multiply(spare, power, power)
        power, spare, steps = spare, power, (steps - 1) // 2


@allocating_kernel
def state_covariance(closed: Floats, noise: Floats, steps: int) -> Floats:
    """The state's covariance after about `steps` steps, if `noise` is that of the noise on the leading states.

    It is found by doubling, which stops early if the loop explodes.
    """
    n = len(closed)
    room = np.zeros((5, n, -(-n // WIDTH) * WIDTH))
    add_scaled(room[0], 1.0, noise)
    copy_into(room[1], closed)
    _double(room, identity(len(noise), len(noise)), steps)
    return corner(room[0], n, n)
