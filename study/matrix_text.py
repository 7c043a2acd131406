"""A table of numbers in text, as spreadsheets, MATLAB, pandas, R and people write it."""

import csv
import re
import warnings
from contextlib import suppress

import numpy as np

from coseed.labels import Table, index_columns, label, numbering, shown
from coseed.runtime.arrays import Floats

_SPELLINGS = str.maketrans({"\u2212": "-", "\u2013": "-", "\u00a0": " ", "\u202f": " ", "\u200b": None, "\ufeff": None})
_MISSING = re.compile(r"[+-]?(nan|inf(inity)?)|n/?a|null|none|true|false|#[A-Z/0]+[!?]?|#+", re.IGNORECASE)
_COMMENT = re.compile(r"%|//|```|#(?!N/A|[A-Z/0]+[!?]|#*[,;\t])|sep=.$")
_END_COMMENT = re.compile(r"(?<=\d)[\s,;]+(%|#(?!N/A|[A-Z/0]+[!?])) *[^\W\d].*")
_NUMBER = re.compile(r"[+-]?(?=[.,]?\d)[\d.,' ]*([eEdD][+-]?\d+)?")
_WORD = re.compile(r"^\W*[^\W\d]|[^\W\d]{3}")
Row = tuple[int, list[str]]  # a line's number, and its cells


def _is_name(cell: str) -> bool:
    return bool(_WORD.search(cell)) and not _MISSING.fullmatch(cell)


def _is_label(cell: str) -> bool:
    return cell.isdecimal() or _is_name(cell)


def _is_caption(cells: list[str]) -> bool:
    """A title, a header or a note. "about 0.5" is none, but a cell to be refused."""
    if len(cells) == 1 and re.fullmatch(r"\S+ [+-]?\d+[.,]\d+", cells[0]):
        return False
    return any(map(_is_name, cells)) and not any(_NUMBER.fullmatch(c) or _MISSING.fullmatch(c) for c in cells)


def _delimiter(lines: list[str]) -> str:
    """From a line of data, since a title may hold anything. A comma comes last, since it may be a decimal mark."""
    unquoted = (re.sub(r'"[^"]*"', "0", line[:1_000]).strip() for line in reversed(lines[1:][-20:] or lines))
    sample = max(
        unquoted, key=lambda line: len(re.findall(r"(?:^|[\s,;|])[+-]?\.?\d", line)) - len(_WORD.findall(line))
    )
    sample = re.sub(r",\s+", ", ", sample)
    with suppress(csv.Error):
        return csv.Sniffer().sniff(sample, ";\t|").delimiter
    return " " if " " in sample and not re.search(r", | ,|,\S*,|,\S*\.|\.\S*,|\D,|,\D", sample) else ","


def _split(text: list[str]) -> tuple[list[Row], str]:
    lines = {
        n: _END_COMMENT.sub("", line) if "#" in line or "%" in line else line
        for n, line in enumerate(text, 1)
        if line.strip(' \t,;|"\x1a') and not _COMMENT.match(line.lstrip())
    }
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


def _counts(cells: list[str]) -> bool:
    """Whether the cells are the numbers from 0, or from 1, in any order."""
    return any(set(cells) == set(map(str, range(start, start + len(cells)))) for start in (0, 1))


def _without_captions(rows: list[Row]) -> tuple[list[Row], list[Row]]:
    """The titles and the header, and the rows below them."""
    first = next((index for index, (_, cells) in enumerate(rows) if not _is_caption(cells)), None)
    if first is None:
        number, cells = rows[-1]
        raise ValueError(f"it holds no numbers: line {number} starts with {cells[0][:40]!r}. Check the file.")
    top, below = rows[first][1], [cells for _, cells in rows[first + 1 :]]
    labels = [cells[0] for cells in below]
    if below and (_counts(labels) or all(map(_is_name, labels))):  # pandas' default header is numbers
        has_corner = 0 in index_columns(top) and _counts(top[1:])
        first += has_corner or (_counts(top) and "0" in top and all(len(cells) == len(top) + 1 for cells in below))
    return rows[:first], rows[first:]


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


def _header(captions: list[Row], rows: list[Row], delimiter: str) -> tuple[list[str], bool]:
    """The last caption, unless it is a title, and whether it is surely none. Its first name may be missing."""
    width, (number, header) = len(rows[0][1]), captions[-1] if captions else (0, [])
    lists = {n: cells for n, cells in captions if delimiter != " " and len(cells) > 1 and " " not in "".join(cells)}
    fits = width - len(header) in (0, 1)
    if len(lists.get(number - 1, ())) == len(header) == width:
        raise ValueError(f"lines {number - 1} and {number} may both be its header. Put a # before the one that is not.")
    if number in lists and not (fits and (len(header) == width or all(map(_is_label, (c[0] for _, c in rows))))):
        raise ValueError(f"line {number} names {shown(header)}, but there are {width} columns. Name each one.")
    is_title = "matrix" in " ".join(header).lower() or (len(header) < width and number < rows[0][0] - 1)
    if not fits or (is_title and number not in lists):
        return [], False
    return header, number in lists or all(re.fullmatch(r"[Vux]?\d+", name) for name in header)


def _label_columns(header: list[str], rows: list[Row], sure: bool, quoted: bool) -> tuple[list[str], list[int], bool]:
    """The header in full, the columns that label the rows, and whether the next column may only number them."""

    def counts_up(column: int) -> bool:
        cells = [cells[column] for _, cells in rows]
        return len(cells) > 2 and _counts(cells) and cells == sorted(cells, key=int)

    width, first = len(rows[0][1]), [cells[0] for _, cells in rows]
    labelled, doubtful = width > 1 and (quoted or all(map(_is_name, first))), False
    if header and len(header) < width:  # from R or pandas, or else a title
        labelled |= (sure and all(map(_is_label, first))) or counts_up(0)
        header, doubtful = ["", *header] * labelled, not labelled and _counts(first)
    columns = sorted({*index_columns(header), *[0] * labelled})[: width - 1]
    names = header[len(columns) :]
    return header, columns, doubtful or (len(names) > 1 and not numbering(names) and counts_up(len(columns)))


def _body(padded: list[Row], delimiter: str, text: list[str]) -> tuple[list[Row], list[Row], bool]:
    """The captions, the rows below them, and whether each row's number is in quotes, as R writes it."""
    margin = min(next((index for index, cell in enumerate(cells) if cell), 0) for _, cells in padded)
    captions, rows = _without_captions([(number, _trimmed(cells[margin:]) or [""]) for number, cells in padded])
    header = captions[-1][1] if captions and (len(captions[-1][1]) > 1 or captions[-1][0] == rows[0][0] - 1) else []
    quoted = all(re.fullmatch(r'"\d+"[^"]+', text[number - 1]) for number, _ in rows)
    if max(len(cells) for _, cells in rows) < len(header) <= len(dict(padded)[rows[0][0]]) - margin:
        raise ValueError(f"the column {header[-1][:40]!r} is empty. Fill it in, or remove it.")
    if delimiter == "," and not quoted and _is_decimal_column(header, rows):
        rows = [(number, [",".join(cells)]) for number, cells in rows]
    if delimiter == ";" and all(len(cells) == 1 and re.fullmatch(r"-?\d+,-?\d+", cells[0]) for _, cells in rows):
        raise ValueError(
            f"line {rows[0][0]}: '{rows[0][1][0]};' may be a row as in MATLAB, or one number with a decimal comma. "
            "Remove the semicolons, and write decimal points."
        )
    first, width = rows[0][0], len(rows[0][1])
    for number, cells in rows:
        if len(cells) != width:
            commas = " If the commas are decimal marks, write points." if delimiter == "," and width <= 2 else ""
            raise ValueError(
                f"line {number} has {len(cells)} entries, but line {first} has {width}. "
                f"Give every row the same number, with 0 for an empty cell, and put a # before a note.{commas}"
            )
    return captions, rows, quoted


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


def _numbers(rows: list[Row], delimiter: str, columns: list[int]) -> Floats:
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
        raise ValueError(f"line {number}, column {columns[column] + 1}: {cause}. Write a number, or # before a note.")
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
        return Table(values, flat=True)
    lines = text.translate(_SPELLINGS).splitlines()
    rows, delimiter = _split(lines)
    captions, rows, quoted = _body(rows, delimiter, lines)
    header, sure = _header(captions, rows, delimiter)
    sure |= bool(header) and lines[captions[-1][0] - 1][0] == " " != lines[rows[0][0] - 1][0]  # a blank corner
    header, labelling, doubtful = _label_columns(header, rows, sure, quoted)
    kept = [place for place in range(len(rows[0][1])) if place not in labelling]
    labels = tuple(label(cells[labelling[-1]]) for _, cells in rows) if labelling else ()
    rows = [(number, [cells[place] for place in kept]) for number, cells in rows] if labelling else rows
    (start, first), *rest = rows
    counts = not (header or labels) and bool(rest) and first == list(map(str, range(len(first))))
    return Table(
        _numbers(rows, delimiter, kept),
        labels,
        tuple(header[place] for place in kept if header),
        header[labelling[-1]] if header and labelling else "",
        flat=True,
        comment=lines[start - 2] if start > 1 and not header else "",
        may_have_header=counts and not any(cell.lstrip("-").isdecimal() for _, cells in rest for cell in cells),
        may_have_index=doubtful,
    )
