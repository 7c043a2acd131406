"""The steady state at which an agent aims, given its model and the newest signals."""

from typing import NamedTuple

import numpy as np

from coseed.agents.lq.config import AgentConfig
from coseed.agents.lq.inbox import Inbox
from coseed.agents.lq.offsets import OffsetFilter
from coseed.numerics.arrays import Floats, Ints
from coseed.numerics.jit import allocating_kernel, bind, kernel, pinned, short_loops
from coseed.numerics.linalg import assign, vecmat
from coseed.plant.lq.optimal.targets import solve_target


class Aim(NamedTuple):
    """Each replica's steady state, with xi = (x1, u1, v) as in `SteadyStates`. Without signals it has no replica."""

    targets: Floats  # from the row v to the steady (x1, u1)
    signals: Floats  # this and the next are the inbox's
    state: Floats
    to_plan: Floats  # from xi to the steady (x1, s, u1, c)
    to_known: Floats  # and to what the group's known inputs need beside their own regulators
    xi: Floats
    steady: Floats  # (x1, s, u1, c)
    error: Floats  # (x1, s), less its steady value
    feedforward: Floats  # of the known inputs


@kernel
def take_aim(aim: Aim, r: int) -> None:
    """Fill this replica's rows of the last three arrays."""
    short_loops()
    xi, p = aim.xi, aim.targets.shape[2]
    vecmat(xi[:p], aim.signals[r], aim.targets[r])
    assign(xi[p:], 1.0, aim.signals[r])
    vecmat(aim.steady[r], xi, aim.to_plan)
    vecmat(aim.feedforward[r], xi, aim.to_known)
    for i in range(aim.error.shape[1]):
        aim.error[r, i] = aim.state[r, i] - aim.steady[r, i]


@allocating_kernel
def _retarget(replicas: Ints, thetas: Floats, cost: Floats, aim: Aim) -> None:
    for index in range(len(replicas)):
        solve_target(aim.targets[replicas[index]], thetas[index], cost)
        take_aim(aim, replicas[index])


def no_aim() -> Aim:
    table = np.empty((0, 0))
    return Aim(np.empty((0, 0, 0)), table, table, table, table, np.empty(0), table, table, table)


class Targets:
    """The part of an agent that a plant with signals needs. `kept` is what it adds to the belief."""

    def __init__(self, config: AgentConfig, inbox: Inbox, shrinkage: Floats) -> None:
        assert config.tracking is not None
        (count, q), (d, p), tracking = inbox.signals.shape, config.prior.mean.shape, config.tracking
        self.offsets = offsets = OffsetFilter(tracking.swings, d, p - d, inbox.regression, shrinkage)
        inbox.state[:, d:] = tracking.first_estimate
        self._cost, self._shape = tracking.cost, (d, p + len(tracking.swings))
        self._setpoint = np.pad(tracking.setpoint, ((0, 0), (0, p - d)))
        maps = tracking.to_plan, tracking.to_known
        rows = (np.zeros((count, size)) for size in (maps[0].shape[1], inbox.state.shape[1], maps[1].shape[1]))
        self.aim = Aim(np.zeros((count, q, p)), inbox.signals, inbox.state, *maps, np.empty(p + q), *rows)
        self.models = np.zeros((count, d, p))  # by which it aims
        self.kept = {
            "steady models": self.models,
            "signals": inbox.signals,
            "targets": self.aim.targets,
            "offset factors": offsets.factors,
            "offset weights": offsets.weights,
        }
        self._aim = pinned(self.aim)
        self._retarget = bind(_retarget, inbox.seen_at, self.aim.targets, self._cost, self._aim)

    def retarget(self, replicas: Ints, models: Floats) -> None:
        """Aim by a model for each of `replicas`. One that is only [A B] gets the offset that goes with it."""
        thetas = np.empty((len(replicas), *self._shape))
        thetas[:, :, : models.shape[2]] = models
        if models.shape[2] < thetas.shape[2]:
            self.offsets.complete(thetas, replicas)
        self.models[replicas] = models[:, :, : self.models.shape[2]]
        self._retarget(replicas, thetas, self._cost, self._aim)

    def aim_at_setpoint(self, replicas: Ints) -> None:
        """Aim without a model: at the set-point itself, with no steady input."""
        self.aim.targets[replicas], self.models[replicas] = self._setpoint, np.nan
