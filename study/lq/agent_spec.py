"""The keys that describe an LQ study's agents: their learner, their seeds, and what some of them have instead."""

from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import Field, WithJsonSchema, model_validator

from coseed.config.errors import BadKeyError
from coseed.config.sections import Section
from coseed.lq.models import Block
from coseed.lq.options import CommandWords, Name, Options
from coseed.lq.system_spec import ZERO, AgentNumber
from coseed.matrices.values import Matrix

PROGRAM = "program"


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
    prior_mean: Block = ZERO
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
