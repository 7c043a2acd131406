"""A log in text. Only dates and clock times label its rows, and a line of units is part of its header."""

import re
from dataclasses import replace
from itertools import pairwise

from coseed.matrices.dialects import NUMBER, Sheet, trimmed
from coseed.matrices.labels import Table
from coseed.matrices.text import header_of, numbers_under, rectangle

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


def _with_units(sheet: Sheet) -> Sheet:
    """The sheet with the units in its headings."""
    above, start, last = dict(sheet.above), min(sheet.rows), trimmed(sheet.rows[max(sheet.rows)])

    def has_failed(cells: list[str]) -> bool:  # a row without one number looks like a header
        pairs = zip(cells, last, strict=False)
        return len(cells) == len(last) and all(
            _FAILURE.fullmatch(a) or (STAMP.match(a) and STAMP.match(b)) for a, b in pairs
        )

    if failed := [number for number, cells in above.items() if has_failed(cells)]:
        raise ValueError(f"line {failed[0]}: {above[failed[0]][-1]!r} is not a finite number. {CUT}")
    if above and len(above[at := max(above)]) != len(last):  # "Time, secs Speed, mph" heads a drive cycle
        named = re.findall(r"(\w[^,;\t]*), ([^\s,;]+)", sheet.lines[at])
        if len(named) == len(last) and all(_UNIT.fullmatch(unit) for _, unit in named):
            above[at] = [*map(", ".join, named)]
    for at, below in pairwise([*above, start][-3:]):
        names, units = above[at], trimmed(sheet.rows.get(below) or above[below], len(last))
        units += [""] * (len(last) - len(units)) * (below < start)
        if not len(names) == len(units) == len(last) or all(NUMBER.fullmatch(unit or "0") for unit in units):
            continue
        rows = {number: cells for number, cells in sheet.rows.items() if number > below}
        if rows and all(_UNIT.fullmatch(unit) or not unit or re.match("(?i)[hy]{2}", unit) for unit in units):
            pairs = zip(names, units, strict=True)
            joined = [f"{name} [{unit.strip('[]()')}]" if unit else name for name, unit in pairs]
            return sheet._replace(above={below: joined}, rows=rows)
        is_header = re.search(r"(?i)\btime|\w(, | ?[(\[])", "\t".join(units))
        if below == at + 1 < start and len(last) > 1 and sheet.lines[at].split() != names and not is_header:
            raise ValueError(
                f"lines {at} and {below} may both be the header. Put a # before a title, and units in brackets."
            )
    return sheet._replace(above=above)


def lay_out_log(sheet: Sheet) -> Table:
    sheet = rectangle(_with_units(sheet), CUT)
    header, body = header_of(sheet), list(sheet.rows.values())
    clocks = [place for place, ends in enumerate(zip(body[0], body[-1], strict=True)) if any(map(STAMP.match, ends))]
    blank = [place for place, name in enumerate(header) if not (name or any(cells[place] for cells in body))]
    stamps = tuple(" ".join(cells[place] for place in clocks) for cells in body if clocks)
    table = numbers_under(header, sheet, clocks + blank, CUT)
    # No shape says whether a first row of 0, 1, ... is data. It may begin a clock, and in a narrow log be chance.
    for other in table.others:
        is_wide, first = len(body[0]) > 2, other.values[:2, 0]
        if not first[-1] == 2 * first[0] > 0 and (is_wide or not other.is_refused):
            table = replace(other, is_refused=other.is_refused or not is_wide)
    return replace(table, rows=stamps, others=())
