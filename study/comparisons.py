"""Paired comparisons: which arms are compared with which, and the verdict in plain words."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from coseed.files import Arrays
from coseed.phrases import counted, number
from coseed.runtime.arrays import Floats
from coseed.statistics import is_lopsided, paired

MEASURES = ("regret", "excess")  # verdicts go by the last one that an arm has, which is the least noisy
_ROUND_OFF = 1e-9
_LAST_DIGITS = 1e-14  # of the optimal policy's total cost
_LARGEST_TELLING_RATIO = 1e6


@dataclass(frozen=True)
class Finals:
    """Where an arm's replicas ended: a row for each, and a column for each measure.

    `round_off` is how much of a total may be nothing else, in the units of the study's own costs.
    """

    name: str
    measures: list[str]
    values: Floats
    round_off: float = 0.0

    @classmethod
    def of(cls, name: str, arrays: Arrays) -> "Finals":
        measures = [measure for measure in MEASURES if measure in arrays]
        values = np.column_stack([arrays[measure][:, -1] for measure in measures])
        return cls(name, measures, values, _LAST_DIGITS * np.median(abs(arrays["optimal_cost"])) * arrays["steps"][-1])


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


def _side(interval: Sequence[float] | None) -> str | None:
    return None if interval is None else "higher" if interval[0] > 0 else "lower" if interval[1] < 0 else None


def _amount(found: Mapping[str, Any], centre: str) -> str:
    ratio, difference = found["ratio"][centre], found["difference"][centre]
    if 1 / _LARGEST_TELLING_RATIO < ratio < _LARGEST_TELLING_RATIO:
        if ratio >= 2 or ratio <= 0.5:
            return f" by a factor of {number(max(ratio, 1 / ratio))}"
        return f" by {100 * abs(ratio - 1):.2g}%" if ratio < 1.99 else " by 99%"
    return f" by {number(abs(difference))}" if math.isfinite(difference) else ""


def _costs(found: Mapping[str, Any], values: Floats, reference: Floats, round_off: float) -> str:
    difference = found["difference"]
    typical, average = _side(difference["median_ci95"]), _side(difference["ci95"])
    if np.array_equal(values, reference):
        words = "identical"
    elif np.allclose(values, reference, rtol=_ROUND_OFF, atol=round_off):
        words = "the same up to round-off"
    elif typical:
        words = f"typically {typical}{_amount(found, 'median')}"
        if average and average != typical:
            words += f", but {average} on average"
    elif average:
        words = f"on average {average}{_amount(found, 'mean')}"
    elif difference["median_ci95"] is None and difference["ci95"] is None:
        words = "too few replicas to tell"
    else:
        words = "no clear difference"
    return words


def _verdict(found: Mapping[str, Any], values: Floats, reference: Floats, round_off: float) -> str:
    ours, theirs = np.isinf(values), np.isinf(reference)
    if not (ours | theirs).any():
        return _costs(found, values, reference, round_off)
    if (ours & theirs).all():
        return "every replica diverged in both"
    tally = f"{counted(int(ours.sum()), 'replica')} diverged, against {theirs.sum():,}"
    if is_lopsided(int((ours & ~theirs).sum()), int((theirs & ~ours).sum())):
        return f"diverges {'more' if ours.sum() > theirs.sum() else 'less'} often; {tally}"
    return f"{_costs(found, values, reference, round_off)}; {tally}"


def compare(arm: Finals, reference: Finals) -> dict[str, Any]:
    found = paired(arm.values, reference.values)
    verdict = _verdict(found[-1], arm.values[:, -1], reference.values[:, -1], max(arm.round_off, reference.round_off))
    header = {"arm": arm.name, "reference": reference.name, "verdict": verdict, "by": arm.measures[-1]}
    return header | dict(zip(arm.measures, found, strict=True))
