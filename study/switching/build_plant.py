"""From a switching study's keys to its checked environment and teams."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from coseed.agents.switching.drivers import build_driver
from coseed.config.context import Context
from coseed.errors import InputError
from coseed.numerics.arrays import Floats
from coseed.plant.switching import lane, tables
from coseed.plant.switching.lane_states import TRAFFIC
from coseed.plant.switching.model import Environment, Indices, Team, switch_matrix
from coseed.plant.switching.policy import check_index
from coseed.runtime.system.memory import require_memory
from coseed.switching.driver_classes import driver_class, tabulate
from coseed.switching.gymnasium_tables import gymnasium_tables
from coseed.switching.options import stored
from coseed.switching.spec import AgentSpec, EnvironmentSpec, SwitchingSpec
from coseed.switching.table_keys import DenseOrEntries, Groups

MAX_CHOICES = 100_000_000  # of one policy: horizon x agents x states
LANE_HORIZON = 10


@dataclass(frozen=True, eq=False)
class Driver:
    """An agent's policy as a table. `make` builds a user's class that acts for itself.

    Unless `exact`, the table is an estimate. `views` label the states that are declared to look alike to it.
    """

    policy: Floats
    views: Indices | None
    make: Callable[[], Any] | None = None
    exact: bool = True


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


def _table(value: DenseOrEntries) -> tables.Table:
    return tables.Entries(value["entries"]) if isinstance(value, dict) else value


def _environment(spec: EnvironmentSpec) -> Environment:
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
        keys = gymnasium_tables(spec.gymnasium, spec.horizon, spec.options, spec.start)
    optional = {name: keys[name] for name in ("start", "terminal") if keys[name] is not None}
    return tables.environment(_table(keys["transitions"]), _table(keys["costs"]), keys["horizon"], **optional)


def _laws(labels: Groups, world: Environment) -> Indices | None:
    if isinstance(labels, bool):
        return world.law_of if labels else None
    return tables.declared_laws(labels, world, "environment.laws")


def _driver(agent: AgentSpec, sigma: float | None, world: Environment, context: Context, key: str) -> Driver:
    views, make, exact = None, None, True
    if sigma is not None:
        policy, views = lane.noisy_driver(sigma), lane.noisy_views()
    elif agent.built_in == "machine":
        policy, views = lane.machine_driver(), lane.machine_views()
    elif agent.built_in == "uniform":
        policy, views = np.full(world.costs.shape, 1 / world.actions), np.zeros(world.states, np.int32)
    elif agent.is_class:
        found = driver_class(agent.policy, context.folder, f"{key}.policy")
        build = partial(build_driver, found, agent.options)
        policy, exact = tabulate(build, world, agent.samples, f"{key}.policy")
        make = build if hasattr(found, "act") else None
    else:
        policy = tables.policy(_table(agent.policy), world, f"{key}.policy")
    if not isinstance(agent.alike, bool):
        # An estimate differs between states by chance, so it cannot refute the labels.
        views = tables.declared_views(agent.alike, policy * exact, world, f"{key}.alike")
    return Driver(policy, None if agent.alike is False else views, make, exact)


def _check_size(spec: SwitchingSpec, world: Environment) -> None:
    agents = max(len(team.agents) for team in spec.teams)
    if (choices := world.horizon * agents * world.states) > MAX_CHOICES:
        raise InputError(
            f"environment.horizon: a policy would hold {choices:,} choices (horizon x agents x states), and the "
            f"limit is {MAX_CHOICES:,}. Shorten the horizon."
        )
    drivers = spec.driver_count
    require_memory(16 * drivers * world.costs.size, f"teams: the policies of {drivers:,} agents", "Use fewer.")


def _check_sameness(lineups: list[Lineup]) -> None:
    firsts: dict[str, tuple[AgentSpec, Driver]] = {}
    for number, lineup in enumerate(lineups):
        for agent, driver in zip(lineup.agents, lineup.drivers, strict=True):
            first, its_driver = firsts.setdefault(agent.name, (agent, driver))
            if agent.same != first.same:
                raise InputError(
                    f"teams: {agent.name!r} has same = true in some teams only. Set it in all, or rename the others."
                )
            if agent.same and not np.allclose(driver.policy, its_driver.policy, rtol=0, atol=1e-6):
                raise InputError(
                    f"teams: {agent.name!r} has same = true, but another policy in team {number} (from 0). "
                    "Remove same, or give it one policy."
                )


def shared_environment(spec: EnvironmentSpec, context: Context) -> Environment:
    return context.once_by(spec.model_dump(exclude={"laws"}), _environment, spec)


def _world(spec: SwitchingSpec, context: Context) -> tuple[Environment, Indices | None]:
    world = shared_environment(spec.environment, context)
    _check_size(spec, world)
    return world, context.once(_laws, spec.environment.laws, world)


def _shared_driver(agent: AgentSpec, sigma: float | None, world: Environment, context: Context, key: str) -> Driver:
    source = world, agent.policy, sigma, stored(agent.options), agent.samples, agent.alike
    return context.once_by(source, _driver, agent, sigma, world, context, key)


def check_problem(spec: SwitchingSpec, context: Context) -> Environment:
    """Checks the environment and the tables, and finds the classes. It leaves the costly drivers untabulated."""
    world, _ = _world(spec, context)
    for index, team in enumerate(spec.teams):
        for place, agent in enumerate(team.agents):
            key = f"teams.{index}.agents.{place}"
            if agent.is_class:
                driver_class(agent.policy, context.folder, f"{key}.policy")
            elif agent.sigma is None:
                _shared_driver(agent, None, world, context, key)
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
            drivers = []
            for place, agent in enumerate(team.agents):
                sigma = agent.sigma[copy] if isinstance(agent.sigma, list) else agent.sigma
                drivers.append(_shared_driver(agent, sigma, world, context, f"teams.{index}.agents.{place}"))
            lineups.append(Lineup(Team(names, context.once(_policies, drivers), fees, switch), team.agents, drivers))
    _check_sameness(lineups)
    return SwitchingProblem(world, laws, lineups, spec.environment.name == "lane")


def build_team(spec: SwitchingSpec, context: Context, team: int) -> tuple[Environment, Team]:
    """The environment, and the team with this number from 0."""
    check_index("team", team, spec.team_count)
    problem = build_problem(spec, context)
    return problem.environment, problem.lineups[team].team
