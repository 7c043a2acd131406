"""The values that a study's tables may take: a matrix, a list of entries, or a SciPy sparse matrix."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, TypeGuard

import numpy as np
from pydantic import PlainValidator, ValidationInfo, WithJsonSchema

from coseed.matrices.values import AS_IS, is_file, named_table, to_matrix
from coseed.numerics.arrays import Floats
from coseed.plant.switching.numbering import digits_of
from coseed.user_code.held import held

if TYPE_CHECKING:
    from scipy.sparse import sparray

BUILT_IN_DRIVERS = ("machine", "noisy", "uniform")
_CLASS_NAME = re.compile(r"[\w.]+(?<!\.npz)(?<!\.mat):[\w.]+", re.IGNORECASE)
DenseOrEntries = Floats | dict[str, Floats]


def _transition_entries(matrix: "sparray") -> Floats:
    """Rows of (state, action, successor, probability), from a matrix whose row is state * actions + action."""
    if matrix.ndim == 3 and matrix.shape[0] == matrix.shape[2]:
        matrix = matrix.reshape(-1, matrix.shape[2])
    if matrix.ndim != 2 or not matrix.shape[1] or matrix.shape[0] % matrix.shape[1]:
        raise ValueError(f"it has shape {matrix.shape}. Give (states * actions, states) or (states, actions, states).")
    matrix, (pairs, states) = matrix.tocoo(), matrix.shape
    # A zero in the last place keeps the size, where the last rows and columns are empty.
    state, action = np.divmod(np.append(matrix.row, pairs - 1), pairs // states)
    return np.column_stack([state, action, np.append(matrix.col, states - 1), np.append(matrix.data, 0)])


def _table(value: object, info: ValidationInfo) -> DenseOrEntries:
    if is_file(value) and info.context is not None:
        matrix = named_table(str(value), info.context, info.field_name or "").values
        value = matrix if hasattr(matrix, "tocoo") else value
    if hasattr(value, "tocoo"):
        value = {"entries": _transition_entries(value)} if info.field_name == "transitions" else value
    if not isinstance(value, Mapping):
        return to_matrix(value, info)
    if list(value) != ["entries"]:
        raise ValueError('a sparse table has the one key entries. Write it like { entries = "table.csv" }.')
    return {"entries": to_matrix(value["entries"], info)}


def is_driver(value: object) -> TypeGuard[str | type]:
    """Whether a policy is a built-in driver or a user's code, rather than a table."""
    if isinstance(value, str):
        return value in BUILT_IN_DRIVERS or bool(_CLASS_NAME.fullmatch(value))
    return isinstance(value, type)


def _q_entries(table: Mapping[Any, Any]) -> Floats:
    """Rows of (observation, action, value), from a dict with a row for each observation or a value for each pair."""
    rows: list[list[float]] = []
    try:
        for key, values in table.items():
            by_action = values.items() if isinstance(values, Mapping) else np.ndenumerate(values)
            rows += [[*digits_of(key), *digits_of(action), value] for action, value in by_action]
        return np.array(rows, np.float64)
    except (TypeError, ValueError):
        raise ValueError("a Q-table's keys must be whole numbers or tuples of them, and all of one length.") from None


def _policy(value: object, info: ValidationInfo) -> DenseOrEntries | dict[str, DenseOrEntries] | str | type | None:
    if value is None or is_driver(value):
        return value
    if callable(value):
        return held(value)
    if isinstance(value, Mapping) and list(value) == ["q"]:
        is_dict = isinstance(table := value["q"], Mapping) and list(table) != ["entries"]
        return {"q": _table({"entries": _q_entries(table)} if is_dict else table, info)}
    if isinstance(value, str) and "." not in value:
        raise ValueError(
            f'there is no driver {value!r}. Give {", ".join(BUILT_IN_DRIVERS)}, a file, or "module:Class".'
        )
    return _table(value, info)


def _gymnasium(value: object) -> str | type:
    if not (isinstance(value, str) or callable(value)):
        raise ValueError('give an id such as "Taxi-v4", an environment, or a function that makes one.')
    return value if isinstance(value, str | type) else held(value)


def _groups(value: object, info: ValidationInfo) -> Floats | bool:
    return value if isinstance(value, bool) else to_matrix(value, info)


_TABLE_FORMS = WithJsonSchema({"type": ["number", "array", "string", "object"]})
_GROUP_FORMS = WithJsonSchema({"type": ["boolean", "array", "string"]})
TableKey = Annotated[DenseOrEntries, PlainValidator(_table), AS_IS, _TABLE_FORMS]
Policy = Annotated[Any, PlainValidator(_policy), AS_IS, _TABLE_FORMS]
Gymnasium = Annotated[str | type, PlainValidator(_gymnasium, json_schema_input_type=str), AS_IS]
Groups = Annotated[Floats | bool, PlainValidator(_groups), AS_IS, _GROUP_FORMS]
