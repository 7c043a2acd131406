"""The functions that users call, beside those of runs.py. Each but `pettingzoo_env` has a command of its name."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from coseed.analysis.across import RunComparison, compare_runs
from coseed.analysis.opening import open_results
from coseed.analysis.results import Results, Solution
from coseed.config.loading import Source, Study, load
from coseed.errors import InputError
from coseed.execution import Progress
from coseed.execution.replaying import Replay, StoredReplica
from coseed.execution.running import with_users_code
from coseed.lq.audit.findings import Audit
from coseed.reporting.ownership import unlisted_files
from coseed.storage.folder import locked

if TYPE_CHECKING:
    from pettingzoo import AECEnv, ParallelEnv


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
        If the runs are of different kinds, if no arm has a counterpart, or if a pair recorded no common step in the
        second half of its shorter arm.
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
