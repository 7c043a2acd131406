"""Tables whose header names their columns: state, action, successor, and a probability, cost or reward."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from coseed.matrices.labels import Table, label, numbering, shown
from coseed.numerics.arrays import Floats

_NAMES = {
    "state": "s from source src fromstate statefrom idstatefrom idstate stateid currentstate states",
    "action": "a act idaction actionid actions",
    "successor": "s' s2 sp sprime snext to next target destination dest state' nextstate statenext newstate "
    "tostate stateto idstateto successorstate",
    "probability": "p pr prob proba probabilities chance transitionprobability",
    "cost": "c costs penalty loss",
    "reward": "r rewards payoff profit utility",
    "value": "val",
}
_ROLES = {name: role for role, names in _NAMES.items() for name in (role, *names.split())}
_COLUMNS = {
    "transitions": ("state", "action", "successor", "probability"),
    "costs": ("state", "action", "cost"),
    "policy": ("state", "action", "probability"),
}
_AMOUNTS = {"probability", "cost", "reward"}
_NARROWER = {"value": _AMOUNTS, "state": {"successor"}}
_BRACKETS = re.compile(r"[(\[]([^)\]]*)[)\]]?")
_NEGATION = re.compile(r"(?<![a-z])(neg(at[a-z]+)?|minus)(?![a-z])|(^|[(\[])\s*[-\u2212]\s*[a-z]", re.IGNORECASE)
_UNCLEAR = "unclear"


def _name(text: str) -> str:
    return re.sub(r"[\s_.-]", "", _BRACKETS.sub("", text.lower()))


def _bracketed_amounts(heading: str) -> set[str]:
    """Shorter words may be units, such as c for cents."""
    words = re.findall(r"[a-z]{3,}", " ".join(_BRACKETS.findall(heading.lower())))
    return {_ROLES[word] for word in words if _ROLES.get(word) in _AMOUNTS}


def _role(heading: str) -> str | None:
    """Brackets may narrow a name down, as in Value (reward). Otherwise they hold units, which name no other amount."""
    if (role := _ROLES.get(_name(heading))) is None:
        return None
    notes = [_ROLES.get(_name(note), "") for note in _BRACKETS.findall(heading)]
    role = next((note for note in notes if note in _NARROWER.get(role, ())), role)
    is_unclear = _bracketed_amounts(heading) - {role} or _NEGATION.search(heading) or (role == "value" and notes)
    return _UNCLEAR if is_unclear else role


def _unclear(heading: str) -> ValueError:
    return ValueError(f"its column {heading!r} can be read in two ways. Name one thing in it, such as cost or reward.")


def _is_reward(heading: str) -> bool:
    """Of a dense table's column, whose heading also names an action."""
    amounts = _bracketed_amounts(heading) | {word for word in ("cost", "reward") if word in heading.lower()}
    if "reward" in amounts and (len(amounts) > 1 or _NEGATION.search(heading)):
        raise _unclear(heading)
    return "reward" in amounts


def _headed(table: Table) -> Table:
    """The table with the header that np.savetxt writes as a comment."""
    names = tuple(re.findall(r"[^#%\s,;]+", "".join(table.comments[-1:])))
    return replace(table, columns=names) if len(names) == table.values.shape[1] and all(map(_role, names)) else table


def _headings(table: Table) -> tuple[str, ...]:
    return (table.heading, *table.columns) if _role(table.heading) else table.columns


def has_costs(table: Table) -> bool:
    return bool({"cost", "reward"} & set(map(_role, _headings(_headed(table)))))


def _by_name(table: Table, kind: str) -> dict[str, Floats]:
    """The columns by their roles, with a reward turned into a cost."""
    values = list(table.values.T)
    try:
        values = [np.array(column, float) for column in ([table.rows] if _role(table.heading) else []) + values]
    except (TypeError, ValueError):
        raise ValueError("it has cells that are not numbers. Number the states and actions from 0.") from None
    columns: dict[str, Floats] = {}
    headings: dict[str, str] = {}
    for heading, column in zip(_headings(table), values, strict=True):
        if (role := _role(heading)) == _UNCLEAR:
            raise _unclear(heading)
        role = {"reward": "cost", "value": _COLUMNS[kind][-1]}.get(role or "", role)
        if role is None or (kind == "policy" and role not in _COLUMNS[kind]):
            raise ValueError(
                f"its column {heading!r} has no meaning here. "
                f"Remove it, or head the columns {', '.join(_COLUMNS[kind])}."
            )
        if role in columns:
            raise ValueError(f"its columns {headings[role]!r} and {heading!r} both give the {role}. Keep one.")
        columns[role], headings[role] = 0.0 - column if _role(heading) == "reward" else column, heading
    return columns


def _expected_costs(columns: dict[str, Floats]) -> Floats:
    """Each outcome's share of its state's and action's expected cost."""
    if "probability" not in columns:
        raise ValueError("its costs depend on the successor. Add the probability column of the transitions.")
    _, pair = np.unique(np.column_stack([columns["state"], columns["action"]]), axis=0, return_inverse=True)
    total = np.bincount(pair, columns["probability"])[pair]
    if (wrong := (abs(total - 1) > 0.01) & (columns["cost"] != 0)).any():
        row = wrong.argmax()
        raise ValueError(
            f"the probabilities of state {columns['state'][row]:g}, action {columns['action'][row]:g} sum to "
            f"{total[row]:.9g}, not 1. List all of its outcomes."
        )
    return columns["cost"] * columns["probability"] / np.where(total > 0, total, 1)


def _by_position(table: Table, kind: str) -> Any:
    rows = table.values[:, np.argsort(numbering(table.columns))] if table.columns else table.values
    if table.columns or not np.array_equal(rows[0], np.arange(rows.shape[1])):
        return rows
    if kind == "costs":
        raise ValueError("its first row, 0, 1, 2, may be pandas' column numbers. Give it the header state,action,cost.")
    return rows[1:]  # pandas' column numbers, since no probability is 2 or 3


def read_by_name(table: Table, kind: str, is_entries: bool) -> Table | dict[str, Any]:
    """A table of `kind` as { entries = rows }, or as a dense table whose labels are yet to be followed."""
    table, wanted = _headed(table), _COLUMNS[kind]
    headings = _headings(table)
    if is_entries and (not headings or numbering(headings)):
        return {"entries": _by_position(table, kind)}
    # A dense table's actions may well be called r or s.
    is_named = any(len(_name(name)) > 2 and _role(name) in (*wanted[1:], "reward", _UNCLEAR) for name in table.columns)
    if not (is_entries or is_named or (headings and all(map(_role, headings)))):
        if kind != "costs" or not any(rewards := list(map(_is_reward, table.columns))):
            return table
        if not all(rewards):
            raise ValueError(f"only some of its columns, {shown(table.columns)}, are rewards. Give all or none so.")
        return replace(table, values=0.0 - table.values)
    columns = _by_name(table, kind)
    one_a_state = {"costs": "cost", "policy": "action"}.get(kind)
    if set(columns) - {"state"} == {one_a_state}:
        rows = tuple(map(label, columns["state"])) if "state" in columns else table.rows
        return Table(columns[str(one_a_state)][:, None], rows, flat=True)
    for role in wanted:
        if role not in columns:
            raise ValueError(f"none of its columns, {shown(headings)}, gives the {role}. Add one.")
    if kind == "costs" and len(columns) > len(wanted):
        columns["cost"] = _expected_costs(columns)
    return {"entries": np.column_stack([columns[role] for role in wanted])}
