"""A log: a table with a row for each step, in which no step may be missing.

A column of dates or clock times, a column whose heading says that it holds the time or counts the steps, and a
DataFrame's index are its clocks. They serve to find gaps. Every other column is data.
"""

import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from coseed.config.context import Context
from coseed.matrices.files import read_file
from coseed.matrices.labels import Labels, Table, is_frame, label
from coseed.matrices.log_text import CUT, STAMP, lay_out_log
from coseed.matrices.values import is_file, matrix_of
from coseed.numerics.arrays import Floats

if TYPE_CHECKING:
    from pandas import DataFrame, Index, Series

_INDEX = re.compile(r"index|idx|rows?|nr|no|level 0|unnamed 0[ \d]*|")
_COUNT = re.compile(rf"(time ?)?steps?|samples?|{_INDEX.pattern}")
_SECONDS = {
    "ns|nanoseconds?": 1e-9,
    "[uμ]s(ec)?|micros(econds?)?": 1e-6,
    "ms(ecs?)?|millis(econds?)?": 1e-3,
    "s|sec(ond)?s?": 1.0,
    "min(ute)?s?": 60.0,
    "h|h(ou)?rs?": 3600.0,
    "d|days?": 86400.0,
}
_UNIT = "|".join(_SECONDS)
_TIME = re.compile(
    rf"(time|date)( ?(stamp|time))?( \w+|( in )?({_UNIT}))?|elapsed( time)?( \w+)?|tout"
    r"|(milli|micro)s(econds)?|(sec|second|minute|hour|hr|day)s?"
)
_CLOCK_TIME = re.compile(r"(\d+):(\d\d)(?::(\d\d(?:[.,]\d+)?))?")
_DURATION = re.compile(r"([\d.e+-]+) (m?s|sec|min|h|hr|day)s?\b,? ?(.*)")
_JITTER = 0.5  # of a step
_SAME_RATE = 0.02
_DAY = 86400.0
_MIDNIGHT = datetime(2000, 1, 1)


class Clock(NamedTuple):
    """`shown` has each time as the user wrote it. A count or an index must rise by 1, and an unnamed clock may be
    a count or a time. `unit` is in seconds, if the log says it."""

    times: Floats
    shown: Sequence[object]
    kind: Literal["time", "count", "index", "unnamed"] = "time"
    unit: float | None = 1.0


class Period(NamedTuple):
    """The length of the study's step, in seconds and in the model's own unit of time."""

    seconds: float
    own: float


@dataclass(frozen=True, eq=False)
class Log:
    """`lines` has each row's line in a text file. `columns` is empty if there is no header."""

    values: Floats
    columns: Labels = ()
    lines: Sequence[int] = ()
    clocks: tuple[Clock, ...] = ()

    def place(self, row: int) -> str:
        return f"line {self.lines[row]}" if self.lines else f"row {row + 1}"

    def cell(self, row: int, column: int) -> str:
        name = repr(self.columns[column]) if self.columns else column + 1
        return f"{self.place(row)}, column {name}: {self.values[row, column]:g}"

    def taken(self, columns: Sequence[int]) -> "Log":
        headings = tuple(self.columns[place] for place in columns if self.columns)
        return replace(self, values=self.values[:, list(columns)], columns=headings)

    def with_clocks(self, places: Sequence[int]) -> "Log":
        """The log with these columns taken for clocks."""
        clocks = [_numeric(self.values[:, place], self.columns[place] if self.columns else "t") for place in places]
        kept = [place for place in range(self.values.shape[1]) if place not in places]
        return replace(self.taken(kept), clocks=(*self.clocks, *clocks))


def stem(name: str) -> str:
    """A heading's words in lower case, without a unit such as the last word of "Room, °C" or "room (K)"."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"\s*(,|[(\[](?!\d+[)\]])).*", "", name))).casefold()


def is_clock(heading: str) -> bool:
    """A capital T is a temperature as often as not."""
    is_t = heading.startswith("t") and re.fullmatch(rf"t( ({_UNIT}))?", stem(heading))
    return bool(is_t or _COUNT.fullmatch(stem(heading)) or _TIME.fullmatch(stem(heading)))


def _unit(heading: str) -> float | None:
    """The seconds in the unit that ends a heading such as "time [s]", "t_ms" or "hour"."""
    word = re.sub(r"^time(stamp)?", "", ["", *re.findall(r"[^\W_]+", heading.casefold())][-1])
    return next((seconds for names, seconds in _SECONDS.items() if re.fullmatch(names, word)), None)


def _past_midnight(clock: Clock) -> Clock:
    """Times of day start again from 0."""
    if not clock.unit or not np.ptp(clock.times) * clock.unit < _DAY:
        return clock
    days = np.cumsum(np.diff(clock.times, prepend=clock.times[0]) * clock.unit < -_DAY / 2)
    return clock._replace(times=clock.times + days * _DAY / clock.unit)


def _numeric(times: Floats, heading: str) -> Clock:
    words, unit = stem(heading), _unit(heading)
    if _COUNT.fullmatch(words) and not unit:
        return Clock(times, times.tolist(), "index" if _INDEX.fullmatch(words) else "count", None)
    return _past_midnight(Clock(times, times.tolist(), "time" if unit or _TIME.fullmatch(words) else "unnamed", unit))


def _seconds(stamp: str, day_first: bool) -> float:
    """Of a date or a clock time, or of a duration as MATLAB and pandas write it. NaN for anything else."""
    from dateutil.parser import parse

    with suppress(ValueError, OverflowError):
        if time := _CLOCK_TIME.fullmatch(stamp):  # whose hours may pass 23
            return 3600.0 * int(time[1]) + 60 * int(time[2]) + float((time[3] or "0").replace(",", "."))
        if duration := _DURATION.fullmatch(stamp):
            return float(duration[1]) * (_unit(duration[2]) or 0) + _seconds(duration[3] or "0:00", day_first)
        moment = parse(stamp, default=_MIDNIGHT, dayfirst=day_first)
        return float((moment.replace(tzinfo=moment.tzinfo or UTC) - _MIDNIGHT.replace(tzinfo=UTC)).total_seconds())
    return np.nan


def _irregular(clock: Clock) -> tuple[float, Sequence[int]]:
    """The usual interval, and the rows that do not follow the one before by about that."""
    intervals = np.diff(clock.times)
    rising = np.sort(intervals[intervals > 0])
    usual = 1.0 if clock.kind in ("count", "index") or not len(rising) else float(rising[(len(rising) - 1) // 2])
    return usual, (1 + np.flatnonzero(~(abs(intervals - usual) < _JITTER * usual))).tolist()


def _stamped(stamps: Sequence[str]) -> Clock:
    """01/02 is read in the way that leaves fewer gaps, since nothing else depends on it."""
    with warnings.catch_warnings(action="ignore"):  # of a time zone that is known only by name
        first = _past_midnight(Clock(np.array([_seconds(stamp, False) for stamp in stamps]), stamps))
        if not _irregular(first)[1]:
            return first
        second = Clock(np.array([_seconds(stamp, True) for stamp in stamps]), stamps)
    return min(first, second, key=lambda clock: len(_irregular(clock)[1]))


def _clock_of(column: "Index | Series") -> Clock | None:
    """That of a column of dates, times or durations."""
    cells = column.array
    if column.dtype.kind in "mM":
        return Clock(np.asarray((cells - cells[0]).total_seconds(), float), cells)
    return _stamped([*map(str, cells)]) if column.dtype.kind == "O" and STAMP.match(str(cells[0])) else None


def _of_frame(value: "DataFrame | Series") -> Log:
    from pandas import to_numeric

    frame = value.to_frame() if value.ndim == 1 else value
    if frame.index.nlevels > 1 or not frame.size:
        raise ValueError("it is empty, or its rows have a MultiIndex. Give each run as a log of its own, in a list.")
    columns, index = [frame.iloc[:, place] for place in range(frame.shape[1])], frame.index
    clocks = [*map(_clock_of, columns), _clock_of(index)]
    if index.dtype.kind in "iuf":
        clocks[-1] = _numeric(np.asarray(index, float), str(index.name or "t" * (index.dtype.kind == "f")))
    data = [column for column, clock in zip(columns, clocks, strict=False) if clock is None]
    values = np.array([to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan) for column in data])
    names = tuple(label(column.name) for column in data)
    return Log(values.T.reshape(len(frame), -1), names, (), tuple(filter(None, clocks)))


def _of_table(table: Table) -> Log:
    """A comment above the numbers, as np.savetxt writes it, is a header if it has a word for each column."""
    if not table.flat:
        return _of_array(table.values)
    comments = [words for words in table.comments if len(words) == table.values.shape[1]]
    clocks = (_stamped(table.rows),) if table.rows else ()
    return Log(table.values, table.columns or (comments or [()])[-1], table.lines, clocks)


def _of_array(value: object) -> Log:
    try:
        values = np.asarray(np.ma.filled(np.ma.asarray(value).astype(float, casting="same_kind"), np.nan))
    except (TypeError, ValueError):
        raise ValueError("it is not a table of real numbers. Give each step a row of the same length.") from None
    if values.ndim > 2 or values.size < 1:
        raise ValueError(f"it has the shape {values.shape}. Give each step a row, and several logs as a list.")
    return Log(values.reshape(len(np.atleast_1d(values)), -1))


def _in_width(table: Table, width: int) -> Table:
    """The reading that has `width` columns of data, and perhaps a time before them."""
    if not table.others:
        return table
    return table.settled(lambda M: M.shape[1] == width or (M.shape[1] == width + 1 and all(np.diff(M[:, 0]) > 0)))


def read_log(value: object, width: int, context: Context, key: str = "") -> Log:
    """The log in a file, a DataFrame or an array, which should have `width` columns of data. Raises ValueError."""
    if is_frame(value):
        return context.once_for_objects(_of_frame, value)
    if not is_file(value) or value in context.stored:
        return context.once_for_objects(_of_array, matrix_of(value, context) if is_file(value) else value)
    try:
        table = context.once(read_file, str(value), context.folder, key, lay_out_log)
    except ValueError as error:
        raise ValueError(str(error).removeprefix(f"{value}: ")) from None
    return context.once(_of_table, context.once(_in_width, table, width))


def _shown(time: object) -> str:
    return f"{time:.12g}" if isinstance(time, float) else str(time)


def _check_order(log: Log, clock: Clock) -> None:
    usual, rows = _irregular(clock)
    if not rows:
        return
    if len(lost := np.flatnonzero(np.isnan(clock.times))):
        raise ValueError(f"{log.place(lost[0])}: {_shown(clock.shown[lost[0]])!r} is not a time. {CUT}")
    name = "count" if clock.kind in ("count", "index") else "time"
    falls = np.flatnonzero(np.diff(clock.times) < 0) + 1
    is_reversed = len(falls) > len(clock.times) / 2
    row = falls[0] if is_reversed else rows[0]
    move = f"{log.place(row)}: the {name} goes from {_shown(clock.shown[row - 1])} to {_shown(clock.shown[row])}"
    if is_reversed:
        raise ValueError(f"{move}, so the newest row comes first. Sort the rows from the oldest to the newest.")
    cause = "rows are missing" if clock.times[row] - clock.times[row - 1] > usual else "a row is repeated or misplaced"
    raise ValueError(f"{move}, but a step is {_length(usual, clock)}, so {cause}. {CUT}")


def _length(interval: float, clock: Clock) -> str:
    return f"{interval * clock.unit:g} s" if clock.unit else f"{interval:g}"


def _check_rate(clock: Clock, period: Period) -> None:
    """A time without a unit may be in seconds or in the model's unit. Any other unit would be a guess."""
    interval = (clock.times[-1] - clock.times[0]) / (len(clock.times) - 1)
    ratios = [interval * clock.unit / period.seconds] if clock.unit else [interval / step for step in period]
    if (clock.kind != "time" and interval == 1) or any(abs(ratio - 1) < _SAME_RATE for ratio in ratios):
        return
    remedy = "If its time has another unit, head it like `time [ms]`, or `step` if it only counts the rows."
    raise ValueError(
        f"its rows are {_length(interval, clock)} apart, but a step of the study takes {period.seconds:g} s. Give it "
        "a row for each step, or change the sample time. "
        + ("If the sample time is not in seconds, give step_seconds." if clock.unit else remedy)
    )


def check_steps(log: Log, period: Period | None) -> None:
    """Raises ValueError unless each row follows the one before by a step, of `period` if that is known."""
    spacing = np.diff(log.lines)
    is_double = len(spacing) > 2 and spacing.min() == 2  # as Python's csv module may write on Windows
    if len(skips := np.flatnonzero(spacing > 1 + is_double)):
        raise ValueError(
            f"line {log.lines[skips[0]] + 1 + is_double} holds no data, so a row may be missing there. {CUT}"
        )
    clocks = [clock for clock in log.clocks if clock.kind != "index"] or log.clocks  # sorting leaves an index behind
    for clock in clocks:
        _check_order(log, clock)
        if period and len(clock.times) > 1:
            _check_rate(clock, period)
