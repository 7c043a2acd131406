"""What the commands show in a terminal: progress, the table of results, and a solution."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from coseed.batches import Progress
from coseed.results import Results


@contextmanager
def progress_bar(name: str) -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield lambda share: None
        return
    from rich import progress
    from rich.console import Console

    columns = (progress.TextColumn("{task.description}", markup=False), progress.BarColumn())
    clock = (progress.TaskProgressColumn(), progress.TimeElapsedColumn())
    with progress.Progress(*columns, *clock, console=Console(stderr=True), transient=True, refresh_per_second=4) as bar:
        task = bar.add_task(f"{name}: starting (a first run also compiles)", total=None)
        yield lambda share: bar.update(task, description=name, total=1, completed=share)


def print_results(results: Results) -> None:
    for arm in results:
        print(arm.summary)
    print(f"Results: {results.path}")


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
