"""How far an arm has got, and what its replicas have cost so far."""

from collections.abc import Callable
from typing import Any

import numpy as np

from coseed.analysis.measures import Scoring
from coseed.analysis.statistics import quantile
from coseed.attrdict import AttrDict, jsonable
from coseed.family import Family, family_of
from coseed.formatting import UNKNOWN, counted, number
from coseed.storage.files import Arrays
from coseed.storage.stored_study import StoredArm


class Standing(AttrDict):
    """How far an arm has got. Its figures are of one batch under way, or else of the replicas that have finished.

    Attributes
    ----------
    arm
        The arm's name.
    replicas, steps
        How many replicas it is to have, and of how many steps or episodes.
    finished
        How many of them have taken all those steps.
    measured, step
        How many replicas the figures are of, and the step or episode that they are for. Both are 0 if there are none.
    measure
        What the figures are of: "excess", "regret" or "cost".
    median, worst
        The median and the highest running total. None stands for an infinity, or for no figure.
    diverged
        How many of those replicas have diverged.
    """

    arm: str
    replicas: int
    steps: int
    finished: int
    measured: int
    step: int
    measure: str | None
    median: float | None
    worst: float | None
    diverged: int


Watch = Callable[[Standing], None]


def clearest(curves: Arrays, family: Family[Any]) -> str:
    return Scoring([measure for measure in family.measures if measure in curves]).clearest


def standing(arm: StoredArm, finished: int, curves: Arrays | None) -> Standing:
    """`curves` has some replicas' measures at their `steps`, of which there may be none yet."""
    figures: dict[str, object] = dict.fromkeys(("measure", "median", "worst"))
    figures |= {"measured": 0, "step": 0, "diverged": 0}
    if curves and len(curves["steps"]):
        measure = clearest(curves, family_of(arm.spec.kind))
        totals = np.sort(curves[measure][:, -1])
        figures = {"measured": len(totals), "step": curves["steps"][-1], "diverged": np.isposinf(totals).sum()}
        figures |= {"measure": measure, "median": quantile(totals, 0.5), "worst": totals[-1]}
    planned = {"arm": arm.name, "replicas": arm.spec.replicas, "steps": arm.length, "finished": finished}
    return Standing.from_json(jsonable(planned | figures))


def in_words(found: Standing, family: Family[Any]) -> str:
    """What is missing of an unfinished arm."""
    text = f"{found.arm}: {found.finished:,} of {counted(found.replicas, 'replica')} finished."
    if not found.measure or found.step == found.steps:
        return text
    return (
        f"{text} {counted(found.measured, 'replica')} reached {family.unit} {found.step:,} of {found.steps:,}, with a "
        f"median {family.measures[found.measure]} of {number(found.median, UNKNOWN)}."
    )
