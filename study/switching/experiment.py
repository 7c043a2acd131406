"""One arm of a switching study as jobs for the runtime. Here each process is given what it may know."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import Self

import numpy as np

from coseed.agents.switching.changing_drivers import ChangingDriver, RememberingDriver, Stage
from coseed.agents.switching.drivers import ClassDriver, TableDriver
from coseed.agents.switching.switcher import FixedSwitcher, SwitcherConfig
from coseed.analysis.recorded_steps import recorded_steps
from coseed.config.context import Context
from coseed.family import UsersAgent
from coseed.numerics.arrays import Words
from coseed.numerics.keys import derive_keys
from coseed.plant.switching.exact import SwitchingMDP
from coseed.plant.switching.model import Environment
from coseed.plant.switching.recorder import kept_episodes
from coseed.plant.switching.simulator import SwitchingPlant
from coseed.runtime.job import Job
from coseed.runtime.protocols import Agent
from coseed.runtime.user_code.watch import PLANT
from coseed.storage.files import Arrays
from coseed.switching.build_plant import Driver, Lineup, SwitchingProblem
from coseed.switching.driver_classes import users_drivers
from coseed.switching.footprint import largest_batch
from coseed.switching.learners import learning_switcher, schedule_of
from coseed.switching.logs import earlier_steps
from coseed.switching.solving import fee_arrays, human_of, team_arrays
from coseed.switching.spec import AgentSpec, SwitchingSpec

_SEEDING = "Keep state on self, call super().reset(seed=seed), and draw from self.np_random."


def _users_code(driver: Driver) -> Callable[[], object] | None:
    return next((stage.make for stage in driver.stages if stage.make), None)


def _driver(agent: AgentSpec, driver: Driver, world: Environment, keys: Words) -> Callable[[], Agent]:
    def maker(stage: Driver) -> Callable[[], Agent]:
        if stage.make is None:
            return partial(TableDriver, stage.policy, keys)
        if stage.memory is None:
            return partial(ClassDriver, stage.make, world.actions, keys)
        return partial(RememberingDriver, stage.make, stage.memory, world.actions, keys)

    changes = [
        Stage(when.episode, when.after, maker(new)) for when, new in zip(agent.changes, driver.changes, strict=True)
    ]
    return partial(ChangingDriver, [Stage(0, 0, maker(driver)), *changes], world.states) if changes else maker(driver)


class SwitchingExperiment:
    """A switching arm with its teams built, as `coseed.family.Experiment` describes it."""

    live = None
    occasional_arrays: tuple[str, ...] = ()
    _earlier: Sequence[int] = ()

    def __init__(self, spec: SwitchingSpec, problem: SwitchingProblem, context: Context) -> None:
        self._spec, self._problem, self._context = spec, problem, context
        self._steps, lineups = recorded_steps(spec.episodes), problem.lineups
        self._two_layers = spec.learner.name in ("ucrl2-mc", "psrl-mc")
        pooling = self._two_layers and len(lineups) > 1
        self._shares = pooling and spec.learner.share
        self._agents = [agent for lineup in lineups for agent in lineup.agents]
        self._same = sorted({agent.name for agent in self._agents if pooling and agent.same and not agent.known})
        if spec.learner.name == "optimal":
            problem.require_exact()
        members, size = len(lineups) + len(self._agents), spec.runtime.packing
        self._actors = [range(members)[first : first + size] for first in range(0, members, size)]
        self.groups: Sequence[range] = [range(member, member + 1) for member in range(members)]
        self.yardstick: str | None = None
        self.last_step, self.actors, self.apart = spec.episodes, len(self._actors), False
        self.largest_batch, self.marks = largest_batch(spec, problem.environment), self._marks()
        self._radii = spec.learner.radii if spec.learner.name in ("ucrl2-mc", "ucrl2") else None
        self.revision = 3 if self._radii == "practical" else 0
        self.users_agents = users_drivers(list(map(_users_code, lineup.drivers)) for lineup in lineups)
        if stepped := problem.environment.stepped:
            self.users_agents[PLANT] = UsersAgent(stepped.kind, {}, _SEEDING, has_actions=False)
        self.warnings = list(self._warnings())

    def _warnings(self) -> Iterator[str]:
        if reason := self._problem.inexact:
            yield f"{reason} So there is no exact regret, and the arm is scored by the cost incurred."
        for lineup in self._problem.lineups:
            for agent, driver in zip(lineup.agents, lineup.drivers, strict=True):
                for keys, stage in zip((agent, *agent.changes), driver.stages, strict=True):
                    if not (stage.exact or reason):
                        yield (
                            f"The policy of {agent.name!r} is estimated from {keys.samples:,} calls a state, so costs "
                            "and regret are not exact. Give its class a method probabilities(state)."
                        )
                if any(change.episode >= self.last_step for change in agent.changes):
                    yield f"The run ends before a change of {agent.name!r}."

    def _marks(self) -> list[str]:
        name, agents = self._spec.learner.name, self._agents
        known = ", ".join(sorted({agent.name for agent in agents if agent.known}))
        alike = ", ".join(sorted({agent.name for agent in agents if agent.alike is not False and not agent.known}))
        tiring = ", ".join(sorted({agent.name for agent in agents if any(change.after for change in agent.changes)}))
        marks = {
            "optimal: switchers are given the optimal policy": name == "optimal",
            f"known: switchers are told the policy of {known}": known and self._two_layers,
            f"known: switchers are told the policy of {known}, for its costs only": known and name == "ucrl2",
            "data: switchers start from a log": self._spec.learner.data and name not in ("alone", "optimal"),
            f"same: teams pool their counts of {', '.join(self._same)}": self._same,
            "laws: switchers are told which pairs share a law": self._problem.laws is not None and self._two_layers,
            f"alike: switchers are told which states look alike to {alike}": alike and self._two_layers,
            f"tiring: switchers count the steps in a row of {tiring}": tiring and name != "alone",
        }
        return [mark for mark, applies in marks.items() if applies]

    def _config(self, lineup: Lineup) -> SwitcherConfig:
        world, team = self._problem.environment, lineup.team
        owners, policies = list(enumerate(team.seats.owner.tolist())), team.seat_policies()
        views = {seat: labels for seat, owner in owners if (labels := lineup.drivers[owner].views) is not None}
        return SwitcherConfig(
            horizon=world.horizon,
            costs=team.costs_in(world),
            names=team.seat_names,
            known={seat: policies[seat] for seat, owner in owners if lineup.agents[owner].known},
            law_of=self._problem.laws if self._two_layers else None,
            view_of=views if self._two_layers else {},
            teams=len(self._problem.lineups) if self._shares else 1,
            log=earlier_steps(self._spec, world, team),
            learns_costs=bool(world.stepped),
        )

    def _switcher(self, lineup: Lineup, keys: Words) -> Callable[[], Agent]:
        learner, episodes = self._spec.learner, self._spec.episodes
        world, team = self._problem.environment, lineup.team
        if learner.name == "optimal":
            policies = {first: SwitchingMDP(world, team.at(first)).optimal_policy() for first in team.phases}
            return partial(FixedSwitcher, policies, len(keys), episodes)
        if learner.name == "alone":
            policy = SwitchingMDP(world, team).alone(team.names.index(str(learner.agent)))
            return partial(FixedSwitcher, {0: policy}, len(keys), episodes)
        return learning_switcher(learner, self._config(lineup), keys, episodes)

    @cached_property
    def fork_at(self) -> int | None:
        """The practical radii do not explore in a run's last plan, so a longer run has to make that plan again."""
        if self._radii != "practical":
            return None
        plan, schedule = 0, schedule_of(self._spec.learner)
        while (following := schedule.after(plan)) < self.last_step:
            plan = following
        return plan

    def obstacle(self, shorter: Self, arrays: Arrays, agents: Iterable[object]) -> str | None:
        return "the published radii depend on the number of episodes" if self._radii == "published" else None

    def go_on_from(self, earlier: Sequence[int]) -> None:
        self._earlier, self._steps = earlier, recorded_steps(self.last_step, earlier)

    def job(self, replicas: range) -> Job:
        world, lineups = self._problem.environment, self._problem.lineups
        keys = partial(derive_keys, self._spec.seed, replicas)
        agents: list[Callable[[], Agent]] = []
        names = []
        for number, lineup in enumerate(lineups):
            agents.append(self._switcher(lineup, keys("switcher", number)))
            for index, driver in enumerate(lineup.drivers):
                agents.append(_driver(lineup.agents[index], driver, world, keys("driver", f"{number}/{index}")))
            roles = ["the switcher", *(f"driver {name!r}" for name in lineup.team.names)]
            names += [f"{role} of team {number}" for role in roles]
        teams = [lineup.team for lineup in lineups]
        noise_keys = [keys("environment", number) for number in range(len(lineups))]
        seats = {
            (name, team.names[agent])
            for team in teams
            for name, agent in zip(team.seat_names, team.seats.owner, strict=True)
        }
        sharing = self._shares, sorted(name for name, agent in seats if agent in self._same)
        plant = partial(
            SwitchingPlant, world, teams, noise_keys, self._steps, *sharing, self._earlier, not self._problem.inexact
        )
        return Job(plant, agents, self._actors, names)

    def compile(self) -> None:
        world, lineup = self._problem.environment, self._problem.lineups[0]
        keys = derive_keys(0, range(1), "compile")
        SwitchingPlant(world, [lineup.team], [keys], self._steps, exact=not self._problem.inexact)
        self._switcher(lineup, keys)()
        TableDriver(lineup.drivers[0].policy, keys)

    def arrays(self) -> Arrays:
        problem = self._problem.at(self.last_step - 1)
        first = problem.lineups[0]
        others = np.delete(first.team.control_costs, human_of(first.team))
        source = first.team.names, others, first.drivers, [change[:3] for change in first.team.changes], self.last_step
        grids = {} if problem.inexact else self._context.once_by(source, fee_arrays, problem)
        points = {"steps": self._steps, "kept_episodes": kept_episodes(self._spec.episodes, self._earlier)}
        return points | team_arrays(problem) | grids
