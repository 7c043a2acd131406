"""Which files of a results folder coseed wrote. Nothing else in it is ever replaced or removed."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from coseed.files import UNFINISHED, atomic, checksum, write_bytes
from coseed.results import REPORT, SIGNATURE, STUDY, read_study, run_files
from coseed.runtime.errors import InputError

MANIFEST = ".coseed-files"
_ENTRY = re.compile(rb"([0-9a-f]{64})  ((?:\w+/)?\w[\w.-]*)\n")
_LEFTOVER = re.compile(rf"\.({MANIFEST}|[\w-]+\.(json|npz|checkpoint|csv|html|png|pdf))\.\d+{UNFINISHED}")
_FOLDERS = ("arms", "figures", "partial")

# The files that a report can have, and words by which to know each in a folder without a manifest.
_FIGURES = (
    *("regret", "growth", "arms", "sweep", "heat-map", "disagreement", "disagreement-map", "distances", "learning"),
    *("without-fees", "control", "optimal-by-costs", "learned-by-control-cost", "learned-by-switch-cost", "road"),
)
REPORT_FILES = {"summary.csv": '"name","variant",', "curves.csv": "arm,replica,step,", REPORT: " · coseed</title>"} | {
    f"figures/{name}.{suffix}": SIGNATURE for name in _FIGURES for suffix in ("png", "pdf")
}
_COPYING_SECONDS = 5  # a folder that is copied gets new times, in any order


def _is_plain(file: Path) -> bool:
    return file.is_file() and not file.is_symlink()


def _unlisted_run(folder: Path) -> list[str]:
    """The files of a run that left no manifest, as far as their names, contents and times tell."""
    try:
        names = [name for name in run_files(read_study(folder)) if _is_plain(folder / name)]
    except (InputError, KeyError, TypeError):
        return []
    report = [name for name, mark in REPORT_FILES.items() if _is_plain(folder / name) and _holds(folder / name, mark)]
    if REPORT in report:  # it is written last, so a later file has been edited
        end = (folder / REPORT).stat().st_mtime + _COPYING_SECONDS
        report = [name for name in report if (folder / name).stat().st_mtime <= end]
    return names + report


def _holds(file: Path, mark: str) -> bool:
    return mark.encode() in file.read_bytes()


def remove_leftovers(folder: Path) -> None:
    """What a killed run had half written."""
    for place in (".", *_FOLDERS):
        for file in (folder / place).glob(f".*{UNFINISHED}"):
            if _LEFTOVER.fullmatch(file.name):
                file.unlink()


class Manifest:
    """Files go by their paths within the folder.

    Each is listed, with its checksum, just before it appears. So a crash at any moment leaves no file unlisted.
    """

    def __init__(self, folder: Path) -> None:
        self._folder, self._file = folder, folder / MANIFEST
        self._checksums: dict[str, list[str]] = {}
        if self._file.is_file():
            for digest, name in _ENTRY.findall(self._file.read_bytes()):
                self._checksums.setdefault(name.decode(), []).append(digest.decode())
        else:
            self._checksums = {name: [checksum(folder / name)] for name in _unlisted_run(folder)}

    def names(self) -> list[str]:
        """The files that were written and are still there, changed or not."""
        return [name for name in list(self._checksums) if self.lists(name)]

    def was_written(self, name: str) -> bool:
        return name in self._checksums

    def lists(self, name: str) -> bool:
        return self.was_written(name) and _is_plain(self._folder / name)

    def is_ours(self, name: str) -> bool:
        return self.lists(name) and checksum(self._folder / name) in self._checksums[name]

    def check_writable(self, names: Iterable[str]) -> None:
        """Refuse if writing one of these files would replace something of the user's."""
        for name in names:
            file = self._folder / name
            if os.path.lexists(file.parent) and not file.parent.is_dir():
                raise InputError(f"{file.parent}: coseed needs this name for a folder. Move or rename what has it.")
            if os.path.lexists(file) and not self.is_ours(name):
                cause = "it was changed after coseed wrote it" if self.lists(name) else "coseed did not write it"
                raise InputError(f"{file}: {cause}, and it would be replaced. Move, rename or delete it.")

    @contextmanager
    def writing(self, name: str) -> Iterator[IO[bytes]]:
        """Like `atomic`. A checkpoint may be damaged, and the study laid out anew, and both still be replaced."""
        if not (self.lists(name) and (name == STUDY or name.endswith(".checkpoint"))):
            self.check_writable([name])
        with atomic(self._folder / name) as file:
            yield file
            file.flush()
            self._add(name, checksum(Path(file.name)))

    def write(self, name: str, data: bytes) -> None:
        with self.writing(name) as file:
            file.write(data)

    def _add(self, name: str, digest: str) -> None:
        if not self._file.exists():
            self._save()
        with self._file.open("ab") as file:
            file.write(f"{digest}  {name}\n".encode())
            file.flush()
            os.fsync(file.fileno())
        self._checksums.setdefault(name, []).append(digest)

    def remove(self, name: str) -> None:
        if self.lists(name):
            (self._folder / name).unlink()
            del self._checksums[name]

    def tidy(self) -> None:
        """Forget the files that are gone, and remove the run's folders that are empty."""
        self._checksums = {name: self._checksums[name] for name in self.names()}
        self._save()
        for name in _FOLDERS:
            with suppress(OSError):
                (self._folder / name).rmdir()

    def _save(self) -> None:
        lines = (f"{one}  {name}\n" for name, each in self._checksums.items() for one in dict.fromkeys(each))
        write_bytes(self._file, "".join(lines).encode())
