"""The kinds of value that set-points, offsets, disturbances and limits have in a study."""

from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Annotated, Self

import numpy as np
from pydantic import (
    Field,
    PlainSerializer,
    PlainValidator,
    ValidationInfo,
    WithJsonSchema,
    WrapValidator,
    model_validator,
)

from coseed.config.errors import BadKeyError
from coseed.config.sections import Section
from coseed.matrices.values import MATRIX_SCHEMA, Matrix, to_matrix
from coseed.numerics.arrays import Floats

Bound = float | list["Bound"] | None


class Entry(Section):
    """One value of a schedule."""

    at: int = Field(ge=1, le=2**53)
    """The step from which the value holds. The first entry's is 1."""
    value: Matrix
    """The value."""


def _timed(value: object, handler: Callable[[object], list[Entry]], info: ValidationInfo) -> Floats | list[Entry]:
    if isinstance(value, Mapping):
        raise ValueError("it is a table. Give numbers, a file, or a list like [{ at = 1, value = 21 }].")
    if not (isinstance(value, list | tuple) and any(isinstance(part, Mapping | Entry) for part in value)):
        return to_matrix(value, info)
    entries = handler(value)
    if entries[0].at != 1:
        raise BadKeyError("0.at", f"it is {entries[0].at}, so the steps before have no value. Begin with at = 1.")
    for index, (earlier, later) in enumerate(pairwise(entries), 1):
        if later.at <= earlier.at:
            raise BadKeyError(f"{index}.at", f"it is {later.at}, and the one before {earlier.at}. Put them in order.")
    return entries


_ENTRY = {
    "type": "object",
    "properties": {"at": {"type": "integer"}, "value": MATRIX_SCHEMA},
    "required": ["at", "value"],
}
Timed = Annotated[
    list[Entry],  # or an array
    WrapValidator(_timed),
    PlainSerializer(lambda value: [dict(entry) for entry in value] if isinstance(value, list) else value),
    WithJsonSchema({"anyOf": [MATRIX_SCHEMA, {"type": "array", "items": _ENTRY}]}),
]


def columns_of(signal: Floats | list[Entry]) -> int:
    """The number of signals in a schedule, or in a matrix with a row for each step."""
    return signal[0].value.size if isinstance(signal, list) else signal.shape[-1] if signal.ndim > 1 else 1


def _bound(value: object, none: float) -> Bound:
    """JSON has no infinity, so no limit is kept as None."""
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if isinstance(value, list | tuple):
        return [_bound(part, none) for part in value]
    if value is None or value == none:
        return None
    if isinstance(value, bool) or not isinstance(value, int | float) or not np.isfinite(value):
        raise ValueError(f"{value!r} is not a limit. Give a number, or {none} for none.")
    return float(value)


def _limits(value: object) -> list[Bound]:
    if not isinstance(value, list | tuple | np.ndarray) or np.shape(np.array(value, object))[:1] != (2,):
        raise ValueError("it must be [low, high]. Each is a number, or a list with an entry for each input.")
    return [_bound(value[0], -np.inf), _bound(value[1], np.inf)]


InputLimits = Annotated[
    list[object],
    PlainValidator(_limits),
    PlainSerializer(lambda value: value),
    WithJsonSchema({"type": "array", "minItems": 2, "maxItems": 2, "items": MATRIX_SCHEMA}),
]


class Disturbance(Section):
    """A measured disturbance, which adds `gain` times `signal` to the next state."""

    gain: Matrix | None = None
    """A row for each state and a column for each signal. System 1's is hidden, like its B. It is required, except where
    `states` and `inputs` stand in place of a model."""
    signal: Timed
    """A file or a matrix with a row for each step and a column for each signal, or a schedule like `setpoint`'s. All
    agents are sent the current row."""


class Change(Section):
    """A jump or a ramp of system 1, of which nobody is told."""

    at: int = Field(ge=2, le=2**53)
    """The step from which the new values hold. With `until`, it is the last step with the old ones."""
    until: int | None = Field(None, le=2**53)
    """The step at which a ramp reaches the new values."""
    A: Matrix | None = None
    """System 1's new A. Like the other new values, it is continuous if the system has a `sample_time`."""
    B: Matrix | None = None
    """System 1's new B."""
    offset: Matrix | None = None
    """System 1's new offset."""
    disturbance_gain: Matrix | None = None
    """System 1's new `disturbance.gain`."""

    @model_validator(mode="after")
    def _changes_something(self) -> Self:
        if self.A is None and self.B is None and self.offset is None and self.disturbance_gain is None:
            raise BadKeyError("B", "nothing changes. Give a new A, B, offset or disturbance_gain.")
        if self.until is not None and self.until <= self.at:
            raise BadKeyError("until", f"it must come after at = {self.at}. Leave it out for a jump.")
        return self
