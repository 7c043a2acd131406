"""Matrices in a study: written out, passed as arrays, or named as a file beside the study file."""

from contextlib import suppress
from typing import Annotated, Any

import numpy as np
from pydantic import PlainSerializer, PlainValidator, ValidationInfo, WithJsonSchema

from coseed.matrix_files import ARCHIVES, check_entries, read_file
from coseed.matrix_text import Table
from coseed.runtime.arrays import Floats


def named_table(reference: str, info: ValidationInfo) -> Table:
    """A file's contents, read once for all arms. An archive's variable is by default named like the key."""
    with suppress(ValueError):  # a number in quotes
        return Table(np.array(float(reference)))
    context = info.context
    assert context is not None
    if ("file", reference) in context.cache:  # stored with a run
        return Table(context.cache["file", reference])
    default = (info.field_name or "") * any(suffix in reference.lower() for suffix in ARCHIVES)
    table: Table = context.once(("table", reference, default), lambda: read_file(reference, context.folder, default))
    return table


def _checked(value: Any) -> Floats:
    if hasattr(value, "toarray"):
        check_entries(value.shape)
        value = value.toarray()
    if np.ma.is_masked(value) if hasattr(value, "mask") else False:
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


def to_matrix(value: Any, info: ValidationInfo) -> Floats:
    """Arms that have the same file, list or array share one matrix."""
    is_file = isinstance(value, str) or hasattr(value, "__fspath__")
    if not is_file and (info.context is None or np.isscalar(value)):
        return _checked(value)
    assert info.context is not None
    source = named_table(str(value), info).values if is_file else value
    known = info.context.cache.setdefault("matrices of files", {}) if is_file else info.context.matrices
    if id(source) not in known:
        try:
            known[id(source)] = _checked(source), source  # the source keeps its id taken
        except ValueError as error:
            raise ValueError(f"{value}: {error}" if is_file else str(error)) from None
    matrix: Floats = known[id(source)][0]
    return matrix


def _nested(depth: int) -> dict[str, Any]:
    return {"type": ["number", "array"], "items": _nested(depth - 1), "minItems": 1} if depth else {"type": "number"}


MATRIX_SCHEMA = _nested(3) | {"type": ["number", "array", "string"]}
Matrix = Annotated[
    Floats, PlainValidator(to_matrix), PlainSerializer(lambda array: array), WithJsonSchema(MATRIX_SCHEMA)
]
