"""The summary of a study: what `--json` prints and results.json holds. docs/results.md lists its keys."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from coseed.analysis.comparisons import MEASURES, Finals, compare, pairing, references
from coseed.analysis.growth import growth
from coseed.analysis.results import Results, digest_of
from coseed.analysis.statistics import describe, ruin
from coseed.family import Experiment, family_of
from coseed.storage.files import Arrays, jsonable


def _heading(arm: Mapping[str, Any], experiment: Experiment) -> dict[str, Any]:
    return {
        "name": arm["name"],
        "variant": arm["variant"],
        "sweep": arm["sweep"],
        "replicas": arm["spec"]["replicas"],
        "steps": experiment.last_step,
        "marks": experiment.marks,
        "apart": any(mark.startswith("centralized") for mark in experiment.marks),
        "warnings": experiment.warnings,
    }


def estimates(finals: Finals, arrays: Arrays) -> dict[str, Any]:
    """The keys of an arm's summary that speak of replicas beyond those that ran."""
    last = finals.measures[-1]
    columns = zip(finals.measures, finals.values.T, strict=True)
    return {measure: describe(values, signed=measure != last) for measure, values in columns} | {
        "ruined": ruin(finals.costs, finals.optimal_total),
        "growth": {"of": last} | growth(arrays["steps"], arrays[last], finals.optimal_total),
    }


def up_to_date(results: Results) -> Results:
    """The results with today's statistics. An earlier summary has intervals and exponents that do not hold."""
    if "runaway" in results.arms[0].summary["growth"]:
        return results
    arms, finals, pairs = [], {}, results.summary["comparisons"]
    for arm in results:
        arrays = arm.read(["steps", "optimal_cost", *filter(arm.summary.__contains__, MEASURES)])
        finals[arm.name] = Finals.of(arm.name, arrays)
        arms.append(replace(arm, summary=arm.summary | jsonable(estimates(finals[arm.name], arrays))))
    comparisons = jsonable([compare(finals[of["arm"]], finals[of["reference"]], among=len(pairs)) for of in pairs])
    return replace(results, arms=arms, summary={"arms": [arm.summary for arm in arms], "comparisons": comparisons})


class Summary:
    """Takes arms in any order, and does each piece of work as soon as it can, while other arms still run."""

    def __init__(self, arms: Sequence[Mapping[str, Any]], experiments: Sequence[Experiment]) -> None:
        self._kind = arms[0]["spec"]["kind"]
        self._entries = list(map(_heading, arms, experiments))
        self._finals: dict[int, Finals] = {}
        pairs = references(arms, [pairing(arm["spec"], entry) for arm, entry in zip(arms, self._entries, strict=True)])
        self._comparisons: dict[tuple[int, int], dict[str, Any] | None] = dict.fromkeys(pairs)
        self._pairs_of: list[list[tuple[int, int]]] = [[] for _ in arms]
        for pair in pairs:
            for arm in pair:
                self._pairs_of[arm].append(pair)
        self.missing = set(range(len(arms)))

    def add(self, arm: int, arrays: Arrays) -> None:
        entry = self._entries[arm]
        finals = self._finals[arm] = Finals.of(entry["name"], arrays)
        entry["warnings"] = list(dict.fromkeys([*entry["warnings"], *np.ravel(arrays.get("warnings", ())).tolist()]))
        costs = arrays["optimal_cost"]
        entry["optimal_cost"] = costs.mean() if np.ptp(costs) else costs.flat[0]
        entry.update(estimates(finals, arrays))
        entry.update(family_of(self._kind).measurements(arrays))
        entry["digest"] = digest_of(arrays)
        entry.update(seconds=arrays["seconds"], restarts=arrays["restarts"], processes=len(arrays["processes"]))
        self.missing.discard(arm)
        for pair in self._pairs_of[arm]:
            if self.missing.isdisjoint(pair):
                self._comparisons[pair] = compare(*(self._finals[each] for each in pair), among=len(self._comparisons))

    def document(self) -> dict[str, Any]:
        document: dict[str, Any] = jsonable({"arms": self._entries, "comparisons": list(self._comparisons.values())})
        return document
