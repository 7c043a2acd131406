"""The policy table of a driver that a user wrote as a class or a function. Exact costs and regret are computed from it.

If the class has both `act` and `probabilities`, a seeded test checks that the one draws from the other.
"""

import inspect
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from coseed.agents.switching.changing_drivers import Memory
from coseed.agents.switching.drivers import (
    AddressedDriver,
    DriverGenerator,
    FunctionDriver,
    checked_action,
    inconsistency,
)
from coseed.errors import InputError
from coseed.family import UsersAgent
from coseed.numerics.arrays import Floats
from coseed.plant.switching import tables
from coseed.plant.switching.model import Environment
from coseed.runtime.user_code.shipping import copied
from coseed.user_code.held import adapted, found

MAX_CALLS = 100_000_000
_TRIAL_CALLS = 1_000
_ADVICE = "Take all randomness from rng, a parameter. Keep a memory only on self, in a class with a method reset."
_CALLS, _CALLS_A_STATE = 50_000, 5_000
_SUSPECTS = 4
_EVIDENCE = 40  # a true share reaches this with a chance below 2 exp(-40), by Hoeffding's bound


def _parameters(function: Callable[..., object]) -> Mapping[str, object]:
    try:
        return inspect.signature(function).parameters
    except (TypeError, ValueError):  # a built-in, such as a list's __getitem__
        return {}


def driver_class(reference: str | type, folder: Path, key: str) -> type:
    """The user's class, or one that holds the user's function."""
    given = found(reference, folder, key, "class or function", callable)
    if not isinstance(given, type):
        name, is_random = getattr(given, "__name__", type(given).__name__), "rng" in _parameters(given)
        return adapted(FunctionDriver, name, function=given, is_random=is_random)
    if not (hasattr(given, "act") or hasattr(given, "probabilities")):
        raise InputError(f"{key}: {given.__name__} is no driver. Give it act(state, rng) or probabilities(state).")
    if hasattr(given, "reset") and not hasattr(given, "act"):
        raise InputError(f"{key}: {given.__name__} has reset, and so a memory. Give it act(state, rng).")
    return given


def memory_of(kind: Any, options: Mapping[str, object]) -> Memory | None:
    """None for a driver whose actions depend on the state alone."""

    def times(function: Callable[..., object]) -> tuple[str, ...]:
        return tuple(name for name in ("episode", "step") if name in _parameters(function))

    if issubclass(kind, FunctionDriver):
        asked = tuple(name for name in times(kind.function) if name not in options)
    else:
        asked = times(kind.act) if hasattr(kind, "act") else ()
    reset = times(kind.reset) if hasattr(kind, "reset") else None
    return Memory(asked, reset) if asked or reset is not None else None


def users_drivers(teams: Iterable[list[Any]]) -> dict[int, UsersAgent]:
    """The drivers that run users' classes, from each team's factories. In a job they follow their switcher."""
    members = enumerate(make for makers in teams for make in (None, *makers))
    return {i: UsersAgent(make.args[0], make.args[1], _ADVICE, has_actions=False) for i, make in members if make}


def tabulate(make: Callable[[], Any], world: Environment, samples: int, key: str) -> tuple[Floats, bool]:
    """p(a | s) and whether it is exact. Without `probabilities`, it comes from calls of `act`."""
    exact, rng = True, DriverGenerator(np.random.PCG64(0))
    table, where = np.zeros((world.states, world.actions)), "while being built"
    states, untouched = np.flatnonzero(~world.terminal).tolist(), [copied(make), copied(make)]
    try:
        driver = copied(make)()  # so that no cache of its class carries over to another arm
        for state in states:
            where = f"in state {state}"
            if hasattr(driver, "probabilities"):
                row = np.asarray(driver.probabilities(state), np.float64)
                if row.shape != (world.actions,):
                    raise ValueError(f"probabilities has shape {row.shape}; return {world.actions} numbers")
                table[state] = row
                continue
            unused = str(rng.bit_generator.state)
            actions = [driver.act(state, rng)]
            if str(rng.bit_generator.state) != unused:
                if world.states * samples > MAX_CALLS:
                    raise ValueError(f"estimating it would take over {MAX_CALLS:,} calls; lower samples")
                exact = False
                actions += [driver.act(state, rng) for _ in range(samples - 1)]
            checked = [checked_action(action, state, world.actions) for action in actions]
            table[state] = np.bincount(checked, minlength=world.actions) / len(actions)
        where = "when it was called again"
        calls = states and states + np.random.default_rng(0).choice(states, _TRIAL_CALLS).tolist()
        refusal = inconsistency(calls, *(AddressedDriver(one(), world.actions) for one in untouched))
    except Exception as error:  # the user's code may raise anything
        raise InputError(f"{key} failed {where}: {type(error).__name__}: {error}") from error
    if refusal:
        raise InputError(f"{key}: {type(driver).__name__} {refusal} {_ADVICE}")
    policy = tables.policy(table, world, key)
    if states and hasattr(driver, "act") and hasattr(driver, "probabilities"):
        check_agreement(driver, policy, states, key)
    return policy, exact


def _evidence(seen: Floats, stated: Floats, calls: int) -> Floats:
    """The log likelihood ratio of each share seen against its stated chance."""
    from scipy.special import rel_entr

    stated = np.minimum(stated, 1 - 1e-12)  # rounding must not make a near certainty certain
    return np.asarray(calls * (rel_entr(seen, stated) + rel_entr(1 - seen, 1 - stated)))


def check_agreement(driver: Any, policy: Floats, states: list[int], key: str) -> None:
    """Tries all states, then the most suspect ones at length. A small gap that many states share shows in their sum."""
    rng, actions = DriverGenerator(np.random.PCG64(0)), policy.shape[1]

    def shares(state: int, calls: int) -> Floats:
        try:
            taken = [checked_action(driver.act(state, rng), state, actions) for _ in range(calls)]
        except Exception as error:  # the user's code may raise anything
            raise InputError(f"{key} failed in state {state}: {type(error).__name__}: {error}") from error
        return np.bincount(taken, minlength=actions) / calls

    def compare(seen: Floats, stated: Floats, calls: int, where: str, action: str = "action {}") -> None:
        evidence = _evidence(seen, stated, calls)
        if evidence[worst := int(evidence.argmax())] > _EVIDENCE:
            raise InputError(
                f"{key}: {type(driver).__name__} contradicts itself {where}: act took {action.format(worst)} in "
                f"{seen[worst]:.2%} of {calls:,} calls, where probabilities gives {stated[worst]:.2%}. "
                "Make the two agree, or remove one."
            )

    calls = max(1, min(_CALLS // len(states), _CALLS_A_STATE))
    seen, stated = np.array([shares(state, calls) for state in states]), policy[states]
    for row in np.argsort(-_evidence(seen, stated, calls).max(axis=1), kind="stable")[:_SUSPECTS].tolist():
        where = f"in state {states[row]}"
        compare(seen[row], stated[row], calls, where)
        compare(shares(states[row], _CALLS_A_STATE), stated[row], _CALLS_A_STATE, where)
    calls, likeliest = calls * len(states), (np.arange(len(states)), stated.argmax(axis=1))
    compare(seen.mean(axis=0), stated.mean(axis=0), calls, "over all states")
    seen, stated = (table[likeliest].mean(keepdims=True) for table in (seen, stated))
    compare(seen, stated, calls, "over all states", "the likeliest action")
