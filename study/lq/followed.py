"""Which states and inputs of replica 0 are followed over time."""

from collections.abc import Sequence

import numpy as np

from coseed.lq.build_plant.scenario import Scenario
from coseed.lq.build_plant.tables import places_of
from coseed.lq.spec import LinearSpec
from coseed.numerics.arrays import Ints
from coseed.plant.lq.course import span_ends
from coseed.plant.lq.model import Model
from coseed.storage.files import Arrays

_MOST, _MOST_INPUTS = 12, 4  # of system 1
_ENOUGH = 8  # no other system is followed if that would make more


class Followed:
    """System 1, as far as there is room, and then the first `watched` systems that fit whole.

    `columns` are their places in the plant's row (x, u).
    """

    def __init__(self, model: Model, watched: Sequence[int]) -> None:
        m = min(model.m, max(_MOST_INPUTS, _MOST - model.d))
        sizes = {0: (min(model.d, _MOST - m), m)}
        for system in watched[1:]:
            size = tuple(int(bounds[system + 1] - bounds[system]) for bounds in (model.states, model.inputs))
            if sum(map(sum, sizes.values())) + sum(size) <= _ENOUGH:
                sizes[system] = size[0], size[1]
        rows = [(system, kind, i) for system, size in sizes.items() for kind in (0, 1) for i in range(size[kind])]
        self._rows: Ints = np.array(rows)
        system, is_input, index = self._rows.T
        firsts = np.where(is_input, model.states[-1] + model.inputs[system], model.states[system])
        self.columns: list[int] = (firsts + index).tolist()

    def arrays(self, spec: LinearSpec, scenario: Scenario, earlier: Sequence[int]) -> Arrays:
        """What the figures need beside the course itself."""
        ends, model = span_ends(spec.horizon, earlier), scenario.system.model
        arrays: Arrays = {"course_of": self._rows + np.array([1, 0, 0]), "course_steps": ends}
        if signals := scenario.signals:
            setpoints, v = np.full((len(self.columns), len(ends)), np.nan), signals.schedule.on(ends)
            for place in places_of(spec, scenario.system.plant_spec):
                states = range(place.first_state, place.first_state + place.count * place.states)
                for row, column in enumerate(self.columns):
                    if column in states and place.table.setpoint is not None:
                        setpoints[row] = signals.setpoint[[column]] @ v.T
            arrays["course_setpoint"] = setpoints
        if spec.changes:
            arrays["last_theta"] = scenario.theta.at(spec.horizon)[:, : model.d + model.m]
        return arrays
