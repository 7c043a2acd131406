"""Making a finished run larger: which arms it is to have, and which of its work each of them can use."""

import json
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace

from coseed.config.loading import Source, Study, from_tables, load
from coseed.errors import InputError
from coseed.execution.batches import batch_size
from coseed.execution.running import Run
from coseed.family import Experiment
from coseed.formatting import counted
from coseed.runtime.checkpoint import unseal
from coseed.storage.folder import FolderStore
from coseed.storage.stored_study import StoredArm, StoredStudy, differences, seal, storable

_STRUCTURE = ("arms", "sweep")
_FIXED = ("runtime.batch", "runtime.agents_per_actor")
_UNSAVED = "your code could not be saved, or its last state was removed from states/"
_UNKEPT = "its last state is not in states/, which leaves out what is quicker to work out again"


def _asked_for(old: Study, source: Source | Study | None, changes: Mapping[str, object], arms: Sequence[str]) -> Study:
    """The arms that the call speaks of, at their new sizes. Only new arms need the study's tables."""
    structure = {key: value for key, value in changes.items() if key.partition(".")[0] in _STRUCTURE}
    if source is not None:
        study = load(source, changes)
    else:
        study = load(old, {key: value for key, value in changes.items() if key not in structure})
    if source is None and (structure or not {*arms} <= {name for arm in old.arms for name in (arm.name, arm.variant)}):
        if study.tables is None:
            raise InputError("STUDY: the folder does not hold the tables that new arms are made from. Give the study.")
        tables = json.loads(study.tables)
        left_out = {*(tables.get("arms") or ())} - {arm.variant for arm in old.arms}  # by the run's --arm
        tables["arms"] = tables.get("arms") or {"default": {}}
        study = from_tables(old.name, tables, old.context.folder, structure)
        arms = arms or [arm.name for arm in study.arms if arm.variant not in left_out]
    return study.select(arms) if arms else study


def enlarged(old: Study, source: Source | Study | None, changes: Mapping[str, object], arms: Sequence[str]) -> Study:
    """The `old` arms, some of them larger, and then the new ones. Any other change is refused."""
    asked, sizes = _asked_for(old, source, changes, arms), ("replicas", old.family.length_key)
    if asked.family.name != old.family.name:
        raise InputError(f"kind: the run is of the kind {old.family.name!r}. Give its own study, or start a new run.")
    new, kept, grown = {arm.name: arm for arm in asked.arms}, [], []
    for arm in old.arms:
        now = new.pop(arm.name, arm)
        for key in differences(storable(arm.spec), storable(now.spec)):
            if (
                key in arm.sweep
                or (key in _FIXED and key in changes)
                or key.partition(".")[0] not in (*sizes, "runtime")
            ):
                raise InputError(
                    f"{key}: arm {arm.name!r} was run with another value. An extension can raise {' and '.join(sizes)} "
                    "where they are not swept, and add arms. Keep the value, or add an arm with "
                    "--set arms.NAME.KEY=VALUE."
                )
            if key in sizes and getattr(now.spec, key) < (then := getattr(arm.spec, key)):
                raise InputError(f"{key}: arm {arm.name!r} has {then:,} already. Ask for at least that many.")
            grown += [now] * (key in sizes)
        kept.append(replace(now, spec=now.spec.model_copy(update={"runtime": arm.spec.runtime})))
    if any(list(arm.sweep) != list(old.arms[0].sweep) for arm in new.values()):
        raise InputError("sweep: the new arms are not swept over the same keys as the others. Add values, but no keys.")
    place = {f"runtime.{key}": getattr(old.arms[0].spec.runtime, key) for key in ("engine", "address")}
    added = load(replace(asked, arms=list(new.values())), place).arms  # as the run was placed, perhaps by an option
    for arm in (*grown, *added):
        if getattr(arm.spec, "live", None):  # nor could `resume` finish the folder, if that arm were interrupted
            raise InputError(
                f"arm {arm.name!r} is live, and a live plant cannot be taken back to where a run left it. "
                "Leave it out with --arm, or run it into another folder and use `coseed compare`."
            )
    if any(getattr(arm.spec, "live", None) for arm in kept):  # no new arm may take its rig for a simulator
        old.family.check_arms([arm.spec for arm in (*kept, *added)], asked.context)
    tables = old.tables if arms and not added else asked.tables
    return replace(asked, name=old.name, arms=[*kept, *added], tables=tables)


def is_larger(study: Study, before: StoredStudy) -> bool:
    key = study.family.length_key
    sizes = [(arm.spec.replicas, getattr(arm.spec, key)) for arm in study.arms]
    return sizes != [(arm.spec.replicas, arm.length) for arm in before.arms]


class Extension:
    """Lays a new `run` of the enlarged study over the finished one in a store. Nothing is written before `begin`.

    An arm's file stays until the larger arm replaces it, and the new study.json is the one step that begins it all.
    """

    def __init__(self, run: Run, old: Study, before: StoredStudy, store: FolderStore) -> None:
        self._run, self._old, self._before, self._store = run, old, before, store
        self._useless: list[tuple[int, int]] = []
        self._notes: dict[str, list[str]] = {}
        stored, revisions = run.stored, before.get("revisions", [0] * len(before.arms))
        outdated = [index for index, then in enumerate(revisions) if then != run.experiments[index].revision]
        for index, then in enumerate(before.arms):
            now = stored.arms[index]
            if (now.spec.replicas, now.length) == (then.spec.replicas, then.length):
                stored.arms[index] = StoredArm.from_json(now | then | ({} if then.has_facts else {"format": 1}))
            elif index in outdated:
                raise InputError(
                    f"arm {then.name!r}: its learner has been mended since the run, so more of it would not match what "
                    "is done. Leave it out with --arm, or start a new run."
                )
            else:
                self._grow(index, now, then, run.experiments[index])
        added = range(len(before.arms), len(stored.arms))
        stored.revisions[: len(revisions)], stored.versions, stored.seal = revisions, before.versions, seal(stored.arms)
        stored |= {key: before[key] for key in ("data", "mended", "outdated") if key in before}
        if outdated:
            stored.outdated = outdated
            stored.newer = [*before.get("newer", ()), *(index for index in added if stored.revisions[index])]

    def _grow(self, index: int, now: StoredArm, then: StoredArm, experiment: Experiment) -> None:
        parts = [(index, batch.start) for batch in then.batches]
        is_longer, old_count = now.length > then.length, then.spec.replicas
        obstacle = None if then.is_continuable else "an earlier version of coseed ran it"
        if is_longer and not obstacle:
            obstacle = self._obstacle(index, parts, experiment)
        if obstacle:
            self._useless += parts
            self._notes.setdefault(f"is run again from its start, since {obstacle}", []).append(now.name)
            now.kept = 0
            return
        now.firsts = [first for _, first in parts]
        if more := now.spec.replicas - old_count:
            spec = self._run.study.arms[index].spec.model_copy(update={"replicas": more})
            now.firsts += range(old_count, now.spec.replicas, batch_size(spec, experiment, len(self._run.experiments)))
        now.kept, now.earlier = 0 if is_longer else old_count, then.get("earlier", []) + [then.length] * is_longer

    def _obstacle(self, index: int, parts: list[tuple[int, int]], experiment: Experiment) -> str | None:
        """Why no batch of an arm can go on from its last state."""
        store, old, arm = self._store, self._old, self._old.arms[index]
        forks = (unseal(fork) for part in parts if (fork := store.fork(part)))
        agents = (state for fork in forks if fork for state in fork.agents.values())
        shorter = old.family.prepare(arm.spec, self._run.study.context)
        if obstacle := experiment.obstacle(shorter, store.read((index, None)), agents):
            return obstacle
        lost, cause = sum(not store.has_fork(part) for part in parts), _UNSAVED if experiment.users_agents else _UNKEPT
        if 0 < lost < len(parts):
            self._notes.setdefault(f"has batches that are run again, since {cause}", []).append(arm.name)
        return cause if lost == len(parts) else None

    def begin(self, report_files: list[str]) -> None:
        self._store.enlarge(self._run.stored, self._run.inputs, self._useless, report_files)
        for note, (name, *others) in self._notes.items():
            likewise = f" The same goes for {counted(len(others), 'more arm')}." * bool(others)
            warnings.warn(f"arm {name!r} {note}.{likewise}", stacklevel=3)
