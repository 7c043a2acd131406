"""All that the host of a user's agent is built from: public knowledge, and the agent's own seed."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from coseed.agents.lq.config import Log, Prior
from coseed.agents.lq.horizon import watching_horizon
from coseed.numerics.arrays import Floats, Ints, Words
from coseed.numerics.sparse import Rows
from coseed.runtime.sampler import SamplerMode


@dataclass(frozen=True)
class PublicModel:
    """What everybody knows of the whole system x' = Ax + Bu + w, at the cost x'Qx + u'Ru.

    The matrices are compressed sparse rows. An agent reads them through `Briefing.system` and `Briefing.whole_system`.

    Attributes
    ----------
    states, inputs
        Where each system's part of x and of u begins, followed by the length of x and of u.
    input_limits
        A row of lows and a row of highs for u.
    signal_names
        The keys of the signals v, which are sent with x1.
    A, B
        The dynamics. The unknown systems' rows are zero here.
    Q, R
        The weights of the cost.
    noise
        The covariance of w.
    local_gain
        The block diagonal of each known system's own optimal gain, for u = Kx. The other blocks are zero.
    setpoint, drive
        From the signals to the set-point, and to what offsets and disturbances add to the known systems' next states.
    links
        A network's, as source, target and delay, with systems counted from 1. A star has None.
    """

    states: Ints
    inputs: Ints
    input_limits: Floats
    signal_names: list[str]
    A: Rows
    B: Rows
    Q: Rows
    R: Rows
    noise: Rows
    local_gain: Rows
    setpoint: Rows
    drive: Rows
    links: Ints | None = None


class Unknown(NamedTuple):
    """What the study says of an unknown system, whose rows of [A B] have entries in these `columns`.

    On a network, `places` says where the results' `unknown_model` has those rows, with their gains on the signals.
    """

    columns: Ints
    prior: Prior
    initial_gain: Floats | None
    initial_input: Floats | None
    places: Ints | None = None


@watching_horizon
@dataclass(frozen=True)
class UserAgentConfig:
    """Agents and systems count from 1. `sees` has each seen system's delay, and `keys` has a row for each replica."""

    kind: type
    options: Mapping[str, object]
    model: PublicModel
    unknown: Mapping[int, Unknown]
    agent: int
    sees: Mapping[int, int]
    input_is_observed: bool
    horizon: int
    replicas: range
    keys: Words
    sampler: SamplerMode
    reports: bool
    logs: tuple[Log, ...] = ()

    @property
    def model_shape(self) -> tuple[int, int]:
        """That of the agent's attribute `model`, which is of its own system if that is unknown, or else of system 1."""
        if hidden := self.unknown.get(self.agent):
            return hidden.prior.mean.shape
        d, m = int(self.model.states[1]), int(self.model.inputs[1])
        return d, d + m
