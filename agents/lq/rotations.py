"""Gentleman's rotations, which add a row of data to a regression that is kept as L'DL."""

import numpy as np

from coseed.numerics.arrays import Floats, Ints
from coseed.numerics.jit import inline_kernel
from coseed.numerics.simd import WIDTH, load, multiply_add, store, zeros


@inline_kernel
def rotate(line: Floats, weight: float, row: Floats, remaining: float, entry: float) -> tuple[float, float]:
    """Clear a row's `entry` against a line of L, given up to its diagonal. Returns the weights that both then have."""
    total = weight + remaining * entry * entry
    kept, gained = weight / total, remaining * entry / total
    for column in range(0, len(line), WIDTH):
        values, old = load(row, column), load(line, column)
        store(row, column, multiply_add(values, -entry, old))
        store(line, column, multiply_add(multiply_add(zeros(), kept, old), gained, values))
    return total, remaining * kept


@inline_kernel
def absorb(factors: Floats, weights: Floats, replicas: Ints, rows: Floats, remaining: Floats) -> None:
    """Equations (17) and (18) for each of `replicas`, with its row (next x1, x1, u1) and that row's weight.

    Destroys the rows, and scales each weight by the new determinant over the old one. The replicas take turns,
    so that one's divisions do not hold up the next.
    """
    p = weights.shape[1]
    d = factors.shape[2] - p
    for back in range(p):
        i, length = np.uint64(p - 1 - back), np.uint64(d + p - 1 - back)
        for index in range(len(replicas)):
            r, row = np.uint64(replicas[index]), rows[index]
            line = factors[r, i][:length]
            weights[r, i], remaining[index] = rotate(line, weights[r, i], row, remaining[index], row[length])
