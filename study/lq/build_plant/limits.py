"""The actuators' limits."""

from collections.abc import Sequence

import numpy as np

from coseed.errors import InputError
from coseed.formatting import counted
from coseed.lq.build_plant.tables import Place
from coseed.numerics.arrays import Floats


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
