"""The report's table of system 1's peaks and saturation, entry by entry."""

from collections.abc import Iterator

from coseed.analysis.results import ArmResult, Results, tables_of
from coseed.analysis.text_tables import MOST_LISTED
from coseed.formatting import INFINITY, UNKNOWN, Cell, Row, number, printable
from coseed.lq.names import names_of

_EXPLANATION = (
    "The largest size of each of system 1's states and applied inputs in any replica, and the share of the steps that "
    "each input spent at a limit."
)


def _entries(arm: ArmResult) -> Iterator[tuple[str, str, float | None, float | None]]:
    summary, (states, inputs) = arm.summary, names_of(arm)
    for name, peak in zip(states, summary.peak_x1, strict=True):
        yield "state", name, peak, None
    for name, peak, share in zip(inputs, summary.peak_u1, summary.saturation_u1 or [None] * len(inputs), strict=True):
        yield "input", name, peak, share


def peak_tables(results: Results) -> list[tuple[str, str, list[Row]]]:
    """The table with its heading and explanation, unless the run recorded no peaks."""
    tables, rows = tables_of(results), list[Row]()
    arms = [arm for arm in results if arm.summary.peak_x1 is not None]
    has_limits = any(arm.summary.saturation_u1 for arm in arms)
    for arm in arms[:MOST_LISTED]:
        for kind, name, peak, share in _entries(arm):
            size = Cell(number(peak, INFINITY if arm.summary.diverged else UNKNOWN))
            rows.append({"arm": tables.name(arm.summary), "entry": Cell(printable(name), kind), "peak": size})
            if has_limits:
                rows[-1]["saturated"] = Cell(UNKNOWN if share is None else f"{number(100 * share)}%")
    rest = f" These are the first {MOST_LISTED} arms, and summary.csv has all." * (len(arms) > MOST_LISTED)
    return [("Peaks", _EXPLANATION + rest, rows)] * bool(rows)
