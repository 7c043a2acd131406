"""`run`, `resume`, `report` and `solve`: what the commands of those names do."""

import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from coseed.analysis.results import REPORT, Results, gather, open_results, read_stored, read_study
from coseed.config.loading import Source, Study, load
from coseed.errors import InputError
from coseed.execution.batches import Batches, Progress, batch_size, check_room
from coseed.execution.prepare import prepare
from coseed.family import Experiment
from coseed.runtime.job import Settings
from coseed.runtime.user_code.opened_files import Opened, files_opened
from coseed.storage.files import Arrays, jsonable
from coseed.storage.folder import FolderStore, MemoryStore, locked
from coseed.storage.stored_study import INPUTS, check_same_code, has_inputs, resolve, restore
from coseed.user_code.data_files import DataFiles
from coseed.user_code.modules import UsersCode

_RESUMABLE = [f"runtime.{field.name}" for field in fields(Settings)]
_MENDED = (
    "its learner has been mended since the run began, so the arm is run again from its start. "
    "Finished arms are kept as they are."
)


def _prepare(study: Study, code: UsersCode, in_memory: bool = False) -> tuple[list[Experiment], Opened]:
    """Also returns the files that the user's code has opened so far."""
    with files_opened() if code.is_used else nullcontext(Opened()) as opened:
        experiments = prepare(study, in_memory)
    for message in dict.fromkeys(message for experiment in experiments for message in experiment.warnings):
        warnings.warn(message, stacklevel=3)
    return experiments, opened


@contextmanager
def _with_its_code(study: Study) -> Iterator[tuple[Study, UsersCode]]:
    """A loaded study may be run again after an edit, so nothing that is made from its classes stays with it."""
    code = UsersCode([arm.spec.model_dump() for arm in study.arms], study.context.folder)
    if code.is_used:
        study = replace(study, context=study.context.forked())
    with code.imported():
        yield study, code


def _placed(study: Study, engine: str | None, address: str | None) -> Study:
    changes: dict[str, Any] = {}
    if engine is not None:
        changes |= {"runtime.engine": engine} | ({"runtime.address": None} if engine == "local" else {})
    if address is not None:
        changes |= {"runtime.engine": engine or "ray", "runtime.address": address}
    return load(study, changes)


def _reported(results: Results) -> Results:
    if results.path is not None:
        try:
            from coseed.reporting.page import write_report

            write_report(results, results.path)
        except Exception as error:  # the run itself has succeeded
            warnings.warn(
                f"the results are saved, but the report is not ({type(error).__name__}: {error}). "
                "`coseed report` draws it again.",
                stacklevel=1,
            )
    return results


def _finish(resolved: dict[str, Any], summary: dict[str, Any], store: MemoryStore) -> Results:
    store.finish(summary)
    return _reported(gather(store.path or (lambda arm: store.read((arm, None))), resolved, summary))


def _complete(
    study: Study,
    experiments: list[Experiment],
    opened: Opened,
    resolved: dict[str, Any],
    store: MemoryStore,
    progress: Progress | None,
) -> Results:
    from coseed.analysis.summary import Summary

    data = DataFiles(study.context.folder, resolved.get("data", {}))

    def on_opened(files: Opened) -> None:
        data.add(files)
        if data.checksums != resolved.get("data", {}):
            resolved["data"] = dict(data.checksums)
            store.write_study(resolved)

    on_opened(opened)
    for arm in resolved.get("mended", ()):
        experiments[arm].warnings = [*experiments[arm].warnings, _MENDED]
    summary = Summary(resolved["arms"], experiments)
    for arm in range(len(experiments)):
        if store.has((arm, None)):
            summary.add(arm, store.read((arm, None)))
    finishing: list[Future[Results]] = []
    with ThreadPoolExecutor(1) as pool:

        def on_arm(arm: int, arrays: Arrays) -> None:
            summary.add(arm, arrays)
            if not summary.missing and study.arms[arm].spec.runtime.engine == "ray":
                # Ray takes over a second to shut down, most of it idle.
                finishing.append(pool.submit(_finish, resolved, summary.document(), store))

        sizes = [arm["batch"] for arm in resolved["arms"]]
        Batches(study, experiments, sizes, store, on_arm).run(progress or (lambda share: None), on_opened)
    return finishing[0].result() if finishing else _finish(resolved, summary.document(), store)


def _restart_mended(resolved: dict[str, Any], experiments: list[Experiment], store: FolderStore) -> dict[str, Any]:
    """Forget what unfinished arms did with a learner that has been mended since. Returns the study as now stored."""
    stored = resolved.get("revisions", [0] * len(experiments))
    revisions = [then if store.has((arm, None)) else experiments[arm].revision for arm, then in enumerate(stored)]
    if revisions == stored:
        return resolved
    mended = set(resolved.get("mended", ()))
    for index, arm in enumerate(resolved["arms"]):
        if revisions[index] != stored[index]:
            for first in range(0, arm["spec"]["replicas"], arm["batch"]):
                store.discard((index, first))
            mended.add(index)
            warnings.warn(f"arm {arm['name']!r}: {_MENDED}", stacklevel=3)
    resolved = resolved | {"revisions": revisions, "mended": sorted(mended)}
    store.write_study(resolved)
    return resolved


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
    """Run a study: a file, a preset's name, a dict or what `load` returned.

    With `out`, the results, the checkpoints and the report go to that folder; without, nothing is written.
    `progress` is called now and then with the share of the work that is done.
    """
    study = load(study, set)
    study = _placed(study.select([arms] if isinstance(arms, str) else arms) if arms else study, engine, address)
    if out is not None and os.path.isdir(out):  # before the plants are solved, which can take minutes
        with locked(Path(out)) as store:
            store.check_free(overwrite)
    with _with_its_code(study) as (study, code):
        experiments, opened = _prepare(study, code, in_memory=out is None)
        sizes = [batch_size(arm.spec, e, len(experiments)) for arm, e in zip(study.arms, experiments, strict=True)]
        check_room(study, experiments, sizes)
        resolved, inputs = resolve(study, sizes, [experiment.revision for experiment in experiments], code)
        if out is None:
            return _complete(study, experiments, opened, resolved, MemoryStore(), progress)
        with locked(Path(out)) as store:
            store.begin(resolved, inputs, overwrite)
            return _complete(study, experiments, opened, resolved, store, progress)


def resume(
    path: str | os.PathLike[str],
    *,
    engine: str | None = None,
    address: str | None = None,
    set: Mapping[str, Any] | None = None,
    progress: Progress | None = None,
) -> Results:
    """Finish an interrupted run, from the study stored with it. Finished work is not repeated.

    `set` may change how the rest is run, as in `{"runtime.deadline": 600}`.
    """
    for key in set or ():
        if key not in _RESUMABLE:
            raise InputError(f"--set {key}: a run that has begun cannot change it. It can: {', '.join(_RESUMABLE)}.")
    folder = Path(path)
    read_study(folder)
    with locked(folder) as store:
        resolved, damaged = read_study(folder), store.damaged()
        if not damaged and store.is_finished(len(resolved.get("arms", ()))):
            results = open_results(folder)
            return results if (folder / REPORT).exists() else _reported(results)
        inputs = read_stored(folder / INPUTS) if has_inputs(resolved) else {}
        with _with_its_code(load(_placed(restore(resolved, inputs), engine, address), set)) as (study, code):
            experiments, opened = _prepare(study, code)
            check_same_code(resolved, code, study.context.folder)
            store.reopen(resolved, damaged)
            resolved = _restart_mended(resolved, experiments, store)
            return _complete(study, experiments, opened, resolved, store, progress)


def report(path: str | os.PathLike[str], *, arms: Sequence[str] = ()) -> Path:
    """Write the page, the figures and the CSV files of a finished run again, and return the page's path.

    `arms` names the arms or variants whose curves are drawn.
    """
    results = open_results(path)
    from coseed.reporting.page import write_report

    with locked(Path(path)) as store:
        return write_report(results, store.path, arms)


def solve(study: Source | Study, *, arm: str | None = None, set: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Check the assumptions, and return the optimal cost and policy for known parameters, as JSON values.

    Solves the first arm unless another is named.
    """
    study = load(study, set)
    chosen = study.arm(arm)
    with _with_its_code(replace(study, arms=[chosen])) as (study, _):
        solution: dict[str, Any] = jsonable(study.family.solve(chosen.spec, study.context))
    return solution | {"arm": chosen.name}
