"""One agent's part of the team's last control law, as matrices with names."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from coseed.analysis.results import ArmResult
from coseed.errors import InputError
from coseed.lq.export.team import check_choice, has_law, poles, resting_gain, steady_gain, team_gain
from coseed.lq.names import names_of
from coseed.numerics.arrays import Floats
from coseed.runtime.system.memory import require_memory


@dataclass(frozen=True)
class LeadingLimits:
    """The limits of u1, which every agent must heed. The law asks for u1 = Cu1 s + Du1 y. If the applied u1 is that
    plus e, then s' gains Be e, and the agent's input gains De e. `moves` says how (u1, c) makes up for each entry."""

    bounds: Floats
    moves: Floats
    Cu1: Floats
    Du1: Floats
    Be: Floats
    De: Floats


@dataclass(frozen=True)
class SteadyShift:
    """The law rests at (x1, u1) = Dss y. To rest at that plus h, s' gains Bh h, u gains Dh h and u1 gains Dh1 h.

    The limits decide h. `free` takes y to the xi that ignores them, and the rest is as the agent had it.
    """

    Dss: Floats
    Bh: Floats
    Dh: Floats
    Dh1: Floats
    free: Floats
    model: Floats
    cost: Floats
    gain: Floats
    to_plan: Floats


@dataclass(frozen=True)
class Controller:
    """s' = As + By and u = Cs + Dy, from `s0`. y ends in the signals, whose values at step 1 are `v0`.

    `bounds` has a row of lows and a row of highs for u. `seconds` is None if the study does not say how long a step is.
    """

    A: Floats
    B: Floats
    C: Floats
    D: Floats
    s0: Floats
    v0: Floats
    bounds: Floats
    leading: LeadingLimits | None
    shift: SteadyShift | None
    inputs: list[str]
    outputs: list[str]
    seconds: float | None

    @property
    def states(self) -> list[str]:
        return [f"s[{index}]" for index in range(len(self.A))]


def _check(arm: ArmResult, agent: int, replica: int) -> None:
    if "links" in arm:
        raise InputError(
            f"arm {arm.name!r}: its plant is a network, and only a star's run keeps its gains. The array unknown_model "
            "has the rows that were learned. Put them into the study, and solve gives the team's gains for them."
        )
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


def _local_gain(arm: ArmResult, systems: range) -> Floats:
    """From these known systems' states to their inputs, by their own regulators."""
    states, inputs = arm["system_states"][1:], arm["system_inputs"][1:]
    blocks, places = np.cumsum([0, *(states * inputs)[: systems.stop - 2]]), range(systems.start - 2, systems.stop - 2)
    gains = [arm["local_gains"][blocks[i] : blocks[i + 1]].reshape(inputs[i], states[i]) for i in places]
    return np.asarray(block_diag(np.empty((0, 0)), *gains))


def controller_of(arm: ArmResult, agent: int, replica: int) -> Controller:
    """Each quantity below is the matrix that gives it from (s, y, e, h)."""
    _check(arm, agent, replica)
    is_centralized, (m, planned_states) = "estimate_map" in arm, arm["gain"].shape[1:]
    states, inputs = arm["system_states"], arm["system_inputs"]
    systems = range(1, len(states) + 1) if is_centralized else range(agent, agent + 1)
    known, d = range(max(2, systems.start), systems.stop), int(states[0])
    driven = slice(inputs[: systems.start - 1].sum(), inputs[: systems.stop - 1].sum())
    known_driven = slice(max(0, driven.start - m), driven.stop - m)
    order, v0 = 0 if is_centralized else planned_states - d, arm.arrays.get("first_signals", np.zeros(0))
    ends = np.cumsum([order, d, states[known.start - 1 : known.stop - 1].sum(), len(v0), m, d + m])
    require_memory(32 * ends[-1] ** 2, f"agent: a controller of {ends[-1]:,} states and inputs", "Use fewer systems.")

    s, x1, own, v, e, h = np.split(np.eye(ends[-1]), ends[:-1])
    gain, state = team_gain(arm, replica), np.vstack([x1, arm["estimate_map"] @ own if is_centralized else s])
    steady, known_inputs = np.zeros((sum(gain.shape), ends[-1])), _local_gain(arm, known) @ own
    if len(v0):
        xi = resting_gain(arm, replica) @ v + np.pad(h, ((0, len(v0)), (0, 0)))
        steady, known_inputs = arm["steady_plan"] @ xi, known_inputs + arm["steady_known"][known_driven] @ xi
    planned = steady[planned_states:] + gain @ (state - steady[:planned_states])
    moves = arm["limit_moves"][replica] if "limit_moves" in arm else np.eye(m, len(gain))
    planned += np.linalg.solve(moves[:, :m], moves).T @ e
    next_s = steady[d:planned_states] + arm["estimate_dynamics"] @ (np.vstack([state, planned]) - steady)
    u = np.vstack([planned[: m * (1 in systems)], known_inputs + arm["corrections"][known_driven] @ planned[m:]])

    parts = next_s[:order], u, planned[:m]
    (A, B, Be, Bh), (C, D, De, Dh), (Cu1, Du1, _, Dh1) = (np.hsplit(part, [order, *ends[-3:-1]]) for part in parts)
    bounds = arm.arrays.get("input_limits", np.repeat([[-np.inf], [np.inf]], driven.stop, axis=1))
    leading = LeadingLimits(bounds[:, :m], moves, Cu1, Du1, Be, De) if "limit_moves" in arm else None
    shift, y = None, slice(order, ends[-3])
    if leading and len(v0):
        aiming = arm["steady_model"][replica], arm["steady_weight"], gain, arm["steady_plan"]
        shift = SteadyShift(xi[: d + m, y], Bh, Dh, Dh1, steady_gain(arm, replica) @ v[:, y], *aiming)
    seen = [name for system in (1, *known) for name in names_of(arm, system).states]
    return Controller(
        A=A,
        B=B,
        C=C,
        D=D,
        s0=arm.arrays.get("first_estimate", np.zeros(order))[:order],
        v0=v0,
        bounds=bounds[:, driven],
        leading=leading,
        shift=shift,
        inputs=[*seen, *map(str, arm.arrays.get("signal_names", ()))],
        outputs=[name for system in systems for name in names_of(arm, system).inputs],
        seconds=None if np.isnan(arm["step_seconds"]) else float(arm["step_seconds"]),
    )
