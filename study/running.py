"""`run`, `resume` and `solve`: what the commands of those names do."""

import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from coseed.batches import Batches, Progress, batch_size
from coseed.family import Experiment
from coseed.files import Arrays, jsonable
from coseed.loading import Source, Study, blaming, load
from coseed.resolved import INPUTS, resolve, restore
from coseed.results import SUMMARY, Results, gather, open_results, read_stored, read_study
from coseed.store import MemoryStore, locked


def _prepare(study: Study) -> list[Experiment]:
    experiments = []
    for arm in study.arms:
        with blaming(arm.name, len(study.arms)):
            experiments.append(arm.spec.prepare(study.context))
    for message in dict.fromkeys(message for experiment in experiments for message in experiment.warnings):
        warnings.warn(message, stacklevel=3)
    return experiments


def _placed(study: Study, engine: str | None, address: str | None) -> Study:
    changes: dict[str, Any] = {}
    if engine is not None:
        changes |= {"runtime.engine": engine} | ({"runtime.address": None} if engine == "local" else {})
    if address is not None:
        changes |= {"runtime.engine": engine or "ray", "runtime.address": address}
    return load(study, changes)


def _complete(
    study: Study,
    experiments: list[Experiment],
    resolved: dict[str, Any],
    store: MemoryStore,
    progress: Progress | None,
) -> Results:
    from coseed.summary import Summary

    def read(arm: int) -> Arrays:
        return store.read((arm, None))

    tally = Summary(resolved["arms"], experiments)
    sizes = [arm["batch"] for arm in resolved["arms"]]
    Batches(study, experiments, sizes, store, tally.add).run(progress or (lambda share: None))
    for arm in sorted(tally.missing):
        tally.add(arm, read(arm))
    summary = tally.document()
    store.finish(summary)
    return gather(store.path, resolved, summary, read)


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
    experiments = _prepare(study)
    sizes = [batch_size(arm.spec, e, len(experiments)) for arm, e in zip(study.arms, experiments, strict=True)]
    resolved, inputs = resolve(study, sizes)
    if out is None:
        return _complete(study, experiments, resolved, MemoryStore(), progress)
    with locked(Path(out)) as store:
        store.begin(resolved, inputs, overwrite)
        return _complete(study, experiments, resolved, store, progress)


def resume(
    path: str | os.PathLike[str],
    *,
    engine: str | None = None,
    address: str | None = None,
    progress: Progress | None = None,
) -> Results:
    """Finish an interrupted run, from the study stored with it. Finished work is not repeated."""
    folder = Path(path)
    read_study(folder)
    with locked(folder) as store:
        if (folder / SUMMARY).is_file():
            return open_results(folder)
        resolved = read_study(folder)
        inputs = read_stored(folder / INPUTS) if (folder / INPUTS).exists() else {}
        study = _placed(restore(resolved, inputs), engine, address)
        return _complete(study, _prepare(study), resolved, store, progress)


def solve(study: Source | Study, *, arm: str | None = None, set: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Check the assumptions, and return the optimal cost and policy for known parameters, as JSON values.

    Solves the first arm unless another is named.
    """
    study = load(study, set)
    chosen = (study.select([arm]) if arm else study).arms[0]
    solution: dict[str, Any] = jsonable(chosen.spec.solve(study.context))
    return solution | {"arm": chosen.name}
