"""The actuators' limits, and whether they can hold the set-points."""

from collections.abc import Sequence

import numpy as np

from coseed.errors import InputError
from coseed.formatting import counted
from coseed.lq.build_plant.tables import Place
from coseed.numerics.arrays import Floats
from coseed.plant.lq.model import Model
from coseed.plant.lq.signals import Signals

_BRIEF = 100  # a set-point that lasts less than this fraction of the run need not be held
_ROUNDING = 1e-8


def _bounds(place: Place, side: int) -> Floats:
    assert place.table.input_limits is not None
    shape, none = (place.count, place.inputs), (-np.inf, np.inf)[side]
    try:
        bounds = np.array(place.table.input_limits[side], float)
    except ValueError:  # its rows have different lengths
        bounds = np.empty(0)
    bounds = bounds[:, None] if place.inputs == 1 and bounds.ndim == 1 else bounds
    if bounds.shape not in ((), shape, shape[1:], (1, place.inputs)):
        raise InputError(
            f"{place.key}.input_limits: the {('low', 'high')[side]} limit must be a number, or a list for "
            f"{counted(place.inputs, 'input')}. Write [lows, highs], like [[0, -1], [5, 1]]."
        )
    return np.broadcast_to(np.where(np.isnan(bounds), none, bounds), shape).ravel()


def input_limits(places: Sequence[Place], inputs: int) -> Floats:
    """A row of lows and a row of highs for the whole input."""
    limits = np.repeat([[-np.inf], [np.inf]], inputs, axis=1)
    for place in places:
        if place.table.input_limits is not None:
            low, high = _bounds(place, 0), _bounds(place, 1)
            if (wrong := np.flatnonzero(low >= high)).size:
                raise InputError(
                    f"{place.key}.input_limits: input {wrong[0] % place.inputs + 1} would run from {low[wrong[0]]:g} "
                    f"to {high[wrong[0]]:g}. Write [lows, highs], with each low below its high."
                )
            limits[:, place.first_input : place.first_input + len(low)] = low, high
    return limits


def _stretches(signals: Signals, horizon: int) -> list[tuple[int, Floats]]:
    """The first step and the mean signals of each long stretch with one set-point, or else of the whole run."""
    steps, values = signals.schedule
    lengths, goals = np.diff(steps, append=horizon + 1), values[:, np.unique(signals.setpoint.nonzero()[1])]
    firsts = np.flatnonzero(np.append(True, (goals[1:] != goals[:-1]).any(axis=1)))
    spans, sums = np.add.reduceat(lengths, firsts), np.add.reduceat(lengths[:, None] * values, firsts)
    long = np.flatnonzero(spans * _BRIEF >= horizon)
    return [(steps[firsts[i]], sums[i] / spans[i]) for i in long] or [(1, sums.sum(axis=0) / horizon)]


def _has_substitute(B: Floats, wanted: Floats, limits: Floats) -> bool:
    """Whether some input within the limits has the same effect, as where a heater stands in for a cooler."""
    from scipy.optimize import lsq_linear

    units = np.maximum(abs(wanted), abs(np.clip(wanted, *limits)))
    units[units == 0] = np.where(np.isfinite(span := limits[1] - limits[0]), span, 1.0)[units == 0]
    sizes = abs(B * units).sum(axis=1, keepdims=True)
    effects = B * units / np.where(sizes > 0, sizes, 1)
    return bool(abs(lsq_linear(effects, effects @ (wanted / units), limits / units, "bvls").fun).max() < _ROUNDING)


def check_reach(
    places: Sequence[Place],
    model: Model,
    B1: Floats,
    signals: Signals,
    steady_input: Floats,
    limits: Floats,
    horizon: int,
) -> None:
    """Refuse a set-point that the limits cannot hold. `steady_input` takes the signals to the best steady input."""
    for step, v in _stretches(signals, horizon):
        wanted = steady_input @ v
        beyond = abs(np.clip(wanted, *limits) - wanted) > _ROUNDING * (abs(steady_input) @ abs(v))
        for system in np.unique(np.searchsorted(model.inputs, np.flatnonzero(beyond), "right") - 1):
            x, u = (slice(*bounds[system : system + 2]) for bounds in (model.states, model.inputs))
            place = next(place for place in reversed(places) if place.first_input <= u.start)
            if place.table.setpoint is None:
                continue
            if not _has_substitute(model.B[x, u].toarray() if system else B1, wanted[u], limits[:, u]):
                index = u.start + int(beyond[u].argmax())
                raise InputError(
                    f"{place.key}.setpoint: to hold it from step {step:,}, input {index - u.start + 1} of system "
                    f"{system + 1} must be {wanted[index]:.4g}, but input_limits allow {limits[0, index]:g} to "
                    f"{limits[1, index]:g}. Move the set-point, or widen the limits."
                )
