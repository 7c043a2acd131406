"""The keys of [simulator]."""

import os
from collections.abc import Callable
from typing import Annotated, Self, cast

from pydantic import BeforeValidator, Field, PlainValidator, model_validator

from coseed.config.errors import BadKeyError
from coseed.config.sections import Section
from coseed.lq.options import Name, Options
from coseed.matrices.values import AS_IS
from coseed.user_code.held import held, is_held

KINDS = ("python", "control", "gymnasium", "fmu")


def _reference_or(what: str, is_allowed: Callable[[object], bool]) -> PlainValidator:
    def validated(value: object) -> str | type:
        if (isinstance(value, str) and ":" in value) or is_held(value):
            return cast(str | type, value)
        if not is_allowed(value):
            raise ValueError(f'it is not {what}. Name one as "module:name" or, from Python, pass it.')
        return held(value)

    return PlainValidator(validated, json_schema_input_type=str)


_System = Annotated[str | type, _reference_or("a system of python-control", lambda it: hasattr(it, "updfcn")), AS_IS]
_Function = Annotated[str | type, _reference_or("a function", callable), AS_IS]
_File = Annotated[str, BeforeValidator(lambda file: os.fspath(file) if isinstance(file, os.PathLike) else file)]


class ControlSpec(Section):
    """A system of python-control."""

    system: _System
    """`"my_module:tanks"` for a discrete or continuous system, such as one from `control.nlsys`. From Python it may be
    the system itself. It starts from the study's `x0`."""
    step: float | None = Field(None, gt=0)
    """The time between two steps, during which the input is held. The default is a discrete system's own, or else the
    study's `sample_time`."""


class FmuSpec(Section):
    """A co-simulation FMU of FMI 2 or 3."""

    file: _File
    """The `.fmu` file, by its path from the study file."""
    states: list[str] = Field(min_length=1)
    """The names of the real variables that make up the state, in the study's order. An array gives all its entries."""
    inputs: list[str] = Field(min_length=1)
    """The names of the real inputs, in the study's order. Their `min` and `max` count as input limits."""
    disturbances: list[str] = Field(default_factory=list)
    """The names of the real inputs that are set to the study's disturbances, in their order."""
    step: float | None = Field(None, gt=0)
    """The time between two steps. The default is the study's `sample_time`."""
    seed: str | None = None
    """The name of an integer parameter that seeds the FMU's noise. Each replica sets it to a number of its own."""


class SimulatorSpec(Section):
    """The keys of [simulator]."""

    python: Name | None = None
    """`"my_module:Tank"` for a class with the methods `reset(rng)` and `step(u)`, which return the state. From Python
    it may be the class itself. If the study has disturbances, it is called as `step(u, disturbance)`."""
    control: ControlSpec | None = None
    """A system of python-control, whose states are the plant's. Its inputs are the agents', and then any disturbances.
    Its outputs are not used."""
    gymnasium: Name | None = None
    """The id of a Gymnasium environment whose actions are a `Box`, or its class as for `python`. The bounds of the
    actions count as input limits."""
    fmu: FmuSpec | None = None
    """A co-simulation FMU of FMI 2 or 3. It needs the extra `fmu`."""
    options: Options = Field(default_factory=dict)
    """The keyword arguments of the class or the environment, the `params` of the system, or the start values of the
    FMU's variables. `{ matrix = "K.csv" }` arrives as an array."""
    to_state: _Function | None = None
    """`"my_module:angles"` for a function from a Gymnasium observation to the state, or from Python the function
    itself. By default the observation is the state."""

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if sum(getattr(self, kind) is not None for kind in KINDS) != 1:
            raise ValueError("give exactly one of python, control, gymnasium and fmu.")
        if isinstance(self.python, str) and ":" not in self.python:
            raise BadKeyError("python", f'{self.python!r} names no module. Write it like "my_module:Tank".')
        if self.to_state is not None and self.gymnasium is None:
            raise BadKeyError("to_state", "only a Gymnasium environment has observations. Remove it.")
        return self

    @property
    def kind(self) -> str:
        """The one of `KINDS` that is given."""
        return next(kind for kind in KINDS if getattr(self, kind) is not None)
