"""Numbers and names as people read them, in a terminal, a page or a figure."""

import math
from collections.abc import Mapping, Sequence
from html import escape
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

INFINITY, UNKNOWN = "∞", "-"
Swept = str | int | float  # a swept value as it is shown


class Cell(NamedTuple):
    """An entry of a text table. The detail is shown small, under the value."""

    value: str
    detail: str = ""


Row = dict[str, Cell]  # by heading


def filled(rows: Sequence[Row]) -> list[Row]:
    """The rows with the same headings, each in its place. What a row lacks is unknown."""
    headings: list[str] = []
    for row in rows:
        place = 0
        for heading in row:
            if heading not in headings:
                headings.insert(place, heading)
            place = headings.index(heading) + 1
    return [{heading: row.get(heading, Cell(UNKNOWN)) for heading in headings} for row in rows]


def number(value: float | None, missing: str = INFINITY) -> str:
    """About three significant digits. A summary holds None for an infinity, and for what is not known."""
    if value is None or math.isnan(value):
        return missing
    if math.isinf(value):
        return INFINITY if value > 0 else f"-{INFINITY}"
    if 99.95 <= abs(value) < 99_999.5:
        return f"{value:,.0f}"
    digits, _, power = f"{value + 0.0:.3g}".partition("e")
    return f"{digits}e{int(power)}" if power else digits


def interval(ends: Sequence[float | None] | None) -> str:
    return "" if ends is None else f"[{number(ends[0])}, {number(ends[1])}]"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def printable(text: str) -> str:
    """The text with control characters spelt out, so that it cannot steer a terminal or break a line."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def short_keys(keys: Sequence[str]) -> list[str]:
    """The last part of each dotted key, unless two would then read the same."""
    lasts = [key.rpartition(".")[2] for key in keys]
    return [last if lasts.count(last) == 1 else key for key, last in zip(keys, lasts, strict=True)]


def settings(sweep: Mapping[str, Swept]) -> list[str]:
    """Swept values in short. A word speaks for itself, and a number needs its key."""
    pairs = zip(short_keys(list(sweep)), sweep.values(), strict=True)
    return [
        value if isinstance(value, str) and value[:1].isalpha() else f"{key}={short_value(value)}"
        for key, value in pairs
    ]


def short_value(value: Swept) -> str:
    """A number that was typed keeps all its digits, and one that was computed keeps six."""
    if not isinstance(value, float):
        return str(value)
    return next((text for digits in range(6, 13) if float(text := f"{value:.{digits}g}") == value), f"{value:.6g}")


def arm_label(name: str, variant: str, sweep: Mapping[str, Swept]) -> str:
    """An arm's name in short. A study without `[arms]` leaves the variant out of its names, and so does this."""
    shown = [variant] if name.startswith(f"{variant} ") or not sweep else []
    return printable(" ".join(shown + settings(sweep)))


def matrix_text(values: ArrayLike) -> str:
    return np.array2string(np.array(values), precision=6, suppress_small=True, threshold=200, max_line_width=110)


def html_text(text: str) -> str:
    return escape(printable(text))


def html_table(title: str, rows: Sequence[Row], most: int) -> str:
    """The first rows of a text table, under its title."""

    def cell(value: str, detail: str) -> str:
        return f"<td>{html_text(value)}<br><small>{html_text(detail)}</small></td>"

    head = "".join(f"<th>{html_text(heading)}</th>" for heading in rows[0])
    body = "".join(f"<tr>{''.join(cell(*each) for each in row.values())}</tr>" for row in rows[:most])
    rest = f"<p>and {counted(len(rows) - most, 'more row')}</p>" * (len(rows) > most)
    return f"<p><b>{html_text(title)}</b></p><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>{rest}"
