"""Matrices in a study: written out, passed as arrays or from pandas, or named as a file beside the study file."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Annotated, Any

import numpy as np
from pydantic import PlainSerializer, PlainValidator, ValidationInfo, WithJsonSchema

from coseed.config.context import Context
from coseed.errors import InputError
from coseed.matrices.files import ARCHIVES, check_entries, read_file
from coseed.matrices.labels import Axis, Table, frame_table, is_frame, orders
from coseed.numerics.arrays import Floats

Keys = dict[str, Any]  # a table of a study before validation, so its values may be anything


def is_file(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def named_table(reference: str, context: Context, key: str = "") -> Table:
    """A file's contents, read once for all arms. An archive's variable is by default named like the key."""
    with suppress(ValueError):  # a number in quotes
        return Table(np.array(float(reference)))
    if reference in context.stored:
        return context.once_by(reference, Table, context.stored[reference])
    default = key.rpartition(".")[2] * any(suffix in reference.lower() for suffix in ARCHIVES)
    return context.once(read_file, reference, context.folder, default)


@contextmanager
def blaming(key: str, value: object = None) -> Iterator[None]:
    """Turns a ValueError into an InputError that names the key, and the file if `value` is one."""
    try:
        yield
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{key}: {value}: {error}" if is_file(value) else f"{key}: {error}") from None


def table_of(value: object, context: Context, key: str) -> Table | None:
    """The table in a text file or in pandas. Other values have no labels."""
    with blaming(key):
        if is_frame(value):
            return context.once_for_objects(frame_table, value)
        table = named_table(str(value), context, key) if is_file(value) else None
    return table if table and table.flat else None


def own_tables(tables: Keys, key: str) -> list[tuple[str, Keys]]:
    """The table or the list of tables under `key`, with their dotted keys. Copies take their place, to be changed."""
    value = tables.get(key)
    if isinstance(value, Mapping):
        tables[key] = dict(value)
        return [(key, tables[key])]
    if not isinstance(value, list | tuple):
        return []
    tables[key] = [dict(table) if isinstance(table, Mapping) else table for table in value]
    return [(f"{key}.{index}", table) for index, table in enumerate(tables[key]) if isinstance(table, dict)]


def _check_parts(parts: Iterable[object]) -> None:
    if any(hasattr(part, "toarray") for part in parts):
        raise ValueError(
            "it is a list of sparse matrices. Join them: those of a fleet with np.array([M.toarray() for M in them]), "
            "and transitions, if there is one for each action, with scipy.sparse.hstack(them).reshape(-1, states)."
        )
    if len({tuple(map(tuple, part.axes)) for part in parts if is_frame(part)}) > 1:
        raise ValueError("its parts have different labels, or the same in another order. Give them the same.")


def _checked(value: object) -> Floats:
    if hasattr(value, "toarray") and hasattr(value, "shape"):
        check_entries(value.shape)
        value = value.toarray()
    if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.dtype == object and value.ndim):
        _check_parts(value)
    if hasattr(value, "mask") and np.ma.is_masked(value):
        raise ValueError("some of its entries are masked. Fill them in.")
    try:
        array = np.asarray(value)
    except ValueError:
        raise ValueError("its rows have different lengths. Give every row the same number of entries.") from None
    check_entries(array.shape)
    if array.dtype.kind == "c":
        if array.imag.any():
            raise ValueError("it has complex entries. Give a real model, such as the real modal form.")
        array = array.real
    if array.dtype.kind not in ("biuf" if array.ndim else "iuf") or not array.size:
        raise ValueError("it is not a real number or a matrix of them. Write it like [[1, 0], [0, 1]], or name a file.")
    with np.errstate(over="ignore"):
        array = np.array(array, float, order="C")
    if not np.isfinite(array).all():
        entry = np.argwhere(~np.isfinite(np.atleast_1d(array)))[0]
        raise ValueError(f"entry {(entry + 1).tolist()} is not finite. Replace it with a number.")
    return array


def _in_own_order(table: Table, key: str) -> Floats:
    return _checked(table.taken(*orders(table, key, Axis(), Axis())))


def matrix_of(value: object, context: Context, key: str = "") -> Floats:
    """Arms that have the same file, list or array share one matrix. Labels are followed as far as they go alone."""
    if not is_file(value) and np.isscalar(value):
        return _checked(value)
    source = named_table(str(value), context, key) if is_file(value) else table_of(value, context, key)
    if source is None:
        return context.once_for_objects(_checked, value)
    try:
        return context.once_by(source, _in_own_order, source, key)
    except ValueError as error:
        raise ValueError(f"{value}: {error}" if is_file(value) else str(error)) from None


def to_matrix(value: object, info: ValidationInfo) -> Floats:
    return _checked(value) if info.context is None else matrix_of(value, info.context, info.field_name or "")


def _nested(depth: int) -> Keys:
    return {"type": ["number", "array"], "items": _nested(depth - 1), "minItems": 1} if depth else {"type": "number"}


MATRIX_SCHEMA = _nested(3) | {"type": ["number", "array", "string"]}
AS_IS = PlainSerializer(lambda value: value)
Matrix = Annotated[Floats, PlainValidator(to_matrix), AS_IS, WithJsonSchema(MATRIX_SCHEMA)]
