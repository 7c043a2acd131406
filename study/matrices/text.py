"""A table of numbers in text: titles, then a header, then the rows, which may have labels.

The `csv` module splits the lines and NumPy converts the cells. docs/own-plant.md states the rules for the rest.
"""

import csv
import re
import warnings
from collections.abc import Iterable
from contextlib import suppress
from itertools import dropwhile

import numpy as np

from coseed.matrices.labels import Table, index_columns, label, numbering, shown
from coseed.numerics.arrays import Floats

_SPELLINGS = str.maketrans({"\u2212": "-", "\u2013": "-", "\u00a0": " ", "\u202f": " ", "\u200b": None, "\ufeff": None})
_ERROR = r"#N/A|#[A-Z/0]+[!?]|#+(?=[,;\t])"  # in a spreadsheet's cell
_COMMENT = re.compile(rf"^\s*(?!{_ERROR})[#%].*|(?<=\d)[\s,;]+(?!{_ERROR})[#%] *[^\W\d].*")
_VALUE = re.compile(rf"(?i)[+-]?([.,]?\d[\d.,' ]*([ed][+-]?\d+)?|nan|inf(inity)?)|n/?a|null|none|true|false|{_ERROR}")
_DECIMAL = re.compile(r"[.,](?!\d{3}(?!\d))")  # a mark that cannot be one for thousands
_MARGIN = ' \t,;|"\x1a'
Rows = dict[int, list[str]]  # the cells of each line, by its number


def _is_name(cell: str) -> bool:
    return bool(re.search(r"^\W*[^\W\d]|[^\W\d]{3}", cell)) and not _VALUE.fullmatch(cell)


def _is_caption(cells: list[str]) -> bool:
    """A title or a header. "about 0.5" is neither, but a cell to be refused."""
    is_remark = re.fullmatch(r"\S+ [+-]?\d+[.,]\d+", "\t".join(cells))
    return any(map(_is_name, cells)) and not any(map(_VALUE.fullmatch, cells)) and not is_remark


def _counts(cells: list[str]) -> bool:
    """Whether the cells are the numbers from 0, or from 1, in any order."""
    return any(set(cells) == set(map(str, range(start, start + len(cells)))) for start in (0, 1))


def _counts_up(cells: list[str]) -> bool:
    return len(cells) > 2 and _counts(cells) and cells == sorted(cells, key=int)


def _any_integer(cells: Iterable[str]) -> bool:
    return any(cell.lstrip("-").isdecimal() for cell in cells)


def _separator(lines: list[str]) -> str:
    """From the last row of numbers, since a title may hold anything."""
    last = next((line for line in reversed(lines) if line.rstrip(_MARGIN)[-1:].isdecimal()), lines[-1])
    last = re.sub(r",\s+", ", ", re.sub(r'"[^"]*"', "0", last)).strip()
    is_spaced = "," not in last or re.fullmatch(r"\S*[^\s,]( +[+-]?(\d+|\d*[.,]\d+)([eE][+-]?\d+)?)+", last)
    return next((mark for mark in (";|\t " if is_spaced else ";|\t") if mark in last), ",")


def _split(lines: dict[int, str], separator: str) -> Rows:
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


def _trimmed(cells: list[str], width: int = 1) -> list[str]:
    end = len(cells)
    while end > width and not cells[end - 1]:
        end -= 1
    return cells[:end]


def _is_one_column(lines: dict[int, str], is_headed: bool) -> bool:
    """Lines like 0,5 are standard CSV for two columns, unless a leading zero or a heading says otherwise."""
    if not all(re.fullmatch(r"[+-]?\d+(,\d+)?([eE][+-]?\d+)?;?", line) for line in lines.values()):
        return False
    pairs = {number: line for number, line in lines.items() if "," in line}
    if any(re.search(r",0\d", line) for line in pairs.values()) or (is_headed and len(pairs) < len(lines)):
        return True
    for number, line in pairs.items():
        if is_headed or line.endswith(";"):
            raise ValueError(
                f"line {number}: {line!r} may be {'a row as in MATLAB' if ';' in line else 'two numbers'}, or one "
                "number with a decimal comma. Write decimal points, or remove the heading and the semicolons."
            )
    return False


def _reading(cells: list[str], decimal: str, group: str) -> Floats:
    """The cells' values with this decimal mark and this mark for thousands. Those that have none are NaN."""
    number = re.compile(
        rf"[+-]?((\d+|[1-9]\d{{0,2}}([{group}' ]\d{{3}})+)([{decimal}]\d*)?|[{decimal}]\d+)([eEdD][+-]?\d+)?"
    )
    plain = str.maketrans(f"dD{decimal}", "ee.", f"{group}' ")
    return np.array([cell.translate(plain) if number.fullmatch(cell) else "nan" for cell in cells], float)


def _numbers(rows: Rows, columns: list[int], separator: str) -> Floats:
    """A file has one decimal mark. If both fit, they must give the same numbers."""
    cells = [row[column] for row in rows.values() for column in columns]
    text = "\n".join(cells)
    mark = "," if "," in text else "."
    # Only beside semicolons may 1.000 be a thousand.
    is_sure = mark not in text or (mark == "." and separator != ";") or _DECIMAL.search(text)
    if is_sure and not ("," in text and "." in text):
        with suppress(ValueError):
            values = np.array(cells if mark == "." else [cell.replace(",", ".") for cell in cells], float)
            if np.isfinite(values).all():
                return values
    values, other = sorted((_reading(cells, ".", ","), _reading(cells, ",", ".")), key=lambda one: np.isnan(one).sum())
    for place in np.flatnonzero(np.isnan(values) if np.isnan(other).any() else values != other)[:1]:
        line, column, cell = list(rows)[place // len(columns)], columns[place % len(columns)], cells[place][:40]
        if not np.isnan(values[place]):
            raise ValueError(
                f"line {line}: {cell!r} may have a decimal mark or a mark for thousands. Write it like 1.2340 or 1234."
            )
        cause = "is not a finite number" if np.isnan(other[place]) else "has another decimal mark than the rest"
        cause = f"{cell!r} {cause}" if cell else "the cell is empty"
        raise ValueError(f"line {line}, column {column + 1}: {cause}. Mend it, or put # before a note.")
    return values


def _first_row(rows: Rows) -> int:
    """The first line below the titles and the header. pandas' own header is numbers, with a corner left out."""
    numbers = list(dropwhile(lambda number: _is_caption(rows[number]), rows))
    if not numbers:
        raise ValueError("it holds no numbers. Check that it is the right file.")
    top, below = _trimmed(rows[numbers[0]]), [rows[number] for number in numbers[1:]]
    is_short = "0" in top and _counts(top) and all(len(_trimmed(cells)) == len(top) + 1 for cells in below)
    if below and (is_short or (0 in index_columns(top) and _counts(top[1:]))):
        labels = [cells[0] for cells in below]
        return numbers[_counts(labels) or all(map(_is_name, labels))]
    return numbers[0]


def _body(rows: Rows, lines: dict[int, str], header: list[str]) -> Rows:
    """The rows, less the empty columns on the right. All must have one length."""
    if len(header) < 2 and _is_one_column({number: lines[number].strip() for number in rows}, bool(header)):
        return {number: [lines[number].strip(_MARGIN)] for number in rows}
    rows, start = {number: _trimmed(cells, len(header) or 1) for number, cells in rows.items()}, min(rows)
    for number, cells in rows.items():
        if len(cells) != len(rows[start]):
            raise ValueError(
                f"line {number} has {len(cells)} entries, but line {start} has {len(rows[start])}. Give every row "
                "the same number, with 0 for an empty cell and points as decimal marks, and put a # before a note."
            )
    return rows


def read_table(text: str) -> Table:
    """Raises ValueError, with the line and the cause, for what is not one table of numbers or is ambiguous."""
    with suppress(ValueError), warnings.catch_warnings(action="ignore"):  # several times faster, for bare numbers
        values = np.loadtxt(text.splitlines(), delimiter=",", comments=None, ndmin=2)
        counts = any(len(edge) > 2 and (edge == np.arange(len(edge))).all() for edge in (*values[:1], *values.T[:1]))
        if values.shape[1] > 2 and np.isfinite(values).all() and not counts:
            return Table(values, flat=True)
    written = dict(enumerate(text.translate(_SPELLINGS).splitlines(), 1))
    lines = {n: _COMMENT.sub("", line) if "#" in line or "%" in line else line for n, line in written.items()}
    lines = {n: line for n, line in lines.items() if line.strip().strip(_MARGIN) not in ("", "sep=")}
    separator = _separator(list(lines.values()) or ["0"])
    rows = _split(lines, separator)
    start = _first_row(rows)
    captions = {number: _trimmed(cells) for number, cells in rows.items() if number < start}
    at = max(captions, default=0)
    header = captions[at] if at and (len(captions[at]) > 1 or at == start - 1) else []
    rows = _body({number: cells for number, cells in rows.items() if number >= start}, lines, header)
    width, first = len(rows[start]), [cells[0] for cells in rows.values()]

    # A line of single words between separators is no title, so it has to be used.
    lists = [n for n, cells in captions.items() if separator != " " and len(cells) > 1 and " " not in "".join(cells)]
    if at - 1 in lists and len(captions[at - 1]) == len(header) == width:
        raise ValueError(f"lines {at - 1} and {at} may both be its header. Put a # before the one that is not.")
    if at not in lists and "matrix" in " ".join(header).lower():
        header = []
    is_labelled = all(map(_is_name, first)) or all(re.fullmatch(r'"\d+"[^"]+', lines[number]) for number in rows)
    if is_short := len(header) == width - 1 > 0:  # R and pandas leave out the corner, but it may also be a title
        is_sure = at in lists or header[0].isdecimal() or lines[at][0] == " " != lines[start][0]
        is_labelled |= _counts_up(first) or (is_sure and all(map(str.isdecimal, first)))
        header = ["", *header] if is_labelled else header
    if at in lists and len(header) != width:
        raise ValueError(f"line {at} names {shown(header)}, but there are {width} columns. Name each one.")
    header = header if len(header) == width else []

    labelling = sorted({*index_columns(header), *[0] * is_labelled})[: width - 1]
    kept = [column for column in range(width) if column not in labelling]
    names, left = tuple(header[column] for column in kept if header), [cells[kept[0]] for cells in rows.values()]
    below = (cell for number, cells in rows.items() if number > start for cell in cells)
    is_numbered = not header and len(rows) > 1 and rows[start] == [*map(str, range(width))]
    is_named = len(names) > 1 and not numbering(names)  # unlike u1, u2, of which neither numbers the rows
    # pandas counts rows from 0, and gives every float a point. Two rows prove nothing: B may well begin 0, 1.
    beside = (cell for cells in rows.values() for cell in cells[1:])
    is_indexed = width > 1 and not labelling and left[0] == "0" and _counts_up(left) and not _any_integer(beside)
    return Table(
        _numbers(rows, kept, separator).reshape(len(rows), -1),
        tuple(label(cells[labelling[-1]]) for cells in rows.values()) if labelling else (),
        names,
        header[labelling[-1]] if header and labelling else "",
        flat=True,
        comments=() if header else tuple(written[number] for number in range(1, start)),
        may_have_header=is_numbered and not _any_integer(below),
        may_have_index=_counts_up(left) if is_named else is_short and not header and _counts(left),
        like_index=is_indexed and not header,
    )
