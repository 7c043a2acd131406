"""The functions that users call. Each but `pettingzoo_env` does what the command of its name does."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from coseed.analysis.results import Results, Solution, open_results
from coseed.config.loading import Source, Study, load
from coseed.errors import InputError
from coseed.execution import Progress
from coseed.execution.replaying import Replay, StoredReplica
from coseed.execution.running import Run, with_users_code
from coseed.lq.audit.findings import Audit
from coseed.reporting.ownership import report_files, unlisted_files
from coseed.runtime.job import Settings
from coseed.storage.folder import MemoryStore, locked
from coseed.storage.layout import REPORT, arm_file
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
            return new.complete(MemoryStore(), progress)
        with locked(Path(out), unlisted_files) as store:
            store.begin(new.stored, new.inputs, overwrite, report_files(new.stored))
            return _reported(new.complete(store, progress), store.path)


def resume(
    path: str | os.PathLike[str],
    *,
    engine: str | None = None,
    address: str | None = None,
    set: Mapping[str, Any] | None = None,
    progress: Progress | None = None,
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
        stored, damaged = read_study(folder), store.damaged()
        if not damaged and store.is_finished(len(stored.get("arms", ()))):
            results = open_results(folder)
            return results if (folder / REPORT).exists() else _reported(results, store.path)
        study = load(_placed(restore(stored, read_inputs(folder, stored)), engine, address), set)
        with with_users_code(study) as (study, code):
            whole = [arm for arm in range(len(stored.arms)) if store.has((arm, None)) and arm_file(arm) not in damaged]
            rest = Run(study, code, begun=stored, finished=whole)
            store.reopen(stored, damaged)
            rest.restart_mended(store)
            return _reported(rest.complete(store, progress), store.path)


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
    """Write the page, the figures, the CSV files and the LaTeX table of a finished run again.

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
