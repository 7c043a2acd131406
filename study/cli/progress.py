"""What a terminal shows while a study runs: a bar, and the newest arms' running figures."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from coseed.analysis.standing import Standing, Watch
from coseed.execution import Progress
from coseed.formatting import number, printable

if TYPE_CHECKING:
    from rich.table import Table

_MOST_ROWS = 12


def figures_table(standings: Sequence[Standing]) -> "Table":
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False, header_style="dim")
    table.add_column("arm", overflow="fold")
    for heading in ("finished", "up to", "median", "worst", "diverged"):
        table.add_column(heading, justify="right", no_wrap=True)
    for each in standings:
        figures = [f"{each.step:,}", f"{each.measure} {number(each.median)}", number(each.worst)]
        figures.append(f"{each.diverged:,}/{each.measured:,}")
        cells = printable(each.arm), f"{each.finished:,}/{each.replicas:,}", *(figures if each.measure else ())
        table.add_row(*map(Text, cells))
    return table


@contextmanager
def progress_bar(name: str) -> Iterator[tuple[Progress | None, Watch | None]]:
    if not sys.stderr.isatty():
        yield None, None
        return
    from rich import progress
    from rich.console import Console, Group
    from rich.live import Live

    name, console, newest = printable(name), Console(stderr=True), list[Standing]()
    columns = (progress.TextColumn("{task.description}", markup=False), progress.BarColumn())
    bar = progress.Progress(*columns, progress.TaskProgressColumn(), progress.TimeElapsedColumn(), console=console)
    task = bar.add_task(f"{name}: starting (a first run also compiles)", total=None)

    def watch(standing: Standing) -> None:
        rows = list(({each.arm: each for each in newest} | {standing.arm: standing}).values())
        if len(rows) > _MOST_ROWS:  # an arm that has finished gives way first
            rows.remove(max(rows, key=lambda each: each.finished == each.replicas))
        newest[:] = rows

    def shown() -> Group:
        return Group(bar, figures_table(list(newest))) if newest else Group(bar)

    with Live(console=console, transient=True, refresh_per_second=4, get_renderable=shown):
        yield (lambda share: bar.update(task, description=name, total=1, completed=share)), watch
