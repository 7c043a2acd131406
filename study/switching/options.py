"""Keyword arguments in a study. They are stored as JSON, and must come back as they were given."""

from collections.abc import Mapping
from typing import Annotated, Any, TypeAlias

import numpy as np
from pydantic import BeforeValidator, PlainSerializer

Option: TypeAlias = "str | float | list[Option] | tuple[Option, ...] | dict[str, Option] | None"
_TUPLE = "__tuple__"  # JSON has only lists, and code that is given a tuple may hash it or compare it with one


def _given(value: object) -> Option:
    if isinstance(value, Mapping) and list(value) == [_TUPLE]:
        return tuple(map(_given, value[_TUPLE]))
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {key: _given(part) for key, part in value.items()}
    if type(value) is list:
        return list(map(_given, value))
    if type(value) is tuple:
        return tuple(map(_given, value))
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or isinstance(value, str | int) or (isinstance(value, float) and np.isfinite(value)):
        return value
    raise ValueError(
        f"{value!r:.60} cannot be stored with the study. Give finite numbers, text, lists, tuples and tables with "
        "text keys; or build the environment, or a subclass of the driver, in Python and pass that."
    )


def stored(value: Option) -> Option:
    """The value as JSON holds it."""
    if isinstance(value, dict):
        return {key: stored(part) for key, part in value.items()}
    if isinstance(value, tuple):
        return {_TUPLE: stored(list(value))}
    return list(map(stored, value)) if isinstance(value, list) else value


Options = Annotated[dict[str, Any], BeforeValidator(_given), PlainSerializer(stored, return_type=dict)]
