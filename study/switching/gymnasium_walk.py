"""A seeded walk through a copy of a Gymnasium environment, which checks its table `P` against `reset` and `step`."""

import math
import operator
from collections import Counter, defaultdict
from collections.abc import Hashable
from contextlib import suppress
from copy import deepcopy
from itertools import count
from random import Random
from typing import TYPE_CHECKING, Any, NamedTuple, SupportsFloat, SupportsIndex

import numpy as np

from coseed.errors import InputError
from coseed.numerics.arrays import Floats

if TYPE_CHECKING:
    from gymnasium import Env

    Environment = Env[int, int]

_FEWEST_STEPS, _MOST_STEPS, _STEPS_PER_OUTCOME = 5_000, 30_000, 8
_SHORT_EPISODE = 25  # most episodes are cut short, since some environments draw their hidden state in `reset`
_LATE_STEPS = 3_000  # of episodes that stay alive, for what acts only late
_LOOKAHEAD = 100
_RANDOM_SHARE = 0.2
_DISCOUNT = 0.98
_PRIOR_DRAWS = 20
_EVIDENCE = 30  # a true table reaches this with a chance of exp(-30) for each row, by Ville's inequality


class NoTableError(InputError):
    """An environment has no exact tables. The message is a sentence that says why."""


class Outcomes(NamedTuple):
    """Rows of (state, action, successor, probability, reward). A step that terminates has the successor `end`."""

    end: int
    actions: int
    rows: list[tuple[int, int, int, float, float]]


def layers_of(environment: "Environment") -> list["Environment"]:
    """The bare environment, then its wrappers from the innermost."""
    from gymnasium import Wrapper

    return [*layers_of(environment.env), environment] if isinstance(environment, Wrapper) else [environment]


def lift_time_limits(environment: "Environment", horizon: int) -> None:
    """An id's usual limit gives way to a longer horizon. Any other that is shorter has been refused."""
    from gymnasium.wrappers import TimeLimit

    for layer in layers_of(environment):
        if isinstance(layer, TimeLimit):
            layer._max_episode_steps = max(layer._max_episode_steps, horizon)


def copied_layers(environment: "Environment") -> list["Environment"]:
    """Copies of the layers, less those that only render, so that a walk opens no window and writes no video."""
    copies: list[Environment] = []
    memo: dict[int, Environment] = {}
    for layer in layers_of(environment):
        if type(layer).__module__ == "gymnasium.wrappers.rendering":
            memo[id(layer)] = copies[-1]
            continue
        try:
            copies.append(deepcopy(layer, memo))
        except Exception as error:  # it may hold anything
            raise NoTableError(
                f"environment.gymnasium: {type(layer).__name__} cannot be copied ({error}). Pass one that has no "
                "window or file open, or a function that makes it."
            ) from None
    vars(copies[0])["render_mode"] = None
    return copies


class _Explorer:
    """A policy that steers by the table to what a random walk may miss: the outcomes seen least, or a long life."""

    def __init__(self, outcomes: Outcomes) -> None:
        self._end, self._actions, rows = outcomes
        states, actions, self._successors, self._chances = map(np.array, list(zip(*rows, strict=True))[:4])
        self._pairs, self._values = states * self._actions + actions, np.zeros(self._end + 1)
        self.seen, self._best = np.zeros(len(rows)), np.zeros(self._end, np.int64)
        self._rng, self._steps, self._period = Random(0), 0, 10 + len(rows) // 500
        life = np.zeros(self._end + 1)
        for _ in range(_LOOKAHEAD):
            table = self._expected(1 + life[self._successors])
            life[:-1] = table.max(axis=1)
        self._is_risky = table < life[:-1, None] - 1e-9

    def _expected(self, worth: Floats) -> Floats:
        sums = np.bincount(self._pairs, self._chances * worth, self._end * self._actions)
        return np.asarray(sums, np.float64).reshape(self._end, -1)

    def safest_action(self, state: int) -> int:
        return self._rng.choice(np.flatnonzero(~self._is_risky[state]).tolist())

    def action(self, state: int) -> int:
        if self._steps % self._period == 0:
            table = self._expected(np.maximum(1 / (1 + self.seen) ** 2, _DISCOUNT * self._values[self._successors]))
            self._values[:-1], self._best = table.max(axis=1), table.argmax(axis=1)
        self._steps += 1
        return self._rng.randrange(self._actions) if self._rng.random() < _RANDOM_SHARE else int(self._best[state])


class _LikelihoodRatio:
    """The log likelihood ratio of the frequencies seen against the stated chances, for each row and for all."""

    def __init__(self) -> None:
        self._seen: Counter[Hashable] = Counter()
        self._rows: dict[Hashable, float] = defaultdict(float)
        self._total = 0.0

    def refute(self, row: Hashable, outcome: Hashable, chance: float) -> bool:
        ratio = math.log((self._seen[row, outcome] / chance + _PRIOR_DRAWS) / (self._seen[row,] + _PRIOR_DRAWS))
        self._seen[row, outcome] += 1
        self._seen[row,] += 1
        self._rows[row] += ratio
        self._total += ratio
        return max(self._rows[row], self._total) > _EVIDENCE


class _DisagreementError(Exception):
    pass


class _Walk:
    """Episodes of the environment, each step of which is compared with the table."""

    def __init__(self, environment: "Environment", outcomes: Outcomes, start: Floats | None, horizon: int) -> None:
        self._environment, self._outcomes, self._start, self._horizon = environment, outcomes, start, horizon
        self.longest = 0
        self._explorer, self._ratio = _Explorer(outcomes), _LikelihoodRatio()
        self._places: dict[tuple[int, ...], list[int]] = defaultdict(list)
        for place, row in enumerate(outcomes.rows):
            if row[3] > 0:
                self._places[row[:3]].append(place)
        # On slippery ground, an action that a wrapper has changed would look like chance.
        self._taken: list[int] = []
        self._bare_step, vars(environment.unwrapped)["step"] = environment.unwrapped.step, self._take

    def _take(self, action: int) -> tuple[int, SupportsFloat, bool, bool, dict[str, Any]]:
        self._taken.append(action)
        return self._bare_step(action)

    def _state(self, observation: SupportsIndex) -> int:
        with suppress(TypeError):
            if 0 <= (state := operator.index(observation)) < self._outcomes.end:
                return state
        raise _DisagreementError(f"the observation {observation!r:.40} is not one of its states")

    def _reset(self) -> int:
        state = self._state(self._environment.reset(seed=None if self.longest else 0)[0])
        if self._start is not None and (
            self._start[state] <= 0 or self._ratio.refute("start", state, self._start[state])
        ):
            raise _DisagreementError(f"reset() starts in state {state} more often than initial_state_distrib says")
        return state

    def _step(self, state: int, action: int) -> tuple[int, bool]:
        """The successor, and whether the episode was truncated."""
        rows = self._outcomes.rows
        self._taken.clear()
        observation, reward, terminated, truncated, _ = self._environment.step(action)
        move = f"action {action} in state {state}"
        if self._taken != [action]:
            raise _DisagreementError(f"{move} was carried out as {self._taken}")
        successor = self._outcomes.end if terminated else self._state(observation)
        led = f"{move} {'ended the episode' if terminated else f'led to state {successor}'}"
        if not (places := self._places[state, action, successor]):
            raise _DisagreementError(f"{led}, which P rules out")
        if not (same := [place for place in places if math.isclose(rows[place][4], reward, rel_tol=1e-6)]):
            stated = " or ".join(sorted({f"{rows[place][4]:g}" for place in places}))
            raise _DisagreementError(f"{led} with the reward {float(reward):g}, not {stated}")
        if self._ratio.refute((state, action), same[0], sum(rows[place][3] for place in same)):
            raise _DisagreementError(f"steps do not have the stated probabilities, as when {led}")
        for place in same:
            self._explorer.seen[place] += 1
        return successor, bool(truncated)

    def episode(self, most: int, cautious: int = 0) -> int:
        """Takes at most so many steps, of which the first `cautious` only try to stay alive, and counts them."""
        state, step = self._reset(), 0
        while state != self._outcomes.end and step < min(most, self._horizon):
            choose = self._explorer.safest_action if step < cautious else self._explorer.action
            (state, truncated), step = self._step(state, choose(state)), step + 1
            if truncated and state != self._outcomes.end and step < self._horizon:
                raise _DisagreementError(f"an episode was truncated after {step} steps, before environment.horizon")
        self.longest = max(self.longest, step)
        return step


def disagreement(environment: "Environment", outcomes: Outcomes, start: Floats | None, horizon: int) -> str | None:
    """The first thing that the environment does within the horizon and its table does not say.

    `start` has the chances of the first state, or is None if they do not matter. An environment without a `step` of
    its own is only a table.
    """
    from gymnasium import Env

    if getattr(type(environment.unwrapped), "step", Env.step) is Env.step:
        return None
    walk, episodes, rng = _Walk(environment, outcomes, start, horizon), count(), Random(0)
    left = min(_MOST_STEPS, _FEWEST_STEPS + _STEPS_PER_OUTCOME * len(outcomes.rows))
    try:
        while left > 0:
            left -= walk.episode(_SHORT_EPISODE if next(episodes) % 8 else left // 3 + 1)
        left = min(_MOST_STEPS, _LATE_STEPS + 2 * horizon)
        while left > 0:  # once an episode has lasted, the others turn to exploring at any time
            left -= walk.episode(left, horizon if walk.longest < horizon else rng.randint(0, horizon))
    except _DisagreementError as error:
        return str(error)
    except Exception as error:  # the user's code may raise anything
        return f"reset() or step() raised {error!r}"
    is_own = (not type(layer).step.__module__.startswith("gymnasium.") for layer in layers_of(environment)[1:])
    if walk.longest < horizon and any(is_own):
        return f"its step() could be checked for only {walk.longest} of the horizon's {horizon} steps"
    return None
