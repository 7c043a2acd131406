"""The built-in learners, by the names that a study gives them."""

from coseed.agents.lq.learners.base import Learner
from coseed.agents.lq.learners.baselines import CertaintyEquivalence, Optimism
from coseed.agents.lq.learners.recommended import Recommended
from coseed.agents.lq.learners.thompson import Optimal, PatientThompsonSampling, ThompsonSampling

LEARNERS: dict[str, type[Learner]] = {
    "recommended": Recommended,
    "ts-marl": ThompsonSampling,
    "ts-min-episode": PatientThompsonSampling,
    "certainty-equivalence": CertaintyEquivalence,
    "optimistic": Optimism,
    "optimal": Optimal,
    "centralized": ThompsonSampling,
}
_REVISIONS: dict[type, int] = {Recommended: 3, CertaintyEquivalence: 1, Optimism: 1}


def revision_of(kind: type) -> int:
    """How often a fix has changed the bits of this learner, or of the built-in one that it extends."""
    return sum(_REVISIONS.get(base, 0) for base in kind.__mro__)
