"""The control law that one replica's team ended with, without its probing."""

from numbers import Integral

import numpy as np

from coseed.analysis.results import ArmResult
from coseed.errors import InputError
from coseed.numerics.arrays import Floats


def check_choice(name: str, value: object, first: int, last: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not first <= int(value) <= last:
        raise InputError(f"{name}: there is no {name} {value!r}. Name one from {first} to {last}.")


def has_law(arm: ArmResult) -> bool:
    return "correction_gain" in arm


def is_told(arm: ArmResult) -> bool:
    """Whether some agent is told the plant. It keeps a posterior too, but never acts on it."""
    return arm.summary.has_mark("optimal") or arm.summary.has_mark("told")


def team_gain(arm: ArmResult, replica: int) -> Floats:
    """From (x1, s) to (u1, c)."""
    return np.vstack([arm["gain"][replica], arm["correction_gain"][replica]])


def steady_gain(arm: ArmResult, replica: int) -> Floats:
    """From the signals to (x1, u1, signals) in the steady state, where a constant set-point counts from its value."""
    played, model = arm["steady_gain"][replica], arm["steady_model"][replica]
    (p, own), first = played.shape, arm["first_signals"]
    target, counted = np.zeros((len(first), p)), np.eye(len(first))
    if len(first) > own:
        from coseed.plant.lq.optimal.targets import solve_target

        target[own:] = np.eye(p)[arm["constant_setpoints"]]  # which stands if the agent aimed without a model
        solve_target(target, model.copy(), arm["steady_weight"].copy())
    target[:own], counted[own:, 0] = played.T, -first[own:]
    return np.asarray(np.vstack([target.T, np.eye(len(first))]) @ counted)


def resting_gain(arm: ArmResult, replica: int) -> Floats:
    """`steady_gain`, but the entries of u1 that rest at a limit under the first signals stay there under all.

    Not so if that is all of them, since the law would then ignore its set-points.
    """
    free, model = steady_gain(arm, replica), arm["steady_model"][replica]
    if "limit_moves" not in arm or np.isnan(model).any():
        return free
    from coseed.plant.lq.optimal.steady_state import within

    (d, p), signals = model.shape, arm["first_signals"]
    xi, held, moves = within(free @ signals, model, arm["steady_weight"], arm["input_limits"][:, : p - d])
    if len(held) < p - d:
        beyond = np.outer(xi[d + held], np.eye(len(signals))[0]) - free[d + held]
        free[:p] += moves.T @ np.linalg.solve(moves[:, d + held], beyond)
    return free


def poles(arm: ArmResult, replica: int, theta: Floats) -> np.ndarray[tuple[int], np.dtype[np.complex128]]:
    """Those of x1 and s, if system 1's [A B] is `theta`. The whole loop also has the known systems' own."""
    gain, (d, p) = team_gain(arm, replica), theta.shape
    whole = np.vstack([np.eye(gain.shape[1]), gain])
    loop = np.vstack([theta @ np.vstack([whole[:d], gain[: p - d]]), arm["estimate_dynamics"] @ whole])
    return (np.linalg.eigvals(loop) if np.isfinite(loop).all() else np.full(len(loop), np.inf)).astype(complex)
