"""The results of a study, and opening them again. docs/results.md describes the folder."""

import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from coseed.errors import InputError
from coseed.formatting import printable, settings
from coseed.storage.files import Arrays, jsonable, read_arrays
from coseed.storage.stored_study import FORMAT, INPUTS, has_inputs

if TYPE_CHECKING:
    from coseed.reporting.drawing import Chart

STUDY, SUMMARY, REPORT = "study.json", "results.json", "report.html"
SHEETS = ("summary.csv", "curves.csv")
SIGNATURE = "drawn by coseed"  # in the metadata of a report's figures


@dataclass(frozen=True)
class ArmResult:
    """`summary` is the arm's entry in `--json`, `spec` its resolved study, and `arm["regret"]` an array."""

    name: str
    variant: str
    sweep: dict[str, Any]
    spec: dict[str, Any] = field(repr=False)
    summary: dict[str, Any] = field(repr=False)
    read: Callable[[Sequence[str]], Arrays] = field(repr=False)  # these arrays or, given none, all

    @property
    def label(self) -> str:
        """The name in short, for tables and legends."""
        variant = [self.variant] if self.name.startswith(f"{self.variant} ") or not self.sweep else []
        return printable(" ".join(variant + settings(self.sweep)))

    @cached_property
    def arrays(self) -> Arrays:
        return self.read(())

    def __contains__(self, name: object) -> bool:
        return name in self.arrays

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

    @property
    def unit(self) -> str:
        """What the curves' `steps` count."""
        return "episode" if "episodes" in self.arms[0].spec else "step"

    def __iter__(self) -> Iterator[ArmResult]:
        return iter(self.arms)

    def __len__(self) -> int:
        return len(self.arms)

    def __contains__(self, arm: object) -> bool:
        """Takes an arm's name, or an arm."""
        return any(arm is each or arm == each.name for each in self.arms)

    def __getitem__(self, name: str) -> ArmResult:
        return {arm.name: arm for arm in self.arms}[name]

    def compare(self, arm: str, reference: str) -> dict[str, Any]:
        """The paired difference and ratio of any two arms, as in `summary["comparisons"]`."""
        from coseed.analysis.comparisons import Finals, compare, pairing

        pair = self[arm], self[reference]
        if len({pairing(each.spec, each.summary) for each in pair}) > 1:
            raise InputError(
                f"{arm!r} and {reference!r} are not paired. Compare arms that have the same seed, replicas and "
                "length, and are scored against the same optimum."
            )
        found: dict[str, Any] = jsonable(compare(*(Finals.of(each.name, each.arrays) for each in pair)))
        return found

    def figures(self, arms: Sequence[str] = ()) -> "dict[str, Chart]":
        """The report's figures by name, with curves for these arms or variants. `.figure` is Matplotlib's."""
        from coseed.reporting.charts import draw, featured

        return {chart.name: chart for chart in draw(self, featured(self, arms))}


def digest_of(arrays: Arrays) -> str:
    return sha256(arrays["hash"].astype("<u8").tobytes()).hexdigest()[:32]


def _read_arm(file: Path, entry: Mapping[str, Any], names: Sequence[str]) -> Arrays:
    """Arrays are read late, and by then another run may have taken the folder."""
    arrays: Arrays = read_stored(file, names and [*names, "hash", "seconds"])
    if (digest_of(arrays), arrays["seconds"]) != (entry["digest"], entry["seconds"]):
        raise InputError(
            f"{file}: another run has replaced the one that these results are of. Give each run a folder of its own."
        )
    return arrays


def gather(source: Path | Callable[[int], Arrays], study: dict[str, Any], summary: dict[str, Any]) -> Results:
    """`source` is the results folder, or else gives each arm's arrays."""

    def read(index: int, names: Sequence[str]) -> Arrays:
        if isinstance(source, Path):
            return _read_arm(source / arm_file(index), summary["arms"][index], names)
        return source(index)

    arms = [
        ArmResult(arm["name"], arm["variant"], arm["sweep"], arm["spec"], entry, partial(read, index))
        for index, (arm, entry) in enumerate(zip(study["arms"], summary["arms"], strict=True))
    ]
    return Results(source if isinstance(source, Path) else None, study, summary, arms)


def arm_file(index: int) -> str:
    return f"arms/{index:03d}.npz"


def batch_files(arm: int, first: int) -> tuple[str, str]:
    """The result and the checkpoint of the batch that starts at this replica."""
    return f"partial/{arm:03d}-{first}.npz", f"partial/{arm:03d}-{first}.checkpoint"


def run_files(study: Mapping[str, Any]) -> list[str]:
    """All that the run of this resolved study may write before its report."""
    names = [STUDY, SUMMARY, *([INPUTS] if has_inputs(study) else [])]
    for index, arm in enumerate(study["arms"]):
        firsts = range(0, arm["spec"]["replicas"], arm["batch"])
        names += [arm_file(index), *(name for first in firsts for name in batch_files(index, first))]
    return names


def read_stored(path: Path, names: Sequence[str] = ()) -> Any:
    """A JSON or .npz file of a results folder."""
    try:
        return read_arrays(path, names) if path.suffix == ".npz" else json.loads(path.read_bytes())
    except MemoryError:
        raise
    except Exception as error:  # a damaged archive raises half a dozen kinds
        raise InputError(
            f"{path}: the file is missing or damaged ({error}). Restore it, or let `coseed resume` do its work again."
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
    return gather(folder, study, read_stored(folder / SUMMARY))
