"""The data files that the user's code reads. A resumed run must find the same."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from coseed.runtime.user_code.opened_files import Opened
from coseed.storage.files import checksum


class DataFiles:
    """Their checksums. Files within the study's `folder` go by their paths from there, so that it may be moved."""

    def __init__(self, folder: Path, checksums: Mapping[str, str]) -> None:
        self._folder, self._written = folder, set[str]()
        self.checksums = dict(checksums)

    def _checksum(self, name: str) -> str | None:
        with suppress(OSError):
            if (file := self._folder / name).is_file():
                return checksum(file)
        return None

    def add(self, opened: Opened) -> None:
        """What the code writes as well, such as a cache, is left out."""
        for path, is_written in opened:
            name = str(file.relative_to(self._folder)) if (file := Path(path)).is_relative_to(self._folder) else path
            if is_written:
                self._written.add(name)
                self.checksums.pop(name, None)
            elif name not in self._written and name not in self.checksums and (found := self._checksum(name)):
                self.checksums[name] = found

    def changed(self) -> list[str]:
        """A file that is missing is for the code itself to report."""
        return [
            str(self._folder / name)
            for name, then in self.checksums.items()
            if self._checksum(name) not in (then, None)
        ]
