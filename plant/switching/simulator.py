"""The environment as a plant: it plays blocks of episodes for every team, and passes on the shared counts."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from coseed.numerics.arrays import Ints, Words
from coseed.plant.switching.episodes import SteppedEpisodes, TeamEpisodes, TransitionSampler
from coseed.plant.switching.messages import SharedCounts, Steps, Tally
from coseed.plant.switching.model import Environment, Team
from coseed.plant.switching.recorder import Recorder, kept_episodes
from coseed.runtime.protocols import Round
from coseed.runtime.state import Saved
from coseed.runtime.wire.codec import Message

_BLOCK_STEPS = 8192  # of one replica, over all teams; bounds the size of a message
_SWITCHERS_TURN = -1


def _side_by_side(arrays: Sequence[NDArray[np.number | np.bool_]]) -> NDArray[np.number | np.bool_]:
    """The teams' arrays along axis 1. Those of a team with fewer agents are padded with zeros."""
    shape = np.max([array.shape for array in arrays], axis=0)
    return np.stack([np.pad(array, [(0, gap) for gap in shape - array.shape]) for array in arrays], axis=1)


class SwitchingPlant(Saved):
    """The environment of every team.

    Agents are numbered team by team: the switcher, then its drivers. messages.py describes the rounds.
    `keys[team]` address that team's random numbers. The environment's counts are passed on if `share_environment`, and
    so are those of the agents named in `same`. Totals are recorded after each number of episodes in `marks`.
    `earlier` are the lengths of the runs that this one goes on from. Unless the teams' policies and the environment's
    tables are `exact`, there is no regret, and episodes are played one after another.
    """

    zero_copy = True
    saved: ClassVar = {"first": "_first", "episodes": "_episodes", "step": "_step"}

    def __init__(
        self,
        environment: Environment,
        teams: Sequence[Team],
        keys: Sequence[Words],
        marks: Ints,
        share_environment: bool = False,
        same: Sequence[str] = (),
        earlier: Sequence[int] = (),
        exact: bool = True,
    ) -> None:
        self._environment, self._share_environment, self._same = environment, share_environment, same
        self._end = int(marks[-1])
        self._block = min(self._end, max(1, _BLOCK_STEPS // (environment.horizon * len(teams)))) if exact else 1
        episodes = SteppedEpisodes if environment.stepped else TeamEpisodes
        dynamics, switcher = TransitionSampler.of(environment), 0
        self._teams: list[TeamEpisodes] = []
        for team, team_keys in zip(teams, keys, strict=True):
            recorder = Recorder(environment, team, len(team_keys), marks, kept_episodes(self._end, earlier), exact)
            self._teams.append(episodes(recorder, dynamics, team_keys, self._block, switcher))
            switcher += 1 + len(team.names)
        self._first, self._episodes, self._step = 0, 0, _SWITCHERS_TURN

    def observe(self) -> Round | None:
        """A round's `step` is the number of episodes that are complete."""
        if self._step == _SWITCHERS_TURN:
            if self._first == self._end:
                return None
            steps = [team.taken(self._episodes) for team in self._teams]
            own = {team.switcher: taken for team, taken in zip(self._teams, steps, strict=True)}
            return Round(self._first, (self._first, self._shared_counts(steps)), own)
        states, masks = {}, {}
        for team in self._teams:
            asked = team.asked(self._episodes)
            for agent, turn in enumerate(team.turns.tolist()):
                if any(turn):
                    driver = team.switcher + 1 + agent
                    states[driver], masks[driver] = asked[agent].copy(), team.turns[agent].copy()
        return Round(self._first, (self._first, self._step), states, masks)

    def step(self, answers: Mapping[int, Any]) -> None:
        if self._step == _SWITCHERS_TURN:
            until = min(self._end, self._first + self._block)
            for team in self._teams:
                policies, next_plan = answers[team.switcher]
                until = min(until, next_plan, *(phase for phase in team.phases if phase > self._first))
                team.follow(policies, self._first)
            self._episodes = max(1, until - self._first)
        while self._step < self._environment.horizon:
            self._step += 1
            for team in self._teams:
                team.advance(answers, self._first, self._episodes, self._step)
            if any(True in team.turns.tobytes() for team in self._teams):
                break
            answers = {}  # every episode has ended, so there is nobody to ask
        if self._step == self._environment.horizon:
            self._first, self._step = self._first + self._episodes, _SWITCHERS_TURN

    def so_far(self, first: int) -> Mapping[str, Message]:
        marks = self._teams[0].recorder.steps
        points = np.flatnonzero(marks <= self._first)[first:]
        teams, curves = (
            [team.recorder.result() for team in self._teams],
            {"regret": "team_regret", "total_cost": "cost"},
        )
        totals = {
            total: sum(team[name][:, points] for team in teams) for total, name in curves.items() if name in teams[0]
        }
        return {"steps": marks[points], **totals}

    @property
    def hashes(self) -> Words:
        return np.sum([team.recorder.digests for team in self._teams], axis=0)  # type: ignore[no-any-return]

    def result(self) -> Mapping[str, Message]:
        """The recorders' arrays and the last policies over (replica, team), and the sums over the teams."""
        teams = [team.recorder.result() | {"policy": team.policies} for team in self._teams]
        arrays = {name: _side_by_side([team[name] for team in teams]) for name in teams[0]}
        sums = [name for name in ("regret", "optimal_cost") if f"team_{name}" in arrays]
        totals = {name: sum(team[f"team_{name}"] for team in teams) for name in sums}
        return arrays | totals | {"hash": self.hashes}

    def state(self) -> dict[str, Message] | None:
        teams = [team.state() for team in self._teams]
        return {"clock": super().state(), "teams": teams} if all(teams) else None

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state["clock"])
        for team, saved in zip(self._teams, state["teams"], strict=True):
            team.restore(saved)
            # At the switchers' turn, the next block has yet to begin.
            team.recorder.move_to(max(0, self._first - (self._step == _SWITCHERS_TURN)))

    def _shared_counts(self, steps: Sequence[Steps]) -> SharedCounts:
        def steps_of(name: str) -> list[Steps]:
            return [
                Steps(*(column[taken.controller == team.names.index(name)] for column in taken[:-1]))
                for team, taken in zip(self._teams, steps, strict=True)
                if name in team.names
            ]

        agents = {name: self._tally(steps_of(name)) for name in self._same}
        return SharedCounts(self._tally(steps) if self._share_environment else None, agents)

    def _tally(self, steps: Sequence[Steps]) -> Tally:
        *columns, paid = zip(*steps, strict=True)
        replica, state, _, action, successor = map(np.concatenate, columns)
        states, actions = self._environment.costs.shape
        shape = (len(self._teams[0].policies), states, states, actions)
        # In the order in which switchers keep their counts, which saves each of them most of a sort.
        taken, costs = np.ravel_multi_index((replica, successor, state, action), shape), None
        codes, times = np.unique(taken, return_counts=True)
        if paid[0] is not None:
            places, each = np.searchsorted(codes, taken), np.concatenate(paid)
            costs = np.column_stack([np.bincount(places, each**power, len(codes)) for power in (1, 2)]).astype(float)
        replica, successor, state, action = np.array(np.unravel_index(codes, shape), np.int32)
        return Tally(replica, state, action, successor, times.astype(np.int32), costs)
