"""Which columns of a log are system 1's states, inputs and disturbances, and which of a signal's file are which.

1. Headings that are the study's names are followed, in any order. If one name is there, all must be.
2. Headings such as u, x2, x1 are put in the order x1, x2, u.
3. All other columns are read by position. If there is one too many, the first may be the time. If there is not, a first
   column that rises evenly is refused, since it may be the time in place of a missing one.
4. Headings that the signal's file or an earlier log has in another order are put in that order, or refused.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from coseed.config.context import Context
from coseed.config.errors import suggestion
from coseed.errors import InputError
from coseed.formatting import counted
from coseed.matrices.files import ARCHIVES, split_reference, variables
from coseed.matrices.labels import Axis, Labels, is_frame, shown
from coseed.matrices.log_text import CUT
from coseed.matrices.outliers import check_values, wild_cell
from coseed.matrices.series import Log, Period, check_steps, is_clock, read_log, stem
from coseed.matrices.values import blaming, is_file, table_of
from coseed.numerics.arrays import Floats

_KINDS = {"x": "state", "u": "input", "disturbance": "disturbance"}
_LETTERS = {"x": "x", "state": "x", "u": "u", "input": "u"} | dict.fromkeys(("d", "v", "disturbance"), "disturbance")
_GENERIC = re.compile(rf"({'|'.join(_LETTERS)}) ?(\d*)")
_FEW = 4  # rows, up to which even steps may be chance
_ALL = "Give it those, and a column for the time if you like"
_SOME = ". Or head each column with one of the state_names, and the other states are 0"
_FILL = "Mend it, or fill in the rows: a signal needs a value for every step."


class Layout(NamedTuple):
    """For each of x, u and disturbance, the name of each column, or "". `seen` has other files' headings for them."""

    names: dict[str, Labels]
    period: Period | None
    seen: Mapping[str, Labels] = {}


def is_unread(value: object, context: Context) -> bool:
    return is_frame(value) or (is_file(value) and value not in context.stored)


def _named(columns: Labels, names: Labels) -> dict[int, int]:
    """For each name that heads a column, that column. Case and units count only where they tell names apart."""
    found = {}
    for place, name in enumerate(names):
        matches = [column for column, heading in enumerate(columns) if name and heading == name]
        if not matches and stem(name) and [*map(stem, names)].count(stem(name)) == 1:
            alike = (column for column, heading in enumerate(columns) if stem(heading) == stem(name))
            matches = [column for column in alike if columns[column] not in names and not is_clock(columns[column])]
        if len(matches) > 1:
            raise ValueError(f"{len(matches)} columns are headed {name!r}. Keep one.")
        if matches:
            found[place] = matches[0]
    return found


def _generic(columns: Labels, kinds: list[str]) -> list[int] | None:
    """The order of headings such as u, x2, x1."""
    parts = [part for heading in columns if (part := _GENERIC.fullmatch(stem(heading)))]
    keys = [(list(_KINDS).index(_LETTERS[part[1]]), int(part[2] or 0)) for part in parts]
    order = sorted(range(len(keys)), key=keys.__getitem__)
    if len(parts) < len(columns):
        return None
    if [_LETTERS[parts[place][1]] for place in order] == kinds and len(set(keys)) == len(keys):
        return order
    letters = {part[1] for part in parts}
    if len(letters) > 1 and letters <= {"x", "u", "state", "input"}:  # x and v may be a position and its speed
        raise ValueError(f"its columns are {shown(columns)}, but it needs {_needs(kinds)}. Mend the header.")
    return None


def _needs(kinds: list[str]) -> str:
    counts = {kind: kinds.count(key) for key, kind in _KINDS.items() if key in kinds}
    return ", then ".join(f"{count} {kind}{'s' * (count > 1)}" for kind, count in counts.items())


def _rises_evenly(column: Floats) -> bool:
    """As a clock does, with some jitter and a few gaps."""
    steps = np.diff(column)
    return len(column) > _FEW and bool((abs(steps - np.median(steps)) < 0.2 * np.median(steps)).mean() >= 0.75)


def _without_clocks(log: Log, names: Labels) -> Log:
    headed = [place for place, one in enumerate(log.columns) if is_clock(one) and not (one and one in names)]
    return log.with_clocks(headed)


def _of_width(log: Log, names: Labels, kinds: list[str], is_saved: bool) -> Log:
    """The log with a column for each name, which may take one more of its columns for a clock."""
    log = _without_clocks(log, names)
    (rows, width), first = log.values.shape, log.values[:, :1].ravel()
    is_free = 0 not in _named(log.columns, names).values()
    is_free &= not any(re.fullmatch(r"(x|u|d|state|input|disturbance) ?\d+", stem(one)) for one in log.columns[:1])
    if width == len(names) + 1 and is_free and abs(np.sign(np.diff(first)).sum()) > 0.8 * (rows - 1):
        return log.with_clocks([0])
    may_be_time = is_free and width > 1 and (is_saved or len(set(kinds)) > 1) and (log.columns or not log.clocks)
    is_even = bool(may_be_time) and _rises_evenly(first)
    if width == len(names) and not is_even:
        return log
    has = f"{width} column{'s' * (width != 1)}" + f" ({shown(log.columns)})" * bool(log.columns)
    if is_even and width <= len(names):
        name = names[0] or f"{kinds[0]}1"
        raise ValueError(
            f"{log.place(0)}: it has {has}, of which the first looks like the time or an index, but needs "
            f"{_needs(kinds)}. If it is one, head it `time` or `step` and add what is missing. If it is data, head it "
            f"`{name}`" + "." * bool(log.columns) + ", or put a column of times before it." * (not log.columns)
        )
    if log.clocks:
        has += " beside the index" if all(clock.kind == "index" for clock in log.clocks) else " beside the time"
    remedy = "Transpose it" if rows == len(names) else _ALL
    raise ValueError(f"{log.place(0)}: it has {has}, but needs {_needs(kinds)}. {remedy}.")


def _order(columns: Labels, names: Labels, kinds: list[str]) -> list[int]:
    """The column for each of the names."""
    found = _named(columns, names)
    rest = [column for column in range(len(names)) if column not in found.values()]
    if not columns or not found:
        if columns and (order := _generic(columns, kinds)):
            return order
        if columns and any(names):
            Axis([name or heading for name, heading in zip(names, columns, strict=True)], "the study").check(
                columns, ""
            )
        return rest
    if missing := [name for place, name in enumerate(names) if name and place not in found]:
        hint = suggestion(missing[0], [columns[column] for column in rest])
        raise ValueError(f"its header lacks {missing[0]!r}, but has others of the study's names. {hint}")
    unnamed = [kind for place, kind in enumerate(kinds) if place not in found]
    others = iter([rest[place] for place in _generic(tuple(columns[c] for c in rest), unnamed) or range(len(rest))])
    return [found[place] if place in found else next(others) for place in range(len(names))]


def _like_others(log: Log, names: Labels, kinds: list[str], seen: Mapping[str, Labels]) -> Log:
    """The log with the columns that only their position has placed in the order that other files give them."""
    order, named = list(range(len(names))), _named(log.columns, names)
    for kind, others in seen.items():
        places = [place for place in range(len(names)) if kinds[place] == kind and place not in named]
        if not (log.columns and places and others):
            continue
        own = tuple(log.columns[place] for place in places)
        if len(found := _named(own, others)) == len(places):
            order[places[0] : places[-1] + 1] = [places[found[place]] for place in range(len(places))]
            continue
        if all(_GENERIC.fullmatch(stem(heading)) for heading in log.columns):
            continue
        Axis(others, "another of the study's files").check(own, "")
        rest = tuple(one for place, one in enumerate(log.columns) if place not in (*places, *named))
        if astray := [rest[column] for place, column in _named(rest, others).items() if place not in found]:
            raise ValueError(
                f"another of the study's files has {astray[0]!r} among the {_KINDS[kind]}s, but this one has it "
                f"elsewhere. Put its columns in the order {_needs(kinds)}, or give state_names and input_names."
            )
    return log.taken(order)


def _ordered(log: Log, layout: Layout, is_saved: bool) -> Log:
    """The log, checked, with the columns of the layout in their order."""
    names = tuple(name for part in layout.names.values() for name in part)
    kinds = [key for key, part in layout.names.items() for _ in part]
    log = _of_width(log, names, kinds, is_saved)
    order = _order(log.columns, names, kinds)
    check_values(log)
    check_steps(log, layout.period)
    return _like_others(log.taken(order), names, kinds, layout.seen)


def _read_columns(value: object, layout: Layout, context: Context, key: str) -> Log:
    with blaming(key, value):
        log = read_log(value, sum(map(len, layout.names.values())), context, key.rpartition(".")[2])
        return context.once(_ordered, log, layout, is_unread(value, context))


def _signal(log: Log, layout: Layout, systems: int | None, horizon: int) -> Log | None:
    ((kind, names),) = layout.names.items()
    data, rows = _without_clocks(log, names), len(log.values)
    is_timed = any(clock.kind != "index" for clock in data.clocks)
    found = _named(data.columns, names)
    is_named = 0 < len(found) == len(data.columns) and (len(found) < len(names) or rows == 1)
    # Without a count, a fleet may have a row for each system, so only a row for each step marks a signal.
    is_long = rows >= horizon if systems is None else rows > max(len(names), systems)
    if kind == "x" and not (is_timed or is_named or is_long):
        return None
    places = list(found) if is_named else list(range(len(names)))
    log = _ordered(log, layout._replace(names={kind: tuple(names[place] for place in places)}), True)
    if is_timed and rows < horizon:
        raise ValueError(
            f"it has times, but only {counted(rows, 'row')}, and the horizon is {horizon:,} steps. Give a row for each "
            "step, or a schedule like [{ at = 1, value = 21 }]. For a constant, give one row without a time."
        )
    values = np.zeros((rows, len(names)))
    values[:, places] = log.values
    if is_timed and rows == systems:  # one more, past the horizon, tells it from a row for each system
        values = np.vstack([values, values[-1]])
    return Log(values, log.columns)


def read_signal(
    value: object, layout: Layout, systems: int | None, horizon: int, context: Context, key: str
) -> Log | None:
    """A signal in a file or a DataFrame. States that its header leaves out are 0. None if it holds a constant state."""
    (names,), log = layout.names.values(), None
    with blaming(key, value):
        try:
            log = read_log(value, len(names), context, key.rpartition(".")[2])
            return context.once(_signal, log, layout, systems, horizon)
        except ValueError as error:
            with suppress(ValueError):  # what is no log may be a short matrix whose rows have the states' names
                if log is None and "x" in layout.names:
                    table = table_of(value, context, key)
                    if table is None or len(table.values) <= max(len(names), systems or horizon - 1):
                        return None
            message = str(error).replace(CUT, _FILL)
            raise ValueError(message.replace(_ALL, f"{_ALL}{_SOME}") if "x" in layout.names else message) from None


def _variables(value: object, context: Context) -> dict[str, str]:
    """The parts of a log that a .mat or .npz file, or a struct in one, holds under their own names."""
    if not is_file(value) or not split_reference(str(value))[0].lower().endswith(ARCHIVES):
        return {}
    held = context.once(variables, str(value), context.folder)
    times = [reference for name, reference in held.items() if is_clock(name)]
    parts = {key: held[key] for key in _KINDS if key in held} | ({"time": times[0]} if times else {})
    return parts if {"x", "u"} <= parts.keys() else {}


def _from_parts(given: Mapping[str, object], layout: Layout, context: Context, key: str) -> dict[str, Log]:
    given = {name: part for name, part in given.items() if part is not None}
    for name in given:
        if name not in (*layout.names, "time"):
            hint = "System 1 has none." if name in _KINDS else suggestion(str(name), [*layout.names, "time"])
            raise InputError(f"{key}.{name}: unknown key. {hint}")
    parts = {}
    for name, names in layout.names.items():
        if name not in given:
            raise InputError(f"{key}.{name}: this key is required. Add it, with a row for each step.")
        parts[name] = _read_columns(given[name], layout._replace(names={name: names}), context, f"{key}.{name}")
    if "time" in given:
        with blaming(f"{key}.time", given["time"]):
            parts["time"] = read_log(given["time"], 1, context)
            check_steps(parts["time"].with_clocks(range(parts["time"].values.shape[1])), layout.period)
    x = parts["x"]
    for name, part in parts.items():
        if len(x.values) - len(part.values) not in (0, 1):
            raise InputError(
                f"{key}.{name}: it has {len(part.values):,} rows, but x has {len(x.values):,}. Give it as many, or "
                "one fewer."
            )
        if x.clocks and part.clocks and part.clocks[-1].shown[0] != x.clocks[-1].shown[0]:
            raise InputError(
                f"{key}.{name}: it begins at {part.clocks[-1].shown[0]}, but x begins at {x.clocks[-1].shown[0]}. "
                "Let both begin at the same step."
            )
    return {name: parts[name] for name in layout.names}


def _split(log: Log, names: dict[str, Labels]) -> dict[str, Log]:
    ends = accumulate(map(len, names.values()))
    return {kind: log.taken(range(end - len(names[kind]), end)) for kind, end in zip(names, ends, strict=True)}


def _moves(parts: dict[str, Log]) -> dict[str, Floats]:
    """The states, and what drove each of them to the next. Raises ValueError at a cell that cannot be right."""
    x = parts["x"].values
    if len(x) < 2:
        raise ValueError("it has one row, which shows no move. Give at least two.")
    drives = {name: part.values[: len(x) - 1] for name, part in parts.items() if name != "x"}
    if wild := wild_cell(x, list(drives.values())):
        name, place = [(name, place) for name, part in parts.items() for place in range(part.values.shape[1])][wild[1]]
        cell = parts[name].cell(wild[0], place) + f" among the {_KINDS[name]}s" * (not parts[name].columns)
        raise ValueError(f"{cell} is far from its neighbours, and the other rows contradict it. {CUT}")
    return {"x": x} | drives


def _one_log(given: object, layout: Layout, context: Context, key: str) -> dict[str, Log]:
    with blaming(key):
        given = _variables(given, context) or given
    if isinstance(given, Mapping):
        return _from_parts(given, layout, context, key)
    return context.once(_split, _read_columns(given, layout, context, key), layout.names)


def _is_log(value: object) -> bool:
    """Rather than one row of a log."""
    is_nested = isinstance(value, list | tuple) and any(isinstance(row, list | tuple | np.ndarray) for row in value)
    return is_nested or is_file(value) or is_frame(value) or isinstance(value, Mapping) or getattr(value, "ndim", 0) > 1


def logs_of(given: object, layout: Layout, context: Context) -> tuple[dict[str, Floats], ...]:
    """`learner.data` as the spec keeps it."""
    keyed, logs = {"learner.data": given}, []
    if isinstance(given, list | tuple) and all(map(_is_log, given)):
        keyed = {f"learner.data.{index}": one for index, one in enumerate(given)}
    for key, one in keyed.items():
        parts = _one_log(one, layout, context, key)
        layout = layout._replace(seen={kind: layout.seen.get(kind) or part.columns for kind, part in parts.items()})
        with blaming(key, one):
            logs.append(context.once(_moves, parts))
    return tuple(logs)
