"""A system's dynamics as its owner has them: a state-space object, a file of variables, or continuous time.

Of a .mat or .npz file, or a struct in one, these variables count besides A and B. Others, such as C and D, do not.

- E: the model is E dx = Ax + Bu, and A and B are divided by E.
- Ts or dt: 0 means continuous, and a positive number or -1 discrete. A discrete model is never sampled again.
- StateName and InputName: the labels that the other matrices follow.
- Delays must be 0. A variable that is named like a key, such as Q, needs that key, so that it is not lost.

A struct without a sample time, names or delays of its own takes those that are stored beside it.
"""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Annotated, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike
from pydantic import WrapValidator

from coseed.config.context import Context
from coseed.errors import InputError
from coseed.matrices.files import ARCHIVES, split_reference, variables
from coseed.matrices.labels import Labels
from coseed.matrices.values import AS_IS, Keys, Matrix, blaming, is_file, matrix_of, named_table
from coseed.numerics.arrays import Floats

_UNSPECIFIED = -1.0  # MATLAB's period of a discrete model that has none
_PERIODS = ("ts", "dt", "tsam", "tsamp", "tsample", "sampletime", "samplingtime", "sampleperiod", "samplingperiod")
_OTHER_KEYS = ("Q", "R", "noise", "x0", "A1", "B1")
_WORST_CONDITION = 1e8  # of E, in the units that suit it best
_LARGE = 1024.0


def _no_cube(value: object, handler: Callable[[object], Floats]) -> Floats:
    M = handler(value)
    if is_file(value) and ".mat" in str(value).lower() and M.ndim == 3 and len(set(M.shape)) == 1 and M.size > 1:
        raise ValueError(
            f"{value}: it is a cube, so its systems may run along the first axis or, as is usual in MATLAB, the "
            "last. Give each system a [[known]] table, or save the fleet as .npz with the systems first."
        )
    return M


Block = Annotated[Matrix, WrapValidator(_no_cube), AS_IS]


class Model(NamedTuple):
    """E dx = Ax + Bu, with each matrix as an array or a file. `period` is 0 in continuous time, or None if unsaid."""

    A: ArrayLike | None = None
    B: ArrayLike | None = None
    E: Floats | None = None
    period: float | None = None
    states: Labels = ()
    inputs: Labels = ()
    others: tuple[str, ...] = ()  # variables that are named like keys of the study
    outer_period: str = ""  # the variable that gave the period, if it lies outside the model's struct


class StateSpace(Protocol):
    """What python-control's and SciPy's models have in common."""

    A: Floats
    B: Floats
    dt: float | None


def _descriptor(E: Floats | str | None, context: Context) -> Floats | None:
    """None for the identity, which MATLAB stores as an empty matrix."""
    if E is None or 0 in np.shape(named_table(E, context).values if isinstance(E, str) else E):
        return None
    M = np.atleast_2d(matrix_of(E, context))
    return None if np.array_equal(M, np.eye(len(M))) else M


def _from_object(model: StateSpace, context: Context) -> Model:
    if not all(hasattr(model, name) for name in ("A", "B", "dt")):
        raise ValueError(
            f"a {type(model).__name__} is not a state-space model, and the cost needs states. "
            "Convert it with control.ss(...) or .to_ss()."
        )
    if model.dt is None and hasattr(model, "isctime"):  # python-control's "either"; SciPy's None is continuous
        raise ValueError("its dt is None, so it may be continuous or discrete. Set dt = 0 or dt = True.")
    states, inputs = (tuple(getattr(model, name, ())) for name in ("state_labels", "input_labels"))
    period = _period({"dt": np.asarray(model.dt or 0)})
    return Model(model.A, model.B, _descriptor(getattr(model, "E", None), context), period, states, inputs)


def _period(stored: Mapping[str, Floats]) -> float | None:
    periods = set()
    for name, value in stored.items():
        if value.size > 1 or value.dtype.kind not in "biuf" or not (0 <= value < math.inf or value == _UNSPECIFIED):
            raise ValueError(f"its {name} is not a sample time. Make it one, or 0 if the model is continuous.")
        periods.add(_UNSPECIFIED if value.item() is True else float(value.item()))
    if len(periods) > 1:
        raise ValueError(f"its {' and '.join(stored)} give different sample times. Save only the model's own.")
    return periods.pop() if periods else None


def _labels(stored: Mapping[str, Floats]) -> Labels:
    names = [str(name).strip() for array in stored.values() for name in array.flat]
    return tuple(filter(None, names))


def _scopes(reference: str) -> list[str]:
    """The struct, those around it, and the file."""
    name, struct = split_reference(reference)
    path = struct.split(".") if struct else []
    return [f"{name}:{'.'.join(path[:depth])}" for depth in range(len(path), 0, -1)] + [name]


def _from_file(reference: str, context: Context) -> Model:
    if not split_reference(reference)[0].lower().endswith(ARCHIVES):
        raise ValueError("only a .mat or .npz file holds both A and B. Name a file for each instead.")
    scopes = [variables(scope, context.folder) for scope in _scopes(reference)]
    held = scopes[0]
    A, B, E = "abe" if "A" not in held and {"a", "b"} <= held.keys() else "ABE"
    for name in (A, B):
        if name not in held:  # reading it fails, and says what the file holds instead
            named_table(f"{reference}{'.' if split_reference(reference)[1] else ':'}{name}", context)

    def stored(is_wanted: Callable[[str], bool]) -> dict[str, Floats]:
        """From the nearest scope that has any."""
        for scope in scopes:
            names = [name for name in scope if is_wanted(name.lower().replace("_", ""))]
            if found := {name: value for name in names if (value := named_table(scope[name], context).values).size}:
                return found
        return {}

    for name, delay in stored(lambda name: "delay" in name and "output" not in name).items():
        if (delay != 0).sum():
            raise ValueError(
                f"its {name} is not 0, and A and B leave that out. Make the delays states, "
                "as MATLAB's absorbDelay(c2d(sys, Ts)) does, and save that model."
            )
    periods = stored(_PERIODS.__contains__)
    period, outer = _period(periods), next((name for name in periods if name not in held), "")
    if period and {"Ad", "Bd"} <= held.keys():
        raise ValueError(
            "it holds Ad and Bd too, so its sample time may be theirs, and A and B continuous. "
            f'Give A = "{held["Ad"]}" and B = "{held["Bd"]}", or save one model alone.'
        )
    states, inputs = (_labels(stored(wanted.__eq__)) for wanted in ("statename", "inputname"))
    others = tuple(name for name in _OTHER_KEYS if name in held)
    return Model(held[A], held[B], _descriptor(held.get(E), context), period, states, inputs, others, outer)


def _explicit(model: Model, context: Context) -> tuple[Floats, Floats]:
    """E^-1 A and E^-1 B."""
    E, A, B = model.E, np.atleast_2d(matrix_of(model.A, context)), matrix_of(model.B, context)
    assert E is not None
    B = B.reshape(len(A), -1) if B.ndim < 2 and len(A) in (1, B.size) else B
    if not (E.ndim == B.ndim == 2 and E.shape == A.shape == (len(B), len(B))):
        raise ValueError(
            f"its E, A and B have the shapes {E.shape}, {A.shape} and {B.shape}, which do not fit E dx = Ax + Bu. "
            "Mend them or, if E means something else, save the model without it."
        )
    try:
        inverse = np.linalg.inv(E)
        condition = abs(np.linalg.eigvals(abs(inverse) @ abs(E))).max()
    except np.linalg.LinAlgError:
        condition = math.inf
    if condition > _WORST_CONDITION:
        raise ValueError(
            "its E is singular, or nearly so, which makes some equations constraints rather than dynamics. "
            "Eliminate them, as MATLAB's ss(sys, 'explicit') does, and save that model."
        )
    right = np.hstack([A, B])
    solution = inverse @ right
    solution += inverse @ (right - E @ solution)
    return solution[:, : len(A)], solution[:, len(A) :]


def _shared_file(table: Keys, context: Context, key: str) -> str | None:
    """The file or struct whose variables A and B the table names one by one."""
    if not (is_file(table.get("A")) and is_file(table.get("B"))):
        return None
    (name, A), (other, B) = split_reference(str(table["A"])), split_reference(str(table["B"]))
    struct = A.rpartition(".")[0] if A.rpartition(".")[2] in ("A", "a") else A if A == B else None
    if name != other or struct is None or not name.lower().endswith(ARCHIVES):
        return None
    reference = f"{name}:{struct}" if struct else name
    with blaming(f"{key}.A"):
        held = context.once(variables, reference, context.folder)
    return reference if {"A", "B"} <= held.keys() or {"a", "b"} <= held.keys() else None


def _step(sample_time: float | str | None) -> float | None:
    """None also for a value that validation will refuse."""
    with suppress(TypeError, ValueError, OverflowError):
        if sample_time and not isinstance(sample_time, bool) and 0 < float(sample_time) < math.inf:
            return float(sample_time)
    return None


def apply_model(table: Keys, context: Context, key: str) -> Model:
    """Puts A and B in place of the table's `model`. The `period` that is returned is that of a step, if it is known."""
    source, sample_time = table.get("model"), table.get("sample_time")
    for name in ("A", "B"):
        if source is not None and table.get(name) is not None:
            raise InputError(f"{key}.{name}: model gives it already. Remove one of them.")
    file = _shared_file(table, context, key) if source is None else str(source) if is_file(source) else None
    with blaming(f"{key}.{'A' if source is None else 'model'}"):
        if file is not None:
            model = context.once(_from_file, file, context)
        else:
            model = Model() if source is None else _from_object(source, context)
    if model.period == 0 and sample_time is None:
        raise InputError(f"{key}.sample_time: the model is continuous. Give the time between steps.")
    if model.period and model.outer_period and sample_time is not None:
        raise InputError(
            f"{key}.sample_time: {file} has a {model.outer_period} outside it, so it may be discrete already. "
            f"If it is, remove this key. If it is continuous, save {model.outer_period} = 0 in the struct."
        )
    step = _step(sample_time)
    if model.period and model.period > 0:
        if step and not is_same_time(model.period, step):
            raise InputError(
                f"{key}.sample_time: the model is discrete already, with dt = {model.period:g}. Remove this key."
            )
        step = model.period
    if source is None:
        if model.E is not None or (model.period and sample_time is not None):
            what = "an E" if model.E is not None else "a sample time, by which A and B are discrete already"
            raise InputError(
                f'{key}.A: {file} also holds {what}. Write model = "{file}" in place of A and B to use it, '
                "or save them without it."
            )
        return model._replace(period=step)
    for name in model.others:
        if table.get(name) is None and (name not in ("A1", "B1") or key.startswith("known")):
            raise InputError(
                f'{key}.{name}: {file} holds one, but model gives only the dynamics. Write {name} = "{file}" '
                f"to use it, or give another {name}."
            )
    A, B = model.A, model.B
    if model.E is not None:
        for name in ("A1", "B1", "random"):
            if table.get(name) is not None:
                raise InputError(
                    f"{key}.{name}: the model has an E, which may or may not apply to the coupling. "
                    "Divide all four matrices by E as you mean it, and give them as A, B, A1 and B1."
                )
        with blaming(f"{key}.model", file):
            A, B = context.once_by(file, _explicit, model, context) if file else _explicit(model, context)
    table |= {"model": None, "A": A, "B": B, "sample_time": None if model.period else sample_time}
    return model._replace(period=step)


def is_same_time(one: float, other: float) -> bool:
    return math.isclose(one, other, rel_tol=1e-7)  # a file may hold it in single precision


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
