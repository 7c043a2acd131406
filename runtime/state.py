"""Saving and restoring the state of a plant or an agent, for checkpoints.

An object takes part by offering `state()`, which returns a message, and `restore(state)`. A job with a
member that does not, or whose `state()` returns None, has no checkpoints and recovers from its first step.
"""

from collections.abc import Mapping
from operator import attrgetter
from typing import Any, ClassVar

import numpy as np

from coseed.errors import InputError
from coseed.numerics.arrays import Ints

TOO_NEW = "a checkpoint was written by a newer coseed. Upgrade coseed to resume this run."


def state_of(member: object) -> Any:
    save = getattr(member, "state", None)
    return save() if callable(save) else None


def restore_to(member: object, state: object) -> None:
    """Undo `state_of`. A member that gave a state offers `restore`, though it need not derive from `Saved`."""
    attrgetter("restore")(member)(state)


def measured_by(plant: object, first: int) -> Any:
    """The curves of a plant that offers `so_far(first)`, from that recorded point on. The point -1 is the newest."""
    so_far = getattr(plant, "so_far", None)
    return so_far(first) if callable(so_far) else None


def among(earlier: Ints, steps: Ints) -> Ints:
    """A longer run's recorded `steps`. Those within the `earlier` run move to the nearest that it has recorded."""
    past = steps <= earlier[-1]
    return np.union1d(earlier[abs(earlier[:, None] - steps[past]).argmin(axis=0)], steps[~past])


class Saved:
    """A base class that offers `state` and `restore`.

    `saved` maps each stored name to the attribute, or dotted path, that holds it. Stored names outlive the
    attributes' names. A class that changes them raises `state_version` and extends `upgrade`.

    A longer run may restore the state of a shorter one. For that, `curves` names the arrays that have an entry for each
    of the object's `steps`, and `growing` those that the longer run fills further, each with its axis of time.
    """

    saved: ClassVar[Mapping[str, str]] = {}
    curves: ClassVar[Mapping[str, int]] = {}
    growing: ClassVar[Mapping[str, int]] = {}
    state_version: ClassVar[int] = 2
    steps: Ints

    def state(self) -> dict[str, Any] | None:
        values = {name: attrgetter(path)(self) for name, path in self.saved.items()}
        parts = {name: value.state() for name, value in values.items() if isinstance(value, Saved)}
        if any(part is None for part in parts.values()):
            return None
        return values | parts | {"version": self.state_version} | ({"steps": self.steps} if self.curves else {})

    def upgrade(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        """A state of that version, with today's names. Version 1 was keyed by attribute, private ones included."""
        return {name.lstrip("_"): value for name, value in state.items()} if version == 1 else state

    def restore(self, state: dict[str, Any]) -> None:
        version = state.get("version", 1)
        if version > self.state_version:
            raise InputError(TOO_NEW)
        state = self.upgrade(state, version)
        for name, path in self.saved.items():
            current = attrgetter(path)(self)
            if isinstance(current, Saved):
                current.restore(state[name])
            elif name in self.curves:
                _, ours, theirs = np.intersect1d(self.steps, state.get("steps", self.steps), return_indices=True)
                current.swapaxes(0, self.curves[name])[ours] = state[name].swapaxes(0, self.curves[name])[theirs]
            elif name in self.growing:
                start = state[name].swapaxes(0, self.growing[name])
                current.swapaxes(0, self.growing[name])[: len(start)] = start
            elif isinstance(current, np.ndarray):
                current[...] = state[name]  # in place, because kernels hold on to the array
            else:
                setattr(self, path, state[name])
