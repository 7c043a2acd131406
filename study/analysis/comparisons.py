"""Paired comparisons: which arms are compared with which, and the verdict in plain words."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from coseed.analysis.statistics import LAST_DIGITS, RISK, is_ruined, paired, ruin_threshold, sign_test
from coseed.formatting import counted, number
from coseed.numerics.arrays import Floats
from coseed.storage.files import Arrays

MEASURES = ("regret", "excess")  # verdicts go by the last one that an arm has, which is never negative
_ROUND_OFF = 1e-9
_LARGEST_TELLING_RATIO = 1e6
_TOO_FEW = "too few replicas to tell"
_RISK_ON_COST, _RISK_ON_RUIN = RISK * 2 / 3, RISK / 3  # a study's, which its comparisons share


@dataclass(frozen=True)
class Finals:
    """Where an arm's replicas ended: a row for each, and a column for each measure.

    `optimal_total` is the size of the optimal policy's cost over the whole run.
    """

    name: str
    measures: list[str]
    values: Floats
    optimal_total: float = 0.0

    @classmethod
    def of(cls, name: str, arrays: Arrays) -> "Finals":
        measures = [measure for measure in MEASURES if measure in arrays]
        values = np.column_stack([arrays[measure][:, -1] for measure in measures])
        return cls(name, measures, values, np.median(abs(arrays["optimal_cost"])) * arrays["steps"][-1])

    @property
    def costs(self) -> Floats:
        return self.values[:, -1]

    @property
    def round_off(self) -> float:
        """How much of a total may be nothing else."""
        return LAST_DIGITS * self.optimal_total


def pairing(spec: Mapping[str, Any], entry: Mapping[str, Any]) -> Hashable:
    """Arms can be compared if this is equal: they meet the same noise, for as long, and have the same yardstick."""
    return spec["seed"], entry["replicas"], entry["steps"], entry["apart"]


def references(arms: Sequence[Mapping[str, Any]], pairings: Sequence[Hashable]) -> list[tuple[int, int]]:
    """Each arm with the first variant at its point of the sweep, and with the first point of its own variant."""
    firsts: dict[Hashable, int] = {}
    pairs = []
    for index, (arm, key) in enumerate(zip(arms, pairings, strict=True)):
        for shared in (repr(arm["sweep"]), (arm["variant"],)):
            if (first := firsts.setdefault((key, shared), index)) != index:
                pairs.append((index, first))
    return pairs


def _fewest_replicas(among: int) -> int:
    """With fewer, the sign test fails even if all go the same way."""
    return math.ceil(math.log2(2 * among / _RISK_ON_COST))


def advice(comparisons: Sequence[Mapping[str, Any]]) -> str:
    """A sentence, if one of a study's comparisons lacks the replicas for a verdict."""
    if not any(found["verdict"].startswith(_TOO_FEW) for found in comparisons):
        return ""
    count = len(comparisons)
    return f"In a study of {counted(count, 'comparison')}, a verdict takes {_fewest_replicas(count)} replicas."


def _amount(found: Mapping[str, Any]) -> str:
    ratio, difference = found["ratio"]["median"], found["difference"]["median"]
    if 1 / _LARGEST_TELLING_RATIO < ratio < _LARGEST_TELLING_RATIO:
        if ratio >= 2 or ratio <= 0.5:
            return f" by a factor of {number(max(ratio, 1 / ratio))}"
        return f" by {100 * abs(ratio - 1):.2g}%" if ratio < 1.99 else " by 99%"
    return f" by {number(abs(difference))}" if math.isfinite(difference) else ""


def _on_cost(found: Mapping[str, Any], arm: Finals, reference: Finals, among: int) -> str:
    higher, lower, replicas = found["higher"], found["lower"], len(arm.costs)
    if higher == lower == 0:
        return "identical" if np.array_equal(arm.costs, reference.costs) else "the same up to round-off"
    if replicas < _fewest_replicas(among):
        return _TOO_FEW
    if sign_test(higher, lower) > _RISK_ON_COST / among:
        return "no clear difference"
    if 2 * max(higher, lower) <= replicas:  # the typical replica is a tie
        return f"higher in {counted(higher, 'replica')} and lower in {lower:,}"
    return f"typically {'higher' if higher > lower else 'lower'}{_amount(found[found['by']])}"


def _more_or_less(ours: Any, theirs: Any, among: int) -> str | None:
    """Whether something befalls more replicas of one arm, going by those where it befell only one."""
    if sign_test((ours & ~theirs).sum(), (theirs & ~ours).sum()) > _RISK_ON_RUIN / among:
        return None
    return "more" if ours.sum() > theirs.sum() else "less"


def _verdict(found: Mapping[str, Any], arm: Finals, reference: Finals, among: int) -> str:
    def tally(ours: Any, theirs: Any, what: str) -> str:
        return f"; {counted(int(ours.sum()), 'replica')} {what}, against {theirs.sum():,}" * bool((ours | theirs).any())

    pair = arm, reference
    diverged = np.isinf([each.costs for each in pair])
    if diverged.all():
        return "every replica diverged in both"
    # One threshold for both arms, which a diverged majority must not make infinite.
    finite = [(each.costs[~lost], each.optimal_total) for each, lost in zip(pair, diverged, strict=True)]
    threshold = max(ruin_threshold(np.median(costs), total) for costs, total in finite if len(costs))
    ours, theirs = (is_ruined(each.costs, threshold) for each in pair)
    words = _on_cost(found, arm, reference, among)
    if often := _more_or_less(ours, theirs, among):
        if _more_or_less(diverged[0], diverged[1], among) == often:
            words = f"diverges {often} often"
        else:
            typical = f"{words}, and " if words.startswith("typically") else ""
            # Not "ruined": the table counts that by each arm's own threshold.
            tail, costly = "worse" if often == "more" else "better", f"cost over {number(threshold)}"
            words = f"{typical}{tail} in the tail{tally(ours, theirs, costly)}"
    return words + tally(diverged[0], diverged[1], "diverged")


def compare(arm: Finals, reference: Finals, *, among: int = 1) -> dict[str, Any]:
    """The verdict is one of `among`, which together have one chance in twenty of a false claim."""
    tied = np.isclose(arm.costs, reference.costs, rtol=_ROUND_OFF, atol=max(arm.round_off, reference.round_off))
    found = {
        "by": arm.measures[-1],
        "higher": int(np.count_nonzero(~tied & (arm.costs > reference.costs))),
        "lower": int(np.count_nonzero(~tied & (arm.costs < reference.costs))),
        **dict(zip(arm.measures, map(paired, arm.values.T, reference.values.T), strict=True)),
    }
    return {"arm": arm.name, "reference": reference.name, "verdict": _verdict(found, arm, reference, among)} | found
