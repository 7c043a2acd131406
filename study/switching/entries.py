"""Tables whose header names their columns: state, action, successor, and a probability, cost or reward.

A heading is one of the names below, in any case, and may have a unit in brackets. A reward is minus the cost,
and `value` is the table's own amount. A column that would go unused is refused. Without a header, the columns are
those of `_COLUMNS`. One table with successors and rewards may serve as both transitions and costs.
"""

import re
from dataclasses import replace

import numpy as np

from coseed.matrices.labels import UNIT, Table, label, numbering, shown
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
_REWARD = re.compile(r"reward|[(\[].*(payoff|profit|utility)", re.IGNORECASE)
_NO_UNIT = re.compile(rf"{_REWARD.pattern}|cost|penalty|loss|prob|chance|next|neg|minus|\W[-\u2212]", re.IGNORECASE)


def _name(heading: str) -> str:
    return re.sub(r"[\s_.\u2212-]", "", UNIT.sub("", heading.lower()))


def _role(heading: str) -> str | None:
    """None if the heading says more than one name and a unit, since the rest may turn its meaning round."""
    role, brackets = _ROLES.get(_name(heading)), "".join(UNIT.findall(heading))
    is_qualified = heading.startswith(("-", "\u2212")) or _NO_UNIT.search(brackets) or (role == "value" and brackets)
    return None if is_qualified else role


def _headed(table: Table) -> Table:
    """The table with the header that np.savetxt writes as a comment."""
    names = table.comments[-1] if table.comments else ()
    is_header = len(names) == table.values.shape[1] and all(_name(n) in _ROLES for n in names)
    return replace(table, columns=names) if is_header else table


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
        role = {"reward": "cost", "value": _COLUMNS[kind][-1]}.get(_role(heading) or "", _role(heading))
        if role is None or (kind == "policy" and role not in _COLUMNS[kind]):
            raise ValueError(
                f"its column {heading!r} has no meaning here, or can be read in two ways. Remove it, or head the "
                f"columns {', '.join(_COLUMNS[kind])}. With a column for each action, give costs, which are minus "
                "the rewards."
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


def read_by_name(table: Table, kind: str, is_entries: bool) -> Table | dict[str, Floats]:
    """A table of `kind` as { entries = rows }, or as a dense table whose labels are yet to be followed."""
    table, wanted = _headed(table), _COLUMNS[kind]
    headings = _headings(table)
    if is_entries and (not headings or numbering(headings)):
        table = table.settled(lambda M: M.shape[1] == len(wanted) and (kind == "costs" or M[:, -1].max(initial=0) < 2))
        return {"entries": table.values[:, np.argsort(numbering(table.columns))] if table.columns else table.values}
    # A dense table's actions may well be called r or s.
    names = [_name(heading) for heading in table.columns]
    is_named = any(len(name) > 2 and _ROLES.get(name) in (*wanted[1:], "reward") for name in names)
    is_named |= kind == "costs" and any(map(_REWARD.search, headings))
    if not (is_entries or is_named or (headings and all(_name(heading) in _ROLES for heading in headings))):
        return table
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
