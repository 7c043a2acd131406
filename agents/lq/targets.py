"""The steady state at which an agent aims, given its model and the newest signals."""

from typing import NamedTuple

import numpy as np

from coseed.agents.lq.config import AgentConfig
from coseed.agents.lq.inbox import Inbox
from coseed.agents.lq.offsets import OffsetFilter
from coseed.numerics.arrays import Floats, Ints
from coseed.numerics.jit import allocating_kernel, bind, kernel, pinned, short_loops
from coseed.numerics.linalg import assign, copy_into, equal, multiply, vecmat
from coseed.plant.lq.optimal.targets import solve_target


class Aim(NamedTuple):
    """Each replica's steady state, with xi = (x1, u1, v) as in `SteadyStates`."""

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
def take_aim(aim: Aim, first: int, stop: int) -> None:
    """Fill these replicas' rows of the last four arrays."""
    short_loops()
    p = aim.targets.shape[2]
    for r in range(first, stop):
        vecmat(aim.xi[r][:p], aim.signals[r], aim.targets[r])
        assign(aim.xi[r][p:], 1.0, aim.signals[r])
    multiply(aim.steady[first:stop], aim.xi[first:stop], aim.to_plan)
    multiply(aim.feedforward[first:stop], aim.xi[first:stop], aim.to_known)
    for r in range(first, stop):
        for i in range(aim.error.shape[1]):
            aim.error[r, i] = aim.state[r, i] - aim.steady[r, i]


@allocating_kernel
def _retarget(replicas: Ints, thetas: Floats, cost: Floats, models: Floats, aim: Aim) -> None:
    is_solved, first = False, 0
    for index in range(len(replicas)):
        r = replicas[index]
        copy_into(models[r], thetas[index])
        if is_solved and equal(thetas[index], thetas[index - 1]):
            copy_into(aim.targets[r], aim.targets[replicas[index - 1]])
        else:
            is_solved = solve_target(aim.targets[r], thetas[index], cost)
        if index + 1 == len(replicas) or replicas[index + 1] != r + 1:  # neighbours take aim together
            take_aim(aim, replicas[first], r + 1)
            first = index + 1


class Targets:
    """The part of an agent that a plant with signals needs. `kept` is what it adds to the belief."""

    def __init__(self, config: AgentConfig, inbox: Inbox, shrinkage: Floats) -> None:
        assert config.tracking is not None
        (count, q), (d, p), tracking = inbox.signals.shape, config.prior.mean.shape, config.tracking
        self.offsets = offsets = OffsetFilter(tracking, d, p - d, inbox.regression, shrinkage)
        inbox.state[:, d:] = tracking.first_estimate
        self.cost, self._shape = tracking.cost, (d, p + len(tracking.swings))
        self._parents = len(tracking.parent_weights)
        maps = tracking.to_plan, tracking.to_known
        sizes = p + q, maps[0].shape[1], inbox.state.shape[1], maps[1].shape[1]
        rows = (np.zeros((count, size)) for size in sizes)
        self.aim = Aim(np.zeros((count, q, p)), inbox.signals, inbox.state, *maps, *rows)
        self.models = np.zeros((count, d, p))  # by which it aims
        self.kept = {
            "steady models": self.models,
            "signals": inbox.signals,
            "targets": self.aim.targets,
            "offset factors": offsets.factors,
            "offset weights": offsets.weights,
        }
        self._aim = pinned(self.aim)
        self._retarget = bind(_retarget, inbox.seen_at, self.aim.targets, self.cost, self.models, self._aim)

    def retarget(self, replicas: Ints, models: Floats) -> None:
        """Aim by a model for each of `replicas`. One that is only [A B] gets the offset that goes with it.

        On a network, the parents count with their mean. A slow system's steady state for where they happen to be lies
        far away, and a weak input would be driven hard towards it, although they soon move on.
        """
        thetas = np.empty((len(replicas), *self._shape))
        thetas[:, :, : models.shape[2]] = models
        if models.shape[2] < thetas.shape[2]:
            self.offsets.complete(thetas, replicas, self._parents)
        self._retarget(replicas, thetas, self.cost, self.models, self._aim)
