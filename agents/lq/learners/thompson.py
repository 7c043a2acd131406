"""Thompson sampling as in the paper, its variant with a shortest episode, and the team that is told the plant."""

import math

from coseed.agents.lq.config import AgentConfig
from coseed.agents.lq.learners.base import Learner, check_number
from coseed.agents.lq.posterior import Posterior
from coseed.numerics.arrays import Floats, Ints
from coseed.numerics.schedule import NEVER
from coseed.plant.lq.optimal.planning import Planner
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
        self.min_episode = min(math.ceil(check_number("min_episode", min_episode, least=1)), NEVER)


class Optimal(Learner):
    """Lemma 1's team, which is told the true parameter and so needs a new episode only when that changes."""

    is_built_in = True

    def __init__(self, knowledge: AgentConfig) -> None:
        super().__init__(knowledge)
        assert knowledge.privileges.truths is not None
        self._truths = knowledge.privileges.truths
        self._varies = self._truths.varies
        self.min_episode = 1 if self._varies else NEVER

    def longest_episode(self, step: int) -> int | None:
        return self._truths.next_change(step) - step if self._varies else None

    def model_batch(self, posterior: Posterior, sampler: Sampler, replicas: Ints, step: int, attempt: int) -> Floats:
        return self._told(replicas, step)[:, :, : posterior.shape[1]].copy()

    def steady_batch(self, posterior: Posterior, replicas: Ints, step: int, planner: Planner) -> Floats:
        return self._told(replicas, step)

    def _told(self, replicas: Ints, step: int) -> Floats:
        truths = self._truths.at(step)
        return truths.take(replicas, 0, mode="clip")
