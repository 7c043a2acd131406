"""One team's block of episodes, moved on a step at a time."""

from collections.abc import Mapping
from typing import ClassVar, NamedTuple

import numpy as np

from coseed.numerics.arrays import Mask, Words
from coseed.numerics.draws import uniform
from coseed.numerics.jit import bind, kernel
from coseed.plant.switching.messages import NOBODY, Steps
from coseed.plant.switching.model import Choices, Environment, Indices
from coseed.plant.switching.own_steps import OwnSteps
from coseed.plant.switching.recorder import Paths, Recorder
from coseed.plant.switching.sampling import Distributions, dense_distributions, pick, sparse_distributions
from coseed.runtime.state import Saved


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


class _Control(NamedTuple):
    """A team's `policies`, and its seats: the agent in each, and what is added to the states that it is sent."""

    policies: Choices
    owner: Indices
    offsets: Indices
    terminal: Mask


@kernel
def _take_actions(paths: Paths, asked: Indices, owner: Indices, step: int) -> None:
    for replica in range(asked.shape[1]):
        for episode in range(asked.shape[2]):
            seat = paths.controllers[replica, episode, step]
            paths.actions[replica, episode, step] = NOBODY if seat == NOBODY else asked[owner[seat], replica, episode]


@kernel
def _give_control(paths: Paths, asked: Indices, turns: Mask, control: _Control, step: int) -> None:
    agents, replicas, episodes = asked.shape
    turns.fill(False)
    for replica in range(replicas if step < control.policies.shape[1] else 0):
        for episode in range(episodes):
            state, seat = paths.states[replica, episode, step], NOBODY
            for agent in range(agents):
                asked[agent, replica, episode] = NOBODY
            if not control.terminal[state]:
                previous = paths.controllers[replica, episode, step - 1] if step else 0
                seat = control.policies[replica, step, previous, state]
                asked[control.owner[seat], replica, episode] = state + control.offsets[seat]
                turns[control.owner[seat], replica] = True
            paths.controllers[replica, episode, step] = seat


@kernel
def _advance(
    paths: Paths,
    asked: Indices,
    turns: Mask,
    control: _Control,
    dynamics: TransitionSampler,
    keys: Words,
    first: int,
    step: int,
) -> None:
    """Move a block to `step` and give out control. `asked` brings the actions in, and takes states out."""
    if step:
        _take_actions(paths, asked, control.owner, step - 1)
    for replica in range(asked.shape[1]):
        for episode in range(asked.shape[2]):
            state, action = paths.states[replica, episode, step - 1], paths.actions[replica, episode, step - 1]
            state = next_state(dynamics, keys[replica], first + episode, step, state, action)
            paths.states[replica, episode, step] = state
    _give_control(paths, asked, turns, control, step)


class TeamEpisodes(Saved):
    """One team's episodes. Its switcher has the index `switcher`, and its drivers those after it."""

    saved: ClassVar = {
        name: name for name in ("recorder", "policies", "turns", "states", "controllers", "actions", "asking")
    }
    growing: ClassVar = {"states": 1, "controllers": 1, "actions": 1, "asking": 0}  # with the block

    def __init__(self, recorder: Recorder, dynamics: TransitionSampler, keys: Words, block: int, switcher: int) -> None:
        self.recorder, self.switcher, self._dynamics, self._keys = recorder, switcher, dynamics, keys
        environment, team = recorder.environment, recorder.team
        self.names, self.phases = team.seat_names, team.phases
        self.policies = np.zeros((len(keys), *recorder.problem.shape), np.uint8)
        self.turns = np.zeros((len(team.names), len(keys)), np.bool_)
        self._paths = Paths.blank(len(keys), block, environment.horizon)
        self.states, self.controllers, self.actions = self._paths
        self.asking = np.zeros(self.turns.size * block, np.int32)
        offsets = np.maximum(0, team.seats.run - 1) * np.int32(environment.states)
        self._control = _Control(self.policies, team.seats.owner, offsets, environment.terminal)
        self._advance = bind(_advance, self._paths, self.asked(1), self.turns, self._control, dynamics, keys, 0, 0)

    def asked(self, episodes: int) -> Indices:
        """The states that go to the drivers, and then their actions, over (agent, replica, episode)."""
        return self.asking[: self.turns.size * episodes].reshape(*self.turns.shape, episodes)

    def follow(self, policies: Choices | None, first: int) -> None:
        """Begin a block with these policies, or with the last."""
        policies = self.policies if policies is None else policies
        if policies.shape != self.policies.shape:
            raise ValueError(f"a switcher sent policies of shape {policies.shape}, not {self.policies.shape}")
        if is_another_team := first in self.phases[1:]:
            self.recorder.move_to(first)
        elif policies is self.policies:
            return
        are_new = (policies != self.policies).reshape(len(policies), -1).any(axis=1)
        for replica in np.flatnonzero(are_new | is_another_team).tolist():
            self.recorder.evaluate(replica, policies[replica])
        self.policies[...] = policies

    def advance(self, answers: Mapping[int, Indices], first: int, episodes: int, step: int) -> None:
        asked = self.asked(episodes)
        for agent in range(len(asked)):
            if (actions := answers.get(self.switcher + 1 + agent)) is not None:
                asked[agent] = actions
        self._move(asked, first, episodes, step)

    def _move(self, asked: Indices, first: int, episodes: int, step: int) -> None:
        self._advance(self._paths, asked, self.turns, self._control, self._dynamics, self._keys, first, step)
        if step == self.policies.shape[1]:
            self.recorder.record(self._paths, first, episodes)

    def taken(self, episodes: int) -> Steps:
        taken = self.controllers[:, :episodes] != NOBODY
        states = self.states[:, :episodes]
        columns = states[..., :-1], self.controllers[:, :episodes], self.actions[:, :episodes], states[..., 1:]
        return Steps(np.nonzero(taken)[0].astype(np.int32), *(column[taken] for column in columns))


class SteppedEpisodes(TeamEpisodes):
    """The episodes of an environment that takes its own steps, and whose state cannot be saved."""

    def __init__(self, recorder: Recorder, dynamics: TransitionSampler, keys: Words, block: int, switcher: int) -> None:
        super().__init__(recorder, dynamics, keys, block, switcher)
        stepped = recorder.environment.stepped
        assert stepped
        self._own: OwnSteps = stepped.kind(stepped.spaces, recorder.environment.horizon, keys)
        self._take_actions = bind(_take_actions, self._paths, self.asked(1), self._control.owner, 0)
        self._give_control = bind(_give_control, self._paths, self.asked(1), self.turns, self._control, 0)

    def _move(self, asked: Indices, first: int, episodes: int, step: int) -> None:
        if step:
            self._take_actions(self._paths, asked, self._control.owner, step - 1)
        self._own.move(self.states[:, 0], self.actions[:, 0, step - 1], first, step)
        self._give_control(self._paths, asked, self.turns, self._control, step)
        if step == self.policies.shape[1]:
            self.recorder.record(self._paths, first, episodes, self._own.paid)
            if first + 1 == self.recorder.steps[-1]:
                self._own.close()

    def taken(self, episodes: int) -> Steps:
        taken = self.controllers[:, :episodes] != NOBODY
        return super().taken(episodes)._replace(cost=self._own.paid[:, None][:, :episodes][taken])

    def state(self) -> None:
        return None
