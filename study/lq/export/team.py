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


def team_gain(arm: ArmResult, replica: int) -> Floats:
    """From (x1, s) to (u1, c)."""
    return np.vstack([arm["gain"][replica], arm["correction_gain"][replica]])


def poles(arm: ArmResult, replica: int, theta: Floats) -> np.ndarray[tuple[int], np.dtype[np.complex128]]:
    """Those of x1 and s, if system 1's [A B] is `theta`. The whole loop also has the known systems' own."""
    gain, (d, p) = team_gain(arm, replica), theta.shape
    whole = np.vstack([np.eye(gain.shape[1]), gain])
    loop = np.vstack([theta @ np.vstack([whole[:d], gain[: p - d]]), arm["estimate_dynamics"] @ whole])
    return np.linalg.eigvals(loop).astype(complex)
