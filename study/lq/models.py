"""A system's dynamics as its owner has them: a state-space object, continuous time, or a table from pandas."""

import math
from collections.abc import Callable, Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import PlainSerializer, ValidationInfo, WrapValidator

from coseed.family import BadKeyError
from coseed.matrices import Matrix, named_table
from coseed.runtime.arrays import Floats
from coseed.runtime.errors import InputError

_SQUARE = ("A", "Q", "R", "noise", "prior_cov")
_LARGE = 1024.0


def _fitted(value: Any, handler: Callable[[Any], Floats], info: ValidationInfo) -> Floats:
    """Settles what a file leaves open, where the key's shape can."""
    M = handler(value)
    if not isinstance(value, str):
        return M
    if ".mat" in value.lower() and M.ndim == 3 and len(set(M.shape)) == 1 and M.size > 1:
        raise ValueError(
            f"{value}: it is a cube, so its systems may run along the first axis or, as is usual in MATLAB, the "
            "last. Give each system a [[known]] table, or save the fleet as .npz with the systems first."
        )
    if named_table(value, info).numbered:
        A, table = info.data.get("A"), M.reshape(len(M), -1)
        states = None if A is None else A.shape[-2] if A.ndim > 1 else 1
        if len(table) - 1 == (table.shape[1] if info.field_name in _SQUARE else states):
            return table[1:].squeeze()
    return M


Block = Annotated[Matrix, WrapValidator(_fitted), PlainSerializer(lambda array: array)]


def _period(model: Any) -> float | bool:
    """0 for continuous time, or the sample time, or True if it is discrete and has none."""
    if model.dt is None and hasattr(model, "isctime"):  # python-control's "either"; SciPy's None is continuous
        raise BadKeyError("model", "its dt is None, so it may be continuous or discrete. Set dt = 0 or dt = True.")
    return model.dt or 0


def with_matrices(table: Any) -> Any:
    """The table with A and B in place of its `model`: a state-space object, or a file that has both."""
    if not isinstance(table, Mapping) or table.get("model") is None:
        return table
    model, sample_time = table["model"], table.get("sample_time")
    for key in ("A", "B"):
        if table.get(key) is not None:
            raise BadKeyError(key, "model gives it already. Remove one of them.")
    if isinstance(model, str) or hasattr(model, "__fspath__"):
        if not any(suffix in str(model).lower() for suffix in (".mat", ".npz")):
            raise BadKeyError("model", "only a .mat or .npz file holds both A and B. Name a file for each instead.")
        joint = ":" if str(model).lower().endswith((".mat", ".npz")) else "."
        return {**table, "model": None, "A": f"{model}{joint}A", "B": f"{model}{joint}B"}
    if not all(hasattr(model, name) for name in ("A", "B", "dt")):
        raise BadKeyError(
            "model",
            f"a {type(model).__name__} is not a state-space model, and the cost needs states. "
            "Convert it with control.ss(...) or .to_ss().",
        )
    period = _period(model)
    if not period and sample_time is None:
        raise BadKeyError("sample_time", "the model is continuous. Give the time between steps.")
    if period and period is not True and isinstance(sample_time, int | float) and not math.isclose(period, sample_time):
        raise BadKeyError("sample_time", f"the model is discrete already, with dt = {period}. Remove this key.")
    return {**table, "model": None, "A": model.A, "B": model.B, "sample_time": None if period else sample_time}


def _exponential(stack: Floats) -> Floats:
    """SciPy's expm loses digits to large entries, so those that come from units are balanced away first."""
    from scipy.linalg import expm, matrix_balance

    units = np.ones(stack.shape[:-1])
    for index in map(tuple, np.argwhere(abs(stack).max(axis=(-2, -1)) > _LARGE)):
        # The small term gives a coupling that runs one way something to be balanced against.
        sizes = abs(stack[index]) + np.eye(stack.shape[-1]) + _LARGE**-4
        _, (units[index], _) = matrix_balance(sizes, permute=False, separate=True)
    ratios = units[..., :, None] / units[..., None, :]  # powers of 2, so nothing is rounded
    return np.asarray(expm(stack / ratios) * ratios)


def sampled(key: str, A: Floats, B: Floats, sample_time: float | None) -> tuple[Floats, Floats]:
    """The zero-order hold of dx/dt = Ax + Bu, for matrices or stacks. Without a sample time, A and B as they are."""
    if sample_time is None:
        return A, B
    states, size = A.shape[-1], A.shape[-1] + B.shape[-1]
    joint = np.zeros((*np.broadcast_shapes(A.shape[:-2], B.shape[:-2]), size, size))
    with np.errstate(all="ignore"):
        joint[..., :states, :states], joint[..., :states, states:] = A * sample_time, B * sample_time
        held = _exponential(joint)[..., :states, :] if abs(joint).max() < 1e30 else np.array(np.inf)
    if not np.isfinite(held).all():
        raise InputError(f"{key}.sample_time: the state overflows within one step of {sample_time:g}. Shorten it.")
    return held[..., :states].copy(), held[..., states:].copy()
