"""The keys of an LQ study. docs/study-file.md explains them."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from coseed.config.errors import BadKeyError
from coseed.config.sections import Section, Spec
from coseed.lq.models import Block
from coseed.lq.options import Name, Options
from coseed.runtime.protocols import FaultKind

MAX_HORIZON = 10**9
MAX_KNOWN_SYSTEMS = 1_000_000
MAX_SIZE = 200  # states, or inputs, of one system
MAX_DELAY = 10_000

AgentNumber = Annotated[int, Field(ge=1)]
_ZERO, _ONE = Field(default_factory=lambda: np.array(0.0)), Field(default_factory=lambda: np.array(1.0))


class DynamicsSpec(Section):
    """The keys that every table of systems has. `coseed.lq.inputs` has turned `model` into A and B."""

    A: Block | None = None
    B: Block | None = None
    model: str | None = None
    sample_time: float | None = Field(None, gt=0)
    Q: Block = _ONE
    R: Block = _ONE
    noise: Block = _ONE
    x0: Block = _ZERO

    @model_validator(mode="after")
    def _has_dynamics(self) -> Self:
        other = "draw the systems with `random`" if "random" in type(self).model_fields else "give a `model`"
        for key in ("A", "B"):
            if getattr(self, key) is None and getattr(self, "random", None) is None:
                raise BadKeyError(key, f"this key is required. Add it, or {other}.")
        return self


class Unknown(DynamicsSpec):
    """System 1."""

    draw: Literal["fixed", "prior"] = "fixed"


class WholeSystem(Unknown):
    """All systems in one A and B. `states` and `inputs` are their sizes, system 1's first."""

    states: list[Annotated[int, Field(ge=1)]] = Field(min_length=1)
    inputs: list[Annotated[int, Field(ge=1)]] = Field(min_length=1)


class RandomFleet(Section):
    """Different systems from a seed. The first systems of a larger fleet are those of a smaller one."""

    seed: int = 0
    states: int = Field(1, ge=1, le=MAX_SIZE)
    inputs: int = Field(1, ge=1, le=MAX_SIZE)
    A: tuple[float, float] | None = None  # the default depends on the draw: see `Fleet.stable_range`
    B: tuple[float, float] = (0.5, 1.5)
    coupling: float = Field(1.0, ge=0)


class Known(DynamicsSpec):
    A1: Block | None = None
    B1: Block | None = None
    count: int | None = Field(None, ge=0, le=MAX_KNOWN_SYSTEMS)
    random: RandomFleet | None = None


class Cost(Section):
    Q: Block | None = None
    R: Block | None = None


class LearnerSpec(Section):
    name: Name = "recommended"
    options: Options = Field(default_factory=dict)
    prior_mean: Block = _ZERO
    prior_cov: Block | None = None  # the default is in natural units: see `natural_variances`
    delta: float = Field(1.0, gt=0, le=1)
    support: Literal["sample", "oracle"] = "sample"
    input: Literal["observed", "inferred"] = "observed"
    attempts: int = Field(100, ge=1, le=1_000_000)
    beacon: int = Field(0, ge=0)  # 0 is never, so that a sweep can turn it off


class Seeds(Section):
    mode: Literal["common", "independent", "groups"] | None = None
    groups: list[list[AgentNumber]] | None = None
    sampler: Literal["keyed", "stream"] = "keyed"

    @model_validator(mode="after")
    def _groups_are_given(self) -> "Seeds":
        if self.mode == "groups" and not self.groups:
            raise BadKeyError("groups", "this mode needs them. Write them like [[1, 2], [3]].")
        return self


class Selection(Section):
    """Some of the agents: by number from 1, or a share of them that the study's seed picks."""

    agent: AgentNumber | list[AgentNumber] | None = None
    share: float | None = Field(None, ge=0, le=1)

    @model_validator(mode="after")
    def _selects_once(self) -> "Selection":
        if (self.agent is None) == (self.share is None):
            raise BadKeyError("agent", "give either agent, as a number or a list, or share, from 0 to 1.")
        return self


class Override(Selection):
    """Agents whose learner differs from the others'."""

    name: Name | None = None
    options: Options | None = None
    prior_mean: Block | None = None
    prior_cov: Block | None = None


class FaultSpec(Selection):
    kind: FaultKind
    at: int | None = Field(None, ge=1)
    until: int | None = Field(None, ge=1)
    rate: float | None = Field(None, ge=0, le=1)
    steps: int = Field(1, ge=0, le=MAX_DELAY)
    ulps: int = Field(4, ge=1, le=2**40)

    @model_validator(mode="after")
    def _has_a_time(self) -> "FaultSpec":
        if self.at is None and self.rate is None:
            raise BadKeyError("at", "the fault has no time. Give a step as at, or a probability per step as rate.")
        if self.until is not None and self.until < (self.at or 1):
            raise BadKeyError("until", f"it comes before at = {self.at}. Make it the fault's last step.")
        return self


class Record(Section):
    disagreement: bool = True
    agents: list[AgentNumber] | None = Field(None, max_length=256)
    trace: list[Annotated[int, Field(ge=0)]] = Field(default_factory=list)


class LinearSpec(Spec):
    kind: Literal["lq"]
    horizon: int = Field(ge=1, le=MAX_HORIZON)
    diverge_at: float | None = Field(None, gt=0, le=1e100)
    unknown: Unknown | None = None
    system: WholeSystem | None = None
    known: list[Known] = Field(default_factory=list)
    cost: Cost = Cost()
    learner: LearnerSpec = LearnerSpec()
    agents: list[Override] = Field(default_factory=list)
    seeds: Seeds = Seeds()
    faults: list[FaultSpec] = Field(default_factory=list)
    record: Record = Record()

    @model_validator(mode="after")
    def _has_one_plant(self) -> Self:
        if self.system is None and self.unknown is None:
            raise BadKeyError("unknown", "this key is required. Add it, or give the whole plant as [system].")
        given = {"unknown": self.unknown, "known": self.known, "cost": any(M is not None for _, M in self.cost)}
        for key, table in given.items():
            if table and self.system is not None:
                raise BadKeyError(key, "[system] gives the whole plant already. Remove one of them.")
        return self

    @property
    def plant_key(self) -> str:
        """The table that holds system 1."""
        return "unknown" if self.system is None else "system"

    @property
    def draws_plants(self) -> bool:
        return bool(getattr(self, self.plant_key).draw == "prior")

    @property
    def is_centralized(self) -> bool:
        return self.learner.name == "centralized"
