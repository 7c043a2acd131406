"""What a live plant has logged, gathered in the driver as it comes, since it could never be measured again."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Logged(NamedTuple):
    """New entries of each array, whose second axis is time. Given `cursor`, the plant tells those that follow."""

    cursor: int
    arrays: Mapping[str, NDArray[np.generic]]


class Record:
    """The entries up to `cursor`."""

    def __init__(self) -> None:
        self.cursor = 0
        self._parts: dict[str, list[NDArray[np.generic]]] = {}

    def add(self, logged: Logged) -> None:
        self.cursor = logged.cursor
        for name, entries in logged.arrays.items():
            self._parts.setdefault(name, []).append(entries.copy())  # or it would hold on to Ray's shared memory

    def arrays(self) -> dict[str, NDArray[np.generic]]:
        self._parts = {name: [np.concatenate(parts, axis=1)] for name, parts in self._parts.items()}
        return {name: whole for name, (whole,) in self._parts.items()}
