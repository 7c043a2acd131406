"""Reading an FMU, and holding a study's names against its description. None of its code is run here."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

import fmpy
import numpy as np
from fmpy.simulation import settable_in_instantiated

from coseed.errors import InputError
from coseed.lq.simulator_spec import FmuSpec
from coseed.numerics.arrays import Floats
from coseed.plant.lq.external.fmu import size_of, variables_of

_KEY = "simulator.fmu"
_REAL = ("Real", "Float64", "Float32")
_WHOLE = ("Integer", "Int32", "UInt32", "Int64", "UInt64")
_MOST_LISTED = 8


class FmuFile(NamedTuple):
    """The bytes of a co-simulation FMU, and its variables by name."""

    name: str
    archive: bytes
    variables: Mapping[str, Any]
    platforms: Sequence[str]

    def variable(self, key: str, name: str, what: str, fitting: Sequence[str]) -> Any:
        """The variable of this name, which must be one of those that are `fitting`."""
        if name in fitting:
            return self.variables[name]
        lowered = {each.lower(): each for each in fitting}
        near = [each for each in fitting if name.lower() in each.lower().split(".")]
        near += [lowered[each] for each in get_close_matches(name.lower(), lowered, _MOST_LISTED, 0.5)]
        listed = ", ".join(list(dict.fromkeys(near or fitting))[:_MOST_LISTED]) or "none"
        cause = f"{name!r} is no {what} of {self.name}" if name in self.variables else f"{self.name} has no {name!r}"
        raise InputError(f"{key}: {cause}. Its {'nearest ' * bool(near)}{what}s include: {listed}.")


def read_fmu(file: Path) -> FmuFile:
    try:
        archive = file.read_bytes()
        description = fmpy.read_model_description(BytesIO(archive), validate=False)
    except OSError as error:
        raise InputError(f"{_KEY}.file: {file}: {error.strerror}. Give its path from the study file.") from None
    except Exception as error:  # of the archive, of XML, or FMPy's own
        raise InputError(f"{_KEY}.file: {file} is not an FMU ({error}). Export it again.") from None
    if description.fmiVersion.startswith("1") or description.coSimulation is None:
        cause = "is of FMI 1" if description.coSimulation else "has no solver of its own"
        raise InputError(f"{_KEY}.file: {file.name} {cause}. Export it for co-simulation, with FMI 2 or 3.")
    return FmuFile(file.name, archive, variables_of(description), fmpy.supported_platforms(BytesIO(archive)))


def check_platform(fmu: FmuFile) -> None:
    if fmpy.platform not in fmu.platforms:
        others = ", ".join(fmu.platforms) or "a description"
        raise InputError(
            f"{_KEY}.file: {fmu.name} has no binary for {fmpy.platform}, only {others}. "
            "Export it for this platform or, if it has c-code, run `fmpy compile` on it."
        )


def check_start_values(fmu: FmuFile, values: Mapping[str, object], seed: str | None) -> None:
    settable = [name for name, each in fmu.variables.items() if settable_in_instantiated(each)]
    if seed is not None:
        whole = [name for name in settable if fmu.variables[name].type in _WHOLE]
        fmu.variable(f"{_KEY}.seed", seed, "integer parameter", whole)
    for name, value in values.items():
        variable = fmu.variable(key := f"simulator.options.{name}", name, "settable variable", settable)
        if name == seed:
            raise InputError(f"{key}: each replica sets it, since it is fmu.seed. Remove one of the two.")
        entries = np.asarray(value)
        kinds = "fiu" if variable.type in _REAL else {"Boolean": "b", "String": "U"}.get(variable.type, "iu")
        if entries.dtype.kind not in kinds or entries.shape != tuple(variable.shape or ()):
            shape = f" and the shape {tuple(variable.shape)}" if variable.shape else ""
            raise InputError(f"{key}: {value!r} does not fit. The variable has the type {variable.type}{shape}.")


def _chosen(fmu: FmuFile, key: str, names: Sequence[str], size: int) -> list[Any]:
    real = [name for name, each in fmu.variables.items() if each.type in _REAL]
    inputs = [name for name in real if fmu.variables[name].causality == "input"]
    what, fitting = ("real input", inputs) if key != "states" else ("real variable", real)
    chosen = [fmu.variable(f"{_KEY}.{key}", name, what, fitting) for name in names]
    if len({each.valueReference for each in chosen}) < len(chosen):
        raise InputError(f"{_KEY}.{key}: it names one variable twice. Name each once.")
    if (count := sum(map(size_of, chosen))) != size:
        raise InputError(f"{_KEY}.{key}: they come to {count}, but the study has {size}. Name those of all systems.")
    return chosen


def _bound(variable: Any, side: str, default: float) -> list[float]:
    given = getattr(variable, side) or getattr(variable.declaredType, side, None)
    return [float(given or default)] * size_of(variable)


def input_bounds(fmu: FmuFile, table: FmuSpec, states: int, inputs: int, disturbances: int) -> Floats:
    """A row of the inputs' lows and one of their highs, once the table's names have been checked."""
    _chosen(fmu, "states", table.states, states)
    chosen = _chosen(fmu, "inputs", table.inputs, inputs)
    for each in _chosen(fmu, "disturbances", table.disturbances, disturbances):
        if each in chosen:
            raise InputError(f"{_KEY}.disturbances: {each.name!r} is among fmu.inputs too. Name each once.")
    sides = {"min": -np.inf, "max": np.inf}
    return np.array([[entry for each in chosen for entry in _bound(each, *side)] for side in sides.items()])
