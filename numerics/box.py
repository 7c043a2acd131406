"""The least of a convex quadratic within a box, by the dual active-set method (Goldfarb and Idnani, 1983)."""

import math

import numpy as np

from coseed.numerics.arrays import Floats
from coseed.numerics.jit import inline_kernel, kernel, short_loops
from coseed.numerics.linalg import add_multiple, assign, copy_into

_FIXED = 1e-14  # an entry that has lost all but this share of its freedom is fixed by those that are held
_ROUNDS = 10  # for each entry; only rounding could make the method cycle


def box_work(moves: Floats) -> Floats:
    """Room for `confine`, given one matrix of moves or a stack."""
    return np.zeros((moves.shape[-2] + 1, moves.shape[-1]))


@inline_kernel
def is_outside(entries: Floats, bounds: Floats) -> bool:
    found = False
    for i in range(bounds.shape[1]):
        found |= (entries[i] < bounds[0, i]) | (entries[i] > bounds[1, i])
    return found


@inline_kernel
def _exchange(table: Floats, row: int, column: int) -> None:
    """Let an entry and the force on it change places, as cause and effect."""
    inverse = 1 / table[row, column]
    for i in range(len(table)):
        if i != row:
            factor = -table[i, column] * inverse
            add_multiple(table[i], factor, table[row])
            table[i, column] = factor
    assign(table[row], inverse, table[row])
    table[row, column] = inverse


@kernel
def confine(point: Floats, first: int, moves: Floats, bounds: Floats, work: Floats) -> bool:
    """Move `point` from the free least to that whose entries from `first` on are within `bounds`, if there is one.

    `moves` has the inverse Hessian's rows for those entries: how the point follows a force on each. Equality
    constraints make it singular. The last row of `work` is left at 1 for an entry that is held low, -1 high, or else 0.
    """
    short_loops()
    m = len(moves)
    table, sides, entries = work[:m], work[m], point[first:]  # a held entry stands for the force on it meanwhile
    copy_into(table, moves)
    for i in range(m):
        sides[i] = 0.0
    worst, side, force, is_found = -1, 0.0, 0.0, False
    for _ in range(_ROUNDS * m):
        if worst < 0:
            most, force = -1.0, 0.0
            for i in range(m):
                beyond = min(max(entries[i], bounds[0, i]), bounds[1, i]) - entries[i]
                if sides[i] == 0 and abs(beyond) > 0:
                    price = beyond * beyond / abs(table[i, first + i])
                    if price > most:
                        worst, most, side = i, price, math.copysign(1.0, beyond)
            if worst < 0:
                is_found = True
                break
        # Push that entry until it reaches its bound, or until one that is held comes free.
        rates, step, changed = table[worst][first:], math.inf, worst
        rounded = abs(moves[worst, first + worst])  # the size of the terms whose difference is its freedom
        for i in range(m):
            rounded += abs(sides[i] * rates[i] * rates[i] * moves[i, first + i])
        if rates[worst] > _FIXED * rounded:
            step = side * (bounds[int(side < 0), worst] - entries[worst]) / rates[worst]
        for i in range(m):
            if side * sides[i] * rates[i] < 0 and abs(entries[i] / rates[i]) < step:
                step, changed = abs(entries[i] / rates[i]), i
        if not step < math.inf:
            break
        add_multiple(point, side * step, table[worst])
        _exchange(table, changed, first + changed)
        force += side * step
        if changed == worst:
            entries[worst], sides[worst], worst = force, side, -1
        else:
            entries[changed], sides[changed] = bounds[int(sides[changed] < 0), changed], 0.0
    for i in range(m):
        if sides[i]:
            entries[i] = bounds[int(sides[i] < 0), i]
    return is_found
