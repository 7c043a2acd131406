"""A co-simulation FMU of FMI 2 or 3 as a simulator, through FMPy."""

import shutil
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from ctypes import byref
from io import BytesIO
from itertools import count, groupby
from math import prod
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import fmpy
import numpy as np
from fmpy import fmi2, fmi3
from fmpy.fmi1 import FMICallException
from fmpy.logging import addLoggerProxy
from fmpy.simulation import apply_start_values, settable_in_instantiated

from coseed.numerics.arrays import Floats
from coseed.plant.lq.external.instances import SimulatorError
from coseed.runtime.system.scratch import ScratchFolder

_WARNING = 1  # FMI's status
_errors: list[str] = []  # that FMUs have logged since the last failure


def _log(*arguments: Any) -> None:
    """FMPy's own logger writes to the standard output, which belongs to `--json`."""
    status, _, message = arguments[-3:]
    if status > _WARNING:
        _errors[:] = *_errors[-2:], message.decode(errors="replace").strip()
    elif status == _WARNING:
        print(f"FMU: {message.decode(errors='replace')}", file=sys.stderr)


_LOGGER = fmi2.fmi2CallbackLoggerTYPE(_log)
_CALLBACKS = fmi2.fmi2CallbackFunctions.from_buffer_copy(fmi2.defaultCallbacks)
_CALLBACKS.logger = _LOGGER
addLoggerProxy(byref(_CALLBACKS))  # which fills in the arguments of a message's format


def _failure(error: FMICallException) -> SimulatorError:
    logged, _errors[:] = " ".join(_errors), []
    return SimulatorError(f"{error} The FMU says: {logged}" if logged else str(error))


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except FMICallException as error:
        raise _failure(error) from None


def variables_of(description: Any) -> dict[str, Any]:
    """An FMU's variables, by their names and their aliases."""
    return {name.name: each for each in description.modelVariables for name in (each, *each.aliases)}


def size_of(variable: Any) -> int:
    return int(prod(variable.shape or ()))


class _Unpacked:
    """An FMU's files and its library, which its instances in this process share."""

    def __init__(self, archive: bytes) -> None:
        self._folder, self._copies = ScratchFolder(), count()
        fmpy.extract(BytesIO(archive), self._folder.path)
        self.description = fmpy.read_model_description(self._folder.path, validate=False)
        self.variables, self.is_fmi2 = variables_of(self.description), self.description.fmiVersion.startswith("2")
        self._name = self.description.coSimulation.modelIdentifier
        self._library = self._loaded(self._name)

    def _loaded(self, name: str) -> Any:
        kind = fmi2.FMU2Slave if self.is_fmi2 else fmi3.FMU3Slave
        folder, guid = self._folder.path, self.description.guid
        return kind(guid=guid, modelIdentifier=name, unzipDirectory=folder, instanceName=self._name)

    def instance(self) -> Any:
        if self.description.coSimulation.canBeInstantiatedOnlyOncePerProcess:  # a copy has globals of its own
            name = f"{self._name}-{next(self._copies)}"
            for library in Path(self._folder.path).glob(f"binaries/*/{self._name}{fmpy.sharedLibraryExtension}"):
                shutil.copy(library, library.with_stem(name))
            fmu = self._loaded(name)
        else:
            fmu = copy(self._library)  # looking up its functions again would take milliseconds
        fmu.instantiate(**({"callbacks": _CALLBACKS} if self.is_fmi2 else {"logMessage": _log}))
        return fmu


_unpacked: WeakValueDictionary[bytes, _Unpacked] = WeakValueDictionary()


class FmuSimulator:
    """An instance of the FMU whose file is `archive`. The variable that `seed` names is set from the generator.

    `inputs` names the variables for the input, and then those for any disturbances.
    """

    def __init__(
        self,
        archive: bytes,
        states: Sequence[str],
        inputs: Sequence[str],
        period: float,
        start_values: Mapping[str, object],
        seed: str | None,
    ) -> None:
        self._files = _unpacked.get(archive) or _unpacked.setdefault(archive, _Unpacked(archive))
        self._fmu, self._period, self._steps = self._files.instance(), period, 0
        self._start_values, self._seed = start_values, seed
        self._getters, self._setters = self._calls("get", states), self._calls("set", inputs)
        experiment = self._files.description.defaultExperiment
        self._start, self._tolerance = float(getattr(experiment, "startTime", 0) or 0), None
        if tolerance := getattr(experiment, "tolerance", None):
            self._tolerance = float(tolerance)

    def _calls(self, verb: str, names: Sequence[str]) -> list[tuple[Callable[..., Any], list[int], int]]:
        """For each run of variables of one type: FMPy's method, their references, and the number of their entries."""
        runs = groupby((self._files.variables[name] for name in names), lambda variable: variable.type)
        return [
            (getattr(self._fmu, verb + kind), [each.valueReference for each in run], sum(map(size_of, run)))
            for kind, run in ((kind, list(run)) for kind, run in runs)
        ]

    def _read(self) -> list[float]:
        x: list[float] = []
        for get, references, size in self._getters:
            x += get(references) if size == len(references) else get(references, size)
        return x

    def reset(self, rng: np.random.Generator) -> list[float]:
        fmu, files, values = self._fmu, self._files, dict(self._start_values)
        if self._seed is not None:
            values[self._seed] = int(rng.integers(1, 2**31))
        values = {files.variables[name].name: value for name, value in values.items()}
        with _explained():
            if files.is_fmi2:
                fmu.setupExperiment(self._tolerance, self._start)
            apply_start_values(fmu, files.description, values, settable_in_instantiated)
            fmu.enterInitializationMode(*(() if files.is_fmi2 else (self._tolerance, self._start)))
            fmu.exitInitializationMode()
            return self._read()

    def step(self, u: Floats, disturbance: Floats | None = None) -> list[float]:
        values = u.tolist() if disturbance is None else u.tolist() + disturbance.tolist()
        try:  # `_explained` would take as long as a small model's step
            for put, references, size in self._setters:
                put(references, values[:size])
                del values[:size]
            outcome = self._fmu.doStep(self._start + self._steps * self._period, self._period)
            if outcome and outcome[1]:
                raise SimulatorError("the FMU has ended the simulation. Mend the cause, or shorten the horizon.")
            self._steps += 1
            return self._read()
        except FMICallException as error:
            raise _failure(error) from None

    def state(self) -> tuple[int, bytes] | None:
        abilities, fmu = self._files.description.coSimulation, self._fmu
        if not (abilities.canGetAndSetFMUstate and abilities.canSerializeFMUstate):
            return None
        with _explained():
            serialized = fmu.serializeFMUState(held := fmu.getFMUState())
            fmu.freeFMUState(held)
        return self._steps, serialized

    def restore(self, state: tuple[int, bytes]) -> None:
        self._steps, serialized = state
        with _explained():
            self._fmu.setFMUState(held := self._fmu.deserializeFMUState(serialized))
            self._fmu.freeFMUState(held)

    def close(self) -> None:
        """The library stays loaded, as many crash when they are unloaded."""
        (self._fmu.fmi2FreeInstance if self._files.is_fmi2 else self._fmu.fmi3FreeInstance)(self._fmu.component)
        del self._files
