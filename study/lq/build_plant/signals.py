"""From a study's set-points, offsets and disturbances to the plant's signals."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy import sparse

from coseed.errors import InputError
from coseed.formatting import counted
from coseed.lq.build_plant.shapes import shaped
from coseed.lq.build_plant.tables import Place
from coseed.lq.signal_spec import Entry, columns_of
from coseed.numerics.arrays import Floats, Ints
from coseed.numerics.schedule import Schedule
from coseed.plant.lq.model import Sparse
from coseed.plant.lq.signals import Disturbances, Signals
from coseed.runtime.system.memory import require_memory

MAX_SIGNALS = 200
_BYTES = 40  # of one signal in one step, with its copies


class Series(NamedTuple):
    """Each row of `values` holds from its step until the next."""

    steps: Ints
    values: Floats


def _each_system(key: str, value: Floats, size: int, count: int) -> Floats | None:
    """One value for all systems, or one for each. None if it is neither."""
    if value.ndim == 0 and (size == 1 or value == 0):
        return np.full((1, size), value)
    if value.size == size and value.ndim <= 2 and max(value.shape, default=1) == size:
        return value.reshape(1, size)
    if value.shape == (count, size) or (size == 1 and value.shape in ((count,), (1, count))):
        return value.reshape(count, size)
    if value.ndim == 0 or (value.ndim == 1 and size > 1):
        raise InputError(f"{key}: it has {counted(value.size, 'number')}, but must be a list of {size}.")
    return None


def series_of(key: str, given: Floats | list[Entry], size: int, count: int, horizon: int) -> Series:
    """Rows of `size` numbers, or of that many for each of `count` systems. What lies past the horizon is cut off."""
    if isinstance(given, list):
        rows = [_each_system(f"{key}.{index}.value", entry.value, size, count) for index, entry in enumerate(given)]
        found = [row for row in rows if row is not None]
        if len(found) < len(rows):
            index = [row is None for row in rows].index(True)
            raise InputError(f"{key}.{index}.value: it must be a list of {size}, or have such a row for each system.")
        steps, values = (
            np.array([entry.at for entry in given]),
            np.reshape(np.broadcast_arrays(*found), (len(found), -1)),
        )
    elif (constant := _each_system(key, given, size, count)) is not None:
        steps, values = np.ones(1, np.int64), constant.reshape(1, -1)
    else:
        values = given.reshape(-1, 1) if size == 1 and max(given.shape) == given.size else given
        if values.shape[1:] != (size,):
            raise InputError(
                f"{key}: it is {' x '.join(map(str, given.shape))}, but must have {counted(size, 'column')} and a row "
                "for each step. Remove other columns, such as the time."
            )
        if len(values) < horizon:
            fleet = f" For a constant, give one row, or one for each of the {count} systems." * (count > 1)
            raise InputError(
                f"{key}: it has {counted(len(values), 'row')}, and the horizon is {horizon:,} steps. "
                f"Give a row for each step, or shorten the horizon.{fleet}"
            )
        steps = np.arange(1, len(values) + 1)
    return Series(steps[steps <= horizon], values[steps <= horizon])


class _Register:
    """The distinct signals so far. The first is the constant 1."""

    def __init__(self) -> None:
        self.names, self.series = ["1"], [Series(np.ones(1, np.int64), np.ones(1))]
        self._known: dict[bytes, int] = {}

    def express(self, key: str, series: Series) -> tuple[Ints, Floats]:
        """Each column as a signal's index, and a factor of that signal."""
        varies = (series.values != series.values[0]).any(axis=0)
        indices = np.zeros(len(varies), np.int64)
        for column in np.flatnonzero(varies):
            values = series.values[:, column]
            new = np.append(True, values[1:] != values[:-1])
            signal = Series(series.steps[new], values[new])
            indices[column] = self._known.setdefault(signal.steps.tobytes() + signal.values.tobytes(), len(self.names))
            if indices[column] == len(self.names):
                self.names.append(key if len(varies) == 1 else f"{key}.{column}")
                self.series.append(signal)
            if len(self.names) > MAX_SIGNALS:
                raise InputError(
                    f"{key}: the study has more than {MAX_SIGNALS} different signals, and every agent is sent all. "
                    "Let systems share their schedules."
                )
        return indices, np.where(varies, 1.0, series.values[0])

    def schedule(self) -> Schedule:
        steps = reduce(np.union1d, (series.steps for series in self.series))
        require_memory(_BYTES * len(steps) * len(self.names), "horizon: the signals", "Shorten it.")
        columns = [series.values[np.searchsorted(series.steps, steps, "right") - 1] for series in self.series]
        return Schedule.jumping(steps, np.column_stack(columns))


def disturbance_gain(key: str, gain: Floats, states: int, stack: bool = False) -> Floats:
    signals = gain.shape[-1] if gain.ndim > 1 else gain.size if states == 1 else 1
    return shaped(key, gain, states, signals, "with a row for each state and a column for each signal", stack)


def _gain_of(place: Place) -> Floats:
    """A stack of gains. Without a model, there are zeros for each column of the signal."""
    given = place.table.disturbance
    assert given is not None
    if given.gain is None:
        return np.zeros((1, place.states, columns_of(given.signal)))
    return disturbance_gain(f"{place.key}.disturbance.gain", given.gain, place.states, stack=True)


class Drive(NamedTuple):
    """What drives system 1, before any sampling: `offset` + `gain` `measured` v, of the learned signals v."""

    offset: Series
    gain: Floats
    measured: Floats


class _Terms:
    """A matrix from the signals to the whole state, entry by entry."""

    def __init__(self) -> None:
        self._parts: list[Sequence[Floats | Ints]] = [(np.zeros(0), np.zeros(0, np.int64), np.zeros(0, np.int64))]

    def add(self, place: Place, signals: Ints, factors: Floats) -> None:
        """Both have the axes (systems, states, terms), or broadcast to them."""
        rows = place.first_state + np.arange(place.count * place.states).reshape(place.count, place.states, 1)
        self._parts.append([part.ravel() for part in np.broadcast_arrays(factors, rows, signals)])

    def matrix(self, shape: tuple[int, int]) -> Sparse:
        values, rows, columns = (np.concatenate(parts) for parts in zip(*self._parts, strict=True))
        return sparse.csr_array((values, (rows, columns)), shape)


def build_signals(places: Sequence[Place], d: int, horizon: int) -> tuple[Signals, Drive]:
    """The signals, whose `drive` still has system 1's rows and is not sampled, and what is hidden of system 1."""
    register, drive, setpoint = _Register(), _Terms(), _Terms()
    hidden = Drive(Series(np.ones(1, np.int64), np.zeros((1, d))), np.zeros((d, 0)), np.zeros((0, 1)))
    disturbances = Disturbances([], [])
    for place in places:
        key, table, count, n = place.key, place.table, place.count, place.states
        if table.disturbance is not None:
            gain = _gain_of(place)
            if len(gain) not in (1, count):
                raise InputError(f"{key}.disturbance.gain: it is for {len(gain)} systems, and the table has {count}.")
            series = series_of(f"{key}.disturbance.signal", table.disturbance.signal, gain.shape[2], 1, horizon)
            signals, factors = register.express(f"{key}.disturbance", series)
            drive.add(place, signals, gain * factors)
            disturbances.signals.extend(signals.tolist())
            disturbances.factors.extend(factors.tolist())
            if place is places[0]:
                measured = factors[:, None] * np.eye(len(register.names))[signals]
                hidden = hidden._replace(gain=gain[0, :d], measured=measured)
        for name, terms in (("offset", drive), ("setpoint", setpoint)):
            if (given := getattr(table, name)) is None:
                continue
            series = series_of(f"{key}.{name}", given, n, count, horizon)
            if name == "offset" and place is places[0]:  # nobody is sent how system 1's changes
                hidden = hidden._replace(offset=Series(series.steps, series.values[:, :d].copy()))
                series.values[:, :d] = series.values[0, :d]
            signals, factors = register.express(f"{key}.{name}", series)
            terms.add(place, signals.reshape(-1, n, 1), factors.reshape(-1, n, 1))
    shape = places[-1].first_state + places[-1].count * places[-1].states, len(register.names)
    learned, matrices = hidden.measured.shape[1], (drive.matrix(shape), setpoint.matrix(shape))
    return Signals(register.schedule(), register.names, learned, *matrices, disturbances), hidden
