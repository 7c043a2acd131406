"""Keeping agent 1's input within its limits, at the least cost to the plan.

With signals, the agent aims at the best steady state within the limits. The law for the free steady state is shifted to
rest there, but keeps the pull that the limits block. It is not shifted if no such state exists, or if all inputs of an
unstable model would be at limits.
"""

from typing import NamedTuple

import numpy as np

from coseed.agents.lq.targets import Aim
from coseed.numerics.arrays import Floats, Ints, Mask
from coseed.numerics.box import box_work, confine, is_outside
from coseed.numerics.jit import allocating_kernel, bind, kernel, pinned, short_loops
from coseed.numerics.linalg import add_into, add_multiple, assign, copy_into, equal, solve_inplace, vecmat
from coseed.numerics.matrices import corner, identity, inner, times, transposed
from coseed.numerics.riccati.doubling import radius_below
from coseed.plant.lq.optimal.planning import Planner, PlanningModel, Scratch, fill_in
from coseed.plant.lq.optimal.targets import solve_moves


class Limits(NamedTuple):
    bounds: Floats  # a row of lows and a row of highs
    moves: Floats  # each replica's rows of (R + B'PB)^-1 for u1: how all inputs best follow one that is forced
    work: Floats


class SteadyLimits(NamedTuple):
    """What keeps each replica's steady state within the limits."""

    cost: Floats  # this and the next are those of `Targets`
    models: Floats
    solved: Floats  # the models for which the next two hold, since they are found only when a limit binds
    moves: Floats  # as from `solve_moves`
    is_stable: Mask
    work: Floats
    powers: Floats  # room for two of A,
    cone: Floats  # for the bounds on a step away from the steady u1,
    rows: Floats  # and for three rows of up to (x1, s, u1, c)

    @staticmethod
    def of(cost: Floats, models: Floats, gains: Floats) -> "SteadyLimits":
        count, d, p = models.shape
        solved, moves = np.full(models.shape, np.nan), np.zeros((count, p - d, p))
        room = box_work(moves), np.empty((2, d, d)), np.empty((2, p - d)), np.empty((3, sum(gains.shape[1:])))
        return SteadyLimits(cost, models, solved, moves, np.zeros(count, bool), *room)


@kernel
def limit(planned: Floats, limits: Limits) -> None:
    """Bring each replica's row of planned inputs within the limits."""
    short_loops()
    for r in range(len(planned)):
        if is_outside(planned[r], limits.bounds):
            confine(planned[r], 0, limits.moves[r], limits.bounds, limits.work)


@kernel
def limit_aim(planned: Floats, gains: Floats, aim: Aim, limits: Limits, steady: SteadyLimits) -> None:
    """Aim at the best steady state within the limits, and shift the plans, made for the free one, to rest there.

    There the free law still pulls. The part of that pull which the limits block is kept, as their multiplier. Without
    it, a heater that is off would start whenever the room was below its steady state, though above the set-point.
    """
    short_loops()
    (d, p), (n, inputs), cone = steady.models.shape[1:], gains.shape[1:], steady.cone
    best, gap, pull, sides = steady.rows[0][:p], steady.rows[1], steady.rows[2][:inputs], steady.work[p - d]
    for r in range(len(planned)):
        xi, model = aim.xi[r], steady.models[r]
        if not is_outside(xi[d:], limits.bounds) or np.isnan(model[0, 0]):
            continue
        if not equal(model, steady.solved[r]):
            solve_moves(steady.moves[r], model, steady.cost)
            steady.is_stable[r] = radius_below(model, np.float64(1), steady.powers)
            copy_into(steady.solved[r], model)
        assign(best, 1.0, xi)
        is_found, can_stay = confine(best, d, steady.moves[r], limits.bounds, steady.work), steady.is_stable[r]
        for i in range(p - d):
            cone[0, i], cone[1, i] = 0.0 if sides[i] > 0 else -np.inf, 0.0 if sides[i] < 0 else np.inf
            can_stay |= sides[i] == 0  # an unstable model needs an input with room on both sides
        if not (is_found and can_stay):
            continue
        assign(xi[:p], 1.0, best)
        assign(gap, -1.0, aim.steady[r])
        vecmat(aim.steady[r], xi, aim.to_plan)
        vecmat(aim.feedforward[r], xi, aim.to_known)
        add_multiple(gap, 1.0, aim.steady[r])
        vecmat(pull, gap, gains[r])
        add_multiple(pull, -1.0, gap[n:])
        confine(pull, 0, limits.moves[r], cone, limits.work)
        add_multiple(planned[r], -1.0, pull)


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
        self.limits = Limits(bounds, np.tile(self._unmoved, (count, 1, 1)), box_work(self._unmoved))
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
