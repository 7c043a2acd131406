"""The regret and the excess cost of a batch of replicas.

Neither feeds back into a trajectory, so up to eight steps wait and are scored side by side, one in each lane.
That reads the large matrices of many known systems an eighth as often.
"""

from typing import NamedTuple

from coseed.numerics.arrays import Floats
from coseed.numerics.jit import inline_kernel, kernel, short_loops
from coseed.numerics.linalg import multiply, transpose_into
from coseed.numerics.simd import WIDTH, load, multiply_add, store, whole_lanes, zeros
from coseed.numerics.sparse import Rows, row_times_lanes
from coseed.plant.lq.dynamics import Optima, Physics, Replicas


class ScoreWorkspace(NamedTuple):
    """Room for one replica's waiting steps: a row for each variable, a column for each step."""

    xu: Floats
    common: Floats
    state: Floats
    best: Floats
    error: Floats
    move: Floats
    weighted: Floats
    sums: Floats

    @staticmethod
    def of(physics: Physics, optima: Optima) -> "ScoreWorkspace":
        (planned, states), (moves, inputs) = optima.gain.shape[1:], physics.moves.shape
        sizes = (len(physics.cost.starts) - 1, physics.summary.shape[1], states, planned, inputs, moves, moves, 2)
        return ScoreWorkspace(*(whole_lanes(size, WIDTH) for size in sizes))


@inline_kernel
def _quadratic_form(M: Rows, X: Floats) -> object:
    total = zeros()
    for row in range(len(X)):
        total = multiply_add(total, load(X[row], 0), row_times_lanes(M, row, X))
    return total


@inline_kernel
def _excess_cost(physics: Physics, gain: Floats, weight: Floats, sheet: ScoreWorkspace) -> object:
    """(u^ - Kx^)' S (u^ - Kx^), where x^ and u^ leave out the private part, which `sheet.common` holds on entry."""
    xu, common, state, best, error, move, weighted, _ = sheet
    n, m = len(xu) - len(error), len(error) - len(physics.corrections)
    d = n - len(common)
    for i in range(len(common)):
        store(common[i], 0, multiply_add(load(xu[d + i], 0), -1.0, load(common[i], 0)))
    for i in range(d):
        store(state[i], 0, load(xu[i], 0))
    multiply(state[d:], physics.summary, common)
    multiply(best, gain, state)
    multiply(error[m:], physics.corrections, best[m:])
    for i in range(m):
        store(error[i], 0, multiply_add(load(xu[n + i], 0), -1.0, load(best[i], 0)))
    for i in range(m, len(error)):
        beyond_own_law = multiply_add(load(xu[n + i], 0), -1.0, row_times_lanes(physics.local_gain, i - m, xu[d:]))
        store(error[i], 0, multiply_add(beyond_own_law, -1.0, load(error[i], 0)))
    multiply(move, physics.moves, error)
    multiply(weighted, weight, move)
    total = zeros()
    for i in range(len(move)):
        total = multiply_add(total, load(move[i], 0), load(weighted[i], 0))
    return multiply_add(_quadratic_form(physics.input_weight, error), 1.0, total)


@kernel
def score(waiting: int, replicas: Replicas, physics: Physics, optima: Optima, sheet: ScoreWorkspace) -> None:
    """Add the costs of the steps that wait to each replica's totals."""
    short_loops()
    for r in range(len(replicas.xu)):
        if replicas.diverged_at[r]:
            continue
        own = min(r, len(optima.cost) - 1)
        transpose_into(sheet.xu, replicas.waiting_xu[r][:waiting])
        transpose_into(sheet.common, replicas.waiting_private[r][:waiting])
        store(sheet.sums[0], 0, _quadratic_form(physics.cost, sheet.xu))
        store(sheet.sums[1], 0, _excess_cost(physics, optima.gain[own], optima.move_weight[own], sheet))
        for lane in range(waiting):
            replicas.regret[r] += sheet.sums[0, lane] - optima.cost[own]
            replicas.excess[r] += max(0.0, sheet.sums[1, lane])
