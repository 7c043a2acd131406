"""The arguments of a `Switcher`, checked as a study's keys are, and in a form that can be saved."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from coseed.config.errors import BadKeyError, suggestion
from coseed.config.sections import Section
from coseed.matrices.labels import is_frame, shown
from coseed.matrices.values import Matrix
from coseed.numerics.arrays import Floats
from coseed.plant.switching import tables
from coseed.plant.switching.model import Costs, Environment, Transitions, switch_matrix
from coseed.plant.switching.policy import name_of
from coseed.switching.build_plant import MAX_CHOICES
from coseed.switching.logs import Names
from coseed.switching.spec import MAX_AGENTS, MAX_HORIZON, LearnerSpec


def _count_or_names(value: object) -> int | list[str]:
    if isinstance(value, int | np.integer) and 0 < value <= tables.MAX_PAIRS:
        return int(value)
    if not isinstance(value, Iterable) or isinstance(value, str | set) or not (names := [*map(name_of, value)]):
        raise ValueError(f"{value!r:.60} is not allowed. Give their number, or a list of them.")
    if (twice := Counter(names).most_common(1)[0])[1] > 1:
        raise ValueError(f"{twice[0]!r} comes twice. Give each once.")
    return names


def _names(value: int | list[str]) -> Names:
    return range(value) if isinstance(value, int) else value


def _by_labels(table: Any, *axes: Names) -> Any:
    """A DataFrame or a Series in the order of these names. Other tables have no labels to follow."""
    if not is_frame(table):
        return table
    values = table.to_numpy()
    for axis, (given, names) in enumerate(zip(table.axes, axes, strict=False)):
        labels, wanted = [*map(name_of, given)], [*map(name_of, names)]
        if sorted(labels) == sorted(wanted):
            places = {label: place for place, label in enumerate(labels)}
            values = values.take([places[name] for name in wanted], axis)
        elif not (list(given) == list(range(len(given))) or (isinstance(names, range) and given.dtype.kind == "O")):
            odd = sorted({*wanted} - {*labels})
            fault = f"lack {shown(odd)}" if odd else f"have more labels than {shown(wanted)}"
            raise ValueError(f"its {('rows', 'columns')[axis]} {fault}. Give each name once, or an array.")
    return values


CountOrNames = Annotated[int | list[str], BeforeValidator(_count_or_names)]
Fee = Annotated[float, Field(ge=-tables.MAX_COST, le=tables.MAX_COST)]


class LoopSettings(Section):
    states: CountOrNames
    actions: CountOrNames
    agents: dict[str, Fee] = Field(min_length=1, max_length=MAX_AGENTS)
    horizon: int = Field(ge=1, le=MAX_HORIZON)
    switch_cost: Matrix
    costs: Matrix | None
    known: dict[str, Matrix]
    learner: LearnerSpec
    seed: int

    @property
    def state_names(self) -> Names:
        return _names(self.states)

    @property
    def action_names(self) -> Names:
        return _names(self.actions)

    @field_validator("agents", mode="before")
    @classmethod
    def _free_unless_told(cls, agents: object) -> object:
        if isinstance(agents, str | set) or not isinstance(agents, Iterable):
            raise ValueError("give a list of their names, or a dict with each one's cost.")
        names = [*agents]
        _count_or_names(names)
        return agents if isinstance(agents, Mapping) else dict.fromkeys(names, 0.0)

    @field_validator("switch_cost", "costs", "known", mode="before")
    @classmethod
    def _in_order(cls, value: object, info: ValidationInfo) -> object:
        if not info.data.keys() >= {"states", "actions", "agents"}:  # one of these is refused already
            return value
        if info.field_name == "switch_cost":
            return _by_labels(value, *[list(info.data["agents"])] * 2)
        axes = _names(info.data["states"]), _names(info.data["actions"])
        if isinstance(value, Mapping):
            return {name: _by_labels(table, *axes) for name, table in value.items()}
        return _by_labels(value, *axes)

    @model_validator(mode="after")
    def _fits(self) -> "LoopSettings":
        states, agents = len(self.state_names), len(self.agents)
        if states * len(self.action_names) > tables.MAX_PAIRS or self.horizon * agents * states > MAX_CHOICES:
            limits = f"{tables.MAX_PAIRS:,} states x actions, and {MAX_CHOICES:,} horizon x agents x states"
            raise BadKeyError("states", f"there may be up to {limits}. Merge some.")
        if self.switch_cost.shape not in ((), (agents, agents)):
            raise BadKeyError("switch_cost", f"give a number, or a matrix with the shape {agents, agents}.")
        for name in self.known.keys() - self.agents.keys():
            raise BadKeyError("known", f"there is no agent {name!r}. {suggestion(name, list(self.agents))}")
        if self.learner.name in ("alone", "optimal") or self.learner.radii == "published":
            raise BadKeyError("learner", "this one does not learn, or needs a run of a fixed length. Choose another.")
        return self

    def told(self) -> tuple[Costs, dict[int, Floats]]:
        """What the learner is told. It has one state more, at the end, to which the task goes when it terminates."""
        states, actions, names = len(self.state_names), len(self.action_names), list(self.agents)
        costs = np.zeros((states + 1, actions))
        if self.costs is not None:
            costs[:-1] = tables.by_state_and_action(self.costs, "costs", (states, actions), "cost").reshape(states, -1)
        fees = np.array(list(self.agents.values())), switch_matrix(self.switch_cost, len(names))
        terminal, none = np.arange(states + 1) == states, np.zeros(0, np.int32)
        sizes = Environment(costs[:-1], none, Transitions(none, none, np.zeros(0)), np.zeros(0), terminal[:-1], 1)
        policies = {names.index(name): tables.policy(each, sizes, f"known.{name}") for name, each in self.known.items()}
        known = {agent: np.vstack([policy, [1 / actions] * actions]) for agent, policy in policies.items()}
        return Costs(costs, *fees, terminal), known
