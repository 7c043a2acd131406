"""From a switching study's keys to its checked environment and teams."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from coseed.agents.switching.changing_drivers import Memory
from coseed.agents.switching.drivers import build_driver
from coseed.config.context import Context
from coseed.errors import InputError
from coseed.numerics.arrays import Floats
from coseed.plant.switching import lane, tables
from coseed.plant.switching.lane_states import TRAFFIC
from coseed.plant.switching.model import Change, Environment, Indices, Team, switch_matrix
from coseed.plant.switching.policy import check_index
from coseed.runtime.system.memory import require_memory
from coseed.switching.driver_classes import driver_class, memory_of, tabulate
from coseed.switching.gymnasium_steps import gymnasium_source
from coseed.switching.options import stored
from coseed.switching.spec import AgentSpec, DriverSpec, EnvironmentSpec, SwitchingSpec
from coseed.switching.table_keys import DenseOrEntries, Groups

MAX_CHOICES = 100_000_000  # of one policy: horizon x agents x states
LANE_HORIZON = 10


@dataclass(frozen=True, eq=False)
class Driver:
    """An agent's policy as a table. `make` builds a user's class that acts for itself.

    Unless `exact`, the table is an estimate. `views` label the states that are declared to look alike to it.
    A class that has a `memory`, or whose table nothing needs, has one of zeros.
    `changes` are the drivers that it becomes.
    """

    policy: Floats
    views: Indices | None
    make: Callable[[], Any] | None = None
    exact: bool = True
    memory: Memory | None = None
    changes: tuple["Driver", ...] = ()

    @property
    def stages(self) -> tuple["Driver", ...]:
        return self, *self.changes


@dataclass(frozen=True, eq=False)
class Lineup:
    """A team, with each agent's keys and driver."""

    team: Team
    agents: list[AgentSpec]
    drivers: list[Driver]


@dataclass(frozen=True, eq=False)
class SwitchingProblem:
    """An environment and its teams. `laws` are the declared labels of the state-action pairs, if any."""

    environment: Environment
    laws: Indices | None
    lineups: list[Lineup]
    is_lane: bool

    @property
    def inexact(self) -> str | None:
        """A sentence on why there are no exact costs, if there are none."""
        if self.environment.stepped:
            return self.environment.stepped.reason
        for lineup in self.lineups:
            for agent, driver in zip(lineup.agents, lineup.drivers, strict=True):
                if any(stage.memory for stage in driver.stages):
                    return f"The driver {agent.name!r} has a memory, or depends on the time."
        return None

    def at(self, episode: int) -> "SwitchingProblem":
        """The problem whose teams begin as these are in that episode."""
        return replace(self, lineups=[replace(lineup, team=lineup.team.at(episode)) for lineup in self.lineups])

    def require_exact(self) -> "SwitchingProblem":
        if self.inexact:
            key = "environment.gymnasium" if self.environment.stepped else "teams"
            raise InputError(f"{key}: there is no exact optimum. {self.inexact} Run a learner, and go by its cost.")
        return self


def _table(value: DenseOrEntries) -> tables.Table:
    return tables.Entries(value["entries"]) if isinstance(value, dict) else value


def _environment(spec: EnvironmentSpec, folder: Path) -> Environment:
    if spec.log is not None:
        raise InputError(
            "environment.log: a log cannot be run, since it does not say what other choices would have led to. Use "
            "`coseed solve`; or give the task and the policies, with the log as learner.data."
        )
    if spec.name == "lane":
        traffic = [spec.traffic] if isinstance(spec.traffic, str) else spec.traffic or TRAFFIC
        return lane.environment(spec.horizon or LANE_HORIZON, tuple(traffic))
    keys = dict(spec)
    if spec.gymnasium is not None:
        source = gymnasium_source(spec.gymnasium, spec.horizon, spec.options, spec.start, folder)
        if isinstance(source, tuple):
            return tables.stepped_environment(*source)
        keys = source
    optional = {name: keys[name] for name in ("start", "terminal") if keys[name] is not None}
    return tables.environment(_table(keys["transitions"]), _table(keys["costs"]), keys["horizon"], **optional)


def _laws(labels: Groups, world: Environment) -> Indices | None:
    if isinstance(labels, bool):
        return world.law_of if labels else None
    if world.stepped:
        raise InputError(f"environment.laws: they cannot be checked, so remove them. {world.stepped.reason}")
    return tables.declared_laws(labels, world, "environment.laws")


def _users_driver(stage: DriverSpec, is_checked: bool, world: Environment, context: Context, key: str) -> Driver:
    kind = driver_class(stage.policy, context.folder, key)
    build = partial(build_driver, kind, stage.options, world.stepped and world.stepped.spaces)
    make, memory = build if hasattr(kind, "act") else None, memory_of(kind, stage.options)
    if memory and is_checked:
        raise InputError(f"{key}: {kind.__name__} has a memory, and so no fixed policy. Remove known, same and alike.")
    if memory or (world.stepped and make and not is_checked):  # which spares it observations that never occur
        return Driver(np.zeros(world.costs.shape), None, make, memory=memory)
    policy, exact = tabulate(build, world, stage.samples, key)
    return Driver(policy, None, make, exact)


def _stage(
    stage: DriverSpec, sigma: float | None, is_checked: bool, world: Environment, context: Context, key: str
) -> Driver:
    """`is_checked` says that a key of the agent makes a claim about its policy."""
    if sigma is not None:
        return Driver(lane.noisy_driver(sigma), lane.noisy_views())
    if stage.built_in == "machine":
        return Driver(lane.machine_driver(), lane.machine_views())
    if stage.built_in == "uniform":
        return Driver(np.full(world.costs.shape, 1 / world.actions), np.zeros(world.states, np.int32))
    if stage.is_class:
        return _users_driver(stage, is_checked, world, context, f"{key}.policy")
    if isinstance(stage.policy, dict) and "q" in stage.policy:
        return Driver(tables.greedy_policy(_table(stage.policy["q"]), world, f"{key}.policy.q"), None)
    return Driver(tables.policy(_table(stage.policy), world, f"{key}.policy"), None)


def _joined(stages: list[Driver], alike: Groups, world: Environment, key: str) -> Driver:
    """An agent's driver, with the views that hold in all of its stages."""
    labels, views = stages[0].views if alike is True else alike, None
    for stage in stages if alike is not False else ():
        # An estimate differs between states by chance, so it cannot refute the labels.
        views = tables.declared_views(np.asarray(labels), stage.policy * stage.exact, world, f"{key}.alike")
    return replace(stages[0], views=stages[0].views if alike is True else views, changes=tuple(stages[1:]))


def _check_size(spec: SwitchingSpec, world: Environment) -> None:
    agents = max(team.seats for team in spec.teams)
    if (choices := world.horizon * agents * world.states) > MAX_CHOICES:
        raise InputError(
            f"environment.horizon: a policy would hold {choices:,} choices (horizon x agents x states), and the "
            f"limit is {MAX_CHOICES:,}. Shorten the horizon."
        )
    for index, team in enumerate(spec.teams):
        for key, stage in team.stages(f"teams.{index}").items():
            if getattr(stage, "after", 0) >= world.horizon:
                raise InputError(f"{key}.after: an episode has only {world.horizon} steps. Give fewer.")
    drivers = spec.driver_count
    require_memory(16 * drivers * world.costs.size, f"teams: the policies of {drivers:,} agents", "Use fewer.")


def _are_same(agent: AgentSpec, driver: Driver, other: AgentSpec, its_driver: Driver) -> bool:
    ours, theirs = ([(change.episode, change.after) for change in each.changes] for each in (agent, other))
    stages = zip(driver.stages, its_driver.stages, strict=False)
    return ours == theirs and all(np.allclose(one.policy, two.policy, rtol=0, atol=1e-6) for one, two in stages)


def _check_sameness(lineups: list[Lineup]) -> None:
    firsts: dict[str, tuple[AgentSpec, Driver]] = {}
    for number, lineup in enumerate(lineups):
        for agent, driver in zip(lineup.agents, lineup.drivers, strict=True):
            first, its_driver = firsts.setdefault(agent.name, (agent, driver))
            if agent.same != first.same:
                raise InputError(
                    f"teams: {agent.name!r} has same = true in some teams only. Set it in all, or rename the others."
                )
            if agent.same and not _are_same(agent, driver, first, its_driver):
                raise InputError(
                    f"teams: {agent.name!r} has same = true, but another policy in team {number} (from 0). "
                    "Remove same, or give it one policy."
                )


def shared_environment(spec: EnvironmentSpec, context: Context) -> Environment:
    return context.once_by(spec.model_dump(exclude={"laws"}), _environment, spec, context.folder)


def _world(spec: SwitchingSpec, context: Context) -> tuple[Environment, Indices | None]:
    world = shared_environment(spec.environment, context)
    _check_size(spec, world)
    return world, context.once(_laws, spec.environment.laws, world)


def _shared_driver(agent: AgentSpec, copy: int, world: Environment, context: Context, key: str) -> Driver:
    stages, is_checked = [], agent.known or agent.same or agent.alike is not False
    for its_key, stage in agent.stages(key).items():
        sigma = stage.sigma[copy] if isinstance(stage.sigma, list) else stage.sigma
        source = world, stage.policy, sigma, stored(stage.options), stage.samples, is_checked
        stages.append(context.once_by(source, _stage, stage, sigma, is_checked, world, context, its_key))
    return context.once_by((stages, agent.alike), _joined, stages, agent.alike, world, key)


def check_problem(spec: SwitchingSpec, context: Context) -> Environment:
    """Checks the environment and the tables, and finds the classes. It leaves the costly drivers untabulated."""
    world, _ = _world(spec, context)
    for index, team in enumerate(spec.teams):
        for place, agent in enumerate(team.agents):
            stages = agent.stages(key := f"teams.{index}.agents.{place}")
            for its_key, stage in stages.items():
                if stage.is_class:
                    driver_class(stage.policy, context.folder, f"{its_key}.policy")
            if not any(stage.is_class or stage.sigma is not None for stage in stages.values()):
                _shared_driver(agent, 0, world, context, key)
    return world


def _policies(drivers: list[Driver]) -> Floats:
    return np.array([driver.policy for driver in drivers])


def build_problem(spec: SwitchingSpec, context: Context) -> SwitchingProblem:
    world, laws = _world(spec, context)
    lineups = []
    for index, team in enumerate(spec.teams):
        names, fees = tuple(agent.name for agent in team.agents), np.array([agent.cost for agent in team.agents])
        switch = switch_matrix(spec.switch_cost if team.switch_cost is None else team.switch_cost, len(names))
        for copy in range(max(team.sizes)):
            drivers, changes = [], []
            for place, agent in enumerate(team.agents):
                drivers.append(_shared_driver(agent, copy, world, context, f"teams.{index}.agents.{place}"))
                stages = zip(agent.changes, drivers[-1].changes, strict=True)
                changes += [Change(place, when.episode, when.after, stage.policy) for when, stage in stages]
            policies = context.once(_policies, drivers)
            lineups.append(Lineup(Team(names, policies, fees, switch, tuple(changes)), team.agents, drivers))
    _check_sameness(lineups)
    return SwitchingProblem(world, laws, lineups, spec.environment.name == "lane")


def build_team(spec: SwitchingSpec, context: Context, team: int) -> tuple[Environment, Team]:
    """The environment, and the team with this number from 0."""
    check_index("team", team, spec.team_count)
    problem = build_problem(spec, context).require_exact()
    return problem.environment, problem.lineups[team].team
