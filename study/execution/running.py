"""One run of a study, new or resumed, from its prepared arms to its results."""

import warnings
from collections.abc import Container, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace

from coseed.analysis.opening import gather
from coseed.analysis.results import Results
from coseed.analysis.standing import Watch
from coseed.analysis.summary import Summarizer
from coseed.config.loading import Study
from coseed.errors import InputError
from coseed.execution import Progress
from coseed.execution.batches import Batches, batch_size, check_room
from coseed.execution.data_files import DataFiles
from coseed.execution.prepare import prepare
from coseed.family import Experiment
from coseed.runtime.user_code.opened_files import FilesOpened, Opened
from coseed.storage.folder import FolderStore, MemoryStore
from coseed.storage.stored_study import StoredStudy, resolve, upgrades
from coseed.user_code.modules import UsersCode

_MENDED = (
    "its learner has been mended since the run began, so the arm is run again from its start. "
    "Finished arms are kept as they are."
)


@contextmanager
def with_users_code(study: Study) -> Iterator[tuple[Study, UsersCode]]:
    """The study, while its own modules are the ones that are imported.

    A loaded study may be run again after an edit, so nothing that is made from its classes stays with it.
    """
    code = UsersCode([arm.spec.model_dump() for arm in study.arms], study.context.folder)
    if code.is_used:
        study = replace(study, context=study.context.forked())
    with code.imported():
        yield study, code


def _facts(experiment: Experiment, batch: int) -> dict[str, object]:
    """What is stored of an arm beside its keys, so that a reader of an unfinished run need not solve or import."""
    return {"batch": batch} | {key: getattr(experiment, key) for key in ("marks", "apart", "warnings", "yardstick")}


class Run:
    """A study whose arms are checked and solved, and which has written nothing yet.

    `begun` is the stored study of the run that this one goes on with. `in_memory` says that there is no results folder.
    `finished` are the arms of which nothing will be run again.
    """

    def __init__(
        self,
        study: Study,
        code: UsersCode,
        *,
        begun: StoredStudy | None = None,
        in_memory: bool = False,
        finished: Container[int] = (),
    ) -> None:
        for index, arm in enumerate(begun.arms if begun else ()):
            if arm.spec.get("live") and index not in finished:
                raise InputError(
                    f"arm {arm.name!r} is live, and its plant has moved on. It can be neither taken back nor given "
                    "its steps again, so start a new run in another folder. This one keeps what was finished."
                )
        with FilesOpened() if code.is_used else nullcontext(Opened()) as self._opened:
            # Users' code stays in this process, where a debugger can stop in it.
            self.study, self.experiments = study, experiments = prepare(study, in_memory, not code.is_used)
        users = [user for experiment in experiments for user in experiment.users_agents.values()]
        self._opened.update((file, False) for user in users for file in user.files)
        for message in dict.fromkeys(message for experiment in experiments for message in experiment.warnings):
            warnings.warn(message, stacklevel=3)
        if begun is None:
            pairs = zip(study.arms, experiments, strict=True)
            sizes = [batch_size(arm.spec, experiment, len(experiments)) for arm, experiment in pairs]
            check_room(study, experiments, sizes)
            revisions = [experiment.revision for experiment in experiments]
            facts = list(map(_facts, experiments, sizes))
            self.stored, self.inputs = resolve(study, facts, revisions, code.checksums())
        else:
            self.stored = begun
            self.check_same_code(code, begun)

    def check_same_code(self, code: UsersCode, begun: StoredStudy) -> None:
        """Refuse to go on with an edited module or data file of the user's, and warn of other libraries."""
        data = DataFiles(self.study.context.folder, begun.get("data", {}))
        if changed := code.changed_since(begun.code) or data.changed():
            raise InputError(
                f"{changed[0]}: it was changed after the run began, so the rest might not match what is done. "
                "Undo the change, or start a new run."
            )
        if changes := upgrades(begun):
            message = f"since the run began, {', '.join(changes)}. The rest may differ from an undisturbed run."
            warnings.warn(message, stacklevel=4)

    def restart_mended(self, store: FolderStore) -> None:
        """Forget what unfinished arms did with a learner that has been mended since."""
        stored = self.stored
        revisions = stored.get("revisions", [0] * len(stored.arms))
        behind = [index for index, now in enumerate(self.experiments) if revisions[index] != now.revision]
        mended = [index for index in behind if not store.has_finished(index, stored.arms[index])]
        for index in mended:
            arm, revisions[index] = stored.arms[index], self.experiments[index].revision
            store.discard((index, None))
            for batch in arm.batches:
                store.discard((index, batch.start))
                store.keep_fork((index, batch.start), b"", 0)
            warnings.warn(f"arm {arm.name!r}: {_MENDED}", stacklevel=3)
        if mended:
            stored.revisions, stored.mended = revisions, sorted({*stored.get("mended", ()), *mended})
            stored.outdated = [index for index in behind if index not in mended]
            store.write_study(stored)

    def complete(self, store: MemoryStore, progress: Progress | None, watch: Watch | None) -> Results:
        """Run what the store does not hold yet, and store the summary."""
        stored, experiments = self.stored, self.experiments
        data, arms = DataFiles(self.study.context.folder, stored.get("data", {})), range(len(experiments))

        def on_opened(files: Opened) -> None:
            data.add(files)
            if data.checksums != stored.get("data", {}):
                stored.data = dict(data.checksums)
                store.write_study(stored)

        on_opened(self._opened)
        for arm in stored.get("mended", ()):
            experiments[arm].warnings = [*experiments[arm].warnings, _MENDED]
        summarizer = Summarizer(self.study, experiments, stored.side_of_fix)
        for arm in arms:
            if earlier := stored.arms[arm].get("earlier"):
                experiments[arm].go_on_from(earlier)
            if store.has_finished(arm, stored.arms[arm]):
                summarizer.add(arm, store.read((arm, None)))
        batches = Batches(self.study, experiments, stored.arms, store, summarizer.add)
        batches.run(progress or (lambda share: None), watch, on_opened)
        store.finish(summary := summarizer.summary())
        return gather(store.path or [store.read((arm, None)) for arm in arms], stored, summary)
