"""What the commands show in a terminal: the table of results, comparisons of two runs, and a solution."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from coseed.analysis.across import RunComparison
from coseed.analysis.comparisons import advice
from coseed.analysis.results import Results, tables_of
from coseed.analysis.summary import ArmSummary
from coseed.analysis.text_tables import GROWTH_COUNTS, MOST_LISTED, SHARE_RUINED, TextTables, outcome
from coseed.attrdict import AttrDict
from coseed.formatting import UNKNOWN, Cell, Row, counted, matrix_text, printable
from coseed.storage.layout import REPORT

if TYPE_CHECKING:
    from rich.console import Console

_NAME_WIDTH = 12  # a longer word in a name may be broken
_ACCURACY = 1e-8  # of an optimal cost


def _print_table(console: "Console", rows: Sequence[Row]) -> None:
    """Print a table. The columns that would squeeze the names go into a table of their own."""
    name, *headings = rows[0]
    gap = 1 + (console.width >= 100)
    longest = max(len(word) for row in rows for word in (name, *row[name].value.split()))
    room, parts = 0, list[list[str]]()
    for heading in headings:
        width = gap + max(map(len, [*heading.split(), *(text for row in rows for text in row[heading])]))
        if width > room:
            room = console.width - min(longest, _NAME_WIDTH)
            parts.append([name])
        parts[-1].append(heading)
        room -= width
    for part in parts:
        if part is not parts[0]:
            console.print()
        _print_columns(console, [{heading: row[heading] for heading in part} for row in rows])


def _print_columns(console: "Console", rows: Sequence[Row]) -> None:
    """Print rows with details under their values. Names wrap, and numbers stay whole while there is room."""
    from rich import box
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, int(console.width >= 100), 0, 0))
    for place, heading in enumerate(rows[0]):
        words, whole = Text(heading.replace(" ", "\n")), place > 0
        table.add_column(words, justify="right" if place else "left", no_wrap=whole, overflow="fold")
    for row in rows:
        table.add_row(*(Text.assemble(value, (detail and f"\n{detail}", "dim")) for value, detail in row.values()))
    console.print(table)


def _print_costs(console: "Console", results: Results, tables: TextTables, arms: Sequence[ArmSummary]) -> None:
    for title, rows in tables.costs(arms).items():
        console.print(title and f"\n{title}:")
        _print_table(console, [{key: row[key] for key in row if key != SHARE_RUINED} for row in rows])
    if rest := results.summary.arms[len(arms) :]:
        counts = {
            "ruined": sum(arm.ruined.replicas for arm in rest),
            "diverged": sum(map(results.family.diverged, rest)),
        } | {word: sum(arm.growth[word] for arm in rest if arm.growth) for word in GROWTH_COUNTS}
        tallies = "".join(f", {counted(count, 'replica')} {word}" for word, count in counts.items() if count)
        console.print(f"and {counted(len(rest), 'more arm')}{tallies}")
    console.print()
    for line in tables.swept(arms):
        console.print(line)
    for line in tables.glossary():
        console.print(line, style="dim")
    for mark, place in tables.notes.items():
        console.print(f"({place}) {printable(mark)}")


def _console() -> "Console":
    from rich.console import Console

    console = Console(markup=False, highlight=False, emoji=False)
    console.width = console.width if console.is_terminal else 100
    return console


def print_comparisons(title: str, results: Results, comparisons: Sequence[RunComparison]) -> None:
    console, rows, verdicts = _console(), list[Row](), list[str]()
    console.print(f"{printable(title)}, with 95% intervals\n", style="bold")
    for each in comparisons:
        name = printable(each.arm + f" against {each.reference}" * (each.reference != each.arm))
        sizes = Cell(
            " and ".join(f"{count:,}" for count in dict.fromkeys(each.replicas)),
            "paired" if each.paired else "unpaired",
        )
        row = {"arm": Cell(name), "by": Cell(each.by), f"at {results.unit}": Cell(f"{each.steps:,}"), "replicas": sizes}
        rows.append(row | {key: cell for key, cell in outcome(each).items() if key.startswith("median")})
        verdicts.append(f"  {name}: {each.verdict}")
    _print_table(console, rows)
    console.print("", "Verdicts:", *verdicts, sep="\n")
    if sentence := advice(comparisons, {each.arm: min(each.replicas) for each in comparisons}):
        console.print(sentence)
    if not all(each.paired for each in comparisons):
        console.print(
            "unpaired: the seeds differ, so the figures are the difference and ratio of two medians", style="dim"
        )
    if keys := dict.fromkeys(key for each in comparisons for key in each.differences):
        console.print(f"The studies differ in: {printable(', '.join(keys))}.")
    if left := [arm.name for arm in results if all(each.arm != arm.name for each in comparisons)]:
        console.print(f"Not compared: {printable(', '.join(left[:MOST_LISTED]))}{', …' * (len(left) > MOST_LISTED)}.")


def print_results(results: Results) -> None:
    console, tables, arms = _console(), tables_of(results), results.summary.arms
    console.print(f"{printable(results.study.name)}: {tables.headline()}, with 95% intervals", style="bold")
    baseline, noun, changes = arms[0].variant, tables.common_noun, tables.changes()
    pairs = results.summary.comparisons
    if changes and len(arms) > MOST_LISTED:  # the changes tell the rest
        _print_costs(console, results, tables, [arm for arm in arms if arm.variant == baseline])
    else:
        _print_costs(console, results, tables, arms[:MOST_LISTED])
    if 0 < len(changes) <= MOST_LISTED < len(pairs):
        console.print(f"\nThe median change in {noun} against {printable(baseline)}, replica by replica:\n")
        _print_table(console, [{key: Cell(cell.value) for key, cell in row.items()} for row in changes])
    elif len(pairs) <= MOST_LISTED:
        for noun, rows in tables.comparisons().items():
            console.print(f"\nPaired comparisons of {noun}:")
            for row in rows:
                console.print(f"  {row['arm'].value} against {row['against'].value}: {row['verdict'].value}")
    if sentence := tables.advice():
        console.print(sentence)
    if results.path is not None:
        console.print(f"\nResults: {printable(str(results.path))}", soft_wrap=True)
        if (page := results.path / REPORT).exists():
            console.print(f"Report:  {printable(str(page))}", soft_wrap=True)


def _lines(value: Mapping[str, Any], indent: str) -> Iterator[str]:
    for key, part in value.items():
        label = f"{indent}{key.replace('_', ' ')}:"
        if isinstance(part, Mapping):
            yield from (label, *_lines(part, indent + "  "))
        elif isinstance(part, list) and part and isinstance(part[0], Mapping):
            for number, entry in enumerate(part, 1):
                yield from (f"{label} {number}", *_lines(entry, indent + "  "))
        elif isinstance(part, list):
            yield from (label, *(f"{indent}  {line}" for line in matrix_text(part).splitlines()))
        elif part is not None:
            yield f"{label} {part:.15g}" if isinstance(part, float) else f"{label} {part}"


def print_solution(solution: AttrDict, lines: Sequence[str]) -> None:
    if solution.optimal_cost is None:
        print("There is no exact optimum, so runs are scored against a yardstick.")
    print("\n".join(map(printable, lines or _lines(solution, ""))))


def print_optimal_costs(solutions: Sequence[AttrDict]) -> None:
    rows = []
    for solution in solutions:
        cost, least = solution.optimal_cost, solution.get("centralized_cost")
        costs = {"optimal cost": cost}
        if "centralized_cost" in solution:
            gap = None if cost is None or least is None else cost - least
            gap = 0.0 if gap and gap < _ACCURACY * cost else gap
            costs |= {"centralized cost": least, "difference": solution.get("missing_links_cost", gap)}
        cells = {key: Cell(UNKNOWN if value is None else f"{value:.8g}") for key, value in costs.items()}
        rows.append({"arm": Cell(printable(solution.arm)), **cells})
    _print_table(_console(), rows)
