"""The functions that users call to begin a run, to finish it and to enlarge it."""

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from coseed.analysis.opening import open_results
from coseed.analysis.results import Results
from coseed.analysis.standing import Watch
from coseed.config.loading import Source, Study, load
from coseed.errors import InputError
from coseed.execution import Progress
from coseed.execution.extending import Extension, enlarged, is_larger
from coseed.execution.running import Run, with_users_code
from coseed.reporting.ownership import report_files, unlisted_files
from coseed.runtime.job import Settings
from coseed.storage.folder import FolderStore, MemoryStore, locked
from coseed.storage.layout import REPORT, SUMMARY, arm_file
from coseed.storage.stored_study import read_inputs, read_study, restore

_RESUMABLE = [f"runtime.{field.name}" for field in fields(Settings)]


def run(
    study: Source | Study,
    *,
    out: str | os.PathLike[str] | None = None,
    engine: str | None = None,
    address: str | None = None,
    arms: Sequence[str] = (),
    set: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
    watch: Watch | None = None,
) -> Results:
    """Run a study, and return its results.

    Parameters
    ----------
    study
        A study file, a preset's name, a dict with the tables of a file, or what `load` returned.
    out
        The folder for the results, the checkpoints and the report. It must be new or empty. Without it, nothing is
        written.
    engine
        "ray" runs each agent in a process of its own, and "local" runs all in this one. The results are the same.
        The default is the study's `runtime.engine`.
    address
        The "host:port" of a running Ray cluster to attach to.
    arms
        The names of the arms or variants to run. The default is all.
    set
        Changes to the study by dotted key, such as ``{"learner.name": "ts-marl"}``.
    overwrite
        Replace the run that `out` holds. Only files that are still as coseed wrote them are removed. If a file that you
        made or edited has a name that the new run needs, the run is refused before anything is removed.
    progress
        A function that is called now and then with the share of the work that is done, from 0 to 1.
    watch
        A function that is called now and then with the `Standing` of an arm that is running, or has just finished.

    Returns
    -------
    Results
        The summary and the arrays of each arm.

    Raises
    ------
    InputError
        If the study or the folder cannot be used. The message names the key, the cause and the remedy.
    RunError
        If the run began and could not finish. `resume` goes on from what `out` holds.
    """
    study = load(study, set)
    study = _placed(study.select([arms] if isinstance(arms, str) else arms) if arms else study, engine, address)
    if out is not None and os.path.isdir(out):  # before the plants are solved, which can take minutes
        with locked(Path(out), unlisted_files) as store:
            store.check_free(overwrite)
    with with_users_code(study) as (study, code):
        new = Run(study, code, in_memory=out is None)
        if out is None:
            return new.complete(MemoryStore(), progress, watch)
        with locked(Path(out), unlisted_files) as store:
            store.begin(new.stored, new.inputs, overwrite, report_files(new.stored))
            return _reported(new.complete(store, progress, watch), store.path)


def resume(
    path: str | os.PathLike[str],
    *,
    engine: str | None = None,
    address: str | None = None,
    set: Mapping[str, Any] | None = None,
    progress: Progress | None = None,
    watch: Watch | None = None,
) -> Results:
    """Finish an interrupted run, from the study that is stored with it.

    Finished work is not repeated, and damaged work is done again. The results are those of an undisturbed run.
    If an upgrade has mended a learner in between, its unfinished arms start again, and get no verdict against the arms
    that the earlier learner finished.

    Parameters
    ----------
    path
        The results folder.
    engine, address
        Where the rest is run, as for `run`. The default is where the run began.
    set
        Changes to keys of `[runtime]` other than `batch` and `agents_per_actor`, such as ``{"runtime.deadline": 600}``.
    progress
        A function that is called now and then with the share of the remaining work that is done, from 0 to 1.
    watch
        As for `run`.

    Returns
    -------
    Results
        The summary and the arrays of each arm.

    Raises
    ------
    InputError
        If the folder holds no run, or if the stored study, your code or its data files have changed since it began.
    """
    for key in set or ():
        if key not in _RESUMABLE:
            raise InputError(f"--set {key}: a run that has begun cannot change it. It can: {', '.join(_RESUMABLE)}.")
    folder = Path(path)
    read_study(folder)  # refuses another folder before the lock touches it
    with locked(folder, unlisted_files) as store:
        return _finished(store, lambda study: load(_placed(study, engine, address), set), progress, watch)


def extend(
    path: str | os.PathLike[str],
    study: Source | Study | None = None,
    *,
    set: Mapping[str, Any] | None = None,
    arms: Sequence[str] = (),
    engine: str | None = None,
    address: str | None = None,
    progress: Progress | None = None,
    watch: Watch | None = None,
) -> Results:
    """Add replicas, steps or arms to a finished run. Each arm gets the digest of one that was so large from the start.

    Finished replicas are kept, and longer ones go on from their last states. Where that would give another result, a
    warning says why, and the arm is run again. If the extension is interrupted, `resume` or the same call finishes it.

    Parameters
    ----------
    path
        The results folder.
    study
        The study with more arms, replicas or steps, as for `run`. The default is the study that the folder holds.
    set
        Changes by dotted key, such as ``{"replicas": 200}``, ``{"horizon": 100_000}``, ``{"sweep.seed": [0, 1, 2]}``
        or ``{"arms.bold.learner.name": "optimistic"}``. New arms come after the others.
    arms
        The names of the arms or variants to enlarge or to add. The others stay as they are. The default is all.
    engine, address
        Where the rest is run, as for `run`. The default is where the run began.
    progress, watch
        As for `run`.

    Returns
    -------
    Results
        The summary and the arrays of every arm, old and new.

    Raises
    ------
    InputError
        If the run has not finished, if anything but its size would change, if a live arm would be run, or if your
        code, its data files or the learner of an arm that is to grow have changed since it began.
    """
    changes, arms, folder = dict(set or {}), [arms] if isinstance(arms, str) else arms, Path(path)
    if study is None and not changes and not arms:
        raise InputError("--set: nothing is asked for. Give a larger size, such as --set replicas=200, or a study.")

    def placed(study: Study) -> Study:
        return load(_placed(study, engine, address), {key: changes[key] for key in changes if key in _RESUMABLE})

    read_study(folder)  # refuses another folder before the lock touches it
    with locked(folder, unlisted_files) as store:
        before = read_study(folder)
        old = restore(before, read_inputs(folder, before))
        if not is_larger(larger := enlarged(old, study, changes, arms), before):
            return _finished(store, placed, progress, watch)
        if store.damaged() or not store.has_all(before.arms):
            raise InputError(f"{path}: this run has not finished, or is damaged. Finish it with `coseed resume` first.")
        with with_users_code(placed(larger)) as (larger, code):
            more = Run(larger, code)
            more.check_same_code(code, before)
            Extension(more, old, before, store).begin(report_files(more.stored))
            return _reported(more.complete(store, progress, watch), store.path)


def _placed(study: Study, engine: str | None, address: str | None) -> Study:
    changes: dict[str, str | None] = {}
    if engine is not None:
        changes |= {"runtime.engine": engine} | ({"runtime.address": None} if engine == "local" else {})
    if address is not None:
        changes |= {"runtime.engine": engine or "ray", "runtime.address": address}
    return load(study, changes)


def _finished(
    store: FolderStore, placed: Callable[[Study], Study], progress: Progress | None, watch: Watch | None
) -> Results:
    stored, damaged = read_study(store.path), store.damaged()
    if not damaged and store.has_all(stored.get("arms", ())) and (store.path / SUMMARY).is_file():
        results = open_results(store.path)
        return results if (store.path / REPORT).exists() else _reported(results, store.path)
    with with_users_code(placed(restore(stored, read_inputs(store.path, stored)))) as (study, code):
        arms = enumerate(stored.arms)
        whole = [index for index, arm in arms if arm_file(index) not in damaged and store.has_finished(index, arm)]
        rest = Run(study, code, begun=stored, finished=whole)
        store.reopen(stored, damaged)
        rest.restart_mended(store)
        return _reported(rest.complete(store, progress, watch), store.path)


def _reported(results: Results, folder: Path) -> Results:
    try:
        from coseed.reporting.page import write_report

        write_report(results, folder)
    except Exception as error:  # the run itself has succeeded
        warnings.warn(
            f"the results are saved, but the report is not ({type(error).__name__}: {error}). "
            "`coseed report` draws it again.",
            stacklevel=3,
        )
    return results
