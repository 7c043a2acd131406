"""Keeping agent 1's input within its limits, at the least cost to the plan."""

from typing import NamedTuple

import numpy as np

from coseed.numerics.arrays import Floats, Ints
from coseed.numerics.jit import allocating_kernel, bind, inline_kernel, kernel, pinned, short_loops
from coseed.numerics.linalg import add_into, add_multiple, copy_into, equal, solve_inplace
from coseed.numerics.matrices import corner, identity, inner, times, transposed
from coseed.plant.lq.optimal.planning import Planner, PlanningModel, Scratch, fill_in


class Limits(NamedTuple):
    bounds: Floats  # a row of lows and a row of highs
    moves: Floats  # each replica's rows of (R + B'PB)^-1 for u1: how all inputs best follow one that is forced
    work: Floats


@inline_kernel
def _hold(planned: Floats, limits: Limits, r: int) -> None:
    """Hold the input that is furthest out at its limit, let the others make up for it, and repeat."""
    short_loops()
    moves, bounds = limits.work, limits.bounds
    copy_into(moves, limits.moves[r])
    for _ in range(len(moves)):
        worst, most, shift = -1, 0.0, 0.0
        for i in range(len(moves)):
            beyond = min(max(planned[i], bounds[0, i]), bounds[1, i]) - planned[i]
            if moves[i, i] > 0 and beyond * beyond > most * moves[i, i]:
                worst, most, shift = i, beyond * beyond / moves[i, i], beyond
        if worst < 0:
            break
        add_multiple(planned, shift / moves[worst, worst], moves[worst])
        for i in range(len(moves)):
            if i != worst:
                add_multiple(moves[i], -moves[i, worst] / moves[worst, worst], moves[worst])
        for i in range(len(moves)):
            moves[worst, i] = moves[i, worst] = 0.0


@kernel
def limit(planned: Floats, limits: Limits) -> None:
    """Bring each replica's row of planned inputs within the limits."""
    short_loops()
    for r in range(len(planned)):
        is_outside = False
        for i in range(limits.bounds.shape[1]):
            is_outside |= (planned[r, i] < limits.bounds[0, i]) | (planned[r, i] > limits.bounds[1, i])
        if is_outside:
            _hold(planned[r], limits, r)


@allocating_kernel
def _find_moves(
    replicas: Ints, models: Floats, values: Floats, moves: Floats, model: PlanningModel, scratch: Scratch
) -> None:
    n, inputs = model.B.shape
    last = -1
    for r in replicas:
        if last >= 0 and equal(models[r], models[last]) and equal(values[r], values[last]):
            copy_into(moves[r], moves[last])
            continue
        fill_in(models[r], model, scratch)
        B, found = corner(scratch.B, n, inputs), identity(inputs, moves.shape[1])
        S = times(times(transposed(B), values[r]), B)
        add_into(S, model.R)
        solve_inplace(S, found, np.empty((inputs, 0)))
        if inner(found, found) < np.inf:
            copy_into(moves[r], transposed(found))
            last = r


class Limiter:
    """The part of an agent that limits on u1 need. `kept` is what it adds to the belief."""

    def __init__(self, bounds: Floats, planner: Planner) -> None:
        (count, n, inputs), m = planner.gains.shape, bounds.shape[1]
        self._unmoved = np.eye(m, inputs)
        self.limits = Limits(bounds, np.tile(self._unmoved, (count, 1, 1)), np.empty((m, inputs)))
        self.kept = {"moves": self.limits.moves}
        if not len(planner.values):
            planner.values = self.kept["cost-to-go"] = np.zeros((count, n, n))
        fixed = planner.samples, planner.values, self.limits.moves
        self._fixed = *fixed, pinned(planner.model), pinned(Scratch.of(planner.model))
        self._find_moves = bind(_find_moves, np.empty(0, np.int64), *self._fixed) if inputs > 1 else None

    def replan(self, replicas: Ints) -> None:
        if self._find_moves:
            self._find_moves(replicas, *self._fixed)

    def only_clip(self, replicas: Ints) -> None:
        """Until the next plan, no input makes up for another, which would take a model."""
        self.limits.moves[replicas] = self._unmoved
