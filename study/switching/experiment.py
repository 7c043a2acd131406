"""One arm of a switching study as jobs for the runtime. Here each process is given what it may know."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from typing import Self

import numpy as np

from coseed.agents.switching.drivers import ClassDriver, TableDriver
from coseed.agents.switching.switcher import FixedSwitcher, SwitcherConfig
from coseed.analysis.recorded_steps import recorded_steps
from coseed.config.context import Context
from coseed.numerics.arrays import Words
from coseed.numerics.keys import derive_keys
from coseed.plant.switching.exact import SwitchingMDP
from coseed.plant.switching.recorder import kept_episodes
from coseed.plant.switching.simulator import SwitchingPlant
from coseed.runtime.job import Job
from coseed.runtime.protocols import Agent
from coseed.storage.files import Arrays
from coseed.switching.build_plant import Lineup, SwitchingProblem
from coseed.switching.driver_classes import users_drivers
from coseed.switching.footprint import largest_batch
from coseed.switching.learners import learning_switcher, schedule_of
from coseed.switching.logs import earlier_steps
from coseed.switching.solving import fee_arrays, human_of, team_arrays
from coseed.switching.spec import SwitchingSpec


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
        members, size = len(lineups) + len(self._agents), spec.runtime.packing
        self._actors = [range(members)[first : first + size] for first in range(0, members, size)]
        self.groups: Sequence[range] = [range(member, member + 1) for member in range(members)]
        self.yardstick: str | None = None
        self.last_step, self.actors, self.apart = spec.episodes, len(self._actors), False
        self.largest_batch, self.marks = largest_batch(spec, problem.environment), self._marks()
        self._radii = spec.learner.radii if spec.learner.name in ("ucrl2-mc", "ucrl2") else None
        self.revision = 2 if self._radii == "practical" else 0
        self.users_agents = users_drivers([driver.make for driver in lineup.drivers] for lineup in lineups)
        self.warnings = [
            f"The policy of {agent.name!r} is estimated from {agent.samples:,} calls a state, so costs and regret "
            "are not exact. Give its class a method probabilities(state)."
            for lineup in lineups
            for agent, driver in zip(lineup.agents, lineup.drivers, strict=True)
            if not driver.exact
        ]

    def _marks(self) -> list[str]:
        name, agents = self._spec.learner.name, self._agents
        known = ", ".join(sorted({agent.name for agent in agents if agent.known}))
        alike = ", ".join(sorted({agent.name for agent in agents if agent.alike is not False and not agent.known}))
        marks = {
            "optimal: switchers are given the optimal policy": name == "optimal",
            f"known: switchers are told the policy of {known}": known and self._two_layers,
            f"known: switchers are told the policy of {known}, for its costs only": known and name == "ucrl2",
            "data: switchers start from a log": self._spec.learner.data and name not in ("alone", "optimal"),
            f"same: teams pool their counts of {', '.join(self._same)}": self._same,
            "laws: switchers are told which pairs share a law": self._problem.laws is not None and self._two_layers,
            f"alike: switchers are told which states look alike to {alike}": alike and self._two_layers,
        }
        return [mark for mark, applies in marks.items() if applies]

    def _config(self, lineup: Lineup) -> SwitcherConfig:
        world, team = self._problem.environment, lineup.team
        views = {index: driver.views for index, driver in enumerate(lineup.drivers) if driver.views is not None}
        return SwitcherConfig(
            horizon=world.horizon,
            costs=team.costs_in(world),
            names=team.names,
            known={index: lineup.drivers[index].policy for index, agent in enumerate(lineup.agents) if agent.known},
            law_of=self._problem.laws if self._two_layers else None,
            view_of=views if self._two_layers else {},
            teams=len(self._problem.lineups) if self._shares else 1,
            log=earlier_steps(self._spec, world, team.names),
        )

    def _switcher(self, lineup: Lineup, keys: Words) -> Callable[[], Agent]:
        learner, episodes = self._spec.learner, self._spec.episodes
        if learner.name in ("alone", "optimal"):
            exact = SwitchingMDP(self._problem.environment, lineup.team)
            if learner.name == "optimal":
                return partial(FixedSwitcher, exact.optimal_policy(), len(keys), episodes)
            driver = lineup.team.names.index(str(learner.agent))
            return partial(FixedSwitcher, exact.alone(driver), len(keys), episodes)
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
                own = keys("driver", f"{number}/{index}")
                if driver.make is None:
                    agents.append(partial(TableDriver, driver.policy, own))
                else:
                    agents.append(partial(ClassDriver, driver.make, world.actions, own))
            roles = ["the switcher", *(f"driver {name!r}" for name in lineup.team.names)]
            names += [f"{role} of team {number}" for role in roles]
        teams = [lineup.team for lineup in lineups]
        noise_keys = [keys("environment", number) for number in range(len(lineups))]
        plant = partial(SwitchingPlant, world, teams, noise_keys, self._steps, self._shares, self._same, self._earlier)
        return Job(plant, agents, self._actors, names)

    def compile(self) -> None:
        world, lineup = self._problem.environment, self._problem.lineups[0]
        keys = derive_keys(0, range(1), "compile")
        SwitchingPlant(world, [lineup.team], [keys], self._steps)
        self._switcher(lineup, keys)()
        TableDriver(lineup.drivers[0].policy, keys)

    def arrays(self) -> Arrays:
        first = self._problem.lineups[0]
        others = np.delete(first.team.control_costs, human_of(first.team))
        grids = self._context.once_by((first.team.names, others, first.drivers), fee_arrays, self._problem)
        points = {"steps": self._steps, "kept_episodes": kept_episodes(self._spec.episodes, self._earlier)}
        return points | team_arrays(self._problem) | grids
