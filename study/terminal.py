"""What the commands show in a terminal: progress, the table of results, and a solution."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from coseed import tables
from coseed.batches import Progress
from coseed.phrases import counted, printable
from coseed.results import REPORT, Results

if TYPE_CHECKING:
    from rich.table import Table

_MOST_LISTED = 30


@contextmanager
def progress_bar(name: str) -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield lambda share: None
        return
    from rich import progress
    from rich.console import Console

    name = printable(name)
    columns = (progress.TextColumn("{task.description}", markup=False), progress.BarColumn())
    clock = (progress.TaskProgressColumn(), progress.TimeElapsedColumn())
    with progress.Progress(*columns, *clock, console=Console(stderr=True), transient=True, refresh_per_second=4) as bar:
        task = bar.add_task(f"{name}: starting (a first run also compiles)", total=None)
        yield lambda share: bar.update(task, description=name, total=1, completed=share)


def _table(rows: Sequence[tables.Row], width: int) -> "Table":
    """Details go under their values. The first column wraps, and the others stay whole while there is room."""
    from rich import box
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True, padding=(0, 1, 0, 0))
    for heading in rows[0]:
        words = heading in ("arm", "against", "verdict")
        wraps = words or width < 80
        table.add_column(
            heading.replace(" ", "\n"), justify="left" if words else "right", no_wrap=not wraps, overflow="fold"
        )
    for row in rows:
        table.add_row(
            *(Text.assemble(value, (f"\n{detail}" if detail else "", "dim")) for value, detail in row.values())
        )
    return table


def print_results(results: Results) -> None:
    from rich.console import Console

    console = Console(markup=False, highlight=False, emoji=False)
    console.width = min(console.width, 120) if console.is_terminal else 100
    say = partial(console.print, soft_wrap=True)
    noun, arms = tables.NOUNS[results.arms[0].summary["growth"]["of"]], results.arms[:_MOST_LISTED]
    say(f"{printable(results.study['name'])}: {tables.headline(results)}, with 95% intervals", style="bold")
    for apart in (False, True):
        if rows := tables.costs(results, [arm for arm in arms if arm.summary["apart"] == apart]):
            say("\nListed apart, against another optimum:" if apart else "")
            console.print(
                _table([{key: row[key] for key in row if key != "mean excess"} for row in rows], console.width)
            )
    if rest := results.arms[_MOST_LISTED:]:
        diverged = sum(arm.summary.get("diverged", 0) for arm in rest)
        say(
            f"and {counted(len(rest), 'more arm')}"
            + f", in which {counted(diverged, 'replica')} diverged" * bool(diverged)
        )
    for mark, place in tables.notes(results).items():
        say(f"({place}) {printable(mark)}")
    if pairs := tables.comparisons(results):
        say(f"\nPaired comparisons of {noun}" + (":" if len(pairs) <= _MOST_LISTED else " are in the report."))
        for row in pairs if len(pairs) <= _MOST_LISTED else ():
            console.print(f"  {row['arm'].value} against {row['against'].value}: {row['verdict'].value}")
    if results.path is not None:
        page = results.path / REPORT
        say(f"\nResults: {printable(str(results.path))}" + f"\nReport:  {printable(str(page))}" * page.exists())


def _lines(value: Any, indent: str) -> Iterator[str]:
    for key, part in value.items():
        label = f"{indent}{key.replace('_', ' ')}:"
        if isinstance(part, Mapping):
            yield from (label, *_lines(part, indent + "  "))
        elif isinstance(part, list) and part and isinstance(part[0], Mapping):
            for number, entry in enumerate(part, 1):
                yield from (f"{label} {number}", *_lines(entry, indent + "  "))
        elif isinstance(part, list):
            text = np.array2string(np.array(part), precision=6, suppress_small=True, threshold=200, max_line_width=110)
            yield from (label, *(f"{indent}  {line}" for line in text.splitlines()))
        elif part is not None:
            yield f"{label} {part:.15g}" if isinstance(part, float) else f"{label} {part}"


def print_solution(solution: Mapping[str, Any]) -> None:
    print("\n".join(_lines(solution, "")))
