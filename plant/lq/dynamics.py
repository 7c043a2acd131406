"""What moves the state of a batch of replicas: the actuators, and the true system of equations (1) and (2).

It knows nothing of agents or of costs.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from coseed.numerics.arrays import Floats, Ints, Words
from coseed.numerics.draws import fill_uniforms, mix, to_normals
from coseed.numerics.jit import bind, inline_kernel, kernel, pinned, short_loops
from coseed.numerics.linalg import assign, dot
from coseed.numerics.schedule import Schedule, interpolate
from coseed.numerics.simd import WIDTH
from coseed.numerics.sparse import Rows, row_times
from coseed.runtime.state import Saved


class Conditions(NamedTuple):
    """How a plant is run, whatever moves it."""

    x0: Floats
    runaway: Floats  # the size of each state and input beyond which a replica has diverged
    input_limits: Floats  # no row, or the lows and highs, then those from which an input counts as being at them
    signals: Schedule


class TrueSystem(NamedTuple):
    """x' = Ax + Bu + Gv + w, where v are the signals."""

    theta: Schedule  # system 1's [A B] and its G for the learned signals: one for all replicas, or one for each
    known: Rows  # the whole system's [A B G], with zeros where `theta` acts
    noise_factor: Rows  # the Cholesky factor of w's covariance


class History(NamedTuple):
    """Each replica's last few steps, in the slots that `advance` was given."""

    xu: Floats
    noise: Floats  # of the known systems


class _Replicas(NamedTuple):
    xu: Floats
    next_x: Floats
    hashes: Words
    diverged_at: Ints
    peaks: Floats
    saturated: Ints


@inline_kernel
def _clip(u: Floats, limits: Floats, saturated: Ints) -> None:
    """`saturated` counts the steps at a limit for any input, and then for each of the first inputs."""
    found = False
    for i in range(len(u)):
        if u[i] <= limits[2, i] or u[i] >= limits[3, i]:
            u[i], found = min(max(u[i], limits[0, i]), limits[1, i]), True
            if i + 1 < len(saturated):
                saturated[i + 1] += 1
    saturated[0] += found


@inline_kernel
def _actuate(replicas: _Replicas, conditions: Conditions, history: History, slot: int) -> None:
    short_loops()
    n, width = len(conditions.x0), len(conditions.runaway)
    for r in range(len(replicas.xu)):
        xu = replicas.xu[r]
        if len(conditions.input_limits) and not replicas.diverged_at[r]:
            _clip(xu[n:width], conditions.input_limits, replicas.saturated[r])
        assign(history.xu[r, slot], 1.0, xu)


@inline_kernel
def _settle(replicas: _Replicas, conditions: Conditions, step: int) -> bool:
    short_loops()
    n, width, signals = len(conditions.x0), len(conditions.runaway), conditions.signals
    diverged = False
    if len(signals.steps) > 1:
        interpolate(replicas.xu[0][width:], signals.steps, signals.values, step + 1)
        for r in range(1, len(replicas.xu)):
            assign(replicas.xu[r][width:], 1.0, replicas.xu[0][width:])
    for r in range(len(replicas.xu)):
        if replicas.diverged_at[r]:
            continue
        xu, peaks, bounded = replicas.xu[r], replicas.peaks[r], True
        running = replicas.hashes[r]
        for i in range(width):
            if abs(xu[i]) > peaks[i]:
                peaks[i] = abs(xu[i])
            xu[i] = value = replicas.next_x[r, i] if i < n else xu[i]
            bounded &= abs(value) <= conditions.runaway[i]
            running = mix(running, np.float64(value).view(np.uint64))
        if bounded:
            replicas.hashes[r] = running
        else:
            for i in range(n):
                xu[i] = 0.0
            replicas.diverged_at[r] = step
            diverged = True
    return diverged


class Dynamics(Saved):
    """Write the input into `u`, and call `advance(step, slot)`. It returns whether a replica has just diverged.

    A subclass's `advance` calls `actuate`, which clips `u`, then fills `next_x`, and calls `settle`.
    A row of `xu` is (x, u, v). `hashes` depend on every state and input so far, and `peaks` are their largest sizes.
    `diverged_at` is 0 for a replica that still runs. System 1 has d states and m inputs, and `theta` is its
    [A B] in the last step, if it has one.
    """

    state_version = 3
    saved: ClassVar = {name: name for name in ("xu", "hashes", "diverged_at", "peaks", "saturated")}
    advance: Callable[[int, int], bool]

    def __init__(self, conditions: Conditions, replicas: int, d: int, m: int) -> None:
        n, width, signals = len(conditions.x0), len(conditions.runaway), conditions.signals.values[0]
        self.d, self.m, self._clips = d, m, len(conditions.input_limits) > 0
        self.signals = conditions.signals
        self.theta = np.full((1, d, d + m), np.nan)
        self.xu = xu = np.zeros((replicas, width + len(signals)))
        self.x, self.u, self.v = np.split(xu, [n, width], axis=1)
        self.x[...], self.v[...], self.next_x = conditions.x0, signals, np.zeros((replicas, n))
        self.hashes, self.diverged_at = np.zeros(replicas, np.uint64), np.zeros(replicas, np.int64)
        self.peaks, self.saturated = np.zeros((replicas, width)), np.zeros((replicas, 1 + m), np.int64)
        self.history = History(np.zeros((replicas, WIDTH, xu.shape[1])), np.zeros((replicas, WIDTH, n - d)))
        arrays = _Replicas(xu, self.next_x, self.hashes, self.diverged_at, self.peaks, self.saturated)
        self._pinned = pinned(arrays), pinned(conditions), pinned(self.history)

    def halves(self) -> tuple[Callable[[int], None], Callable[[int], bool]]:
        """`actuate(slot)` and `settle(step)`, compiled now."""
        every, two = self._pinned, self._pinned[:2]
        return partial(bind(_actuate, *every, 0), *every), partial(bind(_settle, *two, 0), *two)

    def upgrade(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        """Before version 3 there were no limits, and nobody kept the peaks."""
        return super().upgrade(state, version) | ({"peaks": np.nan, "saturated": 0} if version < 3 else {})

    def result(self) -> dict[str, NDArray[np.generic]]:
        states, inputs = np.split(self.peaks, [self.x.shape[1]], axis=1)
        peaks = {
            "peak_state": states.max(axis=1),
            "peak_input": inputs.max(axis=1),
            "peak_x1": states[:, : self.d],
            "peak_u1": inputs[:, : self.m],
        }
        return {
            "hash": self.hashes,
            "diverged_at": self.diverged_at,
            **({"saturated": self.saturated[:, 0], "saturated_u1": self.saturated[:, 1:]} if self._clips else {}),
            **({} if np.isnan(self.peaks).any() else peaks),
        }


class _Linear(NamedTuple):
    system: TrueSystem  # with its schedule flattened
    theta: Floats  # at this step
    flat_theta: Floats
    noise_keys: Words
    normals: Floats  # one step's, of all replicas in a row


@kernel
def _advance(
    replicas: _Replicas, conditions: Conditions, history: History, linear: _Linear, step: int, slot: int
) -> bool:
    short_loops()
    system, n, width, d = linear.system, len(conditions.x0), len(conditions.runaway), linear.theta.shape[1]
    p = d + replicas.saturated.shape[1] - 1
    _actuate(replicas, conditions, history, slot)
    if len(system.theta.steps) > 1:
        interpolate(linear.flat_theta, system.theta.steps, system.theta.values, step)
    for r in range(len(replicas.xu)):
        fill_uniforms(linear.normals[r * n :][:n], linear.noise_keys[r], step, 0, 0)
    to_normals(linear.normals)
    for r in range(len(replicas.xu)):
        xu, next_x, theta = replicas.xu[r], replicas.next_x[r], linear.theta[min(r, len(linear.theta) - 1)]
        normals, noise = linear.normals[r * n :], history.noise[r, slot]
        for i in range(d):
            drift = dot(theta[i][:d], xu) + dot(theta[i][d:p], xu[n:])
            if theta.shape[1] > p:
                drift += dot(theta[i][p:], xu[width:])
            if system.known.starts[i + 1]:
                drift += row_times(system.known, i, xu)
            next_x[i] = drift + row_times(system.noise_factor, i, normals)
        for i in range(n - d):
            noise[i] = w = row_times(system.noise_factor, d + i, normals)
            next_x[d:][i] = row_times(system.known, d + i, xu) + w
    return _settle(replicas, conditions, step)


class LinearDynamics(Dynamics):
    """The dynamics of a `TrueSystem`, with a key for each replica's noise."""

    def __init__(self, system: TrueSystem, conditions: Conditions, m: int, noise_keys: Words) -> None:
        theta = system.theta.at(1)
        super().__init__(conditions, len(noise_keys), theta.shape[1], m)
        flat = system._replace(theta=system.theta.flattened())
        fixed = *self._pinned, pinned(_Linear(flat, theta, theta.reshape(-1), noise_keys, np.empty(self.x.size)))
        self.advance = partial(bind(_advance, *fixed, 0, 0), *fixed)
        self.theta, self._last = theta[:, :, : self.d + m], system.theta.values[-1, :, :, : self.d + m]

    def result(self) -> dict[str, NDArray[np.generic]]:
        return super().result() | {"theta": np.broadcast_to(self._last, (len(self.xu), *self._last.shape[1:]))}
