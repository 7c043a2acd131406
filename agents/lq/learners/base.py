"""What a learner adds to the built-in agent: when an episode starts, a model or a gain to play."""

import math
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from coseed.agents.lq.config import AgentConfig
from coseed.agents.lq.inbox import Regression
from coseed.agents.lq.learners.episode import Episode
from coseed.agents.lq.posterior import Posterior
from coseed.numerics.arrays import Floats, Ints
from coseed.plant.lq.optimal.planning import Planner
from coseed.runtime.sampler import Sampler
from coseed.runtime.state import Saved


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
    """

    min_episode = 1
    is_built_in: ClassVar = True  # spares the checks of what the hooks of this class return, not of a subclass's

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
        """Called once, with the agent's `planner` and the array `states` that always holds each replica's (x1, s)."""

    def state(self) -> dict[str, Any]:
        """The notes, for a checkpoint."""
        return self.notes

    def restore(self, state: dict[str, Any]) -> None:
        """Take the notes back from the `state` in a checkpoint."""
        for name, note in self.notes.items():
            note[...] = state[name]
