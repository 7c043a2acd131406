"""What an LQ study's models and labels say, applied to its tables before they are validated.

A's rows set the order of a system's states, and B's columns that of its inputs. The other matrices follow by label.
"""

import re
from collections.abc import Mapping
from itertools import takewhile
from typing import NamedTuple

import numpy as np
from pydantic import ValidationError

from coseed.config.context import Context
from coseed.errors import InputError
from coseed.lq.build_plant.joint import JointPlantSpec
from coseed.lq.logs import Layout, is_unread, logs_of, read_signal
from coseed.lq.models import apply_model, is_same_time
from coseed.lq.system_spec import MAX_SIZE, WholeSystem
from coseed.matrices.labels import Axis, Labels, Table, is_frame, orders
from coseed.matrices.series import Period, is_clock, read_log
from coseed.matrices.values import Keys, blaming, matrix_of, own_tables, table_of
from coseed.numerics.arrays import Floats
from coseed.plant.lq.optimal.assumptions import MAX_DENSE

Axes = dict[str, tuple[Axis, Axis]]  # what each key's rows and columns run along
_STATES = ("x0", "setpoint", "offset")  # keys that hold a state, or one for each system of a fleet
_PLACEHOLDER = re.compile(r"[xu]\[\d+\]")  # what python-control calls a signal that has no name


class _System(NamedTuple):
    key: str
    table: Keys
    states: Axis
    inputs: Axis
    period: float | None

    def size(self, name: str, context: Context) -> int | None:
        """The columns of its matrix A, B or R, if it has one."""
        if self.table.get(name) is None:
            random, size = self.table.get("random"), self.table.get("states" if name == "A" else "inputs")
            if isinstance(size, int):
                return size
            return random.get("states", 1) if name == "A" and isinstance(random, Mapping) else None
        with blaming(f"{self.key}.{name}"):
            M = matrix_of(self.table[name], context, name)
        is_row = name == "B" and self.size("A", context) == 1
        return int(M.shape[-1]) if M.ndim > 1 else M.size if is_row else 1

    def disturbances(self, context: Context) -> int | None:
        """The number of its disturbances, by their gain or else their signal."""
        if not isinstance(given := self.table.get("disturbance"), Mapping):
            return None
        if given.get("gain") is None:
            if (signal := given.get("signal")) is None:
                return None
            with blaming(f"{self.key}.disturbance.signal", signal):
                if isinstance(signal, list | tuple) and signal and isinstance(signal[0], Mapping):
                    return matrix_of(signal[0].get("value"), context, "value").size
                log = read_log(signal, 2, context, "signal")
                if log.lines and not log.columns and log.values.shape[1] > 1:
                    raise ValueError("without a gain, only a header can tell the signals from a time. Add one.")
                return int(log.values.shape[1]) - sum(map(is_clock, log.columns))
        with blaming(f"{self.key}.disturbance.gain"):
            gain = matrix_of(given["gain"], context, "gain")
        is_row = gain.ndim > 1 or (self.size("A", context) or self.table.get("states")) == 1
        return int(np.atleast_1d(gain).shape[-1]) if is_row else 1

    def inputs_given(self, context: Context) -> int | None:
        """The number of its inputs, if a key other than B gives it. A number for R fits any."""
        if isinstance(sizes := self.table.get("inputs"), list | tuple) and all(isinstance(m, int) for m in sizes):
            return sum(sizes)
        return size if (size := self.size("R", context)) != 1 else None


def _settled(table: Table, name: str, states: int | None, inputs: int | None, count: object) -> Table:
    """Text with two readings gets the one that the key's shape allows. `count` is the number of systems, if given."""
    rows, columns = table.values.shape
    if name in ("A", "Q", "R", "noise", "prior_cov") or states is None:
        return table.settled(lambda M: len(M) == M.shape[1])
    if states == columns == 1 and all(other.is_refused for other in table.others):  # a row, written as a column
        return table
    if name in _STATES:
        return table.settled(lambda M: M.shape == (count or rows, states) or M.size == len(M) == states > 1)
    width = inputs if name == "B" else None if name in ("prior_mean", "prior_std") and columns == 2 else columns
    return table.settled(lambda M: len(M) == states and width in (None, M.shape[1]))


def _ordered(table: Table, key: str, axes: tuple[Axis, Axis], states: int | None, context: Context) -> Floats:
    name, (down, across), (rows, columns) = key.rpartition(".")[2], axes, table.values.shape
    if {"col", "column", "j"} & {*map(str.lower, table.columns)} and "value" in map(str.lower, table.columns):
        raise ValueError("it lists entries by row and column. Save the matrix in full, or as Matrix Market.")
    if name in _STATES and (min(rows, columns) > 1 or states == 1):  # a row for each system of a fleet
        down, across = Axis(), down
    elif 1 in (rows, columns) and (rows == 1) != (states == 1):  # a list, written the other way
        down, across = across, down
    return context.once(Table.taken, table, *orders(table, key, down, across, axes[1] if name in ("A", "B") else None))


def _follow_labels(table: Keys, key: str, axes: Axes, system: _System | None, context: Context) -> None:
    for name, pair in axes.items():
        if is_frame(frame := table.get(name)) and frame.index.nlevels > 1:
            raise InputError(
                f"{key}.{name}: its rows have a MultiIndex. Keep one level of labels with .droplevel(...), "
                "or pass .to_numpy() to have it read by position."
            )
        if (labelled := table_of(table.get(name), context, f"{key}.{name}")) is not None:
            states = system.size("A", context) if system and name != "A" else None
            inputs = system.inputs_given(context) if system and name == "B" and labelled.others else None
            count = table.get("count") if key.startswith("known") else 1
            with blaming(f"{key}.{name}", table[name]):
                labelled = context.once(_settled, labelled, name, states, inputs, count)
                table[name] = _ordered(labelled, f"{key}.{name}", pair, states, context)


def _take_names(system: _System, context: Context) -> None:
    """A model's or a table's own names stand in for those that are not given, and must not contradict the others."""
    for key, matrix, axis in (("state_names", "A", system.states), ("input_names", "B", system.inputs)):
        given, own = system.table.get(key), axis.names
        if isinstance(given, list | tuple) and all(isinstance(name, str) and name.strip() for name in given):
            with blaming(f"{system.key}.{key}"):
                axis.check(tuple(given), f"{system.key}.{key}")
        elif given is None and own and not all(map(_PLACEHOLDER.fullmatch, own)):
            is_whole = all(map(str.strip, own)) and len({*own}) == len(own) == system.size(matrix, context)
            system.table[key] = list(own) if is_whole else None


def _system(key: str, table: Keys, leader: _System | None, context: Context) -> _System:
    model = apply_model(table, context, key)
    x, u = Axis(model.states, f"{key}.model"), Axis(model.inputs, f"{key}.model")
    axes = {"A": (x, x), "B": (x, u), "Q": (x, x), "R": (u, u), "noise": (x, x), "x0": (x, Axis())}
    axes |= {"A1": (x, leader.states), "B1": (x, leader.inputs)} if leader else {}
    system = _System(key, table, x, u, model.period)
    _follow_labels(table, key, axes, system, context)
    _take_names(system, context)
    return system


def _period(system: _System, tables: Keys) -> Period | None:
    seconds = tables.get("step_seconds")
    seconds = seconds if isinstance(seconds, int | float) and seconds > 0 else system.period
    return Period(seconds, system.period or seconds) if seconds else None


def _read_signals(system: _System, tables: Keys, context: Context) -> Labels:
    """Reads each table with a row for each step as a log is read. Returns the headings of the disturbances."""
    table, period, horizon = system.table, _period(system, tables), tables.get("horizon")
    horizon, headings = horizon if isinstance(horizon, int) else 1, Axis()
    for key, disturbance in own_tables(table, "disturbance") if isinstance(table.get("disturbance"), Mapping) else ():
        key = f"{system.key}.{key}"
        if is_unread(disturbance.get("signal"), context):
            layout = Layout({"disturbance": ("",) * (system.disturbances(context) or 1)}, period)
            if signal := read_signal(disturbance["signal"], layout, 1, horizon, context, f"{key}.signal"):
                disturbance["signal"], headings = signal.values, Axis(signal.columns, f"{key}.signal")
        _follow_labels(disturbance, key, {"gain": (system.states, headings)}, system, context)
    for name in ("setpoint", "offset"):
        if not is_unread(table.get(name), context):
            continue
        states, own = system.size("A", context) or table.get("states"), table.get("state_names")
        states = states if isinstance(states, int) else 1
        names = (*map(str, own if isinstance(own, list | tuple) else ()), *[""] * states)[:states]
        count = table.get("count") if system.key.startswith("known") else 1
        count, layout = count if isinstance(count, int) else None, Layout({"x": names}, period)
        if signal := read_signal(table[name], layout, count, horizon, context, f"{system.key}.{name}"):
            table[name] = signal.values
        else:
            _follow_labels(table, system.key, {name: (system.states, Axis())}, system, context)
    return headings.names


def _check_periods(systems: list[_System]) -> None:
    periods = [(system.key, system.period) for system in systems if system.period and system.table.get("count") != 0]
    for key, period in periods:
        if not is_same_time(period, periods[0][1]):
            raise InputError(
                f"{key}: its sample time is {period:g}, but that of {periods[0][0]} is {periods[0][1]:g}, and all "
                "systems step together. Sample them at the same interval."
            )


def _simulated(tables: Keys) -> list[_System]:
    """The simulator, if it gives the time of its step."""
    simulator = tables.get("simulator")
    kinds = simulator.items() if isinstance(simulator, Mapping) else ()
    steps = {kind: table.get("step") for kind, table in kinds if kind != "options" and isinstance(table, Mapping)}
    return [
        _System(f"simulator.{kind}", {}, Axis(), Axis(), step)
        for kind, step in steps.items()
        if isinstance(step, int | float) and step > 0
    ]


def _logs(given: object, leader: _System, period: Period | None, headings: Labels, context: Context) -> object:
    """None if the plant's table does not give its sizes, which validation will report."""
    names, is_whole = {}, False
    if leader.key == "system":  # a network's log is of the whole plant
        try:
            is_whole = not JointPlantSpec(WholeSystem.model_validate(leader.table, context=context)).is_star
        except ValidationError:
            return None
    for part, kind, matrix in (("x", "state", "A"), ("u", "input", "B")):
        size = leader.table.get(f"{kind}s") or leader.size(matrix, context)
        own = leader.table.get(f"{kind}_names")
        if isinstance(size, list | tuple) and size:
            size = sum(size) if is_whole else size[0]
        if not isinstance(size, int) or not 0 < size <= (MAX_DENSE if is_whole else MAX_SIZE):
            return None
        names[part] = (*map(str, own if isinstance(own, list | tuple) else ()), *[""] * size)[:size]
    if leader.table.get("disturbance") is not None:
        if not (count := leader.disturbances(context)):
            return None
        names["disturbance"] = ("",) * count
    return logs_of(given, Layout(names, period, {"disturbance": headings}), context)


def inputs(given: Mapping[str, object], context: Context) -> Keys:
    """The tables with arrays in place of models and labelled matrices. What is malformed is left for validation."""
    tables = dict(given)
    plants = (*own_tables(tables, "unknown"), *own_tables(tables, "system"))
    leaders = [_system(key, table, None, context) for key, table in plants]
    leader = leaders[0] if leaders else _System("unknown", {}, Axis(), Axis(), None)
    known = [_system(key, table, leader, context) for key, table in own_tables(tables, "known")]
    _check_periods([leader, *known, *_simulated(tables)])
    for system in (leader, *known):  # a discrete model's sample time is in no key yet
        is_lost = system.period and system.table.get("sample_time") is None and system.table.get("count") != 0
        if is_lost and tables.get("step_seconds") is None:
            tables["step_seconds"] = system.period
    headings = [_read_signals(system, tables, context) for system in (leader, *known)]

    singles = [leader, *takewhile(lambda system: system.table.get("count") in (None, 1), known)]
    x, u = Axis.joined(*(one.states for one in singles)), Axis.joined(*(one.inputs for one in singles))
    for key, table in own_tables(tables, "cost"):
        _follow_labels(table, key, {"Q": (x, x), "R": (u, u)}, None, context)
    both = Axis.joined(leader.states, leader.inputs) if leader.key == "unknown" else leader.states
    for key, table in (*own_tables(tables, "learner"), *own_tables(tables, "agents")):
        axes = dict.fromkeys(("prior_mean", "prior_std"), (leader.states, both)) | {"prior_cov": (both, both)}
        _follow_labels(table, key, axes, leader, context)
        if key == "learner" and table.get("data") is not None:
            table["data"] = _logs(table["data"], leader, _period(leader, tables), headings[0], context)
    return tables
