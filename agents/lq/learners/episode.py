"""What a learner that is written for one replica is shown when an episode starts."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from coseed.agents.lq.posterior import Posterior
from coseed.numerics.arrays import Floats
from coseed.numerics.linalg import product
from coseed.plant.lq.optimal.planning import Planner
from coseed.runtime.sampler import NEXT_DRAW, Sampler


class TeamProblem(NamedTuple):
    """The team's problem x' = Ax + Bu at the cost x'Qx + 2x'Nu + u'Ru, with x = (x1, s) and u = (u1, c).

    s sums up the known systems and c corrects their own laws. Without known systems, this is system 1.

    Attributes
    ----------
    A, B
        The dynamics.
    Q, R, N
        The weights of the state, of the input and of their cross term.
    """

    A: Floats
    B: Floats
    Q: Floats
    R: Floats
    N: Floats


class Episode:
    """What a `Learner`'s hook is shown of one replica when an episode starts. Every array is a copy.

    Attributes
    ----------
    step
        The step, counted from 1.
    attempt
        The number of models that were rejected at this step. It is negative in the `gain` hook.
    notes
        This replica's values of what `Learner.keep` declared, by name. The hook may change them.
    """

    def __init__(
        self,
        posterior: Posterior,
        sampler: Sampler,
        planner: Planner,
        replica: int,
        step: int,
        attempt: int,
        notes: dict[str, Any],
    ) -> None:
        self.step, self.attempt, self.notes = step, attempt, notes
        self._posterior, self._sampler, self._planner = posterior, sampler, planner
        self._replica, self._draws = replica, 0

    def _address(self) -> int:
        self._draws += 1
        return self.attempt + (self._draws - 1) * NEXT_DRAW

    @cached_property
    def mean(self) -> Floats:
        """The posterior's mean of [A B]."""
        mean: Floats = self._posterior.describe(np.array([self._replica]))[0][0]
        return mean

    @cached_property
    def cov(self) -> Floats:
        """The covariance of the columns of [A B]: that of each row, if the noise is a multiple of I."""
        spread = self._posterior.describe(np.array([self._replica]))[1][0]
        return product(spread.T, spread)

    def sample(self) -> Floats:
        """A new draw of [A B] from the posterior. Agents with the same seed get the same one."""
        sample: Floats = self._posterior.sample(np.array([self._replica]), self._sampler, self.step, self._address())[0]
        return sample

    @cached_property
    def rng(self) -> np.random.Generator:
        """A generator that agents with the same seed share."""
        entropy = self._sampler.normals(self._replica, 2, self.step, self._address())
        return np.random.default_rng(entropy.view(np.uint64))

    @property
    def model(self) -> Floats:
        """The model that was accepted last."""
        return np.array(self._planner.samples[self._replica])

    @property
    def gain(self) -> Floats:
        """K in (u1, c) = K (x1, s): the last episode's in the `model` hook, and `model`'s own in the `gain` hook."""
        return np.array(self._planner.gains[self._replica].T)

    def team(self, model: Floats) -> TeamProblem:
        """The team's problem if system 1 were `model`. On the reduced path its size hardly grows with N."""
        planning, d = self._planner.model, len(model)
        offset, R = planning.offset, planning.R.copy()
        A, B, N = planning.A - product(planning.B, offset), planning.B.copy(), -product(offset.T, R)
        A[:d], B[:d] = 0, 0
        A[:d, :d], B[:d, : model.shape[1] - d] = model[:, :d], model[:, d:]
        return TeamProblem(A, B, planning.Q - product(N, offset), R, N)
