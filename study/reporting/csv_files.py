"""summary.csv and curves.csv."""

import csv
import io
from collections.abc import Iterator, Mapping
from typing import IO, Any

import numpy as np

from coseed.analysis.measures import PLAIN
from coseed.analysis.results import ArmResult, Results
from coseed.formatting import printable
from coseed.storage.layout import CURVES_CSV, SUMMARY_CSV

MOST_CURVE_ROWS = 100_000


def as_text(name: str) -> str:
    """The name as a cell. A spreadsheet runs one that starts like a formula, unless an apostrophe comes first."""
    name = printable(name)
    return f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name


def _flat(key: str, value: Any) -> Iterator[tuple[str, str | float | None]]:
    if isinstance(value, Mapping):
        for name, part in value.items():
            yield from _flat(f"{key}.{name}" if key else name, part)
    elif key.endswith("ci95"):
        yield from zip((f"{key}.low", f"{key}.high"), value or (None, None), strict=True)
    elif isinstance(value, list):
        if value and isinstance(value[0], Mapping):  # a ranking, of which the first is kept
            yield from _flat(key, value[0])
        elif value and not isinstance(value[0], str):
            yield from ((f"{key}.{place}", entry) for place, entry in enumerate(value, 1))
        elif value:
            yield key, as_text("; ".join(map(str, value)))
    else:
        yield key, as_text(value) if isinstance(value, str) else value


def write_summary(results: Results, file: IO[bytes]) -> None:
    """A row for each arm, with the keys of its summary and of its first comparison joined by dots."""
    versus = {each.arm: each for each in reversed(results.summary.comparisons)}
    rows = [dict(_flat("", arm.summary | {"versus": versus.get(arm.name, {})})) for arm in results]
    keys = dict.fromkeys(key for row in sorted(rows, key=len, reverse=True) for key in row)
    parents = {key[:place] for key in keys for place, character in enumerate(key) if character == "."}
    text = io.StringIO()
    columns = [key for key in keys if key not in {*parents, "versus.arm"}]
    writer = csv.DictWriter(text, columns, extrasaction="ignore", quoting=csv.QUOTE_NONNUMERIC)
    writer.writeheader()
    writer.writerows(rows)
    file.write(text.getvalue().encode())


def _curve_rows(arm: ArmResult, measures: list[str], most_points: int) -> str:
    arrays, replicas, own = arm.read(["steps", *arm.measures]), arm.summary.replicas, arm.measures
    steps = arrays["steps"]
    points = np.linspace(len(steps) - 1, 0, min(len(steps), most_points)).round().astype(int)[::-1]
    columns = [np.repeat(np.arange(replicas), len(points)), np.tile(steps[points], replicas)]
    columns += [arrays[measure][:, points].ravel() for measure in measures if measure in own]
    name = as_text(arm.name).replace('"', '""').replace("%", "%%")
    cells = ",".join("%.9g" * (measure in own) for measure in measures)
    row = f'"{name}",%d,%d,{cells}\r\n'
    return row * len(columns[0]) % tuple(np.column_stack(columns).ravel().tolist())


def write_curves(results: Results, file: IO[bytes]) -> None:
    """A row for each arm, replica and step. A measure that an arm lacks is left empty.

    A large study keeps to about 100,000 rows by leaving out steps, but has every replica and the last step.
    """
    used = {measure for arm in results for measure in arm.measures}
    measures = sorted(filter(used.__contains__, results.family.measures), key=lambda measure: measure in PLAIN)
    most_points = max(1, MOST_CURVE_ROWS // sum(arm.summary.replicas for arm in results))
    file.write(",".join(["arm", "replica", "step", *measures]).encode() + b"\r\n")
    for arm in results:
        file.write(_curve_rows(arm, measures, most_points).encode())


CSV_WRITERS = {SUMMARY_CSV: write_summary, CURVES_CSV: write_curves}
