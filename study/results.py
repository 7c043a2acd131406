"""The results of a study, and opening them again. docs/results.md describes the folder."""

import json
import os
import zipfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from coseed.files import Arrays, read_arrays
from coseed.phrases import printable, settings
from coseed.resolved import FORMAT
from coseed.runtime.errors import InputError

STUDY, SUMMARY = "study.json", "results.json"


@dataclass(frozen=True)
class ArmResult:
    """`summary` is the arm's entry in `--json`, `spec` its resolved study, and `arm["regret"]` an array."""

    name: str
    variant: str
    sweep: dict[str, Any]
    spec: dict[str, Any] = field(repr=False)
    summary: dict[str, Any] = field(repr=False)
    read: Callable[[], Arrays] = field(repr=False)

    @property
    def label(self) -> str:
        """The name in short, for tables and legends."""
        variant = [self.variant] if self.name.startswith(f"{self.variant} ") or not self.sweep else []
        return printable(" ".join(variant + settings(self.sweep)))

    @cached_property
    def arrays(self) -> Arrays:
        return self.read()

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.arrays[name]


@dataclass(frozen=True)
class Results:
    """`summary` is what `--json` prints, and `study` the resolved study. `path` is None if nothing was written."""

    path: Path | None
    study: dict[str, Any] = field(repr=False)
    summary: dict[str, Any] = field(repr=False)
    arms: list[ArmResult]

    @property
    def kind(self) -> str:
        return str(self.arms[0].spec["kind"])

    def __iter__(self) -> Iterator[ArmResult]:
        return iter(self.arms)

    def __getitem__(self, name: str) -> ArmResult:
        return {arm.name: arm for arm in self.arms}[name]


def gather(path: Path | None, study: dict[str, Any], summary: dict[str, Any], read: Callable[[int], Arrays]) -> Results:
    arms = [
        ArmResult(arm["name"], arm["variant"], arm["sweep"], arm["spec"], entry, partial(read, index))
        for index, (arm, entry) in enumerate(zip(study["arms"], summary["arms"], strict=True))
    ]
    return Results(path, study, summary, arms)


def arm_path(folder: Path, index: int) -> Path:
    return folder / "arms" / f"{index:03d}.npz"


def read_stored(path: Path) -> Any:
    """A JSON or .npz file of a results folder."""
    try:
        return read_arrays(path) if path.suffix == ".npz" else json.loads(path.read_bytes())
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path}: the file is missing or damaged ({error}). Restore it, or run the study again."
        ) from None


def read_study(folder: Path) -> dict[str, Any]:
    study = read_stored(folder / STUDY) if (folder / STUDY).is_file() else None
    if not isinstance(study, Mapping) or not isinstance(study.get("format"), int) or "versions" not in study:
        raise InputError(
            f"{folder}: this is not a results folder of coseed. Name the folder that `coseed run` printed."
        )
    if study["format"] > FORMAT:
        raise InputError(f"{folder}: it has format {study['format']}, from a newer coseed. Upgrade coseed.")
    return dict(study)


def open_results(path: str | os.PathLike[str]) -> Results:
    """Open the folder of a finished run. An arm's arrays are read when they are first used."""
    folder = Path(path).absolute()
    study = read_study(folder)
    if not (folder / SUMMARY).is_file():
        raise InputError(f"{path}: this run has not finished. Finish it with `coseed resume`.")
    return gather(folder, study, read_stored(folder / SUMMARY), lambda index: read_stored(arm_path(folder, index)))
