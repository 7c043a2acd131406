"""Matrices in a study: written out, passed as arrays, or named as a file beside the study file."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import PlainSerializer, PlainValidator, ValidationInfo

from coseed.runtime.arrays import Floats


def read_matrix(reference: str, folder: Path) -> Any:
    """The array that "A.csv", "A.npy", "fleet.npz:A" or "model.mat:A" names."""
    name, _, variable = reference.rpartition(":") if ":" in reference else (reference, "", "")
    path = folder / name
    try:
        if path.suffix == ".npz":
            with np.load(path, allow_pickle=False) as archive:
                return archive[variable]
        if path.suffix == ".npy":
            return np.load(path, allow_pickle=False)
        if path.suffix == ".mat":
            from scipy.io import loadmat

            return loadmat(path)[variable]
        return np.loadtxt(path, delimiter=",", encoding="utf-8-sig")
    except (OSError, KeyError, ValueError) as error:
        raise ValueError(f"cannot read {reference}: {error}. Check the file and its name.") from error


def to_matrix(value: Any, info: ValidationInfo) -> Floats:
    if isinstance(value, str):
        context = info.context
        assert context is not None
        if ("file", value) not in context.cache:
            context.cache["file", value] = to_matrix(read_matrix(value, context.folder), info)
        return context.cache["file", value]  # type: ignore[no-any-return]
    try:
        array = np.asarray(value)
    except ValueError:
        raise ValueError("its rows have different lengths. Give every row the same number of entries.") from None
    if array.dtype.kind not in "iuf" or not array.size:
        raise ValueError("it is not a real number or a matrix of them. Write it like [[1, 0], [0, 1]], or name a file.")
    if not np.isfinite(array).all():
        entry = np.argwhere(~np.isfinite(np.atleast_1d(array)))[0]
        raise ValueError(f"entry {(entry + 1).tolist()} is not finite. Replace it with a number.")
    return np.array(array, float, order="C")


Matrix = Annotated[Floats, PlainValidator(to_matrix), PlainSerializer(lambda array: array)]
