"""System 1's true parameter over the run: its [A B] and its gains on the learned signals."""

from collections.abc import Iterator, Sequence
from functools import reduce

import numpy as np

from coseed.errors import InputError
from coseed.lq.build_plant.shapes import shaped
from coseed.lq.build_plant.signals import Drive
from coseed.lq.build_plant.tables import Place
from coseed.lq.models import sampled
from coseed.lq.signal_spec import Change
from coseed.numerics.arrays import Floats
from coseed.numerics.schedule import Schedule


def _course(name: str, first: Schedule, changes: Sequence[Change]) -> Schedule:
    """One of the parameter's matrices, as the changes move it."""
    steps, values = first.steps.tolist(), list(first.values)
    for index, change in sorted(enumerate(changes), key=lambda entry: entry[1].at):
        if (value := getattr(change, name)) is None:
            continue
        key, start = f"changes.{index}.{name}", change.at - (change.until is None)
        if not values[0].size:
            raise InputError(f"{key}: system 1 has no disturbance. Give it one.")
        if start < steps[-1]:
            raise InputError(f"{key}: it is still changing until step {steps[-1]:,}. Let one change follow the other.")
        if start > steps[-1]:
            steps, values = [*steps, start], [*values, values[-1]]
        steps.append(change.until or change.at)
        values.append(shaped(key, value, len(values[0]), values[0].shape[1], "like system 1's first"))
    return Schedule(np.array(steps), np.array(values))


def true_parameter(
    A: Floats, B: Floats, drive: Drive, changes: Sequence[Change], sample_time: float | None, horizon: int
) -> Schedule:
    """The matrices are as the study gives them. A ramp is a straight line between the sampled ones."""
    offset = Schedule.jumping(drive.offset.steps, drive.offset.values[:, :, None])
    firsts = {"A": A, "B": B, "disturbance_gain": drive.gain}
    courses = [_course(name, Schedule.constant(first), changes) for name, first in firsts.items()]
    courses.append(_course("offset", offset, changes))
    steps = reduce(np.union1d, (course.steps for course in courses))
    A, B, gain, offsets = (course.on(steps) for course in courses)
    gains = (gain[..., None] * drive.measured).sum(axis=2)
    gains[:, :, :1] += offsets
    thetas = np.concatenate(sampled("changes", A, np.concatenate([B, gains], axis=2), sample_time), axis=2)
    return Schedule(steps, thetas).until(horizon)


def past_horizon(places: Sequence[Place], changes: Sequence[Change], horizon: int) -> Iterator[str]:
    """A warning for each change that the run ends too soon for, and for the first such entry of each schedule."""
    for index, change in enumerate(changes):
        if change.at > horizon:
            yield f"changes.{index}.at: step {change.at} is past the horizon, so this change never comes."
        elif (change.until or 0) > horizon:
            yield f"changes.{index}.until: step {change.until} is past the horizon, so this ramp never ends."
    for place in places:
        table = place.table
        signal = table.disturbance and table.disturbance.signal
        for key, given in (("setpoint", table.setpoint), ("offset", table.offset), ("disturbance.signal", signal)):
            if isinstance(given, list) and given[-1].at > horizon:
                index = sum(entry.at <= horizon for entry in given)
                late = f"{place.key}.{key}.{index}.at: step {given[index].at}"
                yield f"{late} is past the horizon, so the schedule ends before it."
