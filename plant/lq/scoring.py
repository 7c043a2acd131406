"""The regret and the excess cost of a batch of replicas.

Neither feeds back into a trajectory, so up to eight steps wait and are scored side by side, one in each lane.
That reads the large matrices of many known systems an eighth as often.
"""

from typing import ClassVar, NamedTuple

import numpy as np

from coseed.numerics.arrays import Floats, Ints
from coseed.numerics.jit import bind, inline_kernel, kernel, pinned, short_loops
from coseed.numerics.linalg import multiply, transpose_into
from coseed.numerics.simd import WIDTH, load, multiply_add, store, whole_lanes, zeros
from coseed.numerics.sparse import Rows, row_times, row_times_lanes
from coseed.plant.lq.dynamics import Dynamics, History
from coseed.runtime.state import Saved


class ScoringModel(NamedTuple):
    """The cost, and the optimal team against which it is measured.

    S = R + B'PB is never formed: it is `input_weight`, plus `move_weight` on what `moves` makes of an input,
    namely u1 and the known inputs' effect on s. Without an optimum, `gain` has no entry and `optimal_cost` is zero.
    """

    cost: Rows  # on (x, u), less the set-point
    setpoint: Rows  # from the signals
    public_x0: Floats
    local_gain: Rows  # of the known systems' own regulators
    local_loop: Rows  # their closed loop
    input_weight: Rows
    summary: Floats  # from the known states to s
    corrections: Floats  # from c to the known inputs
    moves: Floats
    gain: Floats  # this and the next three have one entry for all replicas, or one for each
    move_weight: Floats
    optimal_cost: Floats
    miss: Floats  # the best steady (x, u) less the set-point; it has no column if there are no signals


class _Scores(NamedTuple):
    totals: Floats  # the regret, then the excess cost
    private: Floats  # the part of each known state that only its own agent can know
    diverged_at: Ints


class _Workspace(NamedTuple):
    """One replica's waiting steps: a row for each variable, a column for each step."""

    xu: Floats
    common: Floats
    state: Floats
    best: Floats
    error: Floats
    move: Floats
    weighted: Floats
    sums: Floats
    signals: Floats


@inline_kernel
def _quadratic_form(M: Rows, X: Floats) -> object:
    total = zeros()
    for row in range(len(X)):
        total = multiply_add(total, load(X[row], 0), row_times_lanes(M, row, X))
    return total


@inline_kernel
def _excess_cost(model: ScoringModel, gain: Floats, weight: Floats, workspace: _Workspace) -> object:
    """(u^ - Kx^)' S (u^ - Kx^), where x^ and u^ leave out the private part, which `common` holds on entry."""
    xu, common, state, best, error, move, weighted, _, _ = workspace
    n, m = len(xu) - len(error), len(error) - len(model.corrections)
    d = n - len(common)
    for i in range(len(common)):
        store(common[i], 0, multiply_add(load(xu[d + i], 0), -1.0, load(common[i], 0)))
    for i in range(d):
        store(state[i], 0, load(xu[i], 0))
    multiply(state[d:], model.summary, common)
    multiply(best, gain, state)
    multiply(error[m:], model.corrections, best[m:])
    for i in range(m):
        store(error[i], 0, multiply_add(load(xu[n + i], 0), -1.0, load(best[i], 0)))
    for i in range(m, len(error)):
        beyond_own_law = multiply_add(load(xu[n + i], 0), -1.0, row_times_lanes(model.local_gain, i - m, xu[d:]))
        store(error[i], 0, multiply_add(beyond_own_law, -1.0, load(error[i], 0)))
    multiply(move, model.moves, error)
    multiply(weighted, weight, move)
    total = zeros()
    for i in range(len(move)):
        total = multiply_add(total, load(move[i], 0), load(weighted[i], 0))
    return multiply_add(_quadratic_form(model.input_weight, error), 1.0, total)


@inline_kernel
def _follow_private(out: Floats, private: Floats, noise: Floats, loop: Rows) -> None:
    """Fill a column of `out` for each row of `noise`, and move `private` on by as many steps."""
    for lane in range(len(noise)):
        for i in range(len(private)):
            out[i, lane] = private[i]
        for i in range(len(private)):
            private[i] = row_times(loop, i, out[:, lane]) + noise[lane, i]


@kernel
def _count_from_setpoint(steps: Floats, setpoint: Rows, workspace: _Workspace) -> None:
    short_loops()
    xu, signals = workspace.xu, workspace.signals
    for lane in range(len(steps)):
        for i in range(len(signals)):
            signals[i, lane] = steps[lane, len(xu) + i]
    for i in range(len(setpoint.starts) - 1):
        store(xu[i], 0, multiply_add(load(xu[i], 0), -1.0, row_times_lanes(setpoint, i, signals)))


@kernel
def _score(
    waiting: int, scores: _Scores, history: History, model: ScoringModel, workspace: _Workspace, centralized: bool
) -> None:
    short_loops()
    regret, excess, sums = scores.totals[0], scores.totals[1], workspace.sums
    for r in range(len(regret)):
        if scores.diverged_at[r]:
            regret[r] = excess[r] = np.inf
            continue
        own = min(r, len(model.optimal_cost) - 1)
        transpose_into(workspace.xu, history.xu[r][:waiting])
        if len(workspace.signals):
            _count_from_setpoint(history.xu[r][:waiting], model.setpoint, workspace)
        store(sums[0], 0, _quadratic_form(model.cost, workspace.xu))
        for lane in range(waiting):
            regret[r] += sums[0, lane] - model.optimal_cost[own]
        if not len(model.gain):
            continue
        for i in range(model.miss.shape[1]):
            for lane in range(waiting):
                workspace.xu[i, lane] -= model.miss[own, i]
        if centralized:
            for i in range(len(workspace.common)):
                store(workspace.common[i], 0, zeros())
        else:
            _follow_private(workspace.common, scores.private[r], history.noise[r][:waiting], model.local_loop)
        store(sums[1], 0, _excess_cost(model, model.gain[own], model.move_weight[own], workspace))
        for lane in range(waiting):
            excess[r] += max(0.0, sums[1, lane])


class Scorer(Saved):
    """Adds up the costs of the steps in the dynamics' history. `totals` has a row of regret and one of excess cost.

    Without an optimum, the first row is the cost itself. What `public_x0` misses of the first state is private.
    A `centralized` controller sees every state, so for it nothing is.
    """

    saved: ClassVar = {"totals": "totals", "private": "_private"}

    def __init__(self, model: ScoringModel, dynamics: Dynamics, centralized: bool) -> None:
        (count, signals), known = dynamics.v.shape, model.summary.shape[1]
        (planned, states), (moves, inputs) = model.gain.shape[1:], model.moves.shape
        self.totals, self._private = np.zeros((2, count)), (dynamics.x - model.public_x0)[:, dynamics.d :].copy()
        sizes = (dynamics.peaks.shape[1], known, states, planned, inputs, moves, moves, 2, signals)
        workspace = _Workspace(*(whole_lanes(size, WIDTH) for size in sizes))
        scores = _Scores(self.totals, self._private, dynamics.diverged_at)
        self._fixed = pinned(scores), pinned(dynamics.history), pinned(model), pinned(workspace), centralized
        self._score = bind(_score, 0, *self._fixed)

    def score(self, steps: int) -> None:
        """Score the steps in the history's first slots."""
        self._score(steps, *self._fixed)
