"""The keys of [live]."""

from collections.abc import Mapping
from typing import Self

from pydantic import Field, model_validator

from coseed.config.errors import BadKeyError
from coseed.config.sections import Runtime, Section
from coseed.matrices.values import Matrix


class LiveSpec(Section):
    """The keys of [live]."""

    period: float = Field(ge=1e-5, le=1e6)
    """The seconds from one step to the next, by the wall clock."""
    answer_within: float | None = Field(None, gt=0)
    """The seconds that an agent has for its answer, up to `period`, which is the default. A simulator's `apply` is
    called no later than this."""
    safe_input: Matrix | None = None
    """The input that is applied for a late or lost agent. It is a list with an entry for each input of the whole plant,
    or one number for all. By default the agent's last input is held."""
    hold: int = Field(0, ge=0)
    """The number of steps for which the last input is held, before `safe_input` takes its place."""

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if (self.answer_within or 0) > self.period:
            raise BadKeyError("answer_within", f"it is longer than the period of {self.period:g} s. Lower it.")
        if self.hold and self.safe_input is None:
            raise BadKeyError("hold", "without safe_input, an input is held for ever. Give that, or remove this key.")
        return self


def one_at_a_time(table: object) -> object:
    """An arm's table, with the defaults of [runtime] that [live] calls for."""
    if isinstance(table, Mapping) and table.get("live") is not None:
        runtime = table.get("runtime", {})
        if isinstance(runtime := dict(runtime) if isinstance(runtime, Runtime) else runtime, Mapping):
            return {
                **table,
                "runtime": {**runtime, **{key: 1 for key in ("batch", "teams") if runtime.get(key) is None}},
            }
    return table
