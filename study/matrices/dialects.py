"""The ways to split a text into cells, and to read cells as numbers. The `csv` module and NumPy do the work.

1. Blank lines, empty margins, semicolons that only end lines, and comments after # or % do not count.
2. The separator is the first of `;`, `|` and tab that the last line holds. Without one, the space and the comma are
   both tried if that line allows them, and so is one column for lines like 0,5.
3. The decimal mark is the point or the comma, and the other may mark thousands. Each is tried on all cells at once.
"""

import csv
import re
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from coseed.numerics.arrays import Floats

Lines = dict[int, str]  # by their numbers
Rows = dict[int, list[str]]  # the cells of each line
MARGIN = ' \t,;|"\x1a'
_SPELLINGS = str.maketrans({"\u2212": "-", "\u2013": "-", "\u202f": "\u00a0", "\u200b": None, "\ufeff": None})
_ERROR = r"#N/A|#NV|#ERR(?:OR)?\b!?|#[A-Z/0]+[!?]|#+(?=[,;\t])"  # in a spreadsheet's cell
_COMMENT = re.compile(rf"^\s*(?!{_ERROR})[#%].*|(?<=\d)[\s,;]+(?!{_ERROR})[#%] *[^\W\d].*")
VALUE = re.compile(rf"(?i)[+-]?([.,]?\d[\d.,'\s]*([ed][+-]?\d+)?|nan|inf(inity)?)|n/?a|null|none|true|false|{_ERROR}")
_MARKS = {".": ",", ",": "."}  # for decimals, and for thousands
_NUMBERS = {
    mark: rf"[+-]?((\d+|[1-9]\d{{0,2}}([{group}'\s]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)([eEdD][+-]?\d+)?"
    for mark, group in _MARKS.items()
}
NUMBER = re.compile(rf"(?!,)({'|'.join(_NUMBERS.values())})(?<!,)")


class TwoValuesError(ValueError):
    """The cells are numbers, but not the same ones under both decimal marks."""


class Sheet(NamedTuple):
    """A text in one dialect. `mark` is the separator, or the semicolon that ends its lines."""

    lines: Lines
    rows: Rows
    separator: str
    mark: str
    above: Rows  # titles and headers, once they are told from the rows

    @property
    def words(self) -> list[str]:
        """The line that may be the header. One word above a gap is a title."""
        at = max(self.above, default=0)
        return self.above[at] if at and (len(self.above[at]) > 1 or at + 1 in self.rows) else []


def numbered_lines(text: str) -> Lines:
    spaced = re.sub(r"\u00a0((?<!\d.)|(?!\d{3}))", " ", text.translate(_SPELLINGS))  # unless it may mark thousands
    return dict(enumerate(spaced.splitlines(), 1))


def trimmed(cells: list[str], width: int = 1) -> list[str]:
    """The cells less the empty ones on the right, but at least `width` of them."""
    end = len(cells)
    while end > width and not cells[end - 1]:
        end -= 1
    return cells[:end]


def separators(line: str) -> str:
    """Those that a line may have."""
    line = re.sub(r",\s+", ", ", re.sub(r'"[^"]*"', "0", line)).strip()
    words = line.split()
    is_spaced = len(words) > 1 and ", " not in line and ("," not in line or NUMBER.fullmatch(words[-1]))
    soft = " " * bool(is_spaced) + "," * ("," in line or " " not in line)
    return next((mark for mark in ";|\t" if mark in line), soft)


def split_cells(lines: Lines, separator: str) -> Rows:
    """The cells of each line, less the empty columns on the left."""
    texts = (" ".join(line.split()) if separator == " " else line for line in lines.values())
    reader, numbers, rows = csv.reader(texts, delimiter=separator, skipinitialspace=True), list(lines), {}
    try:
        for cells in reader:
            rows[numbers[reader.line_num - 1]] = [*map(str.strip, cells)]
    except csv.Error as error:
        raise ValueError(f"line {numbers[reader.line_num - 1]} is not a row of numbers ({error}). Mend it.") from None
    while rows and all(len(cells) > 1 and not cells[0] for cells in rows.values()):
        rows = {number: cells[1:] for number, cells in rows.items()}
    return rows


def sheets(written: Lines) -> list[Sheet]:
    """The text under each separator that it may have."""
    lines = {n: _COMMENT.sub("", line) if "#" in line or "%" in line else line for n, line in written.items()}
    # pandas writes "" for a gap in a single column, which is no blank line.
    lines = {n: line for n, line in lines.items() if line.strip().strip(MARGIN) not in ("", "sep=") or line == '""'}
    if not lines:
        return [Sheet({}, {}, ",", ",", {})]
    mark = separators(lines[last := max(lines)])
    if mark == ";" and not any(re.search(r"[^\s;]\s*;+\s*[^\s;]|^\s*;", line) for line in lines.values()):
        lines = {n: line.rstrip("; \t") for n, line in lines.items()}  # a margin, or the end of a row in MATLAB
    return [Sheet(lines, split_cells(lines, one), one, mark, {}) for one in separators(lines[last])]


def one_column(sheet: Sheet) -> list[Sheet]:
    """Lines like 0,5 split, and whole. Without a heading, a line without a comma may be a row that lacks a cell."""
    if (
        sheet.separator != ","
        or len(sheet.words) > 1
        or not all(NUMBER.fullmatch(sheet.lines[n].strip()) for n in sheet.rows)
    ):
        return [sheet]
    whole = sheet._replace(rows={n: [sheet.lines[n].strip()] for n in sheet.rows})
    pairs = [text for (text,) in whole.rows.values() if "," in text]
    if any(re.search(r",0\d", text) for text in pairs):  # no CSV has a cell like 05
        return [whole]
    return [sheet, whole] if pairs and (sheet.words or len(pairs) == len(sheet.rows)) else [sheet]


def _with_mark(cells: list[str], mark: str) -> Floats:
    """The cells' values with this decimal mark. Those that have none are NaN."""
    number, plain = re.compile(_NUMBERS[mark]), str.maketrans(f"dD{mark}", "ee.", f"{_MARKS[mark]}' \t\u00a0")
    return np.array([cell.translate(plain) if number.fullmatch(cell) else "nan" for cell in cells], float)


def numbers_in(rows: Rows, columns: list[int], separator: str, remedy: str = "") -> Floats:
    """The values under the decimal mark that fits every cell. If both fit, they must give the same numbers."""
    cells = [row[column] for row in rows.values() for column in columns]
    text = "\n".join(cells) + "\n"
    # Programs write 1.500 for 1.5 only with a point in every cell. Semicolons come from where it means 1500.
    is_padded = (separator == "\t" or len(columns) == 1) and re.search(r"\.\d\d0\n", text)
    may_group = separator == ";" or (is_padded and text.count(".") < len(cells))
    if "," not in text and not ("." in text and may_group and not re.search(r"\.(?!\d{3}\b)", text)):
        with suppress(ValueError):
            if np.isfinite(values := np.array(cells, float)).all():
                return values
    values, other = sorted((_with_mark(cells, mark) for mark in _MARKS), key=lambda one: np.isnan(one).sum())
    wrong = np.isnan(values) if np.isnan(other).any() else values != other
    if not wrong.any():
        return values
    place = int(wrong.argmax())
    line, column, cell = list(rows)[place // len(columns)], columns[place % len(columns)], cells[place][:40]
    if not np.isnan(values[place]):
        raise TwoValuesError(
            f"line {line}: {cell!r} may have a decimal mark or a mark for thousands. Write it like 1.2340 or 1234."
        )
    cause = "is not a finite number" if np.isnan(other[place]) else "has another decimal mark than the rest"
    cause = f"{cell!r} {cause}" if cell else "the cell is empty"
    if remedy and len(rows) > 1 and np.isnan(values[place % len(columns) :: len(columns)]).all():
        remedy = "Remove a column that holds no measurements."
    raise ValueError(f"line {line}, column {column + 1}: {cause}. {remedy or 'Mend it, or put # before a note.'}")
