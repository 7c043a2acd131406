"""The keys of an LQ study."""

from collections import Counter
from collections.abc import Mapping, Sized
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, WithJsonSchema, field_validator, model_validator

from coseed.config.errors import BadKeyError
from coseed.config.sections import Section, Spec
from coseed.errors import InputError
from coseed.lq.live_spec import LiveSpec, one_at_a_time
from coseed.lq.models import Block
from coseed.lq.options import CommandWords, Name, Options
from coseed.lq.signal_spec import Change, Disturbance, InputLimits, Timed
from coseed.lq.simulator_spec import SimulatorSpec
from coseed.matrices.values import Matrix
from coseed.runtime.protocols import FaultKind

MAX_HORIZON = 10**9
MAX_KNOWN_SYSTEMS = 1_000_000
MAX_SIZE = 200  # states, or inputs, of one system
MAX_DELAY = 10_000
MAX_LINK_DELAY = 100
_CENTRALIZED = "centralized"
PROGRAM = "program"

AgentNumber = Annotated[int, Field(ge=1)]
_ZERO, _ONE = Field(default_factory=lambda: np.array(0.0)), Field(default_factory=lambda: np.array(1.0))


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
    x0: Block = _ZERO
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


class LogSpec(Section):
    """One log of system 1, with a row for each step. `coseed.lq.logs` has given every log this form."""

    x: Matrix
    """The states."""
    u: Matrix
    """The inputs that were applied. Each acts from its own row of `x` to the next, so the last may be left out."""
    disturbance: Matrix | None = None
    """System 1's measured disturbances, if it has any. Their rows are like those of `u`."""


_LOG_TABLE = {"type": "object", "propertyNames": {"enum": [*LogSpec.model_fields, "time"]}}
Logs = Annotated[list[LogSpec], WithJsonSchema({"anyOf": [{"type": "string"}, {"type": "array"}, _LOG_TABLE]})]


class _MayRunProgram(Section):
    """A table with a `name` and a `command`. A command has a name of its own, so that neither hides the other."""

    @model_validator(mode="before")
    @classmethod
    def _name_the_program(cls, table: object) -> object:
        if not isinstance(table, Mapping):
            return table
        name, has_command = table.get("name"), isinstance(words := table.get("command"), list | tuple) and bool(words)
        if has_command and name not in (None, PROGRAM):
            raise BadKeyError(
                "command",
                f'the name {name!r} is given too. Set name = "{PROGRAM}" to run the command, or else command = [].',
            )
        if name == PROGRAM and not words:
            raise BadKeyError("command", f'the name "{PROGRAM}" needs it. Add it, or name a learner.')
        return {**table, "name": PROGRAM} if has_command else table


class LearnerSpec(_MayRunProgram):
    """The keys of [learner]."""

    name: Name = "recommended"
    """A built-in learner, or `"my_module:MyAgent"` for a class in a module beside the study file. From Python it may be
    the class itself. The built-in learners are `"recommended"`, `"ts-marl"`, `"ts-min-episode"`,
    `"certainty-equivalence"`, `"optimistic"`, and the two references `"centralized"` and `"optimal"`."""
    command: CommandWords | None = None
    """A [program](protocol.md) in any language, with its arguments, that runs as each agent. It starts in the study
    file's folder, with no shell, and is sent `options`. The `name` is then `"program"`. In an arm, `[]` clears it."""
    options: Options = Field(default_factory=dict)
    """The keyword arguments of the learner's class. `{ matrix = "K.csv" }` arrives as an array. In an arm, `{}` clears
    the study's options."""
    prior_mean: Block = _ZERO
    """The prior mean of system 1's [A B], as a matrix or as one number for every entry. The default is zero."""
    prior_cov: Block | None = None
    """The prior covariance of the columns of [A B]. A number means that multiple of I. By default each entry has
    variance 1 in the problem's natural units, so that no result depends on yours."""
    prior_std: Block | None = None
    """In place of `prior_cov`, the prior standard deviation of each entry of [A B], as a matrix or as one number for
    all. An entry with 0 equals `prior_mean` for ever. Beside a `sample_time`, both are of the sampled model."""
    data: Logs | None = None
    """A log of system 1 that all agents learn from before the run, or a list of logs. It is a file or a DataFrame with
    a row for each step: the states, the inputs, then any disturbances, and a time if you like. It may also be a table
    `{ x = ..., u = ... }`, with `disturbance` and `time` as further keys."""
    initial_gain: Block | None = None
    """A gain K that is known to be safe, for u1 = K x1, with a row for each input. It is played, with small probes,
    until the learner is confident of a better one. With a set-point it acts on x1 less the set-point, and the
    input that holds the set-point is learned."""
    initial_input: Block | None = None
    """The input that is known to hold the set-point, a number for each input. The agents then start with
    u1 = initial_input + K (x1 - setpoint), where K is `initial_gain`. The default is zero."""
    delta: float = Field(1.0, gt=0, le=1)
    """A model is accepted only if the spectral radius of its optimal closed loop is below this number, which is above 0
    and at most 1."""
    support: Literal["sample", "oracle"] = "sample"
    """With `"sample"`, a model's gain is tested on the model's own closed loop. With `"oracle"`, it is tested on the
    true plant, and the arm is marked."""
    input: Literal["observed", "inferred"] = "observed"
    """With `"observed"`, the agents are sent agent 1's previous input. With `"inferred"`, it is not sent, and each
    agent works it out from its own gain."""
    attempts: int = Field(100, ge=1, le=1_000_000)
    """The number of models that are tried at the start of an episode before the previous gain is kept, up to
    1,000,000."""
    beacon: int = Field(0, ge=0)
    """The number of episodes between two beacons, in which agent 1 sends its belief for the others to take over. An arm
    with beacons is marked, and their bytes are counted. 0 means never."""
    heal: Literal["off", "input", "message"] = "off"
    """Unless it is `"off"`, an agent predicts an observation that is missing, goes back when that turns up, and takes
    over agent 1's belief and seed from keyframes. With `"input"`, these travel in the low bits of agent 1's input. With
    `"message"`, they are sent every 8 steps, or as `beacon` says. The arm is marked, and the bytes are counted."""
    messages: bool = True
    """Whether, on a network, an unknown system's agent sends its model once an episode to those who need it and cannot
    see that system. Such an arm is marked, and the bytes are counted."""


class Seeds(Section):
    """The keys of [seeds]."""

    mode: Literal["common", "independent", "groups", "state"] | None = None
    """`"common"` gives all agents one seed, `"independent"` gives each its own, and `"groups"` gives one to each of
    `groups`. With `"state"`, they are given none, and take one from system 1's state at step 2, which whole
    agents of your own cannot do. The default is `"groups"` if they are given, and otherwise `"common"`."""
    groups: list[list[AgentNumber]] | None = None
    """Lists of the agents that share a seed, such as `[[1, 2], [3]]`. The agents in no list form one more group.
    Any other `mode` overrides them."""
    sampler: Literal["keyed", "stream"] = "keyed"
    """With `"keyed"`, a random number depends on the seed, the step and the attempt, so an extra draw does no harm.
    With `"stream"`, the numbers form one sequence that is read in order."""

    @model_validator(mode="after")
    def _groups_are_given(self) -> "Seeds":
        if self.mode == "groups" and not self.groups:
            raise BadKeyError("groups", "this mode needs them. Write them like [[1, 2], [3]].")
        return self


class Selection(Section):
    """Some of the agents: by number from 1, or a share of them that the study's seed picks."""

    agent: AgentNumber | list[AgentNumber] | None = None
    """The agent that this table applies to, by its number from 1, or a list of them."""
    share: float | None = Field(None, ge=0, le=1)
    """In place of `agent`, the share of all agents that this table applies to, from 0 to 1. The study's seed picks
    which."""

    @model_validator(mode="after")
    def _selects_once(self) -> "Selection":
        if (self.agent is None) == (self.share is None):
            raise BadKeyError("agent", "give either agent, as a number or a list, or share, from 0 to 1.")
        return self

    @property
    def numbers(self) -> list[int]:
        """The agents that are named by number."""
        return [self.agent] if isinstance(self.agent, int) else self.agent or []

    def count(self, agents: int) -> int:
        """How many of these agents are selected. A share above 0 selects at least one."""
        return len(set(self.numbers)) if self.share is None else max(round(self.share * agents), self.share > 0)


class Override(Selection, _MayRunProgram):
    """Agents whose learner differs from the others'."""

    name: Name | None = None
    """The learner of these agents, in place of `learner.name`."""
    command: CommandWords | None = None
    """The [program](protocol.md) of these agents, in place of their learner. It is written like `learner.command`."""
    options: Options | None = None
    """The keyword arguments of these agents' learner, in place of `learner.options`."""
    prior_mean: Block | None = None
    """The prior mean of these agents, in place of `learner.prior_mean`."""
    prior_cov: Block | None = None
    """The prior covariance of these agents, in place of `learner.prior_cov` or `learner.prior_std`."""
    prior_std: Block | None = None
    """The prior standard deviations of these agents, in place of `learner.prior_std` or `learner.prior_cov`."""


FAULT_SIZES = {"delay": "steps", "roundoff": "ulps"}  # the key that says how large a fault of each kind is


class FaultSpec(Selection):
    """A simulated fault, with the agents that it strikes and its time."""

    kind: FaultKind
    """What happens to the agent. It uses up one extra random number (`"skip"`), moves to a seed of its own
    (`"reseed"`), loses all that it has learned (`"restart"`), has its posterior changed in the last bits
    (`"roundoff"`), or gets the step's observation never (`"drop"`) or late (`"delay"`)."""
    at: int | None = Field(None, ge=1)
    """The step, from 1, at which the fault strikes. With `until` or `rate`, it is the first such step."""
    until: int | None = Field(None, ge=1)
    """The last step at which the fault strikes. The default is `at` without a `rate`, and the horizon with one."""
    rate: float | None = Field(None, ge=0, le=1)
    """The probability that the fault strikes, in each step and each replica. Without it, the fault is certain."""
    steps: int = Field(1, ge=0, le=MAX_DELAY)
    """The length of a delay in steps, up to 10,000. A late observation holds up those behind it."""
    ulps: int = Field(4, ge=1, le=2**40)
    """The size of a round-off, in units in the last place."""

    @model_validator(mode="after")
    def _has_a_time(self) -> "FaultSpec":
        if self.at is None and self.rate is None:
            raise BadKeyError("at", "the fault has no time. Give a step as at, or a probability per step as rate.")
        if self.until is not None and self.until < (self.at or 1):
            raise BadKeyError("until", f"it comes before at = {self.at}. Make it the fault's last step.")
        return self

    @property
    def size(self) -> int:
        """The value of the key that `FAULT_SIZES` names for this kind, or 0."""
        return getattr(self, FAULT_SIZES[self.kind]) if self.kind in FAULT_SIZES else 0


class Record(Section):
    """The keys of [record]."""

    disagreement: bool = True
    """Whether the agents report their gains and beliefs to the recorder, so that they can be compared."""
    agents: list[AgentNumber] | None = Field(None, max_length=256)
    """Up to 256 agents that get curves of their own, beside agent 1. By default there are up to 12, and those with a
    fault, a learner or a seed of their own come first."""
    trace: list[Annotated[int, Field(ge=0)]] = Field(default_factory=list)
    """The replicas, counted from 0, whose states and inputs are kept at every step. The traces of one arm may take up
    to 1.5 GiB."""


class LinearSpec(Spec):
    """One arm of a linear-quadratic study."""

    kind: Literal["lq"]
    """The problem family. In `"lq"`, agents learn to control coupled linear systems at a quadratic cost."""
    horizon: int = Field(ge=1, le=MAX_HORIZON)
    """The number of steps of each replica, up to 10^9."""
    step_seconds: float | None = Field(None, gt=0)
    """The seconds that a step lasts, for figures and exported controllers only. It never changes the plant. The default
    is the systems' sample time, so give it if A and B are discrete, or if the model's unit of time is not a second."""
    diverge_at: float | None = Field(None, gt=0, le=1e100)
    """A replica stops, and counts as diverged, when the size of a state exceeds this number. By default it does so when
    one state or one input alone costs 10^12 times what is usual, which is the optimal cost of a step plus that of the
    way home from `x0`. With a simulator, the factor is 10^24."""
    unknown: Unknown | None = None
    """System 1, which agent 1 runs. Its A and B are hidden from all agents."""
    system: WholeSystem | None = None
    """The whole plant in one A and B, with any couplings, in place of `unknown`, `known` and `cost`. The noises of
    different systems must be independent."""
    known: list[Known] = Field(default_factory=list)
    """The known systems, which agents 2, 3 and so on run. A parent may act on each. There may be none, or up to
    1,000,000."""
    cost: Cost = Cost()
    """The weights of the whole plant, with cross terms between the systems."""
    changes: list[Change] = Field(default_factory=list)
    """Jumps and ramps of the true system 1, of which no agent is told."""
    simulator: SimulatorSpec | None = None
    """Your own simulator, which runs the whole plant in place of the matrices. Those remain the model, of which the
    agents know as much as ever and the yardstick all. `noise` is what the learners assume."""
    learner: LearnerSpec = LearnerSpec()
    """What the agents run, and what they believe at the start."""
    agents: list[Override] = Field(default_factory=list)
    """Agents whose learner or prior differs from the others'. If several tables name an agent, the last wins."""
    seeds: Seeds = Seeds()
    """Which agents share their randomness."""
    faults: list[FaultSpec] = Field(default_factory=list)
    """Simulated faults. They are timed in steps, so a run with them is as reproducible as one without."""
    record: Record = Record()
    """What is measured beside the cost."""
    live: LiveSpec | None = None
    """Runs the plant by the wall clock, one replica at a time. It waits for no agent, and is never taken back."""

    @model_validator(mode="before")
    @classmethod
    def _runs_live_alone(cls, table: object) -> object:
        return one_at_a_time(table)

    @model_validator(mode="after")
    def _has_one_plant(self) -> Self:
        if self.system is None and self.unknown is None:
            raise BadKeyError("unknown", "this key is required. Add it, or give the whole plant as [system].")
        if self.learner.data and self.draws_plants:
            raise BadKeyError("learner.data", "a log is of one plant, but each replica draws its own. Remove one key.")
        given = {"unknown": self.unknown, "known": self.known, "cost": any(M is not None for _, M in self.cost)}
        for key, table in given.items():
            if table and self.system is not None:
                raise BadKeyError(key, "[system] gives the whole plant already. Remove one of them.")
        return self

    @model_validator(mode="after")
    def _suits_its_simulator(self) -> Self:
        if self.simulator is None and not self.has_model:
            raise BadKeyError("unknown.A", "this key is required. Only a [simulator] does without A and B.")
        if self.simulator and self.changes:
            raise BadKeyError("changes", "they move the matrices, but a simulator runs the plant. Let that change.")
        if self.simulator and self.draws_plants:
            raise BadKeyError(f"{self.plant_key}.draw", "a simulator runs the plant. Let its reset draw what varies.")
        names = {"learner": self.learner.name} | {f"agents.{i}": table.name for i, table in enumerate(self.agents)}
        told = [f"{key}.name" for key, name in names.items() if name == "optimal"]
        told += ["learner.support"] * (self.learner.support == "oracle")
        if told and not self.has_model:
            raise BadKeyError(told[0], "it tells the agents the model, and there is none. Give A and B.")
        return self

    @property
    def has_model(self) -> bool:
        """Whether system 1's A and B are given."""
        return self.unknown is None or self.unknown.A is not None

    @property
    def plant_key(self) -> str:
        """The table that holds system 1."""
        return "unknown" if self.system is None else "system"

    @property
    def period(self) -> float | None:
        """The seconds of a step, if anything says."""
        tables = (getattr(self, self.plant_key), *(table for table in self.known if table.count != 0))
        return next(filter(None, [self.step_seconds, *(table.sample_time for table in tables)]), None)

    @property
    def has_signals(self) -> bool:
        """Whether the plant has a set-point, an offset, a disturbance or a simulator. Agents then learn an offset."""
        tables = getattr(self, self.plant_key), *self.known
        given = (getattr(table, key) for table in tables for key in ("setpoint", "offset", "disturbance"))
        return any(value is not None for value in (self.simulator, *given, *(change.offset for change in self.changes)))

    @property
    def draws_plants(self) -> bool:
        return bool(getattr(self, self.plant_key).draw == "prior")

    @property
    def is_centralized(self) -> bool:
        """Whether one learner sees every state and sets every input, in place of an agent for each system.

        This is the one learner's name that changes the information structure, and the methods below say how.
        """
        return self.learner.name == _CENTRALIZED

    @property
    def beacon_every(self) -> int:
        """The episodes between two beacons, or 0 if there are none."""
        return 0 if self.is_centralized else self.learner.beacon

    @property
    def input_memory(self) -> int:
        """The steps for which an agent must remember an input that it has worked out, as it is not sent."""
        return 1 + self.longest_delay if self.learner.input == "inferred" and self.heal == "off" else 1

    @property
    def longest_delay(self) -> int:
        """The most steps by which an observation can be late."""
        return max((fault.steps for fault in self.faults if fault.kind == "delay"), default=0)

    @property
    def heal(self) -> str:
        """The carrier of keyframes, or "off". A centralized learner has nobody to stay in step with."""
        return "off" if self.is_centralized else self.learner.heal

    def actor_count(self, systems: int) -> int:
        """The number of processes that a team's agents take."""
        return 1 if self.is_centralized else -(-systems // self.runtime.packing)

    def check_information_structure(self) -> None:
        """Refuse separate agents beside a centralized learner. It is no validator, as an arm may never be run."""
        if self.is_centralized and (self.faults or self.agents):
            key = "faults" if self.faults else "agents"
            raise InputError(f"{key}: a centralized learner has no separate agents. Set {key} = [] in this arm.")
        for index, table in enumerate(self.agents):
            if table.name == _CENTRALIZED:
                raise InputError(
                    f"agents.{index}.name: a centralized learner replaces the whole team. Set it as learner.name."
                )
