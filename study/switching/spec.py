"""The keys of a switching study."""

from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, ValidationInfo, field_validator, model_validator

from coseed.config.context import Context
from coseed.config.errors import BadKeyError, suggestion
from coseed.config.sections import Section, Spec
from coseed.matrices.values import Keys, Matrix
from coseed.plant.switching.seats import MAX_SEATS
from coseed.plant.switching.tables import MAX_COST
from coseed.switching.gymnasium_tables import gymnasium_tables
from coseed.switching.gymnasium_walk import NoTableError
from coseed.switching.log_file import LogKey
from coseed.switching.options import Options
from coseed.switching.table_keys import Groups, Gymnasium, Policy, TableKey
from coseed.user_code.held import held

if TYPE_CHECKING:
    from coseed.switching.gymnasium_walk import Environment

MAX_EPISODES = 100_000_000
MAX_HORIZON = 10_000
MAX_TEAMS = 1_000
MAX_AGENTS = 100  # of one team

Sigma = Annotated[float, Field(ge=0, le=1e6)]
Traffic = Literal["no-car", "light", "heavy"]


def _is_empty(value: object) -> bool:
    if isinstance(value, np.ndarray):
        return not value.size
    return value is None or (isinstance(value, list | tuple | dict | set | range) and not value)


def _tabulated(made: "Environment", start: ArrayLike | None) -> Callable[[int | None], Keys]:
    """The keys that stand for an environment by horizon, so that arms share the walk through it."""

    @cache
    def keys(horizon: int | None) -> Keys:
        try:
            return gymnasium_tables(made, horizon, type(made.unwrapped).__name__, start) | {"gymnasium": None}
        except NoTableError:
            return {"gymnasium": held(made)}

    return keys


class EnvironmentSpec(Section):
    """The task: a built-in one, a Gymnasium environment, tables, or a log."""

    name: Literal["lane"] | None = None
    """A built-in task. In `"lane"`, a car drives up three lanes and avoids obstacles."""
    gymnasium: Gymnasium | None = None
    """The id of a Gymnasium environment that has discrete spaces, or `"my_module:make"` for a class or a function that
    makes one. From Python it may also be that function, or the environment itself."""
    transitions: TableKey | None = None
    """The probabilities P(s' | s, a), with the shape (states, actions, states) or (states x actions, states), or as `{
    entries = ... }`. There may be up to 10,000,000 pairs of a state and an action."""
    log: LogKey | None = None
    """A CSV file or a DataFrame of one team's episodes, with the columns `episode`, `step`, `state`, `agent`, `action`,
    `cost` or `reward`, `next_state`, and optionally `terminated`. Such a study can be solved but not run. It needs no
    `episodes`, `replicas` or policies, and its default horizon is the longest episode."""
    horizon: int | None = Field(None, ge=1, le=MAX_HORIZON)
    """The number of steps of an episode, up to 10,000. The default is 10 for the lane task, and the shortest time limit
    of a Gymnasium environment. Horizon x agents x states may be up to 100,000,000."""
    traffic: Annotated[list[Traffic], Field(min_length=1)] | Traffic | None = None
    """The levels of traffic in which the lane task may start, each as likely as the others. The default is all
    three."""
    options: Options | None = None
    """The keyword arguments of `gymnasium.make`, or of the function that makes the environment."""
    costs: TableKey | None = None
    """With `transitions`, the cost of a step for each state and action, or for each state, or as `{ entries = ... }`.
    The size of a cost is at most 1e100."""
    start: Matrix | None = None
    """The first state, counted from 0, or a probability for each state. The default is state 0, or a Gymnasium
    environment's own."""
    terminal: Matrix | None = None
    """With `transitions`, the states that end an episode. No step is taken there, so they need no transitions and no
    policy."""
    laws: Groups = False
    """Tells the switchers which pairs of a state and an action share a transition law, by a label for each pair. `true`
    gives the lane task's own 36 labels. The labels are checked, and the arm is marked."""

    @model_validator(mode="before")
    @classmethod
    def _tabulate_an_object(cls, table: object, info: ValidationInfo) -> object:
        """A Gymnasium environment that is passed as an object is stored as its tables, if it has them."""
        if not isinstance(table, Mapping) or not hasattr(table.get("gymnasium"), "unwrapped"):
            return table
        if isinstance(table["gymnasium"], type):
            return table
        for key in ("options", "transitions", "costs", "terminal"):
            if not _is_empty(table.get(key)):
                raise BadKeyError(key, "this key does not go with an environment that is already made. Remove it.")
        made, start = table["gymnasium"], table.get("start")
        horizon = cls(name="lane", horizon=table.get("horizon")).horizon  # validated before it is used
        context: Context = info.context or Context(Path.cwd())
        tabulated = context.once_for_objects(_tabulated, made, start)(horizon)
        return {**table, **tabulated, "options": None}

    @field_validator("terminal", mode="before")
    @classmethod
    def _may_be_empty(cls, states: object) -> object:
        return None if _is_empty(states) else states

    @model_validator(mode="after")
    def _has_one_source(self) -> "EnvironmentSpec":
        uses = {"name": ["traffic"], "gymnasium": ["options", "start"], "transitions": ["costs", "start", "terminal"]}
        uses["log"] = []
        sources = [key for key in uses if getattr(self, key) is not None]
        if len(sources) > 1 and self.log is not None:
            raise BadKeyError("log", "it stands in for the task. To start a run from a log, give it as learner.data.")
        if len(sources) != 1:
            raise ValueError('give exactly one of name = "lane", gymnasium, transitions and log.')
        for key in ("traffic", "options", "costs", "start", "terminal"):
            if getattr(self, key) is not None and key not in uses[sources[0]]:
                raise BadKeyError(key, f"this key does not go with environment.{sources[0]}. Remove it.")
        for key in ("costs", "horizon"):
            if self.transitions is not None and getattr(self, key) is None:
                raise BadKeyError(key, "this key is required with transitions. Add it.")
        if self.laws is True and self.name is None:
            raise BadKeyError("laws", "only the lane task knows its own. Give a label for each state and action.")
        return self


class DriverSpec(Section):
    """How an agent picks its actions."""

    policy: Policy = None
    """How the agent picks its actions: `"uniform"`, the lane task's `"machine"` or `"noisy"`, a table, a Q-table as `{
    q = ... }`, or `"my_module:name"` for a class or a function. A table has a probability for each state and action, or
    an action for each state."""
    sigma: Sigma | Annotated[list[Sigma], Field(min_length=1, max_length=MAX_TEAMS)] | None = None
    """The standard deviation of the error with which a `"noisy"` driver sees the cost of each cell ahead. A list makes
    one team for each of its entries."""
    options: Options = Field(default_factory=dict)
    """The keyword arguments of a driver's class or function."""
    samples: int = Field(1_000, ge=1, le=1_000_000)
    """The number of calls in each state from which the policy of a class or a function is estimated, if it has no
    method `probabilities`. It is at most 1,000,000."""

    @property
    def built_in(self) -> str | None:
        return self.policy if isinstance(self.policy, str) and ":" not in self.policy else None

    @property
    def is_class(self) -> bool:
        return isinstance(self.policy, str | type) and self.built_in is None

    @model_validator(mode="after")
    def _fits_its_policy(self) -> Self:
        if (self.built_in == "noisy") != (self.sigma is not None):
            raise BadKeyError("sigma", 'this key and policy = "noisy" go together. Give both or neither.')
        if self.options and not self.is_class:
            raise BadKeyError("options", "they are the arguments of a driver's class. Remove them.")
        return self


class ChangeSpec(DriverSpec):
    """Another way in which an agent acts, from an episode on or when it is tired. The switcher is not told of it."""

    episode: int = Field(0, ge=0, le=MAX_EPISODES)
    """The first episode in which the change applies, counted from 0."""
    after: int = Field(0, ge=0, lt=MAX_SEATS)
    """The steps in a row that the agent must have driven for the change to apply. A step of another agent, or a new
    episode, rests it. The switcher then counts these steps too, and the arm is marked."""

    @model_validator(mode="after")
    def _has_a_condition(self) -> Self:
        if self.policy is None:
            raise BadKeyError("policy", "this key is required. Add it.")
        if not (self.episode or self.after):
            raise ValueError("it would apply from the start. Give an episode, or after how many steps in a row.")
        return self


class AgentSpec(DriverSpec):
    """An agent that can be given control."""

    name: str = Field(min_length=1, max_length=100)
    """The agent's name in the results. The report follows the agent named `"human"`, or else the last."""
    cost: float = Field(0.0, ge=-MAX_COST, le=MAX_COST)
    """The control cost, which is charged for each step in which this agent has control."""
    known: bool = False
    """Whether the switcher is told this agent's policy. If so, the arm is marked."""
    same: bool = False
    """Whether the agents of this name are the same in all teams, which then pool their counts of them. This is checked,
    and the arm is marked."""
    alike: Groups = False
    """Tells the switcher in which states this agent acts alike, by a label for each state. `true` gives a built-in
    driver's own labels. The labels are checked, and the arm is marked."""
    changes: list[ChangeSpec] = Field(default_factory=list, max_length=1_000)
    """Other ways in which the agent acts. In each step, the last one that applies holds."""

    def stages(self, key: str) -> dict[str, DriverSpec]:
        """The agent as it begins, and its changes, by their keys if its own is `key`."""
        return {key: self} | {f"{key}.changes.{place}": change for place, change in enumerate(self.changes)}

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        for place, change in enumerate(self.changes):
            if self.known and change.episode:
                raise BadKeyError(
                    "known", "a policy that is told is never learned again. Remove this key or the change."
                )
            if any(
                later.episode <= change.episode and later.after <= change.after for later in self.changes[place + 1 :]
            ):
                raise BadKeyError(
                    f"changes.{place}", "a later change always overrides it. List them from first to last."
                )
        if self.alike is True and self.built_in is None:
            raise BadKeyError("alike", "only built-in drivers know their own. Give a label for each state.")
        return self


class TeamSpec(Section):
    """`count` teams, or one for each entry of a list of sigmas."""

    agents: list[AgentSpec] = Field(min_length=1, max_length=MAX_AGENTS)
    """The agents that can be given control, up to 100. The first has it before the first step."""
    switch_cost: Matrix | None = None
    """This team's cost of switching, in place of the study's `switch_cost`."""
    count: int | None = Field(None, ge=1, le=MAX_TEAMS)
    """The number of copies of this team. The default is 1, or the length of a list of `sigma`."""

    @property
    def seats(self) -> int:
        """The agents, and the steps in a row that are counted of those who tire."""
        latest = (max((change.after for change in agent.changes), default=0) for agent in self.agents)
        return sum(1 + (after and after + 1) for after in latest)

    def stages(self, key: str) -> dict[str, DriverSpec]:
        """Every way in which an agent acts, by its key if the team's is `key`."""
        agents = enumerate(self.agents)
        return {at: stage for place, agent in agents for at, stage in agent.stages(f"{key}.agents.{place}").items()}

    @property
    def sizes(self) -> set[int]:
        sigmas = (stage.sigma for agent in self.agents for stage in (agent, *agent.changes))
        lists = {len(sigma) for sigma in sigmas if isinstance(sigma, list)}
        return (lists | {self.count} if self.count else lists) or {1}

    @model_validator(mode="after")
    def _is_consistent(self) -> "TeamSpec":
        names = [agent.name for agent in self.agents]
        for index, name in enumerate(names):
            if name in names[:index]:
                raise BadKeyError(f"agents.{index}.name", f"{name!r} comes twice in this team. Rename one.")
        if self.seats > MAX_SEATS:
            raise ValueError(f"its agents and their counted steps in a row are over {MAX_SEATS}. Lower `after`.")
        if len(self.sizes) > 1:
            raise ValueError(f"count and the lists of sigmas give {sorted(self.sizes)} teams. Make them agree.")
        return self


class LearnerSpec(Section):
    """How each team's switcher learns."""

    name: Literal["ucrl2-mc", "ucrl2", "psrl-mc", "alone", "optimal"] = "ucrl2-mc"
    """The algorithm. `"ucrl2-mc"` learns the environment and the agents apart and plans optimistically, `"ucrl2"`
    learns them as one, and `"psrl-mc"` plans for a draw from the posterior. Of the two references, `"alone"` never
    switches, and `"optimal"` is given the optimal policy."""
    agent: str | None = None
    """With `name = "alone"`, the name of the agent that always has control."""
    radii: Literal["practical", "published", "theory"] = "practical"
    """The confidence bounds of `"ucrl2-mc"` and `"ucrl2"`. The `"practical"` ones follow the spread of the outcomes
    seen, the `"published"` ones are those of the authors' code, and only `"theory"` carries the paper's regret
    bound."""
    multiplier: float = Field(1.0, gt=0, le=1e6)
    """A factor on every radius, or on the level of the practical radii. A larger one explores more."""
    delta: float = Field(0.1, ge=1e-100, lt=1)
    """The confidence parameter of the `"theory"` and `"published"` radii, between 0 and 1."""
    replan_every: int | None = Field(None, ge=1, le=MAX_EPISODES)
    """The fewest episodes between two plans. Without this key and `replan_growth`, the `"theory"` and `"published"`
    radii plan in every episode, and the other learners at a growth of 0.02."""
    replan_growth: float | None = Field(None, ge=0, le=100)
    """The share by which the number of episodes must grow between two plans, such as 0.02 for 2%."""
    data: LogKey | None = None
    """A log that the switchers learn from before the run. It is like `environment.log`, with the task's numbers for
    states and actions. Each team gets the steps of the agents whose names it has, and the arm is marked."""
    detect_changes: bool = True
    """Whether the `"practical"` radii notice that an agent has changed, and then learn that agent again."""
    share: bool = True
    """Whether the teams pool their counts of the environment's transitions."""


class SwitchingSpec(Spec):
    """One arm of a switching study."""

    kind: Literal["switching"]
    """The problem family. In `"switching"`, a switcher learns which agent of a team should have control."""
    episodes: int = Field(ge=1, le=MAX_EPISODES)
    """The number of episodes of each team, up to 100,000,000. Episodes x horizon x teams may be up to 2,000,000,000."""
    switch_cost: Matrix = Field(default_factory=lambda: np.array(0.0))
    """The cost of a change of controller. It is one number for every change, or a matrix with a row for each previous
    agent and a column for each next one. The default is 0."""
    environment: EnvironmentSpec
    """The task. Give exactly one of its keys `name`, `gymnasium`, `transitions` and `log`."""
    teams: list[TeamSpec] = Field(min_length=1)
    """The teams, each with a switcher of its own. With their copies there may be up to 1,000."""
    learner: LearnerSpec = LearnerSpec()
    """How the switchers learn. A key that no arm would use is refused."""

    @property
    def team_count(self) -> int:
        return sum(max(team.sizes) for team in self.teams)

    @property
    def driver_count(self) -> int:
        return sum(max(team.sizes) * len(team.agents) for team in self.teams)

    @model_validator(mode="before")
    @classmethod
    def _is_not_live(cls, table: object) -> object:
        if isinstance(table, dict) and "live" in table:
            raise BadKeyError(
                "live",
                "a switching study samples its episodes from tables, so nothing runs in real time. "
                "Remove it, or call coseed.switching.Switcher from your own loop.",
            )
        return table

    @model_validator(mode="before")
    @classmethod
    def _a_log_is_not_run(cls, table: object) -> object:
        environment = table.get("environment") if isinstance(table, Mapping) else None
        if isinstance(table, Mapping) and isinstance(environment, Mapping) and environment.get("log") is not None:
            return {"episodes": 1, "replicas": 1, **table}
        return table

    @model_validator(mode="after")
    def _policies_fit_the_source(self) -> "SwitchingSpec":
        is_logged = self.environment.log is not None
        if is_logged and self.team_count > 1:
            raise BadKeyError("teams", "a log is of one team. Give one, and put other costs in arms.")
        if is_logged and (self.environment.laws is not False or self.learner.data is not None):
            raise BadKeyError("environment.log", "environment.laws and learner.data are for runs. Remove them.")
        for index, team in enumerate(self.teams):
            for place, agent in enumerate(team.agents):
                key = f"teams.{index}.agents.{place}"
                if is_logged and agent.changes:
                    raise BadKeyError(
                        f"{key}.changes", "a log is read as if the agent never changed. Remove one of the two."
                    )
                if agent.policy is None and not is_logged:
                    raise BadKeyError(f"{key}.policy", "this key is required. Add it.")
                if is_logged and (agent.policy is not None or agent.known or agent.same or agent.alike is not False):
                    raise BadKeyError(key, "the log says how this agent acts. Give only its name and its cost.")
        return self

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
            for key, agent in team.stages(f"teams.{index}").items():
                if agent.built_in in ("machine", "noisy") and self.environment.name is None:
                    raise BadKeyError(
                        f"{key}.policy",
                        f"{agent.built_in!r} drives the lane task only. Give a table or a class.",
                    )
        return self
