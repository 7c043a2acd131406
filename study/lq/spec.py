"""The keys of an LQ study."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from coseed.config.errors import BadKeyError
from coseed.config.sections import Section, Spec
from coseed.errors import InputError
from coseed.lq.agent_spec import LearnerSpec, Override, Seeds, Selection
from coseed.lq.live_spec import LiveSpec, one_at_a_time
from coseed.lq.signal_spec import Change
from coseed.lq.simulator_spec import SimulatorSpec
from coseed.lq.system_spec import AgentNumber, Cost, Known, Unknown, WholeSystem
from coseed.runtime.protocols import FaultKind

MAX_HORIZON = 10**9
MAX_DELAY = 10_000
_CENTRALIZED = "centralized"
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
