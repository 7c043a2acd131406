"""A table of numbers in text, as spreadsheets, MATLAB, pandas, R and people write it."""

import csv
import re
import warnings
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from coseed.runtime.arrays import Floats

_SPELLINGS = str.maketrans({"\u2212": "-", "\u2013": "-", "\u00a0": " ", "\u202f": " ", "\u200b": None, "\ufeff": None})
_MISSING = re.compile(r"[+-]?(nan|inf(inity)?)|n/?a|null|none|true|false|#[A-Z/0]+[!?]?|#+", re.IGNORECASE)
_COMMENT = re.compile(r"%|//|```|#(?!N/A|[A-Z/0]+[!?]|#*[,;\t])|sep=.$")
_NUMBER = re.compile(r"[+-]?(?=[.,]?\d)[\d.,' ]*([eEdD][+-]?\d+)?")
_WORD = re.compile(r"^\W*[^\W\d]|[^\W\d]{3}")
_INDEX_NAMES = ("", "index", "unnamed: 0")
Row = tuple[int, list[str]]  # a line's number, and its cells


class Table(NamedTuple):
    """`numbered` says that the first row may be pandas' column numbers, which only the wanted shape can settle."""

    values: Floats
    numbered: bool = False
    header: tuple[str, ...] = ()


def _is_name(cell: str) -> bool:
    return bool(_WORD.search(cell)) and not _MISSING.fullmatch(cell)


def _is_caption(cells: list[str]) -> bool:
    """A title, a header or a note. "about 0.5" is none, but a cell to be refused."""
    if len(cells) == 1 and re.fullmatch(r"\S+ [+-]?\d+[.,]\d+", cells[0]):
        return False
    return any(map(_is_name, cells)) and not any(_NUMBER.fullmatch(c) or _MISSING.fullmatch(c) for c in cells)


def _delimiter(lines: list[str]) -> str:
    """From a line of data, since a title may hold anything. A comma comes last, since it may be a decimal mark."""
    unquoted = (re.sub(r'"[^"]*"', "0", line[:1_000]).strip() for line in reversed(lines[-20:]))
    sample = max(
        unquoted, key=lambda line: len(re.findall(r"(?:^|[\s,;|])[+-]?\.?\d", line)) - len(_WORD.findall(line))
    )
    sample = re.sub(r",\s+", ", ", sample)
    with suppress(csv.Error):
        return csv.Sniffer().sniff(sample, ";\t|").delimiter
    return " " if " " in sample and not re.search(r", | ,|,\S*,|,\S*\.|\.\S*,|\D,|,\D", sample) else ","


def _split(text: str) -> tuple[list[Row], str]:
    numbered = enumerate(text.translate(_SPELLINGS).splitlines(), 1)
    lines = {n: line for n, line in numbered if line.strip(' \t,;|"\x1a') and not _COMMENT.match(line.lstrip())}
    if not lines:
        raise ValueError("it holds no numbers. Check that it is the right file.")
    delimiter = _delimiter(list(lines.values()))
    if delimiter == " " or (delimiter == "\t" and any(line.startswith(" ") for line in lines.values())):
        lines, delimiter = {n: " ".join(line.split()) for n, line in lines.items()}, " "
    reader, numbers = csv.reader(lines.values(), delimiter=delimiter, skipinitialspace=True), list(lines)
    try:
        return [(numbers[reader.line_num - 1], [cell.strip() for cell in cells]) for cells in reader], delimiter
    except csv.Error as error:
        raise ValueError(f"line {numbers[reader.line_num - 1]} is not a row of numbers ({error}). Mend it.") from None


def _trimmed(cells: list[str]) -> list[str]:
    end = len(cells)
    while end > 1 and not cells[end - 1]:
        end -= 1
    return cells[:end]


def _counts(cells: list[str], start: int) -> bool:
    return all(cell == str(number) for number, cell in enumerate(cells, start))


def _without_captions(rows: list[Row]) -> tuple[list[str], list[Row]]:
    """The header, which is the caption just above the numbers, and the rows from there to any notes below."""
    first = next((index for index, (_, cells) in enumerate(rows) if not _is_caption(cells)), None)
    if first is None:
        number, cells = rows[-1]
        raise ValueError(f"it holds no numbers: line {number} starts with {cells[0][:40]!r}. Check the file.")
    (corner, *names), labels = rows[first][1], [cells[0] for _, cells in rows[first + 1 :]]
    indexed = labels and (_counts(labels, 0) or _counts(labels, 1) or all(map(_is_name, labels)))
    if indexed and corner.lower() in _INDEX_NAMES and (_counts(names, 0) or _counts(names, 1)):
        first += 1  # pandas' default: numbers for names, and an empty corner
    number, header = rows[first - 1] if first else (0, [])
    rows = rows[first:]
    while len(rows) > 1 and _is_caption(rows[-1][1]) and " " in "".join(rows[-1][1]):
        rows.pop()
    return header if len(header) > 1 or number == rows[0][0] - 1 else [], rows


def _is_decimal_column(header: list[str], rows: list[Row]) -> bool:
    """Whether "0,05" on each line is one number. It is two, unless a leading zero or the header says no."""
    if len(header) > 1 or any(len(cells) > 2 for _, cells in rows):
        return False
    lines = [",".join(cells) for _, cells in rows]
    if not all(re.fullmatch(r"[+-]?\d+(,\d+)?([eE][+-]?\d+)?", line) for line in lines):
        return False
    if any(re.search(r",0\d", line) for line in lines) or (header and not all("," in line for line in lines)):
        return True
    if header:
        raise ValueError(
            f"line {rows[0][0]}: {lines[0]!r} may be two numbers, or one with a decimal comma under its heading. "
            "Write decimal points, or remove the heading."
        )
    return False


def _without_labels(header: list[str], rows: list[Row]) -> list[Row]:
    """The rows less a first column of labels and a last column of remarks."""
    width = max(len(cells) for _, cells in rows)
    indexed = len(header) == width and header[0].lower() in _INDEX_NAMES

    def is_text(column: int) -> bool:
        return all(_is_name(cells[column]) for _, cells in rows if column < len(cells) and cells[column])

    start = int(width > 1 and (indexed or is_text(0)))
    stop = width - (width - start > 1 and is_text(width - 1))
    return rows if (start, stop) == (0, width) else [(number, cells[start:stop]) for number, cells in rows]


def _check_order(header: list[str]) -> None:
    parts = [match.groups() for name in header if (match := re.fullmatch(r"(\D+)(\d{1,9})", name))]
    numbers = [int(number) for _, number in parts]
    if len({stem for stem, _ in parts}) == 1 and numbers != sorted(numbers):
        raise ValueError(f"its columns are named {', '.join(header[:6])}, but are read by position. Put them in order.")


def _body(padded: list[Row], delimiter: str) -> tuple[list[str], list[Row]]:
    """The header, and the cells that must be numbers."""
    margin = min(next((index for index, cell in enumerate(cells) if cell), 0) for _, cells in padded)
    header, rows = _without_captions([(number, _trimmed(cells[margin:]) or [""]) for number, cells in padded])
    if max(len(cells) for _, cells in rows) < len(header) <= len(dict(padded)[rows[0][0]]) - margin:
        raise ValueError(f"the column {header[-1][:40]!r} is empty. Fill it in, or remove it.")
    if delimiter == "," and _is_decimal_column(header, rows):
        return header, [(number, [",".join(cells)]) for number, cells in rows]
    if delimiter == ";" and all(len(cells) == 1 and re.fullmatch(r"-?\d+,-?\d+", cells[0]) for _, cells in rows):
        raise ValueError(
            f"line {rows[0][0]}: '{rows[0][1][0]};' may be a row as in MATLAB, or one number with a decimal comma. "
            "Remove the semicolons, and write decimal points."
        )
    _check_order(header)
    rows = _without_labels(header, rows)
    first, width = rows[0][0], len(rows[0][1])
    for number, cells in rows:
        if len(cells) != width:
            commas = " If the commas are decimal marks, write points." if delimiter == "," and width <= 2 else ""
            raise ValueError(
                f"line {number} has {len(cells)} entries, but line {first} has {width}. "
                f"Give every row the same number, with 0 for an empty cell.{commas}"
            )
    return header, rows


def _spelling(decimal: str, group: str) -> re.Pattern[str]:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{group}' ]\d{{3}})+)"
    return re.compile(rf"[+-]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eEdD][+-]?\d+)?")


_WITH_POINT, _WITH_COMMA = _spelling(".", ","), _spelling(",", ".")
_FROM_POINT = str.maketrans("dD", "ee", ",' ")
_FROM_COMMA = str.maketrans("dD,", "ee.", ".' ")


def _readings(cell: str) -> tuple[float | None, float | None]:
    """A cell's value if the decimal mark is a point, and if it is a comma."""
    point = float(cell.translate(_FROM_POINT)) if _WITH_POINT.fullmatch(cell) else None
    return point, float(cell.translate(_FROM_COMMA)) if _WITH_COMMA.fullmatch(cell) else None


def _numbers(rows: list[Row], delimiter: str) -> Floats:
    """A cell with two readings, such as 1,234, follows the decimal mark of the others."""
    # Semicolons come from places where 1.000 may be a thousand.
    doubtful = delimiter == ";" and all(
        _WITH_COMMA.fullmatch(cell) for _, cells in rows for cell in cells if "." in cell
    )
    if not doubtful:
        with suppress(ValueError):
            values = np.array([cells for _, cells in rows], float)
            if np.isfinite(values).all():
                return values
    readings = np.array([[_readings(cell) for cell in cells] for _, cells in rows], float)  # None becomes NaN
    point, comma = readings[..., 0], readings[..., 1]
    for row, column in np.argwhere(np.isnan(point) & np.isnan(comma))[:1]:
        number, cell = rows[row][0], rows[row][1][column]
        cause = f"{cell[:40]!r} is not a finite number" if cell else "the cell is empty"
        raise ValueError(f"line {number}, column {column + 1}: {cause}. Write a number there.")
    has_points, has_commas = np.isnan(comma).any(), np.isnan(point).any()
    for row, column in np.argwhere((point < comma) | (point > comma))[: int(has_points == has_commas)]:
        raise ValueError(
            f"line {rows[row][0]}: {rows[row][1][column]!r} may have a decimal mark or a mark for thousands. "
            "Write it like 1.2340 or 1234."
        )
    usual, other = (point, comma) if has_points else (comma, point)
    return np.where(np.isnan(usual), other, usual)


def _plain_csv(text: str) -> Floats | None:
    """NumPy's reader, which is many times faster, for a file that leaves nothing to work out."""
    with suppress(ValueError), warnings.catch_warnings(action="ignore"):
        values = np.loadtxt(text.splitlines(), delimiter=",", comments=None, ndmin=2)
        if values.shape[1] > 2 and np.isfinite(values).all() and (values[0] != np.arange(values.shape[1])).any():
            return values
    return None


def read_table(data: bytes) -> Table:
    """Raises ValueError, with the line and the cause, for what is not one table of numbers or is ambiguous."""
    text = data.decode("utf-8-sig", "replace")  # a heading in another encoding does no harm
    if "\0" in text:
        raise ValueError("it is not UTF-8 text. Save it as CSV UTF-8.")
    if (values := _plain_csv(text)) is not None:
        return Table(values)
    rows, delimiter = _split(text)
    header, rows = _body(rows, delimiter)
    (_, first), *rest = rows
    counts = _counts(first, 0)
    numbered = counts and bool(rest) and not any(cell.lstrip("-").isdecimal() for _, cells in rest for cell in cells)
    return Table(_numbers(rows, delimiter), numbered, tuple(header))
