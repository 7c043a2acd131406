"""Two arms' costs replica by replica, and the verdict in plain words.

Arms with independent noise could be paired in any way, and each would give a valid sign test. They are given the
counts' averages over all those ways, which use every replica and vary less.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from coseed.analysis.measures import REGRET, TOTAL_COST, Scoring, shared
from coseed.analysis.statistics import LAST_DIGITS, RISK, Paired, is_ruined, paired, ruin_threshold, sign_test, unpaired
from coseed.attrdict import AttrDict, jsonable
from coseed.formatting import counted, number
from coseed.numerics.arrays import Floats, Mask
from coseed.storage.files import Arrays

_ROUND_OFF = 1e-9
_LARGEST_TELLING_RATIO = 1e6
_RISK_ON_COST, _RISK_ON_RUIN = RISK * 2 / 3, RISK / 3  # a study's, which its comparisons share


class Comparison(AttrDict):
    """One arm against another, replica by replica on the same noise.

    Each of the study's measures has a key, so an LQ study has `cost` and `excess` beside `regret`. It is None unless
    both arms have that measure against the same kind of reference: each its optimum, or both the same yardstick, which
    never diverged.

    Attributes
    ----------
    arm, reference
        The two arms' names.
    verdict
        The outcome in words, from sign tests. The comparisons of a study share a 5% risk of a false verdict.
        "Typically" higher or lower says that clearly more replicas went one way, and gives the median ratio. Worse or
        better "in the tail" says that clearly more went over the higher of the two thresholds for ruin in one arm only.
        Values count as the same if they agree to nine digits, or to 1e-14 of the optimal total cost.
    by
        The measure that the verdict goes by: "excess" if both arms have an exact optimum, or else "cost". For
        switching it is "regret".
    higher, lower
        In how many replicas that measure is above the reference's, and below it, by more than round-off.
    regret
        The paired difference and ratio of the regret.
    """

    arm: str
    reference: str
    verdict: str
    by: str
    higher: int
    lower: int
    regret: Paired | None


@dataclass(frozen=True)
class Finals:
    """Where an arm's replicas ended: a row for each, and a column for each measure. Verdicts go by the last.

    `optimal_total` is the size of the optimal policy's cost over the whole run, or 0 if there is no exact optimum.
    """

    name: str
    measures: list[str]
    values: Floats
    optimal_total: float = 0.0
    side_of_fix: int = 0  # see `StoredStudy`
    yardstick_cost: float | None = None  # see `Scoring`
    lacking: Sequence[str] = ()  # the family's other measures

    @classmethod
    def of(cls, name: str, arrays: Arrays, measures: Collection[str], side_of_fix: int = 0) -> "Finals":
        """An arm has those of its family's `measures` that it has arrays for."""
        own, lacking = [each for each in measures if each in arrays], [each for each in measures if each not in arrays]
        values = np.column_stack([arrays[measure][:, -1] for measure in own])
        optimal_total = np.median(abs(arrays.get("optimal_cost", np.zeros(1)))) * arrays["steps"][-1]
        yardstick_cost = float(arrays["yardstick_cost"][:, -1].mean()) if "yardstick_cost" in arrays else None
        return cls(name, own, values, optimal_total, side_of_fix, yardstick_cost, lacking)

    def keeping(self, measures: list[str]) -> "Finals":
        return replace(self, measures=measures, values=self.values[:, list(map(self.measures.index, measures))])

    @property
    def costs(self) -> Floats:
        return self.values[:, -1]


def _fewest_replicas(among: int) -> int:
    """The replicas that a verdict takes. With fewer, the sign test fails even if all go the same way."""
    return math.ceil(math.log2(2 * among / _RISK_ON_COST))


def advice(comparisons: Sequence[Comparison], replicas: Mapping[str, int]) -> str:
    """A sentence, if one of a study's comparisons lacks the replicas for a verdict. `replicas` goes by arm."""
    count = len(comparisons)
    if not any((each.higher or each.lower) and replicas[each.arm] < _fewest_replicas(count) for each in comparisons):
        return ""
    return f"In a study of {counted(count, 'comparison')}, a verdict takes {_fewest_replicas(count)} replicas."


def _amount(pair: Paired, is_higher: bool) -> str:
    ratio, difference = pair.ratio["median"], pair.difference["median"]
    if not (difference > 0 if is_higher else difference < 0):  # unpaired medians need not follow the signs
        return ""
    if 1 / _LARGEST_TELLING_RATIO < ratio < _LARGEST_TELLING_RATIO:
        if ratio >= 2 or ratio <= 0.5:
            return f" by a factor of {number(max(ratio, 1 / ratio))}"
        return f" by {100 * abs(ratio - 1):.2g}%" if ratio < 1.99 else " by 99%"
    return f" by {number(abs(difference))}" if math.isfinite(difference) else ""


def _on_cost(found: Comparison, arm: Finals, reference: Finals, among: int, is_paired: bool) -> tuple[str, bool]:
    """The verdict on the costs alone, and whether it speaks of the typical replica."""
    higher, lower, replicas = found.higher, found.lower, min(len(arm.costs), len(reference.costs))
    if higher == lower == 0:
        if np.array_equal(arm.costs, reference.costs):
            return "identical", False
        if is_paired:  # averages that round to nothing say less
            return "the same up to round-off", False
    if replicas < _fewest_replicas(among):
        return "too few replicas to tell", False
    if sign_test(higher, lower) > _RISK_ON_COST / among:
        return "no clear difference", False
    if 2 * max(higher, lower) <= replicas:  # the typical replica is a tie
        return f"higher in {counted(higher, 'replica')} and lower in {lower:,}", False
    return f"typically {'higher' if higher > lower else 'lower'}{_amount(found[found.by], higher > lower)}", True


def _signs(ours: Floats, theirs: Floats, round_off: float, is_paired: bool) -> tuple[int, int]:
    """In how many pairs ours is the higher by more than round-off, and in how many the lower."""
    if is_paired:
        differs = ~np.isclose(ours, theirs, rtol=_ROUND_OFF, atol=round_off)
        return int(np.count_nonzero(differs & (ours > theirs))), int(np.count_nonzero(differs & (ours < theirs)))
    margin, ordered = np.where(np.isinf(ours), 0, round_off + _ROUND_OFF * abs(ours)), np.sort(theirs)
    below, not_above = np.searchsorted(ordered, ours - margin), np.searchsorted(ordered, ours + margin, "right")
    pairs = min(len(ours), len(theirs))
    return round(pairs * float(below.mean()) / len(theirs)), round(pairs * (1 - float(not_above.mean()) / len(theirs)))


def _more_or_less(ours: Mask, theirs: Mask, among: int, is_paired: bool) -> str | None:
    """Whether something befalls more replicas of one arm, going by those where it befell only one."""
    more, less = _signs(ours.astype(float), theirs.astype(float), 0, is_paired)
    return None if sign_test(more, less) > _RISK_ON_RUIN / among else "more" if more > less else "less"


def _verdict(found: Comparison, arm: Finals, reference: Finals, among: int, is_paired: bool) -> str:
    def tally(ours: Mask, theirs: Mask, what: str) -> str:
        of = [f" of {len(each):,}" * (len(ours) != len(theirs)) for each in (ours, theirs)]
        text = f"; {counted(int(ours.sum()), 'replica')}{of[0]} {what}, against {theirs.sum():,}{of[1]}"
        return text * bool(ours.any() or theirs.any())

    if arm.side_of_fix * reference.side_of_fix < 0:
        return "not comparable, as a learner was mended between their runs"
    pair = arm, reference
    diverged = [np.isinf(each.costs) for each in pair]
    if all(map(np.all, diverged)):
        return "every replica diverged in both"
    # One threshold for both arms, which a diverged majority must not make infinite.
    finite = [(each.costs[~lost], each.optimal_total) for each, lost in zip(pair, diverged, strict=True)]
    threshold = max(ruin_threshold(np.median(costs), total) for costs, total in finite if len(costs))
    threshold = math.inf if found.by == TOTAL_COST else threshold  # a cost of either sign has no ratio to its median
    ours, theirs = (is_ruined(each.costs, threshold) for each in pair)
    words, is_typical = _on_cost(found, arm, reference, among, is_paired)
    if often := _more_or_less(ours, theirs, among, is_paired):
        if _more_or_less(diverged[0], diverged[1], among, is_paired) == often:
            words = f"diverges {often} often"
        else:
            typical = f"{words}, and " if is_typical else ""
            # Not "ruined": the table counts that by each arm's own threshold.
            tail, costly = "worse" if often == "more" else "better", f"cost over {number(threshold)}"
            words = f"{typical}{tail} in the tail{tally(ours, theirs, costly)}"
    return words + tally(diverged[0], diverged[1], "diverged")


def compare(arm: Finals, reference: Finals, *, among: int = 1, is_paired: bool = True) -> Comparison:
    """One of `among` comparisons, whose verdicts together have one chance in twenty of a false claim."""
    keys = dict.fromkeys([REGRET, *arm.measures, *arm.lacking])
    measures = shared([Scoring(each.measures, each.yardstick_cost) for each in (arm, reference)]).measures
    arm, reference = arm.keeping(measures), reference.keeping(measures)
    round_off = LAST_DIGITS * max(arm.optimal_total, reference.optimal_total)
    higher, lower = _signs(arm.costs, reference.costs, round_off, is_paired)
    found = Comparison(
        arm=arm.name,
        reference=reference.name,
        verdict="",
        by=arm.measures[-1],
        higher=higher,
        lower=lower,
        **keys
        | dict(zip(measures, map(paired if is_paired else unpaired, arm.values.T, reference.values.T), strict=True)),
    )
    found.verdict = _verdict(found, arm, reference, among, is_paired)
    return found


def compare_pairs(pairs: Sequence[tuple[Finals, Finals]]) -> list[Comparison]:
    """All the comparisons of a study, as its summary holds them."""
    return [Comparison.from_json(jsonable(compare(*pair, among=len(pairs)))) for pair in pairs]
