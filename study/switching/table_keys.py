"""The values that a study's tables may take: a matrix, a list of entries, or a SciPy sparse matrix."""

import os
import re
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import PlainSerializer, ValidationInfo, WithJsonSchema, WrapValidator

from coseed.matrices import Matrix, named_table

BUILT_IN_DRIVERS = ("machine", "noisy", "uniform")
_CLASS_NAME = re.compile(r"[\w.]+(?<!\.npz)(?<!\.mat):[\w.]+", re.IGNORECASE)
_TEXT = (".csv", ".tsv", ".txt")
_COLUMNS = ("state s from", "action a", "successor nextstate next s' to", "probability prob p cost")
_PLACES = {name: place for place, names in enumerate(_COLUMNS) for name in names.split()}
Handler = Callable[[Any], Any]


def _transition_entries(matrix: Any) -> Any:
    """Rows of (state, action, successor, probability), from a matrix whose row is state * actions + action."""
    matrix, (pairs, states) = matrix.tocoo(), matrix.shape
    if not states or pairs % states:
        raise ValueError(f"it has shape {matrix.shape}. A sparse matrix needs (states * actions, states).")
    # A zero in the last place keeps the size, where the last rows and columns are empty.
    state, action = np.divmod(np.append(matrix.row, pairs - 1), pairs // states)
    return np.column_stack([state, action, np.append(matrix.col, states - 1), np.append(matrix.data, 0)])


def _by_header(rows: Any, header: tuple[str, ...], key: str | None) -> Any:
    """A file's entries with the columns in order, if its header names them all."""
    places = [_PLACES.get(re.sub(r"[\s_-]", "", name.lower())) for name in header]
    known = [place for place in places if place is not None]
    if len(known) == len(set(known)) == rows.shape[1]:
        return rows[:, np.argsort(known)]
    if header or not np.array_equal(rows[0], np.arange(rows.shape[1])):
        return rows
    if key == "costs":
        raise ValueError("its first row, 0, 1, 2, may be pandas' column numbers. Give it the header state,action,cost.")
    return rows[1:]  # pandas' column numbers, since no probability is 2 or 3


def _table(value: Any, handler: Handler, info: ValidationInfo) -> Any:
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    if isinstance(value, str) and info.context is not None:
        matrix = named_table(value, info).values
        value = matrix if hasattr(matrix, "tocoo") else value
    if hasattr(value, "tocoo"):
        value = {"entries": _transition_entries(value)} if info.field_name == "transitions" else value
    if not isinstance(value, Mapping):
        return handler(value)
    if list(value) != ["entries"]:
        raise ValueError('a sparse table has the one key entries. Write it like { entries = "table.csv" }.')
    rows, source = handler(value["entries"]), value["entries"]
    if isinstance(source, str | os.PathLike) and str(source).lower().endswith(_TEXT):
        rows = _by_header(np.atleast_2d(rows), named_table(str(source), info).header, info.field_name)
    return {"entries": rows}


def _policy(value: Any, handler: Handler, info: ValidationInfo) -> Any:
    if isinstance(value, type):
        return value
    if isinstance(value, str) and (value in BUILT_IN_DRIVERS or _CLASS_NAME.fullmatch(value)):
        return value
    if isinstance(value, str) and "." not in value:
        raise ValueError(
            f'there is no driver {value!r}. Give {", ".join(BUILT_IN_DRIVERS)}, a file, or "module:Class".'
        )
    return _table(value, handler, info)


def _labels(value: Any, handler: Handler) -> Any:
    return value if isinstance(value, bool) else handler(value)


_AS_IS = PlainSerializer(lambda value: value)
_TABLE_FORMS = WithJsonSchema({"type": ["number", "array", "string", "object"]})
_LABEL_FORMS = WithJsonSchema({"type": ["boolean", "array", "string"]})
if TYPE_CHECKING:
    Table = Any
    Policy = Any
    Labels = Any
else:
    Table = Annotated[Matrix, WrapValidator(_table), _AS_IS, _TABLE_FORMS]
    Policy = Annotated[Matrix, WrapValidator(_policy), _AS_IS, _TABLE_FORMS]
    Labels = Annotated[Matrix, WrapValidator(_labels), _AS_IS, _LABEL_FORMS]
