"""Where a run keeps its finished work and its checkpoints: in a results folder, or in memory."""

import fcntl
import os
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from coseed.files import UNFINISHED, Arrays, is_whole, to_json, write_arrays, write_bytes
from coseed.resolved import INPUTS
from coseed.results import REPORT, STUDY, SUMMARY, arm_path, our_figures, read_stored, read_study
from coseed.runtime.errors import InputError

_PARTIAL, _ARMS = "partial", "arms/[0-9][0-9][0-9]*.npz"
# What a run writes, besides the study and figures. The summary goes first: half a run never reads as finished.
_OURS = (SUMMARY, REPORT, "summary.csv", "curves.csv", _ARMS, f"{_PARTIAL}/*", INPUTS)
Part = tuple[int, int | None]  # an arm, and the first replica of a batch or None for the whole arm


class MemoryStore:
    path: Path | None = None

    def __init__(self) -> None:
        self._arrays: dict[Part, Arrays] = {}

    def has(self, part: Part) -> bool:
        return part in self._arrays

    def read(self, part: Part) -> Arrays:
        return self._arrays[part]

    def write(self, part: Part, arrays: Arrays) -> None:
        self._arrays[part] = arrays

    def discard(self, part: Part) -> None:
        self._arrays.pop(part, None)

    def checkpoint(self, part: Part) -> bytes | None:
        return None

    def save_checkpoint(self, part: Part, checkpoint: bytes) -> None:
        pass  # the engine holds the latest one itself

    def finish(self, summary: dict[str, Any]) -> None:
        pass


class FolderStore(MemoryStore):
    path: Path

    def __init__(self, path: Path) -> None:
        self.path = path

    def _file(self, part: Part) -> Path:
        arm, first = part
        return arm_path(self.path, arm) if first is None else self.path / _PARTIAL / f"{arm:03d}-{first}.npz"

    def _checkpoint(self, part: Part) -> Path:
        return self._file(part).with_suffix(".checkpoint")

    def has(self, part: Part) -> bool:
        return self._file(part).is_file()

    def read(self, part: Part) -> Arrays:
        arrays: Arrays = read_stored(self._file(part))
        return arrays

    def write(self, part: Part, arrays: Arrays) -> None:
        write_arrays(self._file(part), arrays)
        self._checkpoint(part).unlink(missing_ok=True)

    def discard(self, part: Part) -> None:
        self._file(part).unlink(missing_ok=True)
        self._checkpoint(part).unlink(missing_ok=True)

    def checkpoint(self, part: Part) -> bytes | None:
        return self._checkpoint(part).read_bytes() if self._checkpoint(part).is_file() else None

    def save_checkpoint(self, part: Part, checkpoint: bytes) -> None:
        write_bytes(self._checkpoint(part), checkpoint)

    def check_free(self, overwrite: bool) -> bool:
        """Refuse a folder that a new run may not use. True if it holds a run that is to be replaced."""
        if not any(self.path.iterdir()):
            return False
        try:
            read_study(self.path)
        except InputError:
            raise InputError(f"--out {self.path}: the folder holds other files. Name a new or empty folder.") from None
        if not overwrite:
            remedy = "Name another folder" if (self.path / SUMMARY).exists() else "Finish it with `coseed resume`"
            raise InputError(f"--out {self.path}: the folder already holds a run. {remedy}, or pass --overwrite.")
        return True

    def begin(self, study: dict[str, Any], inputs: Arrays, overwrite: bool) -> None:
        """Store the study. Whatever else the folder holds is replaced only if asked, and only if it is ours."""
        if replacing := self.check_free(overwrite):
            for file in [file for pattern in _OURS for file in self.path.glob(pattern)] + our_figures(self.path):
                file.unlink()
        try:
            self.write_study(study)  # first, since it marks the folder as ours
            if inputs:
                write_arrays(self.path / INPUTS, inputs)
        except BaseException:
            if not replacing:  # or the user's own files would make the folder one that is refused
                (self.path / STUDY).unlink(missing_ok=True)
            raise

    def write_study(self, study: dict[str, Any]) -> None:
        write_bytes(self.path / STUDY, to_json(study).encode())

    def damaged(self) -> list[Path]:
        files = [*self.path.glob(SUMMARY), *self.path.glob(_ARMS), *self.path.glob(f"{_PARTIAL}/*.npz")]
        return [file for file in files if not is_whole(file)]

    def is_finished(self, arms: int) -> bool:
        return (
            (self.path / SUMMARY).is_file()
            and not (self.path / _PARTIAL).exists()
            and all(self.has((arm, None)) for arm in range(arms))
        )

    def reopen(self, damaged: list[Path]) -> None:
        """Make the run an unfinished one that lacks these files, so that their work is done again."""
        for file in (self.path / SUMMARY, *damaged):
            file.unlink(missing_ok=True)
        for file in damaged:
            warnings.warn(f"{file} was damaged, so its work is done again.", stacklevel=3)

    def finish(self, summary: dict[str, Any]) -> None:
        write_bytes(self.path / SUMMARY, to_json(summary).encode())
        shutil.rmtree(self.path / _PARTIAL, ignore_errors=True)


@contextmanager
def locked(path: Path) -> Iterator[FolderStore]:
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
        for folder in (".", "arms", "figures", _PARTIAL):
            for leftover in (path / folder).glob(f".*{UNFINISHED}"):
                leftover.unlink()
        yield FolderStore(path.absolute())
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
