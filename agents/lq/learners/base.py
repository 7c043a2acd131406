"""What a learner adds to the built-in agent, a model or a gain to play, and what it is shown when an episode starts."""

import math
from functools import cached_property
from numbers import Real
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from coseed.agents.lq.config import AgentConfig
from coseed.agents.lq.inbox import Regression
from coseed.agents.lq.posterior import Posterior
from coseed.numerics.arrays import Floats, Ints
from coseed.numerics.linalg import product
from coseed.plant.lq.optimal.planning import Planner
from coseed.runtime.draw_log import generator
from coseed.runtime.sampler import NEXT_DRAW, Sampler
from coseed.runtime.state import Saved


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
        """The covariance of the columns of [A B]: that of each row, if the noise is a multiple of I.

        With ``prior_std`` or singular noise the rows differ, and this is their average.
        """
        spread = self._posterior.describe(np.array([self._replica]))[1][0]
        return product(spread.T, spread)

    @cached_property
    def std(self) -> Floats:
        """The standard deviation of each entry of [A B]."""
        std: Floats = self._posterior.deviations(np.array([self._replica]))[0]
        return std

    def sample(self) -> Floats:
        """A new draw of [A B] from the posterior. Agents with the same seed get the same one."""
        sample: Floats = self._posterior.sample(np.array([self._replica]), self._sampler, self.step, self._address())[0]
        return sample

    @cached_property
    def rng(self) -> np.random.Generator:
        """A generator that agents with the same seed share."""
        entropy = self._sampler.normals(self._replica, 2, self.step, self._address())
        return generator(np.random.PCG64(entropy.view(np.uint64)), self._sampler)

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


def check_number(name: str, value: object, least: int = 0) -> float:
    """An option of a built-in learner, checked."""
    if isinstance(value, bool) or not isinstance(value, Real) or not least <= float(value) < math.inf:
        raise ValueError(f"{name} is {value!r}. Make it a finite number, from {least}.")
    return float(value)


class Learner(Saved):
    """The base class of learners, which decide what the team plays when an episode starts.

    Subclass it and write `model`, `gain` or both, for one replica in plain NumPy. Every agent runs its own copy,
    and one copy serves a whole batch of replicas, so state belongs in `keep` and not in attributes.

    Parameters
    ----------
    knowledge
        The agent's `AgentConfig`. The keys of ``learner.options`` follow it as keyword arguments.

    Attributes
    ----------
    knowledge
        The agent's `AgentConfig`.
    min_episode
        The fewest steps of an episode. No stopping rule ends one sooner.
    notes
        What `keep` has declared, by name, with a row for each replica.
    probes
        Empty, or a note with a row for each of agent 1's inputs and a column for each of (u1, c). Probing then adds
        each row to the input with a random sign, in place of Gaussian noise.
    is_built_in
        Set by coseed's own learners, whose hooks' return values are not checked. A subclass does not inherit that.
    """

    min_episode = 1
    is_built_in: ClassVar = True

    def __init__(self, knowledge: AgentConfig) -> None:
        self.knowledge = knowledge
        self.notes: dict[str, NDArray[Any]] = {}
        self.probes: Floats = np.zeros((0, 0, 0))

    def keep(self, name: str, initial: ArrayLike) -> NDArray[Any]:
        """Declare a note: a value of each replica's, which hooks find as ``episode.notes[name]``.

        A checkpoint saves the notes, a beacon carries them and a restart resets them. Call this in ``__init__``.

        Parameters
        ----------
        name
            The note's name.
        initial
            A number or an array of numbers, of which each replica gets a copy.

        Returns
        -------
        numpy.ndarray
            All replicas' copies, a row each.
        """
        value = np.asarray(initial)
        if value.dtype.kind not in "biuf":
            raise TypeError(f"the note {name!r} is {initial!r}. Keep a number or an array of numbers.")
        self.notes[name] = np.repeat(np.ascontiguousarray(value[None]), len(self.knowledge.keys), axis=0)
        return self.notes[name]

    def model(self, episode: Episode) -> ArrayLike:
        """The parameter [A B] to plan for in this `episode`. It is asked for again if it lies outside the support.

        Unless overridden, it is the posterior's mean, and a sample once that has been rejected.
        """
        return episode.sample() if episode.attempt else episode.mean

    def gain(self, episode: Episode) -> ArrayLike:
        """The gain K to play in this `episode`, for (u1, c) = K (x1, s). Unless overridden, the model's own."""
        return episode.gain

    def model_batch(self, posterior: Posterior, sampler: Sampler, replicas: Ints, step: int, attempt: int) -> Floats:
        """`model` for many replicas at once: an [A B] for each.

        Parameters
        ----------
        posterior
            The batch's `Posterior`.
        sampler
            The agent's `Sampler`, for ``posterior.sample``.
        replicas
            The rows of the batch that need a model.
        step
            The step, counted from 1.
        attempt
            The number of models that were rejected for them at this step.
        """
        return posterior.sample(replicas, sampler, step, attempt) if attempt else posterior.describe(replicas)[0]

    def gain_batch(self, posterior: Posterior, sampler: Sampler, replicas: Ints, step: int, planner: Planner) -> Floats:
        """`gain` for many replicas at once: a transposed gain for each.

        Parameters
        ----------
        posterior, sampler, replicas, step
            As in `model_batch`.
        planner
            The `Planner`, whose ``samples`` and ``gains`` hold each replica's accepted model and its own gain.
        """
        return planner.gains[replicas]

    def steady_batch(self, posterior: Posterior, replicas: Ints, step: int, planner: Planner) -> Floats:
        """The [A B] whose steady state each replica aims at, if the plant has set-points, offsets or disturbances.

        The agent adds the offset and the disturbance gain that fit the data best with it.

        Parameters
        ----------
        posterior, replicas, step, planner
            As in `gain_batch`. Unless overridden, this returns the accepted models.
        """
        return planner.samples[replicas]

    def probing(self, step: int) -> float:
        """The standard deviation of the noise that is added to u1 at this `step`. Every agent draws the same."""
        return 0.0

    def longest_episode(self, step: int) -> int | None:
        """The most steps of an episode that starts at this `step`. None is the paper's rule: one more than the last."""
        return None

    def make_posterior(self, regression: Regression) -> Posterior:
        """The agent's estimator, which reads each step's data from `regression`. It is asked for once."""
        return Posterior(self.knowledge.prior, regression)

    def attach(self, planner: Planner, states: Floats) -> None:
        """Called once, with the agent's `planner` and the array `states` that always holds each replica's (x1, s).

        Where there are set-points, it is counted from the steady state.
        """

    def state(self) -> dict[str, Any]:
        """The notes, for a checkpoint."""
        return self.notes

    def restore(self, state: dict[str, Any]) -> None:
        """Take the notes back from the `state` in a checkpoint."""
        for name, note in self.notes.items():
            note[...] = state[name]
