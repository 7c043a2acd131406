"""What a problem family offers, so that commands, arms, sweeps, results and recovery are written once.

A family is a subclass of `Spec` in `coseed.<kind>.spec`. That module is imported to validate a study, so it
must not import Numba or SciPy; `solve`, `check` and `prepare` import what they need.

A family has `coseed.<kind>.inputs`, whose function of that name turns models and labelled tables into arrays before
validation. It changes copies of the tables, and leaves all other values as the objects that they are.

A family may also have `coseed.<kind>.measurements`, whose function of that name takes an arm's arrays and returns
more keys for its summary, and `coseed.<kind>.figures`, which `coseed.reporting.drawing` describes.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from hashlib import blake2b
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from coseed.runtime.job import Job, Settings

KINDS = ("lq", "switching")
MAX_REPLICAS = 1_000_000
T = TypeVar("T")
_NUMBERS = (int, float, int | None, float | None)  # pydantic would read a bool as one of them


def suggestion(word: str, choices: Sequence[str]) -> str:
    close = get_close_matches(word, choices, 1) or [choice for choice in choices if choice.lower() == word.lower()]
    return f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(choices)}."


class BadKeyError(ValueError):
    """Raised by a section's validator, to blame one of its keys rather than the whole section."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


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


@dataclass
class Context:
    """Shared by the arms of a study. Files and modules are looked up in `folder`; `cache` saves repeating
    work from arm to arm. Validators find it as `info.context`.

    `matrices` has what became of the caller's lists and arrays, by their ids. The caller may change them between
    calls, so each pass over the arms has its own.
    """

    folder: Path
    cache: dict[Any, Any] = field(default_factory=dict)
    matrices: dict[int, Any] = field(default_factory=dict)

    def once(self, key: tuple[Any, ...], make: Callable[[], T]) -> T:
        """What `make` returns, made once for all the arms that have the same key."""
        if key not in self.cache:
            self.cache[key] = make()
        value: T = self.cache[key]
        return value

    def fingerprint(self, value: Any) -> Hashable:
        """A key for `once`, from a spec's values. A large matrix that many arms share is read only once."""
        if isinstance(value, Mapping):
            return tuple((key, self.fingerprint(part)) for key, part in value.items())
        if isinstance(value, list | tuple):
            return tuple(map(self.fingerprint, value))
        if not isinstance(value, np.ndarray):
            return value if isinstance(value, type) else repr(value)
        if value.size <= 100:
            return value.shape, value.tobytes()
        # The array is kept beside its digest, so that no other takes its id.
        digest, _ = self.once(("digest", id(value)), lambda: (blake2b(value.tobytes()).digest(), value))
        return value.shape, digest


class Needs(NamedTuple):
    """What an arm takes, as far as its sizes tell."""

    actors: int  # agents' processes in a team
    result_bytes: int  # of the arm's arrays, roughly


class UsersAgent(NamedTuple):
    """An agent of the runtime that runs a class of the user's, and what is needed to vet it."""

    kind: type
    options: Mapping[str, Any]
    advice: str  # where its state and its randomness belong
    shared: Callable[[Any], Any]  # from the agent to what it holds of the user's for all replicas at once
    # Says why two copies of the agent differ, if they do. Without it, they are tried on their plant.
    trial: Callable[[Any, Any], str | None] | None = None
    rounds: bool = False  # it computes for many replicas at once, so its last bits may vary with their number


class Experiment(Protocol):
    """One arm, checked and ready to run.

    The plant's `result()` is a dict of arrays with a leading axis of replicas, which the batches' results
    are joined along. It holds at least `regret` (replicas, points), `optimal_cost` and `hash`, a uint64 that
    depends on the replica's whole trajectory.
    """

    last_step: int  # of the plant's rounds, for the progress bar
    largest_batch: int  # the most replicas that should travel together
    actors: int  # agents' processes in a team
    marks: list[str]  # each way in which the arm goes beyond the paper's information structure
    warnings: list[str]
    revision: int  # raised by each fix that changes the arm's bits, so that `resume` never mixes two algorithms
    users_agents: dict[int, UsersAgent]  # by their indices in a job

    def compile(self) -> None:
        """Compile the kernels that the jobs will need, so that no actor has to."""

    def job(self, replicas: range) -> Job: ...

    def arrays(self) -> dict[str, NDArray[Any]]:
        """The arm's arrays that have no axis of replicas; at least `steps`, the points of the curves."""


class Spec(Section):
    """One arm of a study. `model_dump()` must validate to the same spec, since `resume` reads it back."""

    kind: str
    replicas: int = Field(ge=1, le=MAX_REPLICAS)
    seed: int = 0
    runtime: Runtime = Runtime()

    def solve(self, context: Context) -> dict[str, Any]:
        """The solution for known parameters, as JSON values; at least `optimal_cost`."""
        raise NotImplementedError

    def check(self, context: Context) -> Needs:
        """Raises InputError for whatever shows quickly: shapes, sizes, names and references. It solves nothing."""
        raise NotImplementedError

    def prepare(self, context: Context) -> Experiment:
        """Raises InputError for all that `check` does, and for what shows only in solving the problem."""
        raise NotImplementedError


def spec_class(kind: str) -> type[Spec]:
    spec: type[Spec] = import_module(f"coseed.{kind}.spec").FamilySpec
    return spec


def family_hook(kind: str, name: str) -> Any:
    """The function `name` of the family's module of that name, or None if it has none."""
    module = f"coseed.{kind}.{name}"
    return getattr(import_module(module), name) if kind in KINDS and find_spec(module) else None
