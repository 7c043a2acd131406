"""A user's simulator for a batch: an instance for each replica, with a generator from that replica's noise key."""

import sys
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from coseed.errors import RunError, users_traceback
from coseed.numerics.arrays import Floats, Words
from coseed.runtime.state import restore_to, state_of
from coseed.runtime.user_code.plain_data import NotPlainError, pack, unpack

TITLE = "the simulator"  # in messages


class Simulator(Protocol):
    """One replica of the whole plant. It may also have `state()` with `restore(state)`, and `close()`."""

    def reset(self, rng: np.random.Generator, /) -> ArrayLike:
        """The first state. All later randomness must come from `rng` too."""

    def step(self, u: Floats, /) -> ArrayLike:
        """The state after one step with this input."""


class SimulatorError(RunError):
    """A simulator failed. The message says all, and needs no traceback."""


class Blueprint(NamedTuple):
    """An instance is `kind(**options)`, and the whole plant has so many `states`."""

    kind: Callable[..., Simulator]
    options: Mapping[str, Any]
    states: int


class _AtRest:
    def __init__(self, states: int) -> None:
        self._x = np.zeros(states)

    def reset(self, rng: np.random.Generator) -> Floats:
        return self._x

    def step(self, u: Floats) -> Floats:
        return self._x


def at_rest(states: int) -> Blueprint:
    """A plant that is built only to compile its kernels has this in place of the user's code."""
    return Blueprint(_AtRest, {"states": states}, states)


def _close(instances: Sequence[Simulator]) -> None:
    for instance in instances:
        if callable(close := getattr(instance, "close", None)):
            close()


class Instances:
    """The instances of these `replicas`, built and reset. `first` has their first states, a row each."""

    def __init__(self, blueprint: Blueprint, replicas: Sequence[int], keys: Words, title: str = TITLE) -> None:
        self._replicas, self._size, self._title = replicas, blueprint.states, title
        self._lost = np.full(self._size, np.nan)
        self._generators = [np.random.default_rng(key) for key in keys.tolist()]
        self._instances: list[Simulator] = []
        self.close = weakref.finalize(self, _close, self._instances)
        first: list[ArrayLike] = []
        for row, rng in enumerate(self._generators):
            try:
                self._instances.append(blueprint.kind(**deepcopy(blueprint.options)))  # it may write into its arrays
                first.append(self._instances[row].reset(rng))
            except Exception as error:
                raise self._failure(row, "while being built and reset") from error
        self.first = self._rows(first, "reset")
        if not np.isfinite(self.first).all():
            row = int(np.isfinite(self.first).all(axis=1).argmin())
            raise SimulatorError(f"the simulator's reset returned {self.first[row].tolist()}. Return finite numbers.")
        self._steps: list[Callable[[Floats], ArrayLike]] = [instance.step for instance in self._instances]

    def _failure(self, row: int, when: str) -> SimulatorError:
        error = sys.exception()
        cause = f" {error}" if isinstance(error, SimulatorError) else f"\n{users_traceback()}"
        return SimulatorError(f"{self._title} of replica {self._replicas[row]} failed {when}:{cause}")

    def _rows(self, states: list[ArrayLike], source: str) -> Floats:
        try:
            rows = np.array(states)
            if rows.shape == (len(states), self._size) and rows.dtype.kind in "fiu":
                return rows
        except ValueError:  # their lengths differ
            pass
        return np.array([self._row(state, source) for state in states])

    def _row(self, state: ArrayLike, source: str) -> Floats:
        got = "None" if state is None else f"a {type(state).__name__} that is no list of real numbers"
        with suppress(ValueError):
            if (row := np.asarray(state)).dtype.kind in "fiu":
                if row.ndim < 2 and row.size == self._size:
                    return row.reshape(-1)
                got = f"an array of shape {row.shape}" if row.ndim else "a single number"
        raise SimulatorError(
            f"the simulator's {source} returned {got}, but the study's state has shape ({self._size},). "
            "Return the states of all systems in one flat array, with system 1's first."
        )

    def step(self, inputs: Floats, step: int) -> Floats:
        """The next states. One that has overflowed is NaN, and so is that of a replica that was stopped."""
        states: list[ArrayLike] = []
        for advance, u in zip(self._steps, inputs.copy(), strict=True):  # an instance may keep or change its input
            try:
                states.append(advance(u))
            except OverflowError:
                states.append(self._lost)
            except Exception as error:
                raise self._failure(len(states), f"at step {step}") from error
        return self._rows(states, "step")

    def stop(self, rows: Sequence[int]) -> None:
        """Call these instances no more."""
        lost = self._lost
        for row in rows:
            self._steps[row] = lambda u: lost

    def state(self, rows: Sequence[int]) -> dict[int, object] | None:
        """Of the instances in these rows, and of their generators; or None if one cannot be saved."""
        states: dict[int, object] = {}
        for row in rows:
            instance, rng = self._instances[row], self._generators[row]
            try:
                own = state_of(instance) if hasattr(instance, "restore") else None
            except Exception as error:
                raise self._failure(row, "in state()") from error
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
            except Exception as error:
                raise self._failure(row, "in restore()") from error
            self._generators[row].bit_generator.state = position
