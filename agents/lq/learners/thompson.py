"""Thompson sampling as in the paper, its variant with a shortest episode, and the team that is told the plant."""

import math

import numpy as np

from coseed.agents.lq.config import AgentConfig
from coseed.agents.lq.learners.base import Learner, check_number
from coseed.agents.lq.posterior import Posterior
from coseed.numerics.arrays import Floats, Ints
from coseed.runtime.sampler import Sampler


class ThompsonSampling(Learner):
    """Plays the gain of a sample from the posterior."""

    is_built_in = True

    def model_batch(self, posterior: Posterior, sampler: Sampler, replicas: Ints, step: int, attempt: int) -> Floats:
        return posterior.sample(replicas, sampler, step, attempt)


class PatientThompsonSampling(ThompsonSampling):
    """Keeps each sample for at least `min_episode` steps, however fast the posterior shrinks."""

    def __init__(self, knowledge: AgentConfig, min_episode: int = 2) -> None:
        super().__init__(knowledge)
        self.min_episode = min(math.ceil(check_number("min_episode", min_episode, least=1)), knowledge.horizon)


class Optimal(Learner):
    """Lemma 1's team, which is told the true parameter and so needs one episode."""

    is_built_in = True
    min_episode = 2**62

    def model_batch(self, posterior: Posterior, sampler: Sampler, replicas: Ints, step: int, attempt: int) -> Floats:
        truths = self.knowledge.privileges.truths
        assert truths is not None
        return truths[np.minimum(replicas, len(truths) - 1)]
