"""The tables of a study file that every family has, and the base class of all tables."""

from collections.abc import Mapping
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from coseed.config.errors import BadKeyError, suggestion
from coseed.runtime.job import Settings

MAX_REPLICAS = 1_000_000
_NUMBERS = (int, float, int | None, float | None)  # pydantic would read a bool as one of them


class Section(BaseModel):
    """A table of the study file. The docstring under each field describes its key in the manual and in editors."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True, use_attribute_docstrings=True
    )

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, table: object) -> object:
        if isinstance(table, Mapping):
            for key, value in table.items():
                if key not in cls.model_fields:
                    raise BadKeyError(str(key), f"unknown key. {suggestion(str(key), list(cls.model_fields))}")
                if isinstance(value, bool) and cls.model_fields[key].annotation in _NUMBERS:
                    raise BadKeyError(key, f"{str(value).lower()} is not allowed. It should be a number.")
        return table


class Runtime(Section):
    """How a study is run. Nothing here changes a result."""

    engine: Literal["ray", "local"] = Settings.engine
    """`"ray"` gives the plant and each agent a process of its own. `"local"` runs them all in one process."""
    transport: Literal["socket", "ray"] = Settings.transport
    """With `"socket"`, steps travel directly between the processes. With `"ray"`, they travel as actor calls, which is
    slower but needs no ports other than Ray's."""
    address: str | None = None
    """The `HOST:PORT` of a running Ray cluster. Without it, Ray is started on this machine's loopback."""
    batch: int | None = Field(None, ge=1)
    """The number of replicas that run together and travel in one message. By default the batches are equal, as large as
    pays, and hold at most 500 replicas. The result of one batch may take up to 4 GiB."""
    agents_per_actor: int = Field(1, ge=1)
    """The most agents that share a process. Raising it saves time and memory on the `local` engine too."""
    teams: int | None = Field(None, ge=1, le=1_000)
    """The number of batches that run side by side, up to 1,000. The default is 1 on `local`, and as many as have cores
    on `ray`."""
    placement: Literal["together", "spread"] | tuple[str, ...] = "together"
    """Where a team's processes go on a cluster. `"together"` puts them on one node, and `"spread"` on each node in
    turn. A list of node names puts the plant on the first, and the agents on the others in turn."""
    deadline: float = Field(Settings.deadline, gt=0, le=1e7)
    """The seconds that an agent may take over a step on `ray`, before the run stops and names it. Its start and its
    first step get ten times as long."""
    checkpoint_every: float = Field(Settings.checkpoint_every, gt=0)
    """The seconds between two checkpoints of a batch."""
    max_restarts: int = Field(Settings.max_restarts, ge=0)
    """How often a batch may start again from its checkpoint after it has lost a process."""

    @model_validator(mode="after")
    def _address_needs_ray(self) -> "Runtime":
        if self.address is not None and self.engine != "ray":
            raise BadKeyError("address", 'only the ray engine attaches to a cluster. Remove it, or set engine = "ray".')
        return self

    @field_validator("placement", mode="before")
    @classmethod
    def _known_placement(cls, value: object) -> object:
        names = isinstance(value, list | tuple) and value and all(isinstance(name, str) for name in value)
        if not names and not (isinstance(value, str) and value in ("together", "spread")):
            raise ValueError('it is not a placement. Write "together", "spread", or a list of node names.')
        return value

    def settings(self) -> Settings:
        return Settings(**self.model_dump(exclude={"batch", "agents_per_actor"}))


class Spec(Section):
    """One arm of a study. `model_dump()` must validate to the same spec, since `resume` reads it back."""

    kind: str
    """The problem family."""
    replicas: int = Field(ge=1, le=MAX_REPLICAS)
    """The number of independent repetitions of each arm, up to 1,000,000."""
    seed: int = 0
    """The source of all randomness. Arms with the same seed share the plant's noise, so their results are paired."""
    runtime: Runtime = Runtime()
    """How the study is run. Nothing in this table changes a result."""
