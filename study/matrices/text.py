"""A table of numbers in text. The `csv` module splits the lines, NumPy converts the cells, and these rules do the rest.

1. Blank lines, empty margins, and comments after # or % do not count.
2. The separator is the first of `;`, `|` and tab that the last line holds. Without one it is the space, if that line
   ends in numbers with spaces between them, and otherwise the comma. Semicolons that only end lines do not count.
3. Lines of words above the numbers are titles, but the last is the header if it names every column, and is not a
   phrase with "matrix" or one word above a gap. pandas' column numbers are a header too, and so is a line that leaves
   out the column of row labels, as R writes it.
4. The first column labels the rows if it holds names or quoted numbers, or if the header leaves it out. Any column does
   whose heading says so, such as `index` or `state`. Every other cell must be a number.
5. A file has one decimal mark, and may have marks for thousands. If 1.500 fits both, it is refused between semicolons,
   and between tabs or in one column if other cells have no point. Elsewhere it is 1.5.
6. In a log, only dates and clock times label the rows, and a line of units below the header is part of the header.

Where the text has a second reading, the `Table` says so, and `Table.settled` lets the key's shape decide. Such are
lines like 0,5, a first column that counts like pandas' index, and a first row that counts like its column numbers.
"""

import csv
import re
import warnings
from contextlib import suppress
from itertools import dropwhile, pairwise

import numpy as np

from coseed.matrices.labels import Labels, Table, index_columns, label, numbering, shown
from coseed.numerics.arrays import Floats

_SPELLINGS = str.maketrans({"\u2212": "-", "\u2013": "-", "\u00a0": " ", "\u202f": " ", "\u200b": None, "\ufeff": None})
_ERROR = r"#N/A|#NV|#ERR(?:OR)?\b!?|#[A-Z/0]+[!?]|#+(?=[,;\t])"  # in a spreadsheet's cell
_COMMENT = re.compile(rf"^\s*(?!{_ERROR})[#%].*|(?<=\d)[\s,;]+(?!{_ERROR})[#%] *[^\W\d].*")
_VALUE = re.compile(rf"(?i)[+-]?([.,]?\d[\d.,' ]*([ed][+-]?\d+)?|nan|inf(inity)?)|n/?a|null|none|true|false|{_ERROR}")
_WITH_COMMA = re.compile(r"[+-]?\d+(,\d+)?([eE][+-]?\d+)?")
_MARGIN = ' \t,;|"\x1a'
_MAY_BE_INDEX = (
    "its first column may be data, or the numbers of its rows. Head it with `index`, save it with index=False, "
    "or write its numbers with decimal points."
)
_RAGGED = (
    "Give every row the same number, with 0 for an empty cell and points as decimal marks, and put a # before a note."
)
_MAY_BE_DECIMAL = " These lines may be one column with decimal commas."
STAMP = re.compile(
    r"\d+:\d\d|\d+([-/.])(\d\d?|[A-Za-z]+)\1\d+|\S+ (m?s|sec|min|hr?|days?)\b|(\d+ )?[A-Z][a-z]+ \d+,? \d*"
)
_FAILURE = re.compile(r"(?i)\W*(err(or)?[\W\d]*|bad|fault|fail(ed|ure)?|invalid|missing|timeout|overflow|no data)")
_SYMBOL = (
    r"[kMGhcdmuµμn]?(s|m|g|l|L|K|W|Wh|J|N|Nm|V|A|Pa|Hz|bar|rad|mol|[Oo]hm|Ω)|(°|[Dd]eg) ?[CFK]?|[CF%1-]"
    r"|(sec|second|min|minute|h|hr|hour|day)s?|mph|kph|rpm|RPM|psi|ppm|ft|lbf?|pu"
)
_UNIT = re.compile(rf"[\[(].*[\])]|(({_SYMBOL})(\^-?\d|[23²³])?([/*·](?=.)|$)){{1,4}}")
CUT = "Mend it, or cut the log there and give the parts as a list."
Lines = dict[int, str]  # by their numbers
Rows = dict[int, list[str]]  # the cells of each line


def _is_name(cell: str) -> bool:
    return bool(re.search(r"^\W*[^\W\d]|[^\W\d]{3}", cell)) and not _VALUE.fullmatch(cell)


def _is_words(cells: list[str]) -> bool:
    """Whether a line is a title or a header. "about 0.5" is neither, but a cell to be refused."""
    is_remark = re.fullmatch(r"\S+ [+-]?\d+[.,]\d+", "\t".join(cells))
    return any(map(_is_name, cells)) and not any(map(_VALUE.fullmatch, cells)) and not is_remark


def _count(length: int, start: int = 0) -> list[str]:
    return [*map(str, range(start, start + length))]


def _is_numbering(cells: list[str]) -> bool:
    """Whether the cells are the numbers from 0, or from 1, in any order."""
    return any(set(cells) == set(_count(len(cells), start)) for start in (0, 1))


def _counts_up(cells: list[str]) -> bool:
    return len(cells) > 2 and cells in (_count(len(cells)), _count(len(cells), 1))


def _has_floats(rows: list[list[str]]) -> bool:
    """Whether a column has a decimal mark in every cell, as pandas writes floats."""
    return any(not any(cell.lstrip("-").isdecimal() for cell in column) for column in zip(*rows, strict=True))


def numbered_lines(text: str) -> Lines:
    return dict(enumerate(text.translate(_SPELLINGS).splitlines(), 1))


def separator_of(line: str) -> str:
    line = re.sub(r",\s+", ", ", re.sub(r'"[^"]*"', "0", line)).strip()
    is_spaced = "," not in line or re.fullmatch(r"\S*[^\s,]( +[+-]?(\d+|\d*[.,]\d+)([eE][+-]?\d+)?)+", line)
    return next((mark for mark in (";|\t " if is_spaced else ";|\t") if mark in line), ",")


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


def _trimmed(cells: list[str], width: int = 1) -> list[str]:
    """The cells less the empty ones on the right, but at least `width` of them."""
    end = len(cells)
    while end > width and not cells[end - 1]:
        end -= 1
    return cells[:end]


def _first_row(rows: Rows) -> int:
    """The first line below the titles and the header. pandas' own header is numbers, with a corner left out."""
    numbers = list(dropwhile(lambda number: _is_words(rows[number]), rows))
    if not numbers:
        raise ValueError("it holds no numbers. Check that it is the right file.")
    top, below = _trimmed(rows[numbers[0]]), [rows[number] for number in numbers[1:]]
    is_short = "0" in top and _is_numbering(top) and all(len(_trimmed(cells)) == len(top) + 1 for cells in below)
    if below and (is_short or (0 in index_columns(top) and _is_numbering(top[1:]))):
        labels = [cells[0] for cells in below]
        if _is_numbering(labels) or all(map(_is_name, labels)):
            return numbers[1]
    return numbers[0]


def _log_top(rows: Rows, lines: Lines, above: Rows, start: int) -> tuple[Rows, int]:
    """The lines above a log's rows, with the units in the headings, and the line of its first row."""
    last = _trimmed(rows[max(rows)])

    def has_failed(cells: list[str]) -> bool:  # a row without one number looks like a header
        pairs = zip(cells, last, strict=False)
        return len(cells) == len(last) and all(
            _FAILURE.fullmatch(a) or (STAMP.match(a) and STAMP.match(b)) for a, b in pairs
        )

    if failed := [number for number, cells in above.items() if has_failed(cells)]:
        raise ValueError(f"line {failed[0]}: {above[failed[0]][-1]!r} is not a finite number. {CUT}")
    if above and len(above[at := max(above)]) != len(last):  # "Time, secs Speed, mph" heads a drive cycle
        named = re.findall(r"(\w[^,;\t]*), ([^\s,;]+)", lines[at])
        if len(named) == len(last) and all(_UNIT.fullmatch(unit) for _, unit in named):
            above[at] = [*map(", ".join, named)]
    for at, below in pairwise([*above, start][-3:]):
        names, units = above[at], _trimmed(rows[below], len(last))
        is_unit = [bool(_UNIT.fullmatch(unit) or not unit or re.match("(?i)[hy]{2}", unit)) for unit in units]
        if len(names) == len(units) == len(last) and all(is_unit) and {*units} - {"", "1"} and below < max(rows):
            joined = [
                f"{name} [{unit.strip('[]()')}]" if unit else name for name, unit in zip(names, units, strict=True)
            ]
            return {below: joined}, next(number for number in rows if number > below)
        is_header = re.search(r"(?i)\btime|\w(, | ?[(\[])", "\t".join(units))
        if (
            below == at + 1 < start
            and len(names) == len(units) == len(last) > 1
            and lines[at].split() != names
            and not is_header
        ):
            raise ValueError(
                f"lines {at} and {below} may both be the header. Put a # before a title, and units in brackets."
            )
    return above, start


def _one_column(rows: Rows, lines: Lines, is_headed: bool, separator: str) -> tuple[Rows, str, Floats | None]:
    """Lines like 0,5 may be one column. Returns the rows and, if they may be either, the doubt and that column."""
    whole = {number: [lines[number].strip()] for number in rows}
    pairs = {number: text for number, (text,) in whole.items() if "," in text}
    if not pairs or not all(_WITH_COMMA.fullmatch(text) for (text,) in whole.values()):
        return rows, "", None
    if any(re.search(r",0\d", text) for text in pairs.values()) or (is_headed and len(pairs) < len(rows)):
        return whole, "", None  # no CSV looks like this
    number, text = next(iter(pairs.items()))
    doubt = (
        f"line {number}: {text!r} may be two numbers, or one with a decimal comma. Write decimal points, "
        f"as in {text.replace(',', '.')} or {text}.0, or give each of two columns a heading."
    )
    with suppress(ValueError):
        return rows, doubt, numbers_in(whole, [0], separator)[:, None]
    return rows, doubt, None


def _rectangle(rows: Rows, least_width: int, remedy: str) -> Rows:
    """The rows, less the empty columns on the right. All must have one length."""
    rows, start = {number: _trimmed(cells, least_width) for number, cells in rows.items()}, min(rows)
    for number, cells in rows.items():
        if len(cells) != len(rows[start]):
            raise ValueError(
                f"line {number} has {len(cells)} entries, but line {start} has {len(rows[start])}. {remedy}"
            )
    return rows


def _header(above: Rows, lines: Lines, rows: Rows, separator: str) -> list[str]:
    """A heading for each column, or none if the last line `above` is a title. A list of words is never a title."""
    first, start, at = [cells[0] for cells in rows.values()], min(rows), max(above)
    lists = [n for n, cells in above.items() if separator != " " and len(cells) > 1 and " " not in "".join(cells)]
    header, width = above[at], len(rows[start])
    if at not in lists and "matrix" in " ".join(header).lower():  # "State matrix" heads no column `state`
        return []
    if len(header) == width - 1:
        is_no_title = at in lists or header[0].isdecimal() or (lines[at][0] == " " and lines[start][0] != " ")
        if _has_labels(first, lines, start) or _counts_up(first) or (is_no_title and all(map(str.isdecimal, first))):
            header = ["", *header]
    if (unused := at - (len(header) == width)) in lists and (unused == at or len(above[unused]) == width):
        raise ValueError(
            f"line {unused} names {shown(above[unused])}, but there are {width} columns, which take one line of "
            "headings. Name each column once, and put a # before any other line, such as one of units."
        )
    return header if len(header) == width else []


def _has_labels(first: list[str], lines: Lines, start: int) -> bool:
    """Whether the first column holds names, or numbers that are quoted where no other cell is, as R writes them."""
    is_quoted = (re.fullmatch(r'"\d+"[^"]+', line) for number, line in lines.items() if number >= start)
    return all(map(_is_name, first)) or all(is_quoted)


def _reading(cells: list[str], decimal: str, group: str) -> Floats:
    """The cells' values with this decimal mark and this mark for thousands. Those that have none are NaN."""
    number = re.compile(
        rf"[+-]?((\d+|[1-9]\d{{0,2}}([{group}' ]\d{{3}})+)([{decimal}]\d*)?|[{decimal}]\d+)([eEdD][+-]?\d+)?"
    )
    plain = str.maketrans(f"dD{decimal}", "ee.", f"{group}' ")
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
    values, other = sorted((_reading(cells, ".", ","), _reading(cells, ",", ".")), key=lambda one: np.isnan(one).sum())
    wrong = np.isnan(values) if np.isnan(other).any() else values != other
    if not wrong.any():
        return values
    place = int(wrong.argmax())
    line, column, cell = list(rows)[place // len(columns)], columns[place % len(columns)], cells[place][:40]
    if not np.isnan(values[place]):
        raise ValueError(
            f"line {line}: {cell!r} may have a decimal mark or a mark for thousands. Write it like 1.2340 or 1234."
        )
    cause = "is not a finite number" if np.isnan(other[place]) else "has another decimal mark than the rest"
    cause = f"{cell!r} {cause}" if cell else "the cell is empty"
    if remedy and len(rows) > 1 and np.isnan(values[place % len(columns) :: len(columns)]).all():
        remedy = "Remove a column that holds no measurements."
    raise ValueError(f"line {line}, column {column + 1}: {cause}. {remedy or 'Mend it, or put # before a note.'}")


def _may_be_index(rows: list[list[str]], header: list[str], is_below_words: bool) -> bool:
    """Whether a first column that nothing marks as labels may still number the rows."""
    first = [cells[0] for cells in rows]
    if header:
        return _counts_up(first) and not numbering(header)  # of u1 and u2, neither is an index
    return first == _count(len(rows)) or _counts_up(first) or (is_below_words and _is_numbering(first))


def _listed(comment: str) -> Labels:
    """The words of a comment, which is how np.savetxt writes a header."""
    text = re.sub(r"^[#%\s]*(.*:)?", "", comment).strip()
    between = r"[,;|\t]" if re.search(r"[,;|\t]", text) else r" +(?![ (\[])"
    return tuple(name.strip(" '\"") for name in re.split(between, text))


def read_table(text: str, is_log: bool = False) -> Table:
    """The table that the text holds. Raises ValueError, with the line and the cause, if it holds no single one."""
    with suppress(ValueError), warnings.catch_warnings(action="ignore"):  # several times faster, for bare numbers
        values = np.loadtxt(text.splitlines(), delimiter=",", comments=None, ndmin=2)
        counts = any((np.diff(edge) == 1).all() for edge in (*values[:1], *values.T[:1]))
        skips = len(values) < len(text.rstrip().splitlines())
        if values.shape[1] > 2 and np.isfinite(values).all() and not counts and not (is_log and skips):
            return Table(values, flat=True, lines=range(1, len(values) + 1))
    written = numbered_lines(text)
    lines = {n: _COMMENT.sub("", line) if "#" in line or "%" in line else line for n, line in written.items()}
    # pandas writes "" for a gap in a single column, which is no blank line.
    lines = {n: line for n, line in lines.items() if line.strip().strip(_MARGIN) not in ("", "sep=") or line == '""'}
    separator = mark = separator_of(next(reversed(lines.values()), ""))
    if separator == ";" and not any(re.search(r"[^\s;]\s*;+\s*[^\s;]|^\s*;", line) for line in lines.values()):
        lines = {n: line.rstrip("; \t") for n, line in lines.items()}  # a margin, or the end of a row in MATLAB
        separator = separator_of(next(reversed(lines.values())))
    rows = split_cells(lines, separator)
    start = _first_row(rows)
    above = {number: _trimmed(cells) for number, cells in rows.items() if number < start}
    if is_log:
        above, start = _log_top(rows, lines, above, start)
    words = above[at] if (at := max(above, default=0)) and (len(above[at]) > 1 or at == start - 1) else []
    rows, doubt, column = {number: cells for number, cells in rows.items() if number >= start}, "", None
    if len(words) < 2:
        rows, doubt, column = _one_column(rows, lines, bool(words), mark)
    rows = _rectangle(rows, len(words) or 1, CUT if is_log else _RAGGED + _MAY_BE_DECIMAL * bool(doubt))
    body, first, width = list(rows.values()), [cells[0] for cells in rows.values()], len(rows[start])
    header = _header(above, lines, rows, separator) if words and not doubt else []

    labelling = sorted({*index_columns(header), *[0] * _has_labels(first, lines, start)})[: width - 1]
    labels = tuple(label(cells[labelling[-1]]) for cells in body) if labelling else ()
    if is_log:
        labelling = [place for place in range(width) if STAMP.match(body[0][place]) or STAMP.match(body[-1][place])]
        labels = tuple(" ".join(cells[place] for place in labelling) for cells in body if labelling)
    blank = [place for place, name in enumerate(header) if is_log and not (name or any(row[place] for row in body))]
    kept = [place for place in range(width) if place not in (*labelling, *blank)]
    names, data = [header[place] for place in kept if header], [[cells[place] for place in kept] for cells in body]
    if len(kept) > 1 and (header or not labelling) and _may_be_index(data, names, len(words) == width - 1):
        doubt, column = doubt or _MAY_BE_INDEX, None
    is_unheaded = not header or width == 1 or separator == " "  # where a title looks like a header
    return Table(
        numbers_in(rows, kept, mark, CUT * is_log).reshape(len(rows), -1),
        labels,
        tuple(names),
        header[labelling[-1]] if header and labelling else "",
        flat=True,
        comments=() if header else tuple(_listed(written[number]) for number in range(1, start)),
        may_have_header=is_unheaded and body[0] == _count(width) and _has_floats(body[1:]),
        doubt=doubt,
        column=column,
        lines=list(rows),
    )
