"""All that an LQ agent is built from. Apart from `truths`, it is public knowledge and the agent's own seed."""

from dataclasses import dataclass

from coseed.numerics.arrays import Floats, Words
from coseed.numerics.sparse import Rows
from coseed.plant.lq.optimal.planning import PlanningModel
from coseed.runtime.sampler import SamplerMode


@dataclass(frozen=True)
class Prior:
    """A Gaussian on [A B] with the row covariance noise / w and the column covariance `cov`, where w is the
    mean of the diagonal of `noise`, system 1's noise covariance."""

    mean: Floats
    cov: Floats
    noise: Floats


@dataclass(frozen=True)
class AgentGroup:
    """The systems (from 0) that one agent object acts for: one, or several neighbours who believe the same.

    Their known systems' inputs are `local_gain` times their `states` states, plus c times `corrections`.
    """

    systems: range
    states: int
    local_gain: Rows
    corrections: Floats


@dataclass(frozen=True)
class AgentConfig:
    """`estimator` maps (x1, s, u1, c) to the next s. `input_memory` is the number of steps for which u1 must
    be remembered; 0 if it is observed. `snapshot_steps` are those at which the recorder wants the belief.

    Two fields break the information structure, and are None unless the results say so: `truths`, the true
    parameter, and `summary`, which turns all known states into s for a centralized learner.
    """

    seat: AgentGroup
    planning: PlanningModel
    estimator: Floats
    prior: Prior
    horizon: int
    keys: Words
    sampler: SamplerMode
    delta: float
    attempts: int
    input_memory: int
    beacon_every: int
    reports: bool
    snapshot_steps: frozenset[int]
    oracle: bool = False
    truths: Floats | None = None
    summary: Floats | None = None
