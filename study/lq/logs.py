"""`learner.data`: which columns of a log are system 1's states, inputs and disturbances.

1. Headings that are the study's names are followed, in any order. If one name is there, all must be.
2. Headings such as u, x2, x1 are put in the order x1, x2, u.
3. All other columns are read by position. If there is one too many, the first may be the time.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from coseed.config.context import Context
from coseed.config.errors import suggestion
from coseed.errors import InputError
from coseed.matrices.files import ARCHIVES, split_reference, variables
from coseed.matrices.labels import Axis, Labels, is_frame, shown
from coseed.matrices.series import Log, check_steps, is_clock, read_log, stem
from coseed.matrices.values import blaming, is_file
from coseed.numerics.arrays import Floats

_KINDS = {"x": "state", "u": "input", "disturbance": "disturbance"}
_LETTERS = {"x": "x", "state": "x", "u": "u", "input": "u"} | dict.fromkeys(("d", "v", "disturbance"), "disturbance")
_GENERIC = re.compile(rf"({'|'.join(_LETTERS)}) ?(\d*)")
_FEW = 4  # rows, up to which even steps may be chance


class Layout(NamedTuple):
    """For each of x, u and disturbance, the name of each column, or "". `period` is the length of a step, if known."""

    names: dict[str, Labels]
    period: float | None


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


def _without_clocks(log: Log, names: Labels, kinds: list[str]) -> Log:
    headed = [place for place, heading in enumerate(log.columns) if is_clock(heading) and heading not in names]
    log = log.with_clocks(headed)
    (rows, width), rises = log.values.shape, np.diff(log.values[:, :1].ravel())
    is_free = 0 not in _named(log.columns, names).values()
    if width == len(names) + 1 and is_free and (rises > 0).sum() > 0.9 * len(rises):
        return log.with_clocks([0])
    may_be_time = len(set(kinds)) > 1 and rows > _FEW and not (log.columns or log.clocks)
    is_even = may_be_time and rises[0] > 0 and np.allclose(rises, rises[0], rtol=1e-6, atol=0)
    if width == len(names) and not is_even:
        return log
    has = f"{width} column{'s' * (width != 1)}" + f" ({shown(log.columns)})" * bool(log.columns)
    has += " beside the time" if log.clocks else ", of which the first looks like the time" * bool(is_even)
    remedy = "Transpose it" if rows == len(names) else "Give it those, and a column for the time if you like"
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


def _ordered(log: Log, layout: Layout) -> Log:
    """The log, checked, with the columns of the layout in their order."""
    names = tuple(name for part in layout.names.values() for name in part)
    kinds = [key for key, part in layout.names.items() for _ in part]
    log = _without_clocks(log, names, kinds)
    order = _order(log.columns, names, kinds)
    check_steps(log, layout.period)
    return Log(log.values[:, order], clocks=log.clocks)


def read_columns(value: object, layout: Layout, context: Context, key: str) -> Log:
    with blaming(key, value):
        log = read_log(value, sum(map(len, layout.names.values())), context, key.rpartition(".")[2])
        return context.once(_ordered, log, layout)


def _variables(value: object, context: Context) -> dict[str, str]:
    """The parts of a log that a .mat or .npz file, or a struct in one, holds under their own names."""
    if not is_file(value) or not split_reference(str(value))[0].lower().endswith(ARCHIVES):
        return {}
    held = context.once(variables, str(value), context.folder)
    times = [reference for name, reference in held.items() if is_clock(name)]
    parts = {key: held[key] for key in _KINDS if key in held} | ({"time": times[0]} if times else {})
    return parts if {"x", "u"} <= parts.keys() else {}


def _from_parts(given: Mapping[str, object], layout: Layout, context: Context, key: str) -> dict[str, Floats]:
    given = {name: part for name, part in given.items() if part is not None}
    for name in given:
        if name not in (*layout.names, "time"):
            hint = "System 1 has none." if name in _KINDS else suggestion(str(name), [*layout.names, "time"])
            raise InputError(f"{key}.{name}: unknown key. {hint}")
    parts = {}
    for name, names in layout.names.items():
        if name not in given:
            raise InputError(f"{key}.{name}: this key is required. Add it, with a row for each step.")
        parts[name] = read_columns(given[name], Layout({name: names}, layout.period), context, f"{key}.{name}")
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
    return {name: parts[name].values for name in layout.names}


def _one_log(given: object, layout: Layout, context: Context, key: str) -> dict[str, Floats]:
    with blaming(key):
        given = _variables(given, context) or given
    if isinstance(given, Mapping):
        parts = _from_parts(given, layout, context, key)
    else:
        ends = np.cumsum([len(names) for names in layout.names.values()])
        parts = dict(zip(layout.names, np.hsplit(read_columns(given, layout, context, key).values, ends), strict=False))
    if len(parts["x"]) < 2:
        raise InputError(f"{key}: it has one row, which shows no move. Give at least two.")
    return {
        name: part if name == "x" else context.once(_first, part, len(parts["x"]) - 1) for name, part in parts.items()
    }


def _first(M: Floats, rows: int) -> Floats:
    return M[:rows]


def _is_log(value: object) -> bool:
    """Rather than one row of a log."""
    is_nested = isinstance(value, list | tuple) and any(isinstance(row, list | tuple | np.ndarray) for row in value)
    return is_nested or is_file(value) or is_frame(value) or isinstance(value, Mapping) or getattr(value, "ndim", 0) > 1


def logs_of(given: object, layout: Layout, context: Context) -> tuple[dict[str, Floats], ...]:
    """`learner.data` as the spec keeps it."""
    if isinstance(given, list | tuple) and all(map(_is_log, given)):
        return tuple(_one_log(one, layout, context, f"learner.data.{index}") for index, one in enumerate(given))
    return (_one_log(given, layout, context, "learner.data"),)
