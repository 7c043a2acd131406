"""Saving and restoring the state of a plant or an agent, for checkpoints.

An object takes part by offering `state()`, which returns a message, and `restore(state)`. A team with a
member that does not, or whose `state()` returns None, has no checkpoints and recovers from its first step.
"""

from typing import Any, ClassVar

import numpy as np


def state_of(member: object) -> Any:
    save = getattr(member, "state", None)
    return save() if callable(save) else None


class Saved:
    """Offers `state` and `restore` for the attributes that `saved` names."""

    saved: ClassVar[tuple[str, ...]] = ()

    def state(self) -> dict[str, Any] | None:
        values = {name: getattr(self, name) for name in self.saved}
        parts = {name: value.state() for name, value in values.items() if isinstance(value, Saved)}
        return None if any(part is None for part in parts.values()) else values | parts

    def restore(self, state: dict[str, Any]) -> None:
        for name in self.saved:
            current = getattr(self, name)
            if isinstance(current, Saved):
                current.restore(state[name])
            elif isinstance(current, np.ndarray):
                current[...] = state[name]  # in place, because kernels hold on to the array
            elif hasattr(current, "_fields"):  # a named tuple of arrays
                for part, value in zip(current, state[name], strict=True):
                    part[...] = value
            else:
                setattr(self, name, state[name])
