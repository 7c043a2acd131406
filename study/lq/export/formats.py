"""A controller as a system of python-control, and as a file for MATLAB or NumPy."""

import os
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from coseed.analysis.results import ArmResult
from coseed.errors import InputError
from coseed.lq.export.controller import Controller
from coseed.numerics.arrays import Floats
from coseed.storage.files import Arrays, atomic, write_arrays

if TYPE_CHECKING:
    from control import InputOutputSystem

_UNSPECIFIED = -1.0  # MATLAB's period of a discrete model that has none
_LEARNED = ("model", "model_std", "model_cov", "offset", "disturbance_gain")


def _labels(names: list[str]) -> list[str]:
    """python-control allows no dot in a name, and would merge two inputs that have the same."""
    labels: dict[str, None] = {}
    for name in names:
        label = name.replace(".", "_")
        while label in labels:
            label += "_"
        labels[label] = None
    return list(labels)


def as_system(controller: Controller, limited: bool) -> "InputOutputSystem":
    if not find_spec("control"):
        raise InputError("python-control is not installed. Run: pip install control")
    import control

    names = {"states": controller.states, "inputs": _labels(controller.inputs), "outputs": _labels(controller.outputs)}
    dt = controller.seconds or True
    if not limited:
        return control.ss(controller.A, controller.B, controller.C, controller.D, dt, **names)

    from coseed.lq.export.limited import limited_step

    def part(index: int) -> Callable[..., Floats]:
        return lambda time, s, y, parameters: limited_step(controller, s, y)[index]

    return control.nlsys(part(0), part(1), dt=dt, **names)


def variables(controller: Controller, arm: ArmResult, replica: int) -> Arrays:
    """What a file holds. The names are those of a model's properties in MATLAB, where it has them."""
    names = {"StateName": controller.states, "InputName": controller.inputs, "OutputName": controller.outputs}
    arrays = {
        **{name: getattr(controller, name) for name in ("A", "B", "C", "D", "s0", "v0")},
        "Ts": np.array(controller.seconds or _UNSPECIFIED),
        "limits": controller.bounds,
        **{key: np.array(texts, str) for key, texts in names.items()},
        **{name: arm[name][replica] for name in _LEARNED if name in arm},
    }
    if leading := controller.leading:
        arrays |= {name: getattr(leading, name) for name in ("Cu1", "Du1", "Be", "De")} | {"u1_limits": leading.bounds}
    if shift := controller.shift:
        arrays |= {name: getattr(shift, name) for name in ("Dss", "Bh", "Dh", "Dh1")}
    return arrays


def save(arrays: Arrays, path: str | os.PathLike[str], overwrite: bool) -> Path:
    file = Path(path)
    if file.suffix.lower() not in (".mat", ".npz"):
        raise InputError(f"{path}: the name must end in .mat, for MATLAB, or in .npz, for NumPy.")
    if os.path.lexists(file) and not overwrite:
        raise InputError(f"{path}: the file exists. Name another, or pass --overwrite.")
    try:
        with atomic(file) as stream:
            if file.suffix.lower() == ".npz":
                write_arrays(stream, arrays)
            else:
                from scipy.io import savemat

                cells = {name: array.astype(object) for name, array in arrays.items() if array.dtype.kind == "U"}
                savemat(stream, arrays | cells, oned_as="column")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Name a file that you can write.") from None
    return file
