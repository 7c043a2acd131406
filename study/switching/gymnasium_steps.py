"""From `environment.gymnasium` to an environment: its exact tables where it has them, and otherwise its own steps."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from coseed.errors import FAILURES, InputError, users_failure
from coseed.matrices.values import Keys
from coseed.plant.switching.model import Spaces, Stepped
from coseed.plant.switching.numbering import Numbering
from coseed.plant.switching.own_steps import OwnSteps
from coseed.switching.gymnasium_tables import gymnasium_tables, horizon_of, outcomes_of
from coseed.switching.gymnasium_walk import NoTableError, copied_layers, lift_time_limits
from coseed.user_code.classes import find_module
from coseed.user_code.held import adapted, found

if TYPE_CHECKING:
    from coseed.switching.gymnasium_walk import Environment

_KEY = "environment.gymnasium"


def _copy(made: "Environment") -> "Environment":
    return copied_layers(made)[-1]


def _maker(source: str | type, options: Keys, folder: Path) -> tuple[Callable[[], Any], str]:
    """What makes a new environment, in any process, and the environment's name."""
    try:
        import gymnasium
    except ImportError:
        raise InputError(f"{_KEY} needs Gymnasium. Run: pip install gymnasium") from None
    module, _, name = source.rpartition(":") if isinstance(source, str) else ("", "", source.__name__)
    if module:
        find_module(module, folder, _KEY)  # which may register it
    if isinstance(source, str) and (not module or name in gymnasium.registry or "-" in name):
        if spec := gymnasium.registry.get(name):  # another process knows nothing of what was registered here
            entry = spec.entry_point
            spec = (
                replace(spec, entry_point=found(entry, folder, _KEY, "class", callable)) if type(entry) is str else spec
            )
        return partial(gymnasium.make, spec or name, **options), name
    given = found(source, folder, _KEY, "function or environment", lambda it: callable(it) or hasattr(it, "unwrapped"))
    if callable(given):
        return partial(given, **options), getattr(given, "__name__", name).replace("<lambda>", "The environment")
    if options:
        raise InputError(
            "environment.options: this key does not go with an environment that is already made. Remove it."
        )
    return partial(_copy, _copy(given)), type(given.unwrapped).__name__


def _made(make: Callable[[], Any], name: str) -> "Environment":
    try:
        made: Environment = make()
        made.unwrapped  # noqa: B018
    except FAILURES:
        raise InputError(
            f"{_KEY}: {name!r} cannot be made ({users_failure()}). Check its id and environment.options."
        ) from None
    return made


def _for_horizon(make: Callable[[], Any], horizon: int) -> "Environment":
    lift_time_limits(made := make(), horizon)
    return made  # type: ignore[no-any-return]


def gymnasium_source(
    source: str | type, horizon: int | None, options: Keys | None, start: Any, folder: Path
) -> Keys | tuple[Stepped, int]:
    """The keys of [environment] as tables, or else the stepped environment and its horizon."""
    make, name = _maker(source, options or {}, folder)
    made, again = _made(make, name), _made(make, name)
    try:
        if outcomes_of(made.unwrapped, name) != outcomes_of(again.unwrapped, name):
            raise InputError(
                f"{_KEY}: {name!r} has another table P each time it is made, so the study could not be "
                "repeated or resumed. Fix it through environment.options, or pass one environment from Python."
            )
        return gymnasium_tables(made, horizon, name, start)
    except NoTableError as error:
        reason = str(error)
    finally:
        for each in (made, again):
            getattr(each, "close", list)()
    try:
        spaces = Spaces(Numbering.of(made.observation_space), Numbering.of(made.action_space))
    except (ValueError, AttributeError) as error:
        raise InputError(
            f"{_KEY}: {name} needs Discrete spaces, or tuples, dicts or arrays of whole numbers, but {error}. "
            f"Wrap it in gymnasium.wrappers.DiscretizeObservation or DiscretizeAction. {reason}"
        ) from None
    if start is not None:
        raise InputError(f"environment.start: {name} starts where its reset() says. Remove this key. {reason}")
    horizon = horizon_of(made, horizon, name)
    return Stepped(adapted(OwnSteps, name, make=partial(_for_horizon, make, horizon)), spaces, reason), horizon
