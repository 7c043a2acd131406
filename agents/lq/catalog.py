"""The built-in learners, by the names that a study gives them."""

from coseed.agents.lq.learners import Learner, Optimal, ThompsonSampling

LEARNERS: dict[str, type[Learner]] = {
    "ts-marl": ThompsonSampling,
    "optimal": Optimal,
    "centralized": ThompsonSampling,
}
