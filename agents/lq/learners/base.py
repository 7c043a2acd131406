"""What a learner adds to the decentralized machinery: when an episode starts, a model or a gain to play."""

import math
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from coseed.agents.lq.config import AgentConfig
from coseed.agents.lq.learners.episode import Episode
from coseed.agents.lq.posterior import Posterior
from coseed.numerics.arrays import Floats, Ints
from coseed.plant.lq.optimal.planning import Planner
from coseed.runtime.sampler import Sampler
from coseed.runtime.state import Saved

COST_TO_GO = "cost-to-go"  # a learner that keeps this note finds the accepted model's P there


def check_number(name: str, value: Any, least: int = 0) -> float:
    """An option of a built-in learner, checked."""
    if isinstance(value, bool) or not isinstance(value, Real) or not least <= float(value) < math.inf:
        raise ValueError(f"{name} is {value!r}. Make it a finite number, from {least}.")
    return float(value)


class Learner(Saved):
    """Subclass this and write `model`, `gain` or both, for one replica in plain NumPy. Every agent runs a copy.

    `model_batch` and `gain_batch` are the same hooks for many replicas at once. The keys of `learner.options`
    arrive as keyword arguments after `knowledge`. State belongs in `keep`, not in attributes.
    """

    min_episode = 1  # no stopping rule ends an episode sooner

    def __init__(self, knowledge: AgentConfig) -> None:
        self.knowledge = knowledge
        self.notes: dict[str, Any] = {}
        # If kept, probing adds each row of a replica's matrix to the input (u1, c), with a random sign.
        self.probes: Floats = np.zeros((0, 0, 0))
        # If kept, the factors and weights of a second posterior. It learns from the same data, and ends the episodes.
        self.data_alone: tuple[Floats, Floats] = np.zeros((0, 0, 0)), np.zeros((0, 0))
        self.common_state: Floats = np.zeros((0, 0))  # the agent puts each replica's (x1, s) here

    def keep(self, name: str, initial: ArrayLike) -> Any:
        """Give each replica a copy of `initial`, as `episode.notes[name]`. Returns them all, as one array.

        Notes are part of the belief: a checkpoint saves them, a beacon carries them and a restart resets them.
        """
        value = np.asarray(initial)
        if value.dtype.kind not in "biuf":
            raise TypeError(f"the note {name!r} is {initial!r}. Keep a number or an array of numbers.")
        self.notes[name] = np.repeat(value[None], len(self.knowledge.keys), axis=0)
        return self.notes[name]

    def model(self, episode: Episode) -> ArrayLike:
        """The parameter [A B] to plan for. Called again, with the next attempt, if it is outside the support."""
        raise NotImplementedError

    def gain(self, episode: Episode) -> ArrayLike:
        """The team's gain, in place of `episode.gain`, which is optimal for `episode.model`."""
        raise NotImplementedError

    def model_batch(self, posterior: Posterior, sampler: Sampler, replicas: Ints, step: int, attempt: int) -> Floats:
        """A model for each of `replicas`: unless overridden, the posterior's mean, and samples if that is rejected."""
        return posterior.sample(replicas, sampler, step, attempt) if attempt else posterior.describe(replicas)[0]

    def gain_batch(self, posterior: Posterior, sampler: Sampler, replicas: Ints, step: int, planner: Planner) -> Floats:
        """A transposed gain for each of `replicas`, in place of `planner.gains[replicas]`."""
        raise NotImplementedError

    def probing(self, step: int) -> float:
        """The standard deviation of the noise that is added to u1. Every agent draws it from its sampler."""
        return 0.0

    def longest_episode(self, step: int) -> int | None:
        """The most steps for an episode that starts now. None is the paper's rule: one more than the last had."""
        return None

    def state(self) -> dict[str, Any]:
        return self.notes

    def restore(self, state: dict[str, Any]) -> None:
        for name, note in self.notes.items():
            note[...] = state[name]


class ThompsonSampling(Learner):
    def model_batch(self, posterior: Posterior, sampler: Sampler, replicas: Ints, step: int, attempt: int) -> Floats:
        return posterior.sample(replicas, sampler, step, attempt)


class Optimal(Learner):
    """Lemma 1's team, which is told the true parameter and so needs one episode."""

    min_episode = 2**62

    def model_batch(self, posterior: Posterior, sampler: Sampler, replicas: Ints, step: int, attempt: int) -> Floats:
        truths = self.knowledge.truths
        assert truths is not None
        return truths[np.minimum(replicas, len(truths) - 1)]
