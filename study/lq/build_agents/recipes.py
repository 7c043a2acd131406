"""Which class each agent runs, with which options and prior: [learner], as [[agents]] changes it."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from coseed.agents.lq.learners.base import Learner
from coseed.agents.lq.learners.catalog import LEARNERS
from coseed.agents.lq.learners.thompson import Optimal
from coseed.agents.lq.user.base import BatchedAgent, PlainAgent
from coseed.agents.lq.user.program import ProgramAgent
from coseed.config.errors import suggestion
from coseed.errors import InputError
from coseed.lq.agent_spec import PROGRAM, LearnerSpec, Override
from coseed.lq.build_plant.priors import StatedPrior, learning_noise, stated_prior
from coseed.lq.build_plant.shapes import shaped
from coseed.lq.build_plant.systems import PlantSpec
from coseed.lq.options import arguments
from coseed.lq.spec import LinearSpec
from coseed.numerics.arrays import Floats
from coseed.user_code.classes import check_options, find_class
from coseed.user_code.commands import find_command


@dataclass(frozen=True, eq=False)
class AgentRecipe:
    """`key` is the table that holds the options, and `tables` are all that apply.

    The prior, the noise and the gain are a star's system 1's. On a network, each unknown system reads the tables.
    """

    kind: type
    options: dict[str, Any]
    key: str
    tables: Mapping[str, LearnerSpec | Override]
    prior: StatedPrior
    noise: Floats
    initial_gain: Floats | None

    @property
    def is_users_agent(self) -> bool:
        """Whether the class is a whole agent, plain or batched, rather than a `Learner` inside the built-in one."""
        return not issubclass(self.kind, Learner)

    @property
    def batched(self) -> bool:
        return issubclass(self.kind, BatchedAgent)


def _check_methods(kind: type, key: str) -> None:
    if getattr(kind, "act", None) in (None, PlainAgent.act, BatchedAgent.act):
        raise InputError(
            f"{key}: {kind.__name__} has no method act(self, step, x1, x), and is not a coseed.Learner. Add one."
        )
    base = BatchedAgent if issubclass(kind, BatchedAgent) else PlainAgent
    for name in ("act", "learn"):
        wanted = list(inspect.signature(getattr(base, name)).parameters)
        if inspect.isfunction(method := inspect.getattr_static(kind, name, None)):
            try:
                inspect.signature(method).bind(*wanted)
            except TypeError:
                raise InputError(
                    f"{key}: {kind.__name__}.{name} has other arguments. Write it as {name}({', '.join(wanted)})."
                ) from None


def _kind(name: str | type, folder: Path, key: str) -> type:
    if name == PROGRAM:
        return ProgramAgent
    if isinstance(name, str) and ":" not in name:
        if name not in LEARNERS:
            own = 'A class of your own is written "my_module:MyAgent".'
            raise InputError(f"{key}: there is no learner {name!r}. {suggestion(name, list(LEARNERS))} {own}")
        return LEARNERS[name]
    kind = find_class(name, folder, key)
    if not issubclass(kind, Learner):
        _check_methods(kind, key)
    return kind


def _initial_gain(spec: LinearSpec, kind: type, d: int, m: int) -> Floats | None:
    if spec.learner.initial_gain is None:
        return None
    gain = shaped("learner.initial_gain", spec.learner.initial_gain, m, d, "for u1 = K x1")
    return None if kind is Optimal else gain


def choose(spec: LinearSpec, plant_spec: PlantSpec, folder: Path, overrides: Sequence[int]) -> AgentRecipe:
    """The recipe of the agents that these entries of [[agents]] name. The last entry wins."""
    d, p = plant_spec.sizes.d, plant_spec.sizes.d + plant_spec.sizes.m
    tables = {"learner": spec.learner} | {f"agents.{index}": spec.agents[index] for index in overrides}

    def setting(name: str) -> tuple[str, Any]:
        given = [(key, value) for key, table in tables.items() if (value := getattr(table, name)) is not None]
        return given[-1] if given else ("learner", None)

    key, name = setting("name")
    kind = _kind(name, folder, f"{key}.name")
    prior, noise = stated_prior(tables if plant_spec.is_star else {}, d, p), plant_spec.noise.corner(d)
    gain = _initial_gain(spec, kind, d, p - d) if plant_spec.is_star else None
    if issubclass(kind, Learner) and plant_spec.is_star:
        noise = np.eye(d) if kind is Optimal else learning_noise(spec, plant_spec, prior)
    # Options belong to the learner that they were written for, not to one that a later table names.
    options_key, options = setting("options")
    if list(tables).index(options_key) < list(tables).index(key):
        options_key, options = key, {}
    shown, first = getattr(name, "__name__", name), "knowledge" if issubclass(kind, Learner) else "briefing"
    given: dict[str, Any] = arguments(options)
    if kind is ProgramAgent:
        command = find_command(tables[key].command or (), folder, spec.runtime, f"{key}.command")
        given = {"command": command, "options": given}
    check_options(kind, given, options_key, shown, first)
    return AgentRecipe(kind, given, options_key, tables, prior, noise, gain)


def check_each_table(spec: LinearSpec, plant_spec: PlantSpec, folder: Path) -> None:
    """What can be checked without knowing which entries of [[agents]] meet in one agent."""
    choose(spec, plant_spec, folder, ())
    renamed = any(table.name is not None for table in spec.agents)
    for index, table in enumerate(spec.agents):
        has_both = table.name is not None and table.options is not None
        if table.share == 0 or table.agent == []:
            continue
        if has_both or not renamed or len(spec.agents) == 1:  # no other entry decides whose options these are
            choose(spec, plant_spec, folder, (index,))
        elif table.name is not None:
            _kind(table.name, folder, f"agents.{index}.name")
