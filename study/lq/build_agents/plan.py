"""An arm's agents, checked against each other and against the plant's sizes. Nothing here solves the plant."""

from functools import cached_property

from coseed.agents.lq.learners.base import Optimal
from coseed.errors import InputError
from coseed.family import Context
from coseed.lq.build_agents.recipes import Choice, check_each_table, choose
from coseed.lq.build_agents.roster import Roster
from coseed.lq.build_plant.systems import Outline
from coseed.lq.spec import FamilySpec


def check_team(spec: FamilySpec, outline: Outline, context: Context) -> None:
    """Takes no longer for a larger fleet, so it leaves out what depends on whom a share picks."""
    if outline.sizes.systems > 1_000 and any(table.share for table in (*spec.agents, *spec.faults)):
        check_each_table(spec, outline, context.folder)
    else:
        Team(spec, outline, context)


class Team:
    """`played` are the choices that some agent runs. Agents are counted from 0."""

    def __init__(self, spec: FamilySpec, outline: Outline, context: Context) -> None:
        self._spec = spec
        self.roster = roster = Roster(spec, outline.sizes.systems)
        tables = dict.fromkeys([(), *map(tuple, roster.overrides.values())])
        self._choices = {overrides: choose(spec, outline, context.folder, overrides) for overrides in tables}
        self.played = list(self._choices.values())[len(roster.overrides) == roster.agents :]
        self._check_restarts()
        self._check_beacon()

    def choice(self, agent: int) -> Choice:
        return self._choices[tuple(self.roster.overrides.get(agent, ()))]

    @cached_property
    def actors(self) -> list[list[range]]:
        if self._spec.is_centralized:
            return [[range(self.roster.agents)]]
        return self.roster.actors(lambda agent: self.choice(agent).whole)

    @cached_property
    def seats(self) -> list[range]:
        return [seat for actor in self.actors for seat in actor]

    @cached_property
    def objects(self) -> int:
        """The number of seats that hold a user's plain or batched agent."""
        return sum(self.choice(seat.start).whole for seat in self.seats)

    def _check_restarts(self) -> None:
        for agent, faults in self.roster.faults.items():
            choice = self.choice(agent)
            for index in faults if choice.batched and not hasattr(choice.kind, "restart") else ():
                if self._spec.faults[index].kind == "restart":
                    raise InputError(
                        f"faults.{index}.kind: {choice.kind.__name__} is batched and cannot restart some replicas. "
                        "Give it a method restart(self, mask), which resets those rows."
                    )

    def _check_beacon(self) -> None:
        """A beacon carries its learner's notes, which mean nothing to another learner."""
        leader = self.choice(0)
        for choice in self.played if self._spec.learner.beacon and not leader.whole else ():
            if not choice.whole and choice.kind is not leader.kind:
                raise InputError(
                    f"learner.beacon: agent 1 runs {leader.kind.__name__}, whose belief an agent that runs "
                    f"{choice.kind.__name__} cannot take over. Give them one learner, or set beacon = 0."
                )

    def marks(self) -> list[str]:
        learner, centralized = self._spec.learner, self._spec.is_centralized
        hooked = self.objects < len(self.seats)
        marks = {
            "oracle support: agents test samples on the true plant": learner.support == "oracle" and hooked,
            "optimal: agents are told the true plant": any(choice.kind is Optimal for choice in self.played),
            "centralized: one learner sees every state, and is scored against its own optimum": centralized,
            "beacon: agent 1 sends its belief to the others": learner.beacon > 0
            and not (centralized or self.choice(0).whole),
        }
        return [mark for mark, applies in marks.items() if applies]
