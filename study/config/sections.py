"""The tables of a study file that every family has, and the base class of all tables."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from coseed.config.errors import BadKeyError, suggestion
from coseed.runtime.job import Settings

MAX_REPLICAS = 1_000_000
_NUMBERS = (int, float, int | None, float | None)  # pydantic would read a bool as one of them


class Section(BaseModel):
    """A table of the study file."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True, use_attribute_docstrings=False
    )

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, table: Any) -> Any:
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
    transport: Literal["socket", "ray"] = Settings.transport
    address: str | None = None
    batch: int | None = Field(None, ge=1)
    agents_per_actor: int = Field(1, ge=1)
    teams: int | None = Field(None, ge=1, le=1_000)
    placement: Literal["together", "spread"] | tuple[str, ...] = "together"
    deadline: float = Field(Settings.deadline, gt=0, le=1e7)
    checkpoint_every: float = Field(Settings.checkpoint_every, gt=0)
    max_restarts: int = Field(Settings.max_restarts, ge=0)

    @model_validator(mode="after")
    def _address_needs_ray(self) -> "Runtime":
        if self.address is not None and self.engine != "ray":
            raise BadKeyError("address", 'only the ray engine attaches to a cluster. Remove it, or set engine = "ray".')
        return self

    @field_validator("placement", mode="before")
    @classmethod
    def _known_placement(cls, value: Any) -> Any:
        names = isinstance(value, list | tuple) and value and all(isinstance(name, str) for name in value)
        if not names and not (isinstance(value, str) and value in ("together", "spread")):
            raise ValueError('it is not a placement. Write "together", "spread", or a list of node names.')
        return value

    def settings(self) -> Settings:
        return Settings(**self.model_dump(exclude={"batch", "agents_per_actor"}))


class Spec(Section):
    """One arm of a study. `model_dump()` must validate to the same spec, since `resume` reads it back."""

    kind: str
    replicas: int = Field(ge=1, le=MAX_REPLICAS)
    seed: int = 0
    runtime: Runtime = Runtime()
