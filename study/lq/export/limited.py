"""One step of an exported controller within its limits, by the agents' own rules."""

import numpy as np

from coseed.agents.lq.limits import Limits, SteadyLimits, limit, limit_aim
from coseed.agents.lq.targets import Aim
from coseed.lq.export.controller import Controller, SteadyShift
from coseed.numerics.arrays import Floats
from coseed.numerics.box import box_work


def _aim(shift: SteadyShift, y: Floats, planned: Floats, limits: Limits) -> Floats:
    """The h of the best steady state within the limits. `planned` moves as the agent's did."""
    xi, linear, none = (shift.free @ y)[None], shift.Dss @ y, np.empty((1, 0))
    planned[0, : len(shift.Dh1)] += shift.Dh1 @ (xi[0, : len(linear)] - linear)
    to_plan, gains = shift.to_plan.T.copy(), shift.gain.T[None].copy()
    aim = Aim(none[None], none, none, to_plan, np.empty((len(to_plan), 0)), xi, xi @ to_plan, none, none)
    limit_aim(planned, gains, aim, limits, SteadyLimits.of(shift.cost.copy(), shift.model[None].copy(), gains))
    return np.asarray(xi[0, : len(linear)] - linear)


def limited_step(controller: Controller, s: Floats, y: Floats) -> tuple[Floats, Floats]:
    """The next s, and the input."""
    next_s, u = controller.A @ s + controller.B @ y, controller.C @ s + controller.D @ y
    if leading := controller.leading:
        limits = Limits(leading.bounds.copy(), leading.moves[None].copy(), box_work(leading.moves))
        asked, planned = leading.Cu1 @ s + leading.Du1 @ y, np.zeros((1, leading.moves.shape[1]))
        planned[0, : len(asked)] = asked
        if shift := controller.shift:
            h = _aim(shift, y, planned, limits)
            next_s, u, asked = next_s + shift.Bh @ h, u + shift.Dh @ h, asked + shift.Dh1 @ h
        limit(planned, limits)
        e = np.clip(planned[0, : len(asked)], *leading.bounds) - asked
        next_s, u = next_s + leading.Be @ e, u + leading.De @ e
    return next_s, np.clip(u, *controller.bounds)
