"""What a learner adds to the decentralized machinery: at the start of an episode, a model to plan for."""

import numpy as np

from coseed.agents.lq.knowledge import Knowledge
from coseed.agents.lq.posterior import Posterior
from coseed.runtime.arrays import Floats, Ints
from coseed.runtime.sampler import Sampler
from coseed.runtime.state import Saved


class Learner(Saved):
    min_episode = 1

    def __init__(self, knowledge: Knowledge) -> None:
        self.knowledge = knowledge

    def choose_batch(self, posterior: Posterior, sampler: Sampler, replicas: Ints, step: int, attempt: int) -> Floats:
        """A parameter [A B] for each of `replicas`. Called again, with the next attempt, for those rejected."""
        raise NotImplementedError

    def probing(self, step: int) -> float:
        """The standard deviation of the noise that is added to u1. Every agent draws it from its sampler."""
        return 0.0


class ThompsonSampling(Learner):
    def choose_batch(self, posterior: Posterior, sampler: Sampler, replicas: Ints, step: int, attempt: int) -> Floats:
        return posterior.sample(replicas, sampler, step, attempt)


class Optimal(Learner):
    """Lemma 1's team, which is told the true parameter and so needs one episode."""

    min_episode = 2**62

    def choose_batch(self, posterior: Posterior, sampler: Sampler, replicas: Ints, step: int, attempt: int) -> Floats:
        truths = self.knowledge.truths
        assert truths is not None
        return truths[np.minimum(replicas, len(truths) - 1)]
