"""One agent's part of the team's last control law, as matrices with names."""

import warnings
from dataclasses import dataclass

import numpy as np

from coseed.analysis.results import ArmResult
from coseed.errors import InputError
from coseed.lq.export.team import check_choice, has_law, poles, team_gain
from coseed.lq.names import names_of
from coseed.numerics.arrays import Floats
from coseed.runtime.system.memory import require_memory


@dataclass(frozen=True)
class Controller:
    """s' = As + By and u = Cs + Dy, from `s0`. `seconds` is None if the study does not say how long a step lasts."""

    A: Floats
    B: Floats
    C: Floats
    D: Floats
    s0: Floats
    inputs: list[str]
    outputs: list[str]
    seconds: float | None

    @property
    def states(self) -> list[str]:
        return [f"s[{index}]" for index in range(len(self.A))]


def _check(arm: ArmResult, agent: int, replica: int) -> None:
    if "users_agents" in arm and 1 in arm["users_agents"]:
        raise InputError(
            f"arm {arm.name!r}: agent 1 is your own, so its control law is not known. "
            "The arrays gain and model hold its attributes of those names, if it has them."
        )
    if not has_law(arm):
        raise InputError(f"arm {arm.name!r}: an earlier coseed ran it, and kept no gains. Run the study again.")
    check_choice("agent", agent, 1, 1 if "estimate_map" in arm else len(arm["system_states"]))
    check_choice("replica", replica, 0, len(arm["gain"]) - 1)
    if agent in arm["users_agents"]:
        raise InputError(f"agent: agent {agent} is your own, so its control law is not known. Name another.")
    if step := arm["diverged_at"][replica]:
        sound = np.flatnonzero(arm["diverged_at"] == 0)
        remedy = f"Name another, such as {sound[0]}." if len(sound) else "So did all others of this arm."
        raise InputError(f"replica: replica {replica} diverged at step {step}, and left no controller. {remedy}")
    if (radius := abs(poles(arm, replica, arm["model"][replica])).max()) >= 1:
        warnings.warn(
            f"replica {replica}: its last gain does not stabilize its own last model (a pole has the modulus "
            f"{radius:.4g}). Learn for longer before you use it.",
            stacklevel=4,
        )


def _own_law(arm: ArmResult, system: int) -> tuple[Floats, Floats]:
    """A known system's input, as matrices on its own state and on c."""
    states, inputs = arm["system_states"][1:system], arm["system_inputs"][1:system]
    gain = arm["local_gains"][states[:-1] @ inputs[:-1] :][: states[-1] * inputs[-1]]
    return gain.reshape(inputs[-1], states[-1]), arm["corrections"][inputs[:-1].sum() :][: inputs[-1]]


def controller_of(arm: ArmResult, agent: int, replica: int) -> Controller:
    """Each quantity below is the matrix that gives it from (s, y)."""
    _check(arm, agent, replica)
    is_centralized, (m, planned_states) = "estimate_map" in arm, arm["gain"].shape[1:]
    systems = range(1, len(arm["system_states"]) + 1) if is_centralized else range(agent, agent + 1)
    known = [system for system in systems if system > 1]
    d, sizes = int(arm["system_states"][0]), arm["system_states"][np.array(known, int) - 1]
    order = 0 if is_centralized else planned_states - d
    width = order + d + int(sizes.sum())
    require_memory(32 * width**2, f"agent: a controller of {width:,} states and inputs", "Export a smaller team's.")

    s, x1, own = np.split(np.eye(width), [order, order + d])
    state = np.vstack([x1, arm["estimate_map"] @ own if is_centralized else s])
    planned = team_gain(arm, replica) @ state
    next_s = (arm["estimate_dynamics"] @ np.vstack([state, planned]))[:order]
    actions = [planned[:m]] * (1 in systems)
    for system, x in zip(known, np.split(own, np.cumsum(sizes)), strict=False):
        gain, corrections = _own_law(arm, system)
        actions.append(gain @ x + corrections @ planned[m:])
    u = np.vstack(actions)

    inputs = [name for system in (1, *known) for name in names_of(arm, system).states]
    outputs = [name for system in systems for name in names_of(arm, system).inputs]
    seconds = None if np.isnan(arm["step_seconds"]) else float(arm["step_seconds"])
    (A, B), (C, D) = np.hsplit(next_s, [order]), np.hsplit(u, [order])
    return Controller(A, B, C, D, np.zeros(order), inputs, outputs, seconds)
