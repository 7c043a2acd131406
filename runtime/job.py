"""What to run, and where."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal, get_args

from coseed.errors import InputError
from coseed.runtime.protocols import Agent, LivePlant, Machinery, Plant

EngineName = Literal["ray", "local"]
TransportName = Literal["socket", "ray"]
Placement = Literal["together", "spread"] | tuple[str, ...]


@dataclass(frozen=True)
class Live:
    """The live plant of a job. The job's own `plant` is only a stand-in, so nothing but a live run can move this one.

    An agent has `answer_within` seconds of each `period`. Those in `catching_up` are sent every round, however late
    they are, and the others only the newest.
    """

    plant: Callable[[], LivePlant]
    steps: int
    period: float
    answer_within: float
    catching_up: frozenset[int]
    machinery: Machinery | None = None


@dataclass(frozen=True)
class Job:
    """One plant and its agents. Each is built in the process that holds it, by calling its factory.

    Parameters
    ----------
    plant : callable
        The factory of the plant. It takes no arguments.
    agents : sequence of callables
        The factory of each agent. The plant addresses an agent by its index here. An agent's process is sent its own
        factory and nothing else, so ``functools.partial(MyAgent, ...)`` lists all that the agent knows at the start.
    actors : sequence of sequences of int, optional
        The indices of the agents that share each process. By default each agent has a process to itself.
    names : sequence of str, optional
        What error messages call the agents. By default they are "agent 1", "agent 2" and so on.
    live : Live, optional
        Set by a study with ``[live]``. It holds the plant that is run by the clock, and `plant` is then a stand-in.
    """

    plant: Callable[[], Plant]
    agents: Sequence[Callable[[], Agent]]
    actors: Sequence[Sequence[int]] = ()
    names: Sequence[str] = ()
    live: Live | None = None

    @property
    def agents_by_actor(self) -> list[dict[int, str]]:
        """For each process of agents, a mapping from the index of each of its agents to that agent's name."""
        actors = self.actors or [[index] for index in range(len(self.agents))]
        names = self.names or [f"agent {index + 1}" for index in range(len(self.agents))]
        return [{index: names[index] for index in actor} for actor in actors]


@dataclass(frozen=True)
class Settings:
    """How and where jobs are run. These are also keys of a study's ``[runtime]`` table. None changes a result."""

    __pydantic_config__: ClassVar = {"use_attribute_docstrings": True}  # they describe the study file's keys too

    engine: EngineName = "ray"
    """`"ray"` gives the plant and each agent a process of its own. `"local"` runs them all in one process."""

    transport: TransportName = "socket"
    """With `"socket"`, steps travel directly between the processes. With `"ray"`, they travel as actor calls, which is
    slower but needs no ports other than Ray's."""

    address: str | None = None
    """The `HOST:PORT` of a running Ray cluster, or `"auto"` for `$RAY_ADDRESS` or else this machine's Ray.
    Without it, a private Ray is started on loopback."""

    teams: int | None = field(default=None, metadata={"ge": 1, "le": 1_000})
    """How many batches run side by side, each in processes of its own, up to 1,000. On Ray the default is as
    many as have a core for each process, and at least one. On the local engine it is one, but a study that takes
    seconds and has no code of yours uses the free cores."""

    placement: Placement = "together"
    """Where the processes of a batch go on a cluster. `"together"` puts them on one node, and `"spread"` on each
    node in turn. A list of node names puts the plant on the first, and the agents on the others in turn. A
    name is a node's IP address, host name, Ray name or id, or a custom resource that it has."""

    deadline: float = field(default=60.0, metadata={"gt": 0, "le": 1e7})
    """The seconds that an agent on Ray has for an answer, before the run stops and names it. It has ten times as
    long for its start and its first step. A `command` has nine tenths of it for every answer, on either engine."""

    checkpoint_every: float = field(default=30.0, metadata={"gt": 0})
    """The seconds between the checkpoints of a batch."""

    max_restarts: int = field(default=3, metadata={"ge": 0})
    """How often each batch may start again from its last checkpoint, after one of its processes is lost."""

    def __post_init__(self) -> None:
        for key, names in (("engine", get_args(EngineName)), ("transport", get_args(TransportName))):
            if (name := getattr(self, key)) not in names:
                raise InputError(f"runtime.{key}: {name!r} is not known. Use {' or '.join(map(repr, names))}.")
