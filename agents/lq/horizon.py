"""Noticing that a learner or a user's agent reads the horizon. It would then have acted otherwise in a longer run."""

from collections.abc import Mapping
from typing import Any, TypeVar

T = TypeVar("T", bound=type)
_READ = "has read the horizon"


def watching_horizon(config_class: T) -> T:
    """Let the objects of a dataclass remember whether their field `horizon` was read."""

    def read(config: object) -> Any:
        vars(config)[_READ] = True
        return vars(config)["horizon"]

    setattr(config_class, "horizon", property(read, lambda config, steps: vars(config).update(horizon=steps)))  # noqa: B010
    return config_class


def unnoticed_horizon(config: object) -> int:
    """For the host of an agent, which only reports at the last step."""
    return int(vars(config)["horizon"])


def noted(holder: object) -> dict[str, bool]:
    """What an agent adds to its state from its config, and to its config from a restored state."""
    return {_READ: True} if _READ in (holder if isinstance(holder, Mapping) else vars(holder)) else {}


def has_read_horizon(state: object) -> bool:
    """Whether any part of a saved state has that note."""
    if isinstance(state, Mapping):
        return _READ in state or any(map(has_read_horizon, state.values()))
    return isinstance(state, tuple) and any(map(has_read_horizon, state))
