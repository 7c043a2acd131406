"""The keys of a switching study. docs/switching.md explains them."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, ValidationInfo, field_validator, model_validator

from coseed.config.context import Context
from coseed.config.errors import BadKeyError, suggestion
from coseed.config.sections import Section, Spec
from coseed.errors import InputError
from coseed.matrices.values import Matrix
from coseed.plant.switching.tables import MAX_COST
from coseed.switching.gymnasium_tables import gymnasium_tables
from coseed.switching.options import Options
from coseed.switching.table_keys import Labels, Policy, Table

MAX_EPISODES = 100_000_000
MAX_HORIZON = 10_000
MAX_TEAMS = 1_000
MAX_AGENTS = 100  # of one team

Sigma = Annotated[float, Field(ge=0, le=1e6)]
Traffic = Literal["no-car", "light", "heavy"]


def _is_empty(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return not value.size
    return value is None or (isinstance(value, list | tuple | dict | set | range) and not value)


def _tabulated(made: Any, start: Any) -> Callable[[int | None], Mapping[str, Any]]:
    """The tables of an environment by horizon, so that arms share the walk through it."""
    return cache(partial(gymnasium_tables, made, start=start))


class EnvironmentSpec(Section):
    name: Literal["lane"] | None = None
    gymnasium: str | None = None
    transitions: Table | None = None
    horizon: int | None = Field(None, ge=1, le=MAX_HORIZON)
    traffic: Annotated[list[Traffic], Field(min_length=1)] | Traffic | None = None
    options: Options | None = None
    costs: Table | None = None
    start: Matrix | None = None
    terminal: Matrix | None = None
    laws: Labels = False

    @model_validator(mode="before")
    @classmethod
    def _tabulate_an_object(cls, table: Any, info: ValidationInfo) -> Any:
        """A Gymnasium environment that is passed as an object is stored as its tables."""
        if not isinstance(table, Mapping) or not hasattr(table.get("gymnasium"), "unwrapped"):
            return table
        for key in ("options", "transitions", "costs", "terminal"):
            if not _is_empty(table.get(key)):
                raise BadKeyError(key, "this key does not go with an environment that is already made. Remove it.")
        made, start = table["gymnasium"], table.get("start")
        horizon = cls(name="lane", horizon=table.get("horizon")).horizon  # validated before it is used
        context: Context = info.context or Context(Path.cwd())
        try:
            tabulated = context.once_for_objects(_tabulated, made, start)(horizon)
        except InputError as error:
            raise BadKeyError(*str(error).removeprefix("environment.").split(": ", 1)) from None
        return {**table, **tabulated, "gymnasium": None, "options": None}

    @field_validator("terminal", mode="before")
    @classmethod
    def _may_be_empty(cls, states: Any) -> Any:
        return None if _is_empty(states) else states

    @model_validator(mode="after")
    def _has_one_source(self) -> "EnvironmentSpec":
        uses = {"name": ["traffic"], "gymnasium": ["options", "start"], "transitions": ["costs", "start", "terminal"]}
        sources = [key for key in uses if getattr(self, key) is not None]
        if len(sources) != 1:
            raise ValueError('give exactly one of name = "lane", gymnasium and transitions.')
        for key in ("traffic", "options", "costs", "start", "terminal"):
            if getattr(self, key) is not None and key not in uses[sources[0]]:
                raise BadKeyError(key, f"this key does not go with environment.{sources[0]}. Remove it.")
        for key in ("costs", "horizon") if self.transitions is not None else ():
            if getattr(self, key) is None:
                raise BadKeyError(key, "this key is required with transitions. Add it.")
        if self.laws is True and self.name is None:
            raise BadKeyError("laws", "only the lane task knows its own. Give a label for each state and action.")
        return self


class AgentSpec(Section):
    name: str = Field(min_length=1, max_length=100)
    policy: Policy
    sigma: Sigma | Annotated[list[Sigma], Field(min_length=1, max_length=MAX_TEAMS)] | None = None
    options: Options = Field(default_factory=dict)
    samples: int = Field(1_000, ge=1, le=1_000_000)
    cost: float = Field(0.0, ge=-MAX_COST, le=MAX_COST)
    known: bool = False
    same: bool = False
    alike: Labels = False

    @property
    def built_in(self) -> str | None:
        return self.policy if isinstance(self.policy, str) and ":" not in self.policy else None

    @property
    def is_class(self) -> bool:
        return isinstance(self.policy, str | type) and self.built_in is None

    @model_validator(mode="after")
    def _fits_its_policy(self) -> "AgentSpec":
        if (self.built_in == "noisy") != (self.sigma is not None):
            raise BadKeyError("sigma", 'this key and policy = "noisy" go together. Give both or neither.')
        if self.options and not self.is_class:
            raise BadKeyError("options", "they are the arguments of a driver's class. Remove them.")
        if self.alike is True and self.built_in is None:
            raise BadKeyError("alike", "only built-in drivers know their own. Give a label for each state.")
        return self


class TeamSpec(Section):
    """`count` teams, or one for each entry of a list of sigmas."""

    agents: list[AgentSpec] = Field(min_length=1, max_length=MAX_AGENTS)
    switch_cost: Matrix | None = None
    count: int | None = Field(None, ge=1, le=MAX_TEAMS)

    @property
    def sizes(self) -> set[int]:
        lists = {len(agent.sigma) for agent in self.agents if isinstance(agent.sigma, list)}
        return (lists | {self.count} if self.count else lists) or {1}

    @model_validator(mode="after")
    def _is_consistent(self) -> "TeamSpec":
        names = [agent.name for agent in self.agents]
        for index, name in enumerate(names):
            if name in names[:index]:
                raise BadKeyError(f"agents.{index}.name", f"{name!r} comes twice in this team. Rename one.")
        if len(self.sizes) > 1:
            raise ValueError(f"count and the lists of sigmas give {sorted(self.sizes)} teams. Make them agree.")
        return self


class LearnerSpec(Section):
    name: Literal["ucrl2-mc", "ucrl2", "psrl-mc", "alone", "optimal"] = "ucrl2-mc"
    agent: str | None = None
    radii: Literal["practical", "published", "theory"] = "practical"
    multiplier: float = Field(1.0, gt=0, le=1e6)
    delta: float = Field(0.1, ge=1e-100, lt=1)
    replan_every: int | None = Field(None, ge=1, le=MAX_EPISODES)
    replan_growth: float | None = Field(None, ge=0, le=100)
    share: bool = True


class SwitchingSpec(Spec):
    kind: Literal["switching"]
    episodes: int = Field(ge=1, le=MAX_EPISODES)
    switch_cost: Matrix = Field(default_factory=lambda: np.array(0.0))
    environment: EnvironmentSpec
    teams: list[TeamSpec] = Field(min_length=1)
    learner: LearnerSpec = LearnerSpec()

    @property
    def team_count(self) -> int:
        return sum(max(team.sizes) for team in self.teams)

    @property
    def driver_count(self) -> int:
        return sum(max(team.sizes) * len(team.agents) for team in self.teams)

    @model_validator(mode="after")
    def _teams_fit(self) -> "SwitchingSpec":
        if (teams := self.team_count) > MAX_TEAMS:
            raise BadKeyError("teams", f"there are {teams:,}, and the limit is {MAX_TEAMS:,}. Use fewer.")
        for index, team in enumerate(self.teams):
            names = [agent.name for agent in team.agents]
            if self.learner.name == "alone" and self.learner.agent not in names:
                hint = suggestion(self.learner.agent or "", names)
                raise BadKeyError("learner.agent", f"name an agent of teams.{index} to drive alone. {hint}")
            key = f"teams.{index}.switch_cost" if team.switch_cost is not None else "switch_cost"
            switch_cost = self.switch_cost if team.switch_cost is None else team.switch_cost
            if np.abs(switch_cost).max() > MAX_COST:
                raise BadKeyError(key, f"it is beyond {MAX_COST:g}. Lower it.")
            if (shape := switch_cost.shape) not in ((), (len(names), len(names))):
                raise BadKeyError(
                    key,
                    f"it has shape {shape}, but teams.{index} has {len(names)} agents. Give a number, or a row "
                    "for each previous agent with a column for each next one.",
                )
            for place, agent in enumerate(team.agents):
                if agent.built_in in ("machine", "noisy") and self.environment.name is None:
                    raise BadKeyError(
                        f"teams.{index}.agents.{place}.policy",
                        f"{agent.built_in!r} drives the lane task only. Give a table or a class.",
                    )
        return self
