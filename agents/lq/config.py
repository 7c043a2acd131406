"""All that a built-in agent is built from. Apart from `Privileges`, it is public knowledge and the agent's own seed."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from coseed.agents.lq.horizon import watching_horizon
from coseed.numerics.arrays import Floats, Words
from coseed.numerics.schedule import Schedule
from coseed.numerics.sparse import Rows
from coseed.plant.lq.optimal.planning import PlanningModel
from coseed.runtime.sampler import SamplerMode


@dataclass(frozen=True)
class Prior:
    """A Gaussian prior on system 1's [A B].

    Attributes
    ----------
    mean
        The mean, with A and B side by side.
    cov
        The column covariance. The row covariance is `noise` divided by the mean of its diagonal.
    noise
        The covariance of system 1's noise. It may be singular.
    std
        The standard deviation of each entry, if the study gives them. `cov` is then only their average over the rows.
    units
        None, unless there is a `std` or the noise is singular. It then holds the natural unit of each state and input,
        or 0 for a state whose unit only the data can give. The prior's rows are then independent.
    """

    mean: Floats
    cov: Floats
    noise: Floats
    std: Floats | None = None
    units: Floats | None = None


class Log(NamedTuple):
    """One unbroken log of system 1.

    Attributes
    ----------
    x
        The states, a row for each step.
    u, disturbance
        What acted between each row of `x` and the next, so they have one row fewer. `disturbance` may have no columns.
    """

    x: Floats
    u: Floats
    disturbance: Floats


class LogSummary(NamedTuple):
    """A few rows of a regression that stand for so many `steps` of logs.

    `errors` has the variance of what the best fit leaves of each state. It is None if the logs are too short to tell.
    """

    rows: Floats
    steps: int
    errors: Floats | None = None


NO_LOG = LogSummary(np.empty((0, 0)), 0)


@dataclass(frozen=True)
class AgentGroup:
    """The agents that one object acts for: one, or several neighbours who are bound to believe the same."""

    systems: range  # counted from 0
    states: int  # of their known systems
    local_gain: Rows  # those systems' inputs are this times their states,
    corrections: Floats  # plus c times this


@dataclass(frozen=True)
class Tracking:
    """What a plant's signals v mean to a group of agents. In the steady state, xi is the row (x1, u1, v)."""

    signals: int
    swings: Floats  # the usual size of the changes of each signal that drives system 1
    cost: Floats  # of a steady state, as a form in xi
    to_plan: Floats  # from xi to the steady (x1, s, u1, c)
    to_known: Floats  # and to what the group's known inputs need beside their own regulators
    setpoint: Floats  # from v to the set-point of x1
    first_estimate: Floats  # s at the first step
    # On a network, the last signals that drive a system are its parents' states and inputs. Their gains have a prior.
    parent_means: Floats = field(default_factory=lambda: np.empty((0, 0)))
    parent_weights: Floats = field(default_factory=lambda: np.empty(0))  # the noise's variance over the gains'
    parent_reach: Floats = field(default_factory=lambda: np.empty(0))  # how far each moves to help, at a cost of 1
    has_offset: bool = True


@dataclass(frozen=True)
class Reporting:
    """What the recorder wants to hear."""

    ledger: bool = False
    snapshot_steps: frozenset[int] = frozenset()
    final_step: int = 0  # at which agent 1 reports its model and its gains, or 0
    detection: bool = False  # whether it then says when it found itself out of step


@dataclass(frozen=True)
class Privileges:
    """What goes beyond the information structure. The results are marked wherever a field is set."""

    truths: Schedule | None = None  # `TrueSystem.theta`, for the learner `optimal`
    oracle: Floats | None = None  # the true [A B] on which models are tested: one for all replicas, or one for each
    summary: Floats | None = None  # turns all known states into s, for a centralized learner


@watching_horizon
@dataclass(frozen=True)
class AgentConfig:
    """What a built-in agent and its `Learner` are built from.

    Attributes
    ----------
    planning
        The team's Riccati problem on the state (x1, s) and the input (u1, c), without system 1's [A B].
    estimate_dynamics
        The matrix that takes the row (x1, s, u1, c) to the next s.
    group
        The agents that this object acts for, and their known systems' own regulators.
    prior
        The prior on system 1's [A B].
    horizon
        The number of steps of the run. If a learner reads it, `extend` has to run that learner from its first step.
    keys
        The key of this agent's sampler, a row for each replica of the batch.
    sampler
        Whether draws are addressed by step (``"keyed"``) or read in order (``"stream"``).
    delta
        The largest spectral radius of a model's closed loop that is accepted.
    attempts
        The most models that are tried at the start of an episode.
    input_memory
        The number of steps for which the agent must remember the u1 that it worked out.
    log
        The study's logs as a few equivalent `rows` of regression, and their number of `steps`, which may be 0.
    tracking
        What the plant's set-points, offsets and disturbances mean for the steady state. It is None if there are none.
    input_limits
        A row of lows and a row of highs for u1, or None.
    reporting
        What the agent reports for measurement.
    privileges
        Knowledge that the information structure does not allow, for the reference learners.
    initial_gain
        The K in u1 = K x1 that the agent plays until the learner is confident of a better one, or None.
    initial_input
        The u1 that is added to it at first, since it is known to hold the set-point, or None.
    is_led
        Whether system 1 is part of a network, whose team may give the agent its input.
    seed_from_state
        Whether the agent stirs the first noisy x1 into its `keys`.
    """

    planning: PlanningModel
    estimate_dynamics: Floats
    group: AgentGroup
    prior: Prior
    horizon: int
    keys: Words
    sampler: SamplerMode = "keyed"
    delta: float = 1.0
    attempts: int = 1000
    input_memory: int = 1
    log: LogSummary = NO_LOG
    tracking: Tracking | None = None
    input_limits: Floats | None = None
    reporting: Reporting = Reporting()
    privileges: Privileges = Privileges()
    initial_gain: Floats | None = None
    initial_input: Floats | None = None
    is_led: bool = False
    seed_from_state: bool = False
