"""From [simulator] to a class and its options, checked against the study and tried for one step."""

from collections.abc import Mapping
from dataclasses import replace
from importlib.util import find_spec
from inspect import signature
from typing import Any, NamedTuple

import numpy as np

from coseed.config.context import Context
from coseed.config.errors import suggestion
from coseed.errors import FAILURES, InputError, users_failure
from coseed.family import UsersAgent
from coseed.formatting import counted
from coseed.lq.build_plant.shapes import Sizes
from coseed.lq.build_plant.systems import System
from coseed.lq.models import is_same_time
from coseed.lq.options import arguments
from coseed.lq.simulator_spec import SimulatorSpec
from coseed.lq.spec import LinearSpec
from coseed.numerics.arrays import Floats
from coseed.numerics.keys import derive_keys
from coseed.plant.lq.external.instances import Blueprint, Instances, SimulatorError
from coseed.plant.lq.signals import Signals
from coseed.runtime.user_code.shipping import copied
from coseed.user_code.classes import check_options, find_class, find_module, find_object
from coseed.user_code.held import adapted, found

_TRIED = 4  # replicas, whose second states must all differ
_PACKAGES = {"control": "control", "gymnasium": "gymnasium", "fmu": "fmpy"}
_ADVICE = {
    "python": "Keep state on self, all of it in state() if there is one, and draw from the rng that reset is given.",
    "control": "Let its function depend on its arguments alone. For noise, write a class and draw from reset's rng.",
    "gymnasium": "Keep state on self, call super().reset(seed=seed), and draw from self.np_random.",
    "fmu": "Name the parameter that seeds it as fmu.seed. If it has globals, let its description say "
    "canBeInstantiatedOnlyOncePerProcess, and if it saves only part of its state, not canSerializeFMUstate.",
}


class _Frame(NamedTuple):
    """What the rest of a study says of its simulator."""

    sizes: Sizes
    disturbances: int
    x0: Floats
    sample_time: float | None
    runs_here: bool


class Simulation(NamedTuple):
    """An arm's simulator, and the time of its step if it has one.

    `bounds` has a row of the lows and a row of the highs that the simulator itself sets on the inputs.
    """

    key: str
    code: UsersAgent
    blueprint: Blueprint
    period: float | None
    bounds: Floats | None

    def narrowed(self, limits: Floats) -> Floats:
        """The study's limits within the bounds. The simulator would clip too, but the agents would not know."""
        if self.bounds is None:
            return limits
        low, high = np.maximum(limits[0], self.bounds[0]), np.minimum(limits[1], self.bounds[1])
        for index in np.flatnonzero(low >= high):
            raise InputError(
                f"{self.key}: its input {index + 1} runs from {self.bounds[0, index]:g} to {self.bounds[1, index]:g}, "
                f"and input_limits allow {limits[0, index]:g} to {limits[1, index]:g}. Make them overlap."
            )
        return np.array([low, high])

    def try_out(self, seed: int, limits: Floats, signals: Signals) -> None:
        """Refuse Python code that fails in its first step. A copy takes that, so that the run's code is untouched."""
        if self.code.files:  # an FMU's description has been checked, and its binary may be for the cluster alone
            return
        try:
            instances = Instances(copied(self.blueprint), range(1), derive_keys(seed, range(1), "noise"))
            instances.step(np.clip(0.0, *limits[:, None]), signals.schedule.values[:1], 1)
            instances.state([0])
            instances.close()
        except SimulatorError as error:
            raise InputError(f"{self.key}: {error}") from error.__cause__

    def check_randomness(self, spec: LinearSpec, noise: Floats, limits: Floats, signals: Signals) -> None:
        """Refuse to take a seed from a second state that is the same in all replicas. `noise` is system 1's."""
        remedy = 'Give it some, or use seeds.mode = "common".'
        if self.code.files:
            if spec.simulator and spec.simulator.fmu and spec.simulator.fmu.seed is None:
                raise InputError(f"seeds.mode: an FMU without fmu.seed has no randomness to take a seed from. {remedy}")
            return
        replicas = range(_TRIED)
        try:
            instances = Instances(copied(self.blueprint), replicas, derive_keys(spec.seed, replicas, "noise"))
            u, v = (
                np.repeat(row, _TRIED, axis=0) for row in (np.clip(0.0, *limits[:, None]), signals.schedule.values[:1])
            )
            states = np.array(instances.step(u, v, 1))[:, np.flatnonzero(noise.diagonal())]
            instances.close()
        except SimulatorError as error:
            raise InputError(f"{self.key}: {error}") from error.__cause__
        if (distinct := len(np.unique(states, axis=0))) < _TRIED:
            raise InputError(
                f"seeds.mode: the simulator's second state took {counted(distinct, 'value')} in {_TRIED} replicas, "
                f"which is too little randomness to take a seed from. {remedy}"
            )


class _Adapted(NamedTuple):
    kind: type
    options: Mapping[str, Any]
    period: float | None = None
    bounds: Floats | None = None
    files: tuple[str, ...] = ()


def _period(key: str, step: float | None, own: float | None, sample_time: float | None) -> float | None:
    """The time between two steps, on which all that give one must agree."""
    sources = {"it is": step, "the system's dt is": own, "the study's sample time is": sample_time}
    given = [(source, time) for source, time in sources.items() if time]
    for source, time in given[1:]:
        if not is_same_time(time, given[0][1]):
            raise InputError(f"{key}.step: {given[0][0]} {given[0][1]:g}, but {source} {time:g}. Make them agree.")
    return given[0][1] if given else None


def _python(table: SimulatorSpec, frame: _Frame, context: Context) -> _Adapted:
    assert table.python is not None
    kind = find_class(table.python, context.folder, "simulator.python")
    if hasattr(kind, "np_random") and hasattr(kind, "unwrapped"):
        raise InputError(f"simulator.python: {kind.__name__} is a Gymnasium environment. Give it as gymnasium.")
    for method in ("reset(self, rng)", "step(self, u)"):
        if not callable(getattr(kind, method.partition("(")[0], None)):
            raise InputError(f"simulator.python: {kind.__name__} lacks {method}, which returns the state. Add it.")
    if frame.disturbances:
        try:
            signature(kind.step).bind("self", "u", "disturbance")  # type: ignore[attr-defined]
        except TypeError:
            raise InputError(
                f"simulator.python: the study has a disturbance, but {kind.__name__}.step does not take it. "
                "Write step(self, u, disturbance)."
            ) from None
    check_options(kind, table.options, "simulator", kind.__name__)
    return _Adapted(kind, arguments(table.options))


def _control(table: SimulatorSpec, frame: _Frame, context: Context) -> _Adapted:
    from coseed.plant.lq.external.control_system import ControlSimulator

    assert table.control is not None
    key, reference, sizes = "simulator.control", table.control.system, frame.sizes
    system = found(reference, context.folder, f"{key}.system", "state-space system", lambda it: hasattr(it, "updfcn"))
    counts = ("states", system.nstates, sizes.states, 0), ("inputs", system.ninputs, sizes.inputs, frame.disturbances)
    for what, own, size, more in counts:
        if own not in (None, size + more):
            then = f", and then {counted(more, 'disturbance')}" * bool(more)
            raise InputError(f"{key}.system: it has {own} {what}, but the study has {size}{then}. Make them agree.")
    if system.dt is None:
        raise InputError(f"{key}.system: its dt is None, so it may be continuous or discrete. Set dt = 0 or dt = True.")
    period = _period(key, table.control.step, None if system.dt is True else system.dt, frame.sample_time)
    if period is None and not system.dt:
        raise InputError(f"{key}.step: the system is continuous. Give the time between steps.")
    params = sorted({name for part in (system, *getattr(system, "syslist", ())) for name in part.params})
    for name in table.options:
        if name not in params:
            hint = suggestion(name, params) if params else "Give it a default in the system's params."
            raise InputError(f"simulator.options.{name}: the system has no such parameter. {hint}")
    name = reference.rpartition(":")[2] if isinstance(reference, str) else reference.__name__.rpartition(".")[2]
    options = {"x0": frame.x0, "period": period or 1.0, "params": arguments(table.options)}
    return _Adapted(adapted(ControlSimulator, name, system=system), options, period)


def _environment(reference: str | type, context: Context) -> Any:
    """Its `EnvSpec`, with the class in it, since the plant's process knows nothing of what was registered here."""
    from gymnasium import error, registry, spec
    from gymnasium.envs.registration import EnvSpec

    key = "simulator.gymnasium"
    module, _, name = reference.rpartition(":") if isinstance(reference, str) else ("", "", "")
    if module:
        find_module(module, context.folder, key)  # which may register it
    if isinstance(reference, type) or (module and name not in registry and "-" not in name):
        kind: Any = find_class(reference, context.folder, key)
        return EnvSpec("environment", kind)
    try:
        registered = spec(name)
    except error.Error as cause:
        raise InputError(f"{key}: {cause}") from None
    if isinstance(entry := registered.entry_point, str):
        return replace(registered, entry_point=find_object(entry, context.folder, key, "class", callable))
    return registered


def _gymnasium(table: SimulatorSpec, frame: _Frame, context: Context) -> _Adapted:
    from gymnasium.spaces import Box

    from coseed.plant.lq.external.gymnasium_env import GymnasiumSimulator

    assert table.gymnasium is not None
    spec, options, key = _environment(table.gymnasium, context), arguments(table.options), "simulator.gymnasium"
    if frame.disturbances:
        raise InputError(
            f"{key}: an environment takes only an action, so it cannot be given the study's disturbance. "
            "Remove that, or wrap the environment in a class with step(self, u, disturbance)."
        )
    name = getattr(table.gymnasium, "__name__", str(table.gymnasium).rpartition(":")[2])
    if isinstance(spec.entry_point, type):
        check_options(spec.entry_point, spec.kwargs | options, "simulator", name)
    to_state = table.to_state and found(table.to_state, context.folder, "simulator.to_state", "function", callable)
    kind = adapted(GymnasiumSimulator, name, spec=spec, to_state=to_state)
    try:
        env = copied(kind)(**copied(options)).env
        env.close()
    except FAILURES as error:
        raise InputError(f"{key}: {name} cannot be made ({type(error).__name__}: {users_failure()}).") from error
    actions, seen, sizes = env.action_space, env.observation_space, frame.sizes
    if not isinstance(actions, Box) or actions.low.dtype.kind != "f":
        raise InputError(f"{key}: the actions of {name} are {actions}. A linear controller needs a Box of floats.")
    if actions.low.size != sizes.inputs:
        raise InputError(f"{key}: {name} has {actions.low.size} inputs, and the study {sizes.inputs}. Make them agree.")
    if not to_state and not (isinstance(seen, Box) and seen.low.size == sizes.states):
        raise InputError(
            f"{key}: the observations of {name} are {seen}, but the study's state has shape ({sizes.states},). "
            "Give a function from observation to state as to_state."
        )
    return _Adapted(kind, options, None, np.array([actions.low.ravel(), actions.high.ravel()], float))


def _fmu(table: SimulatorSpec, frame: _Frame, context: Context) -> _Adapted:
    from coseed.lq.build_plant.fmu_files import check_platform, check_start_values, input_bounds, read_fmu
    from coseed.plant.lq.external.fmu import FmuSimulator

    keys = table.fmu
    assert keys is not None
    fmu, values = context.once(read_fmu, file := context.folder / keys.file), arguments(table.options)
    bounds = input_bounds(fmu, keys, frame.sizes.states, frame.sizes.inputs, frame.disturbances)
    check_start_values(fmu, values, keys.seed)
    if frame.runs_here:
        check_platform(fmu)
    if (period := _period("simulator.fmu", keys.step, None, frame.sample_time)) is None:
        raise InputError("simulator.fmu.step: this key is required. Give the time between steps.")
    arrays = {name: np.asarray(value) for name, value in values.items()}
    values = {name: array.ravel().tolist() if array.ndim else array.item() for name, array in arrays.items()}
    names = {"states": keys.states, "inputs": keys.inputs + keys.disturbances, "seed": keys.seed}
    options = {"archive": fmu.archive, "period": period, "start_values": values, **names}
    return _Adapted(adapted(FmuSimulator, fmu.name), options, period, bounds, (str(file),))


def simulation_of(spec: LinearSpec, system: System, signals: Signals, context: Context) -> Simulation:
    table = spec.simulator
    assert table is not None
    key, package = f"simulator.{table.kind}", _PACKAGES.get(table.kind)
    if package and not find_spec(package):
        raise InputError(f"{key}: {package} is not installed. Run: pip install {package}")
    if table.control is None and system.x0.any():
        raise InputError(f"{key}: it gives the first state itself. Remove x0, or make it one of its options.")
    sample_time = next(filter(None, (each.sample_time for each in (getattr(spec, spec.plant_key), *spec.known))), None)
    disturbances = signals.disturbances
    frame = _Frame(
        system.plant_spec.sizes, len(disturbances.signals), system.x0, sample_time, spec.runtime.address is None
    )
    adapt = {"python": _python, "control": _control, "gymnasium": _gymnasium, "fmu": _fmu}[table.kind]
    kind, options, period, bounds, files = adapt(table, frame, context)
    code = UsersAgent(kind, table.model_dump(), _ADVICE[table.kind], files=files)
    return Simulation(key, code, Blueprint(kind, options, frame.sizes.states, disturbances), period, bounds)
