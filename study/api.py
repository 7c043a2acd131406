"""The functions that users call. Each but `pettingzoo_env` does what the command of its name does."""

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from coseed.analysis.across import RunComparison, compare_runs
from coseed.analysis.results import Results, Solution, open_results
from coseed.analysis.standing import Watch
from coseed.config.loading import Source, Study, load
from coseed.errors import InputError
from coseed.execution import Progress
from coseed.execution.extending import Extension, enlarged, is_larger
from coseed.execution.replaying import Replay, StoredReplica
from coseed.execution.running import Run, with_users_code
from coseed.lq.audit.findings import Audit
from coseed.reporting.ownership import report_files, unlisted_files
from coseed.runtime.job import Settings
from coseed.storage.folder import FolderStore, MemoryStore, locked
from coseed.storage.layout import REPORT, SUMMARY
from coseed.storage.stored_study import read_inputs, read_study, restore

if TYPE_CHECKING:
    from pettingzoo import AECEnv, ParallelEnv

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
        If the run has not finished, if anything but its size would change, or if your code, its data files or the
        learner of an arm that is to grow have changed since it began.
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


def compare(
    run: str | os.PathLike[str] | Results,
    reference: str | os.PathLike[str] | Results,
    *,
    arm: str | None = None,
    against: str | None = None,
) -> list[RunComparison]:
    """Compare the arms of one run with those of another: paired if they have the same seed, and unpaired otherwise.

    Parameters
    ----------
    run, reference
        Two results folders, or what `run` or `open_results` returned.
    arm
        The name of the arm or variant of `run` to compare. The default is each that has a counterpart.
    against
        The name of the arm of `reference` to compare with, or of the variant whose arm at the same point of the sweep
        is taken. The default is the arm of the same name or, if there are no such pairs, the only arm.

    Returns
    -------
    list of RunComparison
        One for each pair of arms. Their verdicts share a 5% risk of a false one.

    Raises
    ------
    InputError
        If the runs are of different kinds, if no arm has a counterpart, or if the longer arm of a pair did not record
        the last step of the shorter.
    """
    ours, theirs = (each if isinstance(each, Results) else open_results(each) for each in (run, reference))
    return compare_runs(ours, theirs, arm, against)


def audit(
    study: Source | Study,
    *,
    arms: Sequence[str] = (),
    replica: int | None = None,
    set: Mapping[str, Any] | None = None,
    progress: Progress | None = None,
) -> Audit:
    """Run an LQ study in this process, and explain the earliest parting of each arm's agents.

    It writes nothing. It also runs code that `run` would stop because it cannot be repeated.

    Parameters
    ----------
    study
        A study file, a preset's name, a dict with the tables of a file, or what `load` returned.
    arms
        The names of the arms or variants to audit. The default is all.
    replica
        The one replica to audit, from 0. The default is all.
    set
        Changes to the study by dotted key, such as ``{"horizon": 200}``.
    progress
        A function that is called now and then with the share of the work that is done, from 0 to 1.

    Returns
    -------
    Audit
        For each arm, in how many replicas its agents parted, and why.

    Raises
    ------
    InputError
        If the study is invalid, or is a switching study.
    AgentError
        If an agent or a simulator fails.
    """
    study = load(study, set)
    if study.family.name != "lq":
        raise InputError(
            f"kind: the agents of a {study.family.name} study share no seed, so there is nothing to audit."
        )
    study = study.select([arms] if isinstance(arms, str) else arms) if arms else study
    from coseed.lq.audit.arms import audit_arms

    with with_users_code(load(study, {"record.disagreement": False, "record.trace": []})) as (study, _):
        return audit_arms(study, replica, progress or (lambda share: None))


def replay(
    path: str | os.PathLike[str],
    *,
    arm: str | None = None,
    replica: int = 0,
    agent: int | None = None,
    stop_at: int | None = None,
) -> Replay:
    """Run one replica of a stored run again in this process, and check its hash against the stored one.

    Like `resume`, this imports and runs the code that the stored study names. It writes nothing, and the run need not
    have finished.

    Parameters
    ----------
    path
        The results folder.
    arm
        The name of the arm. It is needed if there are several.
    replica
        The replica, from 0.
    agent
        An agent, from 1, that is then built anew and run alone on the observations that it had in this replay. A
        switching study's agents are numbered team by team: the switcher, then its drivers.
    stop_at
        The step at which that agent stops in the debugger, by way of ``breakpoint()``. In a switching study it stops
        in its first call once that many episodes are over.

    Returns
    -------
    Replay
        Whether it `matches`, and if not, the likely causes.

    Raises
    ------
    InputError
        If the folder holds no run, or the run has no such arm, replica, agent or step.
    AgentError
        If an agent or a simulator fails. With `stop_at`, the debugger is opened first.
    """
    if stop_at is not None and agent is None:
        raise InputError("--stop-at: it stops one agent. Name that agent with --agent.")
    return StoredReplica(Path(path), arm, replica).replay(agent, stop_at)


def report(path: str | os.PathLike[str], *, arms: Sequence[str] = (), column: bool = False) -> Path:
    """Write the page, the figures, the CSV files and the LaTeX table of a run again.

    A run that is unfinished or still going gets only the page and the figures, and the page says what is missing.

    Parameters
    ----------
    path
        The results folder.
    arms
        The names of the arms or variants whose curves are drawn, as for `Results.figures`.
    column
        Whether each figure is also written at the width of a paper's column, as figures/NAME-column.pdf.

    Returns
    -------
    Path
        The page, report.html.
    """
    results = open_results(path)
    from coseed.reporting.page import write_report

    if results.missing:  # its run may hold the folder
        return write_report(results, Path(path).absolute(), arms, column)
    with locked(Path(path), unlisted_files) as store:
        return write_report(results, store.path, arms, column)


def solve(study: Source | Study, *, arm: str | None = None, set: Mapping[str, Any] | None = None) -> Solution:
    """Check a study's assumptions, and return the optimal cost and policy for known parameters.

    Parameters
    ----------
    study
        A study file, a preset's name, a dict with the tables of a file, or what `load` returned.
    arm
        The name of the arm or variant to solve. The default is the first.
    set
        Changes to the study by dotted key, such as ``{"unknown.R": 2}``.

    Returns
    -------
    Solution
        A `LinearSolution`, a `NetworkSolution` or a `SwitchingSolution`.

    Raises
    ------
    InputError
        If the study is invalid, or its problem has no solution.
    """
    study = load(study, set)
    chosen = study.arm(arm)
    with with_users_code(replace(study, arms=[chosen])) as (study, _):
        solution = study.family.solve(chosen.spec, study.context)
    solution.arm = chosen.name
    return solution


def pettingzoo_env(
    study: Source | Study, *, arm: str | None = None, team: int = 0, set: Mapping[str, Any] | None = None
) -> "ParallelEnv | AECEnv":
    """Return the plant of an arm as a PettingZoo environment, for agents that you drive yourself.

    Parameters
    ----------
    study
        A study file, a preset's name, a dict with the tables of a file, or what `load` returned.
    arm
        The name of the arm or variant. The default is the first.
    team
        The team of a `switching` study, counted from 0.
    set
        Changes to the study by dotted key, such as ``{"horizon": 200}``.

    Returns
    -------
    ParallelEnv or AECEnv
        A `ParallelEnv` for an `lq` study, and an `AECEnv` for a `switching` study.
    """
    if not find_spec("pettingzoo"):
        raise InputError("PettingZoo is not installed. Run: pip install pettingzoo")
    study = load(study, set)
    return study.family.pettingzoo_env(study.arm(arm).spec, study.context, team)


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
        whole = (index for index in range(len(stored.arms)) if arm_file(index) not in damaged)
        rest = Run(study, code, begun=stored, finished=[index for index in whole if store.has((index, None))])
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
