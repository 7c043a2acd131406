"""Where a run keeps its finished work and its checkpoints: in a results folder, or in memory."""

import fcntl
import os
import warnings
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import starmap
from pathlib import Path

from coseed.attrdict import AttrDict
from coseed.errors import InputError
from coseed.storage.files import Arrays, is_whole, read_arrays, to_json, write_arrays
from coseed.storage.layout import (
    INPUTS,
    MANIFEST,
    PARTIAL,
    STUDY,
    SUMMARY,
    arm_file,
    batch_files,
    fork_file,
    is_of_report,
)
from coseed.storage.manifest import Manifest, Unlisted, remove_leftovers
from coseed.storage.stored_study import StoredArm, StoredStudy, can_resume, read_study, run_files

Part = tuple[int, int | None]  # an arm, and the first replica of a batch or None for the whole arm
Batch = tuple[int, int]
_FORK_BYTES = 8 * 2**20  # may be kept of any batch, and as many again for each second that it took


def size_in(arrays: Arrays) -> tuple[int, int]:
    """The replicas and the steps of an arm's arrays."""
    return len(arrays["hash"]), int(arrays["steps"][-1])


class MemoryStore:
    """The finished work of a run that writes nothing."""

    path: Path | None = None

    def __init__(self) -> None:
        self._arrays: dict[Part, Arrays] = {}

    def has(self, part: Part) -> bool:
        return part in self._arrays

    def has_finished(self, index: int, arm: StoredArm) -> bool:
        return self.has((index, None))

    def read(self, part: Part) -> Arrays:
        return self._arrays[part]

    def write(self, part: Part, arrays: Arrays) -> None:
        self._arrays[part] = arrays

    def discard(self, part: Part) -> None:
        self._arrays.pop(part, None)

    def checkpoint(self, part: Batch) -> bytes | None:
        return None

    def save_checkpoint(self, part: Part, checkpoint: bytes) -> None:
        pass  # the engine holds the latest one itself

    def keep_fork(self, part: Batch, fork: bytes, seconds: float) -> None:
        pass

    def write_study(self, study: StoredStudy) -> None:
        pass

    def finish(self, summary: AttrDict) -> None:
        pass


def _files(part: Part) -> tuple[str, ...]:
    """The file of its arrays and, for a batch, that of its checkpoint."""
    arm, first = part
    return (arm_file(arm),) if first is None else batch_files(arm, first)


class FolderStore(MemoryStore):
    """The finished work, the checkpoints and the summary of a run, in its results folder."""

    path: Path

    def __init__(self, path: Path, unlisted: Unlisted) -> None:
        self.path, self._manifest = path, Manifest(path, unlisted)

    def has(self, part: Part) -> bool:
        return (self.path / _files(part)[0]).is_file()

    def has_finished(self, index: int, arm: StoredArm) -> bool:
        """While an arm is extended, its file is that of its earlier size."""
        if not self.has((index, None)) or "kept" not in arm:
            return self.has((index, None))
        return size_in(read_arrays(self.path / arm_file(index), ["hash", "steps"])) == (arm.spec.replicas, arm.length)

    def read(self, part: Part) -> Arrays:
        return read_arrays(self.path / _files(part)[0])

    def write(self, part: Part, arrays: Arrays) -> None:
        name, *checkpoints = _files(part)
        with self._manifest.writing(name) as file:
            write_arrays(file, arrays)
        for name in checkpoints:
            self._manifest.remove(name)

    def discard(self, part: Part) -> None:
        for name in _files(part):
            self._manifest.remove(name)

    def checkpoint(self, part: Batch) -> bytes | None:
        file = self.path / _files(part)[1]
        return file.read_bytes() if file.is_file() else self.fork(part)

    def has_fork(self, part: Batch) -> bool:
        return self._manifest.lists(fork_file(*part))

    def fork(self, part: Batch) -> bytes | None:
        if not self.has_fork(part):
            return None
        stored = (self.path / fork_file(*part)).read_bytes()
        with suppress(zlib.error):
            return zlib.decompress(stored)
        return stored  # which `unseal` finds damaged

    def keep_fork(self, part: Batch, fork: bytes, seconds: float) -> None:
        """Keep it in place of the last, unless it is too large for the time that it would save."""
        if 0 < len(fork) <= _FORK_BYTES * (1 + seconds):
            self._manifest.write(fork_file(*part), zlib.compress(fork, 1))
        else:
            self._manifest.remove(fork_file(*part))

    def save_checkpoint(self, part: Part, checkpoint: bytes) -> None:
        self._manifest.write(_files(part)[1], checkpoint)

    def check_free(self, overwrite: bool) -> bool:
        """Refuse a folder that a new run may not use. True if it holds a run that is to be replaced."""
        if all(file.name == MANIFEST for file in self.path.iterdir()):
            return False
        try:
            read_study(self.path)
        except InputError:
            raise InputError(f"--out {self.path}: the folder holds other files. Name a new or empty folder.") from None
        if not overwrite:
            is_over = (self.path / SUMMARY).exists() or not can_resume(self.path)
            remedy = "Name another folder" if is_over else "Finish it with `coseed resume`"
            raise InputError(f"--out {self.path}: the folder already holds a run. {remedy}, or pass --overwrite.")
        return True

    def begin(self, study: StoredStudy, inputs: Arrays, overwrite: bool, report_files: list[str]) -> None:
        """Store the study. An earlier run is removed only if asked, and only the files that are as it wrote them."""
        manifest = self._manifest
        if replacing := self.check_free(overwrite):
            with manifest.alone():
                manifest.check_writable([*run_files(study), *report_files])
                # The summary goes first, so that half a run never reads as finished.
                for name in sorted(manifest.names(), key=lambda name: name != SUMMARY):
                    if name != STUDY and manifest.is_ours(name):
                        manifest.remove(name)
                manifest.tidy()
        try:
            self.write_study(study)  # first, since it marks the folder as ours
            self._write_inputs(inputs)
        except BaseException:
            if not replacing:  # so that the folder is as it was
                manifest.remove(STUDY)
                (self.path / MANIFEST).unlink(missing_ok=True)
            raise

    def enlarge(self, study: StoredStudy, inputs: Arrays, useless: Sequence[Batch], report_files: list[str]) -> None:
        """Make a finished run an unfinished one of this larger study. The `useless` batches lose their forks."""
        self._manifest.check_writable(report_files)
        self.reopen(study, [])
        for part in useless:
            self.keep_fork(part, b"", 0)
        self._write_inputs(
            inputs and (read_arrays(self.path / INPUTS) if self._manifest.lists(INPUTS) else {}) | inputs
        )
        self.write_study(study)

    def _write_inputs(self, inputs: Arrays) -> None:
        if inputs:
            with self._manifest.writing(INPUTS) as file:
                write_arrays(file, inputs)

    def write_study(self, study: StoredStudy) -> None:
        self._manifest.write(STUDY, to_json(study).encode())

    def _in_progress(self) -> list[str]:
        return [name for name in self._manifest.names() if name.startswith(f"{PARTIAL}/")]

    def damaged(self) -> list[str]:
        work = [name for name in self._manifest.names() if name == SUMMARY or name.endswith(".npz")]
        return [name for name in work if name != INPUTS and not is_whole(self.path / name)]

    def has_all(self, arms: Sequence[StoredArm]) -> bool:
        """Whether no work is left, though the summary may be."""
        return all(starmap(self.has_finished, enumerate(arms))) and not self._in_progress()

    def reopen(self, study: StoredStudy, damaged: list[str]) -> None:
        """Make the run an unfinished one that lacks these files, so that their work is done again."""
        manifest = self._manifest
        strangers = [name for name in run_files(study) if not manifest.was_written(name)]
        manifest.check_writable(strangers + [SUMMARY] * (SUMMARY not in damaged))
        for name in (SUMMARY, *damaged):
            manifest.remove(name)
        for name in damaged:
            warnings.warn(f"{self.path / name} was damaged, so its work is done again.", stacklevel=3)

    def finish(self, summary: AttrDict) -> None:
        manifest = self._manifest
        with manifest.alone():
            for name in manifest.names():
                if is_of_report(name) and manifest.is_ours(name):  # it shows the run as it was before
                    manifest.remove(name)
            manifest.write(SUMMARY, to_json(summary).encode())
            for name in self._in_progress():
                manifest.remove(name)
            manifest.tidy()


@contextmanager
def locked(path: Path, unlisted: Unlisted) -> Iterator[FolderStore]:
    """The folder, made if need be, for this run alone. The system frees the lock however the run ends."""
    made = not os.path.lexists(path)
    try:
        path.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    except OSError as error:
        raise InputError(f"{path}: cannot make this folder: {error.strerror}. Name another with --out.") from None
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            made = False
            raise InputError(f"{path}: another run is using this folder. Wait for it, or name another.") from None
        except OSError:
            pass  # a file system without locks, as on some clusters
        remove_leftovers(path)
        yield FolderStore(path.absolute(), unlisted)
    finally:
        with suppress(OSError):
            if made:
                path.rmdir()  # only if the run left nothing in it
        os.close(descriptor)


def fresh_folder(name: str) -> Path:
    """Make results/NAME, or results/NAME-2 and so on if that is taken."""
    number = 1
    while True:
        path = Path("results", name if number == 1 else f"{name}-{number}")
        try:
            path.mkdir(parents=True)
            return path
        except OSError as error:
            if not os.path.lexists(path):
                raise InputError(
                    f"{path}: cannot make this folder: {error.strerror}. Name another with --out."
                ) from None
        number += 1
