"""Which measures of cost an arm has, and which of them mean the same in several arms.

An arm with an exact optimum has all of its family's measures. One without has its plain cost, and its regret against
a yardstick if there is one. Regrets are set side by side only if all are against optima, or all against the same run
of a yardstick. Otherwise the arm with the weaker yardstick would look better.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

REGRET, COST = "regret", "cost"
TOTAL_COST = "total_cost"  # of a switching study, where rewards make it negative
PLAIN = (COST, TOTAL_COST)


class Scoring(NamedTuple):
    """An arm's measures, in the order of its family. Verdicts go by the last."""

    measures: list[str]
    yardstick_cost: float | None = None  # the mean total, which tells one run of a yardstick from another

    @classmethod
    def of(cls, summary: Mapping[str, Any], measures: Iterable[str]) -> "Scoring":
        """That of an arm's summary, whose family has these measures."""
        total = math.inf if summary.get("yardstick_diverged") else summary.get("yardstick_cost")
        return cls([measure for measure in measures if summary.get(measure)], total)

    @property
    def clearest(self) -> str:
        """The measure that shows best what learning costs."""
        return next((measure for measure in reversed(self.measures) if measure not in PLAIN), self.measures[-1])


def _is_same_reference(one: float | None, other: float | None) -> bool:
    if one is None or other is None:
        return one is other
    return math.isfinite(one) and math.isclose(one, other)


def shared(scorings: Sequence[Scoring]) -> Scoring:
    """What all these arms can be compared by. A yardstick that diverged is no reference, even for one arm."""
    first = scorings[0]
    measures = [measure for measure in first.measures if all(measure in each.measures for each in scorings)]
    if all(_is_same_reference(first.yardstick_cost, each.yardstick_cost) for each in scorings):
        return Scoring(measures, first.yardstick_cost)
    return Scoring([measure for measure in measures if measure != REGRET])
