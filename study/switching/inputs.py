"""What the headers and labels of a switching study's tables say, applied before the study is validated."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from coseed.config.context import Context
from coseed.errors import InputError
from coseed.matrices.labels import Axis, Table, numbering, orders, shown
from coseed.matrices.values import Keys, blaming, own_tables, table_of
from coseed.numerics.arrays import Floats
from coseed.switching.entries import has_costs, read_by_name
from coseed.switching.table_keys import is_driver


def _source(value: object) -> object:
    return value["entries"] if isinstance(value, Mapping) and list(value) == ["entries"] else value


def _check_gaps(table: Table) -> None:
    for labels in (table.rows, table.columns):
        numbers = numbering(labels)
        if numbers and labels[0].isdecimal() and (min(numbers) > 1 or max(numbers) - min(numbers) >= len(numbers)):
            raise ValueError(f"its labels {shown(labels)} leave numbers out. Give every state and action, from 0.")


def _settled(table: Table, name: str) -> Table:
    """Both keys take a number for each state, and costs also a row."""
    rows = len(table.values)
    return table.settled(lambda M: M.shape == (rows, 1) != (1, 1) or (name == "costs" and M is table.values))


class _Reader:
    """One arm's tables, which must agree in what they call the states and the actions."""

    def __init__(self, context: Context) -> None:
        self._context, self._states, self._actions = context, Axis(), Axis()

    def follow(self, owner: Keys, key: str, name: str) -> None:
        value, key = owner.get(name), f"{key}.{name}"
        table = table_of(_source(value), self._context, key)
        if table is None:
            return
        with blaming(key, _source(value)):
            read: Table | dict[str, Floats] = table
            if name in ("transitions", "costs", "policy"):
                is_entries = isinstance(value, Mapping)
                read = self._context.once(read_by_name, table, name, is_entries)
            owner[name] = self._dense(read, key, name) if isinstance(read, Table) else read

    def follow_policy(self, owner: Keys, key: str) -> None:
        policy = owner.get("policy")
        if isinstance(policy, Mapping) and list(policy) == ["q"]:
            owner["policy"] = dict(policy)
            self.follow(owner["policy"], f"{key}.policy", "q")
        elif not (is_driver(policy) or (isinstance(policy, str) and "." not in policy)):
            self.follow(owner, key, "policy")

    def _dense(self, table: Table, key: str, name: str) -> Floats:
        if name in ("costs", "start") and not table.columns:
            table = self._context.once(_settled, table, name)
        rows, columns = table.values.shape
        _check_gaps(table)
        down, across, labelled = self._states, self._actions, table
        if name == "transitions":  # a row for each state and action
            down, across = self._states if rows == columns else Axis(), self._states
            if rows > columns and len(set(table.rows)) == columns:
                labelled = replace(table, rows=())
                across.order(table.columns, key, defines=True)
                firsts = table.rows[:: rows // columns]
                if table.rows != tuple(np.repeat(firsts, rows // columns)) or across.order(firsts, key):
                    raise ValueError("its rows do not run by state, and within each by action. Sort them so.")
        elif rows == 1:
            down, across = Axis(), down
        order = orders(labelled, key, down, across, defines=across if name == "transitions" else None)
        # Beside a label, one number is that state's, and no state itself.
        if table.heading and rows == columns == 1:
            return table.values
        return self._context.once(Table.taken, table, *order)


def _seat(team: Keys, key: str, value: object, names: list[str], context: Context) -> None:
    """Gives the team these costs of switching, in the order of its agents."""
    if (table := table_of(value, context, key)) is not None and (table.rows or table.columns):
        agents = Axis(names, "the team")
        with blaming(key, value):
            team["switch_cost"] = context.once(Table.taken, table, *orders(table, key, agents, agents))


def inputs(given: Mapping[str, object], context: Context) -> Keys:
    """The tables with arrays in place of labelled ones. What is malformed is left for validation."""
    tables, reader = dict(given), _Reader(context)
    for key, environment in own_tables(tables, "environment"):
        moves = table_of(_source(environment.get("transitions")), context, f"{key}.transitions")
        costs = table_of(_source(environment.get("costs")), context, f"{key}.costs")
        for name in ("transitions", "costs", "start", "laws"):
            reader.follow(environment, key, name)
        if moves and isinstance(environment["transitions"], Mapping) and has_costs(moves) and costs is not moves:
            raise InputError(
                f"{key}.costs: the table of transitions has costs or rewards too, which would go unused. "
                "Give that table as costs as well, or remove its column."
            )
    for key, team in own_tables(tables, "teams"):
        agents = own_tables(team, "agents")
        for seat, agent in agents:
            reader.follow_policy(agent, f"{key}.{seat}")
            for place, change in own_tables(agent, "changes"):
                reader.follow_policy(change, f"{key}.{seat}.{place}")
            reader.follow(agent, f"{key}.{seat}", "alike")
        owner, key = (tables, "switch_cost") if team.get("switch_cost") is None else (team, f"{key}.switch_cost")
        _seat(team, key, owner.get("switch_cost"), [str(agent.get("name")) for _, agent in agents], context)
    return tables
