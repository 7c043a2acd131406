"""The driver's working folder and environment, for processes that were started before it changed them."""

import os
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple, Self


class Surroundings(NamedTuple):
    """`changes` has the variables that differ from those that the processes began with. None is a removed one."""

    folder: str | None
    changes: Mapping[str, str | None]

    @classmethod
    def since(cls, before: Mapping[str, str]) -> Self:
        now, folder = dict(os.environ), None
        with suppress(FileNotFoundError):  # it has been removed
            folder = os.getcwd()
        return cls(folder, {name: now.get(name) for name in {*now, *before} if now.get(name) != before.get(name)})

    def enter(self, first: Mapping[str, str]) -> None:
        """In a process whose own environment was the `first`, and which may have entered others since."""
        wanted = {name: value for name, value in {**first, **self.changes}.items() if value is not None}
        for name in os.environ.keys() - wanted.keys():
            del os.environ[name]
        os.environ.update({name: value for name, value in wanted.items() if os.environ.get(name) != value})
        if self.folder:
            os.chdir(self.folder)
