"""The tables of a Gymnasium environment that has discrete spaces and a transition table `P`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from coseed.runtime.errors import InputError


def _make(name: str, options: Mapping[str, Any]) -> Any:
    try:
        import gymnasium
    except ImportError:
        raise InputError("environment.gymnasium needs Gymnasium. Run: pip install gymnasium") from None
    try:
        return gymnasium.make(name, **options)
    except Exception as error:  # an environment's constructor may raise anything
        raise InputError(
            f"environment.gymnasium: {name!r} cannot be made ({error}). Check its id and environment.options."
        ) from None


def gymnasium_tables(
    source: Any, horizon: int | None = None, options: Mapping[str, Any] | None = None, start: Any = None
) -> dict[str, Any]:
    """The keys of [environment], from an id or an environment, whose time limit is the default horizon.

    A step costs minus its expected reward. A step that terminates leads to one added state, the last.
    """
    made = _make(source, options or {}) if isinstance(source, str) else source
    core = getattr(made, "unwrapped", made)
    spaces: list[Any] = [getattr(core, name, None) for name in ("observation_space", "action_space")]
    if not hasattr(core, "P") or any(getattr(space, "start", None) is None or space.shape for space in spaces):
        raise InputError(
            f"environment.gymnasium: {source} needs Discrete spaces and a transition table P, as FrozenLake "
            "has. Otherwise give environment.transitions."
        )
    horizon = horizon or getattr(getattr(made, "spec", None), "max_episode_steps", None)
    if horizon is None:
        raise InputError(
            f"environment.horizon is missing, and {source} has no time limit. Give the steps of an episode."
        )
    if start is None and (start := getattr(core, "initial_state_distrib", None)) is None:
        raise InputError(f"environment.start is missing, and {source} has no initial_state_distrib. Give a state.")

    end, actions = int(core.observation_space.n), int(core.action_space.n)
    moves, costs = [(end, actions - 1, end, 1.0)], []
    for state in range(end):
        for action in range(actions):
            try:
                for chance, successor, reward, terminated in core.P[state][action]:
                    moves.append((state, action, end if terminated else successor, chance))
                    costs.append((state, action, -chance * reward))
            except (LookupError, TypeError, ValueError):
                raise InputError(
                    f"environment.gymnasium: P[{state}][{action}] is not a list of (probability, successor, "
                    "reward, terminated). Give one for every state and action, counted from 0."
                ) from None
    if np.size(start) == end and np.ndim(start):
        start = np.append(start, 0)
    tables = {"transitions": {"entries": moves}, "costs": {"entries": costs}}
    return tables | {"horizon": horizon, "start": start, "terminal": [end]}
