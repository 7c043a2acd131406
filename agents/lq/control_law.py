"""The control law (12), with its probing noise, and the estimates of the known systems (20).

Both count from the steady state, where the plant has signals, and the estimates follow the input within its limits.
"""

import math
from typing import NamedTuple

from numpy import empty, full, zeros  # looking one up in NumPy would take a third as long as the call

from coseed.agents.lq.config import AgentConfig
from coseed.agents.lq.inbox import Inbox
from coseed.agents.lq.lead import follow
from coseed.agents.lq.limits import Limits, SteadyLimits, limit, limit_aim
from coseed.agents.lq.targets import Aim, Targets, take_aim
from coseed.numerics.arrays import Floats, Ints, Words
from coseed.numerics.draws import to_normals
from coseed.numerics.jit import allocating_kernel, bind, kernel, pinned, short_loops
from coseed.numerics.linalg import add_multiple, copy_into, product, vecmat
from coseed.numerics.matrices import identity
from coseed.numerics.simd import whole_lanes
from coseed.numerics.sparse import Rows, row_times
from coseed.runtime.sampler import PROBING, Sampler, draw_uniforms, is_stream, place_of

UNNOTED = -1  # the draws of an agent that has just been built or restored


@allocating_kernel
def regressors(K: Floats, d: int, m: int) -> Floats:
    """Z with (x1, u1) = Z (x1, s) under the gain K."""
    Z = identity(d + m, K.shape[1])
    copy_into(Z[d:], K)
    return Z


class _Arrays(NamedTuple):
    state: Floats  # this and the next two are the inbox's
    own: Floats
    inputs: Floats
    gains: Floats
    estimate_dynamics: Floats
    local_gain: Rows
    corrections: Floats
    probes: Floats
    cursors: Words
    lead: Floats  # as for `follow`, or no row
    draws: Ints
    planned: Floats  # room for each replica's (u1, c),
    noise: Floats  # for their probing noise,
    row: Floats  # and for one (x1, s, u1, c)


@kernel
def _probe(step: int, size: float, m: int, law: _Arrays) -> None:
    short_loops()
    for r in range(len(law.planned)):
        draw_uniforms(law.noise[r * m :][:m], law.cursors[r], step, PROBING)
    if not len(law.probes):
        to_normals(law.noise)
    for r in range(len(law.planned)):
        planned, noise = law.planned[r], law.noise[r * m :]
        for i in range(m):
            if len(law.probes):
                add_multiple(planned, math.copysign(size, noise[i] - 0.5), law.probes[r, i])
            else:
                planned[i] += size * noise[i]


@kernel
def _has_any(probes: Floats) -> bool:
    for i in range(len(probes)):
        for j in range(probes.shape[1]):
            if probes[i, j]:
                return True
    return False


@kernel
def _note_draws(step: int, probing: float, m: int, law: _Arrays) -> bool:
    """True if `draws` have changed. Steady probing leaves them as they are, so that they are seldom reported."""
    short_loops()
    changed = False
    for r in range(len(law.draws)):
        place = 0
        if probing and (not len(law.probes) or _has_any(law.probes[r])):
            place = place_of(law.cursors[r], -m * step * is_stream(law.cursors[r]))
        changed |= place != law.draws[r]
        law.draws[r] = place
    return changed


@kernel
def _apply(
    step: int,
    actions: Floats,
    probing: float,
    law: _Arrays,
    aim: Aim | None,
    limits: Limits | None,
    steady: SteadyLimits | None,
) -> bool:
    """`actions` has columns for u1 first, if the group includes agent 1. Code for a part that is None is left out."""
    short_loops()
    states, m = law.state.shape[1], law.inputs.shape[2]
    d, known = states - law.estimate_dynamics.shape[1], law.corrections.shape[1]
    leading, row, errors = actions.shape[1] - known, law.row, law.state
    slot = step % law.inputs.shape[1]
    if aim is not None:
        take_aim(aim, 0, len(actions))
        errors = aim.error
    for r in range(len(actions)):
        vecmat(law.planned[r], errors[r], law.gains[r])
        if aim is not None:
            add_multiple(law.planned[r], 1.0, aim.steady[r][states:])
    if aim is not None:
        follow(law.planned, law.state, law.gains, law.lead)
    if steady is not None:
        limit_aim(law.planned, law.gains, aim, limits, steady)  # type: ignore[arg-type]
    if limits is not None:
        limit(law.planned, limits)
    if probing:
        _probe(step, probing, m, law)
        if limits is not None:
            limit(law.planned, limits)
    for r in range(len(actions)):
        state, action, planned = law.state[r], actions[r], law.planned[r]
        if limits is not None:
            for i in range(m):  # against rounding
                planned[i] = min(max(planned[i], limits.bounds[0, i]), limits.bounds[1, i])
        for i in range(m):
            law.inputs[r, slot, i] = planned[i]
        for i in range(leading):
            action[i] = planned[i]
        vecmat(action[leading:], planned[m:], law.corrections)
        for i in range(states):
            row[i] = state[i]
        for i in range(len(row) - states):
            row[states:][i] = planned[i]
        if aim is not None:
            for i in range(len(row)):
                row[i] -= aim.steady[r, i]
        vecmat(state[d:], row, law.estimate_dynamics)
        if aim is not None:
            for i in range(states - d):
                state[d:][i] += aim.steady[r][d:][i]
            for i in range(known):
                action[leading:][i] += aim.feedforward[r, i]
    for r in range(len(actions)):
        for i in range(known):
            actions[r][leading:][i] += row_times(law.local_gain, i, law.own[r])
    return _note_draws(step, probing, m, law)


class ControlLaw:
    """Turns the inbox's states into a group's action, with whatever `gains` and `probes` hold at the time.

    `draws` tell which random numbers each replica has just probed with, and `is_unreported` that they have changed.
    """

    def __init__(
        self,
        config: AgentConfig,
        inbox: Inbox,
        gains: Floats,
        probes: Floats,
        sampler: Sampler,
        targets: Targets | None,
        limits: Limits | None,
    ) -> None:
        group, dynamics, (count, _, m) = config.group, config.estimate_dynamics, inbox.inputs.shape
        self._inbox, self._summary, self.probes = inbox, config.privileges.summary, probes
        self.shape = (count, m * (0 in group.systems) + group.corrections.shape[1])
        self.lead = zeros((count, 1 + gains[0].size + sum(gains.shape[1:])) if config.is_led else (0, 0))
        self.draws, self.is_unreported = full(count, UNNOTED), False
        arrays = _Arrays(
            state=inbox.state,
            own=inbox.own,
            inputs=inbox.inputs,
            gains=gains,
            estimate_dynamics=dynamics,
            local_gain=group.local_gain,
            corrections=group.corrections,
            probes=probes,
            cursors=sampler.cursors,
            lead=self.lead,
            draws=self.draws,
            planned=whole_lanes(count, gains.shape[2]),
            noise=empty(count * m),
            row=empty(len(dynamics)),
        )
        self._arrays, self._aim = pinned(arrays), pinned(targets.aim) if targets else None
        self._limits = limits and pinned(limits)
        self._steady = None
        if targets and limits and not config.is_led:  # a network's team has a steady state of its own
            self._steady = pinned(SteadyLimits.of(targets.cost, targets.models, gains))
        self._apply = bind(_apply, 0, empty(self.shape), 0.0, self._arrays, self._aim, self._limits, self._steady)

    def apply(self, step: int, probing: float) -> Floats:
        """The action. The estimates move on to the next step, by this agent's own gain."""
        if self._summary is not None:  # a centralized learner sees what the others estimate
            state = self._inbox.state
            state[:, state.shape[1] - self._summary.shape[1] :] = product(self._inbox.own, self._summary)
        actions = empty(self.shape)
        if self._apply(step, actions, probing, self._arrays, self._aim, self._limits, self._steady):
            self.is_unreported = True
        return actions
