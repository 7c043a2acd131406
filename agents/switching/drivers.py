"""Drivers: agents that pick an action in each state in which they have control."""

import operator
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from functools import partial
from types import MappingProxyType
from typing import Any, ClassVar, NoReturn, Protocol

import numpy as np
from numpy.typing import ArrayLike

from coseed.numerics.arrays import Floats, Words
from coseed.numerics.draws import uniform
from coseed.numerics.jit import bind, kernel
from coseed.plant.switching.messages import NOBODY
from coseed.plant.switching.model import Indices, Spaces
from coseed.plant.switching.sampling import Distributions, dense_distributions, pick
from coseed.runtime.protocols import Observation
from coseed.runtime.state import Saved
from coseed.runtime.user_code.generators import address
from coseed.runtime.user_code.watch import global_randomness, used_since

_TIMELESS: Mapping[str, int] = MappingProxyType({})


@kernel
def _replace_by_actions(states: Indices, policy: Distributions, keys: Words, first: int, step: int) -> None:
    for replica in range(len(states)):
        for episode in range(states.shape[1]):
            state = states[replica, episode]
            if state != NOBODY:
                states[replica, episode] = pick(policy, state, uniform(keys[replica], first + episode, step))


class TableDriver(Saved):
    """Draws its actions from p(a | s)."""

    def __init__(self, policy: Floats, keys: Words) -> None:
        self._policy, self._keys = dense_distributions(policy), keys
        self._choose = bind(_replace_by_actions, np.empty((1, 1), np.int32), self._policy, keys, 0, 0)

    def act(self, observation: Observation) -> Indices:
        actions = np.array(observation.own, np.int32)
        self._choose(actions, self._policy, self._keys, *observation.shared)
        return actions


class UserDriver(Protocol):
    """A driver that a user wrote as a class. It is built with its `options`, and needs only one of the two methods.

    With both, a seeded test checks that they agree. It refuses a truthful driver less than once in a billion studies,
    and may miss a gap of a few percentage points, or a larger one in a single state among thousands.

    A driver has a memory if it has a method `reset`, which is called for each episode before its first turn. `act` and
    `reset` are also given `episode` and `step` if they have such parameters. Each replica then has one object for the
    whole run, and the arm is scored by its cost.
    """

    def act(self, state: int, rng: np.random.Generator) -> int:
        """The action in a `state`. All randomness must come from `rng`, which has no `spawn`."""

    def probabilities(self, state: int) -> ArrayLike:
        """The probability of each action in a `state`. It makes costs and regret exact."""


def checked_action(action: int, state: int, actions: int) -> int:
    """What a user's `act` returned, if that is an action."""
    if not hasattr(action, "__index__") or not 0 <= operator.index(action) < actions:
        raise ValueError(f"act returned {action!r} in state {state}; return a whole number from 0 to {actions - 1}")
    return operator.index(action)


class FunctionDriver:
    """A user's `function` of the state, which a subclass holds. It is given `rng` if it `is_random`."""

    function: ClassVar[Callable[..., int]]
    is_random: ClassVar[bool]

    def __init__(self, /, **options: object) -> None:
        self._function = partial(type(self).function, **options)

    def act(self, state: int, rng: np.random.Generator, **times: int) -> int:
        return self._function(state, rng=rng, **times) if self.is_random else self._function(state, **times)


def _in_numbers(driver: Any, spaces: Spaces) -> Any:
    """A driver of states and actions by number, from one that speaks as its environment does."""
    states, actions = spaces

    def act(state: int, rng: np.random.Generator, **times: int) -> int:
        action = driver.act(states.value(state), rng, **times)
        try:
            return actions.number(action)
        except ValueError as error:
            raise ValueError(f"act returned no action in state {states.value(state)!r}: {error}") from None

    methods = {
        "act": act,
        "probabilities": lambda state: np.ravel(driver.probabilities(states.value(state))),
        "reset": getattr(driver, "reset", None),
    }
    own = {name: staticmethod(method) for name, method in methods.items() if method and hasattr(driver, name)}
    return type(type(driver).__name__, (), own)()


def build_driver(kind: Callable[..., UserDriver], options: Mapping[str, object], spaces: Spaces | None) -> UserDriver:
    """A new driver, with its own copy of the options, which it may change."""
    driver = kind(**deepcopy(options))
    return _in_numbers(driver, spaces) if spaces and not all(space.is_plain for space in spaces) else driver


class DriverGenerator(np.random.Generator):
    """A generator that cannot spawn. Children would be numbered by the calls before, which depend on the batch."""

    def spawn(self, n_children: int) -> NoReturn:
        raise TypeError("a driver's rng cannot spawn; use np.random.default_rng(rng.integers(2**63))")


class AddressedDriver:
    """Calls a user's `act(state, rng)`, with a generator that is addressed anew for each call."""

    def __init__(self, driver: UserDriver, actions: int) -> None:
        self.driver, self._actions = driver, actions
        self._rng = DriverGenerator(np.random.Philox(0))
        self._key, self._counter = np.zeros(2, np.uint64), [0, 0, 0, 0]
        self._bits, self._start = address(self._rng.bit_generator, key=self._key, counter=self._counter)

    def action(
        self, state: int, key: Words | tuple[int, int], episode: int, step: int, times: Mapping[str, int] = _TIMELESS
    ) -> int:
        self._key[:], self._counter[1:3] = key, (episode, step)
        self._bits.state = self._start
        return checked_action(self.driver.act(state, self._rng, **times), state, self._actions)

    def answer(self, state: int, number: int) -> tuple[bytes | None, int | None]:
        """All that the driver says of a state, given the random numbers of this call."""
        driver = self.driver
        chances = np.array(driver.probabilities(state), float).tobytes() if hasattr(driver, "probabilities") else None
        return chances, self.action(state, (0, 0), number, 0) if hasattr(driver, "act") else None


def inconsistency(states: Sequence[int], first: AddressedDriver, second: AddressedDriver) -> str | None:
    """Why two copies of a driver differ, if they do. They get the same calls, but in different orders."""
    before = global_randomness()
    answers = [first.answer(state, number) for number, state in enumerate(states)]
    for number in np.argsort(states, kind="stable")[::-1].tolist():
        if second.answer(states[number], number) != answers[number]:
            generators = [f"its use of {name}" for name in used_since(before)]
            cause = " and ".join(generators) or "memory of earlier calls, or a generator of its own"
            return (
                f"gave two answers in state {states[number]} with the same rng, so its results could not be repeated. "
                f"The likely cause is {cause}."
            )
    return None


class ClassDriver(AddressedDriver, Saved):
    """Hosts one object of a user's class, which drives in every episode and replica of a batch."""

    def __init__(self, make: Callable[[], UserDriver], actions: int, keys: Words) -> None:
        super().__init__(make(), actions)
        self._keys = keys

    def act(self, observation: Observation) -> Indices:
        (first, step), states = observation.shared, observation.own
        actions = np.full(states.shape, NOBODY, np.int32)
        for replica, episode in np.argwhere(states != NOBODY).tolist():
            state = int(states[replica, episode])
            actions[replica, episode] = self.action(state, self._keys[replica], first + episode, step)
        return actions
