"""Numbers and names as people read them, in a terminal, a page or a figure."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

INFINITY, UNKNOWN = "∞", "-"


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


def settings(sweep: Mapping[str, Any]) -> list[str]:
    """Swept values in short. A word speaks for itself, and a number needs its key."""
    pairs = zip(short_keys(list(sweep)), sweep.values(), strict=True)
    return [
        value if isinstance(value, str) and value[:1].isalpha() else f"{key}={short_value(value)}"
        for key, value in pairs
    ]


def short_value(value: Any) -> str:
    """A number that was typed keeps all its digits, and one that was computed keeps six."""
    if not isinstance(value, float):
        return str(value)
    return next((text for digits in range(6, 13) if float(text := f"{value:.{digits}g}") == value), f"{value:.6g}")
