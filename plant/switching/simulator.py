"""The environment as a plant: it plays blocks of episodes for every team, and passes on the shared counts."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from coseed.numerics.arrays import Ints, Mask, Words
from coseed.numerics.draws import uniform
from coseed.numerics.jit import bind, kernel
from coseed.plant.switching.messages import NOBODY, SharedCounts, Steps, Tally
from coseed.plant.switching.model import Choices, Environment, Indices, Team
from coseed.plant.switching.recorder import Paths, Recorder, kept_episodes
from coseed.plant.switching.sampling import Distributions, dense_distributions, pick, sparse_distributions
from coseed.runtime.protocols import Round
from coseed.runtime.state import Saved
from coseed.runtime.wire.codec import Message

_BLOCK_STEPS = 8192  # of one replica, over all teams; bounds the size of a message
_SWITCHERS_TURN = -1


class TransitionSampler(NamedTuple):
    """An environment's start and laws, in the form that `next_state` draws from."""

    start: Distributions
    laws: Distributions
    law_of: Indices
    terminal: Mask

    @classmethod
    def of(cls, environment: Environment) -> "TransitionSampler":
        start, laws = dense_distributions(environment.start[None]), sparse_distributions(*environment.transitions)
        return cls(start, laws, environment.law_of, environment.terminal)


@kernel
def next_state(dynamics: TransitionSampler, key: Words, episode: int, step: int, state: int, action: int) -> int:
    """The state at `step`, after an action in the state before. At step 0 these two are ignored."""
    if step == 0:
        return pick(dynamics.start, 0, uniform(key, episode, step))
    if dynamics.terminal[state]:
        return state
    return pick(dynamics.laws, dynamics.law_of[state, action], uniform(key, episode, step))


@kernel
def _advance(
    paths: Paths,
    asked: Indices,
    turns: Mask,
    policies: Choices,
    dynamics: TransitionSampler,
    keys: Words,
    first: int,
    step: int,
) -> None:
    """Move a block to `step` and give out control. `asked` brings the actions in, and takes states out."""
    agents, replicas, episodes = asked.shape
    turns.fill(False)
    for replica in range(replicas):
        for episode in range(episodes):
            state = previous = action = 0
            if step:
                state = paths.states[replica, episode, step - 1]
                previous = paths.controllers[replica, episode, step - 1]
                action = NOBODY if previous == NOBODY else asked[previous, replica, episode]
                paths.actions[replica, episode, step - 1] = action
            state = next_state(dynamics, keys[replica], first + episode, step, state, action)
            paths.states[replica, episode, step] = state
            if step < policies.shape[1]:
                over = dynamics.terminal[state]
                controller = NOBODY if over else policies[replica, step, previous, state]
                paths.controllers[replica, episode, step] = controller
                for agent in range(agents):
                    asked[agent, replica, episode] = state if agent == controller else NOBODY
                    turns[agent, replica] |= agent == controller


def _side_by_side(arrays: Sequence[NDArray[np.number | np.bool_]]) -> NDArray[np.number | np.bool_]:
    """The teams' arrays along axis 1. Those of a team with fewer agents are padded with zeros."""
    shape = np.max([array.shape for array in arrays], axis=0)
    return np.stack([np.pad(array, [(0, gap) for gap in shape - array.shape]) for array in arrays], axis=1)


class _TeamEpisodes(Saved):
    """One team's episodes. Its switcher has the index `switcher`, and its drivers those after it."""

    saved: ClassVar = {
        name: name for name in ("recorder", "policies", "turns", "states", "controllers", "actions", "asking")
    }
    growing: ClassVar = {"states": 1, "controllers": 1, "actions": 1, "asking": 0}  # with the block

    def __init__(self, recorder: Recorder, dynamics: TransitionSampler, keys: Words, block: int, switcher: int) -> None:
        self.recorder, self.switcher, self._dynamics, self._keys = recorder, switcher, dynamics, keys
        self.names = recorder.problem.team.names
        self.policies = np.zeros((len(keys), *recorder.problem.shape), np.uint8)
        self.turns = np.zeros((len(self.names), len(keys)), np.bool_)
        self._paths = Paths.blank(len(keys), block, recorder.problem.environment.horizon)
        self.states, self.controllers, self.actions = self._paths
        self.asking = np.zeros(self.turns.size * block, np.int32)
        self._advance = bind(_advance, self._paths, self.asked(1), self.turns, self.policies, dynamics, keys, 0, 0)

    def asked(self, episodes: int) -> Indices:
        """The states that go to the drivers, and then their actions, over (agent, replica, episode)."""
        return self.asking[: self.turns.size * episodes].reshape(*self.turns.shape, episodes)

    def follow(self, policies: Choices) -> None:
        if policies.shape != self.policies.shape:
            raise ValueError(f"a switcher sent policies of shape {policies.shape}, not {self.policies.shape}")
        for replica in np.flatnonzero((policies != self.policies).reshape(len(policies), -1).any(axis=1)).tolist():
            self.recorder.evaluate(replica, policies[replica])
        self.policies[...] = policies

    def advance(self, answers: Mapping[int, Indices], first: int, episodes: int, step: int) -> None:
        asked = self.asked(episodes)
        for agent in range(len(asked)):
            if (actions := answers.get(self.switcher + 1 + agent)) is not None:
                asked[agent] = actions
        self._advance(self._paths, asked, self.turns, self.policies, self._dynamics, self._keys, first, step)
        if step == self.policies.shape[1]:
            self.recorder.record(self._paths, first, episodes)

    def taken(self, episodes: int) -> Steps:
        taken = self.controllers[:, :episodes] != NOBODY
        states = self.states[:, :episodes]
        columns = states[..., :-1], self.controllers[:, :episodes], self.actions[:, :episodes], states[..., 1:]
        return Steps(np.nonzero(taken)[0].astype(np.int32), *(column[taken] for column in columns))


class SwitchingPlant(Saved):
    """The environment of every team.

    Agents are numbered team by team: the switcher, then its drivers. messages.py describes the rounds.
    `keys[team]` address that team's random numbers. The environment's counts are passed on if `share_environment`, and
    so are those of the agents named in `same`. Totals are recorded after each number of episodes in `marks`.
    `earlier` are the lengths of the runs that this one goes on from.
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
    ) -> None:
        self._environment, self._share_environment, self._same = environment, share_environment, same
        self._end = int(marks[-1])
        self._block = min(self._end, max(1, _BLOCK_STEPS // (environment.horizon * len(teams))))
        dynamics, switcher = TransitionSampler.of(environment), 0
        self._teams: list[_TeamEpisodes] = []
        for team, team_keys in zip(teams, keys, strict=True):
            recorder = Recorder(environment, team, len(team_keys), marks, kept_episodes(self._end, earlier))
            self._teams.append(_TeamEpisodes(recorder, dynamics, team_keys, self._block, switcher))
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
                until = min(until, next_plan)
                if policies is not None:
                    team.follow(policies)
            self._episodes = max(1, until - self._first)
        self._step += 1
        for team in self._teams:
            team.advance(answers, self._first, self._episodes, self._step)
        if self._step == self._environment.horizon:
            self._first, self._step = self._first + self._episodes, _SWITCHERS_TURN

    def so_far(self, first: int) -> Mapping[str, Message]:
        marks = self._teams[0].recorder.steps
        points = np.flatnonzero(marks <= self._first)[first:]
        regret = sum(team.recorder.result()["team_regret"][:, points] for team in self._teams)
        return {"steps": marks[points], "regret": regret}

    def result(self) -> Mapping[str, Message]:
        """The recorders' arrays and the last policies over (replica, team), and three sums over the teams."""
        teams = [team.recorder.result() | {"policy": team.policies} for team in self._teams]
        arrays = {name: _side_by_side([team[name] for team in teams]) for name in teams[0]}
        totals = {name: sum(team[f"team_{name}"] for team in teams) for name in ("regret", "optimal_cost")}
        return arrays | totals | {"hash": arrays["team_hash"].sum(axis=1)}

    def state(self) -> dict[str, Message]:
        return {"clock": super().state(), "teams": [team.state() for team in self._teams]}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state["clock"])
        for team, saved in zip(self._teams, state["teams"], strict=True):
            team.restore(saved)

    def _shared_counts(self, steps: Sequence[Steps]) -> SharedCounts:
        def steps_of(name: str) -> list[Steps]:
            return [
                Steps(*(column[taken.controller == team.names.index(name)] for column in taken))
                for team, taken in zip(self._teams, steps, strict=True)
                if name in team.names
            ]

        agents = {name: self._tally(steps_of(name)) for name in self._same}
        return SharedCounts(self._tally(steps) if self._share_environment else None, agents)

    def _tally(self, steps: Sequence[Steps]) -> Tally:
        replica, state, _, action, successor = map(np.concatenate, zip(*steps, strict=True))
        states, actions = self._environment.costs.shape
        shape = (len(self._teams[0].policies), states, states, actions)
        # In the order in which switchers keep their counts, which saves each of them most of a sort.
        codes, times = np.unique(np.ravel_multi_index((replica, successor, state, action), shape), return_counts=True)
        replica, successor, state, action = np.array(np.unravel_index(codes, shape), np.int32)
        return Tally(replica, state, action, successor, times.astype(np.int32))
