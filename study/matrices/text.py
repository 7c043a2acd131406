"""A table of numbers in text. It is read in each of its dialects and layouts, and the key's shape decides among them.

1. Lines of words above the numbers are titles, but the last is the header if it names every column, or all but the row
   labels, as R writes it. So are pandas' column numbers above row labels. A list of words is never a title.
2. The first column labels the rows if it holds names or quoted numbers, or if the header leaves it out. Any column does
   whose heading says so, such as `index` or `state`. Every other cell must be a number.
3. A first row or column that nothing marks as labels, but that counts 0, 1, ..., gives a second reading without it.
"""

import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile

import numpy as np

from coseed.matrices import dialects
from coseed.matrices.dialects import VALUE, Sheet, trimmed
from coseed.matrices.labels import Labels, Table, index_columns, label, numbering, shown

Layout = Callable[[Sheet], Table]  # tells headings and labels from numbers
_MAY_BE_HEADER = "its first row may be pandas' column numbers, or data. Give it a header of words."
_MAY_BE_INDEX = (
    "its first column may be data, or the numbers of its rows. Head it with `index`, save it with index=False, "
    "or write its numbers with decimal points."
)
_MAY_BE_ONE = (
    "line {}: {!r} may be two numbers, or one with a decimal comma or a mark for thousands. Write numbers like 0.5 "
    "and 1250.0, or give each of two columns a heading."
)
_RAGGED = (
    "Give every row the same number, with 0 for an empty cell and points as decimal marks, and put a # before a note."
)
_MAY_BE_DECIMAL = " These lines may be one column with decimal commas."


def _is_name(cell: str) -> bool:
    return bool(re.search(r"^\W*[^\W\d]|[^\W\d]{3}", cell)) and not VALUE.fullmatch(cell)


def _is_words(cells: list[str]) -> bool:
    """Whether a line is a title or a header. "about 0.5" is neither, but a cell to be refused."""
    is_remark = re.fullmatch(r"\S+ [+-]?\d+[.,]\d+", "\t".join(cells))
    return any(map(_is_name, cells)) and not any(map(VALUE.fullmatch, cells)) and not is_remark


def _count(length: int, start: int = 0) -> list[str]:
    return [*map(str, range(start, start + length))]


def _is_numbering(cells: list[str]) -> bool:
    """Whether the cells are the numbers from 0, or from 1, in any order."""
    return any(set(cells) == set(_count(len(cells), start)) for start in (0, 1))


def _counts_up(cells: list[str]) -> bool:
    return len(cells) > 2 and cells in (_count(len(cells)), _count(len(cells), 1))


def _with_top(sheet: Sheet) -> Sheet:
    """Sets the titles and the header apart. pandas' own header is numbers, with a corner that is empty or left out."""
    rows = [*map(trimmed, sheet.rows.values())]
    if (start := len([*takewhile(_is_words, rows)])) == len(rows):
        raise ValueError("it holds no numbers. Check that it is the right file.")
    top, *below = rows[start:]
    is_short = "0" in top and _is_numbering(top) and all(len(cells) == len(top) + 1 for cells in below)
    if below and (is_short or (0 in index_columns(top) and _is_numbering(top[1:]))):
        labels = [cells[0] for cells in below]
        start += _is_numbering(labels) or all(map(_is_name, labels))
    above = dict(zip(sheet.rows, rows[:start], strict=False))
    return sheet._replace(above=above, rows={n: cells for n, cells in sheet.rows.items() if n not in above})


def _has_labels(sheet: Sheet) -> bool:
    """Whether the first column holds names, or numbers that are quoted where no other cell is, as R writes them."""
    is_quoted = (re.fullmatch(r'"\d+"[^"]+', sheet.lines[number]) for number in sheet.rows)
    return all(_is_name(cells[0]) for cells in sheet.rows.values()) or all(is_quoted)


def header_of(sheet: Sheet) -> list[str]:
    """A heading for each column, or none if the lines above are all titles."""
    above, header, first = sheet.above, sheet.words, [cells[0] for cells in sheet.rows.values()]
    at, width, is_spaced = max(above, default=0), len(sheet.rows[start := min(sheet.rows)]), sheet.separator == " "
    lists = [n for n, cells in above.items() if not is_spaced and len(cells) > 1 and " " not in "".join(cells)]
    if not header or (at not in lists and "matrix" in " ".join(header).lower()):  # "State matrix" heads no `state`
        return []
    if len(header) == width - 1:
        is_no_title = at in lists or header[0].isdecimal() or sheet.lines[at][0] == " " != sheet.lines[start][0]
        if _has_labels(sheet) or _counts_up(first) or (is_no_title and all(map(str.isdecimal, first))):
            header = ["", *header]
    if (unused := at - (len(header) == width)) in lists and (unused == at or len(above[unused]) == width):
        raise ValueError(
            f"line {unused} names {shown(above[unused])}, but there are {width} columns, which take one line of "
            "headings. Name each column once, and put a # before any other line, such as one of units."
        )
    return header if len(header) == width else []


def rectangle(sheet: Sheet, remedy: str) -> Sheet:
    """The rows less the empty columns on the right. All must have one length."""
    least, start = len(sheet.words) or 1, min(sheet.rows)
    rows = {number: trimmed(cells, least) for number, cells in sheet.rows.items()}
    for at, cells in rows.items():
        if len(cells) != len(rows[start]):
            remedy += _MAY_BE_DECIMAL * (sheet.separator == "," and len(cells + rows[start]) == 3)
            raise ValueError(f"line {at} has {len(cells)} entries, but line {start} has {len(rows[start])}. {remedy}")
    return sheet._replace(rows=rows)


def numbers_under(header: list[str], sheet: Sheet, labelling: list[int], remedy: str = "") -> Table:
    """The columns that are not `labelling`, and their reading without the first row if that may be a header."""
    top, *below = sheet.rows.values()
    kept = [place for place in range(len(top)) if place not in labelling]
    values, lines = dialects.numbers_in(sheet.rows, kept, sheet.mark, remedy), list(sheet.rows)
    columns = tuple(header[place] for place in kept if header)
    table = Table(values.reshape(len(lines), -1), columns=columns, flat=True, lines=lines)
    if below and top == _count(len(top)) and (not header or len(top) == 1 or sheet.separator == " "):
        # pandas writes floats with a decimal mark in every cell, unlike the numbers above them.
        floats = any(not any(cell.lstrip("-").isdecimal() for cell in column) for column in zip(*below, strict=True))
        other = replace(table, values=table.values[1:], lines=lines[1:], doubt=_MAY_BE_HEADER, is_refused=not floats)
        return replace(table, others=(other,) * (floats or not header))
    return table


def lay_out_matrix(sheet: Sheet) -> Table:
    sheet = rectangle(sheet, _RAGGED)
    header, body, width = header_of(sheet), list(sheet.rows.values()), len(sheet.rows[min(sheet.rows)])
    labelling = sorted({*index_columns(header), *[0] * _has_labels(sheet)})[: width - 1]
    table = numbers_under(header, sheet, labelling)
    if labelling:
        labels = tuple(label(cells[labelling[-1]]) for cells in body)
        table = replace(table, rows=labels, heading=header[labelling[-1]] if header else "")
    place = min({*range(width)} - {*labelling})
    first = [cells[place] for cells in body]
    if header:
        counts = _counts_up(first) and not numbering(table.columns)  # of u1 and u2, neither is an index
    else:
        may_be_short = len(sheet.words) == width - 1 and _is_numbering(first)
        counts = not labelling and (may_be_short or _counts_up(first) or first == _count(len(first)))
    if counts and table.values.shape[1] > 1:
        other = Table(table.values[:, 1:], doubt=_MAY_BE_INDEX, is_refused=True)
        return replace(table, others=(*table.others, other))
    return table


def _listed(comment: str) -> Labels:
    """The words of a comment, which is how np.savetxt writes a header."""
    text = re.sub(r"^[#%\s]*(.*:)?", "", comment).strip()
    between = r"[,;|\t]" if re.search(r"[,;|\t]", text) else r" +(?![ (\[])"
    return tuple(name.strip(" '\"") for name in re.split(between, text))


def _bare(text: str) -> Table | None:
    """Standard CSV with nothing but numbers, which NumPy reads several times faster."""
    with suppress(ValueError), warnings.catch_warnings(action="ignore"):
        values = np.loadtxt(lines := text.rstrip().splitlines(), delimiter=",", comments=None, ndmin=2)
        counts = any((np.diff(edge) == 1).all() for edge in (*values[:1], *values.T[:1]))
        if values.shape[1] > 2 and len(values) == len(lines) and np.isfinite(values).all() and not counts:
            return Table(values, flat=True, lines=range(1, len(lines) + 1))
    return None


def read_table(text: str, lay_out: Layout = lay_out_matrix) -> Table:
    """The first reading that uses every cell, with the others. Raises ValueError at none, or at two of one shape."""
    if bare := _bare(text):
        return bare
    written, tables, errors = dialects.numbered_lines(text), [], []
    for sheet in map(_with_top, dialects.sheets(written)):
        for dialect in dialects.one_column(sheet):
            try:
                tables.append(lay_out(dialect))
            except dialects.TwoValuesError as error:
                tables.append(Table(np.zeros((len(sheet.rows), 1)), doubt=str(error), is_refused=True))
            except ValueError as error:
                errors.append(error)
    if not tables:
        raise errors[0]
    at = next((number for number in sheet.rows if "," in written[number]), min(sheet.rows))
    doubt, (first, *rest) = _MAY_BE_ONE.format(at, sheet.lines[at].strip()[:40]), tables
    # One number fits every key, so no shape can speak for it.
    rest = [replace(one, doubt=doubt, is_refused=one.is_refused or one.values.size == 1) for one in rest]
    comments = () if first.columns else tuple(_listed(written[number]) for number in range(1, min(sheet.rows)))
    rest = [replace(one, comments=comments) for one in (*rest, *(other for one in tables for other in one.others))]
    return replace(first, comments=comments, others=tuple(rest)).settled(lambda M: M.shape == first.values.shape)
