"""The driver's working folder and environment, for processes that were started before it changed them."""

import os
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple, Self


def set_variables(values: Mapping[str, str | None]) -> None:
    """Change the environment. None removes a variable."""
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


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
        wanted = {**dict.fromkeys(os.environ), **first, **self.changes}
        set_variables({name: value for name, value in wanted.items() if os.environ.get(name) != value})
        if self.folder:
            os.chdir(self.folder)
