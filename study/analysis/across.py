"""Comparing the arms of two runs: paired where they share their noise, and unpaired otherwise."""

import numpy as np

from coseed.analysis.comparisons import Comparison, Finals, compare
from coseed.analysis.results import ArmResult, Results, selected
from coseed.attrdict import jsonable
from coseed.errors import InputError
from coseed.formatting import counted
from coseed.storage.stored_study import differences


class RunComparison(Comparison):
    """An arm of one run against an arm of another.

    If they are not paired, a measure's `difference` and `ratio` are those of the two medians and of the two means, and
    the intervals need seven replicas in each arm. `higher` and `lower` are then averages over all ways to pair them.

    Attributes
    ----------
    paired
        Whether they have the same seed, and so are compared replica by replica on the replicas that both have.
    replicas
        How many of the arm's replicas are compared, and how many of the reference's.
    steps
        The step or episode at which they are compared, which is the last that both arms recorded.
    differences
        The keys in which the two arms' studies differ, apart from those of `[runtime]`.
    """

    paired: bool
    replicas: list[int]
    steps: int
    differences: list[str]


def _pairs(
    results: Results, reference: Results, arm: str | None, against: str | None
) -> list[tuple[ArmResult, ArmResult]]:
    for each in (results, reference):
        if not each.arms:
            raise InputError(f"{each.path}: no replica has finished yet, so there is nothing to compare.")
    ours = [results[arm]] if arm and arm in results else selected(results, [arm] if arm else [])
    theirs = (
        [reference[against]] if against and against in reference else selected(reference, [against] if against else [])
    )
    if against is None and (alike := [(each, reference[each.name]) for each in ours if each.name in reference]):
        return alike
    if len(theirs) == 1:
        return [(each, theirs[0]) for each in ours]
    if against and (alike := [(one, other) for one in ours for other in theirs if one.sweep == other.sweep]):
        return alike
    raise InputError(f"--against: no arm has a counterpart. Name the reference's arm, such as {theirs[0].name!r}.")


def _last_common_step(run: Results, *arms: ArmResult) -> int:
    """One in the shorter arm's first half would say too little of it."""
    shorter, longer = sorted(arms, key=lambda arm: arm.summary.steps)
    step = int(np.intersect1d(shorter.read(["steps"])["steps"], longer.read(["steps"])["steps"]).max(initial=0))
    if 2 * step < shorter.summary.steps:
        raise InputError(
            f"{longer.name!r} has {counted(longer.summary.steps, run.unit)}, and did not record the other arm's last, "
            f"which is {shorter.summary.steps:,}, or any other in its second half. Make that arm as long, with "
            f"`coseed extend DIR --set {run.family.length_key}={longer.summary.steps}`."
        )
    return step


def _finals(run: Results, arm: ArmResult, replicas: int, step: int) -> Finals:
    own = [*arm.measures, *["optimal_cost"] * (arm.summary.optimal_cost is not None)]
    own += ["yardstick_cost"] * (arm.summary.yardstick is not None)
    arrays = arm.read(["steps", *own])
    points = np.flatnonzero(arrays["steps"] == step)
    at_step = {
        name: arrays[name][:replicas, points] if arrays[name].ndim > 1 else arrays[name][:replicas] for name in own
    }
    return Finals.of(arm.name, at_step | {"steps": np.array([step])}, run.family.measures)


def compare_runs(results: Results, reference: Results, arm: str | None, against: str | None) -> list[RunComparison]:
    if results.kind != reference.kind:
        raise InputError(f"kind: one run is {results.kind!r} and the other {reference.kind!r}. Compare two of a kind.")
    pairs, found = _pairs(results, reference, arm, against), []
    for ours, theirs in pairs:
        if ours.summary.apart != theirs.summary.apart:
            raise InputError(
                f"{ours.name!r} and {theirs.name!r} are not scored against the same optimum. Choose others with --arm "
                "and --against."
            )
        is_paired, step = ours.spec.seed == theirs.spec.seed, _last_common_step(results, ours, theirs)
        counts = [ours.summary.replicas, theirs.summary.replicas]
        counts = [min(counts)] * 2 if is_paired else counts
        finals = map(_finals, (results, reference), (ours, theirs), counts, (step, step))
        keys = [key for key in differences(ours.spec, theirs.spec) if not key.startswith("runtime.")]
        facts = {"paired": is_paired, "replicas": counts, "steps": step, "differences": keys}
        found.append(RunComparison.from_json(jsonable(compare(*finals, among=len(pairs), is_paired=is_paired) | facts)))
    return found
