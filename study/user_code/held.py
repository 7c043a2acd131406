"""Users' functions and objects in a study. A class stands for each, since classes are what a run stores and vets."""

import sys
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any, ClassVar

from coseed.user_code.classes import find_object


class Held:
    """A subclass stands for the `value` that was passed from Python, and has the name under which that is found.

    A class is what a run stores by its name, and whose modules it checks on resume.
    """

    value: ClassVar[object]


def is_held(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, Held)


def held(value: object) -> type[Held]:
    function = value if isinstance(value, FunctionType) else getattr(value, "updfcn", None)
    homes = [home for home in (getattr(function, "__module__", ""), "__main__") if home in sys.modules]
    names = ((home, name) for home in homes for name, each in vars(sys.modules[home]).items() if each is value)
    module, name = next(names, ("__main__", f"<locals>.{type(value).__name__}"))
    return type(name, (Held,), {"value": value, "__module__": module, "__qualname__": name})


def found(reference: str | type, folder: Path, key: str, what: str, fits: Callable[[object], bool]) -> Any:
    """What was passed, or what "module:name" names."""
    if isinstance(reference, str):
        return find_object(reference, folder, key, what, fits)
    return reference.value if issubclass(reference, Held) else reference


def adapted(adapter: type, name: str, **members: object) -> type:
    """An adapter that holds the user's objects. As it is of no module, it is shipped and vetted like a user's class."""
    return type(name, (adapter,), {"__module__": "<simulator>", **members})
