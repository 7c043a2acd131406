"""A user's simulator for a batch: an instance for each replica, with a generator from that replica's noise key."""

import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from coseed.errors import FAILURES, AgentError, out_of_memory, users_failure, users_traceback
from coseed.numerics.arrays import Floats, Words
from coseed.plant.lq.signals import Disturbances
from coseed.runtime.state import restore_to, state_of
from coseed.runtime.user_code.plain_data import NotPlainError, pack, unpack

TITLE = "the simulator"  # in messages


class Simulator(Protocol):
    """One replica of the whole plant. It may also have `state()` with `restore(state)`, and `close()`."""

    def reset(self, rng: np.random.Generator, /) -> ArrayLike:
        """The first state. All later randomness must come from `rng` too."""

    def step(self, u: Floats, /) -> ArrayLike:
        """The state after one step with this input. Where the study has disturbances, they are a second argument."""


class SimulatorError(AgentError):
    """A simulator failed. The message says all, and needs no traceback."""


class Blueprint(NamedTuple):
    """An instance is `kind(**options)`, and the whole plant has so many `states`."""

    kind: Callable[..., Simulator]
    options: Mapping[str, Any]
    states: int
    disturbances: Disturbances


class _AtRest:
    def __init__(self, states: int) -> None:
        self._x = np.zeros(states)

    def reset(self, rng: np.random.Generator) -> Floats:
        return self._x

    def step(self, u: Floats) -> Floats:
        return self._x


def at_rest(states: int) -> Blueprint:
    """A plant that is built only to compile its kernels has this in place of the user's code."""
    return Blueprint(_AtRest, {"states": states}, states, Disturbances([], []))


def failure(who: str, when: str) -> SimulatorError:
    error = users_failure()
    if isinstance(error, MemoryError):
        return SimulatorError(f"{who} failed {when}: {out_of_memory('its process', error)}")
    cause = f" {error}" if isinstance(error, SimulatorError) else f"\n{users_traceback()}"
    return SimulatorError(f"{who} failed {when}:{cause}")


def _close(instances: Sequence[Simulator], names: Sequence[str]) -> None:
    for instance, name in zip(instances, names, strict=False):
        try:
            if callable(close := getattr(instance, "close", None)):
                close()
        except FAILURES as error:
            raise failure(name, "in close()") from error


class Instances:
    """The instances of these `replicas`, built and reset. `first` has their first states, a row each."""

    def __init__(self, blueprint: Blueprint, replicas: Sequence[int], keys: Words, title: str = TITLE) -> None:
        self._names, self._size = [f"{title} of replica {replica}" for replica in replicas], blueprint.states
        self._disturbances = blueprint.disturbances
        self._lost = np.full(self._size, np.nan)
        self._generators = [np.random.default_rng(key) for key in keys.tolist()]
        self._instances: list[Simulator] = []
        self.close = weakref.finalize(self, _close, self._instances, self._names)
        first: list[ArrayLike] = []
        for row, rng in enumerate(self._generators):
            try:
                self._instances.append(blueprint.kind(**deepcopy(blueprint.options)))  # it may write into its arrays
                first.append(self._instances[row].reset(rng))
            except FAILURES as error:
                raise failure(self._names[row], "while being built and reset") from error
        self.first = self._rows(first, 0)
        if not np.isfinite(self.first).all():
            row = int(np.isfinite(self.first).all(axis=1).argmin())
            raise SimulatorError(f"{self._names[row]} began at {self.first[row].tolist()}. Return finite numbers.")
        self._steps: list[Callable[..., ArrayLike]] = [instance.step for instance in self._instances]

    def _rows(self, states: list[ArrayLike], step: int) -> Floats:
        """`step` is 0 for the first states."""
        try:
            rows = np.array(states)
            if rows.shape == (len(states), self._size) and rows.dtype.kind in "fiu":
                return rows
        except ValueError:  # their lengths differ
            pass
        return np.array([self._row(state, name, step) for state, name in zip(states, self._names, strict=True)])

    def _row(self, state: ArrayLike, name: str, step: int) -> Floats:
        got = "None" if state is None else f"a {type(state).__name__} that is no list of real numbers"
        with suppress(ValueError):
            if (row := np.asarray(state)).dtype.kind in "fiu":
                if row.ndim < 2 and row.size == self._size:
                    return row.reshape(-1)
                got = f"an array of shape {row.shape}" if row.ndim else "a single number"
        source = f"at step {step}: step" if step else "at the start: reset"
        raise SimulatorError(
            f"{name} failed {source} returned {got}, but the study's state has shape ({self._size},). "
            "Return the states of all systems in one flat array, with system 1's first."
        )

    def step(self, inputs: Floats, signals: Floats, step: int) -> Floats:
        """The next states. One that has overflowed is NaN, and so is that of a replica that was stopped."""
        states: list[ArrayLike] = []
        which, factors = self._disturbances
        rows = inputs.copy()  # an instance may keep or change what it is given
        given = zip(rows, signals[:, which] * factors, strict=True) if which else zip(rows)
        for advance, arguments in zip(self._steps, given, strict=True):
            try:
                states.append(advance(*arguments))
            except OverflowError:
                states.append(self._lost)
            except FAILURES as error:
                raise failure(self._names[len(states)], f"at step {step}") from error
        return self._rows(states, step)

    def stop(self, rows: Sequence[int]) -> None:
        """Call these instances no more."""
        lost = self._lost
        for row in rows:
            self._steps[row] = lambda *_: lost

    def state(self, rows: Sequence[int]) -> dict[int, object] | None:
        """Of the instances in these rows, and of their generators; or None if one cannot be saved."""
        states: dict[int, object] = {}
        for row in rows:
            instance, rng = self._instances[row], self._generators[row]
            try:
                own = state_of(instance) if hasattr(instance, "restore") else None
            except FAILURES as error:
                raise failure(self._names[row], "in state()") from error
            if own is None:
                return None
            try:
                states[row] = pack((own, rng.bit_generator.state), {"rng": rng})
            except NotPlainError as error:
                raise SimulatorError(
                    f"the simulator's state() holds a {error}, which a checkpoint cannot. "
                    "Return numbers, text, bytes, arrays and generators, in tuples, lists and dicts."
                ) from None
        return states

    def restore(self, states: Mapping[int, object]) -> None:
        for row, state in states.items():
            own, position = unpack(state, {"rng": self._generators[row]})
            try:
                restore_to(self._instances[row], own)
            except FAILURES as error:
                raise failure(self._names[row], "in restore()") from error
            self._generators[row].bit_generator.state = position
