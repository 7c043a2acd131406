"""Which files of a results folder coseed wrote. Nothing else in it is ever replaced or removed."""

import fcntl
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from coseed.errors import InputError
from coseed.storage.files import UNFINISHED, atomic, checksum, is_plain, write_bytes
from coseed.storage.layout import ARMS, FIGURES, MANIFEST, PARTIAL, STATES, STUDY

_ENTRY = re.compile(rb"([0-9a-f]{64})  ((?:\w+/)?\w[\w.-]*)\n")
_LEFTOVER = re.compile(rf"\.({MANIFEST}|[\w-]+\.(json|npz|checkpoint|csv|tex|html|png|pdf))\.\d+{UNFINISHED}")
_FOLDERS = (ARMS, FIGURES, PARTIAL, STATES)
Unlisted = Callable[[Path], list[str]]  # tells which files are coseed's in a folder that has no manifest


@contextmanager
def _turn(folder: Path) -> Iterator[None]:
    """Hold the lock of the manifest, by which a run and a report that is written beside it take turns."""
    with ExitStack() as stack:
        with suppress(OSError):  # there is no manifest yet, or the file system has no locks
            while True:
                file = stack.enter_context((folder / MANIFEST).open("rb"))
                fcntl.flock(file, fcntl.LOCK_EX)
                if os.path.samestat(os.fstat(file.fileno()), (folder / MANIFEST).stat()):  # or it was replaced
                    break
        yield


def remove_leftovers(folder: Path) -> None:
    """Remove what a killed run had half written."""
    with _turn(folder):
        for file in [file for place in (".", *_FOLDERS) for file in (folder / place).glob(f".*{UNFINISHED}")]:
            if _LEFTOVER.fullmatch(file.name):
                file.unlink()


class Manifest:
    """The list of the files that coseed wrote, by their paths within the folder.

    Each is listed, with its checksum, just before it appears. So a crash at any moment leaves no file unlisted.
    """

    def __init__(self, folder: Path, unlisted: Unlisted) -> None:
        self._folder, self._file = folder, folder / MANIFEST
        self._checksums: dict[str, list[str]] = {}
        if not self._read():
            self._checksums = {name: [checksum(folder / name)] for name in unlisted(folder)}

    def _read(self) -> bool:
        if found := self._file.is_file():
            self._checksums = {}
            for digest, name in _ENTRY.findall(self._file.read_bytes()):
                self._checksums.setdefault(name.decode(), []).append(digest.decode())
        return found

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Wait for a report that is being written, learn of its files, and keep others out. `tidy` ends that."""
        with _turn(self._folder):
            self._read()
            yield

    def names(self) -> list[str]:
        """The files that were written and are still there, changed or not."""
        return [name for name in list(self._checksums) if self.lists(name)]

    def was_written(self, name: str) -> bool:
        return name in self._checksums

    def lists(self, name: str) -> bool:
        return self.was_written(name) and is_plain(self._folder / name)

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
        """Open a file to write and list. A damaged checkpoint, or a study laid out anew, may still be replaced."""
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
