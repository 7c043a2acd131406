"""What is measured of one team. Its size does not depend on the number of episodes."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from coseed.numerics.arrays import Floats, Ints, Words
from coseed.numerics.draws import mix
from coseed.numerics.jit import bind, kernel
from coseed.plant.switching.exact import SwitchingMDP
from coseed.plant.switching.messages import NOBODY
from coseed.plant.switching.model import Choices, Costs, Environment, Indices, Team
from coseed.runtime.state import Saved

KEPT_EPISODES = 8  # whose paths are kept, early and late in the run
_REGRET, _COST, _SWITCHES, _CONTROL = range(4)


class Paths(NamedTuple):
    """Arrays over (replica, episode, step). Controllers are seats, and like actions NOBODY after the end."""

    states: Indices
    controllers: Indices
    actions: Indices

    @classmethod
    def blank(cls, replicas: int, episodes: int, horizon: int) -> "Paths":
        steps = (horizon + 1, horizon, horizon)
        return cls(*(np.zeros((replicas, episodes, count), np.int32) for count in steps))


def kept_episodes(episodes: int, earlier: Sequence[int] = ()) -> Ints:
    """The episodes whose paths are kept: a row from 2% into the run, and a row at its end.

    If the run goes on from `earlier` ones that are past that first row, it has theirs.
    """
    count = min(KEPT_EPISODES, episodes)
    first = min(episodes // 50, episodes - count)
    if earlier and first < earlier[-1]:
        first = kept_episodes(earlier[-1], earlier[:-1])[0, 0]
    return np.add.outer([first, episodes - count], np.arange(count))


@kernel
def _mix(digest: np.uint64, value: int) -> np.uint64:
    return mix(digest, np.uint64(value + 2))


@kernel
def _add_episodes(
    totals: Floats, digests: Words, paths: Paths, gaps: Floats, costs: Costs, owner: Indices, start: int, stop: int
) -> None:
    for replica in range(len(totals)):
        total, digest = totals[replica], digests[replica]
        for episode in range(start, stop):
            total[_REGRET] += gaps[replica]
            previous = 0
            for step in range(paths.actions.shape[2]):
                state, action = paths.states[replica, episode, step], paths.actions[replica, episode, step]
                agent = paths.controllers[replica, episode, step]
                digest = _mix(_mix(_mix(digest, state), agent), action)
                if agent != NOBODY:
                    cost = costs.environment[state, action] + costs.control[agent] + costs.switch[previous, agent]
                    total[_COST] += cost
                    total[_SWITCHES] += owner[agent] != owner[previous]
                    total[_CONTROL + owner[agent]] += 1
                    previous = agent
            digest = _mix(digest, paths.states[replica, episode, -1])
        digests[replica] = digest


class Recorder(Saved):
    """One team's running totals and digests.

    An episode's regret is the exact expected cost of its policy, less the optimal cost for the team as it is then.
    Until another policy is evaluated, a replica's is the first agent alone. Unless `exact`, there is no regret.
    """

    saved: ClassVar = {name: name for name in ("gaps", "totals", "history", "digests")}
    curves: ClassVar = {"history": 1}

    def __init__(
        self, environment: Environment, team: Team, replicas: int, marks: Ints, kept: Ints, exact: bool = True
    ) -> None:
        self.environment, self.team, self._exact, self._owner = environment, team, exact, team.seats.owner
        self.move_to(0)
        self._costs, self.steps, self._kept = team.costs_in(environment), marks, kept
        self.gaps, self.digests = np.zeros(replicas), np.zeros(replicas, np.uint64)
        self.evaluate(slice(None), self.problem.alone(0))
        self.totals = np.zeros((replicas, _CONTROL + len(team.names)))
        self.history = np.zeros((replicas, len(marks), self.totals.shape[1]))
        self.kept_states = np.zeros((replicas, *self._kept.shape, environment.horizon + 1), np.int32)
        self.kept_controllers = np.zeros((replicas, *self._kept.shape, environment.horizon), np.int32)
        example = (self.totals, self.digests, Paths.blank(1, 1, 1), self.gaps, self._costs, self._owner, 0, 0)
        self._add_episodes = bind(_add_episodes, *example)

    def move_to(self, episode: int) -> None:
        """Evaluate policies for the team as it is in this episode."""
        self.problem = SwitchingMDP(self.environment, self.team.at(episode))
        self._optimal_cost = self.problem.cost(self.problem.optimal_policy()) if self._exact else 0.0

    def evaluate(self, replica: int | slice, policy: Choices) -> None:
        """Note the regret of each episode under a new policy."""
        if self._exact:
            self.gaps[replica] = max(0.0, self.problem.cost(policy) - self._optimal_cost)

    def record(self, paths: Paths, first: int, episodes: int, paid: Floats | None = None) -> None:
        """Take in a finished block, whose first episode has the number `first`.

        A stepped environment has one episode in a block, and says what was `paid` in each (replica, step).
        """
        if paid is not None:
            self.totals[:, _COST] += paid.sum(axis=1)
            for replica, bits in enumerate(paid.view(np.uint64).sum(axis=1)):
                self.digests[replica] = mix(self.digests[replica], bits)
        start, common = 0, (self.totals, self.digests, paths, self.gaps, self._costs, self._owner)
        for mark in range(*np.searchsorted(self.steps, (first, first + episodes), "right")):
            stop = self.steps[mark] - first
            self._add_episodes(*common, start, stop)
            self.history[:, mark], start = self.totals, stop
        self._add_episodes(*common, start, episodes)
        if (kept := (first <= self._kept) & (self._kept < first + episodes)).any():
            self.kept_states[:, kept] = paths.states[:, self._kept[kept] - first]
            seats = paths.controllers[:, self._kept[kept] - first]
            self.kept_controllers[:, kept] = np.where(seats == NOBODY, NOBODY, self._owner[seats])

    def state(self) -> dict[str, Any] | None:
        paths = {"kept": self._kept, "kept_states": self.kept_states, "kept_controllers": self.kept_controllers}
        return (state := super().state()) and state | paths

    def restore(self, state: dict[str, Any]) -> None:
        """A shorter run has kept other episodes, and early states do not say which."""
        super().restore(state)
        row, place, their_row, their_place = np.equal.outer(self._kept, state.get("kept", self._kept)).nonzero()
        for name in ("kept_states", "kept_controllers"):
            getattr(self, name)[:, row, place] = state[name][:, their_row, their_place]

    def result(self) -> dict[str, Floats | Indices | Words]:
        """`team_regret`, `cost`, `switches` and `control` (steps by agent) are running totals at the marks."""
        exact = {
            "team_regret": self.history[..., _REGRET],
            "last_cost": self._optimal_cost + self.gaps,
            "team_optimal_cost": np.full_like(self.gaps, self._optimal_cost),
        }
        return {
            **(exact if self._exact else {}),
            "cost": self.history[..., _COST],
            "switches": self.history[..., _SWITCHES],
            "control": self.history[..., _CONTROL:],
            "kept_states": self.kept_states,
            "kept_controllers": self.kept_controllers,
            "team_hash": self.digests,
        }
