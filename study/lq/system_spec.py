"""The keys that describe an LQ study's systems and their cost."""

from collections import Counter
from collections.abc import Sized
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from coseed.config.errors import BadKeyError
from coseed.config.sections import Section
from coseed.lq.models import Block
from coseed.lq.signal_spec import Disturbance, InputLimits, Timed

MAX_KNOWN_SYSTEMS = 1_000_000
MAX_SIZE = 200  # states, or inputs, of one system
MAX_LINK_DELAY = 100
AgentNumber = Annotated[int, Field(ge=1)]
ZERO, _ONE = Field(default_factory=lambda: np.array(0.0)), Field(default_factory=lambda: np.array(1.0))


class DynamicsSpec(Section):
    """The keys that every table of systems has. `coseed.lq.inputs` has turned `model` into A and B."""

    A: Block | None = None
    """The state matrix in x' = Ax + Bu + w. Like every matrix, it is a list of rows, a number if it is 1 x 1, or a file
    such as `"A.csv"` or `"rig.mat:A"`. One system has at most 200 states."""
    B: Block | None = None
    """The input matrix. A flat list that is as long as the state is one column. One system has at most 200 inputs."""
    model: str | None = None
    """A `.mat` or `.npz` file that holds A and B, in place of those two keys. From Python it may also be a state-space
    object of python-control or SciPy."""
    sample_time: float | None = Field(None, gt=0)
    """The time between two steps, in the model's unit of time. It says that the dynamics are continuous, and they are
    sampled with a zero-order hold. All systems must have the same."""
    Q: Block = _ONE
    """The weight of the state in each step's cost x'Qx + u'Ru. It is positive semidefinite, and a number means that
    multiple of I. The default is 1."""
    R: Block = _ONE
    """The weight of the input in each step's cost. It is positive definite, and a number means that multiple of I. The
    default is 1."""
    noise: Block = _ONE
    """The covariance of the noise w in one step. A number means that multiple of I, and the default is 1. It may be
    singular, but for learning some state of system 1 must have noise."""
    x0: Block = ZERO
    """The state at step 1. The default is zero."""
    setpoint: Timed | None = None
    """The state to hold: a step costs (x - setpoint)'Q(x - setpoint) + u'Ru. It is a list with an entry for each
    state, a schedule such as `[{ at = 1, value = 21 }, { at = 500, value = 18 }]`, or a file with a row for each step.
    A fleet may have a row for each system. The default is zero."""
    offset: Timed | None = None
    """c in x' = Ax + Bu + c + w, written like `setpoint`. System 1's is hidden, like its A and B. With `sample_time` it
    is continuous, and so is the gain of a `disturbance`."""
    disturbance: Disturbance | None = None
    """A disturbance that all agents measure. A `simulator` is given it too."""
    input_limits: InputLimits | None = None
    """`[low, high]`, where each is a number or a list with an entry for each input, and `inf` means none. The actuator
    clips the input to this range."""
    state_names: list[str] | None = None
    """A name for each state, such as `["room, °C"]`, for figures and exported controllers. The default is the names in
    `model`, or the labels of A. The systems of a [[known]] table share theirs."""
    input_names: list[str] | None = None
    """A name for each input. The default is the names in `model`, or the labels of B's columns."""

    @field_validator("state_names", "input_names")
    @classmethod
    def _names_differ(cls, names: list[str] | None) -> list[str] | None:
        for name, times in Counter(names).items():
            if not name.strip():
                raise ValueError("one of the names is empty. Give each some text.")
            if times > 1:
                raise ValueError(f"{name[:60]!r} comes twice. Give each a name of its own.")
        return names

    @model_validator(mode="after")
    def _has_dynamics(self) -> Self:
        other = "draw the systems with `random`" if "random" in type(self).model_fields else "give a `model`"
        for key in ("A", "B"):
            if getattr(self, key) is None and getattr(self, "random", None) is None and self._needs_dynamics():
                raise BadKeyError(key, f"this key is required. Add it, or {other}.")
        if self.disturbance and self.disturbance.gain is None and self._needs_dynamics():
            raise BadKeyError("disturbance.gain", "this key is required. Add it, with a row for each state.")
        return self

    def _needs_dynamics(self) -> bool:
        return True


class _WithSystemOne(DynamicsSpec):
    """The keys that [unknown] and [system] share."""

    draw: Literal["fixed", "prior"] = "fixed"
    """With `"fixed"`, system 1 is the one that is given. With `"prior"`, each replica draws its own A and B from the
    learner's prior, cut down to the models whose closed loop is within `learner.delta`."""


class Unknown(_WithSystemOne):
    """System 1."""

    states: int | None = Field(None, ge=1, le=MAX_SIZE)
    """The number of its states, up to 200. Beside a `simulator`, this and `inputs` may stand in place of A and B. There
    is then no yardstick, and no regret."""
    inputs: int | None = Field(None, ge=1, le=MAX_SIZE)
    """The number of its inputs, up to 200."""

    def _needs_dynamics(self) -> bool:
        return self.states is None and self.inputs is None

    @model_validator(mode="after")
    def _has_matrices_or_sizes(self) -> Self:
        if self._needs_dynamics():
            return self
        if self.A is not None or self.B is not None:
            raise BadKeyError("states" if self.states else "inputs", "A and B give the sizes. Remove this key.")
        if not (self.states and self.inputs):
            raise BadKeyError("inputs" if self.states else "states", "without A and B, it is required. Add it.")
        if self.offset is not None:
            raise BadKeyError("offset", "it is part of a model, and there is none. Remove it, or give A and B.")
        if self.disturbance and self.disturbance.gain is not None:
            raise BadKeyError("disturbance.gain", "it is part of a model, and there is none. Remove it.")
        return self


class WholeSystem(_WithSystemOne):
    """All systems in one A and B."""

    states: list[Annotated[int, Field(ge=1)]] = Field(min_length=1)
    """The number of states of each system, with system 1 first. Their sum is at most 2,000."""
    inputs: list[Annotated[int, Field(ge=1)]] = Field(min_length=1)
    """The number of inputs of each agent, with agent 1 first. Their sum is at most 2,000."""
    unknown: list[AgentNumber] = Field(default_factory=lambda: [1])
    """The systems whose rows of A and B are hidden. The default is `[1]`."""
    links: list[tuple[AgentNumber, AgentNumber, Annotated[int, Field(ge=0, le=MAX_LINK_DELAY)]]] | None = None
    """Each is `[source, target, delay]`: the target sees all that the source sees, up to 100 steps later. By default
    everybody sees system 1 at once, and each other coupling has a link of delay 0, or 1 if it lies on a cycle."""

    @field_validator("links", mode="before")
    @classmethod
    def _has_triples(cls, links: object) -> object:
        for number, link in enumerate(links if isinstance(links, list) else (), 1):
            if not isinstance(link, Sized) or len(link) != 3:
                raise ValueError(
                    f"link {number} is not [source, target, delay]. Write them like [[1, 2, 0], [2, 3, 1]]."
                )
        return links

    @model_validator(mode="after")
    def _names_its_systems(self) -> Self:
        named = {"unknown": self.unknown} | {f"links.{i}": link[:2] for i, link in enumerate(self.links or ())}
        for key, numbers in named.items():
            if (highest := max(numbers, default=0)) > len(self.states):
                raise BadKeyError(key, f"there is no system {highest}. Name one from 1 to {len(self.states)}.")
            if len({*numbers}) < len(numbers):
                raise BadKeyError(key, "it names a system twice. Name different ones.")
        return self


class RandomFleet(Section):
    """Different systems from a seed. The first systems of a larger fleet are those of a smaller one."""

    seed: int = 0
    """The seed of this draw, which does not depend on the study's seed."""
    states: int = Field(1, ge=1, le=MAX_SIZE)
    """The number of states of each system, up to 200."""
    inputs: int = Field(1, ge=1, le=MAX_SIZE)
    """The number of inputs of each system, up to 200."""
    A: tuple[float, float] | None = None
    """The range from which A's eigenvalues are drawn uniformly; A is upper triangular. The default is [0.5, 1.05], or a
    stable range for systems that are too large to be stabilized in double precision."""
    B: tuple[float, float] = (0.5, 1.5)
    """The range from which B's entries are drawn uniformly."""
    coupling: float = Field(1.0, ge=0)
    """The standard deviation of the entries of A1 and B1, which are drawn from a normal distribution."""


class Known(DynamicsSpec):
    """One or more known systems, x' = Ax + Bu + A1 x1 + B1 u1 + w."""

    A1: Block | None = None
    """The matrix by which the parent's state enters this system's next state. The default is zero."""
    B1: Block | None = None
    """The matrix by which the parent's input enters this system's next state. The default is zero."""
    parent: AgentNumber | list[AgentNumber] | Literal["previous"] = 1
    """The system whose state and input `A1` and `B1` take, and which this one sees. It is the number of an earlier
    system, a list with one for each system of the table, or `"previous"` for a chain. The default is system 1."""
    count: int | None = Field(None, ge=0, le=MAX_KNOWN_SYSTEMS)
    """The number of systems in this table. Each matrix is shared by all of them, or has a leading axis with an entry
    for each. The default is the length of that axis, or else 1. A table holds up to 10^8 matrix entries."""
    random: RandomFleet | None = None
    """Draws those of A, B, A1 and B1 that are not given, differently for each system. A larger `count` begins with the
    systems of a smaller one."""


class Cost(Section):
    """Weights that may couple the systems."""

    Q: Block | None = None
    """The weight of all states together, in the order of the systems. It replaces the systems' own `Q`."""
    R: Block | None = None
    """The weight of all inputs together, in the order of the agents. It replaces the systems' own `R`."""
