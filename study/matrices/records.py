"""A table whose columns are found by their headings and may hold text, from a CSV file or a DataFrame.

The header is the first line with three known headings or more. Titles above it, comments, blank lines, repeats of the
header and columns with other headings do not count. Separators and numbers are read as in any table of text.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from coseed.matrices.dialects import MARGIN, Rows, numbered_lines, numbers_in, separators, split_cells
from coseed.matrices.labels import shown
from coseed.numerics.arrays import Floats

if TYPE_CHECKING:
    from pandas import DataFrame

Role = Callable[[str], str | None]  # what a column with this heading holds, if it is of use
_MISSING = frozenset(["", "nan", "NaN", "NA", "<NA>", "NaT", "NULL", "#N/A", "#NV", "#REF!", "#VALUE!", "#DIV/0!"])


@dataclass(frozen=True, eq=False)
class Records:
    """`rows` go by their lines in a file, or from 1 in a DataFrame. `unit` says which. Methods raise ValueError."""

    header: list[str]
    rows: Rows
    unit: str = "row"
    separator: str = ","
    top: int = 0  # the header's line

    def columns(self, role: Role, needed: list[str]) -> dict[str, int]:
        """The place of each column that has a role."""
        places: dict[str, int] = {}
        at = f"line {self.top}: " * bool(self.top)
        for place, heading in enumerate(self.header):
            if (name := role(heading)) and places.setdefault(name, place) != place:
                both = f"{self.header[places[name]]!r} and {heading!r}"
                raise ValueError(f"{at}the columns {both} both give the {name}. Keep one.")
        for name in needed:
            if name not in places:
                others = [heading for heading in self.header if heading and not role(heading)]
                remedy = f"Add it, or rename one of {shown(others)}." if others else "Add it."
                raise ValueError(f"{at}there is no column {name}. {remedy}")
        if not self.rows:
            raise ValueError("it has no rows below its header. Check that it is the right table.")
        return places

    def texts(self, place: int) -> list[str]:
        cells = [row[place] for row in self.rows.values()]
        if not _MISSING.isdisjoint(cells):
            number = next(number for number, row in self.rows.items() if row[place] in _MISSING)
            raise ValueError(f"{self.unit} {number}: it has no value for {self.header[place]!r}. Fill it in.")
        are_floats = all(re.fullmatch(r"-?\d+,00?", cell) for cell in cells)  # one 2,0 alone may be a grid's cell
        return [cell.partition(",")[0] for cell in cells] if are_floats else cells

    def numbers(self, place: int) -> Floats:
        try:
            return numbers_in(self.rows, [place], self.separator)
        except ValueError as error:
            raise ValueError(str(error).replace("line", self.unit, 1)) from None


def of_frame(frame: "DataFrame", name: Callable[[object], str]) -> Records:
    """An index with a name counts as a column. `name` turns a cell into text."""
    frame = frame.to_frame() if frame.ndim == 1 else frame
    if levels := [level for level in frame.index.names if level and level not in frame.columns]:
        frame = frame.reset_index(levels)
    cells = frame.astype(object).where(frame.notna(), "").to_numpy().tolist()
    return Records([*map(str, frame.columns)], {number: [*map(name, row)] for number, row in enumerate(cells, 1)})


def of_text(text: str, role: Role) -> Records:
    lines = {number: line for number, line in numbered_lines(text).items() if line.strip(MARGIN)}
    for top, line in lines.items():
        line = line.lstrip("#% ")  # as np.savetxt writes a header
        separator = separators(line)[0]
        words = split_cells({top: line}, separator).get(top, [])
        if len({*map(role, words)} - {None}) > max(2, len(words) / 2 if separator == " " else 0):  # and is no sentence
            break
    else:
        raise ValueError("no line names its columns. Give it a header.")
    width = line.count(separator)
    below = {n: row for n, row in lines.items() if n > top and (row[0] not in "#%" or row.count(separator) >= width)}
    rows = split_cells({top: line} | below, separator)
    header = rows.pop(top)
    while not header[-1]:
        header.pop()
    if rows and all(len(cells) == len(header) + 1 and cells[-1] for cells in rows.values()) and '"' in line:
        header = ["", *header]  # R gives the row names no heading
    for number, cells in rows.items():
        if any(cells[len(header) :]):
            raise ValueError(
                f"line {number} has {len(cells)} entries, but the header has {len(header)}. Put quotes around a cell "
                f"that holds {separator!r}."
            )
        cells[:] = cells[: len(header)] + [""] * (len(header) - len(cells))
    return Records(header, {number: cells for number, cells in rows.items() if cells != header}, "line", separator, top)
