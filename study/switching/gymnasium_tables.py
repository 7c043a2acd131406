"""The tables of a Gymnasium environment that has discrete spaces and a transition table `P`.

Reward wrappers and time limits count. The environment as it was passed, with all its wrappers and options, is then
walked through, and has no exact tables if it does anything that these do not say.
"""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from coseed.errors import InputError
from coseed.matrices.values import Keys
from coseed.numerics.arrays import Floats
from coseed.switching.gymnasium_walk import (
    NoTableError,
    Outcomes,
    copied_layers,
    disagreement,
    layers_of,
    lift_time_limits,
)

if TYPE_CHECKING:
    from coseed.switching.gymnasium_walk import Environment

_SPACES = ("observation_space", "action_space")


def outcomes_of(core: Any, name: str) -> Outcomes:
    from gymnasium.spaces import Discrete

    if not (hasattr(core, "P") and all(isinstance(getattr(core, key, None), Discrete) for key in _SPACES)):
        raise NoTableError(f"{name} has no transition table P.")
    end, actions = int(core.observation_space.n), int(core.action_space.n)
    rows = []
    for state in range(end):
        for action in range(actions):
            try:
                for chance, successor, reward, terminated in core.P[state][action]:
                    if not (terminated or 0 <= successor < end):
                        raise ValueError
                    rows.append((state, action, end if terminated else int(successor), float(chance), float(reward)))
            except (LookupError, TypeError, ValueError):
                raise NoTableError(
                    f"P[{state}][{action}] is not a list of (probability, successor, reward, terminated)."
                ) from None
    return Outcomes(end, actions, rows)


def _rewarded(outcomes: Outcomes, wrappers: list["Environment"]) -> Outcomes:
    """With the rewards that these wrappers, from the innermost, make of those in P."""
    from gymnasium import RewardWrapper

    rewards = {row[-1]: row[-1] for row in outcomes.rows}
    for wrapper in wrappers:
        if isinstance(wrapper, RewardWrapper):
            try:
                rewards = {first: float(wrapper.reward(reward)) for first, reward in rewards.items()}
            except Exception as error:  # the user's code may raise anything
                raise NoTableError(
                    f"The wrapper {type(wrapper).__name__} failed on a reward of P ({error!r})."
                ) from error
    return outcomes._replace(rows=[(*row[:-1], rewards[row[-1]]) for row in outcomes.rows])


def horizon_of(made: "Environment", horizon: int | None, name: str) -> int:
    """The steps of an episode, which the environment's time limits must allow. Only an id's usual limit gives way."""
    from gymnasium import registry
    from gymnasium.wrappers import TimeLimit

    limits = [layer._max_episode_steps for layer in layers_of(made) if isinstance(layer, TimeLimit)]
    if horizon is None:
        horizon = min(limits, default=getattr(getattr(made, "spec", None), "max_episode_steps", None))
    if horizon is None:
        raise InputError(f"environment.horizon: {name} has no time limit. Give the steps of an episode.")
    registered = registry.get(getattr(getattr(made.unwrapped, "spec", None), "id", ""))
    usual = [registered.max_episode_steps] if registered else []
    if (limit := min(limits[1:] if limits[:1] == usual else limits, default=horizon)) < horizon:
        raise InputError(
            f"environment.horizon: it is {horizon}, but the environment's TimeLimit ends an episode after {limit} "
            "steps. Remove the one or the other."
        )
    return horizon


def _check(made: "Environment", outcomes: Outcomes, start: Floats | None, horizon: int, name: str) -> None:
    """That an environment moves as its table says. The error names the layer at which it does not."""

    def walk(depth: int | None) -> str | None:
        layers = copied_layers(made)[:depth]
        lift_time_limits(layers[-1], horizon)
        return disagreement(layers[-1], _rewarded(outcomes, layers), start, horizon)

    if (cause := walk(None)) is None:
        return
    layers = copied_layers(made)
    layer = layers.pop()
    while layers and (inner := walk(len(layers))):  # from the outside, since only a walk that passes takes long
        layer, cause = layers.pop(), inner
    if layers:
        raise NoTableError(f"The table P leaves out the wrapper {type(layer).__name__}: {cause}.")
    options = getattr(getattr(layer, "spec", None), "kwargs", {})
    given = ", ".join(f"{key}={value!r:.40}" for key, value in options.items())
    raise NoTableError(f"The table P leaves out something that {name} does{f' with {given}' * bool(given)}: {cause}.")


def gymnasium_tables(made: "Environment", horizon: int | None, name: str, start: ArrayLike | None) -> Keys:
    """The keys of [environment], from an environment whose time limit is the default horizon.

    A step costs minus its expected reward. A step that terminates leads to one added state, the last.
    """
    outcomes, own_start = outcomes_of(made.unwrapped, name), getattr(made.unwrapped, "initial_state_distrib", None)
    horizon = horizon_of(made, horizon, name)
    if start is None and own_start is None:
        raise NoTableError(f"{name} has no initial_state_distrib, and environment.start is not given.")
    _check(made, outcomes, own_start if start is None else None, horizon, name)

    end, actions, rows = _rewarded(outcomes, copied_layers(made))
    moves = [(end, actions - 1, end, 1.0), *(row[:-1] for row in rows)]
    costs = [(state, action, -chance * reward) for state, action, _, chance, reward in rows]
    start = own_start if start is None else start
    if start is not None and np.size(start) == end and np.ndim(start):
        start = np.append(start, 0)
    tables = {"transitions": {"entries": moves}, "costs": {"entries": costs}}
    return tables | {"horizon": horizon, "start": start, "terminal": [end]}
