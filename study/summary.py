"""The summary of a study: what `--json` prints and results.json holds. docs/results.md lists its keys."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from coseed.comparisons import Finals, compare, pairing, references
from coseed.family import Experiment, family_hook
from coseed.files import Arrays, jsonable
from coseed.results import digest_of
from coseed.statistics import describe, growth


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
        entry.update(zip(finals.measures, describe(finals.values), strict=True))
        measure = finals.measures[-1]
        entry["growth"] = {"of": measure} | growth(arrays["steps"], arrays[measure], finals.round_off)
        if measurements := family_hook(self._kind, "measurements"):
            entry.update(measurements(arrays))
        entry["digest"] = digest_of(arrays)
        entry.update(seconds=arrays["seconds"], restarts=arrays["restarts"], processes=len(arrays["processes"]))
        self.missing.discard(arm)
        for pair in self._pairs_of[arm]:
            if self.missing.isdisjoint(pair):
                self._comparisons[pair] = compare(self._finals[pair[0]], self._finals[pair[1]])

    def document(self) -> dict[str, Any]:
        document: dict[str, Any] = jsonable({"arms": self._entries, "comparisons": list(self._comparisons.values())})
        return document
