"""A learner's name, command and options, in a form that `resume` reads back unchanged."""

import math
import os
from collections.abc import Mapping
from numbers import Real
from pathlib import PurePath
from typing import Annotated, Any, TypeAlias

import numpy as np
from pydantic import PlainValidator, ValidationInfo

from coseed.config.errors import BadKeyError
from coseed.matrices.values import AS_IS, to_matrix
from coseed.numerics.arrays import Floats

Option: TypeAlias = "str | float | Floats | list[Option] | dict[str, Option] | None"
_MATRIX = "matrix"  # { matrix = "K.csv" } arrives as an array


def _name(value: object) -> str | type:
    if not isinstance(value, str | type):
        raise ValueError(f'it is a {type(value).__name__}. Give a name, "module:Class", or the class itself.')
    return value


def _words(value: object) -> list[str]:
    if not isinstance(value, list | tuple):
        raise ValueError('it is not a list. No shell reads a command, so write it like ["./agent", "--gain", "0.4"].')
    for place, word in enumerate(value):
        if isinstance(word, bool) or not isinstance(word, str | Real | PurePath) or "\0" in str(word):
            raise BadKeyError(str(place), f"{repr(word)[:60]} cannot be a word of a command. Give text or a number.")
    # A path has lost any "./", without which a program would be looked for on the PATH.
    return [os.path.join(os.curdir, word) if isinstance(word, PurePath) else str(word) for word in value]


def _stored(value: object, key: str, info: ValidationInfo) -> Option:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, np.ndarray):
        value = {_MATRIX: value}
    if isinstance(value, Mapping) and list(value) == [_MATRIX]:
        try:
            return {_MATRIX: to_matrix(value[_MATRIX], info)}
        except ValueError as error:
            raise BadKeyError(key, str(error)) from None
    if isinstance(value, Mapping) and all(isinstance(name, str) for name in value):
        return {name: _stored(part, f"{key}.{name}", info) for name, part in value.items()}
    if isinstance(value, list | tuple):
        return [_stored(part, f"{key}.{index}", info) for index, part in enumerate(value)]
    if value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    raise BadKeyError(
        key, f"{repr(value)[:60]} cannot be stored with the run. Give finite numbers, text, lists, tables or arrays."
    )


def _options(value: object, info: ValidationInfo) -> dict[str, Option]:
    if not isinstance(value, Mapping):
        raise ValueError("it is not a table. Write it like options = { probing = 0.5 }.")
    return {str(name): _stored(part, str(name), info) for name, part in value.items()}


def _argument(value: Option) -> Option:
    if isinstance(value, dict):
        return value[_MATRIX] if list(value) == [_MATRIX] else arguments(value)
    return [_argument(part) for part in value] if isinstance(value, list) else value


def arguments(options: Mapping[str, Option]) -> dict[str, Option]:
    """The options as keyword arguments."""
    return {name: _argument(value) for name, value in options.items()}


Name = Annotated[str | type, PlainValidator(_name, json_schema_input_type=str), AS_IS]
CommandWords = Annotated[list[str], PlainValidator(_words, json_schema_input_type=list[str | float]), AS_IS]
Options = Annotated[dict[str, Any], PlainValidator(_options, json_schema_input_type=dict), AS_IS]
