"""Putting results together, from a run's arrays or from a folder of any version, finished or not."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import get_type_hints

from coseed.analysis.comparisons import Comparison, Finals, compare_pairs
from coseed.analysis.results import Results, tables_of
from coseed.analysis.summary import ArmSummary, StudySummary, Summarizer, digest_of, estimates
from coseed.analysis.unfinished import arm_so_far
from coseed.attrdict import jsonable
from coseed.config.sections import Spec
from coseed.errors import InputError
from coseed.family import Family, family_of
from coseed.storage.files import Arrays, read_arrays, read_json
from coseed.storage.layout import SUMMARY, arm_file
from coseed.storage.stored_study import StoredArm, StoredStudy, read_study


def up_to_date(results: Results) -> Results:
    """The results with today's keys and statistics. A summary without `yardstick` is from an earlier version."""
    if "yardstick" in results.arms[0].summary:
        return results
    arms, finals, family = [], {}, results.family
    for index, arm in enumerate(results):
        arrays = arm.read(["steps", "optimal_cost", *family.measures])
        finals[arm.name] = Finals.of(arm.name, arrays, family.measures, results.study.side_of_fix(index))
        keys = dict.fromkeys(get_type_hints(family.summary)) | arm.summary
        keys |= jsonable(estimates(finals[arm.name], arrays))
        arms.append(replace(arm, summary=arm.summary.from_json(keys)))
    comparisons = compare_pairs([(finals[each.arm], finals[each.reference]) for each in results.summary.comparisons])
    summary = StudySummary(arms=[arm.summary for arm in arms], comparisons=comparisons)
    return replace(results, arms=arms, summary=summary)


def _read_arm(file: Path, kind: str, summary: ArmSummary, names: Sequence[str]) -> Arrays:
    """An arm's arrays. They are read late, and by then another run may have taken the folder."""
    family = family_of(kind)
    arrays = read_arrays(file, ["hash", "seconds"], [*names, *family.completed_from]) if names else read_arrays(file)
    if (digest_of(arrays), float(arrays["seconds"])) != (summary.digest, summary.seconds):
        raise InputError(
            f"{file}: another run has replaced the one that these results are of. Give each run a folder of its own."
        )
    arrays = family.completed(arrays)
    if missing := [name for name in names if name not in arrays]:
        raise InputError(f"{file}: the arm has no array {missing[0]!r}. dir(arm) lists those that it has.")
    return arrays


def gather(source: Path | Sequence[Arrays], study: StoredStudy, summary: StudySummary) -> Results:
    """The results of a finished run. `source` is its folder, or else each arm's arrays."""
    arms, family = [], family_of(kind := study.arms[0].spec.kind)
    for index, (arm, each) in enumerate(zip(study.arms, summary.arms, strict=True)):
        arrays = (
            partial(_read_arm, source / arm_file(index), kind, each)
            if isinstance(source, Path)
            else family.completed(source[index])
        )
        arms.append(family.arm_result(arm.name, arm.variant, arm.sweep, arm.spec, each, arrays))
    return Results(source if isinstance(source, Path) else None, study, summary, arms)


def _facts_of(arm: StoredArm, family: Family[Spec]) -> StoredArm:
    unknown = "An earlier version began this run, so its arms' marks and warnings are known only once it has finished."
    facts = {"marks": [], "apart": family.is_apart(arm.spec), "warnings": [unknown], "yardstick": None}
    return arm if arm.has_facts else StoredArm.from_json(arm | facts)


def _unfinished(folder: Path, study: StoredStudy) -> Results:
    """What has been done so far. An unfinished arm's arrays are read now, since their files will go."""
    family = family_of(study.arms[0].spec.kind)
    summarizer = Summarizer(study, [_facts_of(arm, family) for arm in study.arms], study.side_of_fix)
    sources, missing, under_way = dict[int, Arrays | None](), [], dict[str, Arrays]()
    for index, arm in enumerate(study.arms):
        found = arm_so_far(folder, index, arm)
        if found.arrays:
            summarizer.add(index, found.arrays)
            sources[index] = found.missing and family.completed(found.arrays)
        missing += [found.missing] if found.missing else []
        under_way |= {arm.name: found.under_way} if found.under_way else {}
    if read_study(folder).get("seal") != study.get("seal"):
        raise InputError(f"{folder}: another run took the folder while it was read. Open it again.")
    summary, arms = summarizer.summary(), []
    for (index, arrays), each in zip(sources.items(), summary.arms, strict=True):
        arm, source = study.arms[index], arrays or partial(_read_arm, folder / arm_file(index), family.name, each)
        arms.append(family.arm_result(arm.name, arm.variant, arm.sweep, arm.spec, each, source))
    return Results(folder, study, summary, arms, missing, under_way)


def open_results(path: str | os.PathLike[str]) -> Results:
    """Open the folder of a run. If that run is unfinished or still going, a warning and `missing` say what it lacks.

    An arm's arrays are read when they are first used. If another run has taken the folder by then, that is an error.
    The statistics of an earlier version's folder are worked out again from its arrays, and what it did not record is
    None. Its files are not changed.

    Parameters
    ----------
    path
        The results folder, as written by this or an earlier version.

    Returns
    -------
    Results
        What `run` returned.

    Raises
    ------
    InputError
        If the folder holds no run.
    """
    if Path(path, SUMMARY).is_file():
        return up_to_date(read_results(path))
    if (results := _unfinished(Path(path).absolute(), read_study(Path(path)))).missing:
        warnings.warn(" ".join([f"{path}:", *tables_of(results).missing()]), stacklevel=2)
    return results


def read_results(path: str | os.PathLike[str]) -> Results:
    """The results of a finished run, with the summary as it is stored."""
    folder = Path(path).absolute()
    study = read_study(folder)
    if not (folder / SUMMARY).is_file():
        raise InputError(f"{path}: this run has not finished. Finish it with `coseed resume`.")
    stored = read_json(folder / SUMMARY)
    arms = list(map(family_of(study.arms[0].spec.kind).summary.from_json, stored["arms"]))
    comparisons = list(map(Comparison.from_json, stored["comparisons"]))
    return gather(folder, study, StudySummary(arms=arms, comparisons=comparisons))
