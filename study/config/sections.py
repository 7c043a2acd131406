"""The tables of a study file that every family has, and the base class of all tables."""

from collections.abc import Mapping
from dataclasses import fields
from typing import TYPE_CHECKING, Any, Self

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, create_model, field_validator, model_validator

from coseed.config.errors import BadKeyError, suggestion
from coseed.runtime.job import Settings

MAX_REPLICAS = 1_000_000
ALL_AGENTS = 10**9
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
            fields = cls.model_fields
            for key, value in table.items():
                if key not in fields:
                    raise BadKeyError(str(key), f"unknown key. {suggestion(str(key), list(fields))}")
                if isinstance(value, bool) and fields[key].annotation in _NUMBERS:
                    raise BadKeyError(key, f"{str(value).lower()} is not allowed. It should be a number.")
        return table


def _as_section(plain: type) -> type[Section]:
    """A dataclass's fields as a table, with their types, defaults, limits (in `metadata`) and docstrings."""
    described = TypeAdapter(plain).json_schema()["properties"]
    keys: dict[str, Any] = {
        key.name: (key.type, Field(key.default, description=described[key.name]["description"], **key.metadata))
        for key in fields(plain)
    }
    return create_model(plain.__name__, __base__=Section, **keys)


if TYPE_CHECKING:

    class _SettingsKeys(Section, Settings): ...

else:
    _SettingsKeys = _as_section(Settings)


class Runtime(_SettingsKeys):
    """How a study is run. Nothing here changes a result."""

    batch: int | None = Field(None, ge=1)
    """The number of replicas that run together and travel in one message. By default the batches are equal, as large as
    pays, and hold at most 500 replicas. The result of one batch may take up to 4 GiB."""
    agents_per_actor: int | None = Field(None, ge=1)
    """The most agents that share a process, and with it any computations that they have in common. By default that is
    one on Ray, and all on the local engine. A run keeps its number when it is resumed or extended."""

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

    @property
    def packing(self) -> int:
        return self.agents_per_actor or (ALL_AGENTS if self.engine == "local" else 1)

    def settings(self) -> Settings:
        return Settings(**self.model_dump(include=set(_SettingsKeys.model_fields)))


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

    def with_runtime(self, **keys: object) -> Self:
        return self.model_copy(update={"runtime": self.runtime.model_copy(update=keys)})
