"""The summary of a study: what `--json` prints and results.json holds.

To add a key for every kind of study, declare it on `ArmSummary` and compute it in `Summarizer.add`. A key for one kind
goes in that family's results.py.
"""

from collections.abc import Callable, Hashable, Sequence
from hashlib import sha256

import numpy as np

from coseed.analysis.comparisons import Comparison, Finals, compare_pairs
from coseed.analysis.growth import Growth, growth
from coseed.analysis.measures import PLAIN, REGRET, TOTAL_COST
from coseed.analysis.statistics import Estimate, Ruin, describe, ruin
from coseed.attrdict import AttrDict, jsonable
from coseed.config.loading import Study
from coseed.family import Experiment, family_of
from coseed.formatting import Swept
from coseed.storage.files import Arrays
from coseed.storage.stored_study import StoredArm, StoredStudy


class ArmSummary(AttrDict):
    """What an arm came to: the keys that every kind of study has.

    Here and in all that it holds, None stands for an infinity, or for what cannot be estimated.

    Attributes
    ----------
    name
        The arm's full name.
    variant
        Its name under `[arms]`.
    sweep
        Its swept values, by dotted key.
    replicas
        How many replicas ran.
    steps
        For how many steps or episodes they ran.
    marks
        Each way in which the arm goes beyond the paper's information structure, as "name: explanation".
    apart
        Whether the arm is scored against an optimum or a yardstick of its own, as a centralized learner is.
    warnings
        What was said before the run, and while the arm ran.
    optimal_cost
        The optimal cost J of a step or an episode. If each replica has a plant of its own, it is their mean. It is
        None if there is no exact optimum.
    yardstick
        The name of the team that stands in for the optimum and meets the same noise. It is None if there is an exact
        optimum, or no model to tell that team.
    yardstick_cost
        The yardstick's total cost, as the mean over the replicas.
    yardstick_diverged
        In how many replicas the yardstick diverged. The regret is minus infinity there, unless the arm diverged too.
    regret
        The total regret at the last step, against the optimum or else the yardstick. It is None if there is neither.
    ruined
        The replicas that diverged, or cost far more than the typical one.
    growth
        How fast the cost grows late in the run. It is None if there is no exact optimum, since regret against a
        yardstick can fall.
    digest
        A hash of every replica's trajectory.
    seconds
        The time spent in stepping.
    restarts
        How often a team was started again after it had lost a process.
    processes
        How many distinct processes held agents or the plant.
    """

    name: str
    variant: str
    sweep: dict[str, Swept]
    replicas: int
    steps: int
    marks: list[str]
    apart: bool
    warnings: list[str]
    optimal_cost: float | None
    yardstick: str | None
    yardstick_cost: float | None
    yardstick_diverged: int | None
    regret: Estimate | None
    ruined: Ruin
    growth: Growth | None
    digest: str
    seconds: float
    restarts: int
    processes: int

    def has_mark(self, name: str) -> bool:
        """Whether the arm has a mark.

        Parameters
        ----------
        name
            What stands before the mark's colon, such as "beacon".
        """
        return name in (mark.partition(":")[0] for mark in self.marks)


class StudySummary(AttrDict):
    """What a study came to. results.json holds it, and `--json` prints it with the folder as `out`.

    Attributes
    ----------
    arms
        Each arm's summary, in the order of the study.
    comparisons
        Each arm against the first variant at its point of the sweep, and against the first point of its own variant.
    """

    arms: list[ArmSummary]
    comparisons: list[Comparison]


def pairing(seed: int, arm: ArmSummary) -> Hashable:
    """What two arms must share to be compared: the noise, the length and the optimum that they are scored against."""
    return seed, arm.replicas, arm.steps, arm.apart


def _references(arms: Sequence[ArmSummary], pairings: Sequence[Hashable]) -> list[tuple[int, int]]:
    """Each arm with the first variant at its point of the sweep, and with the first point of its own variant."""
    firsts: dict[Hashable, int] = {}
    pairs = []
    for index, (arm, key) in enumerate(zip(arms, pairings, strict=True)):
        for shared in (repr(arm.sweep), (arm.variant,)):
            if (first := firsts.setdefault((key, shared), index)) != index:
                pairs.append((index, first))
    return list(dict.fromkeys(pairs))


def digest_of(arrays: Arrays) -> str:
    return sha256(arrays["hash"].astype("<u8").tobytes()).hexdigest()[:32]


def estimates(finals: Finals, arrays: Arrays) -> dict[str, AttrDict | None]:
    """The keys of an arm's summary that speak of replicas beyond those that ran."""
    last = finals.measures[-1]
    columns = zip(finals.measures, finals.values.T, strict=True)
    return {
        **{
            measure: describe(values, signed=measure == TOTAL_COST or measure == REGRET != last)
            for measure, values in columns
        },
        **dict.fromkeys(finals.lacking),
        "ruined": ruin(finals.costs, np.inf if last == TOTAL_COST else finals.optimal_total),
        "growth": None if last in PLAIN else growth(arrays["steps"], arrays[last], finals.optimal_total, of=last),
    }


def _reference(yardstick: str | None, finals: Finals, arrays: Arrays) -> dict[str, object]:
    """The keys of an arm's summary on what it is scored against."""
    optima, theirs = arrays.get("optimal_cost"), arrays.get("yardstick_cost")
    return {
        "optimal_cost": None if optima is None else optima.mean() if np.ptp(optima) else optima.flat[0],
        "yardstick": yardstick,
        "yardstick_cost": finals.yardstick_cost,
        "yardstick_diverged": None if theirs is None else np.isinf(theirs[:, -1]).sum(),
    }


class Summarizer:
    """Builds a study's summary from its arms' arrays. It takes them in any order, and keeps only the final costs."""

    def __init__(
        self,
        study: Study | StoredStudy,
        experiments: Sequence[Experiment | StoredArm],
        side_of_fix: Callable[[int], int],
    ) -> None:
        self._study, self._family, self._experiments = study, family_of(study.arms[0].spec.kind), experiments
        self._side_of_fix = side_of_fix
        self._arms: dict[int, tuple[ArmSummary, Finals]] = {}

    def add(self, index: int, arrays: Arrays) -> None:
        arm, experiment, arrays = self._study.arms[index], self._experiments[index], self._family.completed(arrays)
        finals = Finals.of(arm.name, arrays, self._family.measures, self._side_of_fix(index))
        keys = {
            "name": arm.name,
            "variant": arm.variant,
            "sweep": arm.sweep,
            "replicas": len(finals.costs),
            "steps": arrays["steps"][-1],
            "marks": experiment.marks,
            "apart": experiment.apart,
            "warnings": list(dict.fromkeys([*experiment.warnings, *np.ravel(arrays.get("warnings", ())).tolist()])),
            **_reference(experiment.yardstick, finals, arrays),
            **estimates(finals, arrays),
            **self._family.measurements(arrays),
            "digest": digest_of(arrays),
            "seconds": arrays["seconds"],
            "restarts": arrays["restarts"],
            "processes": len(arrays["processes"]),
        }
        self._arms[index] = self._family.summary.from_json(jsonable(keys)), finals

    def summary(self) -> StudySummary:
        """That of the arms that have been added."""
        added = sorted(self._arms)
        arms, finals = [self._arms[index][0] for index in added], [self._arms[index][1] for index in added]
        pairings = [pairing(self._study.arms[index].spec.seed, each) for index, each in zip(added, arms, strict=True)]
        pairs = [(finals[arm], finals[other]) for arm, other in _references(arms, pairings)]
        return StudySummary(arms=arms, comparisons=compare_pairs(pairs))
