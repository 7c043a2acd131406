"""What an LQ study's models and labels say, applied to its tables before they are validated.

A's rows set the order of a system's states, and B's columns that of its inputs. The other matrices follow by label.
"""

from collections.abc import Mapping
from dataclasses import replace
from itertools import takewhile
from typing import Any, NamedTuple

from coseed.config.context import Context
from coseed.errors import InputError
from coseed.lq.models import apply_model, is_same_time
from coseed.matrices.labels import Axis, Table, is_frame, numbering, orders, shown
from coseed.matrices.values import blaming, matrix_of, own_tables, table_of, taken

Axes = dict[str, tuple[Axis, Axis]]  # what each key's rows and columns run along


class _System(NamedTuple):
    key: str
    table: dict[str, Any]
    states: Axis
    inputs: Axis
    period: float | None

    def size(self, context: Context) -> int | None:
        if self.table.get("A") is None:
            random = self.table.get("random")
            return random.get("states", 1) if isinstance(random, Mapping) else None
        with blaming(f"{self.key}.A"):
            A = matrix_of(self.table["A"], context, "A")
        return int(A.shape[-1]) if A.ndim > 1 else 1


def _has_header(table: Table, name: str, states: int | None) -> bool:
    """Whether a first row of 0, 1, 2 is one too many. Only where the other reading has no meaning."""
    rows, columns = table.values.shape
    if name in ("A", "R", "prior_cov") or states is None:
        return bool(rows - 1 == columns)
    return bool(rows - 1 == states and (name != "x0" or columns == 1 != states))


def _below_header(table: Table) -> Table:
    return replace(table, values=table.values[1:])


def _ordered(table: Table, key: str, axes: tuple[Axis, Axis], states: int | None, context: Context) -> Any:
    name, (down, across) = key.rpartition(".")[2], axes
    if table.may_have_header and _has_header(table, name, states):
        table = context.once(_below_header, table)
    if {"col", "column", "j"} & {*map(str.lower, table.columns)} and "value" in map(str.lower, table.columns):
        raise ValueError("it lists entries by row and column. Save the matrix in full, or as Matrix Market.")
    rows, columns = table.values.shape
    if (table.may_have_index or table.like_index) and name == "B" and rows == states:
        raise ValueError(
            "its first column may be an input, or the numbers of its rows. Head it with `index`, save it "
            "with index=False, or write its numbers with decimal points."
        )
    if name == "x0" and (min(rows, columns) > 1 or states == 1):  # a row for each system of a fleet
        down, across = Axis(), down
    elif table.flat and 1 in (rows, columns) and (rows == 1) != (states == 1):  # a list, written the other way
        down, across = across, down
    order = orders(table, key, down, across, defines=axes[1] if name in ("A", "B") else None)
    # Sorting the matrix that sets the order would move it against those that have no labels.
    labels, moved = (table.columns, order[1]) if across is axes[1] else (table.rows, order[0])
    if numbering(labels) and (all(order) if name == "A" else name == "B" and moved):
        raise ValueError(
            f"its labels run {shown(labels)}, so the other matrices may follow this order or that of the "
            "numbers. Put them in order."
        )
    return taken(table, order, context)


def _follow_labels(table: dict[str, Any], key: str, axes: Axes, system: _System | None, context: Context) -> None:
    for name, pair in axes.items():
        if is_frame(table.get(name)) and table[name].index.nlevels > 1:
            raise InputError(
                f"{key}.{name}: its rows have a MultiIndex. Keep one level of labels with .droplevel(...), "
                "or pass .to_numpy() to have it read by position."
            )
        if (labelled := table_of(table.get(name), context, f"{key}.{name}")) is not None:
            states = system.size(context) if system and name != "A" else None
            with blaming(f"{key}.{name}", table[name]):
                table[name] = _ordered(labelled, f"{key}.{name}", pair, states, context)


def _system(key: str, table: dict[str, Any], leader: _System | None, context: Context) -> _System:
    model = apply_model(table, context, key)
    x, u = Axis(model.states, f"{key}.model"), Axis(model.inputs, f"{key}.model")
    axes = {"A": (x, x), "B": (x, u), "Q": (x, x), "R": (u, u), "noise": (x, x), "x0": (x, Axis())}
    axes |= {"A1": (x, leader.states), "B1": (x, leader.inputs)} if leader else {}
    system = _System(key, table, x, u, model.period)
    _follow_labels(table, key, axes, system, context)
    return system


def _check_periods(systems: list[_System]) -> None:
    periods = [(system.key, system.period) for system in systems if system.period and system.table.get("count") != 0]
    for key, period in periods:
        if not is_same_time(period, periods[0][1]):
            raise InputError(
                f"{key}: its sample time is {period:g}, but that of {periods[0][0]} is {periods[0][1]:g}, and all "
                "systems step together. Sample them at the same interval."
            )


def inputs(tables: Mapping[str, Any], context: Context) -> Mapping[str, Any]:
    """The tables with arrays in place of models and labelled matrices. What is malformed is left for validation."""
    tables = dict(tables)
    plants = (*own_tables(tables, "unknown"), *own_tables(tables, "system"))
    leaders = [_system(key, table, None, context) for key, table in plants]
    leader = leaders[0] if leaders else _System("unknown", {}, Axis(), Axis(), None)
    known = [_system(key, table, leader, context) for key, table in own_tables(tables, "known")]
    _check_periods([leader, *known])

    singles = [leader, *takewhile(lambda system: system.table.get("count") in (None, 1), known)]
    x, u = Axis.joined(*(one.states for one in singles)), Axis.joined(*(one.inputs for one in singles))
    for key, table in own_tables(tables, "cost"):
        _follow_labels(table, key, {"Q": (x, x), "R": (u, u)}, None, context)
    both = Axis.joined(leader.states, leader.inputs) if leader.key == "unknown" else leader.states
    for key, table in (*own_tables(tables, "learner"), *own_tables(tables, "agents")):
        _follow_labels(table, key, {"prior_mean": (leader.states, both), "prior_cov": (both, both)}, leader, context)
    return tables
