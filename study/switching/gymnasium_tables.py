"""The tables of a Gymnasium environment that has discrete spaces and a transition table `P`.

Reward wrappers and time limits count. The environment as it was passed, with all its wrappers and options, is then
walked through, and refused if it does anything that the tables do not say.
"""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from coseed.errors import InputError
from coseed.matrices.values import Keys
from coseed.numerics.arrays import Floats
from coseed.switching.gymnasium_walk import Outcomes, copied_layers, disagreement, layers_of

if TYPE_CHECKING:
    from coseed.switching.gymnasium_walk import Environment

_SPACES = ("observation_space", "action_space")


def _outcomes(core: Any, name: str) -> Outcomes:
    from gymnasium.spaces import Discrete

    if not (hasattr(core, "P") and all(isinstance(getattr(core, key, None), Discrete) for key in _SPACES)):
        raise InputError(
            f"environment.gymnasium: {name} needs Discrete spaces and a transition table P, as FrozenLake "
            "has. Otherwise give environment.transitions."
        )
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
                raise InputError(
                    f"environment.gymnasium: P[{state}][{action}] is not a list of (probability, successor, "
                    "reward, terminated). Give one for every state and action, counted from 0."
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
                raise InputError(
                    f"environment.gymnasium: the wrapper {type(wrapper).__name__} failed on a reward of P "
                    f"({error!r}). Make its reward a function of the reward alone, or put the rewards in P."
                ) from error
    return outcomes._replace(rows=[(*row[:-1], rewards[row[-1]]) for row in outcomes.rows])


def _horizon(made: "Environment", horizon: int | None, name: str) -> int:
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
    """Refuse an environment that does not move as its table says, naming the layer at which that begins."""
    from gymnasium.wrappers import TimeLimit

    def walk(depth: int | None) -> str | None:
        layers = copied_layers(made)[:depth]
        for layer in layers:
            if isinstance(layer, TimeLimit):  # the usual limit gives way here too
                layer._max_episode_steps = max(layer._max_episode_steps, horizon)
        return disagreement(layers[-1], _rewarded(outcomes, layers), start, horizon)

    if (cause := walk(None)) is None:
        return
    layers = copied_layers(made)
    layer = layers.pop()
    while layers and (inner := walk(len(layers))):  # from the outside, since only a walk that passes takes long
        layer, cause = layers.pop(), inner
    if layers:
        raise InputError(
            f"environment.gymnasium: the table P leaves out the wrapper {type(layer).__name__}: {cause}. "
            "Remove the wrapper, or write its effect into environment.transitions and environment.costs."
        )
    options = getattr(getattr(layer, "spec", None), "kwargs", {})
    given = ", ".join(f"{key}={value!r:.40}" for key, value in options.items())
    raise InputError(
        f"environment.gymnasium: the table P leaves out something that {name} does{f' with {given}' * bool(given)}: "
        f"{cause}. Turn that off, or write it into environment.transitions and environment.costs."
    )


def _make(name: str, options: Keys) -> "Environment":
    try:
        import gymnasium
    except ImportError:
        raise InputError("environment.gymnasium needs Gymnasium. Run: pip install gymnasium") from None
    try:
        made, again = (gymnasium.make(name, **options) for _ in range(2))
    except Exception as error:  # an environment's constructor may raise anything
        raise InputError(
            f"environment.gymnasium: {name!r} cannot be made ({error}). Check its id and environment.options."
        ) from None
    if _outcomes(made.unwrapped, name) != _outcomes(again.unwrapped, name):
        raise InputError(
            f"environment.gymnasium: {name!r} has another table P each time it is made, so the study could not be "
            "repeated or resumed. Fix it through environment.options, or pass one environment from Python."
        )
    return made


def gymnasium_tables(
    source: "str | Environment", horizon: int | None = None, options: Keys | None = None, start: ArrayLike | None = None
) -> Keys:
    """The keys of [environment], from an id or an environment, whose time limit is the default horizon.

    A step costs minus its expected reward. A step that terminates leads to one added state, the last.
    """
    made = _make(source, options or {}) if isinstance(source, str) else source
    name = source if isinstance(source, str) else type(made.unwrapped).__name__
    outcomes, own_start = _outcomes(made.unwrapped, name), getattr(made.unwrapped, "initial_state_distrib", None)
    horizon = _horizon(made, horizon, name)
    if start is None and own_start is None:
        raise InputError(f"environment.start: {name} has no initial_state_distrib. Give a state.")
    _check(made, outcomes, own_start if start is None else None, horizon, name)

    end, actions, rows = _rewarded(outcomes, copied_layers(made))
    moves = [(end, actions - 1, end, 1.0), *(row[:-1] for row in rows)]
    costs = [(state, action, -chance * reward) for state, action, _, chance, reward in rows]
    start = own_start if start is None else start
    if start is not None and np.size(start) == end and np.ndim(start):
        start = np.append(start, 0)
    tables = {"transitions": {"entries": moves}, "costs": {"entries": costs}}
    return tables | {"horizon": horizon, "start": start, "terminal": [end]}
