"""Which files of a results folder coseed wrote. Nothing else in it is ever replaced or removed."""

import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from typing import IO, Any

from coseed.analysis.results import REPORT, SHEETS, SIGNATURE, STUDY, open_results, read_study, run_files
from coseed.errors import InputError
from coseed.storage.files import UNFINISHED, atomic, checksum, write_bytes

MANIFEST = ".coseed-files"
_ENTRY = re.compile(rb"([0-9a-f]{64})  ((?:\w+/)?\w[\w.-]*)\n")
_LEFTOVER = re.compile(rf"\.({MANIFEST}|[\w-]+\.(json|npz|checkpoint|csv|html|png|pdf))\.\d+{UNFINISHED}")
_FOLDERS = ("arms", "figures", "partial")

_OF_ANY, _OF_MANY, _OF_SWEEP, _OF_GRID = ("regret", "growth"), ("arms",), ("sweep",), ("heat-map", "disagreement-map")
_OF_KIND = {
    "lq": ("disagreement", "distances", "learning"),
    "switching": (
        *("without-fees", "control", "optimal-by-costs", "learned-by-control-cost", "learned-by-switch-cost", "road"),
    ),
}
_COPYING_SECONDS = 5  # a folder that is copied gets new times, in any order
_DRAWING_SECONDS = 30  # from a report's middle figure to its last


def _figure_files(*groups: Iterable[str]) -> list[str]:
    return [f"figures/{name}.{suffix}" for group in groups for name in group for suffix in ("png", "pdf")]


_FIGURES = _figure_files(_OF_ANY, _OF_MANY, _OF_SWEEP, _OF_GRID, *_OF_KIND.values())


def report_files(study: Mapping[str, Any]) -> list[str]:
    """All that the report of this resolved study may write. Some figures depend on the results."""
    arms = study["arms"]
    swept = sum(len({repr(arm["sweep"][key]) for arm in arms}) > 1 for key in arms[0]["sweep"])
    is_grid = swept + (len({arm["variant"] for arm in arms}) > 1) > 1
    optional = _OF_MANY * (len(arms) > 3), _OF_SWEEP * (swept > 0), _OF_GRID * is_grid
    return [*SHEETS, REPORT, *_figure_files(_OF_ANY, _OF_KIND[arms[0]["spec"]["kind"]], *optional)]


def _is_plain(file: Path) -> bool:
    return file.is_file() and not file.is_symlink()


def _unlisted_run(folder: Path) -> list[str]:
    """The files of a run that left no manifest, as far as their names, contents and times tell."""
    try:
        names = [name for name in run_files(read_study(folder)) if _is_plain(folder / name)]
    except (InputError, KeyError, TypeError):
        return []
    return names + _unlisted_sheets(folder) + _unlisted_drawings(folder)


def _unlisted_sheets(folder: Path) -> list[str]:
    """Those that come out the same when they are written again."""
    from coseed.reporting.sheets import write_curves, write_summary

    names = []
    for name, write in zip(SHEETS, (write_summary, write_curves), strict=True):
        with suppress(InputError, KeyError, OSError):
            write(open_results(folder), again := BytesIO())
            names += [name] * (_is_plain(folder / name) and (folder / name).read_bytes() == again.getvalue())
    return names


def _unlisted_drawings(folder: Path) -> list[str]:
    """The figures are written in one go, and the page right after them. What is out of step has been edited."""
    texts = {name: (folder / name).read_bytes() for name in (*_FIGURES, REPORT) if _is_plain(folder / name)}
    times = {name: (folder / name).stat().st_mtime for name in texts}
    figures = [name for name in texts if name != REPORT and SIGNATURE.encode() in texts[name]]
    middle = sorted(times[name] for name in figures)[(len(figures) - 1) // 2] if figures else 0.0
    end = min(middle + _DRAWING_SECONDS, times.get(REPORT, math.inf) + _COPYING_SECONDS)
    figures = [name for name in figures if times[name] <= end]
    page = texts.get(REPORT, b"")
    is_whole = " · coseed</title>".encode() in page and page.rstrip().endswith(b"</footer>\n</body>\n</html>")
    return figures + [REPORT] * (is_whole and any(times[REPORT] <= times[name] + _COPYING_SECONDS for name in figures))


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
